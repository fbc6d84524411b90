//! What is refused, and how.

use super::*;

#[tokio::test]
async fn bad_input_gets_400_with_its_field() {
    let site = Site::on("postgres", json!({})).await;
    let ann = site.person("ann");
    let list = format!("/discussions/{}/comments", ann.open().await);
    ann.write(&list, &"😀".repeat(30_000)).await.expect(201);
    for (path, body, field) in [
        (&*list, json!({"content": " \n"}), "content"),
        (&list, json!({"content": "a".repeat(30_001)}), "content"),
        (&list, json!({"content": "a\0"}), "content"),
        (&list, json!({"content": 7}), "content"),
        (&list, json!({}), "content"),
        (&list, json!(["a"]), "body"),
        (&list, json!("{\"content\": \"\\ud800\"}"), "body"),
        (&list, json!(format!("{{\"a\": {}", "[".repeat(100_000))), "body"),
        (&list, json!({"content": "a", "more": "a".repeat(600_000)}), "body"),
        ("/discussions", json!({"title": "t"}), "content"),
        ("/discussions", json!({"title": "", "content": "c"}), "title"),
        ("/discussions", json!({"title": "t", "key": "k".repeat(2049)}), "key"),
        (
            "/user/devices",
            json!({"endpoint": "https://fcm.googleapis.com/a", "keys": {"auth": "a"}}),
            "keys.p256dh",
        ),
    ] {
        let answer = ann.call("POST", path, body).await;
        assert_eq!(answer.header("content-type"), "application/problem+json");
        assert_eq!(answer.expect(400)["field"], field);
    }
    for query in
        ["limit=0", "limit=101", "limit=x", "offset=-1", "offset=1000001", "cursor=é", "order=best"]
    {
        assert_eq!(
            ann.send("GET", &format!("{list}?{query}")).await.expect(400)["field"],
            query.split('=').next().unwrap()
        );
    }
    for path in [
        "/comments/1",
        "/comments/%ff",
        "/comments/00000000-0000-0000-0000-000000000000/replies",
        "/none",
    ] {
        assert_eq!(ann.send("GET", path).await.expect(404)["status"], 404);
    }
}

#[tokio::test]
async fn only_a_good_token_writes() {
    let site = Site::on("sqlite", json!({})).await;
    let good = token(json!({"sub": "ann"}));
    let [_, claims, signature] = good.split('.').collect::<Vec<_>>()[..] else { panic!() };
    for (bad, cause) in [
        (token(json!({"sub": "ann", "exp": jiff::Timestamp::now().as_second() - 10})), "expired"),
        (token(json!({"sub": "ann", "exp": null})), "exp"),
        (token(json!({"sub": "ann", "nbf": 4_000_000_000_u64})), "not valid yet"),
        (token(json!({"name": "Ann"})), "sub"),
        (token(json!({"sub": "a".repeat(256)})), "sub"),
        (
            token(json!({"sub": "mod"})).rsplit_once('.').unwrap().0.to_owned() + "." + signature,
            "signature",
        ),
        // {"alg":"none"}
        (format!("eyJhbGciOiJub25lIn0.{claims}."), "no signed JWT"),
    ] {
        let answer = site.reader().signed(bad).send("GET", "/user/notifications").await;
        assert_eq!(answer.header("www-authenticate"), "Bearer");
        assert!(text(&answer.expect(401)["detail"]).contains(cause), "{cause}");
    }
    site.reader().write("/discussions", "x").await.expect(401);
    site.reader().send("GET", "/user/notifications/stream").await.expect(401);
    site.person("ann").send("GET", "/moderation/queue").await.expect(403);
    let made = site
        .command(&["comments", "token", "site", "--user", "eve", "--name", "Eve", "--moderator"])
        .await
        .unwrap();
    assert_eq!(
        site.reader().signed(made.trim()).get("/user").await,
        json!({"id": "eve", "name": "Eve", "moderator": true, "banned_until": null})
    );
}

#[tokio::test]
async fn only_allowed_origins_use_it_from_a_page() {
    let site = Site::on("sqlite", json!({"allowedOrigins": ["https://News.example:443/"]})).await;
    let [ours, theirs] = ["https://news.example", "https://other.example"]
        .map(|origin| site.person("ann").with("origin", origin));
    let preflight = async |from: &Person| {
        from.with("access-control-request-method", "POST").send("OPTIONS", "/discussions").await
    };
    assert_eq!(
        preflight(&ours).await.header("access-control-allow-origin"),
        "https://news.example"
    );
    preflight(&theirs).await.expect(403);
    assert_eq!(theirs.send("GET", "/discussions").await.header("access-control-allow-origin"), "");
    let article = |key: &str| json!({"title": "t", "key": key});
    theirs.call("POST", "/discussions", article("https://news.example/a")).await.expect(403);
    ours.call("POST", "/discussions", article("https://other.example/a")).await.expect(403);
    ours.call("POST", "/discussions", article("https://news.example/a")).await.expect(201);
}

#[tokio::test]
async fn writes_are_limited_by_user_and_by_address_across_replicas() {
    let (redis, limit) = (
        Service::start("redis", LOOPBACK, &[]).await,
        json!({"rateLimit": {"writesPerMinute": 2}}),
    );
    let entries =
        json!({"database": Database::new("postgres").await.url, "redis": redis.url().await});
    let sites =
        [Site::start(entries.clone(), limit.clone()).await, Site::start(entries, limit).await];
    let write = async |turn: usize, name: &str, from: &str| {
        let person = sites[turn % 2].person(name).with("x-forwarded-for", from);
        person.call("PATCH", "/user/settings", json!({"enable_reply_notifications": true})).await
    };
    for turn in 0..6 {
        let answer = write(turn, "ann", "203.0.113.1").await;
        assert_eq!(answer.status, if turn < 2 { 200 } else { 429 });
        assert!(turn < 2 || (1..=60).contains(&answer.header("retry-after").parse().unwrap()));
    }
    for turn in 0..19 {
        assert_eq!(
            write(turn, &format!("user{turn}"), "203.0.113.1").await.status,
            if turn < 18 { 200 } else { 429 }
        );
    }
    write(0, "bob", "203.0.113.2").await.expect(200);
    sites[0].person("ann").get("/user/notifications").await;
    drop(redis);
    assert_eq!(
        [
            write(0, "eve", "::1").await.status,
            write(0, "eve", "::1").await.status,
            write(0, "eve", "::1").await.status
        ],
        [200, 200, 429]
    );
}

#[tokio::test]
async fn a_bad_spec_is_refused_with_its_field() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.yaml");
    for (patch, field) in [
        (json!({"replicas": 3}), "spec.replicas"),
        (json!({"auth": {"signedTokens": null}}), "spec.auth"),
        (json!({"allowedOrigins": ["news.example"]}), "spec.allowedOrigins"),
        (
            json!({"backup": {"schedule": "at three", "storage": from_secret("s3")}}),
            "spec.backup.schedule",
        ),
        (
            json!({"expose": {"host": "a.example", "gateway": {"name": "g"}, "ingressClassName": "i"}}),
            "spec.expose.gateway",
        ),
        (json!({"moderation": {"heldWords": ["!"]}}), "spec.moderation.heldWords"),
        (json!({}), "Secret site does not exist"),
    ] {
        let spec = graff_tests::merged(graff_tests::comments::spec(&json!({})), patch);
        std::fs::write(
            &file,
            graff_tests::local::resource("CommentCluster", "site", spec).to_string(),
        )
        .unwrap();
        let output = graff_tests::local::graff(&[
            "run",
            file.to_str().unwrap(),
            "--state-dir",
            folder.path().to_str().unwrap(),
        ])
        .await;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(field), "{field}: {said}");
    }
}

#[tokio::test]
async fn long_comments_make_short_pages_and_one_address_gets_only_some_streams() {
    let site = Site::on("sqlite", json!({"moderation": {"blockedWords": ["pills"]}})).await;
    let (ann, long) = (site.person("ann"), "a".repeat(30_000));
    let made = ann
        .call("POST", "/discussions", json!({"title": "Cheap pills", "key": "/a"}))
        .await
        .expect(201);
    let (story, list) = (text(&made["id"]), format!("/discussions/{}/comments", text(&made["id"])));
    join_all((0..25).map(|_| ann.comment(story, &long))).await;
    assert_eq!(
        (
            ann.get(&list).await["items"].as_array().unwrap().len(),
            ann.all(&list).await.len(),
            text(&made["title"])
        ),
        (18, 25, "Untitled")
    );

    let (path, mut streams) = (format!("/discussions/{story}/stream"), Vec::new());
    let [one, other] = ["203.0.113.1", "203.0.113.2"]
        .map(|address| site.reader().with("x-forwarded-for", address));
    for person in [&one; 501].into_iter().chain([&other]) {
        streams.push(person.try_stream(&path, None).await.unwrap());
    }
    assert_eq!((streams[500].next().await, site.metric("streams").await), (None, 501.0));
}
