//! The outside check, the deletion of a large discussion, and erasure. Each is a flow.

use super::*;

contract! {
    async fn an_outside_check_decides_and_its_silence_falls_back_to_the_queue(site) {
        let checker = Receiver::start(LOOPBACK, false, |call| match text(&call.verified(b"key")["comment"]["content"]) {
            "silent" => None,
            "broken" => Some((500, String::new())),
            verdict => Some((200, json!({"verdict": verdict}).to_string())),
        });
        let (checker, [ann, moderator]) = (checker.await, ["ann", "mod"].map(|name| site.person(name)));
        let story = ann.open().await;
        let check = graff_tests::merged(from_secret("check"), json!({"url": format!("http://{}/", checker.address), "timeout": "4s"}));
        site.edit(json!({"check": "key"}), json!({"moderation": {"check": check}})).await;
        let mut ids = Vec::new();
        for content in ["approve", "reject", "hold", "broken", "silent"] {
            ids.push(ann.comment(&story, content).await);
            site.until_flow(&ids[ids.len() - 1], "saga check a comment completed").await;
        }
        assert_eq!(each(&ann.all(&format!("/discussions/{story}/comments")).await, "content"), json!(["approve"]));
        let reasons = each(&moderator.all("/moderation/queue").await, "reason");
        assert_eq!(reasons, json!(["the outside check held it", "the outside check did not answer", "the outside check did not answer"]));
        assert_eq!(each(&moderator.all("/moderation/audit").await, "comment_id"), json!([ids[1]]));
        site.until_flow(&ids[3], "500 Internal Server Error").await;
    }

    async fn a_large_discussion_goes_at_once_and_is_deleted_through_a_crash(site) {
        site.import(exports::story(exports::conversation(1, 1, 3000, 0.5))).await.unwrap();
        let (story, moderator) = (discussion_of(&site, "/story").await, site.person("mod"));
        let last = moderator.comment(&story, "the last").await;
        moderator.follow(&story).await;
        moderator.send("DELETE", &format!("/discussions/{story}")).await.expect(204);
        for path in [format!("/discussions/{story}"), format!("/comments/{last}"), format!("/comments/{last}/replies")] {
            moderator.send("GET", &path).await.expect(404);
        }
        moderator.write(&format!("/comments/{last}/replies"), "late").await.expect(404);
        site.crash_and_restart().await;
        site.until_flow(&story, "saga delete a discussion completed").await;
        // An archive would leave out the comments of a discussion that is gone, and the same key would bring them back.
        assert_eq!(site.person("ann").call("POST", "/discussions", json!({"title": "t", "key": "/story"})).await.id(), story);
        let archive = site.export().await;
        assert!(!archive.contains("{\"comment\"") && !archive.contains("{\"follow\""), "{archive}");
    }

    async fn a_user_downloads_their_data_and_is_erased_everywhere(site) {
        let [eve, bob, moderator] = ["evelyn", "bob", "mod"].map(|name| site.person(name));
        let story = eve.call("POST", "/discussions", json!({"title": "evelyn's title", "content": "evelyn's text"})).await.id();
        let (answered, other) = (eve.comment(&story, "evelyn's first").await, bob.comment(&story, "bob's").await);
        let reply = bob.reply(&answered, "bob's reply").await;
        join_all((0..300).map(|_| eve.reply(&other, "evelyn again"))).await;
        eve.follow(&story).await;
        eve.call("POST", "/user/devices", json!({"token": "evelyn's phone"})).await.id();
        eve.call("POST", &format!("/comments/{other}/reports"), json!({"reason": "evelyn's report"})).await.expect(204);
        moderator.call("PUT", "/moderation/bans/evelyn", json!({"until": "2020-01-01T00:00:00Z", "note": "evelyn again"})).await.expect(204);
        tokio::join!(eve.notified(1), bob.notified(300));
        let data = eve.get("/user/data").await;
        let counts = ["discussions", "comments", "follows", "devices", "notifications", "reports"].map(|it| data[it].as_array().unwrap().len());
        assert_eq!((counts, &data["user"]["name"]), ([1, 301, 1, 1, 1, 1], &json!("EVELYN")));
        assert!(!data.to_string().contains("bob's"));

        let before = site.export().await;
        eve.send("DELETE", "/user").await.expect(202);
        site.until_flow("evelyn", "saga erase a user completed").await;
        site.import(before).await.unwrap();
        let archive = site.export().await.to_lowercase();
        assert!(!archive.contains("evelyn"), "{:?}", archive.lines().find(|line| line.contains("evelyn")));
        assert!(eve.get("/user/data").await.as_object().unwrap().values().filter_map(Value::as_array).all(Vec::is_empty));
        let top = bob.all(&format!("/discussions/{story}/comments")).await;
        assert_eq!((each(&top, "status"), each(&top, "reply_count")), (json!(["deleted", "visible"]), json!([1, 0])));
        assert_eq!(each(&bob.all(&format!("/comments/{answered}/replies")).await, "id"), json!([reply]));
        assert!(bob.notified(0).await.is_empty());

        moderator.call("PUT", "/moderation/bans/bob", json!({})).await.expect(204);
        moderator.send("DELETE", "/moderation/users/bob").await.expect(202);
        site.until_flow("bob", "saga erase a user completed").await;
        bob.write(&format!("/discussions/{story}/comments"), "still banned").await.expect(403);
    }
}
