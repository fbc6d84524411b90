//! A whole move from MongoDB to MySQL in the cluster.

use graff_tests::cluster::NODE;
use graff_tests::service::Service;
use graff_tests::sync::{Pair, notes, spec, standing};

use super::*;

on_the_cluster! {
    async fn from_an_empty_target_through_the_cut_over_with_an_operator_kill_no_write_is_lost() {
        let mut site = Site::alone("sync").await;
        let (mongo, mysql) = tokio::join!(Service::start("mongodb", NODE, &[]), Service::start("mysql", NODE, &[]));
        let pair = Pair::on(mongo.address, mysql.address).await;
        let candidate = notes::deploy(&site, &pair).await;
        let sync = merged(spec(), json!({"maxHold": "25s"}));
        site.apply(merged(release_spec("Auto"), json!({"candidate": candidate, "sync": sync}))).await;
        assert!(site.until_health("Stalled", "SecretNotFound").await.contains("spec.sync.source"));
        site.put(pair.secret()).await;
        let address = site.serve(json!({})).await;

        // Each write goes to one pod, and its read to the other.
        let proxies: Vec<_> = site.pods("proxy").await.iter().map(|pod| pod_address(pod, 8080)).collect();
        let (writers, readers) = (notes::Writers::start(&proxies), Load::of(address, rate(), |n| ("GET", format!("/notes/{}", n % 50))));
        let moved = site.until("reads on the candidate", |it| route(it, "GET /notes/{id}")["mode"] == "Candidate").await;
        assert_eq!(standing(&moved), ("Streaming", true));
        readers.until_served("candidate", 200).await;
        assert!(site.graff(&["sync", "verify", "app"]).await.unwrap().contains("equal"));
        assert!(site.graff(&["sync", "plan", "app"]).await.unwrap().contains("CREATE TABLE `notes`"));
        site.kubectl(&["delete", "pod", "--selector", "graff.dev/part=sync", "--wait=false"]).await;
        writers.until_written("legacy").await;

        // A slow write keeps the cut-over open until the operator is dead.
        let slow = tokio::spawn(async move { Client::new(address).send(graff_tests::client::request("PUT", "/notes/slow"), "slow 15").await });
        site.apply(json!({"sync": {"moveWrites": true}})).await;
        site.until("the hold", |it| health(it).2 == "writes are held").await;
        site.kill_leader().await;
        site.until("the cut-over", |it| standing(it).0 == "CutOver" && health(it).0 == "Ready").await;
        assert_eq!(slow.await.unwrap().server(), "legacy");
        writers.until_written("candidate").await;
        writers.stop_without_loss(&pair).await;
        readers.stop_without_failure().await;
        assert_eq!(Client::new(address).get("/notes/slow").await.text(), "slow 15");
        site.until_pods("sync", &[]).await;
        site.until_event("CutOver").await;
    }
}
