//! What moderators do, and that held or removed text reaches nobody else.

use super::*;

async fn decide(moderator: &Person, id: &str, decision: Value) -> u16 {
    moderator.call("PATCH", &format!("/moderation/comments/{id}"), decision).await.status
}

/// All that a reader and a follower can get of a discussion.
async fn everything(site: &Site, story: &str, follower: &Person) -> String {
    let mut all = vec![
        site.reader().get(&format!("/thread?id={story}")).await,
        follower.all("/user/notifications").await.into(),
    ];
    for id in each(&all[0]["items"].as_array().unwrap().clone(), "id").as_array().unwrap() {
        all.extend(
            join_all(
                ["", "/replies", "/ancestors"].map(async |end| {
                    site.reader().get(&format!("/comments/{}{end}", text(id))).await
                }),
            )
            .await,
        );
    }
    json!(all).to_string()
}

contract! {
    async fn removing_the_middle_leaves_a_tombstone_and_a_trail(site) {
        site.edit(json!({}), json!({"hotCache": {"threshold": 0}, "moderation": {"holdAfterReports": 2}})).await;
        let [ann, bob, cat, moderator] = ["ann", "bob", "cat", "mod"].map(|name| site.person(name));
        let story = ann.open().await;
        let a = ann.comment(&story, "A").await;
        let b = bob.reply(&a, "an insult").await;
        let c = cat.reply(&b, "C").await;
        ann.notified(1).await;
        let report = async |by: &Person| by.call("POST", &format!("/comments/{b}/reports"), json!({"reason": "rude"})).await.expect(204);
        join_all([report(&ann), report(&ann)]).await;
        assert!(everything(&site, &story, &ann).await.contains("insult"));
        report(&cat).await;
        assert!(!everything(&site, &story, &ann).await.contains("insult"));
        let queue = moderator.all("/moderation/queue").await;
        assert_eq!(json!([queue[0]["comment"]["content"], queue[0]["report_count"], queue[0]["reports"][1]["reason"]]), json!(["an insult", 2, "rude"]));

        for _ in 0..2 {
            moderator.send("DELETE", &format!("/comments/{b}")).await.expect(204);
        }
        let tombstone = ann.all(&format!("/comments/{a}/replies")).await.remove(0);
        assert_eq!(json!(["id", "status", "content", "content_html", "author_name", "reply_count"].map(|it| &tombstone[it])), json!([b, "removed", "", "", null, 1]));
        assert_eq!(each(&ann.all(&format!("/comments/{b}/replies")).await, "id"), json!([c]));
        assert!(!everything(&site, &story, &ann).await.contains("insult") && moderator.all("/moderation/queue").await.is_empty());
        assert_eq!([bob.edit(&b, "again").await.status, cat.write(&format!("/comments/{b}/replies"), "x").await.status], [403, 403]);
        assert_eq!(decide(&moderator, &b, json!({"status": "visible", "note": "a quote"})).await, 204);
        assert_eq!(ann.get(&format!("/comments/{b}")).await["content"], "an insult");

        let list = format!("/discussions/{story}/comments");
        for locked in [true, false] {
            moderator.call("PATCH", &format!("/moderation/discussions/{story}"), json!({"locked": locked})).await.expect(204);
            assert_eq!([ann.write(&list, "x").await.status, moderator.write(&list, "x").await.status], [if locked { 403 } else { 201 }, 201]);
        }
        moderator.call("PUT", "/moderation/bans/cat", json!({})).await.expect(204);
        moderator.call("PUT", "/moderation/bans/bob", json!({"until": "2020-01-01T00:00:00Z"})).await.expect(204);
        assert_eq!([cat.write(&list, "x").await.status, cat.edit(&c, "x").await.status, bob.write(&list, "x").await.status], [403, 403, 201]);
        assert_eq!(each(&moderator.all("/moderation/bans").await, "id"), json!(["cat"]));
        moderator.send("DELETE", "/moderation/bans/cat").await.expect(204);
        cat.comment(&story, "back").await;
        let trail = moderator.all("/moderation/audit").await;
        assert_eq!(each(&trail, "action"), json!(["remove", "approve", "lock", "unlock", "ban", "ban", "unban"]));
        assert_eq!(json!(["moderator_id", "user_id", "comment_id", "note"].map(|it| &trail[1][it])), json!(["mod", "bob", b, "a quote"]));
    }

    async fn bans_come_in_pages_that_skip_none_while_some_are_lifted(site) {
        let (moderator, story) = (site.person("mod"), site.person("ann").open().await);
        let users: Vec<_> = (0..45).map(|n| format!("é|{n:02}")).collect();
        for (n, user) in users.iter().enumerate().rev() {
            site.person(user).comment(&story, "x").await;
            let ban = if n < 25 { json!({"until": "2999-01-01T00:00:00Z"}) } else { json!({}) };
            moderator.call("PUT", &format!("/moderation/bans/{user}"), ban).await.expect(204);
        }
        let mut path = String::from("/moderation/bans");
        for wanted in users.chunks(20) {
            let page = moderator.get(&path).await;
            assert_eq!(each(page["items"].as_array().unwrap(), "id"), json!(wanted));
            assert_eq!(page["next_cursor"].is_null(), wanted.len() < 20);
            moderator.send("DELETE", &format!("/moderation/bans/{}", wanted[0])).await.expect(204);
            path = format!("/moderation/bans?cursor={}", page["next_cursor"].as_str().unwrap_or("none"));
        }
        assert_eq!(moderator.send("GET", &path).await.expect(400)["field"], "cursor");
        assert_eq!(moderator.get("/moderation/bans?offset=41").await["items"][0]["id"], users[44]);
    }

    async fn a_held_comment_shows_and_notifies_only_once_it_is_approved(site) {
        let [ann, bob, cat, moderator] = ["ann", "bob", "cat", "mod"].map(|name| site.person(name));
        let story = ann.open().await;
        let (root, other) = (ann.comment(&story, "A").await, ann.comment(&story, "B").await);
        cat.follow(&story).await;
        site.edit(json!({}), json!({"moderation": {"preModeration": true, "blockedWords": ["pills"]}})).await;
        assert_eq!(bob.write(&format!("/comments/{root}/replies"), "Buy P**I**LLS").await.expect(400)["field"], "content");
        bob.call("POST", "/discussions", json!({"title": "t", "content": "unseen"})).await.expect(403);
        for (by, key, shown) in [(&bob, "/a", "Untitled"), (&moderator, "/b", "unread")] {
            assert_eq!(by.call("POST", "/discussions", json!({"title": "unread", "key": key})).await.expect(201)["title"], shown);
        }
        let held = bob.write(&format!("/comments/{root}/replies"), "unseen").await.expect(201);
        let (id, spam) = (text(&held["id"]), bob.comment(&story, "unseen spam").await);
        let orphan = bob.reply(&other, "unseen, below one that goes").await;
        ann.send("DELETE", &format!("/comments/{other}")).await.expect(204);
        let marker = moderator.comment(&story, "at once").await;
        assert_eq!((each(&cat.notified(1).await, "comment_id"), &held["status"]), (json!([marker]), &json!("held")));
        assert!(!everything(&site, &story, &cat).await.contains("unseen"));
        assert_eq!([cat.send("GET", &format!("/comments/{id}")).await.status, cat.write(&format!("/comments/{id}/replies"), "x").await.status], [404, 404]);

        bob.edit(id, "swapped").await.expect(200);
        assert_eq!(decide(&moderator, id, json!({"status": "visible", "seen": held["last_update_date"]})).await, 403);
        for (id, status) in [(&*spam, "removed"), (id, "visible"), (id, "visible"), (&orphan, "visible")] {
            assert_eq!(decide(&moderator, id, json!({"status": status})).await, 204);
        }
        assert_eq!(each(&cat.notified(3).await, "comment_id"), json!([marker, id, orphan]));
        let top = cat.all(&format!("/discussions/{story}/comments")).await;
        assert_eq!((each(&top, "status"), each(&top, "reply_count")), (json!(["visible", "deleted", "visible"]), json!([1, 1, 0])));
        assert_eq!(cat.get(&format!("/discussions/{story}")).await["comment_count"], 4);
    }
}
