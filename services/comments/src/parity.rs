//! A canary's reads, held against those of the stable pods before it takes any request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tower_service::Service;

use crate::api::{self, PREFIX};
use crate::{Obstacle, Site};

const MOST_READS: usize = 40;
/// A difference must last through so many tries. They are further apart than a hot page is old.
const TRIES: u32 = 3;
const REST: Duration = Duration::from_secs(1);

/// The first field of `stable` that `canary` lacks or has otherwise. It may add fields.
fn difference(stable: &Value, canary: &Value) -> Option<String> {
    match (stable, canary) {
        (Value::Object(fields), Value::Object(others)) => {
            fields.iter().find_map(|(name, value)| {
                let below = others
                    .get(name)
                    .map_or(Some(String::new()), |other| difference(value, other))?;
                Some(format!(".{name}{below}"))
            })
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => items
            .iter()
            .zip(others)
            .find_map(|(item, other)| Some(format!("[]{}", difference(item, other)?))),
        _ => (stable != canary).then(String::new),
    }
}

fn answer(status: http::StatusCode, body: &[u8]) -> Value {
    json!({"status": status.as_u16(), "body": serde_json::from_slice::<Value>(body).ok().filter(|_| status.is_success())})
}

/// The reads that an answer leads to.
fn further(answer: &Value) -> impl Iterator<Item = String> {
    answer["body"]["items"].as_array().into_iter().flatten().take(2).flat_map(|item| {
        let id = item["id"].as_str().unwrap_or_default();
        match item.get("reply_count") {
            Some(_) => vec![format!("/comments/{id}"), format!("/comments/{id}/replies")],
            None => vec![
                format!("/discussions/{id}"),
                format!("/discussions/{id}/comments"),
                format!("/thread?id={id}&order=newest"),
            ],
        }
    })
}

impl Site {
    pub(crate) async fn match_reads(self: &Arc<Self>, stable: &str) -> Result<(), Obstacle> {
        let (router, mut done) = (api::router(self), std::collections::HashSet::new());
        // Null where no stable pod serves: none is ready, or they have lost the store.
        let theirs = |path: String| async move {
            let answered = async {
                let response = self
                    .http
                    .get(format!("{stable}{PREFIX}{path}"))
                    .timeout(5 * REST)
                    .send()
                    .await?;
                reqwest::Result::Ok(answer(response.status(), &response.bytes().await?))
            };
            match answered.await.map_err(|error| graff_runtime::causes(&error)) {
                Err(cause) if !cause.contains("Connection refused") => {
                    Err(Obstacle::Deploying(format!("it can't ask the stable pods: {cause}")))
                }
                answered => Ok(answered.ok().filter(|it| it["status"] != 503).unwrap_or_default()),
            }
        };
        let mut paths = VecDeque::from(
            [
                "/discussions?order=newest",
                "/discussions",
                "/comments/00000000-0000-0000-0000-000000000000",
            ]
            .map(String::from),
        );
        while let Some(path) = paths.pop_front().filter(|_| done.len() < MOST_READS) {
            let (mut strikes, mut unserved) = (0, 0);
            if !done.insert(path.clone()) {
                continue;
            }
            for _ in 0..2 * TRIES {
                let before = theirs(path.clone()).await?;
                let request = http::Request::get(format!("{PREFIX}{path}"))
                    .body(String::new())
                    .unwrap_or_default();
                let Ok(response) = router.clone().call(request).await;
                let ours = answer(
                    response.status(),
                    &axum::body::to_bytes(response.into_body(), usize::MAX)
                        .await
                        .unwrap_or_default(),
                );
                paths.extend(further(&ours));
                let Some(field) = difference(&before, &ours) else { break };
                tokio::time::sleep(REST).await;
                if before.is_null() {
                    unserved += 1;
                } else if theirs(path.clone()).await? == before {
                    // Otherwise a write came between them.
                    strikes += 1;
                }
                if strikes == TRIES {
                    return Err(Obstacle::ParityFailed(format!(
                        "GET {PREFIX}{path} differs from the stable pods' in {}",
                        &field[1..]
                    )));
                } else if unserved == TRIES && ours["status"] != 503 {
                    tracing::warn!(
                        "the stable pods don't serve, so there is nothing to compare with"
                    );
                    return Ok(());
                } else if unserved == TRIES {
                    return Err(Obstacle::StoreUnavailable("it does not answer".into()));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_canary_may_add_fields_and_change_nothing() {
        let stable = json!({"items": [{"a": 1, "b": null}]});
        for (canary, expected) in [
            (json!({"items": [{"a": 1, "b": null, "c": 3}], "d": 4}), None),
            (json!({"items": [{"a": 1}]}), Some(".items[].b")),
            (json!({"items": [{"a": "1", "b": null}]}), Some(".items[].a")),
            (json!({"items": []}), Some(".items")),
        ] {
            assert_eq!(difference(&stable, &canary).as_deref(), expected);
        }
    }
}
