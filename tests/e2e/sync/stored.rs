//! What an earlier version has stored in the target opens whole, and a later one's is left alone.

use super::*;

/// A sync by hooks: `things` is verified, with one message that is not applied, and `others` is partly copied.
async fn stored_pair() -> Pair {
    let pair = Pair::new().await;
    let (id, at) = (ObjectId::from_bytes([7; 12]), DateTime::from_millis(1_700_000_000_123));
    let things = [
        doc! {"_id": id, "n": 1, "at": at, "tags": ["a"], "on": true, "none": Bson::Null},
        doc! {"_id": "text", "n": 2, "name": "Bø", "share": 0.5},
        doc! {"_id": 1.5, "n": "drifted"},
    ];
    pair.insert("things", things).await;
    pair.insert("others", numbered(40)).await;
    let mut dump =
        std::fs::read_to_string(graff_tests::repository("tests/e2e/sync/format-1.sql")).unwrap();
    // MongoDB gives each new collection a UUID of its own.
    let mut collections = pair.source.list_collections().await.unwrap();
    while collections.advance().await.unwrap() {
        let found = collections.deserialize_current().unwrap();
        let uuid: String =
            found.info.uuid.unwrap().bytes.iter().map(|it| format!("{it:02x}")).collect();
        dump = dump.replace(&format!("UUID of {}", found.name), &uuid);
    }
    assert_eq!(pair.sql(&dump).await, "");
    pair
}

fn by_hooks() -> Value {
    json!({"sync": {"hooks": {"token": key("token")}}})
}

async fn tell(synced: &Synced, id: &str) -> u16 {
    let switch = synced.run.get("app").await;
    let address = switch["metadata"]["annotations"]["graff.dev/hooks"].as_str().unwrap();
    let post = request("POST", "/hooks").header("authorization", "Bearer hook-token");
    let message = json!({"type": "model_insert", "data": {"things": [{"_id": id}]}});
    Client::new(address.parse().unwrap()).send(post, message.to_string()).await.status
}

#[tokio::test]
async fn a_target_of_format_1_goes_on_with_its_copy_and_its_messages() {
    let pair = stored_pair().await;
    pair.insert("things", [doc! {"_id": "told", "n": 3}]).await;
    let copied: u32 = pair.sql("SELECT COUNT(*) FROM others").await.parse().unwrap();
    let synced = Synced::start(&pair, by_hooks()).await;
    synced.until_verified().await;
    assert!(synced.verify().await.0);
    for collection in ["things", "others"] {
        assert_eq!(pair.difference(collection).await, "");
    }
    let metrics = synced.run.metrics().await;
    for line in [format!("copied_total {}\n", 40 - copied), "repairs_total 0\n".into()] {
        assert!(copied > 0 && metrics.contains(&format!("graff_sync_{line}")), "{line}{metrics}");
    }
}

#[tokio::test]
async fn a_newer_target_is_refused_and_gets_no_write() {
    let pair = stored_pair().await;
    assert_eq!(
        pair.sql("UPDATE graff_sync SET format = 2; DROP TABLE graff_sync_ranges").await,
        ""
    );
    let all = "SHOW TABLES; CHECKSUM TABLE graff_sync, graff_sync_tables, graff_sync_messages, things, others";
    let (before, synced) = (pair.sql(all).await, Synced::start(&pair, by_hooks()).await);
    let refusal = synced.until_blocked("TargetDenied").await;
    assert!(refusal.contains("spec.sync.target: a later Graff wrote it in format 2"), "{refusal}");
    assert_eq!(tell(&synced, "text").await, 503);
    assert_eq!(pair.sql(all).await, before);
}
