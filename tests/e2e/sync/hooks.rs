//! Messages from the old service, for a server without change streams.

use graff_tests::messaging::raw::{Raw, header};

use super::*;

#[tokio::test]
async fn repeated_late_and_untyped_messages_end_as_the_documents_are() {
    let mongo = Service::start("mongodb", LOOPBACK, &[("options", "")]).await;
    let (pair, oid) =
        (Pair::on(mongo.address, Service::shared("mysql").await).await, ObjectId::new());
    pair.insert("things", numbered(2)).await;
    let mut synced = Synced::start(&pair, json!({})).await;
    assert!(synced.until_blocked("NotAReplicaSet").await.contains("spec.sync.hooks"));
    synced.edit(json!({"sync": {"hooks": {"token": key("token")}}})).await;
    synced.until_verified().await;
    let address = synced.run.get("app").await["metadata"]["annotations"]["graff.dev/hooks"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let post = async |token: &str, message: Value| {
        Client::new(address)
            .send(
                request("POST", "/hooks").header("authorization", format!("Bearer {token}")),
                message.to_string(),
            )
            .await
            .status
    };
    let tell = async |kind: &str, data: Value| {
        assert_eq!(post("hook-token", json!({"type": kind, "data": data})).await, 202)
    };

    let things = pair.collection("things");
    pair.insert("things", [doc! {"_id": oid, "n": 5, "at": DateTime::now()}]).await;
    pair.insert("others", numbered(1)).await;
    things.update_one(doc! {"_id": 0}, doc! {"$set": {"n": 10}}).await.unwrap();
    things.delete_one(doc! {"_id": 1}).await.unwrap();
    tell("model_insert", json!({"things": [{"_id": oid.to_hex(), "n": "5", "at": "today"}], "others": [{"_id": 0}], "unknown": [{"_id": 1}]})).await;
    tell("model_update_ignore", json!({"things": [{"_id": "0", "n": 10}]})).await;
    tell("model_delete", json!({"things": [{"_id": 1}]})).await;
    // Late, and so wrong by now.
    tell("model_insert", json!({"things": [{"_id": 1, "n": 1}, {"_id": 0, "n": 0}, {"_id": {"$gt": 0}}, {"_id": [1]}]})).await;
    tell("model_delete", json!({"things": [{"_id": {"$oid": oid.to_hex()}}]})).await;
    pair.until_sql(
        "SELECT COUNT(*), COUNT(applied), MIN(summary) FROM graff_sync_messages",
        "5|5|others: 1, things: 1, unknown: 1",
    )
    .await;
    assert_eq!(
        (pair.difference("things").await, pair.difference("others").await),
        Default::default()
    );

    assert_eq!(post("wrong", json!({"type": "model_delete", "data": {}})).await, 401);
    for bad in [
        json!({"type": "model_drop", "data": {}}),
        json!({"type": "model_insert", "data": {"things": [{"n": 1}]}}),
        json!([]),
    ] {
        assert_eq!(post("hook-token", bad).await, 400);
    }
    for (documents, padding, status) in
        [(10_000, 0, 202), (100_000, 0, 413), (1, (16 << 20) - 100, 202), (1, 16 << 20, 413)]
    {
        let data = json!({"things": vec![json!({"_id": 0}); documents]});
        let message = json!({"type": "model_update", "data": data, "more": " ".repeat(padding)});
        assert_eq!(post("hook-token", message).await, status, "{documents} {padding}");
    }

    // The cut-over must not depend on a message that was lost.
    synced.until_verified().await;
    pair.insert("things", [doc! {"_id": "untold"}]).await;
    synced.edit(json!({"sync": {"moveWrites": true}})).await;
    synced.until("the cut-over", |it| standing(it).0 == "CutOver").await;
    assert_eq!(pair.difference("things").await, "");
}

#[tokio::test]
async fn messages_come_from_rabbitmq_and_while_it_is_down_the_sync_is_behind() {
    let (mongo, rabbit) = tokio::join!(
        Service::start("mongodb", LOOPBACK, &[("options", "")]),
        Service::shared("rabbitmq")
    );
    let pair = Pair::on(mongo.address, Service::shared("mysql").await).await;
    pair.insert("things", numbered(1)).await;
    let (queue, raw) = (format!("hooks.{}", pair.source.name()), Raw::open(rabbit).await);
    let hooks = json!({"rabbitmq": {"url": key("broker"), "queue": queue}});
    let mut synced = Synced::start(&pair, json!({"sync": {"hooks": hooks, "maxLag": "1s"}})).await;
    assert!(synced.until_blocked("SecretNotFound").await.contains("spec.sync.hooks.rabbitmq.url"));
    synced.secret["stringData"]["broker"] = format!("amqp://graff:hush-hush@{rabbit}").into();
    synced.save();
    let refusal = synced.until_blocked("BrokerUnreachable").await;
    assert!(refusal.contains("Login was refused") && !refusal.contains("hush"), "{refusal}");
    synced.secret["stringData"]["broker"] = format!("amqp://graff:secret@{rabbit}").into();
    synced.save();
    synced.until_verified().await;

    pair.insert("things", [doc! {"_id": 1}, doc! {"_id": 2}]).await;
    let event = r#"{"specversion": "1.0", "id": "1", "source": "/old", "type": "model_insert", "data": {"things": [{"_id": 2}]}}"#;
    for body in [
        r#"{"type": "model_drop", "data": {}}"#,
        r#"{"type": "model_insert", "data": {"things": [{"_id": 1}]}}"#,
        event,
    ] {
        raw.publish("", &queue, &[], body.as_bytes()).await;
    }
    pair.until_equal("things").await;
    let dead = raw.take(&format!("{queue}.dead")).await;
    assert!(
        header(&dead, "reason").starts_with("type must be one of")
            && dead.data.starts_with(br#"{"type": "model_drop""#)
    );

    // A worker that can't hear must not claim to be up to date.
    let relay = graff_tests::relay::Relay::to(rabbit).await;
    synced.secret["stringData"]["broker"] = format!("amqp://graff:secret@{}", relay.address).into();
    synced.save();
    pair.insert("things", [doc! {"_id": 3}]).await;
    seconds(2.0).await;
    relay.freeze(true);
    synced.until("the lag", |it| it["status"]["sync"]["lagSeconds"].as_u64() > Some(3)).await;
    raw.publish("", &queue, &[], br#"{"type": "model_insert", "data": {"things": [{"_id": 3}]}}"#)
        .await;
    relay.freeze(false);
    pair.until_equal("things").await;
}
