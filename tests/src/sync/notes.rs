//! One service in two editions, on MongoDB and on MySQL, and clients that check it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use mongodb::bson::{Document, doc};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sqlx::Row;
use sqlx::mysql::MySqlPool;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::attempts::Attempts;
use crate::client::{Client, request, whole};
use crate::cluster::{Site, template};

#[derive(Clone)]
enum Store {
    Legacy(mongodb::Collection<Document>),
    Candidate(MySqlPool),
}

impl Store {
    async fn read(&self, id: &str) -> anyhow::Result<Option<String>> {
        Ok(match self {
            Self::Legacy(notes) => notes
                .find_one(doc! {"_id": id})
                .await?
                .map(|note| note.get_str("text").unwrap().into()),
            Self::Candidate(pool) => {
                let select = sqlx::query(
                    "SELECT text FROM notes WHERE mongoid = ? AND mongoid_type = 'string'",
                )
                .bind(id);
                select.fetch_optional(pool).await?.map(|row| row.get_unchecked(0))
            }
        })
    }

    /// `slow N` takes N seconds.
    async fn write(&self, id: &str, text: &str) -> anyhow::Result<Option<String>> {
        crate::wait::seconds(text.strip_prefix("slow ").map_or(0.0, |it| it.parse().unwrap()))
            .await;
        match self {
            Self::Legacy(notes) => {
                drop(notes.replace_one(doc! {"_id": id}, doc! {"text": text}).upsert(true).await?)
            }
            Self::Candidate(pool) => {
                sqlx::query(
                    "REPLACE INTO notes (mongoid, mongoid_type, text) VALUES (?, 'string', ?)",
                )
                .bind(id)
                .bind(text)
                .execute(pool)
                .await?;
            }
        }
        Ok(Some(String::new()))
    }

    fn answer(&self, outcome: anyhow::Result<Option<String>>) -> impl IntoResponse + use<> {
        let server =
            [("server", if matches!(self, Self::Legacy(_)) { "legacy" } else { "candidate" })];
        match outcome {
            Ok(Some(text)) => (StatusCode::OK, server, text),
            Ok(None) => (StatusCode::NOT_FOUND, server, String::new()),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, server, error.to_string()),
        }
    }
}

/// `GET`, `PUT` and `POST /notes/ID`, in the database that `url` names.
pub async fn serve(listener: tokio::net::TcpListener, url: String) {
    let store = match url.starts_with("mysql") {
        true => Store::Candidate(MySqlPool::connect_lazy(&url).unwrap()),
        false => Store::Legacy(
            mongodb::Client::with_uri_str(url)
                .await
                .unwrap()
                .default_database()
                .unwrap()
                .collection("notes"),
        ),
    };
    let read = async |State(store): State<Store>, Path(id): Path<String>| {
        store.answer(store.read(&id).await)
    };
    let write = async |State(store): State<Store>, Path(id): Path<String>, text: String| {
        store.answer(store.write(&id, &text).await)
    };
    // Sends its headers first, and writes while it sends the body.
    let streamed = async |State(store): State<Store>, Path(id): Path<String>, text: String| {
        let head = store.answer(Ok(Some(String::new()))).into_response().into_parts().0;
        let write = async move { store.write(&id, &text).await.map(|_| "written") };
        (head, axum::body::Body::from_stream(futures::stream::once(write)))
    };
    let routes = axum::Router::new()
        .route("/notes/{id}", get(read).put(write).post(streamed))
        .route("/ready", get(""));
    axum::serve(listener, routes.with_state(store)).await.unwrap();
}

/// The notes `0` to `49`, which nobody changes.
pub fn seed() -> impl Iterator<Item = Document> {
    (0..50).map(|n| doc! {"_id": n.to_string(), "text": format!("note {n}")})
}

/// Seeds `pair`'s source and makes `site`'s legacy serve it. Gives the `spec.candidate` that serves the target.
pub async fn deploy(site: &Site, pair: &super::Pair) -> Value {
    let pod = |version, url: &str| {
        let mut pod = template(version, "");
        pod["spec"]["containers"][0]["args"] = json!(["notes", "0.0.0.0:8080", url]);
        pod
    };
    pair.insert("notes", seed()).await;
    let patch = json!({"spec": {"template": pod("legacy", &pair.source_url)}});
    site.kubectl(&["patch", "deployment", "legacy", "-p", &patch.to_string()]).await;
    site.kubectl(&["rollout", "status", "deployment", "legacy", "--timeout=120s"]).await;
    json!({"workload": {"replicas": 1, "template": pod("v1", &pair.target_url)}})
}

#[derive(Default)]
struct Record {
    /// The last text of each note that was acknowledged.
    written: BTreeMap<String, String>,
    /// Writes that failed, and may have happened all the same. Each was the last to its note.
    doubtful: BTreeMap<String, String>,
    writes_by: BTreeMap<String, u64>,
}

/// Clients that write a note and read it back at once, on another connection and without cookies.
pub struct Writers {
    pub attempts: Attempts,
    record: Arc<Mutex<Record>>,
    stop: CancellationToken,
    clients: JoinSet<()>,
}

impl Writers {
    /// Each write goes to one of `addresses`, and its read to the next.
    pub fn start(addresses: &[SocketAddr]) -> Self {
        Self::paced(addresses, 0.02)
    }

    /// Each client rests `pause` seconds between its writes.
    pub fn paced(addresses: &[SocketAddr], pause: f64) -> Self {
        // A cut-over may hold a write for 30 seconds.
        let attempts = Attempts::within(45);
        let mut writers = Self {
            attempts,
            record: Arc::default(),
            stop: CancellationToken::new(),
            clients: JoinSet::new(),
        };
        for writer in 0..4 {
            let (attempts, record, stop) =
                (writers.attempts.clone(), writers.record.clone(), writers.stop.clone());
            let ours = [writer, writer + 1].map(|n| addresses[n % addresses.len()]);
            writers.clients.spawn(async move {
                let [mut here, mut there] = ours.map(Client::new);
                for n in (0..).take_while(|_| !stop.is_cancelled() && !attempts.are_over()) {
                    let (id, text) = (format!("w{writer}-{}", n / 2), format!("text {n}"));
                    if record.lock().doubtful.contains_key(&id) {
                        continue;
                    }
                    let to = |method, body: &str| {
                        request(method, &format!("/notes/{id}"))
                            .header("authorization", format!("Bearer {writer}"))
                            .body(whole(body.to_owned()))
                    };
                    let round = async {
                        record.lock().doubtful.insert(id.clone(), text.clone());
                        let written = here.try_send(to("PUT", &text)?).await?.ok()?;
                        {
                            let mut record = record.lock();
                            record.doubtful.remove(&id);
                            record.written.insert(id.clone(), text.clone());
                            *record.writes_by.entry(written.server().into()).or_default() += 1;
                        }
                        let read = there.try_send(to("GET", "")?).await?;
                        let read = if read.status == 404 { read } else { read.ok()? };
                        anyhow::ensure!(
                            read.text() == text,
                            "{} gave {:?} after {} took {text:?}",
                            read.server(),
                            read.text(),
                            written.server()
                        );
                        Ok(())
                    };
                    if attempts.make(round).await.is_none() {
                        [here, there] = ours.map(Client::new);
                    }
                    crate::wait::seconds(pause).await;
                }
            });
        }
        writers
    }

    pub async fn until_written(&self, server: &str) {
        let count = async || self.record.lock().writes_by.get(server).copied().unwrap_or(0);
        let goal = count().await + 50;
        crate::wait::until(&format!("writes by {server}"), 90, count, |count| *count >= goal).await;
    }

    /// Stops, and panics if a failure is on record, or `pair`'s target has other notes than were acknowledged.
    pub async fn stop_without_loss(mut self, pair: &super::Pair) {
        self.stop.cancel();
        while self.clients.join_next().await.is_some() {}
        self.attempts.assert_no_failure();
        let stored = pair.sql("SELECT mongoid, text FROM notes WHERE mongoid LIKE 'w%'").await;
        let stored: BTreeMap<_, _> =
            stored.lines().map(|row| row.split_once('|').expect(row)).collect();
        let Record { written, doubtful, .. } = &*self.record.lock();
        for id in written.keys().map(String::as_str).chain(stored.keys().copied()) {
            let [written, doubtful] = [written, doubtful].map(|it| it.get(id).map(String::as_str));
            let stored = stored.get(id).copied();
            assert!(
                stored == written || (stored.is_some() && stored == doubtful),
                "{id} is {stored:?}, not {written:?}"
            );
        }
    }
}
