//! Who is told of a comment, and the streams that tell them.

use std::time::Instant;

use super::*;

contract! {
    async fn each_one_concerned_is_told_once_and_never_the_writer(site) {
        let [ann, bob, cat, dan] = ["ann", "bob", "cat", "dan"].map(|name| site.person(name));
        let story = ann.open().await;
        let [by_ann, by_dan] = [ann.comment(&story, "a").await, dan.comment(&story, "d").await];
        join_all([&ann, &bob, &cat, &cat].map(|it| it.follow(&story))).await;
        dan.call("PATCH", "/user/settings", json!({"enable_reply_notifications": false})).await.expect(200);
        let mut streams = join_all([ann.notifications(), ann.notifications()]).await;
        let reply = bob.reply(&by_ann, "**Well** said").await;
        for stream in &mut streams {
            let event = stream.within(20.0).await.unwrap();
            assert_eq!(json!([event["comment_id"], event["kind"], event["author_name"], event["excerpt"]]), json!([reply, "reply", "BOB", "Well said"]));
        }
        let to_dan = ann.reply(&by_dan, "x").await;
        assert_eq!(each(&cat.notified(2).await, "comment_id"), json!([reply, to_dan]));
        assert_eq!(each(&cat.all("/user/followed-discussions").await, "id"), json!([story]));
        cat.send("DELETE", &format!("/discussions/{story}/follow")).await.expect(204);
        let last = dan.comment(&story, "y").await;
        assert_eq!(each(&bob.notified(2).await, "comment_id"), json!([to_dan, last]));
        assert_eq!(each(&ann.notified(2).await, "comment_id"), json!([reply, last]));
        assert_eq!((cat.notified(0).await.len(), dan.notified(0).await.len()), (2, 0));
        site.until_flow(&reply, "comments published dev.graff.comment.published").await;
    }

    async fn more_followers_than_one_transaction_takes_all_hear_of_it_once(site) {
        let story = site.person("ann").open().await;
        let template = site.reader();
        let followers: Vec<_> = (0..300).map(|number| template.signed(token(json!({"sub": number})))).collect();
        for some in followers.chunks(20) {
            join_all(some.iter().map(|it| it.follow(&story))).await;
        }
        // The last in the order of ids is the one who is replied to.
        let reply = site.person("ann").reply(&followers[99].comment(&story, "a").await, "b").await;
        for (number, follower) in followers.iter().enumerate() {
            let all = follower.notified(if number == 99 { 1 } else { 2 }).await;
            assert_eq!(all.iter().filter(|it| it["comment_id"] == reply).count(), 1);
        }
        assert_eq!(site.metric("notifications_total").await, 599.0);
    }
}

/// With nothing but `proxy_pass`.
fn nginx(
    folder: &std::path::Path,
    front: std::net::SocketAddr,
    back: std::net::SocketAddr,
) -> graff_tests::run::Process {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path tmp;"))
        .concat();
    let server = format!("server {{ listen {front}; location / {{ proxy_pass http://{back}; }} }}");
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths} {server} }}"
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut nginx = std::process::Command::new("/usr/sbin/nginx");
    graff_tests::run::Process(
        nginx.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "error.log"]).spawn().unwrap(),
    )
}

#[tokio::test]
async fn a_stream_passes_a_default_nginx_and_resumes_after_a_502() {
    let entries = json!({"database": Database::new("postgres").await.url});
    let (mut near, far) =
        (Site::start(entries.clone(), json!({})).await, Site::start(entries, json!({})).await);
    let (front, bob) = (graff_tests::free_address(LOOPBACK), far.person("bob"));
    let _nginx = nginx(&far.path(""), front, near.address);
    until(
        "nginx",
        10,
        async || tokio::net::TcpStream::connect(front).await.is_ok(),
        |is_up| *is_up,
    )
    .await;
    let (ann, path) = (Person::at(front, "ann"), "/user/notifications/stream");
    let root = ann.comment(&ann.open().await, "a").await;
    let (mut stream, mut quiet) =
        (ann.notifications().await, Person::at(front, "cat").notifications().await);
    let first = near.person("bob").reply(&root, "1").await;
    // A buffering proxy would hold it for minutes.
    assert_eq!(stream.within(10.0).await.unwrap()["comment_id"], first);

    near.process.kill();
    assert!(stream.next().await.is_none() && quiet.next().await.is_none());
    assert_eq!(quiet.last_id.as_deref(), Some("0"), "a stream without an event can be resumed too");
    let missed = [bob.reply(&root, "2").await, bob.reply(&root, "3").await];
    assert_eq!(
        ann.try_stream(path, stream.last_id.clone()).await.err().unwrap().status().unwrap(),
        502
    );
    far.person("ann").notified(3).await;
    // As an EventSource would.
    let resumed = format!("{path}?access_token={}", ann.token.as_ref().unwrap());
    let mut stream = far.reader().try_stream(&resumed, stream.last_id).await.unwrap();
    for id in missed {
        assert_eq!(stream.within(10.0).await.unwrap()["comment_id"], id);
    }
    assert_eq!(stream.within(1.0).await, None);
}

#[tokio::test]
async fn a_stream_has_a_heartbeat_and_ends_with_its_token_or_its_service() {
    let mut site = Site::on("sqlite", json!({})).await;
    let brief = site
        .reader()
        .signed(token(json!({"sub": "ann", "exp": jiff::Timestamp::now().as_second() + 2})));
    let (mut short, mut long, began) =
        (brief.notifications().await, site.person("ann").notifications().await, Instant::now());
    assert!(short.within(30.0).await.is_none() && began.elapsed().as_secs() < 29);
    while long.response.chunk().await.unwrap().unwrap() != ":\n\n" {}
    graff_tests::local::signal(site.process.id(), "-TERM");
    assert!(long.response.chunk().await.unwrap().is_none());
    assert!(site.process.0.wait().unwrap().success());
}

#[tokio::test]
async fn readers_of_an_article_see_its_changes_from_before_it_has_a_discussion() {
    let site = Site::on("mysql", json!({"moderation": {"heldWords": ["secret"]}})).await;
    let (ann, screen) = (site.person("ann"), site.reader().get("/thread?key=/a").await);
    let (story, last_id) = (text(&screen["id"]), Some(text(&screen["last_event_id"]).to_owned()));
    assert_eq!(
        ann.call("POST", "/discussions", json!({"title": "t", "key": "/a"})).await.id(),
        story
    );
    let id = ann.comment(story, "one").await;
    let mut stream =
        site.reader().try_stream(&format!("/discussions/{story}/stream"), last_id).await.unwrap();
    let mut expect = async |status: &str, content: &str| {
        let event = stream.within(10.0).await.unwrap();
        assert_eq!(
            json!([event["id"], event["status"], event["content"]]),
            json!([id, status, content])
        );
    };
    expect("visible", "one").await;
    ann.comment(story, "a secret").await;
    ann.edit(&id, "two").await.expect(200);
    expect("visible", "two").await;
    ann.edit(&id, "my secret").await.expect(200);
    expect("held", "").await;
    ann.send("DELETE", &format!("/comments/{id}")).await.expect(204);
    expect("deleted", "").await;
}
