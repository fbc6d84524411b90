//! A site and its messages in Neo4j: an earlier version's open whole, and a later one's are left alone.

use graff_graph::Value as Property;
use graff_tests::comments::cypher;

use super::*;

fn as_json(property: &Property) -> Value {
    match property {
        Property::Int(it) => json!(it),
        Property::Text(it) => json!(it),
        Property::Bytes(it) => json!({"bytes": str::from_utf8(it).unwrap()}),
        Property::List(all) => all.iter().map(as_json).collect(),
        Property::Map(all) => {
            all.iter().map(|(name, it)| (name.to_string(), as_json(it))).collect()
        }
        other => panic!("{other:?} is never stored"),
    }
}

fn as_property(value: &Value) -> Property {
    match value {
        Value::String(it) => it.into(),
        Value::Object(_) if value["bytes"].is_string() => text(&value["bytes"]).as_bytes().into(),
        Value::Object(all) => Property::Map(
            all.iter().map(|(name, it)| (name.clone().into(), as_property(it))).collect(),
        ),
        number => number.as_i64().unwrap().into(),
    }
}

/// A line for each node, with its label and properties, and then for each relationship, with its two ends as well.
async fn dump(url: &str) -> String {
    let mut all = String::new();
    for statement in [
        "MATCH (n) RETURN labels(n)[0], properties(n)",
        "MATCH (a)-[r]->(b) RETURN type(r), properties(r), labels(a)[0], a.id, labels(b)[0], b.id",
    ] {
        let rows = cypher(url, statement).await.into_iter();
        let mut lines: Vec<_> =
            rows.map(|it| format!("{}\n", as_json(&Property::List(it.0)))).collect();
        lines.sort();
        all.extend(lines);
    }
    all
}

/// A site that does not run, on schema 1. Its outbox has a moderator's reply to Bob, who follows the discussion.
/// Bob's own comment is in a saga that waits for the outside check.
async fn stored_site() -> (Site, String) {
    // Its start makes the indexes.
    let mut site = Site::on("neo4j", json!({})).await;
    site.process.kill();
    let url = text(&site.entries["database"]).to_owned();
    cypher(&url, "MATCH (n) DETACH DELETE n").await;
    let mut session = graff_graph::Database::new(&url).unwrap().begin().await.unwrap();
    let fixture = graff_tests::repository("tests/e2e/comments/graph-1.jsonl");
    for line in std::fs::read_to_string(fixture).unwrap().lines() {
        let line: Vec<Value> = serde_json::from_str(line).unwrap();
        let (label, it) = (text(&line[0]), as_property(&line[1]));
        let create = match &line[2..] {
            [from, a, to, b] => format!(
                "MATCH (a:{} {{id: {a}}}) MATCH (b:{} {{id: {b}}}) CREATE (a)-[n:{label}]->(b) SET n = $it",
                text(from),
                text(to)
            ),
            _ => format!("CREATE (n:{label}) SET n = $it"),
        };
        session.run(&create, graff_graph::params!(it: it)).await.unwrap();
    }
    session.commit().await.unwrap();
    (site, url)
}

#[tokio::test]
async fn a_graph_of_schema_1_goes_on_with_its_outbox_and_its_saga() {
    let (mut site, _) = stored_site().await;
    site.crash_and_restart().await;
    let [ann, bob, moderator] = ["ann", "bob", "mod"].map(|name| site.person(name));
    let thread = site.reader().get("/thread?key=/story").await;
    let items = thread["items"].as_array().unwrap();
    assert_eq!(each(items, "content"), json!(["one \\ \"😀\"", "two", "unsent"]));
    assert_eq!(each(items, "author_name"), json!(["ANN", "BOB", "MOD"]));
    assert_eq!(each(&ann.notified(1).await, "excerpt"), json!(["two"]));
    assert_eq!(each(&bob.notified(2).await, "excerpt"), json!(["one \\ \"😀\"", "unsent"]));
    assert_eq!(each(&bob.all("/user/devices").await, "token"), json!(["phone"]));
    let moved = async || ann.get(&format!("/comments/{}", text(&items[0]["id"]))).await;
    until("the activity", 60, moved, |it| it["last_update_date"] == items[2]["creation_date"])
        .await;
    let queue = async || json!(moderator.all("/moderation/queue").await);
    let case = until("the saga's end", 60, queue, |it| !it[0].is_null()).await[0].take();
    assert_eq!(case["reason"], "the outside check did not answer");
    site.until_flow(text(&case["comment"]["id"]), "saga check a comment completed").await;
}

#[tokio::test]
async fn a_newer_graph_is_refused_and_gets_no_write() {
    let (mut site, url) = stored_site().await;
    for schema in ["messaging", "comments"] {
        let later = format!("(n:GraffSchema {{name: '{schema}', version: 99, oldest_reader: 99}})");
        cypher(&url, &format!("CREATE {later}")).await;
        let (before, refusal) = (dump(&url).await, format!("it takes {schema} schema 99"));
        site.crash_and_restart().await;
        site.until(&refusal, |it| graff_tests::local::health(it).2.contains(&refusal)).await;
        site.process.kill();
        let after = dump(&url).await;
        cypher(&url, &format!("MATCH {later} DELETE n")).await;
        assert_eq!(after, before);
    }
}

#[tokio::test]
async fn a_newer_archive_is_refused_and_adds_nothing() {
    let site = Site::on("sqlite", json!({})).await;
    let later = include_str!("format-1.jsonl").replacen(r#""format":1"#, r#""format":2"#, 1);
    let refusal = site.import(later).await.unwrap_err();
    assert!(refusal.contains("has format 2 and this version reads up to 1"), "{refusal}");
    assert!(site.reader().all("/discussions").await.is_empty());
}
