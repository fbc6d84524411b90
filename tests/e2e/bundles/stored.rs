//! What an earlier version has stored opens whole.

use std::collections::BTreeMap;

use super::*;

/// An origin's database at schema 1, after A, then B at 50% with reports and an abort, in each protocol.
const SCHEMA_1: &str = include_str!("schema-1.sql");

#[tokio::test]
async fn a_database_of_schema_1_keeps_its_labels_verdicts_and_counts() {
    let mut server = Server::start(Stack::Files).await;
    server.run.process.kill();
    let folder = server.run.path(&format!("state/bundles/default.{}", server.name));
    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::create_dir(&folder).unwrap();
    let database = graff_sql::Database::sqlite(&folder.join("bundles.db")).unwrap();
    for statement in
        SCHEMA_1.replace("default/bundles", &format!("default/{}", server.name)).leak().lines()
    {
        database.query(statement).execute(database.pool()).await.unwrap();
    }
    database.pool().close().await;
    for app in App::all() {
        let artifact = server.artifacts.put(zip(&app.files("B")));
        server.draft(&app, json!({"artifact": artifact}));
    }
    server.save();
    server.run.crash_and_restart().await;
    for app in App::all() {
        let release = server.until_at(&app, "RolledBack", 0).await;
        assert_eq!((health(&release).1, &devices(&release)["running"]), ("Aborted", &json!(3)));
        let offer = server.check(&app, &Device::number(1)).await.unwrap();
        assert!(app.protocol == Protocol::Expo || offer.name.ends_with('3'), "{offer:?}");
    }
}

/// The fields of a catalogue's hash, with A in each protocol.
#[tokio::test]
async fn an_edge_serves_a_catalogue_of_version_1_from_redis() {
    let mut server = Server::start(Stack::Postgres).await;
    server.run.process.kill();
    let fixture = std::fs::read(graff_tests::repository("tests/e2e/bundles/catalogue-1.json"));
    let fields: BTreeMap<String, Value> = serde_json::from_slice(&fixture.unwrap()).unwrap();
    let fields: Vec<_> = fields.iter().map(|(name, it)| (name, it.to_string())).collect();
    let url = server.documents["Secret/stores"]["stringData"]["redis"].as_str().unwrap();
    let redis = redis::Client::open(url).unwrap().get_multiplexed_async_connection().await;
    let key = format!("graff:bundles:v1:default/{}:catalogue", server.name);
    redis::Cmd::hset_multiple(key, &fields).exec_async(&mut redis.unwrap()).await.unwrap();
    let edge = server.edge(Command::new(binary("graff"))).await.until_ready().await;
    for app in App::all() {
        let offer = app.check(&mut Client::new(edge.address), &Device::number(1)).await.unwrap();
        assert!(offer.is_some_and(|it| it.url.contains("/blobs/")), "{app:?}");
    }
}
