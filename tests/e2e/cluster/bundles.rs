//! Over-the-air updates in the cluster.

use graff_tests::bundles::app::{Device, Protocol};
use graff_tests::bundles::crowd::Crowd;
use graff_tests::bundles::shop::{Shop, store};
use graff_tests::cluster::NODE;
use graff_tests::local::{resource, secret};
use graff_tests::service::Service;

use super::*;

fn assert_no_failure(crowd: &Crowd) {
    let (checks, failures) = crowd.outcome();
    assert!(
        checks > 0 && failures.is_empty(),
        "{} of {checks} failed: {:#?}",
        failures.len(),
        &failures[..failures.len().min(10)]
    );
}

on_the_cluster! {
    async fn a_release_alone_gets_a_server_whose_claim_outlives_it() {
        let mut shop = Shop::on(Site::of("BundleRelease", "alone", false).await, Protocol::CodePush).await;
        shop.release("A").await;
        shop.site.until_health("Ready", "Serving").await;
        let server = shop.until_server("Ready", "").await;
        assert!(server["status"]["publicUrlSource"].as_str().unwrap().starts_with("the Service"));
        shop.release("B").await;
        shop.until_at("Progressing", 25).await;
        shop.site.graff(&["abort", "bundlerelease/app"]).await.unwrap();
        let before = shop.until_at("RolledBack", 0).await;
        assert!(shop.site.until_event("RolledBack").await.contains("aborted on request"));
        assert!(shop.site.graff(&["status"]).await.unwrap().contains("0% of devices, as v2"));

        let version = async || [shop.site.resource().await, shop.site.get("BundleServer", "bundles").await].map(|it| it["metadata"]["resourceVersion"].clone());
        let at_rest = version().await;
        seconds(5.0).await;
        assert_eq!(version().await, at_rest);

        shop.site.kubectl(&["delete", "bundlerelease/app", "bundleserver/bundles"]).await;
        until("the pods to go", 120, async || shop.site.list("Pod", "").await.len(), |pods| *pods == 0).await;
        shop.site.apply(json!({})).await;
        assert_eq!(rollout(&shop.until_at("RolledBack", 0).await), rollout(&before));
        shop.until_server("Ready", "").await;
        let mut client = Client::new(shop.site.address_of("bundles").await);
        let offer = shop.app.check(&mut client, &Device::number(1)).await.unwrap().unwrap();
        assert_eq!((&*offer.name, &*shop.app.code(&mut client, &offer).await.unwrap()), ("v3", "A"));
    }

    async fn an_origin_fetches_from_its_own_pod_only_if_its_server_allows_it() {
        let mut shop = Shop::on(Site::of("BundleRelease", "sources", false).await, Protocol::Expo).await;
        // The origin's own metrics port.
        let (direct, redirect) = ("http://127.0.0.1:9090/healthz", format!("http://{}/to?http://", shop.artifacts.address));
        for url in [direct.to_owned(), format!("{redirect}localhost:9090/healthz"), format!("{redirect}127.0.0.1:9090/healthz"), "file:/etc/graff/admin/token".into()] {
            shop.site.apply(json!({"artifact": {"url": url, "digest": format!("sha256:{}", "0".repeat(64))}})).await;
            let said = shop.site.until_health("Stalled", "SourceRefused").await;
            assert!(said.contains("allowLocalSources") || said.contains("graff run"), "{said}");
        }
        shop.site.apply(json!({"artifact": {"url": direct}})).await;
        let expose = json!({"host": "updates.test", "tls": {"secretName": "tls"}});
        shop.site.put(resource("BundleServer", "bundles", json!({"allowLocalSources": true, "expose": expose}))).await;
        shop.site.until_health("Stalled", "DigestMismatch").await;
        assert_eq!(shop.until_server("Ready", "").await["status"]["publicUrl"], "https://updates.test");
        assert!(shop.site.kubectl(&["get", "ingress", "bundles"]).await.contains("updates.test"));
    }

    async fn a_server_takes_the_namespaces_that_it_allows_and_keeps_their_apps_apart() {
        let mut ours = Shop::on(Site::of("BundleRelease", "platform", false).await, Protocol::CodePush).await;
        let mut theirs = Shop::on(ours.site.neighbour("team").await, Protocol::CodePush).await;
        ours.site.put(resource("BundleServer", "bundles", json!({"replicas": 1, "allowedNamespaces": {"matchLabels": {"team": "mobile"}}}))).await;
        ours.release("ours").await;
        ours.site.until_health("Ready", "Serving").await;
        theirs.site.spec["server"] = json!({"name": "bundles", "namespace": ours.site.namespace});
        theirs.release("theirs").await;
        theirs.site.until_health("Stalled", "NamespaceNotAllowed").await;
        theirs.site.kubectl(&["label", "namespace", &theirs.site.namespace, "team=mobile"]).await;
        assert!(!theirs.site.until_health("Stalled", "Conflict").await.contains(&ours.site.namespace));

        // A Secret of that name in the server's namespace is not theirs.
        ours.site.put(secret("pull", json!({"token": "secret"}))).await;
        let url = theirs.site.spec["artifact"]["url"].as_str().unwrap().replace("/sha256", "/private/sha256");
        theirs.site.apply(json!({"codePush": {"deploymentKey": "theirs"}, "artifact": {"url": url, "credentials": {"secretRef": {"name": "pull"}}}})).await;
        theirs.site.until_health("Stalled", "SecretNotFound").await;
        theirs.site.put(secret("pull", json!({"token": "secret"}))).await;
        theirs.site.until_health("Ready", "Serving").await;
        assert_eq!(theirs.site.get("BundleServer", "bundles").await, Value::Null);

        let site = &theirs.site;
        site.kubectl(&["create", "role", "bundles", "--verb=get,create,patch", "--resource=bundlereleases,bundleservers"]).await;
        site.kubectl(&["create", "rolebinding", "bundles", "--role=bundles", "--user=tenant"]).await;
        let apply = async |kind, spec| site.try_kubectl(&["apply", "--as=tenant", "--dry-run=server", "-f", "-"], &resource(kind, "other", spec).to_string()).await;
        apply("BundleRelease", ours.site.spec.clone()).await.unwrap();
        assert!(apply("BundleRelease", site.spec.clone()).await.unwrap_err().contains("spec.artifact.credentials"));
        assert!(apply("BundleServer", json!({"redis": store("redis")})).await.unwrap_err().contains("spec.redis"));
        assert!(apply("BundleServer", json!({"allowLocalSources": true})).await.unwrap_err().contains("spec.allowLocalSources"));
        let both = merged(ours.site.spec.clone(), json!({"package": {}}));
        assert!(apply("BundleRelease", both).await.unwrap_err().contains("exactly one of"));
    }

    async fn a_change_reaches_the_edges_through_one_canary_without_a_failed_check() {
        let mut shop = Shop::on(Site::of("BundleRelease", "edges", false).await, Protocol::Package).await;
        let redis = Service::start("redis", NODE, &[]).await;
        shop.release("A").await;
        shop.until_server("Ready", "").await;
        shop.site.until_health("Ready", "Serving").await;
        let (stable, crowd) = (shop.site.pods("edge").await, Crowd::start(&shop.app, shop.site.address_of("bundles").await, 100, rate()));
        shop.site.put(resource("BundleServer", "bundles", json!({"redis": store("redis")}))).await;
        shop.until_server("Stalled", "spec.redis: Secret stores does not exist").await;
        shop.site.put(secret("stores", json!({"redis": redis.url().await}))).await;
        shop.until_server("Reconciling", "baking").await;
        assert_eq!((shop.site.pods("edge-canary").await.len(), uids(&shop.site.pods("edge").await)), (1, uids(&stable)));
        shop.until_server("Ready", "").await;
        assert!(shop.site.pods("edge").await.iter().all(|pod| pod["spec"].to_string().contains("GRAFF_REDIS")));
        assert_no_failure(&crowd);
    }

    async fn under_load_no_check_fails_while_everything_behind_the_edges_is_killed_in_turn() {
        let mut shop = Shop::on(Site::of("BundleRelease", "faults", true).await, Protocol::Expo).await;
        let (mut mysql, mut redis, s3) = tokio::join!(Service::start("mysql", NODE, &[]), Service::start("redis", NODE, &[]), Service::start("s3", NODE, &[]));
        shop.site.put(secret("stores", json!({"database": mysql.url().await, "storage": s3.url().await, "redis": redis.url().await}))).await;
        let spec = json!({"database": store("database"), "storage": store("storage"), "redis": store("redis")});
        shop.site.put(resource("BundleServer", "bundles", spec.clone())).await;
        shop.release("A").await;
        shop.until_server("Ready", "").await;
        shop.site.until_health("Ready", "Serving").await;
        assert!(shop.site.list("PersistentVolumeClaim", "").await.is_empty());
        let all = count(600, 2000);
        let crowd = Crowd::start(&shop.app, shop.site.address_of("bundles").await, all, count(200, 500));
        crowd.until_running("A", all as usize).await;

        shop.release("B").await;
        shop.until_at("Progressing", 25).await;
        shop.site.kill_leader().await;
        shop.site.kill("origin", 0).await;
        shop.until_at("Stable", 100).await;
        crowd.until_running("B", all as usize).await;

        redis.kill();
        shop.until_server("Reconciling", "Redis").await;
        shop.release("crash").await;
        assert_eq!(health(&shop.until_at("RolledBack", 0).await).1, "DevicesFailed");
        crowd.until_running("B", all as usize).await;
        redis.resume().await;
        shop.until_server("Ready", "").await;

        // A new edge has only Redis and S3 to go by.
        mysql.kill();
        shop.site.kill("origin", 0).await;
        shop.until_server("Reconciling", "cannot open the database").await;
        shop.site.put(resource("BundleServer", "bundles", merged(spec, json!({"replicas": 3})))).await;
        let ready = async || shop.site.get("Deployment", "bundles-edge").await["status"]["readyReplicas"].clone();
        until("a third edge", 120, ready, |ready| *ready == 3).await;
        for pod in shop.site.pods("edge").await {
            let mut client = Client::new(pod_address(&pod, 8080));
            let offer = shop.app.check(&mut client, &Device::number(1)).await.unwrap().unwrap();
            assert_eq!(shop.app.code(&mut client, &offer).await.unwrap(), "B");
        }
        shop.release("C").await;
        shop.site.until_health("Reconciling", "OriginUnavailable").await;
        mysql.resume().await;
        shop.until_at("Stable", 100).await;
        crowd.until_running("C", all as usize).await;
        assert_no_failure(&crowd);
    }
}
