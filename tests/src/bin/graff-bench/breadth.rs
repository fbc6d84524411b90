//! Each operation of the comments API and each command, at a usual size and at ten times that.

use std::time::Instant;

use graff_tests::bundles::app::{App, Protocol};
use graff_tests::bundles::artifacts::{write_folder, zip};
use graff_tests::bundles::server::{Server, Stack};
use graff_tests::comments::{Person, Site, exports};
use graff_tests::local::{Local, graff, url};
use graff_tests::run::Run;
use graff_tests::wait::until;
use serde_json::{Value, json};

use crate::{Row, median};

const ROUNDS: usize = 9;
/// How much longer ten times the input may take, where the job does not grow with it and where it does.
const FLAT: f64 = 3.0;
const LINEAR: f64 = 15.0;

/// What was timed, its milliseconds, and how it may grow.
#[derive(Default)]
struct Times(Vec<(String, f64, f64)>);

impl Times {
    /// `job` takes the number of its round.
    async fn of(&mut self, what: &str, growth: f64, job: impl AsyncFn(usize)) {
        let mut millis = Vec::new();
        for round in 0..ROUNDS {
            let began = Instant::now();
            job(round).await;
            millis.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        self.0.push((what.into(), median(millis), growth));
    }

    /// `call` is a method and a path, whose `{id}` is the round's of `ids`, or the only one.
    async fn call(
        &mut self,
        person: &Person,
        call: &str,
        ids: &[String],
        body: Value,
        growth: f64,
    ) {
        let (method, path) = call.split_once(' ').unwrap();
        self.of(&format!("`{call}`"), growth, async |round| {
            let path = path.replace("{id}", ids.get(round).or(ids.first()).map_or("", |it| it));
            let answer = person.request(method, &path);
            let answer =
                if body.is_null() { answer } else { answer.json(&body) }.send().await.unwrap();
            assert!(answer.status().is_success(), "{call}: {}", answer.text().await.unwrap());
            if !path.ends_with("/stream") {
                answer.bytes().await.unwrap();
            }
        })
        .await;
    }

    /// `words` name the command, and `args` follow them.
    async fn command(&mut self, run: Option<&Run>, words: &str, args: &[&str], growth: f64) {
        let args = &[
            &words.split(' ').filter(|it| !it.contains(char::is_uppercase)).collect::<Vec<_>>(),
            args,
        ]
        .concat();
        self.of(&format!("`graff {words}`"), growth, async |_| {
            let output = match run {
                Some(run) => run.graff(args).await,
                None => graff(args).await,
            };
            assert!(
                output.status.success(),
                "{words}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        })
        .await;
    }

    fn beside(self, usual: Self) -> Vec<Row> {
        let row = |((what, large, growth), (_, usual, _))| {
            Row::new(what, "ms", large).beside("usual", usual).at_most(Some(growth))
        };
        self.0.into_iter().zip(usual.0).map(row).collect()
    }
}

pub async fn api() -> Vec<Row> {
    let usual = api_at(1).await;
    api_at(10).await.beside(usual)
}

pub async fn commands() -> Vec<Row> {
    let usual = commands_at(1).await;
    commands_at(10).await.beside(usual)
}

/// Each `size` is 50,000 comments, a fifth of them in one discussion, and 200 of all that a user or a moderator has.
async fn api_at(size: u64) -> Times {
    let site = Site::on("sqlite", json!({"push": {"contact": "mailto:team@news.example"}})).await;
    let threads = (2..2 + 400 * size).map(|id| exports::thread(id, &format!("/{id}")));
    let others = (2..2 + 400 * size)
        .flat_map(|id| exports::conversation(id, id * 1000 + 10_000_000, 100, 0.3));
    site.import(exports::story(
        threads.chain(exports::conversation(1, 1, 10_000 * size, 0.9)).chain(others),
    ))
    .await
    .unwrap();
    let [ann, bob, moderator] = ["ann", "bob", "mod"].map(|name| site.person(name));
    let id = |it: &Value| it["id"].as_str().unwrap().to_owned();
    let story = [id(&ann.get("/thread?key=/story").await)];
    let mut own = Vec::new();
    for (n, discussion) in
        ann.all("/discussions").await.iter().skip(1).take(200 * size as usize).enumerate()
    {
        ann.follow(&id(discussion)).await;
        own.push(ann.comment(&story[0], "A fair point.").await);
        let reply = bob.reply(&own[n], "Is it?").await;
        ann.call("POST", &format!("/comments/{reply}/reports"), json!({"reason": "off topic"}))
            .await
            .expect(204);
        site.person(&format!("troll{n}")).comment(&story[0], "No.").await;
        moderator.call("PUT", &format!("/moderation/bans/troll{n}"), json!({})).await.expect(204);
    }
    ann.notified(own.len()).await;
    let mut deep = [own[0].clone()];
    for _ in 0..20 * size {
        deep[0] = bob.reply(&deep[0], "Deeper.").await;
    }
    let [mut leaves, mut devices, mut discussions] = [const { Vec::new() }; 3];
    for n in 0..ROUNDS {
        leaves.push(ann.comment(&story[0], "Never mind.").await);
        devices.push(
            ann.call("POST", "/user/devices", json!({"token": format!("phone {n}")})).await.id(),
        );
        discussions.push(ann.open().await);
    }
    let trolls: Vec<_> = (0..ROUNDS).map(|n| format!("troll{n}")).collect();
    let (text, none, mut times) =
        (|| json!({"content": "A *fair* point. ".repeat(16)}), &[][..], Times::default());
    let reads: [(_, &[String], _); 3] = [
        (
            &ann,
            &story,
            "/discussions /discussions/{id} /discussions/{id}/comments /discussions/{id}/stream /discussions/{id}/follow \
            /thread?id={id} /counts?key=/story /user /user/settings /user/followed-discussions /user/notifications \
            /user/notifications/stream /user/devices /user/push-key",
        ),
        (&ann, &deep, "/comments/{id} /comments/{id}/replies /comments/{id}/ancestors"),
        (
            &moderator,
            &deep,
            "/moderation/queue /moderation/comments/{id} /moderation/bans /moderation/audit",
        ),
    ];
    for (person, ids, paths) in reads {
        for path in paths.split_whitespace() {
            times.call(person, &format!("GET {path}"), ids, Value::Null, FLAT).await;
        }
    }
    times.call(&ann, "GET /user/data", none, Value::Null, LINEAR).await;
    let writes: [(_, _, &[String], _); 18] = [
        (&ann, "POST /discussions", none, json!({"title": "A story", "content": "Its text"})),
        (&ann, "POST /discussions/{id}/comments", &story, text()),
        (&ann, "POST /comments/{id}/replies", &deep, text()),
        (&ann, "PATCH /comments/{id}", &own, text()),
        (&ann, "DELETE /comments/{id}", &leaves, Value::Null),
        (&bob, "POST /comments/{id}/reports", &own, json!({"reason": "spam"})),
        (&ann, "POST /discussions/{id}/follow", &discussions, Value::Null),
        (&ann, "DELETE /discussions/{id}/follow", &discussions, Value::Null),
        (&ann, "PATCH /user/settings", none, json!({"enable_reply_notifications": true})),
        (&ann, "POST /user/devices", none, json!({"token": "tablet"})),
        (&ann, "DELETE /user/devices/{id}", &devices, Value::Null),
        (&ann, "DELETE /user/devices", none, Value::Null),
        (&moderator, "PATCH /moderation/comments/{id}", &own, json!({"status": "removed"})),
        (&moderator, "PATCH /moderation/discussions/{id}", &discussions, json!({"locked": true})),
        (&moderator, "DELETE /discussions/{id}", &discussions, Value::Null),
        (&moderator, "DELETE /moderation/bans/{id}", &trolls, Value::Null),
        (&moderator, "PUT /moderation/bans/{id}", &trolls, json!({})),
        (&moderator, "DELETE /moderation/users/{id}", &trolls, Value::Null),
    ];
    for (person, call, ids, body) in writes {
        times.call(person, call, ids, body, FLAT).await;
    }
    let flows = site.command(&["flows", "list", "site", "-o", "json"]).await.unwrap();
    let flow = id(&serde_json::from_str::<Value>(&flows).unwrap()["items"][0]);
    for (words, args) in [
        ("flows list", &["site"][..]),
        ("flows list NAME ABOUT", &["site", "comment"]),
        ("flows show", &["site", &flow]),
        ("flows dead", &["site"]),
        ("comments token", &["site"]),
    ] {
        times.command(Some(&site), words, args, FLAT).await;
    }
    times.call(&bob, "DELETE /user", none, Value::Null, FLAT).await;
    times
}

/// Each `size` is 100 releases, a bundle of 2 MB with 50 images, 20 endpoints that differ, and 2,000 requests.
async fn commands_at(size: usize) -> Times {
    let (mut server, mut times) = (Server::start(Stack::Files).await, Times::default());
    let apps: Vec<_> =
        (0..100 * size).map(|n| App::new(Protocol::CodePush, &format!("app{n}"))).collect();
    let artifact = json!({"artifact": server.artifacts.put(zip(&apps[0].files("A")))});
    apps.iter().for_each(|app| server.draft(app, artifact.clone()));
    server.save();
    until(
        "all releases",
        300,
        async || server.run.log().matches(r#""Published""#).count(),
        |it| *it == apps.len(),
    )
    .await;
    let (run, path) = (&server.run, |name| server.run.path(name).to_str().unwrap().to_owned());
    times.command(None, "validate", &[&path("app.yaml")], LINEAR).await;
    times.command(Some(run), "status", &[], LINEAR).await;
    times.command(Some(run), "status NAME", &["app7"], FLAT).await;

    let mut random = fastrand::Rng::with_seed(size as u64);
    let mut files =
        apps[0].files(&(0..9000 * size).map(|_| exports::prose(&mut random)).collect::<String>());
    let image = |n| {
        (
            format!("CodePush/assets/{n}.png"),
            std::iter::repeat_with(|| random.u8(..)).take(20_000).collect(),
        )
    };
    files.extend((0..50 * size).map(image));
    write_folder(&run.path("export"), &files);
    times
        .command(
            None,
            "bundle pack",
            &[&path("export/CodePush"), "-o", &path("bundle.zip")],
            LINEAR,
        )
        .await;
    times.command(None, "crds", &[], FLAT).await;

    let mut sides = Vec::new();
    for price in [1, 2] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        sides.push(listener.local_addr().unwrap());
        let routes =
            axum::Router::new().fallback(async move || axum::Json(json!({"price": price})));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    let routes: Vec<_> = (0..20 * size)
        .map(|n| json!({"name": format!("r{n}"), "match": {"path": format!("/r{n}/{{id}}")}}))
        .collect();
    let switch = Local::start(json!({"legacy": url(sides[0]), "candidate": url(sides[1]), "mode": "Compare", "routes": routes})).await;
    let (paths, mut client) =
        ((0..2000 * size).map(|n| format!("/r{}/{n}", n % routes.len())), switch.client());
    for path in paths.clone() {
        client.get(&path).await;
    }
    times.command(Some(&switch), "diff", &["app"], LINEAR).await;
    times.command(Some(&switch), "retry", &["app"], LINEAR).await;
    std::fs::write(run.path("requests"), paths.map(|it| it + "\n").collect::<String>()).unwrap();
    let side = format!("http://{}", sides[0]);
    times
        .command(
            None,
            "check",
            &["--legacy", &side, "--candidate", &side, "--requests", &path("requests")],
            LINEAR,
        )
        .await;
    times
}
