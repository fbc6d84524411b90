//! Tests on the lab cluster: a real API server and kubelet, `restricted` namespaces, the chart's RBAC.

/// Declares tests that `tests/run` starts inside the lab, and that a plain `cargo test` names as left out.
macro_rules! on_the_cluster {
    ($($test:item)*) => {$(
        #[tokio::test]
        #[ignore = "needs the lab cluster: make test"]
        $test
    )*};
}

mod bad_input;
mod bundles;
mod canary;
mod comments;
mod console;
mod deletion;
mod gitops;
mod leader;
mod migration;
mod rights;
mod rollback;
mod serving;
mod sink;
mod soak;
mod stored;
mod sync;
mod upgrade;
mod volume;

use graff_tests::client::Client;
use graff_tests::cluster::{Site, pod_address, release_spec, revision, service, template};
use graff_tests::load::Load;
use graff_tests::local::{health, manifest, route};
use graff_tests::wait::{seconds, until};
use graff_tests::{count, merged};
use serde_json::{Value, json};

/// Requests a second of steady load.
fn rate() -> u32 {
    count(80, 200)
}

fn rollout(resource: &Value) -> &Value {
    &resource["status"]["rollout"]
}

/// A switch in front of the Services `legacy` and `rewrite`.
fn compare_spec(mode: &str) -> Value {
    json!({"legacy": service("legacy"), "candidate": service("rewrite"), "mode": mode, "compare": {"deadline": "2s"}})
}

fn uids(objects: &[Value]) -> Vec<&Value> {
    objects.iter().map(|object| &object["metadata"]["uid"]).collect()
}

/// The resource version of the switch and of each child.
async fn versions(site: &Site) -> Vec<String> {
    let mut all = site.list("GraffSwitch", "").await;
    for kind in ["Deployment", "Service", "ConfigMap", "Secret", "PodDisruptionBudget"] {
        all.extend(site.list(kind, "graff.dev/switch").await);
    }
    all.iter()
        .map(|object| {
            format!("{} {}", object["metadata"]["name"], object["metadata"]["resourceVersion"])
        })
        .collect()
}

/// Gives the running canary other flaws.
async fn set_canary_flaws(site: &Site, flaws: &str) {
    Client::new(pod_address(&site.pods("canary").await[0], 8080))
        .get(&format!("/flaws?{flaws}"))
        .await;
}
