//! `graff bundle`, and releases in `graff run`, `status` and `validate`.

use std::path::Path;

use graff_tests::local::{graff, resource};
use graff_tests::run::Run;
use graff_tests::service::Service;

use super::*;

fn printed(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    graff_api::yaml::documents(&String::from_utf8(output.stdout).unwrap()).unwrap().remove(0)
}

/// Packs `source` into a new file in `folder`, and returns the BundleRelease that is printed.
pub fn pack(folder: &Path, source: &Path, options: &[&str]) -> Value {
    let output = folder.join(format!("{}.zip", fastrand::u32(..)));
    printed(
        Command::new(binary("graff"))
            .args(["bundle", "pack"])
            .arg(source)
            .arg("-o")
            .arg(output)
            .args(options),
    )
}

#[tokio::test]
async fn what_pack_prints_runs_alone_and_packing_again_gives_the_same_digest() {
    let root = tempfile::tempdir().unwrap();
    let releases = App::all().map(|app| {
        let source = write_folder(&root.path().join(&app.name), &app.files("A"));
        let options = ["--runtime-version", "1.0.0", "--deployment-key", "codepush"];
        let (first, second) =
            (pack(root.path(), &source, &options), pack(root.path(), &source, &options));
        assert_eq!(first["spec"]["artifact"]["digest"], second["spec"]["artifact"]["digest"]);
        first
    });
    let run = Run::start(&releases, Command::new(binary("graff")), &[]).await;
    for app in App::all() {
        let get = async || run.get(&format!("{}-production", app.name)).await;
        until("the release", 30, get, |it| health(it).0 == "Ready").await;
        let offer = app.check(&mut run.client(), &Device::number(1)).await.unwrap().unwrap();
        assert!(offer.url.starts_with(&format!("http://{}/blobs/", run.address)));
        assert_eq!(app.code(&mut run.client(), &offer).await.unwrap(), "A");
    }
    let text = async || String::from_utf8(run.graff(&["status"]).await.stdout).unwrap();
    let text = until("the counts", 30, text, |text| text.matches("1 offered").count() == 3).await;
    assert!(
        text.contains("BundleServer default/bundles: Ready")
            && text.contains("4/4, 100% of devices, as v1"),
        "{text}"
    );
}

#[tokio::test]
async fn what_pack_cannot_know_keeps_its_release_from_being_applied() {
    let root = tempfile::tempdir().unwrap();
    for (app, field) in App::all().iter().zip(["runtimeVersion", "deploymentKey"]) {
        let source = write_folder(&root.path().join(&app.name), &app.files("A"));
        let file = root.path().join("release.json");
        std::fs::write(&file, pack(root.path(), &source, &[]).to_string()).unwrap();
        let refused = graff(&["validate", file.to_str().unwrap()]).await;
        assert_eq!(refused.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refused.stderr).contains(field));
    }
}

#[tokio::test]
async fn push_puts_an_artifact_where_the_origin_finds_it_and_prints_no_secret() {
    let (mut server, [expo, code_push, _]) = (Server::start(Stack::Files).await, App::all());
    let urls = [
        format!("oci://{}/{}/app:1", Service::shared("registry").await, server.name),
        format!(
            "s3://graff:secret@graff/{}/app.zip?endpoint=http://{}",
            server.name,
            Service::shared("s3").await
        ),
    ];
    for (app, url) in [expo, code_push].iter().zip(urls) {
        let source = write_folder(&server.run.path(&app.name), &app.files("pushed"));
        let mut push = Command::new(binary("graff"));
        push.args(["bundle", "push"]).arg(source).arg(&url).env("GRAFF_USERNAME", "graff");
        if url.starts_with("oci") {
            assert!(
                String::from_utf8(push.env("GRAFF_PASSWORD", "wrong").output().unwrap().stderr)
                    .unwrap()
                    .contains("401")
            );
        }
        let artifact = printed(push.env("GRAFF_PASSWORD", "secret"))["spec"]["artifact"].take();
        assert!(!artifact.to_string().contains("secret"));
        server.apply(app, json!({"artifact": merged(artifact, json!({"credentials": {"secretRef": {"name": "login"}}}))})).await;
        assert_eq!(server.code_for(app, &Device::number(1)).await.unwrap(), "pushed");
    }
}

#[tokio::test]
async fn bad_input_exits_with_2_and_names_the_cause() {
    let (root, [expo, code_push, _]) = (tempfile::tempdir().unwrap(), App::all());
    let refusal = async |args: &[&str]| {
        let output = graff(args).await;
        assert_eq!(output.status.code(), Some(2), "{args:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let partial = write_folder(&root.path().join("partial"), &expo.files("A")[1..].to_vec());
    assert!(
        refusal(&["bundle", "pack", partial.to_str().unwrap()])
            .await
            .contains("index.hbc\", which is missing")
    );

    let artifact = json!({"artifact": {"url": "https://a.test/a.zip", "digest": format!("sha256:{}", "a".repeat(64))}});
    let file = root.path().join("release.yaml");
    for (patch, cause) in [
        (json!({"expo": {"runtimeVersion": "1"}}), "exactly one of expo, codePush and package"),
        (json!({"codePush": {"binaryVersions": "latest"}}), "spec.codePush.binaryVersions"),
        (json!({"artifact": {"digest": "md5:1"}}), "spec.artifact.digest"),
        (json!({"artifact": {"url": "ftp://a.test/a"}}), "spec.artifact.url"),
        (json!({"rollout": {"steps": [50, 10]}}), "spec.rollout.steps"),
        (json!({"rollout": {"steps": [0]}}), "spec.rollout.steps[0]"),
        (json!({"server": {"name": "elsewhere"}}), "there is no BundleServer default/elsewhere"),
    ] {
        let spec = merged(merged(code_push.spec(), artifact.clone()), patch);
        std::fs::write(&file, resource("BundleRelease", "app", spec).to_string()).unwrap();
        let said = refusal(&[
            "run",
            file.to_str().unwrap(),
            "--state-dir",
            root.path().join("state").to_str().unwrap(),
        ])
        .await;
        assert!(said.contains(cause), "{said}");
    }
}
