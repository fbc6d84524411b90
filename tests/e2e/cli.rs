//! `graff validate`, `crds`, `run` and the commands that act on a run.

use std::process::Output;

use graff_tests::load::Load;
use graff_tests::local::{Local, graff, health, manifest, route, url};
use graff_tests::sample::Sample;
use graff_tests::{merged, repository};
use serde_json::{Value, json};

fn valid_spec() -> Value {
    json!({"legacy": {"url": "http://127.0.0.1:9"}, "candidate": {"url": "http://127.0.0.1:9"}})
}

/// Resources that both the API server and `graff validate` must refuse, and the field to name.
pub fn invalid_switches() -> Vec<(Value, &'static str)> {
    let route = |name: &str, path: &str| json!({"name": name, "match": {"path": path}});
    let patches = [
        (json!({"candidate": null}), "spec.candidate"),
        (json!({"candidate": {"service": {"name": "b"}}}), "spec.candidate"),
        (json!({"legacy": {"url": null}}), "spec.legacy"),
        (json!({"legacy": {"url": "ftp://a"}}), "spec.legacy.url"),
        (json!({"legacy": {"url": "http://user:secret@a"}}), "spec.legacy.url"),
        (json!({"legacy": {"url": null, "service": {"name": "app"}}}), "spec.legacy.service.name"),
        (
            json!({"legacy": {"url": null, "service": {"name": "a.other"}}}),
            "spec.legacy.service.name",
        ),
        (
            json!({"legacy": {"url": null, "service": {"name": "a", "port": 70000}}}),
            "spec.legacy.service.port",
        ),
        (json!({"mode": "Sideways"}), "spec.mode"),
        (json!({"mode": 3}), "spec.mode"),
        (json!({"mode": "Compare", "legacy": null}), "spec.mode"),
        (json!({"expose": {"host": "https://a.test"}}), "spec.expose.host"),
        (
            json!({"expose": {"host": "a.test", "gateway": {"name": "a"}, "tls": {"secretName": "a"}}}),
            "spec.expose.gateway",
        ),
        (json!({"compare": {"tolerance": [{"path": "$.a"}]}}), "spec.compare.tolerance[0]"),
        (json!({"mood": "Compare"}), "spec.mood"),
        (json!({"replicas": "two"}), "spec.replicas"),
        (json!({"routes": [route("a", "no-slash")]}), "spec.routes[0].match.path"),
        (json!({"routes": [route("default", "/")]}), "spec.routes[0].name"),
        (json!({"routes": [route("a", "/a"), route("a", "/b")]}), "spec.routes[1]"),
        (
            json!({"routes": (0..501).map(|n| route(&n.to_string(), "/")).collect::<Value>()}),
            "spec.routes",
        ),
        (json!({"compare": {"sampleRate": 1.5}}), "spec.compare.sampleRate"),
        (json!({"compare": {"deadline": "soon"}}), "spec.compare.deadline"),
        (json!({"compare": {"deadline": "0s"}}), "spec.compare.deadline"),
        (json!({"compare": {"maxBodySize": "64Mi"}}), "spec.compare.maxBodySize"),
        (json!({"compare": {"maxBodySize": "4MB"}}), "spec.compare.maxBodySize"),
        (json!({"gate": {"confidence": 1}}), "spec.gate.confidence"),
        (json!({"gate": {"minDuration": "500ms"}}), "spec.gate.minDuration"),
        (json!({"gate": {"minDuration": "2h", "maxDuration": "1h"}}), "spec.gate.maxDuration"),
        (json!({"gate": {"onInconclusive": "Rollback"}}), "spec.gate.onInconclusive"),
    ];
    let specs = patches
        .into_iter()
        .map(|(patch, field)| (manifest("app", merged(valid_spec(), patch)), field));
    specs.chain([(manifest(&"n".repeat(64), valid_spec()), "metadata.name")]).collect()
}

/// Runs `command` on a file that holds `text`, and expects it to be refused. Gives the message.
async fn refusal(command: &str, text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("given.yaml");
    std::fs::write(&file, text).unwrap();
    let output =
        graff(&[command, file.to_str().unwrap(), "--state-dir", folder.path().to_str().unwrap()])
            .await;
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains("given.yaml"), "{message}");
    message
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub async fn sample(version: &'static str, flaws: &'static str) -> Value {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(Sample::serve(listener, version, flaws));
    url(address)
}

#[tokio::test]
async fn validate_names_the_file_the_field_and_the_cause() {
    let beyond_the_schema = [
        (json!({"compare": {"ignore": ["$.ok", "price"]}}), "spec.compare.ignore[1]"),
        (
            json!({"routes": [{"name": "a", "match": {"path": "/a/*"}}]}),
            "spec.routes[0].match.path",
        ),
        (json!({"legacy": {"url": "https://a", "caBundle": "none"}}), "spec.legacy.caBundle"),
        (json!({"legacy": {"url": "http://a:99999"}}), "spec.legacy.url"),
        (json!({"probes": [{"path": "/", "headers": {"a b": "c"}}]}), "spec.probes[0]"),
    ];
    let more = beyond_the_schema
        .map(|(patch, field)| (manifest("app", merged(valid_spec(), patch)), field));
    for (resource, field) in invalid_switches().into_iter().chain(more) {
        let message = refusal("validate", &resource.to_string()).await;
        assert!(
            message.contains(&format!(": {field}")) && message.lines().count() == 1,
            "{field}: {message}"
        );
    }
    assert!(refusal("validate", "kind: [\n").await.contains("line 2"));
}

#[tokio::test]
async fn a_file_saved_on_windows_reads_like_any_other() {
    let folder = tempfile::tempdir().unwrap();
    let text = std::fs::read_to_string(repository("examples/local/compare.yaml")).unwrap();
    let file = folder.path().join("windows.yaml");
    std::fs::write(&file, format!("\u{feff}---\n\n---\n{text}---\n").replace('\n', "\r\n"))
        .unwrap();
    assert!(
        stdout(graff(&["validate", file.to_str().unwrap()]).await)
            .contains("valid: GraffSwitch/catalog")
    );
}

#[tokio::test]
async fn run_refuses_what_needs_a_cluster() {
    let workload = json!({"candidate": {"url": null, "workload": {"template": {}}}});
    let text = manifest("app", merged(valid_spec(), workload)).to_string();
    assert!(refusal("run", &text).await.contains("spec.candidate.workload"));
    assert!(refusal("run", "").await.contains("no Graff resource"));
}

#[tokio::test]
async fn a_bad_edit_is_reported_and_the_last_good_one_keeps_running() {
    let spec = json!({"legacy": sample("legacy", "").await, "candidate": sample("rewrite", "").await, "mode": 2});
    let mut local = Local::start(spec).await;
    let bad = manifest("app", merged(local.spec.clone(), json!({"mode": 0, "replicas": -1})));
    std::fs::write(local.path("app.yaml"), bad.to_string()).unwrap();
    local
        .until(
            "the complaint",
            |r| matches!(health(r), ("Stalled", _, why) if why.contains("spec.replicas")),
        )
        .await;
    assert!(local.log().contains("spec.replicas"));
    assert_eq!(local.client().get("/api/tags").await.server(), "rewrite");

    assert_eq!(health(&local.edit(json!({"mode": 0})).await).0, "Ready");
    assert_eq!(local.client().get("/api/tags").await.server(), "legacy");
    assert!(
        local.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{}",
        local.log()
    );
}

#[tokio::test]
async fn verdicts_show_in_status_survive_a_crash_and_can_be_started_afresh() {
    let mut local = Local::start(json!({
        "legacy": sample("legacy", "").await,
        "candidate": sample("rewrite", "price").await,
        "mode": "Shadow",
        "routes": [{"name": "project", "match": {"path": "/api/projects/{id}"}}],
        "gate": {"maxMismatchRate": 0.1, "minDuration": "1s"},
    }))
    .await;
    let load = Load::start(local.address, 200);
    let judged = |r: &Value| {
        route(r, "project")["verdict"] == "Fail" && route(r, "default")["verdict"] == "Pass"
    };
    local.until("both verdicts", judged).await;
    load.stop_without_failure().await;
    assert!(stdout(local.graff(&["status"]).await).contains("$.price ×"));
    let second = local
        .graff(&["run", local.path("app.yaml").to_str().unwrap(), "--listen=127.0.0.1:0"])
        .await;
    assert!(String::from_utf8_lossy(&second.stderr).contains("another `graff run`"));

    local.crash_and_restart().await;
    assert!(judged(&local.resource().await));
    assert!(!local.graff(&["promote", "graffswitch/app"]).await.status.success());
    stdout(local.graff(&["retry", "graffswitch/app"]).await);
    local
        .until("fresh counts", |r| {
            r["status"]["compared"] == 0 && route(r, "project")["verdict"] == "Inconclusive"
        })
        .await;
}

#[tokio::test]
async fn it_completes_in_bash_and_knows_when_it_is_a_kubectl_plugin() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(graff_tests::binary("graff"), folder.path().join("kubectl-graff"))
        .unwrap();
    let script = r#"./kubectl-graff diff --help; source <(./kubectl-graff completion bash)
        COMP_WORDS=(graff pro) COMP_CWORD=1; _graff graff pro graff; echo "completes: ${COMPREPLY[*]}""#;
    let output = stdout(
        std::process::Command::new("bash")
            .args(["-c", script])
            .current_dir(&folder)
            .output()
            .unwrap(),
    );
    assert!(
        output.contains("Usage: kubectl graff diff") && output.contains("completes: promote"),
        "{output}"
    );
}
