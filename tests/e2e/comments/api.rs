//! The API's contract, which every store keeps.

use super::*;

contract! {
    async fn a_conversation_is_written_read_edited_and_deleted(site) {
        let [ann, bob, upper, moderator] = ["ann", "bob", "ANN", "mod"].map(|name| site.person(name));
        let (reader, story) = (site.reader(), ann.open().await);
        let content = " **Hi** 😀 ' \" \\ ? $1\r\n";
        let first = ann.write(&format!("/discussions/{story}/comments"), content).await.expect(201);
        let (id, path) = (text(&first["id"]), format!("/comments/{}", text(&first["id"])));
        assert_eq!(reader.get(&path).await, first);
        let fields = ["content", "author_id", "author_name", "parent_id", "discussion_id", "reply_count"].map(|name| &first[name]);
        assert_eq!(json!(fields), json!([content, "ann", "ANN", null, story, 0]));
        assert!(text(&first["content_html"]).starts_with("<p><strong>Hi</strong> 😀"));
        let reply = bob.reply(id, "two").await;
        let discussion = reader.get(&format!("/discussions/{story}")).await;
        assert_eq!((&discussion["comment_count"], &discussion["last_update_date"]), (&json!(2), &reader.get(&format!("/comments/{reply}")).await["creation_date"]));
        assert_eq!(each(&reader.all(&format!("/discussions/{story}/comments")).await, "reply_count"), json!([1]));
        assert_eq!(each(&reader.all(&format!("{path}/replies")).await, "id"), json!([reply]));

        // User ids differ by letter case.
        for other in [&bob, &upper, &moderator] {
            other.edit(id, "mine").await.expect(403);
        }
        let edited = ann.edit(id, "one").await.expect(200);
        assert_eq!((&edited["content"], &ann.edit(id, "one").await.expect(200)), (&json!("one"), &edited));
        assert!(text(&ann.send("DELETE", &path).await.expect(403)["detail"]).contains("replies"));
        ann.send("DELETE", &format!("/comments/{reply}")).await.expect(403);
        bob.send("DELETE", &format!("/comments/{reply}")).await.expect(204);
        reader.send("GET", &format!("/comments/{reply}")).await.expect(404);
        bob.write(&format!("/comments/{reply}/replies"), "late").await.expect(404);

        ann.signed(token(json!({"sub": "ann", "name": "<b>Anne</b>"}))).follow(&story).await;
        assert_eq!(reader.get(&path).await["author_name"], "<b>Anne</b>");
        assert_eq!(reader.all("/discussions").await[0]["author_name"], "<b>Anne</b>");
        bob.send("DELETE", &format!("/discussions/{story}")).await.expect(403);
        ann.send("DELETE", &format!("/discussions/{story}")).await.expect(204);
        reader.send("GET", &path).await.expect(404);
        assert!(reader.all("/discussions").await.is_empty() && ann.all("/user/followed-discussions").await.is_empty());
    }

    async fn a_cursor_neither_skips_nor_repeats_and_a_key_names_one_discussion(site) {
        let (ann, bob) = (site.person("ann"), site.person("bob"));
        let make = |key: &str| json!({"title": "t", "content": "c", "key": key});
        let made = join_all(["/a", "/a?fbclid=x", "/a?utm_source=y"].map(|key| bob.call("POST", "/discussions", make(key)))).await;
        let story = discussion_of(&site, "/a%3Ffbclid%3Dx").await;
        assert!(made.iter().all(|it| it.json["id"] == story && it.json["key"] == "/a"), "{made:?}");
        assert_eq!(made.iter().map(|it| it.status).sum::<u16>(), 601);
        assert_ne!(ann.call("POST", "/discussions", make("/?p=4")).await.id(), ann.call("POST", "/discussions", make("/?p=6")).await.id());
        assert!(ann.all("/discussions?key=/A").await.is_empty());

        let list = format!("/discussions/{story}/comments");
        for number in 0..30 {
            ann.comment(&story, &number.to_string()).await;
        }
        let numbers = |page: &Value| page["items"].as_array().unwrap().iter().map(|it| text(&it["content"]).parse().unwrap()).collect::<Vec<i32>>();
        let first = ann.get(&format!("{list}?order=newest")).await;
        join_all((30..35).map(async |number| ann.comment(&story, &number.to_string()).await)).await;
        let rest = ann.get(&format!("{list}?order=newest&cursor={}", text(&first["next_cursor"]))).await;
        assert_eq!((numbers(&first), numbers(&rest), &rest["next_cursor"]), ((10..30).rev().collect(), (0..10).rev().collect(), &Value::Null));
        assert_eq!(numbers(&ann.get(&format!("{list}?limit=3&offset=7")).await), [7, 8, 9]);
        assert_eq!(ann.get(&format!("{list}?limit=35")).await["next_cursor"], Value::Null);
        assert_eq!(ann.get("/counts?key=/a%3Fgclid%3D1&key=/none").await["counts"], json!({"/a?gclid=1": 35, "/none": 0}));
        bob.send("DELETE", &format!("/discussions/{story}")).await.expect(403);
        site.person("mod").send("DELETE", &format!("/discussions/{story}")).await.expect(204);
    }

    async fn a_repeat_with_an_idempotency_key_returns_the_first_result_after_a_crash_too(site) {
        let ann = site.person("ann").with("idempotency-key", "first");
        let stories = join_all((0..4).map(|_| ann.open())).await;
        let (story, ann) = (&stories[0], site.person("ann").with("idempotency-key", "second"));
        let ids = join_all((0..8).map(|_| ann.comment(story, "once"))).await;
        assert!(stories.iter().all(|it| it == story) && ids.iter().all(|it| *it == ids[0]));
        site.crash_and_restart().await;
        let [ann, bob] = ["ann", "bob"].map(|name| site.person(name).with("idempotency-key", "second"));
        assert_eq!(ann.comment(story, "once").await, ids[0]);
        assert_ne!(bob.comment(story, "once").await, ids[0]);
        assert_eq!(ann.write(&format!("/discussions/{story}/comments"), "other").await.expect(400)["field"], "Idempotency-Key");
        assert_eq!(each(&ann.all("/discussions").await, "comment_count"), json!([2]));
    }

    async fn of_a_delete_and_a_reply_at_once_one_wins(site) {
        let (ann, bob) = (site.person("ann"), site.person("bob"));
        let (story, mut kept) = (ann.open().await, 0);
        for _ in 0..count(25, 250) {
            let path = format!("/comments/{}", ann.comment(&story, "a").await);
            let replies = format!("{path}/replies");
            let (deleted, replied) = tokio::join!(ann.send("DELETE", &path), bob.write(&replies, "b"));
            assert!(matches!((deleted.status, replied.status), (204, 404) | (403, 201)), "{deleted:?} {replied:?}");
            kept += usize::from(replied.status == 201);
        }
        assert_eq!(each(&ann.all(&format!("/discussions/{story}/comments")).await, "reply_count"), json!(vec![1; kept]));
        assert_eq!(ann.get(&format!("/discussions/{story}")).await["comment_count"], 2 * kept);
    }

    async fn a_reply_a_thousand_deep_is_reachable_and_moves_every_ancestor(site) {
        // What is not posted is imported.
        let (ann, posted) = (site.person("ann"), count(20, 1000));
        site.import(exports::story((1..=1001 - posted).map(|id| exports::post(id, 1, id - 1, "Zoe", "x", "")))).await.unwrap();
        let mut chain = ann.all(&format!("/discussions/{}/comments", discussion_of(&site, "/story").await)).await;
        while chain[chain.len() - 1]["reply_count"] == 1 {
            chain.extend(ann.all(&format!("/comments/{}/replies", text(&chain[chain.len() - 1]["id"]))).await);
        }
        for _ in 0..posted {
            chain.push(ann.write(&format!("/comments/{}/replies", text(&chain[chain.len() - 1]["id"])), "y").await.expect(201));
        }
        assert_eq!(chain.len(), 1001);
        for above in [0, 1, 500, 998, 999].map(|depth| format!("/comments/{}", text(&chain[depth]["id"]))) {
            until(&above, 120, async || ann.get(&above).await["last_update_date"].clone(), |date| *date == chain[1000]["creation_date"]).await;
        }
        assert_eq!(each(&ann.all(&format!("/comments/{}/ancestors", text(&chain[1000]["id"]))).await, "id"), each(&chain[992..], "id"));
    }
}

#[tokio::test]
async fn neo4j_holds_a_real_graph() {
    let site = Site::on("neo4j", json!({})).await;
    let (ann, story) = (site.person("ann"), site.person("bob").open().await);
    ann.reply(&ann.comment(&story, "one").await, "two").await;
    ann.follow(&story).await;
    ann.call("POST", "/user/devices", json!({"token": "t"})).await.id();
    let walk = "MATCH (:Device)<-[:USES_DEVICE]-(u:User)-[:FOLLOWS_DISCUSSION]->(:Discussion)-[:HAS_COMMENT]->(:Comment)-[:HAS_COMMENT]->(c:Comment) \
        RETURN u.name + ' ' + c.content + ' ' + COUNT { ()-[]->() }";
    let rows = graff_tests::comments::cypher(text(&site.entries["database"]), walk).await;
    assert_eq!(
        rows.into_iter().map(|mut row| row.text(0).unwrap()).collect::<Vec<_>>(),
        ["ANN two 4"]
    );
}
