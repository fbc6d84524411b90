//! Argo CD's health script, suspending, history, and `expose` through a real Traefik.

use graff_tests::cluster::{NODE, run};
use graff_tests::{repository, tool};

use super::*;

fn lua(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!(
            "{{{}}}",
            fields
                .iter()
                .map(|(k, v)| format!("[{}]={},", lua(&json!(k)), lua(v)))
                .collect::<String>()
        ),
        Value::Array(items) => {
            format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>())
        }
        Value::String(text) => {
            format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>())
        }
        Value::Null => "nil".into(),
        other => other.to_string(),
    }
}

/// Runs the script as Argo CD does: in Lua 5.1, with `obj` and without the libraries.
async fn argo_health(resource: &Value) -> String {
    let script = std::fs::read_to_string(repository("examples/argocd/health.lua")).unwrap();
    let program = format!(
        "local check = assert(loadstring({})); setfenv(check, {{obj = {}, ipairs = ipairs}}); \
         local health = check(); assert(#health.message > 0); io.write(health.status)",
        lua(&script.into()),
        lua(resource)
    );
    run("lua5.1", &["-"], &program).await.unwrap()
}

on_the_cluster! {
    async fn argo_cd_sees_each_state_suspend_withholds_edits_and_history_is_kept() {
        let mut site = Site::new("argo").await;
        let spec = merged(release_spec("Candidate"), json!({"gate": {"approval": "Manual"}}));
        let unseen = site.try_kubectl(&["apply", "--dry-run=server", "-o=json", "-f", "-"], &manifest("app", spec.clone()).to_string()).await;
        assert_eq!(argo_health(&serde_json::from_str(&unseen.unwrap()).unwrap()).await, "Progressing");
        let address = site.serve(spec).await;
        assert_eq!(argo_health(&site.resource().await).await, "Healthy");

        site.apply(merged(revision(template("v2", "")), json!({"suspend": true, "mode": "Legacy"}))).await;
        site.until_health("Reconciling", "Suspended").await;
        assert_eq!(argo_health(&site.resource().await).await, "Suspended");
        assert_eq!(Client::new(address).get("/api/tags").await.server(), "v1");
        assert!(site.get("Deployment", "app-canary").await.is_null());

        site.apply(json!({"suspend": null, "mode": "Candidate"})).await;
        site.until_health("Reconciling", "GatheringEvidence").await;
        assert_eq!(argo_health(&site.resource().await).await, "Progressing");
        let _load = Load::start(address, rate());
        site.until_health("Reconciling", "AwaitingApproval").await;
        assert_eq!(argo_health(&site.resource().await).await, "Suspended");

        site.apply(revision(template("v3", "price"))).await;
        site.until_health("Stalled", "ParityFailed").await;
        let mut resource = site.resource().await;
        assert_eq!(argo_health(&resource).await, "Degraded");
        let outcomes: Vec<_> = resource["status"]["history"].as_array().unwrap().iter().map(|past| &past["outcome"]).collect();
        assert_eq!(outcomes, ["RolledBack", "Superseded"]);
        resource["metadata"]["generation"] = 99.into();
        assert_eq!(argo_health(&resource).await, "Progressing");
    }

    async fn expose_works_through_traefik_as_an_ingress_and_as_an_httproute() {
        let mut site = Site::new("expose").await;
        site.apply(json!({"candidate": service("legacy"), "expose": {"host": "route.test", "gateway": {"name": "public"}}})).await;
        assert!(site.until_health("Reconciling", "KindNotInstalled").await.contains("HTTPRoute"));
        let kinds = "GatewayClass Gateway HTTPRoute GRPCRoute TLSRoute ReferenceGrant BackendTLSPolicy";
        site.install_kinds("GATEWAY_API_CRDS", "gateway.networking.k8s.io", &["v1", "v1beta1"], kinds).await;

        let made = rcgen::generate_simple_self_signed(["route.test".to_owned(), "ingress.test".to_owned()]).unwrap();
        let entries = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        let listener = json!({
            "name": "secure", "port": 18443, "protocol": "HTTPS", "allowedRoutes": {"namespaces": {"from": "Same"}},
            "tls": {"mode": "Terminate", "certificateRefs": [{"group": "", "kind": "Secret", "name": "tls"}]},
        });
        let object = |version, kind, name, body| merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), body);
        let gateway_api = "gateway.networking.k8s.io/v1";
        for object in [
            object("v1", "Secret", "tls", json!({"type": "kubernetes.io/tls", "stringData": entries})),
            object("networking.k8s.io/v1", "IngressClass", "traefik", json!({"spec": {"controller": "traefik.io/ingress-controller"}})),
            object(gateway_api, "GatewayClass", "traefik", json!({"spec": {"controllerName": "traefik.io/gateway-controller"}})),
            object(gateway_api, "Gateway", "public", json!({"spec": {"gatewayClassName": "traefik", "listeners": [listener]}})),
        ] {
            site.put(object).await;
        }
        let _traefik = tool("traefik", "traefik")
            .args(["--global.checknewversion=false", "--log.level=FATAL", "--providers.kubernetesingress", "--providers.kubernetesgateway"])
            .args([&format!("--entrypoints.secure.address={NODE}:18443"), "--entrypoints.secure.http.tls=true"])
            .spawn()
            .unwrap();
        let until_status = async |host: &str, wanted: &str| {
            let (resolve, url) = (format!("{host}:18443:{NODE}"), format!("https://{host}:18443/api/tags"));
            let args = ["-sS", "--cacert", "/dev/stdin", "--resolve", &resolve, "-o", "/dev/null", "-w", "%{http_code} %header{server}", &url];
            let ask = async || run("curl", &args, &made.cert.pem()).await.unwrap_or_else(|error| error);
            until(&format!("{wanted} from {host}"), 60, ask, |answer| answer.trim() == wanted).await;
        };
        until_status("route.test", "200 legacy").await;
        site.apply(json!({"expose": {"gateway": {"sectionName": "absent"}}})).await;
        site.until_health("Reconciling", "RouteNotAccepted").await;

        let ingress = json!({"host": "ingress.test", "gateway": null, "ingressClassName": "traefik", "tls": {"secretName": "tls"}});
        site.serve(json!({"expose": ingress})).await;
        until_status("ingress.test", "200 legacy").await;
        assert_eq!(site.kubectl(&["get", "httproutes", "-o=name"]).await, "");

        site.kubectl(&["delete", "graffswitch/app"]).await;
        assert_eq!(site.kubectl(&["get", "ingresses", "-o=name"]).await.lines().count(), 1, "it is handed over too");
        until_status("ingress.test", "200 legacy").await;
    }
}
