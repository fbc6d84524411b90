//! The alerts, under `promtool`.

use super::*;

#[tokio::test]
async fn each_fires_and_stays_quiet_when_it_should_and_is_in_the_manual() {
    let chart = render("alerts.enabled=true").await.unwrap();
    let (folder, cases) = (tempfile::tempdir().unwrap(), read("tests/e2e/monitoring/alerts.yaml"));
    let file = folder.path().join("cases.yaml");
    std::fs::write(&file, &cases).unwrap();
    std::fs::write(folder.path().join("rules.yaml"), rule_file(&chart).to_string()).unwrap();
    run(repository("tests/lab/service").to_str().unwrap(), &["install", "promtool"], "")
        .await
        .unwrap();
    let tested = run("promtool", &["test", "rules", file.to_str().unwrap()], "").await;
    tested.unwrap_or_else(|error| panic!("{error}"));

    let cases = documents(&cases).unwrap().remove(0);
    let checks = items(&cases["tests"]).flat_map(|case| items(&case["alert_rule_test"]));
    let covered: BTreeSet<_> =
        checks.map(|it| (text(&it["alertname"]), it["exp_alerts"][0].is_object())).collect();
    let all: BTreeSet<_> = rules(&chart).map(|rule| text(&rule["alert"])).collect();
    assert_eq!(covered, all.iter().flat_map(|name| [(*name, true), (*name, false)]).collect());
    let manual = read("docs/monitoring.md");
    let rows = manual.lines().filter(|row| row.starts_with("| `Graff"));
    assert_eq!(all, rows.map(|row| row.split('`').nth(1).unwrap()).collect());
}

#[tokio::test]
async fn one_can_be_left_out_by_its_right_name() {
    let without =
        async |names| render(&format!("alerts.enabled=true,alerts.disabled={{{names}}}")).await;
    let names = |chart: Vec<Value>| {
        rules(&chart).map(|it| text(&it["alert"]).to_owned()).collect::<BTreeSet<_>>()
    };
    let all = names(render("alerts.enabled=true").await.unwrap());
    assert_eq!(
        &all - &names(without("GraffStalled").await.unwrap()),
        ["GraffStalled".into()].into()
    );
    assert!(without("GraffStaled").await.unwrap_err().contains("no alert is named GraffStaled"));
}
