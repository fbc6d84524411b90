//! People who reply to one comment without pause, and its author, who listens.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Person, each};
use crate::attempts::{Attempts, Refusal};
use crate::wait::{seconds, until};

/// They stop when dropped.
pub struct Posters {
    pub attempts: Attempts,
    address: SocketAddr,
    /// The comment that they reply to is `root`, by `ann`, below `top`.
    top: String,
    root: String,
    stop: CancellationToken,
    writers: JoinSet<Vec<Value>>,
    listener: AbortOnDropHandle<Vec<Value>>,
}

impl Posters {
    /// In a new discussion. Each of four rests `pause` seconds between its posts.
    pub async fn start(address: SocketAddr, pause: f64) -> Self {
        let ann = Person::at(address, "ann");
        let top = Person::at(address, "cat").comment(&ann.open().await, "top").await;
        let root = ann.reply(&top, "root").await;
        let (attempts, stop, mut writers) =
            (Attempts::within(30), CancellationToken::new(), JoinSet::new());
        for number in 0..4 {
            let person = Person::at(address, &format!("writer{number}"));
            writers.spawn(write_on(person, root.clone(), pause, attempts.clone(), stop.clone()));
        }
        let listener = AbortOnDropHandle::new(tokio::spawn(listen_on(ann)));
        Self { attempts, address, top, root, stop, writers, listener }
    }

    /// Stops, and panics unless each post that was acknowledged is listed, notified and streamed once, and no other.
    /// Gives how many there are, and the id of one last reply.
    pub async fn stop_without_loss(self) -> (usize, String) {
        let (top, root, address) = (&self.top, &self.root, self.address);
        self.stop.cancel();
        let (written, ann) = (self.writers.join_all().await.concat(), Person::at(address, "ann"));
        let assert_each_once = |what: &str, seen: &[Value]| {
            let [ours, theirs] = [&written[..], seen].map(HashSet::<_>::from_iter);
            let odd: Vec<_> = ours.symmetric_difference(&theirs).take(10).collect();
            assert!(
                seen.len() == written.len() && odd.is_empty(),
                "{} of {} were {what}: {odd:?}",
                seen.len(),
                written.len()
            );
        };
        let replies = ann.all(&format!("/comments/{root}/replies")).await;
        assert_each_once("listed", each(&replies, "id").as_array().unwrap());
        assert_each_once(
            "notified",
            each(&ann.notified(written.len()).await, "comment_id").as_array().unwrap(),
        );
        let moved = async || ann.get(&format!("/comments/{top}")).await["last_update_date"].take();
        until("the activity", 90, moved, |date| {
            *date == replies[replies.len() - 1]["creation_date"]
        })
        .await;
        let end = Person::at(address, "bob").reply(root, "end").await;
        let heard = tokio::time::timeout(Duration::from_secs(90), self.listener).await;
        assert_each_once("streamed", &heard.expect("the stream to reach its end").unwrap());
        (written.len(), end)
    }
}

/// Replies to `root`, each time with a new key and until it is accepted, and reads each reply back.
async fn write_on(
    person: Person,
    root: String,
    pause: f64,
    attempts: Attempts,
    stop: CancellationToken,
) -> Vec<Value> {
    let (mut accepted, replies) = (Vec::new(), format!("/comments/{root}/replies"));
    let mut is_open = false;
    while (is_open || !stop.is_cancelled()) && !attempts.are_over() {
        let (person, content) = (
            person.with("idempotency-key", accepted.len()),
            json!(format!("reply {}", accepted.len())),
        );
        let call = async |method, path: &str, body| {
            let answer = person.try_call(method, path, body).await?;
            anyhow::ensure!(
                answer.status < 300,
                Refusal(answer.status, answer.json["detail"].to_string())
            );
            anyhow::ensure!(
                answer.json["content"] == content,
                "{method} gave {} for {content}",
                answer.json
            );
            Ok(answer.json)
        };
        let posted = attempts.make(call("POST", &replies, json!({"content": content}))).await;
        is_open = posted.is_none();
        if let Some(mut posted) = posted {
            attempts
                .make(call(
                    "GET",
                    &format!("/comments/{}", posted["id"].as_str().unwrap()),
                    Value::Null,
                ))
                .await;
            accepted.push(posted["id"].take());
        }
        seconds(pause).await;
    }
    accepted
}

/// Holds a stream as a browser does, until a notification's excerpt is `end`.
async fn listen_on(person: Person) -> Vec<Value> {
    let (mut heard, mut last_id) = (Vec::new(), Some("0".to_owned()));
    loop {
        if let Ok(mut stream) =
            person.try_stream("/user/notifications/stream", last_id.clone()).await
        {
            while let Some(event) = stream.within(20.0).await {
                if event["excerpt"] == "end" {
                    return heard;
                }
                heard.push(event["comment_id"].clone());
            }
            last_id = stream.last_id;
        }
        seconds(0.3).await;
    }
}
