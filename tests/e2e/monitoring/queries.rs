//! Holds the chart's queries and the manual against what Prometheus has scraped.

use super::prometheus::Prometheus;
use super::*;

const KEYWORDS: &str = "absent and bottomk by count histogram_quantile increase max max_over_time min on or rate sum \
    time topk unless";
/// The demo's site makes no backups.
const WITHOUT_DATA: &str = "Age of the last backup";

/// The names in `query` outside its strings, each with the matchers that follow it.
fn names(query: &str) -> Vec<(&str, &str)> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut names, mut rest) = (Vec::new(), query);
    while let Some(start) = rest.find(|letter| is_in_name(letter) || letter == '"') {
        rest = &rest[start..];
        if let Some(string) = rest.strip_prefix('"') {
            rest = string.split_once('"').unwrap().1;
            continue;
        }
        let name;
        (name, rest) = rest.split_at(rest.find(|letter| !is_in_name(letter)).unwrap_or(rest.len()));
        let matchers = rest.split_inclusive('}').next().filter(|it| it.starts_with('{'));
        names.push((name, matchers.unwrap_or_default()));
    }
    names.retain(|(name, _)| {
        !name.starts_with(|first: char| first.is_ascii_digit())
            && !KEYWORDS.split(' ').any(|keyword| keyword == *name)
    });
    names
}

/// Each selector must have matched a series, and each other name must be a label of one. Gives the results.
async fn check(query: &str, prometheus: &Prometheus) -> Value {
    let (metrics, labels): (Vec<_>, Vec<_>) =
        names(query).into_iter().partition(|(name, _)| name.starts_with("graff_") || *name == "up");
    assert!(!metrics.is_empty(), "{query} names no metric");
    let mut known = BTreeSet::new();
    for (metric, matchers) in metrics {
        // Neither the edges nor the site fail in the demo, so any status will do.
        let selector = format!("{metric}{}", matchers.replace("5..", "[1-5].."));
        let found = prometheus.labels(&selector).await;
        assert!(!found.is_empty(), "no series is {selector}");
        known.extend(found);
    }
    labels
        .iter()
        .for_each(|(label, _)| assert!(known.contains(*label), "no label {label} in {query}"));
    prometheus.history(query).await
}

pub async fn check_alerts(chart: &[Value], prometheus: &Prometheus) {
    for rule in rules(chart) {
        check(text(&rule["expr"]), prometheus).await;
    }
}

pub async fn check_dashboards(chart: &[Value], namespace: &str, prometheus: &Prometheus) {
    let filled = |query: &Value| {
        let variables = [
            ("$namespace", namespace),
            ("$name", ".*"),
            ("$__rate_interval", "30s"),
            ("$__range", "1h"),
        ];
        variables
            .iter()
            .fold(text(query).to_owned(), |query, (name, value)| query.replace(name, value))
    };
    let files = of_kind(chart, "ConfigMap").flat_map(|it| it["data"].as_object().unwrap().values());
    let dashboards: Vec<Value> =
        files.map(|file| serde_json::from_str(text(file)).unwrap()).collect();
    assert_eq!(dashboards.len(), 2);
    for dashboard in &dashboards {
        for variable in items(&dashboard["templating"]["list"]).filter(|it| it["type"] == "query") {
            let query = filled(&variable["query"]).replace("label_values(", "");
            let (selector, label) = query.trim_end_matches(')').rsplit_once(", ").unwrap();
            assert!(prometheus.labels(selector).await.contains(label), "{variable}");
        }
        for panel in items(&dashboard["panels"]).filter(|it| it["type"] != "row") {
            assert!(!panel["targets"][0].is_null(), "{panel}");
            for target in items(&panel["targets"]) {
                let results = check(&filled(&target["expr"]), prometheus).await;
                assert_eq!(results[0].is_null(), panel["title"] == WITHOUT_DATA, "{target}");
                for shown in text(&target["legendFormat"]).split("{{").skip(1) {
                    let label = shown.split_once("}}").unwrap().0;
                    assert!(items(&results).all(|it| it["metric"][label].is_string()), "{target}");
                }
            }
        }
    }
}

/// The manual's tables must have each metric that was scraped and no other, with its type and its own labels.
pub async fn check_manual(prometheus: &Prometheus) {
    let line = |name: &str, kind: &str, labels: BTreeSet<&str>| format!("{name} {kind} {labels:?}");
    let manual = read("docs/metrics.md");
    let rows = manual.lines().filter(|row| row.starts_with("| `graff_")).map(|row| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim()).collect();
        line(cells[1].trim_matches('`'), cells[2], cells[3].split('`').skip(1).step_by(2).collect())
    });
    let (listed, mut exported) = (BTreeSet::from_iter(rows), BTreeSet::new());
    for (name, about) in prometheus.get("metadata", &[]).await.as_object().unwrap() {
        let labels = prometheus.labels(&format!(r#"{{__name__=~"{name}(_count)?"}}"#)).await;
        let added = "__name__ job instance namespace pod container endpoint name part";
        let own = labels
            .iter()
            .map(String::as_str)
            .filter(|it| !added.split(' ').any(|added| added == *it));
        exported.insert(line(name, text(&about[0]["type"]), own.collect()));
    }
    let [missing, extra] = [&exported - &listed, &listed - &exported];
    assert!(
        missing.is_empty() && extra.is_empty(),
        "it lacks {missing:#?}, and wrongly has {extra:#?}"
    );
}
