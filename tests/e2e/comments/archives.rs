//! Graff's own archive: between stores, as a backup, and from earlier versions.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

/// Writes at least one record of every kind.
async fn fill(site: &mut Site) {
    site.edit(json!({}), json!({"moderation": {"heldWords": ["held"]}})).await;
    let [ann, bob, moderator] = ["ann", "Bø/b 😀", "mod"].map(|name| site.person(name));
    let story = ann.open().await;
    bob.follow(&story).await;
    bob.call("POST", "/user/devices", json!({"token": "phone"})).await.id();
    let first = ann.comment(&story, "one \\ \"😀\"\r\n").await;
    let [removed, deleted] =
        [bob.reply(&first, "removed").await, bob.reply(&first, "deleted").await];
    let last = ann.reply(&removed, "three").await;
    bob.notified(2).await;
    let moved = ann.get(&format!("/comments/{last}")).await["creation_date"].clone();
    until(
        "the activity",
        30,
        async || ann.get(&format!("/comments/{first}")).await["last_update_date"].clone(),
        |date| *date == moved,
    )
    .await;
    bob.comment(&story, "held").await;
    ann.edit(&first, "one, after its replies").await.expect(200);
    bob.send("DELETE", &format!("/comments/{deleted}")).await.expect(204);
    moderator.send("DELETE", &format!("/comments/{removed}")).await.expect(204);
    bob.call("POST", &format!("/comments/{last}/reports"), json!({"reason": "why"}))
        .await
        .expect(204);
    moderator.call("PUT", "/moderation/bans/ann", json!({})).await.expect(204);
}

/// What the API shows of it.
async fn shown(site: &Site) -> Value {
    let mut all = vec![
        site.person("Bø/b 😀").all("/user/notifications").await,
        site.person("mod").all("/moderation/queue").await,
    ];
    for discussion in site.reader().all("/discussions").await {
        all.push(vec![site.reader().get(&format!("/thread?id={}", text(&discussion["id"]))).await]);
    }
    json!(all)
}

#[tokio::test]
async fn an_archive_goes_through_every_store_unchanged() {
    let mut first = Site::on("sqlite", json!({})).await;
    first
        .import(exports::story(exports::conversation(1, 1, count(2500, 25_000), 0.6)))
        .await
        .unwrap();
    fill(&mut first).await;
    first.person("ann").get("/user/push-key").await;
    let (archive, expected) = (first.export().await, shown(&first).await);
    let kinds: HashSet<_> = archive.lines().map(|line| line.split('"').nth(1).unwrap()).collect();
    assert_eq!(kinds.len(), 13, "{kinds:?}");
    let mut carried = archive.clone();
    for engine in ["postgres", "neo4j", "mysql", "sqlite"] {
        let site = Site::on(engine, json!({})).await;
        site.import(&carried).await.unwrap();
        carried = site.export().await;
        assert!(
            carried == archive,
            "{engine}: {:?}",
            carried.lines().zip(archive.lines()).find(|(a, b)| a != b)
        );
        assert_eq!(shown(&site).await, expected, "{engine}");
    }
}

#[tokio::test]
async fn a_database_of_schema_1_and_an_archive_of_format_1_open_whole() {
    let mut stored = Site::on("sqlite", json!({})).await;
    stored.process.kill();
    let folder = stored.path("state/comments/default.site");
    std::fs::remove_dir_all(&folder).and_then(|()| std::fs::create_dir(&folder)).unwrap();
    let database = graff_sql::Database::sqlite(&folder.join("comments.db")).unwrap();
    sqlx::raw_sql(include_str!("schema-1.sql")).execute(database.pool()).await.unwrap();
    database.pool().close().await;
    stored.crash_and_restart().await;
    let imported = Site::on("sqlite", json!({})).await;
    imported.import(include_str!("format-1.jsonl")).await.unwrap();
    assert_eq!(shown(&stored).await, shown(&imported).await);
    for site in [stored, imported] {
        let archive: Vec<Value> =
            site.export().await.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for record in include_str!("format-1.jsonl")
            .lines()
            .skip(1)
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            // The last line counts the records, and a site adds its salt to those.
            .filter(|record| record.get("end").is_none())
        {
            // It may have gained fields.
            assert!(
                archive.iter().any(|it| graff_tests::merged(it.clone(), record.clone())
                    == graff_tests::merged(it.clone(), it.clone())),
                "{record}"
            );
        }
    }
}

contract! {
    async fn an_import_that_fails_midway_is_undone(site) {
        let source = Site::on("sqlite", json!({})).await;
        source.import(exports::story(exports::conversation(1, 1, 2500, 0.6))).await.unwrap();
        let ann = site.person("ann");
        ann.comment(&ann.open().await, "here before").await;
        let archive = source.export().await;
        let cut = site.import(&archive[..archive.len() - 30]).await.unwrap_err();
        assert!(cut.contains("cut short") && cut.contains(&format!("line {}", archive.lines().count() - 1)), "{cut}");
        let before = site.export().await;
        // It reads well, and only its last chunk can't be applied.
        let mut lines: Vec<Value> = archive.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        lines.iter_mut().rfind(|line| line["comment"].is_object()).unwrap()["comment"]["parent_id"] = "00000000-0000-0000-0000-000000000001".into();
        let said = site.import(lines.iter().map(|line| format!("{line}\n")).collect::<String>()).await.unwrap_err();
        assert!(said.contains("was undone") && said.contains("its parent is missing"), "{said}");
        assert_eq!(site.export().await, before);
        assert!(site.until_flow("import", "dev.graff.import.undo").await.contains("saga import compensated"));
    }

    async fn a_backup_taken_under_writes_restores_to_a_consistent_site(site) {
        site.import(exports::story(exports::conversation(1, 1, 3000, 0.6))).await.unwrap();
        let storage = shared("s3").await.replace("graff?", &format!("graff/{:x}?", fastrand::u64(..)));
        let backup = json!({"schedule": "*/2 * * * * *", "storage": from_secret("s3"), "keep": 2});
        site.edit(json!({"s3": storage}), json!({"backup": backup})).await;
        let (story, done, old) = (discussion_of(&site, "/story").await, AtomicBool::new(false), site.reader().get("/thread?key=/story").await);
        let write = async |writer: usize| {
            let (mut accepted, mut parent) = (Vec::new(), text(&old["items"][writer]["id"]).to_owned());
            while !done.load(Relaxed) {
                let person = site.person(&format!("user{writer}-{}", accepted.len()));
                person.follow(&story).await;
                let (kept, brief) = (person.reply(&parent, "kept").await, person.comment(&story, "brief").await);
                person.edit(&kept, "edited").await.expect(200);
                person.send("DELETE", &format!("/comments/{brief}")).await.expect(204);
                person.send("DELETE", &format!("/discussions/{story}/follow")).await.expect(204);
                accepted.push((jiff::Timestamp::now(), kept.clone()));
                parent = kept;
            }
            accepted
        };
        let watch = async {
            let mut paths = Vec::new();
            while paths.len() < 4 {
                paths.push(site.until("a backup", |it| it["status"]["backup"].is_object() && !paths.contains(&it["status"]["backup"])).await["status"]["backup"].clone());
            }
            done.store(true, Relaxed);
            paths
        };
        let (accepted, mut backups) = tokio::join!(join_all((0..3).map(write)), watch);
        site.edit(json!({}), json!({"backup": {"schedule": "0 3 1 1 *", "keep": 100}})).await;
        let restore = async |path: &Value| {
            let spec = json!({"restoreFrom": {"storage": from_secret("s3"), "path": path}});
            Site::spawn(json!({"s3": storage}), spec, std::process::Command::new(graff_tests::binary("graff"))).await
        };
        assert!(restore(&backups[0]["path"]).await.until_health("Stalled", "RestoreFailed").await.contains("not found"), "only two are kept");

        let last = backups.pop().unwrap();
        let restored = restore(&last["path"]).await;
        restored.until_health("Ready", "Serving").await;
        let bucket = graff_bundles::storage::Storage::bucket(&storage).unwrap().into_parts();
        let packed = object_store::ObjectStoreExt::get(&bucket.0, &format!("{}/{}", bucket.1, text(&last["path"])).into()).await.unwrap().bytes().await.unwrap();
        let ids = consistent(&std::io::read_to_string(flate2::read::MultiGzDecoder::new(&packed[..])).unwrap());
        assert_eq!(consistent(&restored.export().await), ids);
        let earlier: Vec<_> = accepted.concat().into_iter().filter(|(at, _)| *at < time(&last["lastSuccessTime"])).collect();
        assert!(!earlier.is_empty() && earlier.iter().all(|(_, id)| ids.contains(id)));
        restore(&Value::Null).await.until_health("Ready", "Serving").await;
    }
}

/// Checks that each record names only those before it, and gives all ids.
fn consistent(archive: &str) -> HashSet<String> {
    let mut ids = HashSet::new();
    for line in archive.lines() {
        let (kind, record) = serde_json::from_str::<HashMap<String, Value>>(line)
            .unwrap()
            .into_iter()
            .next()
            .unwrap();
        for field in ["discussion_id", "parent_id", "author_id", "user_id", "comment_id"]
            .into_iter()
            .filter(|_| kind != "audit_entry")
        {
            assert!(record[field].as_str().is_none_or(|id| ids.contains(id)), "{line}");
        }
        ids.extend(record["id"].as_str().map(String::from));
    }
    ids
}
