//! The sync from MongoDB to MySQL under `graff run`, against real servers.

mod faults;
mod hooks;
mod mapping;
mod property;
mod schema;
mod stored;
mod stream;
mod traffic;
mod verify;

use std::net::SocketAddr;
use std::process::Command;

use graff_tests::client::{Client, request};
use graff_tests::local::{health, manifest, route, signal, url};
use graff_tests::run::Run;
use graff_tests::service::Service;
use graff_tests::sync::{Pair, initiate, key, notes, spec, standing};
use graff_tests::wait::{seconds, until};
use graff_tests::{binary, count, merged};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, Document, bson, doc};
use serde_json::{Value, json};

const LOOPBACK: std::net::IpAddr = std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

/// A switch between the two editions of the notes service, with a sync.
struct Synced {
    run: Run,
    spec: Value,
    secret: Value,
}

async fn serve_notes(url: &str) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind((LOOPBACK, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(notes::serve(listener, url.to_owned()));
    address
}

impl Synced {
    /// `patch` is to the whole spec.
    async fn start(pair: &Pair, patch: Value) -> Self {
        let sides = json!({"legacy": url(serve_notes(&pair.source_url).await), "candidate": url(serve_notes(&pair.target_url).await), "sync": spec()});
        Self::of(merged(sides, patch), pair.secret()).await
    }

    async fn of(spec: Value, secret: Value) -> Self {
        let run = Run::start(
            &[manifest("app", spec.clone()), secret.clone()],
            Command::new(binary("graff")),
            &[],
        )
        .await;
        Self { run, spec, secret }
    }

    /// `patch` is to `spec.sync`.
    async fn verified(pair: &Pair, patch: Value) -> Self {
        let synced = Self::start(pair, json!({"sync": patch})).await;
        synced.until_verified().await;
        synced
    }

    fn save(&self) {
        self.run.write(&[manifest("app", self.spec.clone()), self.secret.clone()]);
    }

    async fn edit(&mut self, patch: Value) {
        let before =
            self.until("a status", |it| !health(it).0.is_empty()).await["metadata"]["generation"]
                .as_i64();
        self.spec = merged(self.spec.take(), patch);
        self.save();
        self.until("the edit", |it| it["status"]["observedGeneration"].as_i64() > before).await;
    }

    async fn until(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(what, 90, async || self.run.get("graffswitch/app").await, wanted).await
    }

    /// Returns `status.sync`.
    async fn until_verified(&self) -> Value {
        self.until("a verified sync", |it| standing(it) == ("Streaming", true)).await["status"]["sync"].take()
    }

    /// Returns the condition's message.
    async fn until_blocked(&self, reason: &str) -> String {
        health(
            &self.until(reason, |it| standing(it).0 == "Blocked" && health(it).1 == reason).await,
        )
        .2
        .into()
    }

    /// `graff sync verify`: whether it found all equal, and `status.sync`.
    async fn verify(&self) -> (bool, Value) {
        let output = self.run.graff(&["sync", "verify", "app", "-o", "json"]).await;
        (
            output.status.success(),
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")),
        )
    }
}

/// Inserts, changes and deletes documents of `collection` at random until it is dropped.
fn churn(pair: &Pair, collection: &str, ids: i32) -> tokio_util::task::AbortOnDropHandle<()> {
    let (collection, mut random) = (pair.collection(collection), fastrand::Rng::with_seed(5));
    tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        for _ in 0..1_000_000 {
            let (id, n) = (doc! {"_id": random.i32(..ids).abs() % ids}, random.i32(..));
            let _the_server_may_be_down = match random.u8(..10) {
                0..2 => collection.delete_one(id).await.map(drop),
                2..5 => collection
                    .replace_one(id, doc! {"n": n, "tags": [n % 7], "at": DateTime::now()})
                    .upsert(true)
                    .await
                    .map(drop),
                5..7 => {
                    collection.update_one(id, doc! {"$set": {"on": n % 2 == 0}}).await.map(drop)
                }
                7 => collection
                    .update_one(id, doc! {"$set": {"n": "drifted", format!("late{}", n % 9): n}})
                    .await
                    .map(drop),
                _ => collection.update_one(id, doc! {"$unset": {"tags": 1}}).await.map(drop),
            };
            seconds(0.001).await;
        }
    }))
}

fn numbered(count: i32) -> impl Iterator<Item = Document> {
    (0..count).map(|n| doc! {"_id": n, "n": n})
}
