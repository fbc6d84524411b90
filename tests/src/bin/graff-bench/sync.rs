//! The sync's copy, its lag and its memory. MongoDB, MySQL and the contestant share both cores.

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use futures::future::join_all;
use graff_runtime::admin::Credentials;
use graff_sync::config::{Config, Order, Scope};
use graff_tests::run::Process;
use graff_tests::service::Service;
use graff_tests::sync::Pair;
use graff_tests::wait::{seconds, until};
use graff_tests::{binary, free_address};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{DateTime, Document, doc};
use sqlx::AssertSqlSafe;
use tempfile::TempDir;

use crate::Row;

const DOCUMENTS: u32 = 400_000;
const COLUMNS: &str = "mongoid, mongoid_type, name, version, size, ratio, active, createdAt, owner, tags, manifest, description";
/// The lab's MySQL is set up to be small.
const MYSQL: [(&str, &str); 1] = [(
    "options",
    "--innodb-buffer-pool-size=1G --innodb-redo-log-capacity=512M --innodb-log-buffer-size=64M",
)];

/// About 2 KB, of which a third is nested.
fn document(n: u32) -> Document {
    let mut random = fastrand::Rng::with_seed(n.into());
    let mut word =
        |length| std::iter::repeat_with(|| random.alphanumeric()).take(length).collect::<String>();
    let files: Vec<_> =
        (0..8).map(|size| doc! {"path": word(24), "hash": word(24), "size": size * 1000}).collect();
    doc! {
        "_id": ObjectId::from_parts(1_700_000_000 + n, [0; 5], [0; 3]), "name": word(20), "version": word(5), "size": n, "ratio": f64::from(n) / 7.0,
        "active": n.is_multiple_of(3), "createdAt": DateTime::from_millis(1_700_000_000_000 + i64::from(n)), "owner": ObjectId::new(),
        "tags": [word(6), word(6), word(6)], "manifest": {"files": files}, "description": word(1100),
    }
}

/// As a script would write it. No text here needs escaping.
fn row(document: &Document) -> String {
    let (text, id) =
        (|field| document.get_str(field).unwrap(), |field| document.get_object_id(field).unwrap());
    let json = |field| serde_json::to_string(document.get(field).unwrap()).unwrap();
    let time = document
        .get_datetime("createdAt")
        .unwrap()
        .try_to_rfc3339_string()
        .unwrap()
        .replace('Z', "");
    let [size, ratio, active, tags, manifest] =
        ["size", "ratio", "active", "tags", "manifest"].map(json);
    format!(
        "('{}','objectId','{}','{}',{size},{ratio},{active},'{time}','{}','{tags}','{manifest}','{}')",
        id("_id"),
        text("name"),
        text("version"),
        id("owner"),
        text("description")
    )
}

fn insert(documents: &[Document]) -> String {
    format!(
        "INSERT INTO baseline ({COLUMNS}) VALUES {}",
        documents.iter().map(row).collect::<Vec<_>>().join(",")
    )
}

async fn execute(pair: &Pair, statement: String) {
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&pair.target).await.unwrap();
}

async fn servers(documents: u32) -> (Pair, [Service; 2]) {
    let host = Ipv4Addr::LOCALHOST.into();
    let (mongo, mysql) = tokio::join!(
        Service::start("mongodb", host, &[("options", "--replSet rs0 --oplogSize 200")]),
        Service::start("mysql", host, &MYSQL)
    );
    let pair = Pair::on(mongo.address, mysql.address).await;
    for start in (0..documents).step_by(5000) {
        pair.insert("bundles", (start..start + 5000).map(document)).await;
    }
    (pair, [mongo, mysql])
}

/// `graff serve sync` on an empty target, as in its pod. Returns it with the seconds of its copy and of its verification.
async fn copy(pair: &Pair) -> (Process, TempDir, [f64; 2]) {
    // With the baseline's table go its unwritten pages, which the copy would otherwise pay for.
    execute(
        pair,
        "DROP TABLE IF EXISTS baseline, bundles, graff_sync, graff_sync_tables, graff_sync_ranges"
            .into(),
    )
    .await;
    let folder = TempDir::new().unwrap();
    Credentials::generate()
        .entries()
        .into_iter()
        .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let config = Config {
        format: Default::default(),
        revision: 1,
        scope: Scope { others: true, ..Scope::default() },
        documents_per_second: None,
        parallel: 4,
        verify_every: Duration::from_secs(3600),
        verify: String::new(),
        check: 0,
        retry: String::new(),
        order: Order::Follow,
        abandoned: 0,
    };
    std::fs::write(folder.path().join("config.json"), serde_json::to_vec(&config).unwrap())
        .unwrap();
    let mut command = Command::new(binary("graff"));
    command.args([
        "serve",
        "sync",
        "--credentials",
        ".",
        "--config",
        "config.json",
        "--listen",
        &free_address(Ipv4Addr::LOCALHOST.into()).to_string(),
    ]);
    command
        .envs([("GRAFF_SOURCE", &pair.source_url), ("GRAFF_TARGET", &pair.target_url)])
        .current_dir(folder.path());
    let (started, process) =
        (Instant::now(), Process(command.stderr(Stdio::null()).spawn().unwrap()));
    let mut ends = [0.0; 2];
    for (end, (table, mark)) in ends.iter_mut().zip([
        ("graff_sync_tables", r#""stage":"Followed""#),
        ("graff_sync", r#""verified":["bundles"]"#),
    ]) {
        let record = async || pair.sql(&format!("SELECT document FROM {table}")).await;
        let record = until(mark, 3600, record, |record| record.contains(mark)).await;
        assert!(!record.contains(r#""ids":[""#), "the copy needed a repair: {record}");
        *end = started.elapsed().as_secs_f64();
    }
    (process, folder, [ends[0], ends[1] - ends[0]])
}

/// The rows that are ready as statements of 500, over four connections.
async fn load(pair: &Pair) -> f64 {
    execute(pair, "CREATE TABLE baseline LIKE bundles".into()).await;
    let statements = |part: u32| {
        (part * DOCUMENTS / 4..(part + 1) * DOCUMENTS / 4)
            .step_by(500)
            .map(|start| insert(&(start..start + 500).map(document).collect::<Vec<_>>()))
    };
    let (parts, started): (Vec<Vec<_>>, _) =
        ((0..4).map(|part| statements(part).collect()).collect(), Instant::now());
    join_all(parts.into_iter().map(async |part| {
        for statement in part {
            execute(pair, statement).await;
        }
    }))
    .await;
    started.elapsed().as_secs_f64()
}

/// Every twentieth of its batches is timed. A batch costs by its offset, so they stand for the others.
async fn skip_and_limit(pair: &Pair) -> f64 {
    execute(pair, "TRUNCATE baseline".into()).await;
    let (bundles, started) = (pair.collection("bundles"), Instant::now());
    for offset in (1000..u64::from(DOCUMENTS)).step_by(2000) {
        let batch: Vec<_> = bundles
            .find(doc! {})
            .skip(offset)
            .limit(100)
            .await
            .unwrap()
            .try_collect()
            .await
            .unwrap();
        execute(pair, insert(&batch)).await;
    }
    started.elapsed().as_secs_f64() * 20.0
}

/// From the acknowledgement of one write in ten until its row can be read, over 20 seconds.
async fn lag(pair: &Pair) -> f64 {
    let (bundles, mut ticks, mut writes) = (
        pair.collection("bundles"),
        tokio::time::interval(Duration::from_millis(1)),
        tokio::task::JoinSet::new(),
    );
    let started = Instant::now();
    for n in 0..20_000_u32 {
        ticks.tick().await;
        let (bundles, pair, id) = (
            bundles.clone(),
            pair.clone(),
            ObjectId::from_parts(1_700_000_000 + n * 19, [0; 5], [0; 3]),
        );
        writes.spawn(async move {
            bundles.update_one(doc! {"_id": id}, doc! {"$set": {"size": -1}}).await.unwrap();
            let written = Instant::now();
            n.is_multiple_of(10).then_some(())?;
            while pair.sql(&format!("SELECT size FROM bundles WHERE mongoid = '{id}'")).await
                != "-1"
            {
                assert!(written.elapsed().as_secs() < 60, "the write never came");
                seconds(0.025).await;
            }
            Some(written.elapsed().as_secs_f64())
        });
    }
    let mut lags: Vec<_> = writes.join_all().await.into_iter().flatten().collect();
    lags.sort_by(f64::total_cmp);
    assert!(
        started.elapsed().as_secs_f64() < 21.0 + lags[lags.len() - 1],
        "the writes did not keep their rate"
    );
    lags[lags.len() * 99 / 100]
}

pub async fn measure() -> Vec<Row> {
    let ((pair, _servers), mut rounds, mut worker) = (servers(DOCUMENTS).await, Vec::new(), None);
    for _ in 0..3 {
        drop(worker.take());
        let (process, folder, [copying, verifying]) = copy(&pair).await;
        rounds.push(
            [copying, load(&pair).await, verifying].map(|seconds| f64::from(DOCUMENTS) / seconds),
        );
        worker = Some((process, folder));
    }
    rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    let ([copied, loaded, verified], skipped) =
        (rounds[1], f64::from(DOCUMENTS) / skip_and_limit(&pair).await);
    let copy = || Row::new("Copy of 400,000 documents", "/s", copied);
    vec![
        copy().beside("skip and limit", skipped).at_least(5.0),
        copy().beside("rows made beforehand", loaded).at_least(0.7),
        Row::new("Verification of 400,000 documents", "/s", verified),
        Row::new("Lag at 1,000 writes/s, p99", "s", lag(&pair).await).at_most(Some(1.0)),
        Row::new(
            "Peak memory of the worker, 400,000 documents",
            "MiB",
            worker.unwrap().0.peak_memory(),
        )
        .at_most(Some(128.0)),
    ]
}

pub async fn ten_times() -> Vec<Row> {
    let (pair, _servers) = servers(10 * DOCUMENTS).await;
    let (worker, _folder, [copying, _]) = copy(&pair).await;
    vec![
        Row::new("Copy of 4,000,000 documents", "/s", f64::from(10 * DOCUMENTS) / copying),
        Row::new("Peak memory of the worker, 4,000,000 documents", "MiB", worker.peak_memory())
            .at_most(Some(128.0)),
    ]
}
