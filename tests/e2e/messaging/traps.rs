//! Where RabbitMQ and SQL surprise. Each test shows the trap, and that the library is not caught in it.

use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;

use super::*;

async fn on_rabbit() -> (Rig, Raw) {
    (Rig::new(true, "postgres").await, Raw::open(Service::shared("rabbitmq").await).await)
}

#[tokio::test]
async fn a_filter_named_with_x_matches_everything_and_ours_match_exactly() {
    let (mut rig, raw) = on_rabbit().await;
    rig.warm_up().await;
    let (inbound, trapped) =
        (format!("{}.agency.in", rig.prefix), format!("{}.trapped", rig.prefix));
    let reaches = async |source, r#type| {
        raw.publish(
            &inbound,
            "",
            &[("cloudEvents_source", source), ("cloudEvents_type", r#type)],
            b"",
        )
        .await
    };
    assert!(!reaches("airline", "trips.flown").await && !reaches("hotel", "trips.Flown").await);
    let mut as_bytes = graff_tests::messaging::raw::table(&[]);
    as_bytes.insert("cloudEvents_destination".into(), AMQPValue::LongLongInt(1));
    assert!(!raw.publish_with(&inbound, "", as_bytes, b"").await);
    assert!(!raw.publish(&inbound, "", &[("cloudevents_destination", "agency")], b"").await);

    raw.declare(&trapped, &[]).await.unwrap();
    raw.bind(&trapped, &inbound, &[("x-match", "all"), ("x-type", "trips.Flown")]).await;
    let mut work = rig.gateways["airline"].begin(Context::default()).await.unwrap();
    work.publish(&Delayed(act(1, "", 1))).and(work.publish(&Flown(act(1, "", 1)))).unwrap();
    work.commit().await.unwrap();
    assert_eq!(header(&raw.take(&trapped).await, "cloudEvents_type"), "trips.Delayed");
    rig.until_effects("first, ok, seen").await;
    rig.until_quiet().await;
}

#[tokio::test]
async fn the_audit_queue_defeats_mandatory_so_publishers_declare_the_queues_of_consumers() {
    let (mut rig, raw) = on_rabbit().await;
    let mut backbone = rig.assemble(&["airline"]).await;
    backbone.expect::<Flown>("agency").unwrap();
    rig.running = Some(backbone.start());
    let mut work = rig.gateways["airline"].begin(Context::default()).await.unwrap();
    work.publish(&Flown(act(1, "", 1))).unwrap();
    work.commit().await.unwrap();
    rig.until_quiet().await;
    assert!(
        raw.publish(&format!("{}.airline.out", rig.prefix), "", &[], b"no consumer takes this")
            .await
    );
    rig.start(&["agency"]).await;
    rig.until_effects("seen").await;
}

#[tokio::test]
async fn a_message_that_is_delivered_21_times_is_dropped_unless_it_is_ours() {
    let (mut rig, raw) = on_rabbit().await;
    let plain = format!("{}.plain", rig.prefix);
    raw.declare(&plain, &[("x-queue-type", "quorum")]).await.unwrap();
    raw.publish("", &plain, &[], b"").await;
    rig.start(&["client"]).await;
    rig.send(Fly(act(1, "poison", 1))).await;
    rig.until_quiet().await;
    for queue in [plain, format!("{}.airline.queue", rig.prefix)] {
        let mut deliveries = 0;
        // Unlike `nack`, this counts in every version.
        while let Some(delivery) = raw.next(&queue, 2).await {
            delivery.reject(BasicRejectOptions { requeue: true }).await.unwrap();
            deliveries += 1;
        }
        assert_eq!(deliveries, 21, "{queue}");
    }
    rig.start(&ALL).await;
    let dead = rig.until_dead("airline", 1).await;
    assert!(dead[0].reason.starts_with("it was delivered 21 times"));
    rig.gateways["airline"].retry(&dead[0].id).await.unwrap();
    rig.until_effects("poison, ok").await;
}

#[tokio::test]
async fn failing_handlers_never_count_as_deliveries() {
    let (mut rig, _) = on_rabbit().await;
    (rig.desk.options.attempts, rig.desk.options.first_delay) = (30, Duration::ZERO);
    rig.set("stubborn", Fate::Fails);
    rig.start(&ALL).await;
    rig.send(Fly(act(1, "stubborn", 1))).await;
    let dead = rig.until_dead("airline", 1).await;
    assert_eq!((dead[0].failures, dead[0].reason.as_str()), (30, "stubborn is out of order"));
}

#[tokio::test]
async fn our_queues_dead_letter_safely_and_one_with_other_arguments_is_used_as_it_is() {
    let (mut rig, raw) = on_rabbit().await;
    raw.declare(&format!("{}.airline.queue", rig.prefix), &[]).await.unwrap();
    rig.warm_up().await;
    let ours = format!("{}.client.queue", rig.prefix);
    let dead = format!("{ours}.dead");
    let mut arguments = vec![
        ("x-queue-type", "quorum"),
        ("x-dead-letter-exchange", ""),
        ("x-dead-letter-routing-key", &dead),
        ("x-dead-letter-strategy", "at-least-once"),
        ("x-overflow", "reject-publish"),
    ];
    raw.declare(&ours, &arguments).await.unwrap();
    arguments.pop();
    assert!(
        raw.declare(&ours, &arguments)
            .await
            .unwrap_err()
            .to_string()
            .contains("inequivalent arg 'x-overflow'")
    );
}

#[tokio::test]
async fn it_connects_over_tls_and_again_after_more_than_16_failures() {
    let (mut rabbit, certificate) = Service::with_tls("rabbitmq", LOOPBACK).await;
    let url = rabbit.tls_url("").await;
    let untrusted =
        graff_messaging::rabbit::Queue::open(&Broker::new(&url, None).unwrap(), "q").await;
    assert!(untrusted.err().unwrap().to_string().contains("certificate"));
    let mut rig = Rig::new(false, "sqlite").await;
    rig.broker = Some(Broker::new(&url, Some(&certificate)).unwrap());
    rig.start(&["client", "airline"]).await;
    rig.send(Fly(act(1, "before", 1))).await;
    rig.until_effects("before, ok").await;

    // RabbitMQ 4.2 can't recover a queue that it made just before it was killed.
    seconds(3.0).await;
    rabbit.kill();
    rig.send(Fly(act(1, "meanwhile", 1))).await;
    // Four loops are trying: two consumers, the flow log and one outbox.
    let listener = graff_runtime::server::listen(rabbit.address).unwrap();
    for _ in 0..4 * 18 {
        drop(listener.accept().await.unwrap());
    }
    drop(listener);
    rabbit.resume().await;
    rig.until_effects("before, ok, meanwhile, ok").await;
}

#[tokio::test]
async fn a_row_that_commits_after_a_later_one_is_still_sent() {
    for engine in ["postgres", "mysql"] {
        use graff_messaging::Store;
        use graff_messaging::store::{Lane, Parcel};
        let mut rig = Rig::new(true, engine).await;
        rig.start(&ALL).await;
        let (store, early) =
            (&rig.desk.store, foreign("1", "trips.Fly", json!(act(1, "early", 1))));
        let mut slow = store.begin().await.unwrap();
        store.add(&mut slow, "client", &[Parcel::new("0".into(), Lane::Out, early)]).await.unwrap();
        rig.send(Fly(act(1, "late", 1))).await;
        rig.until_effects("late, ok").await;
        store.commit(slow).await.unwrap();
        rig.until_effects("late, ok, early").await;
    }
}

#[tokio::test]
async fn a_queue_that_refuses_messages_holds_up_no_other_and_loses_none() {
    let (mut rig, raw) = on_rabbit().await;
    let (full, mut arguments) = (
        format!("{}.agency.queue", rig.prefix),
        graff_tests::messaging::raw::table(&[("x-overflow", "reject-publish")]),
    );
    arguments.insert("x-max-length".into(), AMQPValue::LongLongInt(0));
    let durable = lapin::options::QueueDeclareOptions { durable: true, ..Default::default() };
    raw.channel.queue_declare(full.as_str().into(), durable, arguments).await.unwrap();
    let backbone = rig.assemble(&["client", "airline"]).await;
    rig.send(Book(act(1, "", 1))).await;
    rig.send(Fly(act(2, "other", 1))).await;
    rig.running = Some(backbone.start());
    rig.until_effects("other, ok").await;
    assert_eq!(rig.gateways["client"].backlog().await.unwrap().unsent, 1);
    raw.channel.queue_delete(full.into(), Default::default()).await.unwrap();
    rig.start(&ALL).await;
    rig.until_effects("other, ok, seat, room, shuttle, pay, ok, seen").await;
}

#[tokio::test]
async fn an_audit_queue_that_nobody_reads_takes_all_and_keeps_its_newest_gibibyte() {
    let (mut rig, raw) = on_rabbit().await;
    rig.warm_up().await;
    rig.running.take().unwrap().stop().await;
    let audit = format!("{}.audit", rig.prefix);
    // Each is a little under 1 MiB, with its head.
    let sent: usize = graff_tests::count(8, 1500);
    for number in 0..sent {
        let body = vec![0; (1 << 20) - 512];
        assert!(raw.publish(&audit, "", &[("number", &number.to_string())], &body).await);
    }
    let mut oldest = String::new();
    while oldest.is_empty() {
        oldest = header(&raw.take(&audit).await, "number");
    }
    assert_eq!(oldest, sent.saturating_sub(1024).to_string());
    raw.channel.queue_delete(audit.into(), Default::default()).await.unwrap();
}
