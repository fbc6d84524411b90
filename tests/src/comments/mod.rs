//! A CommentCluster under `graff run`, and the people who use it.

pub mod exports;
mod person;
mod posters;
pub mod receiver;

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::process::Command;

pub use person::{Answer, Person, Stream, token};
pub use posters::Posters;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::local::{health, resource, secret};
use crate::messaging::new_database;
use crate::run::Run;
use crate::service::{self, Service};
use crate::wait::until;
use crate::{binary, merged};

pub const SECRET: &str = "a secret of thirty-two letters..";

/// The entry `key` of the Secret `site`.
pub fn from_secret(key: &str) -> Value {
    json!({"secretKeyRef": {"name": "site", "key": key}})
}

/// With no limit that a test would meet. It takes each store that `entries` has a URL for.
pub fn spec(entries: &Value) -> Value {
    let mut spec = json!({"auth": {"signedTokens": from_secret("token")}, "rateLimit": {"writesPerMinute": 100_000_000}});
    ["database", "bus", "redis"]
        .into_iter()
        .filter(|key| entries[key].is_string())
        .for_each(|key| spec[key] = from_secret(key));
    spec
}

/// An empty database. Neo4j's free edition has only one, so its users take turns.
pub struct Database {
    /// None for SQLite.
    pub url: Option<String>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Database {
    pub async fn new(engine: &'static str) -> Self {
        static NEO4J: Mutex<()> = Mutex::const_new(());
        if engine == "sqlite" {
            return Self { url: None, _turn: None };
        } else if engine != "neo4j" {
            return Self {
                url: Some(new_database(engine, Service::shared(engine).await).await),
                _turn: None,
            };
        }
        let (turn, url) =
            (NEO4J.lock().await, service::url(engine, Service::shared(engine).await).await);
        cypher(&url, "MATCH (n) WHERE NOT n:GraffSchema DETACH DELETE n").await;
        Self { url: Some(url), _turn: Some(turn) }
    }
}

pub async fn cypher(url: &str, statement: &str) -> Vec<graff_graph::Row> {
    graff_graph::Database::new(url)
        .unwrap()
        .session()
        .await
        .unwrap()
        .run(statement, Vec::new())
        .await
        .unwrap()
}

/// One named `site`.
pub struct Site {
    pub run: Run,
    pub spec: Value,
    pub entries: Value,
    /// After the process, so that it has ended before the next test takes the database.
    pub database: Option<Database>,
}

impl Deref for Site {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Run {
        &mut self.run
    }
}

fn documents(spec: &Value, entries: &Value) -> [Value; 2] {
    [resource("CommentCluster", "site", spec.clone()), secret("site", entries.clone())]
}

impl Site {
    /// Ready, on an empty database.
    pub async fn on(engine: &'static str, patch: Value) -> Self {
        let database = Database::new(engine).await;
        let site = Self::start(json!({"database": database.url}), patch).await;
        Self { database: Some(database), ..site }
    }

    /// Ready. `entries` are added to its Secret.
    pub async fn start(entries: Value, patch: Value) -> Self {
        let site = Self::spawn(entries, patch, Command::new(binary("graff"))).await;
        site.until_health("Ready", "Serving").await;
        site
    }

    pub async fn spawn(entries: Value, patch: Value, command: Command) -> Self {
        let entries = merged(json!({"token": SECRET}), entries);
        let spec = merged(spec(&entries), patch);
        Self {
            run: Run::start(&documents(&spec, &entries), command, &[]).await,
            spec,
            entries,
            database: None,
        }
    }

    pub async fn resource(&self) -> Value {
        self.get("commentcluster/site").await
    }

    pub async fn until(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(what, 60, async || self.resource().await, wanted).await
    }

    /// Gives the condition's message.
    pub async fn until_health(&self, condition: &str, reason: &str) -> String {
        let reached = |resource: &Value| matches!(health(resource), (c, r, _) if c == condition && r == reason);
        health(&self.until(&format!("{condition} for {reason}"), reached).await).2.to_owned()
    }

    /// Merges into the Secret and the spec, and waits until a changed spec has been taken up.
    pub async fn edit(&mut self, entries: Value, patch: Value) {
        let (generation, before) =
            (self.resource().await["metadata"]["generation"].as_i64().unwrap(), self.spec.clone());
        (self.entries, self.spec) =
            (merged(self.entries.take(), entries), merged(before.clone(), patch));
        self.write(&documents(&self.spec, &self.entries));
        self.until("the edit", |it| {
            it["status"]["observedGeneration"] == generation + i64::from(self.spec != before)
        })
        .await;
    }

    /// One whose name starts with `mod` is a moderator.
    pub fn person(&self, name: &str) -> Person {
        Person::at(self.address, name)
    }

    pub fn reader(&self) -> Person {
        reader(self.address)
    }

    /// Standard output, or standard error if it fails.
    pub async fn command(&self, args: &[&str]) -> Result<String, String> {
        let output = self.graff(args).await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() {
            Ok(text(&output.stdout) + &text(&output.stderr))
        } else {
            Err(text(&output.stderr))
        }
    }

    pub async fn import(&self, export: impl AsRef<[u8]>) -> Result<String, String> {
        let path = self.path(&format!("export-{}", fastrand::u32(..)));
        std::fs::write(&path, export).unwrap();
        self.command(&["comments", "import", "site", path.to_str().unwrap()]).await
    }

    /// Its archive, unpacked.
    pub async fn export(&self) -> String {
        let path = self.path("archive.jsonl.gz");
        self.command(&["comments", "export", "site", path.to_str().unwrap()]).await.unwrap();
        std::io::read_to_string(flate2::read::MultiGzDecoder::new(
            std::fs::File::open(path).unwrap(),
        ))
        .unwrap()
    }

    /// Waits for a flow about `subject` whose tree holds `text`, and gives that tree.
    pub async fn until_flow(&self, subject: &str, text: &str) -> String {
        let trees = async || {
            let flows: Value = serde_json::from_str(
                &self.command(&["flows", "list", "site", subject, "-o", "json"]).await.unwrap(),
            )
            .unwrap();
            let mut trees = String::new();
            for flow in flows["items"].as_array().unwrap() {
                trees += &self
                    .command(&["flows", "show", "site", flow["id"].as_str().unwrap()])
                    .await
                    .unwrap();
            }
            trees
        };
        until(text, 60, trees, |trees| trees.contains(text)).await
    }

    /// The sum of the series that start with `name`, after `graff_comments_`.
    pub async fn metric(&self, name: &str) -> f64 {
        let (all, name) = (self.metrics().await, format!("graff_comments_{name}"));
        all.lines()
            .filter(|line| line.starts_with(&name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

pub fn reader(address: SocketAddr) -> Person {
    Person { token: None, ..Person::at(address, "") }
}

/// One field of each.
pub fn each(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}
