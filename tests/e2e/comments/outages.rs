//! What still works while a backing service doesn't, and what happens on another store.

use std::time::Instant;

use super::*;

#[tokio::test]
async fn with_the_broker_and_redis_down_posting_works_and_notifications_follow() {
    let (mut broker, mut redis) = tokio::join!(
        Service::start("rabbitmq", LOOPBACK, &[]),
        Service::start("redis", LOOPBACK, &[])
    );
    let site = Site::start(json!({"database": Database::new("mysql").await.url, "bus": broker.url().await, "redis": redis.url().await}), json!({})).await;
    let (ann, bob) = (site.person("ann"), site.person("bob"));
    let (root, mut stream) = (ann.comment(&ann.open().await, "a").await, ann.notifications().await);
    let first = bob.reply(&root, "1").await;
    assert_eq!(stream.within(30.0).await.unwrap()["comment_id"], first);
    // RabbitMQ loses a queue that it has only just made.
    seconds(3.0).await;
    broker.kill();
    redis.kill();
    let second = bob.reply(&root, "2").await;
    site.until_health("Reconciling", "Degraded").await;
    assert_eq!(stream.within(0.5).await, None);
    broker.resume().await;
    assert_eq!(stream.within(60.0).await.unwrap()["comment_id"], second);
    redis.resume().await;
    site.until_health("Ready", "Serving").await;
    assert_eq!(ann.notified(0).await.len(), 2);
}

#[tokio::test]
async fn a_stalled_store_opens_the_breaker_and_a_stream_outlasts_it() {
    let (relay, url) = relayed_postgres().await;
    let site = Site::start(json!({"database": url}), json!({})).await;
    let (ann, bob) = (site.person("ann"), site.person("bob"));
    let root = ann.comment(&ann.open().await, "a").await;
    let replies = format!("/comments/{root}/replies");
    relay.freeze(true);
    // More than may wait: the excess is refused while the others still do.
    let timed = async || (Instant::now(), bob.write(&replies, "lost").await, Instant::now());
    let flood = join_all((0..1200).map(|_| timed())).await;
    assert!(
        flood
            .iter()
            .all(|(_, answer, _)| answer.status == 503 && answer.header("retry-after") == "1")
    );
    assert!(
        flood
            .iter()
            .filter(|(_, answer, _)| text(&answer.json["detail"]).contains("too many"))
            .count()
            >= 100
    );
    site.until_health("Reconciling", "StoreUnavailable").await;
    let refused = join_all(
        (0..5).map(async |number| ann.send("GET", &format!("{replies}?offset={number}")).await),
    )
    .await;
    assert!(
        refused.iter().filter(|it| it.json["detail"] == "the store is down").count() >= 4,
        "{refused:?}"
    );
    let mut stream = ann.try_stream("/user/notifications/stream", Some("0".into())).await.unwrap();
    relay.freeze(false);
    site.until_health("Ready", "Serving").await;
    let id = bob.reply(&root, "b").await;
    assert_eq!(stream.within(30.0).await.unwrap()["comment_id"], id);
    assert_eq!(each(&ann.all(&replies).await, "id"), json!([id]));
}

#[tokio::test]
async fn an_empty_store_is_not_served_in_place_of_one_with_data() {
    let mut site = Site::on("sqlite", json!({})).await;
    let (story, archive) = (site.person("ann").open().await, site.export().await);
    site.edit(
        json!({"database": Database::new("postgres").await.url}),
        json!({"database": from_secret("database")}),
    )
    .await;
    assert!(site.until_health("Stalled", "StoreEmpty").await.contains("allowEmptyStore"));
    site.crash_and_restart().await;
    site.reader().send("GET", "/discussions").await.expect(503);
    site.import(archive).await.unwrap();
    site.until("the new store", |it| it["status"]["store"]["engine"] == "PostgreSQL").await;
    assert_eq!(each(&site.reader().all("/discussions").await, "id"), json!([story]));

    site.edit(json!({"database": Database::new("mysql").await.url}), json!({})).await;
    site.until_health("Stalled", "StoreEmpty").await;
    site.edit(json!({}), json!({"allowEmptyStore": true, "readOnly": true})).await;
    site.until_health("Ready", "Serving").await;
    assert!(site.reader().all("/discussions").await.is_empty());
    site.person("ann").write("/discussions", "x").await.expect(403);

    site.edit(json!({"database": "mysql://a:b@127.0.0.1:port/"}), json!({})).await;
    site.until_health("Stalled", "InvalidSpec").await;
    site.reader().get("/discussions").await;
}

#[tokio::test]
async fn replicas_migrate_at_once_and_serve_on_beside_a_later_schema() {
    for engine in ["postgres", "mysql", "neo4j"] {
        let database = Database::new(engine).await;
        let (url, entries) = (database.url.as_ref().unwrap(), json!({"database": database.url}));
        let sites = join_all((0..3).map(|_| Site::start(entries.clone(), json!({})))).await;
        let ann = sites[0].person("ann");
        let id = ann.comment(&ann.open().await, "one").await;
        let run = async |sql: &'static str, cypher: &str| match engine {
            "neo4j" => drop(graff_tests::comments::cypher(url, cypher).await),
            _ => drop(
                sqlx::raw_sql(sql)
                    .execute(graff_sql::Database::server(url).unwrap().pool())
                    .await
                    .unwrap(),
            ),
        };
        let later = "ALTER TABLE comments_comments ADD COLUMN votes BIGINT; INSERT INTO graff_schemas VALUES ('comments', 2, 1)";
        run(later, "MATCH (c:Comment) SET c.votes = 1 CREATE (:GraffSchema {name: 'comments', version: 2, oldest_reader: 1})").await;
        sites[1].person("bob").reply(&id, "two").await;
        assert_eq!(
            Site::start(entries.clone(), json!({}))
                .await
                .reader()
                .get(&format!("/comments/{id}"))
                .await["reply_count"],
            1
        );

        run(
            "UPDATE graff_schemas SET oldest_reader = 2 WHERE version = 2",
            "MATCH (s:GraffSchema {version: 2}) SET s.oldest_reader = 2",
        )
        .await;
        let old = Site::spawn(
            entries,
            json!({}),
            std::process::Command::new(graff_tests::binary("graff")),
        )
        .await;
        let refusal = old.until_health("Reconciling", "StoreUnavailable").await;
        run("SELECT 1", "MATCH (s:GraffSchema {version: 2}) DELETE s").await;
        assert!(refusal.contains("a later Graff wrote this database"), "{refusal}");
    }
}
