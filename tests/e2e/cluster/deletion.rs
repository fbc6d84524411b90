//! Deleting a switch or the chart, and applying it again.

use graff_tests::bundles::app::Device;
use graff_tests::cluster::{SYSTEM, run};
use graff_tests::comments::{Person, each};

use super::upgrade::{comments_beside, release_beside};
use super::*;

async fn until_proxy_is_gone(site: &Site) {
    let left = async || site.list("Pod", "graff.dev/role=proxy").await.len();
    until("the proxy to go", 90, left, |left| *left == 0).await;
}

on_the_cluster! {
    async fn the_service_is_handed_over_and_taken_back_without_a_failed_request() {
        let mut site = Site::new("hand-over").await;
        let address = site.serve(release_spec("Compare")).await;
        for (mode, cascade, heir, kept) in [("Candidate", "foreground", "v1", 2), ("Compare", "background", "legacy", 0)] {
            site.serve(json!({"mode": mode})).await;
            // New connections, since those of the last round still lead past the proxy.
            let load = Load::start(address, rate());
            load.until_served("v1", 50).await;
            site.kubectl(&["delete", "graffswitch/app", &format!("--cascade={cascade}")]).await;
            until_proxy_is_gone(&site).await;
            load.until_served(heir, 50).await;
            assert_eq!(site.pods("stable").await.len(), kept);
            assert!(site.list("Secret", "graff.dev/switch").await.is_empty());

            let stable = site.pods("stable").await;
            assert_eq!(site.serve(json!({})).await, address);
            assert_eq!(site.get("Service", "app").await["spec"]["selector"]["graff.dev/role"], "proxy");
            assert!(stable.is_empty() || uids(&site.pods("stable").await) == uids(&stable), "its pods are adopted");
            load.stop_without_failure().await;
        }
        site.until_event("HandedOver").await;
    }

    async fn with_mixed_modes_the_proxy_stays_and_a_new_resource_inherits_nothing() {
        let mut site = Site::new("mixed").await;
        let routes = json!([{"name": "tags", "match": {"path": "/api/tags"}, "mode": "Candidate"}]);
        let address = site.serve(merged(release_spec("Compare"), json!({"routes": routes, "gate": {"approval": "Manual"}}))).await;
        let load = Load::start(address, rate());
        site.apply(revision(template("v2", ""))).await;
        site.until_health("Reconciling", "AwaitingApproval").await;
        let (proxies, canary) = (site.pods("proxy").await, site.pods("canary").await);

        site.kubectl(&["delete", "graffswitch/app", "--cascade=foreground"]).await;
        assert!(site.until_event("ProxyKept").await.contains("mixed"));
        site.until_pods("canary", &[]).await;
        load.until_served("v1", 100).await;
        load.stop_without_failure().await;

        site.apply(json!({})).await;
        site.until_health("Reconciling", "GatheringEvidence").await;
        let resource = site.resource().await;
        assert_eq!([&resource["status"]["compared"], &resource["status"]["canary"]["requests"]], [0, 0]);
        assert_ne!(uids(&site.pods("canary").await), uids(&canary));
        assert_eq!(uids(&site.pods("proxy").await), uids(&proxies));
        site.until_pods("stable", &["v1"; 2]).await;

        site.apply(json!({"deletionPolicy": "Delete"})).await;
        site.kubectl(&["delete", "graffswitch/app"]).await;
        assert_eq!(versions(&site).await, [""; 0]);
    }

    async fn a_namespace_with_a_switch_in_it_goes_away() {
        let mut site = Site::new("doomed").await;
        site.serve(release_spec("Compare")).await;
        site.kubectl(&["delete", "namespace", &site.namespace, "--timeout=150s"]).await;
        assert!(site.resource().await.is_null());
    }

    async fn uninstalling_deletes_no_resource_or_data_and_a_new_install_carries_on() {
        let mut site = Site::of("CommentCluster", "uninstall", true).await;
        let ((release, app, edges), (comments, api)) = tokio::join!(release_beside(&site), comments_beside(&site, json!({}), 1));
        site.kind = "GraffSwitch";
        tokio::join!(site.deploy("legacy", ""), site.deploy("rewrite", ""));
        let load = Load::start(site.serve(compare_spec("Compare")).await, rate());
        let ann = Person::at(api, "ann");
        let story = ann.open().await;
        let before = ann.comment(&story, "before").await;
        let objects = async |site: &Site| {
            let kinds = "graffswitches,bundlereleases,bundleservers,commentclusters,pods,services,secrets,configmaps,persistentvolumeclaims";
            let columns = "-o=custom-columns=:kind,:metadata.name,:metadata.uid,:metadata.deletionTimestamp";
            futures::future::join_all([site, &release, &comments].map(async |site| site.kubectl(&["get", kinds, columns]).await)).await
        };
        let helm = async |args: &[&str], input: &str| run("helm", &[args, &["-n", SYSTEM]].concat(), input).await.unwrap();
        let (kept, values) = (objects(&site).await, helm(&["get", "values", "graff", "-o=json"], "").await);

        helm(&["uninstall", "graff", "--wait", "--cascade=foreground"], "").await;
        let operators = run("kubectl", &["get", "pods", "-n", SYSTEM, "-o=name"], "").await;
        let left = objects(&site).await;
        let without = ann.write(&format!("/discussions/{story}/comments"), "without").await;
        let offer = app.check(&mut Client::new(edges), &Device::number(1)).await;
        // Before any check, since the other tests need the chart.
        helm(&["install", "graff", graff_tests::repository("charts/graff").to_str().unwrap(), "--wait", "--values=-"], &values).await;

        assert_eq!((operators.unwrap(), &left), (String::new(), &kept));
        assert_eq!(app.code(&mut Client::new(edges), &offer.unwrap().unwrap()).await.unwrap(), "A");
        site.serve(json!({"mode": "Legacy"})).await;
        load.until_served("legacy", 50).await;
        load.stop_without_failure().await;
        assert_eq!(objects(&site).await, kept);
        let mut stored = each(&ann.all(&format!("/discussions/{story}/comments")).await, "id");
        stored.as_array_mut().unwrap().sort_by_key(|id| *id != before);
        assert_eq!(stored, json!([before, without.id()]));
    }
}
