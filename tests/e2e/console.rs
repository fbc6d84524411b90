//! The console on a `graff run`.

use std::net::Ipv4Addr;

use graff_tests::bundles::app::{App, Device, Protocol};
use graff_tests::bundles::server::{Server, Stack};
use graff_tests::client::{Client, request};
use graff_tests::console::Console;
use graff_tests::free_address;
use graff_tests::local::{Local, graff, url};
use graff_tests::run::Run;
use graff_tests::wait::until;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn console_of(run: &Run) -> Console {
    Console::start(&["--state-dir", run.path("state").to_str().unwrap()])
}

async fn ask(console: &Console, path: &str) -> Value {
    let reply = Client::new(console.address)
        .send(request("GET", path).header("host", "localhost"), "")
        .await;
    serde_json::from_slice(&reply.body).unwrap_or_else(|_| reply.text().into())
}

/// A switch whose candidate answers with markup, in a value and in a key.
async fn differing() -> Local {
    let mut sides = Vec::new();
    for title in ["plain", MARKUP] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        sides.push(url(listener.local_addr().unwrap()));
        let answer = async move || {
            axum::Json(
                json!({"title": title, title: 1, "requestId": format!("{:032x}", fastrand::u128(..))}),
            )
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    }
    let local = Local::start(json!({"legacy": sides[0], "candidate": sides[1], "mode": "Compare", "compare": {"deadline": "5s"}})).await;
    for _ in 0..30 {
        local.client().get("/books").await;
    }
    local
}

#[tokio::test]
async fn what_an_upstream_wrote_is_text_and_another_site_gets_nothing() {
    let local = differing().await;
    let (console, port) = (console_of(&local), free_address(Ipv4Addr::LOCALHOST.into()).port());
    console.play("hostile", json!({"text": MARKUP, "port": port})).await;
    assert_eq!(local.resource().await["status"]["compared"], 30);
}

#[tokio::test]
async fn it_answers_only_its_own_page_on_loopback_and_only_the_decision_that_was_shown() {
    let mut local = differing().await;
    let console = console_of(&local);
    let (own, path) = (console.address.to_string(), "/api/GraffSwitch/default/app");
    let decide = async |host: &str, more: (&str, &str), words: &str| {
        let head = request("POST", &format!("{path}/decisions"))
            .header("host", host)
            .header("content-type", "application/json");
        let body = json!({"verb": "Retry", "words": words}).to_string();
        Client::new(console.address).send(head.header(more.0, more.1), body).await.status
    };
    let origin = format!("http://{own}");
    for (host, more) in [
        ("rebound.example", ("origin", "http://rebound.example")),
        ("localhost.example:80", ("accept", "*/*")),
        (&own, ("origin", "http://127.0.0.1:1")),
        (&own, ("origin", "null")),
        (&own, ("sec-fetch-site", "same-site")),
    ] {
        assert_eq!(decide(host, more, "retry its routes").await, 403, "{host} {more:?}");
    }
    assert_eq!(decide(&own, ("origin", &origin), "retry revision 1234").await, 409);
    local.until("the counts", |it| it["status"]["compared"] == 30).await;
    assert_eq!(decide(&own, ("origin", &origin), "retry its routes").await, 200);
    local.until("fresh counts", |it| it["status"]["compared"] == 0).await;
    assert_eq!(
        ask(&console, "/api/GraffSwitch/..%2F..%2Fsecrets/app").await,
        "this address names no resource"
    );

    local.process.kill();
    assert!(
        ask(&console, &format!("{path}/traffic"))
            .await
            .as_str()
            .unwrap()
            .contains("does not answer")
    );
    let last = ask(&console, path).await;
    assert!(
        last["problem"].as_str().unwrap().contains("has ended") && last["choices"] == json!([]),
        "{last}"
    );
    assert_eq!(ask(&console, "/api/resources").await["problems"], json!([last["problem"]]));
    let open = graff(&["console", "--listen", "192.0.2.1:0"]).await;
    assert!(
        open.status.code() == Some(2)
            && String::from_utf8_lossy(&open.stderr).contains("loopback only")
    );
}

#[tokio::test]
async fn a_releases_curve_and_what_its_patches_saved_outlast_a_crash() {
    let (mut server, app) =
        (Server::start(Stack::Postgres).await, App::new(Protocol::CodePush, "shop"));
    server.publish(&app, "A", json!({"rollout": {"steps": [100]}})).await;
    let holder = Device::number(1).holding(&server.check(&app, &Device::number(1)).await.unwrap());
    server.publish(&app, "B", json!({})).await;
    let (console, path) = (console_of(&server.run), "/api/BundleRelease/default/shop/adoption");
    let adoption = async || {
        let whole = ask(&console, path).await;
        json!({"points": whole["points"], "patch": whole["patches"].as_object().and_then(|all| all.values().next())})
    };
    until("the patch", 30, adoption, |it| it["patch"].is_object()).await;
    let offer = async || server.check(&app, &holder).await.unwrap();
    let size = async || offer().await.whole.to_string();
    let patch = adoption().await["patch"].take();
    until("its offer", 30, size, |offer| offer.contains(&format!(":{},", patch["size"]))).await;
    for _ in 0..3 {
        assert_eq!(app.code(&mut server.run.client(), &offer().await).await.unwrap(), "B");
    }
    app.report(&mut server.run.client(), &holder, &offer().await, true).await.unwrap();
    let is_whole = |it: &Value| {
        it["patch"]["downloads"] == 3
            && it["points"].as_array().unwrap().last().unwrap()["running"] == 1
    };
    let before = until("the counts", 30, adoption, is_whole).await;
    assert!(
        patch["whole"].as_u64() > Some(20_000) && patch["size"].as_u64() < Some(1000),
        "{patch}"
    );

    // It is stored every ten seconds.
    graff_tests::wait::seconds(12.0).await;
    server.run.crash_and_restart().await;
    until("the same", 30, adoption, |after| *after == before).await;
}
