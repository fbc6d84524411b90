//! The folder of a `graff run`, with an origin's database, notes and blobs, and a site's database.
//!
//! Each fixture has `app.yaml` and `state`. Its switch has compared three requests, of which one differed. Its Expo app
//! has A, and B after one promotion, which two devices run. Its site has one comment. The artifacts are gone.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use graff_tests::bundles::app::{App, Device, Protocol};
use graff_tests::bundles::standing;
use graff_tests::client::Client;
use graff_tests::comments::{each, reader};
use graff_tests::local::{health, route};
use graff_tests::run::Run;

use super::*;

const ORIGIN: &str = "state/bundles/default.bundles/bundles.db";
const SITE: &str = "state/comments/default.site/comments.db";

fn unpack(name: &str) -> TempDir {
    let (folder, packed) = (TempDir::new().unwrap(), fixture(name));
    tar::Archive::new(flate2::read::GzDecoder::new(&packed[..])).unpack(&folder).unwrap();
    folder
}

/// On a copy of `folder`, once all three services have stored their new addresses.
async fn start(folder: &TempDir) -> Run {
    let mut command = Command::new("sh");
    command.args(["-c", r#"cp -R "$0"/. . && exec "$@""#]).arg(folder.path()).arg(binary("graff"));
    let run = Run::start(&[], command, &[]).await;
    for (name, file) in [("app", "switches"), ("bundles", "servers"), ("site", "sites")] {
        let file = format!("state/{file}/default.{name}.json");
        let annotations = |path: PathBuf| {
            let stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
            stored["metadata"]["annotations"].clone()
        };
        let before = annotations(folder.path().join(&file));
        until(name, 60, async || annotations(run.path(&file)), |now| *now != before).await;
    }
    run
}

async fn address(run: &Run, name: &str) -> std::net::SocketAddr {
    let annotations = run.get(name).await["metadata"]["annotations"].take();
    annotations["graff.dev/listen"].as_str().unwrap().parse().unwrap()
}

async fn until_said(run: &Run, name: &str, text: &str) {
    until(text, 60, async || run.get(name).await, |it| health(it).2.contains(text)).await;
}

async fn execute(database: &Path, statement: String) {
    let database = graff_sql::Database::sqlite(database).unwrap();
    let done = sqlx::raw_sql(sqlx::AssertSqlSafe(statement)).execute(database.pool()).await;
    assert!(done.unwrap().rows_affected() > 0);
    database.pool().close().await;
}

/// Each file below `path` with its bytes. An open SQLite database has two more, which say nothing while its log is empty.
fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in std::fs::read_dir(path).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            all.extend(
                contents(&entry.path()).into_iter().map(|(it, bytes)| (name.join(it), bytes)),
            );
        } else if name.extension().is_none_or(|it| it != "db-shm") {
            all.insert(name, std::fs::read(entry.path()).unwrap());
        }
    }
    all.retain(|_, bytes| !bytes.is_empty());
    all
}

/// What a `graff` that must fail in `folder` says.
async fn refusal(folder: &TempDir, args: &[&str]) -> String {
    let mut command = tokio::process::Command::new(binary("graff"));
    command.args(args).args(["--state-dir", "state"]).current_dir(folder).kill_on_drop(true);
    let output = tokio::time::timeout(std::time::Duration::from_secs(60), command.output());
    let output = output.await.unwrap().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

const RUN: [&str; 4] = ["run", "app.yaml", "--listen", "127.0.0.1:0"];

async fn goes_on(fixture: &str) {
    let run = start(&unpack(fixture)).await;
    let switch = run.get("app").await;
    let counts = route(&switch, "default");
    assert_eq!(json!([counts["compared"], counts["mismatched"]]), json!([3, 1]));

    let site = reader(address(&run, "site").await);
    let thread = site.get("/thread?key=/story").await;
    assert_eq!(each(thread["items"].as_array().unwrap(), "content"), json!(["kept"]));

    let (app, edge) = (App::new(Protocol::Expo, "expo"), address(&run, "bundles").await);
    let codes = async || {
        let (mut client, mut codes) = (Client::new(edge), BTreeMap::<String, u32>::new());
        for device in (0..40).map(Device::number) {
            if let Ok(Some(offer)) = app.check(&mut client, &device).await {
                *codes.entry(app.code(&mut client, &offer).await.unwrap()).or_default() += 1;
            }
        }
        json!(codes)
    };
    until("both releases", 60, codes, |it| it["A"].is_number() && it["B"].is_number()).await;
    let promoted = run.graff(&["promote", "bundlerelease/expo"]).await;
    assert!(promoted.status.success(), "{promoted:?}");
    let release = until(
        "the next step",
        60,
        async || run.get("expo").await,
        |it| !matches!(standing(it).1, 0 | 50),
    )
    .await;
    assert_eq!((standing(&release).1, &release["status"]["devices"]["running"]), (80, &json!(2)));
    assert_eq!(std::fs::read(run.path("state/format.json")).unwrap(), b"1");
}

#[tokio::test]
async fn one_of_format_1_goes_on_where_it_was() {
    goes_on("state-1.tar.gz").await;
}

#[tokio::test]
async fn one_that_records_no_format_goes_on_where_it_was() {
    goes_on("state-unnumbered.tar.gz").await;
}

#[tokio::test]
async fn a_newer_one_is_refused_by_the_runner_and_by_commands() {
    let folder = unpack("state-1.tar.gz");
    std::fs::write(folder.path().join("state/format.json"), "2").unwrap();
    let before = contents(folder.path());
    for args in [&RUN[..], &["status"], &["abort", "bundlerelease/expo"]] {
        let said = refusal(&folder, args).await;
        assert!(said.contains("format.json") && said.contains(NEWER), "{said}");
    }
    assert!(contents(folder.path()) == before);
}

#[tokio::test]
async fn a_switch_with_a_newer_ledger_is_refused() {
    let folder = unpack("state-1.tar.gz");
    let file = folder.path().join("state/switches/default.app.json");
    let later =
        std::fs::read_to_string(&file).unwrap().replace(r#""ledger":"1:"#, r#""ledger":"2:"#);
    std::fs::write(&file, &later).unwrap();
    let said = refusal(&folder, &RUN).await;
    assert!(said.contains("status.ledger has format 2"), "{said}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), later);
}

#[tokio::test]
async fn a_newer_database_is_refused() {
    for (schema, file, owner) in
        [("bundles", ORIGIN, "bundles"), ("comments", SITE, "site"), ("messaging", SITE, "site")]
    {
        let folder = unpack("state-1.tar.gz");
        let later = format!("INSERT INTO graff_schemas VALUES ('{schema}', 99, 99)");
        execute(&folder.path().join(file), later).await;
        let mut run = start(&folder).await;
        let refusal = format!("a later Graff wrote this database: it takes {schema} schema 99");
        until_said(&run, owner, &refusal).await;
        run.process.kill();
        let [before, after] = [folder.path().join(file), run.path(file)];
        assert!(
            contents(before.parent().unwrap()) == contents(after.parent().unwrap()),
            "{schema}"
        );
    }
}

#[tokio::test]
async fn a_release_with_newer_notes_stays_at_its_step() {
    let folder = unpack("state-1.tar.gz");
    let later = r#"UPDATE bundle_shelves SET document = CAST(REPLACE(CAST(document AS TEXT), '"format":1', '"format":2') AS BLOB)"#;
    execute(&folder.path().join(ORIGIN), later.into()).await;
    let mut run = start(&folder).await;
    until_said(&run, "expo", NEWER).await;
    assert_eq!(health(&run.get("expo").await).1, "LedgerUnreadable");
    run.process.kill();
    let notes = async |path: PathBuf| {
        let database = graff_sql::Database::sqlite(&path).unwrap();
        let select = sqlx::query_scalar("SELECT document FROM bundle_shelves");
        let shelf: Vec<u8> = select.fetch_one(database.pool()).await.unwrap();
        let shelf: Value = serde_json::from_slice(&shelf).unwrap();
        let releases = shelf["releases"].as_array().unwrap();
        json!([
            shelf["lines"]["default/expo"]["notes"],
            each(releases, "notes"),
            each(releases, "offer")
        ])
    };
    assert_eq!(notes(run.path(ORIGIN)).await, notes(folder.path().join(ORIGIN)).await);
}
