//! Every benchmark beside its baseline, as one table. Exits with 1 if a target is missed.
//!
//!     graff-bench [GROUP...]     default: all of [`ALL`]

mod breadth;
mod bundles;
mod cluster;
mod comments;
mod latency;
mod messaging;
mod migration;
mod nginx;
mod proxy;
mod scale;
mod sync;
mod wrk;

use std::process::{Command, ExitCode};

use graff_tests::repository;

const ALL: &str = "cpu sizes threads latency migration bundles catalogue sync sync-large messaging flow-log \
    comments-sqlite comments-postgres comments-mysql comments-neo4j comments-large api commands cluster console scale";

/// One line of the table. `target` bounds the ratio if there is a baseline, and else the value.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Row {
    what: String,
    unit: String,
    graff: f64,
    baseline: Option<(String, f64)>,
    target: Option<f64>,
    more_is_better: bool,
}

impl Row {
    pub fn new(what: impl Into<String>, unit: &str, graff: f64) -> Self {
        Self {
            what: what.into(),
            unit: unit.into(),
            graff,
            baseline: None,
            target: None,
            more_is_better: false,
        }
    }

    pub fn beside(self, baseline: &str, value: f64) -> Self {
        Self { baseline: Some((baseline.into(), value)), ..self }
    }

    pub fn at_most(self, target: Option<f64>) -> Self {
        Self { target, ..self }
    }

    pub fn at_least(self, target: f64) -> Self {
        Self { target: Some(target), more_is_better: true, ..self }
    }

    fn score(&self) -> f64 {
        self.graff / self.baseline.as_ref().map_or(1.0, |(_, value)| *value)
    }

    fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| {
            if self.more_is_better { self.score() < target } else { self.score() > target }
        })
    }

    fn line(&self) -> String {
        let Self { what, unit, .. } = self;
        let amount = |value: f64| {
            format!("{value:.*} {unit}", if value < 10.0 { 2 } else { usize::from(value < 1000.0) })
        };
        let (baseline, ratio) = match &self.baseline {
            Some((name, value)) => {
                (format!("{} ({name})", amount(*value)), format!("{:.2}×", self.score()))
            }
            None => Default::default(),
        };
        let target = self.target.map_or(String::new(), |target| {
            let unit = if self.baseline.is_some() { "×".into() } else { format!(" {unit}") };
            format!(
                "{} {target}{unit}{}",
                if self.more_is_better { "≥" } else { "≤" },
                if self.is_missed() { " MISSED" } else { "" }
            )
        });
        format!("| {what} | {} | {baseline} | {ratio} | {target} |", amount(self.graff))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Starts a lab from the binaries beside this one, and runs this program again inside it.
fn in_the_lab(group: &str) -> Vec<Row> {
    let (lab, this) = (repository("tests/lab/cluster"), std::env::current_exe().unwrap());
    let installed = Command::new(repository("tests/lab/install"))
        .arg(this.parent().unwrap())
        // Fifty pods share two cores.
        .args([
            "--set",
            "pods.resources.requests.cpu=10m",
            "--set",
            "bundles.originResources.requests.cpu=10m",
        ])
        .stdout(std::io::stderr())
        .status();
    assert!(installed.unwrap().success(), "the lab cluster did not start");
    let inside = Command::new(&lab)
        .arg("exec")
        .arg(this)
        .arg(group)
        .stderr(std::io::stderr())
        .output()
        .unwrap();
    Command::new(&lab).arg("down").status().unwrap();
    serde_json::from_slice(&inside.stdout).expect("the cluster benchmarks failed")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if std::env::var_os("LAB_INSIDE").is_some() {
        let rows = match std::env::args().nth(1).as_deref() {
            Some("console") => scale::console().await,
            Some("scale") => scale::operator().await,
            _ => cluster::measure().await,
        };
        println!("{}", serde_json::json!(rows));
        return ExitCode::SUCCESS;
    }
    let mut groups: Vec<_> = std::env::args().skip(1).collect();
    if groups.is_empty() {
        groups = ALL.split_whitespace().map(String::from).collect();
    }
    let servers = nginx::Servers::start().await;
    println!("| What | Graff | Baseline | Ratio | Target |\n| --- | --- | --- | --- | --- |");
    let mut is_missed = false;
    for group in groups {
        eprintln!("measuring {group}");
        let rows = match group.as_str() {
            "cpu" => proxy::cpu(&servers).await,
            "sizes" => proxy::sizes(&servers).await,
            "threads" => proxy::threads(&servers).await,
            "latency" => latency::measure(&servers).await,
            "migration" => migration::measure(&servers).await,
            "bundles" => bundles::measure(bundles::USUAL).await,
            "catalogue" => bundles::measure(10 * bundles::USUAL).await,
            "sync" => sync::measure().await,
            "sync-large" => sync::ten_times().await,
            "messaging" => messaging::measure().await,
            "flow-log" => messaging::flow_log().await,
            "comments-sqlite" => comments::measure("sqlite", comments::USUAL).await,
            "comments-postgres" => comments::measure("postgres", comments::USUAL).await,
            "comments-mysql" => comments::measure("mysql", comments::USUAL).await,
            "comments-neo4j" => comments::measure("neo4j", comments::USUAL).await,
            "comments-large" => comments::measure("sqlite", 10 * comments::USUAL).await,
            "api" => breadth::api().await,
            "commands" => breadth::commands().await,
            "cluster" | "console" | "scale" => in_the_lab(&group),
            other => panic!("there is no group {other}"),
        };
        rows.iter().for_each(|row| println!("{}", row.line()));
        is_missed |= rows.iter().any(Row::is_missed);
    }
    ExitCode::from(u8::from(is_missed))
}
