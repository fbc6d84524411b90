//! Outbox, inbox, retries and dead letters.

use super::*;

contract! {
    async fn context_passes_on_and_a_refusal_undoes_its_handler(rig) {
        rig.start(&ALL).await;
        let flow = rig.send(Fly(act(1, "seat", 1))).await;
        rig.until_effects("seat, ok, seen").await;
        assert!(effects(rig.desk.store.database()).await.iter().all(|it| it.user == "ann"));
        // The event and the reply take different routes, so either may be logged first.
        rig.until_logged(&flow, "Flown").await;
        let Flow(messages) = rig.until_logged(&flow, "airline replied").await;
        assert_eq!(messages.iter().map(|it| it.kind).collect::<Vec<_>>(), [Kind::Command, Kind::Event, Kind::Reply]);
        assert_eq!((messages[0].context.traceparent.as_deref(), messages[0].context.flowname.as_deref()), (Some(TRACE), Some("a test")));
        assert!(messages[1..].iter().all(|it| it.context == messages[0].sequel()));

        rig.set("seat", Fate::Refuses);
        let flow = rig.send(Fly(act(2, "seat", 1))).await;
        assert_eq!(rig.until_logged(&flow, "airline refused: no seat").await.0.len(), 2);
        rig.until_effects("seat, ok, no seat, seen").await;
    }

    async fn what_is_committed_is_sent_after_a_restart_and_nothing_else_is(rig) {
        drop(rig.assemble(&["client"]).await);
        for (what, commits) in [("dropped", false), ("kept", true)] {
            let mut work = rig.gateways["client"].begin(Context::default()).await.unwrap();
            rig.desk.write(&mut work, &act(1, &format!("{what} here"), 1)).await.unwrap();
            work.send(&Fly(act(1, what, 1))).unwrap();
            assert!(work.send(&Fly(act(1, &"x".repeat(70_000), 1))).unwrap_err().to_string().contains("send a reference"));
            if commits {
                work.commit().await.unwrap();
            }
        }
        // Neither is it lost while its service has never run.
        rig.start(&["client"]).await;
        seconds(1.0).await;
        rig.start(&ALL).await;
        rig.until_effects("kept here, kept, ok").await;
        rig.until_quiet().await;
    }

    async fn a_repeated_message_takes_effect_once(rig) {
        rig.warm_up().await;
        let copy = foreign("1", "trips.Fly", json!(act(1, "once", 1)));
        futures::future::join_all((0..12).map(|_| rig.inject(&copy))).await;
        rig.until_effects("first, ok, once").await;
        rig.inject(&copy).await;
        rig.inject(&foreign("2", "trips.Fly", json!(act(1, "last", 1)))).await;
        rig.until_effects("first, ok, once, last").await;
        rig.until_quiet().await;
    }

    async fn retries_block_nothing_and_end_in_dead_letters_that_can_be_retried_or_discarded(rig) {
        rig.desk.options = graff_messaging::Options { attempts: 3, concurrency: 1, first_delay: Duration::from_secs(1), handler_time: Duration::from_secs(2), ..Default::default() };
        rig.start(&ALL).await;
        rig.set("fails", Fate::Fails);
        rig.set("panics", Fate::Panics);
        let (started, failing) = (jiff::Timestamp::now(), rig.send(Fly(act(1, "fails", 1))).await);
        let panicking = rig.send(Fly(act(2, "panics", 1))).await;
        rig.send(Fly(act(3, "works", 1))).await;
        rig.until_effects("works, ok").await;

        let mut dead = rig.until_dead("airline", 2).await;
        dead.sort_by_key(|it| it.reason.clone());
        let told: Vec<_> = dead.iter().map(|it| (it.failures, it.reason.as_str())).collect();
        assert_eq!(told, [(3, "fails is out of order"), (3, "the handler panicked")]);
        let worked = rig.log.find(By::Subject("Trip 3".into())).await.unwrap()[0].time.unwrap();
        assert!(dead.iter().all(|it| it.since > worked && it.since.duration_since(started).as_secs() >= 2));
        assert_eq!(rig.until_logged(&failing, "airline: dead: fails is out of order").await.marked(Notice::Dead).len(), 1);

        let airline = &rig.gateways["airline"];
        rig.set("fails", Fate::Works);
        assert!(!rig.gateways["hotel"].retry(&dead[0].id).await.unwrap());
        assert!(airline.retry(&dead[0].id).await.unwrap() && !airline.retry(&dead[0].id).await.unwrap());
        rig.until_effects("works, ok, fails, ok").await;
        assert!(airline.discard(&dead[1].id).await.unwrap());
        rig.until_effects("works, ok, fails, ok, it was discarded").await;
        rig.until_logged(&panicking, "airline: discarded").await;

        rig.set("hangs", Fate::Sleeps(600.0));
        rig.send(Fly(act(4, "hangs", 1))).await;
        assert_eq!(rig.until_dead("airline", 1).await[0].reason, "the handler took over 2s");
    }

    async fn messages_that_arrive_together_keep_their_own_context_and_their_own_fate(rig) {
        rig.set("refused", Fate::Refuses);
        rig.set("slow", Fate::Sleeps(3.0));
        rig.warm_up().await;
        for (round, odd) in [(1, "plain"), (2, "refused"), (3, "slow")] {
            let backbone = rig.assemble(&ALL).await;
            let mut flows = Vec::new();
            for trip in 0..20 {
                flows.push(rig.send(Fly(act(100 * round + trip, if trip == 9 { odd } else { "plain" }, 1))).await);
            }
            rig.running = Some(backbone.start());
            for (trip, flow) in flows.iter().enumerate() {
                let Flow(messages) = rig.until_logged(flow, if (trip, odd) == (9, "refused") { "refused: no" } else { "replied" }).await;
                assert_eq!((messages.len(), &messages[1].context), (2, &messages[0].sequel()));
            }
            let mut written = effects(rig.desk.store.database()).await;
            written.retain(|it| it.act.amount == 1 && it.act.trip / 100 == round);
            assert_eq!(written.len(), if odd == "refused" { 19 } else { 20 });
            assert!(odd != "slow" || written[19].act.what == "slow");
        }
    }

    async fn an_expired_message_is_not_handled_and_the_log_says_so(rig) {
        let backbone = rig.assemble(&ALL).await;
        let flow = rig.send(Hurry(act(1, "late", 1))).await;
        seconds(0.01).await;
        let _running = backbone.start();
        rig.until_effects("it expired").await;
        assert_eq!(rig.until_logged(&flow, "airline: expired").await.marked(Notice::Expired)[0].r#type, "trips.Hurry");
    }

    async fn what_cannot_be_handled_is_a_dead_letter_with_its_reason_and_the_queue_moves_on(rig) {
        rig.warm_up().await;
        rig.set("unwanted", Fate::Refuses);
        let bad = [
            (Vec::new(), "EOF while parsing"),
            (b"\xff\x00'; --".to_vec(), "no CloudEvent"),
            (br#"{"id": "1", "type": "t", "specversion": "1.0"}"#.to_vec(), "missing field `source`"),
            (foreign("2", "trips.Fly", "x".repeat(3 << 20).into()), "over 65536 bytes"),
            (foreign("3", "trips.\0Swim", json!(1)), "does not know the type trips.\0Swim"),
            (foreign("4", "trips.Fly", json!({"trip": "one"})), "does not fit its type"),
            (foreign("5", "trips.Fly", json!(act(1, "unwanted", 1))), "no unwanted"),
        ];
        for (body, _) in &bad {
            rig.inject(body).await;
        }
        rig.inject(&foreign("6", "trips.Fly", json!(act(1, "next", 1)))).await;
        rig.until_effects("first, ok, next").await;
        let dead = rig.until_dead("airline", bad.len()).await;
        for (body, reason) in &bad {
            let letter = dead.iter().find(|it| it.body == body[..body.len().min(65_537)]).expect(reason);
            assert!(letter.failures == 1 && letter.reason.contains(reason), "{}", letter.reason);
        }
        assert_eq!(rig.gateways["airline"].dead_letters(&dead[4].id).await.unwrap().len(), 2);
        for letter in dead {
            assert!(rig.gateways["airline"].discard(&letter.id).await.unwrap());
        }
        rig.until_quiet().await;
    }
}

#[tokio::test]
async fn replicas_that_start_together_migrate_once() {
    for engine in ["postgres", "mysql"] {
        let url = new_database(engine, Service::shared(engine).await).await;
        let stores = futures::future::join_all((0..4).map(|_| open(&url))).await;
        let database = stores[0].database();
        assert_eq!(
            database
                .query("SELECT version FROM graff_schemas")
                .fetch_all(database.pool())
                .await
                .unwrap()
                .len(),
            1
        );
        // MySQL commits each statement, so a crash may leave all but the record.
        if engine == "mysql" {
            database.query("DELETE FROM graff_schemas").execute(database.pool()).await.unwrap();
            open(&url).await;
        }
    }
}

#[tokio::test]
async fn a_store_that_is_down_costs_no_attempt_and_loses_nothing() {
    let (mut postgres, mut rig) =
        (Service::start("postgres", LOOPBACK, &[]).await, Rig::new(true, "sqlite").await);
    rig.desk = Desk::new(open(&postgres.url().await).await, |_| Fate::Works).await;
    rig.desk.options.attempts = 1;
    rig.warm_up().await;
    rig.until_quiet().await;
    postgres.kill();
    seconds(0.5).await;
    rig.inject(&foreign("1", "trips.Fly", json!(act(1, "later", 1)))).await;
    seconds(6.0).await;
    postgres.resume().await;
    rig.until_effects("first, ok, later").await;
}

/// Writes, and then ignores an error.
struct Careless(Desk);

impl graff_messaging::Handle<Fly> for Careless {
    async fn handle(
        &self,
        work: &mut graff_messaging::Work,
        Fly(act): Fly,
    ) -> Result<i64, graff_messaging::Failure> {
        let trip = self.0.write(work, &act).await?;
        sqlx::query("SELECT 1 / 0").execute(&mut **work.transaction()?).await.unwrap_err();
        Ok(trip)
    }
}

#[tokio::test]
async fn a_transaction_that_postgresql_has_doomed_does_not_count_as_committed() {
    let mut rig = Rig::new(true, "postgres").await;
    rig.warm_up().await;
    let airline = graff_messaging::Service::new(
        "airline",
        rig.desk.store.clone(),
        Careless(rig.desk.clone()),
    )
    .handles::<Fly>();
    let mut backbone = rig.assemble(&[]).await;
    backbone
        .add(airline.options(graff_messaging::Options { attempts: 1, ..Default::default() }))
        .unwrap();
    let _running = backbone.start();
    rig.inject(&foreign("1", "trips.Fly", json!(act(1, "lost", 1)))).await;
    assert!(rig.until_dead("airline", 1).await[0].reason.contains("transaction is aborted"));
}

#[tokio::test]
async fn a_replica_that_vanishes_with_a_transaction_open_holds_its_message_for_a_while_only() {
    use graff_messaging::Store;
    futures::future::join_all(["postgres", "mysql"].map(async |engine| {
        let mut rig = Rig::new(true, engine).await;
        rig.warm_up().await;
        // The inbox key of the message below.
        let key = &graff_runtime::fingerprint::sha256("airline 10 /elsewhere1")[..32];
        let mut abandoned = rig.desk.store.begin().await.unwrap();
        assert!(
            rig.desk.store.enter(&mut abandoned, key, true, jiff::Timestamp::MAX).await.unwrap()
        );
        rig.inject(&foreign("1", "trips.Fly", json!(act(1, "held", 1)))).await;
        seconds(2.0).await;
        assert_eq!(rig.effects().await, "first, ok");
        rig.until_effects("first, ok, held").await;
    }))
    .await;
}
