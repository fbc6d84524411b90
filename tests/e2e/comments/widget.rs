//! The widget and the moderators' page in Chromium, and the OpenAPI document under Schemathesis.

use graff_tests::cluster::run;
use graff_tests::{free_address, repository};

use super::*;

#[tokio::test]
async fn two_readers_converse_on_another_origin_and_a_moderator_steps_in() {
    let port = free_address(LOOPBACK).port();
    let site = Site::on("sqlite", json!({"allowedOrigins": [format!("http://localhost:{port}")], "moderation": {"heldWords": ["casino"]}})).await;
    site.import(exports::story(exports::conversation(1, 1, 2500, 0.8))).await.unwrap();
    let archive = site.export().await;
    let mut comments =
        archive.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["comment"].take());
    let deep = comments.rfind(|it| it["parent_id"].is_string()).unwrap()["id"].take();
    let tokens = json!({
        "ann": token(json!({"sub": "ann", "name": "Reader One"})),
        "bob": token(json!({"sub": "bob", "name": "Reader <Two>"})),
        "mod": site.person("mod").token,
    });
    graff_tests::in_browser("widget", json!({"service": format!("http://{}", site.address), "port": port, "tokens": tokens, "deep": deep})).await;

    let script = site
        .reader()
        .http
        .get(format!("http://{}/widget.js", site.address))
        .header("accept-encoding", "gzip, br")
        .send()
        .await
        .unwrap();
    assert!(
        script.headers()["content-encoding"] == "gzip"
            && script.content_length().unwrap() <= 20_000
    );
}

#[tokio::test]
async fn schemathesis_finds_nothing_against_the_openapi_document() {
    let site = Site::on("postgres", json!({})).await;
    std::fs::copy(
        repository("tests/e2e/comments/schemathesis.toml"),
        site.path("schemathesis.toml"),
    )
    .unwrap();
    let url = format!("http://{}/api/v1/openapi.json", site.address);
    // A moderator reaches every operation, and an ordinary user's deletions leave no tombstone.
    for (name, phases) in [
        ("ann", count("coverage", "coverage,fuzzing,stateful")),
        ("mod", count("coverage", "coverage,fuzzing")),
    ] {
        let header = format!("Authorization: Bearer {}", site.person(name).token.unwrap());
        let (folder, pip) = (site.path(""), repository("tests/lab/pip"));
        let script = r#"cd "$1" && shift && exec "$@" >&2"#;
        let args = [
            "-c",
            script,
            "-",
            folder.to_str().unwrap(),
            pip.to_str().unwrap(),
            "schemathesis==4.32.5",
            "schemathesis",
            "run",
            &url,
        ];
        let options = [
            "--checks",
            "all",
            "--phases",
            phases,
            "--max-examples",
            "10",
            "--seed",
            "1",
            "--header",
            &header,
        ];
        run("sh", &[&args[..], &options].concat(), "")
            .await
            .unwrap_or_else(|report| panic!("{report}"));
    }
    assert!(site.metric("posted_total").await > 0.0 && site.metric("requests_total").await > 500.0);
}
