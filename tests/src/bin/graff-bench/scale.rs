//! The operator and the console with a thousand resources, in the lab cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, stream};
use graff_tests::bundles::app::{App, Protocol};
use graff_tests::bundles::artifacts::{Artifacts, zip};
use graff_tests::client::Client;
use graff_tests::cluster::{NODE, SYSTEM, Site, pod_address, run, service};
use graff_tests::comments::{self, SECRET};
use graff_tests::console::Console;
use graff_tests::local::{health, resource, secret};
use graff_tests::merged;
use graff_tests::run::{cpu_seconds, memory};
use graff_tests::wait::{seconds, until};
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Row, median};

const KINDS: [&str; 3] = ["BundleRelease", "GraffSwitch", "CommentCluster"];
const REST_MINUTES: u32 = 30;

type Name = (&'static str, String);

/// Many resources in one namespace.
struct Fleet {
    site: Site,
    specs: Vec<(Name, Value)>,
    /// The generation that each was last applied with, and the latest that it was seen Ready with.
    applied: Mutex<HashMap<Name, i64>>,
    ready: Arc<Mutex<HashMap<Name, i64>>>,
    _watches: JoinSet<()>,
    _artifacts: Artifacts,
}

impl Fleet {
    /// Nothing is applied yet. Each release has an artifact of its own.
    async fn new([releases, switches, sites]: [usize; 3]) -> Self {
        let (site, artifacts) = (Site::new("scale").await, Artifacts::start(NODE).await);
        site.put(secret("site", json!({"token": SECRET}))).await;
        let release = |n: usize| {
            let app = App::new(
                [Protocol::Expo, Protocol::CodePush, Protocol::Package][n % 3],
                &format!("app-{n}"),
            );
            let artifact = artifacts.put(zip(&app.files(&app.name)));
            ((KINDS[0], app.name.clone()), merged(app.spec(), json!({"artifact": artifact})))
        };
        let switch =
            json!({"legacy": service("legacy"), "candidate": service("legacy"), "mode": "Auto"});
        let specs = (0..switches)
            .map(|n| ((KINDS[1], format!("switch-{n}")), switch.clone()))
            .chain(
                (0..sites).map(|n| ((KINDS[2], format!("site-{n}")), comments::spec(&json!({})))),
            )
            .chain((0..releases).map(release))
            .collect();
        let (ready, mut watches) = (Arc::<Mutex<HashMap<_, _>>>::default(), JoinSet::new());
        for kind in KINDS {
            let (ready, changes) = (ready.clone(), watcher(site.api(kind), Default::default()));
            watches.spawn(changes.default_backoff().applied_objects().for_each(move |object| {
                let object = json!(object.ok());
                if let Some(name) = object["metadata"]["name"].as_str() {
                    let generation = object["metadata"]["generation"]
                        .as_i64()
                        .filter(|_| health(&object).0 == "Ready");
                    ready.lock().insert((kind, name.to_owned()), generation.unwrap_or(0));
                }
                std::future::ready(())
            }));
        }
        Self {
            site,
            specs,
            applied: Mutex::default(),
            ready,
            _watches: watches,
            _artifacts: artifacts,
        }
    }

    /// Each `edition` is another spec, and none replaces a pod or an artifact.
    async fn apply(&self, ((kind, name), spec): &(Name, Value), edition: u32) {
        let change = match *kind {
            "BundleRelease" => {
                json!({"rollout": {"gate": {"minDuration": format!("{}s", 600 + edition)}}})
            }
            "GraffSwitch" => json!({"compare": {"deadline": format!("{}ms", 100 + edition)}}),
            _ => json!({"rateLimit": {"writesPerMinute": 100 + edition}}),
        };
        let whole = Patch::Apply(resource(kind, name, merged(spec.clone(), change)));
        let applied =
            self.site.api(kind).patch(name, &PatchParams::apply("bench"), &whole).await.unwrap();
        self.applied.lock().insert((kind, name.clone()), applied.metadata.generation.unwrap());
    }

    async fn apply_all(&self, edition: u32) {
        stream::iter(&self.specs).for_each_concurrent(4, |it| self.apply(it, edition)).await;
    }

    /// The seconds from `began` until all are Ready as they were applied.
    async fn settled(&self, began: Instant) -> f64 {
        let unsettled = || {
            let (applied, ready) = (self.applied.lock(), self.ready.lock());
            applied.iter().filter(|(name, generation)| ready.get(name) != Some(generation)).count()
        };
        while unsettled() > 0 {
            assert!(began.elapsed().as_secs() < 600, "{} never settled", unsettled());
            seconds(0.01).await;
        }
        began.elapsed().as_secs_f64()
    }
}

pub async fn console() -> Vec<Row> {
    let fleet = Fleet::new([999, 0, 0]).await;
    fleet.apply_all(0).await;
    fleet.settled(Instant::now()).await;
    seconds(10.0).await;
    let began = Instant::now();
    let console = Console::start(&[]);
    let listed: Value = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(format!("http://{}/api/resources", console.address))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let start = began.elapsed().as_secs_f64();
    assert_eq!(listed["rows"].as_array().unwrap().len(), 1000);
    let times: Vec<f64> =
        serde_json::from_str(&console.play("timed", json!({"count": 1000})).await).unwrap();
    vec![
        Row::new(
            "The console's overview opens with 1,000 resources, worst of 5",
            "s",
            times.into_iter().fold(0.0, f64::max) / 1000.0,
        )
        .at_most(Some(1.0)),
        Row::new("From the start of `graff console` until it has them", "s", start),
        Row::new("Its peak memory", "MiB", console.process.peak_memory()),
    ]
}

/// Inside the lab's PID namespace, these are the lab's own processes and no others.
async fn operators() -> Vec<u32> {
    let found = run("pgrep", &["-f", "^graff operator"], "").await.unwrap_or_default();
    found.lines().map(|pid| pid.parse().unwrap()).collect()
}

/// How many writes the API server has been sent, of the kinds that the operator writes, without its Lease.
async fn writes() -> f64 {
    let kinds = "configmaps deployments events ingresses persistentvolumeclaims poddisruptionbudgets secrets services";
    let is_ours = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && ["APPLY", "DELETE", "PATCH", "POST", "PUT"]
                .iter()
                .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
            && (line.contains("group=\"graff.dev\"")
                || kinds.split(' ').any(|it| line.contains(&format!("resource=\"{it}\""))))
    };
    let all = run("kubectl", &["get", "--raw", "/metrics"], "").await.unwrap();
    all.lines()
        .filter(is_ours)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

async fn scale_operator(replicas: usize) {
    run(
        "kubectl",
        &["-n", SYSTEM, "scale", "deployment/graff", &format!("--replicas={replicas}")],
        "",
    )
    .await
    .unwrap();
    until(
        "the operator's pods",
        120,
        async || operators().await.len(),
        |running| *running == replicas,
    )
    .await;
}

fn told(row: Row) -> Row {
    eprintln!("{}", row.line());
    row
}

pub async fn operator() -> Vec<Row> {
    let fleet = Fleet::new([1000, 20, 5]).await;
    let began = Instant::now();
    fleet.apply_all(0).await;
    let mut rows =
        vec![told(Row::new("Applying 1,025 resources", "s", began.elapsed().as_secs_f64()))];
    let first = fleet.settled(began).await;
    rows.push(told(
        Row::new("All are Ready, from the start of that", "s", first).at_most(Some(60.0)),
    ));
    let peak =
        async || operators().await.into_iter().map(|pid| memory(pid, "VmHWM")).fold(0.0, f64::max);
    let first_peak = peak().await;

    scale_operator(0).await;
    fleet.apply_all(1).await;
    scale_operator(1).await;
    let again = fleet.settled(Instant::now()).await;
    rows.push(told(
        Row::new("All were edited while it was down, and are Ready after its start", "s", again)
            .at_most(Some(10.0)),
    ));

    seconds(15.0).await;
    let mut reaction = 0_f64;
    for edition in 2..9 {
        for kind in KINDS {
            let ours: Vec<_> = fleet.specs.iter().filter(|((it, _), _)| *it == kind).collect();
            let began = Instant::now();
            fleet.apply(fastrand::choice(ours).unwrap(), edition).await;
            reaction = reaction.max(fleet.settled(began).await);
            seconds(fastrand::f64()).await;
        }
    }
    rows.push(told(
        Row::new("One edit is in force and in status, worst of 21", "s", reaction)
            .at_most(Some(1.0)),
    ));

    seconds(30.0).await;
    let leader = operators().await[0];
    let pods = run("kubectl", &["-n", SYSTEM, "get", "pods", "-o=json"], "").await.unwrap();
    let metrics = pod_address(&serde_json::from_str::<Value>(&pods).unwrap()["items"][0], 9090);
    let (began, cpu, written, mut own) =
        (Instant::now(), cpu_seconds(leader), writes().await, Vec::new());
    let share = || 100.0 * (cpu_seconds(leader) - cpu) / began.elapsed().as_secs_f64();
    for minute in 1..=REST_MINUTES {
        for _ in 0..2 {
            seconds(30.0).await;
            assert!(Client::new(metrics).get("/metrics").await.text().contains("app-999"));
        }
        // The kernel may drop the binary's pages meanwhile, which would hide a leak.
        own.push(memory(leader, "RssAnon"));
        eprintln!(
            "at rest for {minute} min: {:.1} MiB, {:.2}% of a core",
            memory(leader, "VmRSS"),
            share()
        );
    }
    let [early, late] =
        [own.first_chunk::<5>(), own.last_chunk()].map(|it| median(it.unwrap().into()));
    rows.extend([
        Row::new("The operator's CPU over 30 minutes at rest", "% of a core", share())
            .at_most(Some(2.0)),
        Row::new("Its writes in that time", "writes", writes().await - written).at_most(Some(0.0)),
        Row::new("Its own memory in the last five minutes", "MiB", late)
            .beside("the first five", early)
            .at_most(Some(1.05)),
        Row::new("Its peak memory, over all of this", "MiB", peak().await.max(first_peak))
            .at_most(Some(64.0)),
    ]);
    rows
}
