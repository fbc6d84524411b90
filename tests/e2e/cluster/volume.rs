//! Claims that fill up.

use std::path::PathBuf;

use graff_tests::bundles::app::{Device, Protocol};
use graff_tests::bundles::artifacts::zip;
use graff_tests::bundles::shop::Shop;
use graff_tests::cluster::run;
use graff_tests::comments::{Person, SECRET, each, reader, spec};
use graff_tests::local::{resource, secret};

use super::*;

/// A tmpfs of 16 MiB, as the one volume of a storage class. It goes with the lab.
struct Volume {
    folder: PathBuf,
    /// The `spec.claim` that gets it.
    claim: Value,
}

impl Volume {
    async fn new(site: &Site) -> Self {
        let name = &site.namespace;
        let folder = PathBuf::from(std::env::var("LAB_INSIDE").unwrap()).join("volumes").join(name);
        std::fs::create_dir(&folder).unwrap();
        run("mount", &["-t", "tmpfs", "-o", "size=16m", "tmpfs", folder.to_str().unwrap()], "")
            .await
            .unwrap();
        let node =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]});
        site.put(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
            "storageClassName": name,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "16Mi"},
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
        }}))
        .await;
        Self { folder, claim: json!({"size": "16Mi", "storageClassName": name}) }
    }

    /// Takes its last byte, as another user of the same disk can.
    fn fill(&self) {
        let mut filler = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.join("filler"))
            .unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    /// As a storage driver expands it.
    async fn grow(&self) {
        run("mount", &["-o", "remount,size=256m", self.folder.to_str().unwrap()], "")
            .await
            .unwrap();
    }
}

/// Kills the one pod of `part`, and waits until the next is ready.
async fn restart(site: &Site, part: &str) {
    site.kill(part, 0).await;
    let ready = async || {
        site.pods(part).await.iter().any(|it| it["status"]["containerStatuses"][0]["ready"] == true)
    };
    until("the next pod", 120, ready, |ready| *ready).await;
}

/// The code that a new device gets, from each edge.
async fn assert_serves(shop: &Shop, code: &str) {
    for pod in shop.site.pods("edge").await {
        let served = async || {
            let mut client = Client::new(pod_address(&pod, 8080));
            let offer = shop.app.check(&mut client, &Device::number(1)).await.unwrap().unwrap();
            shop.app.code(&mut client, &offer).await.unwrap()
        };
        // An edge learns of a change a moment after status does.
        until(code, 10, served, |it| it == code).await;
    }
}

on_the_cluster! {
    async fn a_site_on_a_full_volume_says_so_serves_reads_and_recovers() {
        let mut site = Site::of("CommentCluster", "full-site", false).await;
        let volume = Volume::new(&site).await;
        site.put(secret("site", json!({"token": SECRET}))).await;
        let address = site.serve(merged(spec(&json!({})), json!({"claim": volume.claim}))).await;
        let [ann, bob] = ["ann", "bob"].map(|name| Person::at(address, name));
        let story = ann.open().await;
        let (root, spam) = (ann.comment(&story, "root").await, [bob.comment(&story, "spam").await, bob.comment(&story, "more").await]);
        let (replies, long, mut written) = (format!("/comments/{root}/replies"), "word ".repeat(5000), Vec::new());
        let refusal = loop {
            let answer = bob.write(&replies, &long).await;
            if answer.status != 201 || written.len() > 1000 {
                break answer.expect(503);
            }
            written.push(answer.id());
        };
        let assert_full = |refusal: Value| assert!(refusal["detail"].as_str().unwrap().contains("volume is full"), "{refusal}");
        assert_full(refusal);
        assert!(site.until_health("Stalled", "VolumeFull").await.contains("spec.claim.size"));

        // The reserve is for deletions, and for the work that follows from what was acknowledged.
        bob.send("DELETE", &format!("/comments/{}", spam[0])).await.expect(204);
        ann.notified(written.len()).await;

        volume.fill();
        let (stored, more) = (async || each(&reader(address).all(&replies).await, "id"), format!("/comments/{}", spam[1]));
        // More failures in a row than open the breaker.
        for refused in futures::future::join_all((0..8).map(|_| bob.send("DELETE", &more))).await {
            assert_full(refused.expect(503));
        }
        assert_eq!(stored().await, json!(written));
        restart(&site, "api").await;
        let address = site.address_of("app").await;
        let [ann, bob] = ["ann", "bob"].map(|name| Person::at(address, name));
        assert_eq!(stored().await, json!(written));
        assert_full(bob.write(&replies, "x").await.expect(503));
        site.until_health("Stalled", "VolumeFull").await;

        volume.grow().await;
        site.until_health("Ready", "Serving").await;
        written.push(bob.reply(&root, "again").await);
        assert_eq!(stored().await, json!(written));
        let notified = async || each(&ann.all("/user/notifications").await, "comment_id");
        until("each notification", 60, notified, |all| written.iter().all(|id| all.as_array().unwrap().contains(&json!(id)))).await;
    }

    async fn an_origin_on_a_full_volume_says_so_serves_devices_and_recovers() {
        let mut shop = Shop::on(Site::of("BundleRelease", "full-origin", false).await, Protocol::CodePush).await;
        let volume = Volume::new(&shop.site).await;
        shop.site.put(resource("BundleServer", "bundles", json!({"replicas": 1, "claim": volume.claim}))).await;
        shop.site.spec["rollout"] = json!({"steps": [100], "gate": {"approval": "Manual"}});
        for code in ["A", "B", "C"] {
            shop.release(code).await;
            if code != "A" {
                shop.until_at("Progressing", 100).await;
                shop.site.graff(&["promote", "--full", "bundlerelease/app"]).await.unwrap();
            }
            shop.site.until_health("Ready", "Serving").await;
        }
        let fits = shop.site.spec["artifact"].clone();

        // It would fit, but for the reserve.
        let (mut files, mut noise) = (shop.app.files("large"), vec![0; 13 << 20]);
        fastrand::fill(&mut noise);
        files.push(("CodePush/assets/noise.png".into(), noise));
        let large = json!({"artifact": shop.artifacts.put(zip(&files))});
        shop.site.apply(large.clone()).await;
        assert!(shop.site.until_health("Stalled", "VolumeFull").await.contains("spec.claim.size"));
        assert_eq!(health(&shop.until_server("Stalled", "volume is full").await).1, "VolumeFull");
        assert_serves(&shop, "C").await;
        shop.site.apply(json!({"artifact": fits})).await;
        shop.until_server("Ready", "").await;

        // The new edge has neither a catalogue nor a blob.
        volume.fill();
        shop.until_server("Stalled", "volume is full").await;
        tokio::join!(restart(&shop.site, "origin"), restart(&shop.site, "edge"));
        assert_serves(&shop, "C").await;
        shop.site.graff(&["abort", "bundlerelease/app"]).await.unwrap();
        shop.site.until_health("Stalled", "VolumeFull").await;
        assert_serves(&shop, "C").await;

        volume.grow().await;
        shop.until_at("RolledBack", 0).await;
        shop.until_server("Ready", "").await;
        assert_serves(&shop, "B").await;
        shop.site.apply(large).await;
        shop.until_at("Progressing", 100).await;
        assert_serves(&shop, "large").await;
    }
}
