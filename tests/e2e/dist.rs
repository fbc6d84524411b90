//! What `make dist` packs works away from the checkout.

use std::path::Path;
use std::process::Command;

use graff_tests::load::Load;
use graff_tests::local::{Local, route};
use graff_tests::{binary, repository, tool};
use serde_json::json;

use crate::cli::{sample, stdout};

/// Runs `script` in `folder`, with only the system's programs and those in `folder/graff`.
fn shell(folder: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.env_clear().env("PATH", format!("{}/graff:/usr/bin:/bin", folder.display()));
    stdout(bash.args(["-ec", script]).current_dir(folder).output().unwrap())
}

#[tokio::test]
async fn the_archive_compares_two_services_and_the_chart_has_its_version() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, version) = (folder.path(), env!("CARGO_PKG_VERSION"));
    let mut dist = Command::new(repository(".ci/dist"));
    stdout(dist.arg(binary("graff").parent().unwrap()).arg(folder).output().unwrap());
    assert_eq!(shell(folder, "sha256sum --check SHA256SUMS").matches(": OK").count(), 2);
    shell(folder, "mkdir graff; tar -xf graff-*.tar.gz -C graff --strip-components 1");
    shell(folder, "graff crds | cmp - graff/crds.yaml; grep -q Apache graff/LICENSE");
    shell(folder, "grep -A3 '^======== hyper v' graff/THIRD-PARTY.txt | grep -q Copyright");
    shell(folder, "source graff/completions/graff.bash; complete -p graff");

    let spec = json!({
        "legacy": sample("legacy", "").await,
        "candidate": sample("rewrite", "price").await,
        "mode": "Compare",
        "routes": [{"name": "project", "match": {"path": "/api/projects/{id}"}}],
    });
    let mut unpacked = Command::new(folder.join("graff/graff"));
    unpacked.env_clear();
    let local = Local::start_with(spec, unpacked).await;
    let load = Load::start(local.address, 100);
    local.until("the verdict", |it| route(it, "project")["verdict"] == "Fail").await;
    load.stop_without_failure().await;
    let state = local.path("state");
    let diff = shell(folder, &format!("kubectl-graff diff app --state-dir '{}'", state.display()));
    assert!(diff.contains("$.price"), "{diff}");

    let mut helm = tool("kubernetes-helm", "helm");
    helm.args(["template", "--set=image.repository=registry.test/graff"]);
    let objects =
        stdout(helm.arg(folder.join(format!("graff-{version}.tgz"))).output().await.unwrap());
    assert!(objects.contains(&format!("image: \"registry.test/graff:{version}\"")));
    assert!(objects.contains("name: graffswitches.graff.dev"));
}
