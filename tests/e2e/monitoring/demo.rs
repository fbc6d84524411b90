//! The demo's resources and a sync, taken through the states that alerts and dashboards look for.

use graff_tests::bundles::app::{App, Protocol};
use graff_tests::bundles::artifacts::{Artifacts, zip};
use graff_tests::bundles::crowd::Crowd;
use graff_tests::client::Client;
use graff_tests::comments::reader;
use graff_tests::load::Load;
use graff_tests::merged;
use graff_tests::service::Service;
use graff_tests::sync::{self, Pair, notes};

use super::prometheus::Prometheus;
use super::*;

struct Demo<'a> {
    site: &'a Site,
    prometheus: &'a Prometheus,
}

pub async fn play(site: &Site, prometheus: &Prometheus) {
    // The examples' services set no security context.
    site.kubectl(&["label", "namespace", &site.namespace, "pod-security.kubernetes.io/enforce-"])
        .await;
    site.kubectl(&["apply", "-f", repository("examples/cluster").to_str().unwrap()]).await;
    let demo = Demo { site, prometheus };
    tokio::join!(demo.compare(), demo.sync(), demo.release(), demo.comment());

    let load = Load::start(site.address_of("catalog").await, 40);
    site.kubectl(&["delete", "deployment/catalog-v1", "--cascade=foreground", "--wait=false"])
        .await;
    demo.until(r#"ALERTS{alertname="GraffSwitchErrors", name="catalog", side="legacy", HERE}"#)
        .await;
    demo.until("rate(graff_switch_unanswered_total{HERE}[30s])").await;
    load.stop().await;

    let pods = demo.until("count by (job, name, part) (up{HERE})").await;
    let pod =
        |it: &Value| ["job", "name", "part"].map(|label| text(&it["metric"][label])).join(" ");
    let scraped = [
        "graff-comments blog api",
        "graff-edge bundles edge",
        "graff-origin bundles origin",
        "graff-switch catalog proxy",
        "graff-switch shop proxy",
        "graff-sync shop sync",
    ];
    assert_eq!(BTreeSet::from_iter(items(&pods).map(pod)), scraped.map(String::from).into());
}

impl Demo<'_> {
    /// `HERE` stands for the site's namespace.
    async fn until(&self, query: &str) -> Value {
        let here = format!(r#"namespace="{}""#, self.site.namespace);
        self.prometheus.until(&query.replace("HERE", &here)).await
    }

    async fn until_ready(&self, kind: &str, name: &str) {
        self.until(&format!(
            r#"graff_resource_condition{{kind="{kind}", name="{name}", condition="Ready", HERE}} == 1"#
        ))
        .await;
    }

    async fn compare(&self) {
        self.until_ready("GraffSwitch", "catalog").await;
        let load = Load::start(self.site.address_of("catalog").await, 80);
        self.until(
            r#"graff_resource_routes{name="catalog", mode="Compare", verdict="Fail", HERE} == 1"#,
        )
        .await;
        self.until(
            r#"rate(graff_switch_skipped_total{name="catalog", reason="write", HERE}[30s])"#,
        )
        .await;
        load.stop().await;
    }

    async fn sync(&self) {
        let (mongo, mysql) =
            tokio::join!(Service::start("mongodb", NODE, &[]), Service::start("mysql", NODE, &[]));
        let pair = Pair::on(mongo.address, mysql.address).await;
        pair.insert("notes", notes::seed()).await;
        let edit = async |sync: Value| {
            let patch = json!({"spec": {"sync": sync}}).to_string();
            self.site.kubectl(&["patch", "graffswitch/shop", "--type=merge", "-p", &patch]).await
        };
        self.until_ready("GraffSwitch", "shop").await;
        edit(merged(sync::spec(), json!({"maxDocumentsPerSecond": 1}))).await;
        self.until(
            r#"ALERTS{alertname="GraffStalled", name="shop", reason="SecretNotFound", HERE}"#,
        )
        .await;
        self.site.put(pair.secret()).await;
        self.until(r#"graff_resource_sync_phase{name="shop", phase="Copying", HERE}"#).await;
        edit(json!({"maxDocumentsPerSecond": null})).await;
        self.until(
            r#"graff_sync_copied_total{name="shop", HERE} == 50 and graff_sync_verified == 1"#,
        )
        .await;

        // Each proxy tells the other of a write.
        let load = Load::start(self.site.address_of("shop").await, 40);
        self.until(r#"graff_switch_skipped_total{name="shop", reason="write", HERE}"#).await;
        load.stop().await;
    }

    async fn release(&self) {
        let app =
            App { namespace: self.site.namespace.clone(), ..App::new(Protocol::Expo, "shop") };
        let artifacts = Artifacts::start(NODE).await;
        let release = async |code| {
            let example = documents(&read("examples/bundles/release.yaml")).unwrap().remove(0);
            let rollout =
                json!({"steps": [50, 100], "gate": {"approval": "Manual", "maxFailureRate": 0.2}});
            let spec =
                json!({"artifact": artifacts.put(zip(&app.files(code))), "rollout": rollout});
            self.site.put(merged(example, json!({"spec": spec}))).await;
        };
        release("one").await;
        self.until_ready("BundleServer", "bundles").await;
        self.until_ready("BundleRelease", "shop").await;
        release("two").await;
        let edges = self.site.address_of("bundles").await;
        assert_eq!(Client::new(edges).get("/expo/nobody/nothing/manifest").await.status / 100, 4);
        let crowd = Crowd::start(&app, edges, 200, 80);
        self.until(r#"graff_resource_rollout_phase{rollout="bundle", phase="Paused", HERE}"#).await;
        self.until("graff_resource_offered_percent{HERE} == 50").await;
        let counted = async || {
            let series = self.until(r#"graff_resource_devices{state="running", HERE}"#).await;
            json!([text(&series[0]["value"][1]), crowd.codes()["two"].to_string()])
        };
        until("the devices on two", 60, counted, |counts| counts[0] == counts[1]).await;
    }

    async fn comment(&self) {
        self.until_ready("CommentCluster", "blog").await;
        let address = self.site.address_of("blog").await;
        let person = async |user| {
            let token = self.site.graff(&["comments", "token", "blog", "--user", user]).await;
            reader(address).signed(token.unwrap().trim())
        };
        let (ann, bob) = (person("ann").await, person("bob").await);
        let first = ann.comment(&ann.open().await, "Worth it.").await;
        bob.reply(&first, "Is the cycle lane open too?").await;
        ann.notified(1).await;
        for count in ["posted_total{HERE} == 2", "active_users_total{HERE} >= 2", "backlog{HERE}"] {
            self.until(&format!("graff_comments_{count}")).await;
        }
    }
}
