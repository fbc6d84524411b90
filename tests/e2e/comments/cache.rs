//! Hot pages, and readers who come at once.

use super::*;

#[tokio::test]
async fn a_hundred_readers_of_a_long_story_share_one_bounded_query() {
    let (relay, url) = relayed_postgres().await;
    let site = Site::start(json!({"database": url}), json!({})).await;
    site.import(exports::story(exports::conversation(1, 1, 2500, 0.6))).await.unwrap();
    let (reader, before) = (site.reader(), site.metric("page_loads").await);
    relay.freeze(true);
    let thaw = async {
        seconds(1.0).await;
        relay.freeze(false);
    };
    let (screens, ()) =
        tokio::join!(join_all((0..100).map(|_| reader.get("/thread?key=/story"))), thaw);
    // A reader who came late on a busy machine needs a fresher copy.
    assert!(matches!(site.metric("page_loads").await - before, 1.0 | 2.0));
    let items = screens[0]["items"].as_array().unwrap();
    assert!(
        screens.iter().all(|it| *it == screens[0])
            && items.len() == 40
            && screens[0]["discussion"]["comment_count"] == 2500
    );
    assert!(items.iter().enumerate().all(|(place, it)| it["parent_id"].is_null()
        || items[..place].iter().any(|above| above["id"] == it["parent_id"])));
    let story = text(&screens[0]["id"]);
    let next = reader
        .get(&format!(
            "/discussions/{story}/comments?cursor={}",
            text(&screens[0]["cursors"][story])
        ))
        .await;
    assert_eq!(next, reader.get(&format!("/discussions/{story}/comments?offset=20")).await);
}

#[tokio::test]
async fn a_page_is_hot_past_the_threshold_and_outlasts_its_store() {
    let (relay, url) = relayed_postgres().await;
    let site = Site::start(
        json!({"database": url}),
        json!({"hotCache": {"threshold": 5, "window": "1h"}}),
    )
    .await;
    let (ann, reader) = (site.person("ann"), site.reader());
    let id = ann.comment(&ann.open().await, "one").await;
    let path = format!("/comments/{id}");
    for _ in 0..5 {
        assert_eq!(reader.send("GET", &path).await.header("cache-control"), "public, no-cache");
    }
    let hot = reader.send("GET", &path).await;
    assert_eq!(
        (site.metric("page_loads").await, hot.header("cache-control")),
        (6.0, "public, max-age=0, s-maxage=1")
    );
    join_all((0..200).map(|_| reader.get(&path))).await;
    assert!(site.metric("page_loads").await < 20.0);
    let known = reader.with("if-none-match", hot.header("etag"));
    known.send("GET", &path).await.expect(304);
    ann.edit(&id, "two").await.expect(200);
    assert_eq!(known.get(&path).await["content"], "two");
    relay.freeze(true);
    seconds(1.0).await;
    assert_eq!(reader.get(&path).await["content"], "two");
}

#[tokio::test]
async fn a_write_shows_on_every_replica_within_a_second_and_to_its_writer_at_once() {
    let mut redis = Service::start("redis", LOOPBACK, &[]).await;
    let (entries, always) = (
        json!({"database": Database::new("postgres").await.url, "redis": redis.url().await}),
        json!({"hotCache": {"threshold": 0}}),
    );
    let (here, there) =
        (Site::start(entries.clone(), always.clone()).await, Site::start(entries, always).await);
    let (ann, story) = (here.person("ann"), here.person("ann").open().await);
    let (id, list) = (ann.comment(&story, "0").await, format!("/discussions/{story}/comments"));
    let read = async |person: Person| person.get(&list).await["items"][0].clone();
    for round in 0..40 {
        if round == 20 {
            redis.kill();
        }
        read(there.reader()).await;
        ann.edit(&id, &format!("edit {round}")).await.expect(200);
        assert_eq!(read(there.person("ann")).await["content"], format!("edit {round}"));
    }
    // No message can tell the other replica now.
    here.person("mod").send("DELETE", &format!("/comments/{id}")).await.expect(204);
    seconds(1.0).await;
    assert_eq!(read(there.reader()).await["content"], "");
}
