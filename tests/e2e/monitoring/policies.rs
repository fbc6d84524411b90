//! The lab enforces no NetworkPolicy, so this works out what the chart's would admit between the real pods.

use std::collections::BTreeMap;

use super::*;

/// Pods by their address.
type Pods = BTreeMap<String, Value>;
/// The addresses of a caller and of a pod, and its port.
type Call = (String, String, u64);

async fn selected(namespace: &str, labels: &Value) -> Pods {
    let args = ["get", "pods", "-o=json", "-n", namespace, "-l", &selector(labels)];
    let list: Value = serde_json::from_str(&run("kubectl", &args, "").await.unwrap()).unwrap();
    let running =
        items(&list["items"]).filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    running.map(|pod| (text(&pod["status"]["podIP"]).into(), pod.clone())).collect()
}

/// The pods that `policy` selects, and the calls to them that it admits.
async fn meaning(policy: &Value, site: &Site) -> (Pods, BTreeSet<Call>) {
    let (home, spec) = (text(&policy["metadata"]["namespace"]), &policy["spec"]);
    let (pods, mut admitted) = (selected(home, &spec["podSelector"]).await, BTreeSet::new());
    assert!(!pods.is_empty(), "it selects no pod: {policy}");
    for rule in items(&spec["ingress"]) {
        let port = rule["ports"][0]["port"].as_u64().unwrap();
        let is_open = |pod: &Value| {
            items(&pod["spec"]["containers"][0]["ports"]).any(|it| it["containerPort"] == port)
        };
        assert!(pods.values().all(is_open) && !rule["from"][0].is_null(), "{rule}");
        for peer in items(&rule["from"]) {
            let namespace = match &peer["namespaceSelector"] {
                Value::Null => home.to_owned(),
                labels => {
                    let name = "-o=jsonpath={.items[*].metadata.name}";
                    site.kubectl(&["get", "namespaces", name, "-l", &selector(labels)]).await
                }
            };
            for caller in selected(&namespace, &peer["podSelector"]).await.into_keys() {
                admitted.extend(pods.keys().map(|pod| (caller.clone(), pod.clone(), port)));
            }
        }
    }
    (pods, admitted)
}

/// The connections that the lab's kernel has seen lately, with a Service's pod in place of the Service.
async fn connections() -> Vec<Call> {
    let call = |line: &str| {
        let field = |name: &str, nth| {
            line.split(' ').filter_map(|it| it.strip_prefix(name)).nth(nth).unwrap()
        };
        (field("src=", 0).into(), field("src=", 1).into(), field("sport=", 1).parse().unwrap())
    };
    run("conntrack", &["--dump", "--proto", "tcp"], "").await.unwrap().lines().map(call).collect()
}

pub async fn check(chart: &[Value], site: &Site) {
    site.kubectl(&["label", "pods", "-l", "app=catalog-v2", "clients=all"]).await;
    let (mut guarded, mut admitted) = (Pods::new(), BTreeSet::new());
    for policy in of_kind(chart, "NetworkPolicy") {
        run("kubectl", &["apply", "--dry-run=server", "-f", "-"], &policy.to_string())
            .await
            .unwrap();
        let (pods, calls) = meaning(policy, site).await;
        guarded.extend(pods);
        admitted.extend(calls);
    }
    let mut pods = selected(&site.namespace, &Value::Null).await;
    pods.extend(selected(SYSTEM, &Value::Null).await);
    let role = |address: &String| text(&pods[address]["spec"]["containers"][0]["name"]);
    // The containers of the user's pods are named app.
    assert!(pods.keys().all(|pod| guarded.contains_key(pod) == (role(pod) != "app")));

    let by_role = |calls: &BTreeSet<Call>| -> BTreeSet<String> {
        calls.iter().map(|(from, to, port)| format!("{} {} {port}", role(from), role(to))).collect()
    };
    let between_pods = |(from, to, _): &Call| pods.contains_key(from) && guarded.contains_key(to);
    let made: BTreeSet<_> = connections().await.into_iter().filter(between_pods).collect();
    assert!(made.is_subset(&admitted), "these would be cut: {:?}", by_role(&(&made - &admitted)));

    // They admit no more than was needed, but for the user's client and the calls of an upgrade.
    let unused = &by_role(&admitted) - &by_role(&made);
    let clients = ["api", "edge", "origin", "proxy", "sync"].map(|role| format!("app {role} 8080"));
    let of_canaries = ["api api 8080", "operator edge 9443"].map(String::from);
    assert_eq!(unused, clients.into_iter().chain(of_canaries).collect());
}
