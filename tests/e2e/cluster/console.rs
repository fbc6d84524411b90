//! Each page of the console, in Chromium.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use graff_tests::bundles::app::{App, Device, Protocol};
use graff_tests::bundles::artifacts::{Artifacts, zip};
use graff_tests::bundles::crowd::Crowd;
use graff_tests::cluster::{NODE, run};
use graff_tests::comments::receiver::Receiver;
use graff_tests::comments::{Person, SECRET, from_secret};
use graff_tests::console::Console;
use graff_tests::local::secret;
use graff_tests::service::Service;
use graff_tests::sync::Pair;
use mongodb::bson::doc;

use super::*;

fn console_of(site: &Site) -> Console {
    Console::start(&["-n", &site.namespace])
}

async fn idle(console: &Console, kind: &str, name: &str, texts: &[&str]) {
    console.play("idle", json!({"kind": kind, "name": name, "texts": texts})).await;
}

/// The kubeconfig of one who may only read Graff's resources, in the site's namespace.
async fn viewer(site: &Site) -> tempfile::NamedTempFile {
    site.kubectl(&["create", "serviceaccount", "viewer"]).await;
    site.kubectl(&[
        "create",
        "rolebinding",
        "viewer",
        "--clusterrole=graff.graff-system.view",
        &format!("--serviceaccount={}:viewer", site.namespace),
    ])
    .await;
    let mut config: Value = serde_json::from_str(
        &run("kubectl", &["config", "view", "--raw", "-o=json"], "").await.unwrap(),
    )
    .unwrap();
    config["users"][0]["user"] =
        json!({"token": site.kubectl(&["create", "token", "viewer"]).await.trim()});
    config["contexts"][0]["context"]["namespace"] = site.namespace.clone().into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

on_the_cluster! {
    async fn a_switch_shows_its_evidence_and_its_canary_is_aborted_retried_and_promoted() {
        let mut site = Site::new("console").await;
        let console = console_of(&site);
        console.play("empty", json!({})).await;
        let routes = ["projects/{id}", "users/{id}", "tags"].map(|path| json!({"name": format!("GET /api/{path}"), "match": {"path": format!("/api/{path}"), "methods": ["GET"]}}));
        let spec = merged(release_spec("Compare"), json!({"routes": routes, "gate": {"approval": "Manual"}}));
        let address = site.serve(merged(spec, revision(template("v1", "price")))).await;
        idle(&console, "GraffSwitch", "switch-empty", &["Nothing was compared", "holds no recent mismatch"]).await;

        let load = Load::start(address, rate());
        site.apply(revision(template("v2", ""))).await;
        site.until_health("Reconciling", "AwaitingApproval").await;
        console.play("canary", json!({})).await;
        site.until_pods("stable", &["v2"; 2]).await;
        load.stop_without_failure().await;
    }

    async fn a_sync_shows_source_beside_target_and_is_told_to_follow_a_drop() {
        let mut site = Site::new("console-sync").await;
        let (mongo, mysql) = tokio::join!(Service::start("mongodb", NODE, &[]), Service::start("mysql", NODE, &[]));
        let pair = Pair::on(mongo.address, mysql.address).await;
        pair.insert("orders", (0..300).map(|n| doc! {"total": n}).chain([doc! {"total": "unknown"}])).await;
        pair.insert("users", (0..40).map(|n| doc! {"_id": n, "name": "x"})).await;
        site.put(pair.secret()).await;
        site.serve(json!({"legacy": service("legacy"), "candidate": service("legacy"), "replicas": 1, "sync": graff_tests::sync::spec()})).await;
        let console = console_of(&site);
        console.play("sync", json!({})).await;

        pair.collection("users").drop().await.unwrap();
        pair.insert("users", [doc! {"_id": 99, "name": "y"}]).await;
        site.until_health("Stalled", "CollectionDropped").await;
        assert_eq!(pair.sql("SELECT COUNT(*) FROM users").await, "40");
        console.play("dropped", json!({})).await;
        pair.until_sql("SELECT name FROM users", "y").await;
    }

    async fn a_release_shows_its_adoption_and_is_aborted_but_not_by_a_viewer() {
        let mut site = Site::of("BundleRelease", "console-release", false).await;
        // By name alone it would come after its server.
        site.name = "shop".into();
        let (console, artifacts) = (console_of(&site), Artifacts::start(NODE).await);
        let app = App { namespace: site.namespace.clone(), ..App::new(Protocol::CodePush, "app") };
        let release = |code| json!({"artifact": artifacts.put(zip(&app.files(code)))});
        site.spec = merged(app.spec(), json!({"rollout": {"steps": [50, 100], "gate": {"approval": "Manual", "minDuration": "1s"}}}));
        site.apply(release("A")).await;
        site.until_health("Ready", "Serving").await;
        idle(&console, "BundleRelease", "release-empty", &["No device has been seen", "A patch takes an earlier release"]).await;
        idle(&console, "BundleServer", "server", &["Public URL", "Edge pods"]).await;

        let address = site.address_of("bundles").await;
        let crowd = Crowd::start(&app, address, 600, 60);
        crowd.until_running("A", 600).await;
        site.apply(release("B")).await;
        site.until_health("Reconciling", "AwaitingApproval").await;
        // The crowd downloads each content only once, and may have been too early for the patch.
        let (mut client, devices) = (Client::new(address), (1000..1060).map(Device::number));
        let mut offers = Vec::new();
        for device in devices.clone() {
            offers.extend(app.check(&mut client, &device).await.unwrap());
        }
        let first = offers.into_iter().find(|it| it.name == "v1").unwrap();
        for device in devices {
            if let Some(offer) = app.check(&mut client, &device.holding(&first)).await.unwrap() {
                assert_eq!(app.code(&mut client, &offer).await.unwrap(), "B");
            }
        }
        console.play("release", json!({})).await;
        console.play("overview", json!({"first": "Stalled"})).await;
        Console::start(&["--kubeconfig", viewer(&site).await.path().to_str().unwrap()]).play("viewer", json!({})).await;
        assert_eq!(rollout(&site.resource().await)["phase"], "RolledBack");
    }

    async fn a_site_shows_its_flows_and_a_dead_letter_is_retried() {
        let mut site = Site::of("CommentCluster", "console-site", false).await;
        let (console, postgres, is_broken) = (console_of(&site), Service::start("postgres", NODE, &[]).await, Arc::new(AtomicBool::new(true)));
        let broken = is_broken.clone();
        let receiver = Receiver::start(NODE, false, move |call| match &*call.path {
            "/relay" => Some((if broken.load(Relaxed) { 500 } else { 201 }, String::new())),
            _ => (!call.body.windows(6).any(|it| it == b"silent")).then(|| (200, json!({"verdict": "approve"}).to_string())),
        })
        .await;
        let hook = |path| merged(from_secret("token"), json!({"url": format!("http://{}/{path}", receiver.address)}));
        let entries = json!({"token": SECRET, "database": postgres.url().await});
        site.put(secret("site", entries.clone())).await;
        let check = merged(hook("check"), json!({"timeout": "3s"}));
        let address = site.serve(merged(graff_tests::comments::spec(&entries), json!({"push": {"relay": hook("relay")}, "moderation": {"check": check}}))).await;
        idle(&console, "CommentCluster", "site-empty", &["No flows yet", "None."]).await;

        let [ann, bob] = ["ann", "bob"].map(|name| Person::at(address, name));
        ann.call("POST", "/user/devices", json!({"token": "phone"})).await.id();
        let story = Person::at(address, "mod").open().await;
        ann.follow(&story).await;
        let (reply, unanswered) = (bob.comment(&story, "hello").await, bob.comment(&story, "silent").await);
        // Ten attempts take minutes, so the second is made the last.
        let database = sqlx::PgPool::connect(&postgres.url().await).await.unwrap();
        let hurry = "UPDATE messaging_parcels SET failures = 9 WHERE service = 'push' AND failures BETWEEN 1 AND 8";
        until("a failed push", 60, async || sqlx::query(hurry).execute(&database).await.unwrap().rows_affected(), |rows| *rows == 1).await;
        until("a dead letter", 60, async || site.graff(&["flows", "dead", "app"]).await.unwrap(), |it| it.contains("answered 500")).await;
        is_broken.store(false, Relaxed);
        let failed = receiver.calls("/relay").len();

        // The import's only comment has no parent, which shows only as it is applied.
        let folder = tempfile::tempdir().unwrap();
        let archive = folder.path().join("archive").to_str().unwrap().to_owned();
        site.graff(&["comments", "export", "app", &archive]).await.unwrap();
        let text = std::io::read_to_string(flate2::read::MultiGzDecoder::new(std::fs::File::open(&archive).unwrap())).unwrap();
        let mut lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let orphan = &mut lines.iter_mut().rfind(|line| line["comment"].is_object()).unwrap()["comment"];
        *orphan = merged(orphan.take(), json!({"id": "00000000-0000-0000-0000-000000000002", "parent_id": "00000000-0000-0000-0000-000000000001"}));
        std::fs::write(&archive, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        assert!(site.graff(&["comments", "import", "app", &archive]).await.unwrap_err().contains("was undone"));

        console.play("flows", json!({"reply": reply, "unanswered": unanswered})).await;
        assert_eq!(receiver.until("/relay", failed + 1, 30).await.len(), failed + 1);

        // Without its store a pod is there, and has no flows to give.
        drop(postgres);
        console.play("storeless", json!({})).await;
    }
}
