//! A new image of Graff itself.

use std::net::SocketAddr;

use futures::future::join_all;
use graff_tests::bundles::app::{App, Protocol};
use graff_tests::bundles::artifacts::{Artifacts, zip};
use graff_tests::bundles::crowd::Crowd;
use graff_tests::cluster::{NODE, helm_upgrade};
use graff_tests::comments::{Person, SECRET, spec};
use graff_tests::local::secret;
use graff_tests::service::Service;

use super::*;

async fn images(site: &Site, part: &str) -> Value {
    site.pods(part).await.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
}

/// Gives the binary under test another name as an image.
async fn import(image: &str) {
    let (lab, binary) =
        (graff_tests::repository("tests/lab/cluster"), graff_tests::binary("graff"));
    let args = ["image", image, binary.to_str().unwrap()];
    graff_tests::cluster::run(lab.to_str().unwrap(), &args, "").await.unwrap();
}

/// A release whose code is `A` in a namespace beside `site`, and its edges' address.
pub async fn release_beside(site: &Site) -> (Site, App, SocketAddr) {
    let mut site = site.neighbour("its-release").await;
    site.kind = "BundleRelease";
    let app = App { namespace: site.namespace.clone(), ..App::new(Protocol::Expo, "app") };
    let artifacts = Artifacts::start(NODE).await;
    site.apply(merged(app.spec(), json!({"artifact": artifacts.put(zip(&app.files("A")))}))).await;
    site.until_health("Ready", "Serving").await;
    site.kubectl(&["wait", "bundleserver/bundles", "--for=condition=Ready", "--timeout=150s"])
        .await;
    let address = site.address_of("bundles").await;
    (site, app, address)
}

/// A comment site in a namespace beside `site`, on the stores that `entries` has URLs for.
pub async fn comments_beside(site: &Site, entries: Value, replicas: u8) -> (Site, SocketAddr) {
    let mut site = site.neighbour("its-comments").await;
    site.kind = "CommentCluster";
    site.put(secret("site", merged(entries.clone(), json!({"token": SECRET})))).await;
    let address = site.serve(merged(spec(&entries), json!({"replicas": replicas}))).await;
    (site, address)
}

/// Waits until the pods of `role` are two, of `image`.
async fn until_replaced(site: &Site, role: &str, image: &str) {
    let running = async || {
        let pods = site.list("Pod", &format!("graff.dev/role={role}")).await;
        pods.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
    };
    until(role, 240, running, |images: &Value| *images == json!([image, image])).await;
}

on_the_cluster! {
    async fn a_new_image_reaches_the_proxy_through_one_canary_without_a_failed_request() {
        let mut site = Site::alone("upgrade").await;
        site.deploy("rewrite", "").await;
        let load = Load::start(site.serve(compare_spec("Compare")).await, rate());
        import("lab.local/graff:2").await;
        let stable = site.pods("proxy").await;

        // With this little memory the new pod can't start.
        let memory = |size| format!("--set=pods.resources.limits.memory={size},pods.resources.requests.memory=1Mi");
        helm_upgrade(&[&memory("1Mi"), "--set=pods.bakeTime=15s"]).await;
        site.until_health("Reconciling", "CanaryStarting").await;
        site.graff(&["abort", "graffswitch/app"]).await.unwrap();
        assert!(site.until_health("Stalled", "Aborted").await.starts_with("proxy revision"));

        helm_upgrade(&[&memory("512Mi"), "--set=image.tag=2"]).await;
        site.until_health("Reconciling", "GatheringEvidence").await;
        assert_eq!(images(&site, "proxy-canary").await, json!(["lab.local/graff:2"]));
        assert_eq!(uids(&site.pods("proxy").await), uids(&stable));

        site.until_health("Ready", "Serving").await;
        assert_eq!(images(&site, "proxy").await, json!(["lab.local/graff:2", "lab.local/graff:2"]));
        until_replaced(&site, "proxy", "lab.local/graff:2").await;
        load.until_served("rewrite", 50).await;
        load.stop_without_failure().await;
    }

    async fn an_upgrade_replaces_edges_and_a_comments_api_without_a_failed_request() {
        let site = Site::of("BundleServer", "upgrade-all", true).await;
        let replicated = async {
            let services = join_all(["postgres", "rabbitmq", "redis"].map(|name| Service::start(name, NODE, &[]))).await;
            let entries = json!({"database": services[0].url().await, "bus": services[1].url().await, "redis": services[2].url().await});
            (comments_beside(&site, entries, 2).await, services)
        };
        let image = "lab.local/graff:3";
        let (((comments, api), _services), (release, app, edges), ()) = tokio::join!(replicated, release_beside(&site), import(image));
        let (ann, crowd) = (Person::at(api, "ann"), Crowd::start(&app, edges, 100, rate() / 2));
        let story = ann.open().await;
        let readers = Load::of(api, rate() / 2, |number| ("GET", format!("/api/v1/discussions?offset={}", number % 50)));

        let upgrade = async {
            helm_upgrade(&["--set=image.tag=3,pods.bakeTime=5s"]).await;
            tokio::join!(until_replaced(&release, "edge", image), until_replaced(&comments, "api", image));
        };
        // No write is tried twice.
        let (mut upgrade, mut written) = (std::pin::pin!(upgrade), 0);
        while tokio::time::timeout(std::time::Duration::from_millis(200), &mut upgrade).await.is_err() {
            ann.comment(&story, "x").await;
            written += 1;
        }
        readers.stop_without_failure().await;
        let (checks, failures) = crowd.outcome();
        assert!(checks > 0 && failures.is_empty(), "{failures:#?}");
        assert_eq!(ann.all(&format!("/discussions/{story}/comments")).await.len(), written);
        eprintln!("{checks} checks and {written} writes were answered");
    }
}
