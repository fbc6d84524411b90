//! The chart's monitors, alerts, dashboards and network policies.

mod alerts;
mod demo;
mod policies;
mod prometheus;
mod queries;

use std::collections::BTreeSet;

use graff_api::yaml::documents;
use graff_tests::cluster::{NODE, SYSTEM, Site, run};
use graff_tests::repository;
use graff_tests::wait::until;
use serde_json::{Value, json};

const EVERYTHING: &str = "podMonitors.enabled=true,alerts.enabled=true,dashboards.enabled=true,networkPolicies.enabled=true";

/// The chart's objects, or Helm's complaint. `values` are as for `--set`.
async fn render(values: &str) -> Result<Vec<Value>, String> {
    let (tool, chart) = (repository("tests/lab/tool"), repository("charts/graff"));
    let values = format!("--set=image.repository=graff,crds.install=false,{values}");
    let args = [
        "kubernetes-helm",
        "helm",
        "template",
        "graff",
        chart.to_str().unwrap(),
        "-n",
        SYSTEM,
        &values,
    ];
    Ok(documents(&run(tool.to_str().unwrap(), &args, "").await?).unwrap())
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// None for a field that is absent.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// What the chart's PrometheusRule holds, which is a rule file.
fn rule_file(chart: &[Value]) -> &Value {
    &of_kind(chart, "PrometheusRule").next().unwrap()["spec"]
}

fn rules(chart: &[Value]) -> impl Iterator<Item = &Value> {
    items(&rule_file(chart)["groups"]).flat_map(|group| items(&group["rules"]))
}

/// A label selector as the API server takes it in a URL.
fn selector(selector: &Value) -> String {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let sets = items(&selector["matchExpressions"]).map(|it| {
        let values: Vec<_> = items(&it["values"]).map(text).collect();
        format!(
            "{} {} ({})",
            text(&it["key"]),
            text(&it["operator"]).to_lowercase(),
            values.join(",")
        )
    });
    labels
        .map(|(key, value)| format!("{key}={}", text(value)))
        .chain(sets)
        .collect::<Vec<_>>()
        .join(",")
}

#[tokio::test]
async fn each_part_is_off_until_it_is_asked_for() {
    let kinds = async |values: &str| -> BTreeSet<String> {
        render(values).await.unwrap().iter().map(|it| text(&it["kind"]).to_owned()).collect()
    };
    let always = kinds("").await;
    for (part, kind) in [
        ("podMonitors", "PodMonitor"),
        ("alerts", "PrometheusRule"),
        ("dashboards", "ConfigMap"),
        ("networkPolicies", "NetworkPolicy"),
    ] {
        let with = kinds(&format!("{part}.enabled=true")).await;
        assert_eq!(with.difference(&always).collect::<Vec<_>>(), [kind]);
    }
}

#[tokio::test]
#[ignore = "needs the lab cluster: make test"]
async fn prometheus_has_all_that_the_chart_and_the_manual_name_and_the_policies_fit_the_pods() {
    let site = Site::of("CommentCluster", "monitoring", false).await;
    let peers = |list| format!("networkPolicies.{list}[0].podSelector.matchLabels.{list}=all");
    let values = format!(
        "{EVERYTHING},namespaces={{{}}},podMonitors.interval=1s,{},{}",
        site.namespace,
        peers("clients"),
        peers("scrapers")
    );
    let chart = render(&values).await.unwrap();
    let prometheus = prometheus::Prometheus::start(&chart).await;
    demo::play(&site, &prometheus).await;

    queries::check_alerts(&chart, &prometheus).await;
    queries::check_dashboards(&chart, &site.namespace, &prometheus).await;
    queries::check_manual(&prometheus).await;
    policies::check(&chart, &site).await;

    site.kubectl(&["delete", "bundlerelease/shop"]).await;
    let series =
        format!(r#"{{job="graff", kind="BundleRelease", namespace="{}"}}"#, site.namespace);
    prometheus.until(&format!("absent({series})")).await;
}
