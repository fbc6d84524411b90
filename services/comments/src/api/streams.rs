//! Server-sent events: a user's notifications, and the changes in a discussion.
//!
//! A browser gives up on any status but 200, so a stream outlasts a store that is down.

use std::convert::Infallible;
use std::fmt::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use graff_runtime::trace::Span;
use http::HeaderMap;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, sleep_until};
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{Id, Params, bearer};
use super::{Peer, Routes, State as Shared};
use crate::Site;
use crate::cache::{Need, Page};
use crate::listeners::{Listener, Topic, positions};
use crate::problem::{Outcome, Problem};
use crate::store::{Comment, Notification, State};
use crate::time::Time;
use crate::views::{CommentView, Eyes, NotificationView};

/// Below the idle time-outs of the usual proxies.
const HEARTBEAT: Duration = Duration::from_secs(15);
const LONGEST: Duration = Duration::from_hours(24);
const AT_ONCE: usize = 50;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(stream_notifications)).routes(routes!(stream_discussion))
}

/// Events, how far they go, and whether more follow.
struct Batch(Bytes, i64, bool);

fn event(out: &mut String, id: i64, data: &impl Serialize) {
    let data = serde_json::to_string(data).expect("a view has string keys");
    write!(out, "id: {id}\ndata: {data}\n\n").expect("a String takes any text");
}

async fn notifications(site: &Site, user: &String, after: i64) -> Outcome<Batch> {
    let (_ticket, mut session, mut out) =
        (site.store.gate.admit()?, site.store.read().await?, String::new());
    let found = session.scan(Notification::BY_USER.of(user, AT_ONCE).after(Some(&after))).await?;
    let (last, more) = (found.last().map_or(after, |it| it.number), found.len() == AT_ONCE);
    let spans: Vec<_> =
        found.iter().filter_map(|it| site.listeners.causes.streaming(it.comment_id)).collect();
    NotificationView::all(&mut session, found)
        .await
        .inspect_err(|_| spans.iter().for_each(|span| span.fail("store")))?
        .iter()
        .for_each(|it| event(&mut out, it.number, it));
    Ok(Batch(out.into(), last, more))
}

/// All readers of a story ask for the same, so it is a page: the position, whether more follow, and the events.
async fn changes(site: &Arc<Site>, id: Uuid, after: i64) -> Outcome<Batch> {
    let load = |site: Arc<Site>| async move {
        let (mut session, mut out) = (site.store.read().await?, String::new());
        let mut found = session.scan(Comment::CHANGES.of(&id, AT_ONCE).after(Some(&after))).await?;
        let (last, more) = (found.last().map_or(after, |it| it.changed.0), found.len() == AT_ONCE);
        found.retain(|it| it.listed_under.is_some() || it.state == State::Deleted);
        let times: Vec<_> = found.iter().map(|it| it.changed.0).collect();
        CommentView::all(&mut session, found, Eyes::Reader)
            .await?
            .iter()
            .zip(times)
            .for_each(|(it, time)| event(&mut out, time, it));
        Ok(Page::new([&last.to_be_bytes()[..], &[more.into()], out.as_bytes()].concat(), Some(id)))
    };
    let (page, _) = site.page(&format!("changes {id} {after}"), Need::Kept, load).await?;
    let last = i64::from_be_bytes(*page.body.first_chunk().expect("it was written above"));
    Ok(Batch(page.body.slice(9..), last, page.body[8] != 0))
}

struct Stream {
    listener: Listener,
    /// The client's, until it has been held against the store's.
    claimed: Option<i64>,
    position: Option<i64>,
    is_behind: bool,
    end: Instant,
    /// Of the request that opened it, for its log lines.
    span: Span,
}

impl Stream {
    async fn read(&mut self) -> Outcome<Bytes> {
        let Listener { site, topic, woken, .. } = &mut self.listener;
        woken.mark_unchanged();
        let Batch(events, position, more) = match (self.position, &*topic) {
            (Some(after), Topic::User(id)) => notifications(site, id, after).await?,
            (Some(after), Topic::Discussion(id)) => changes(site, *id, after).await?,
            (None, _) => {
                let (_ticket, mut session) = (site.store.gate.admit()?, site.store.read().await?);
                let latest = positions(&mut session, std::slice::from_ref(topic)).await?[0];
                // A client is ahead of a store that was restored from a backup.
                let start = self.claimed.map_or(latest, |it| it.min(latest));
                // An id without data is no event, but lets a client that loses this stream resume it.
                Batch(format!("id: {start}\n\n").into(), start, start < latest)
            }
        };
        (self.position, self.is_behind) = (Some(position), more);
        Ok(events)
    }

    /// What to send next, or None at the end.
    async fn next(&mut self) -> Option<Bytes> {
        let (heartbeat, drain) = (Instant::now() + HEARTBEAT, self.listener.site.drain.clone());
        while Instant::now() < self.end && !drain.has_begun() {
            let mut rest = HEARTBEAT;
            if self.is_behind {
                // Boxed, so that an idle stream holds no room for a query.
                match Box::pin(self.span.clone().around(self.read())).await {
                    Ok(events) if events.is_empty() => continue,
                    Ok(events) => return Some(events),
                    Err(_) => rest = Duration::from_millis(fastrand::u64(300..1000)),
                }
            }
            tokio::select! {
                _ = self.listener.woken.changed(), if !self.is_behind => self.is_behind = true,
                () = sleep(rest), if self.is_behind => {}
                () = sleep_until(heartbeat.min(self.end)) => return Some(Bytes::from_static(b":\n\n")),
                () = drain.closing() => break,
            }
        }
        None
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Resume {
    /// For a first request, which can't have the header `Last-Event-ID`.
    #[param(minimum = 0)]
    last_event_id: Option<i64>,
}

async fn open(
    site: &Arc<Site>,
    topic: Topic,
    from: Option<IpAddr>,
    headers: &HeaderMap,
    resume: Resume,
    lifetime: Duration,
) -> Outcome<Response> {
    let header = headers.get("last-event-id").filter(|it| !it.is_empty());
    let header = header.map(|it| {
        it.to_str().ok().filter(|it| it.len() <= 18).and_then(|it| it.parse().ok()).unwrap_or(-1)
    });
    if let Some((field, _)) = [("Last-Event-ID", header), ("last_event_id", resume.last_event_id)]
        .iter()
        .find(|(_, id)| id.is_some_and(|id| id < 0))
    {
        return Err(Problem::invalid(field, "it is no id of this stream"));
    }
    let claimed = header.or(resume.last_event_id);
    let mut opening = Vec::new();
    let stream = match site.listen(topic, from) {
        Err(problem) if !problem.is_outage() => return Err(problem),
        // Its next try may reach a pod with room.
        Err(_) => None,
        Ok(listener) => {
            let mut stream = Stream {
                listener,
                claimed,
                position: None,
                is_behind: true,
                end: Instant::now() + lifetime.min(LONGEST),
                span: Span::current(),
            };
            // Once the client has the head, nothing that happens is missed.
            opening.extend(stream.read().await.unwrap_or("\n".into()));
            Some(stream)
        }
    };
    Ok(respond(opening, stream))
}

/// Without a stream it only tells the client to come again.
fn respond(opening: Vec<u8>, stream: Option<Stream>) -> Response {
    let opening = [format!("retry: {}\n", fastrand::u32(500..1500)).into_bytes(), opening].concat();
    let rest = futures::stream::unfold(stream, async |mut stream| {
        Some((stream.as_mut()?.next().await?, stream))
    });
    let body = axum::body::Body::from_stream(
        futures::stream::iter([opening.into()]).chain(rest).map(Ok::<Bytes, Infallible>),
    );
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-store, no-transform"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, body).into_response()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Token {
    /// For an `EventSource`, which can't send `Authorization`. Proxies log URLs, so prefer the header.
    access_token: Option<String>,
}

/// Stream your notifications
///
/// Each event's data is a Notification. It resumes from `Last-Event-ID`, and ends when the token does.
#[utoipa::path(get, path = "/user/notifications/stream", security(("bearer" = [])), params(Resume, Token),
    responses((status = 200, content_type = "text/event-stream", body = Object)))]
async fn stream_notifications(
    site: Shared,
    headers: HeaderMap,
    Params(resume): Params<Resume>,
    Params(token): Params<Token>,
) -> Outcome<Response> {
    let token = bearer(&headers).or(token.access_token.as_deref());
    let token = token.ok_or_else(|| {
        Problem::unauthorized("this takes Authorization: Bearer, or access_token")
    })?;
    let caller = match site.login.check(token).await {
        Err(problem) if problem.is_outage() => return Ok(respond(Vec::new(), None)),
        checked => checked?,
    };
    let lifetime =
        Duration::from_secs(caller.expiry.saturating_sub((Time::now().0 / 1_000_000) as u64));
    open(&site, Topic::User(caller.id), None, &headers, resume, lifetime).await
}

/// Stream the changes in a discussion
///
/// Each event's data is a Comment that is new, edited, removed or deleted. The discussion need not exist yet.
#[utoipa::path(get, path = "/discussions/{id}/stream", params(("id" = Uuid, Path), Resume),
    responses((status = 200, content_type = "text/event-stream", body = Object)))]
async fn stream_discussion(
    site: Shared,
    Id(id): Id,
    Extension(Peer(peer)): Extension<Peer>,
    headers: HeaderMap,
    Params(resume): Params<Resume>,
) -> Outcome<Response> {
    let from = graff_runtime::client::address(peer, &headers, &site.settings().trusted_proxies);
    open(&site, Topic::Discussion(id), Some(from), &headers, resume, LONGEST).await
}
