//! One request: which way it takes, and the plain ways through.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use graff_runtime::causes;
use graff_runtime::clock::micros;
use http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::writers::Own;
use super::writes::Admitted;
use super::{Client, Switch};
use crate::body::{Body, Gathered, gather};
use crate::config::Mode;
use crate::metrics::Side;
use crate::request::{Head, Kind, Replay};
use crate::table::{Route, Table};
use crate::tally::Skip;
use crate::upstream::{Failure, Upstream};

/// A read whose body takes longer than this to arrive is a stream.
const UPLOAD_WAIT: Duration = Duration::from_secs(1);

/// Who answered, and what.
pub type Outcome = (Side, Result<Response<Body>, Failure>);

/// A request on its way.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub switch: &'a Switch,
    pub table: &'a Arc<Table>,
    pub route: &'a Arc<Route>,
    pub arrived: Instant,
    pub own: Own,
}

pub enum Outbound {
    Read(Replay),
    /// It is sent once, for the given reason.
    Once(Head, Body, Skip),
}

pub async fn answer(client: &Client, request: Request<Incoming>) -> Response<Body> {
    let switch = &*client.switch;
    let Some(mut table) = switch.table() else {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, "graff: this pod has no config yet\n");
    };
    let (mut parts, body) = request.into_parts();
    if parts.method == Method::CONNECT {
        return refusal(StatusCode::NOT_IMPLEMENTED, "graff: CONNECT is not supported\n");
    }
    let (version, upgrade) = (parts.version, parts.extensions.remove::<OnUpgrade>());
    let head = Head::of(parts, &client.address);
    let (mut own, mut writing) = (Own::No, None);
    if table.sync.is_some() {
        match Box::pin(switch.admit(&mut table, &head)).await {
            Admitted::Read(follows) => own = follows,
            Admitted::Write(counted, writer) => writing = Some((counted, writer)),
            Admitted::HeldTooLong => {
                let mut response = refusal(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "graff: writes are held for a cut-over\n",
                );
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
                return response;
            }
        }
    }
    let (route, unlisted) = table.route(&head.method, head.target.path());
    let exchange = Exchange { switch, table: &table, route, arrived: Instant::now(), own };

    let (side, outcome) = exchange.send(head, body).await;
    let mut response = outcome.unwrap_or_else(|failure| exchange.bad_gateway(side, &failure));
    if let Some(((counted, writer), sync)) = writing.zip(table.sync.as_ref()) {
        response.body_mut().writing = Some(counted);
        Box::pin(switch.writers.wrote(writer, sync, response.headers_mut())).await;
    }
    if let Some(name) = unlisted.filter(|_| response.status().as_u16() < 400) {
        switch.sightings.note(name, micros(exchange.arrived) / 1_000_000);
    }
    switch.requests.fetch_add(1, Relaxed);
    route.metrics.answered(side, response.status(), exchange.arrived.elapsed());
    // An HTTP/1.0 upstream must not cost the client its keep-alive connection.
    *response.version_mut() = Version::HTTP_11;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        if let Some(near) = upgrade {
            tunnel(client.switch.clone(), side, near, hyper::upgrade::on(&mut response));
        }
    } else if switch.drain.has_begun() && version != Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

impl Exchange<'_> {
    async fn send(self, head: Head, body: Incoming) -> Outcome {
        let outbound = if head.kind != Kind::Plain {
            Outbound::Once(head, body.into(), Skip::Stream)
        } else if !self.route.is_read(&head.method) {
            Outbound::Once(head, body.into(), Skip::Write)
        } else if body.is_end_stream() {
            Outbound::Read(Replay::new(head, Bytes::new()))
        } else {
            Box::pin(self.read_with_body(head, body)).await
        };
        let (side, upstream, outbound) = match (&self.table.legacy, self.route.mode, outbound) {
            (None, _, outbound) | (_, Mode::Candidate, outbound) => {
                match self.switch.draw(self.table, self.arrived) {
                    draw @ Some(_) if !outbound.is_upgrade() => {
                        return Box::pin(self.serve_guarded(draw.into(), outbound)).await;
                    }
                    _ => (Side::Candidate, &self.table.candidate, outbound),
                }
            }
            (Some(legacy), Mode::Legacy, outbound) => (Side::Legacy, legacy, outbound),
            (Some(legacy), Mode::Promoted, outbound) if self.own != Own::No => {
                (Side::Legacy, legacy, outbound)
            }
            (Some(legacy), _, outbound) if self.own == Own::Yes => {
                self.route.skip(Skip::OwnWrite);
                (Side::Legacy, legacy, outbound)
            }
            (Some(_), Mode::Promoted, outbound @ Outbound::Read(_)) => {
                let subject = self.switch.draw(self.table, self.arrived).into();
                return Box::pin(self.serve_guarded(subject, outbound)).await;
            }
            (Some(legacy), _, Outbound::Read(request)) => {
                return Box::pin(self.ask_both(legacy, request)).await;
            }
            (Some(legacy), _, outbound @ Outbound::Once(_, _, why)) => {
                self.route.skip(why);
                (Side::Legacy, legacy, outbound)
            }
        };
        (side, self.forward(upstream, outbound).await)
    }

    pub fn is_promoted(self) -> bool {
        self.route.mode == Mode::Promoted && self.table.legacy.is_some()
    }

    async fn read_with_body(self, head: Head, body: Incoming) -> Outbound {
        match gather(body, self.table.limits.max_body_size, tokio::time::sleep(UPLOAD_WAIT)).await {
            Gathered::Whole(body) => Outbound::Read(Replay::new(head, body)),
            Gathered::Slow(body, _) => Outbound::Once(head, body, Skip::Stream),
            Gathered::Unfit(body, why) => Outbound::Once(head, body, why),
        }
    }

    pub async fn forward(
        self,
        upstream: &Upstream,
        outbound: Outbound,
    ) -> Result<Response<Body>, Failure> {
        let response = match outbound {
            Outbound::Read(request) => upstream.read(&request, self.arrived).await,
            Outbound::Once(head, body, _) => {
                let write = Box::pin(upstream.write(head, body, self.arrived));
                write.await.map_err(|undelivered| undelivered.failure)
            }
        };
        Ok(response?.map(Body::from))
    }

    #[cold]
    fn bad_gateway(self, side: Side, failure: &Failure) -> Response<Body> {
        if failure.is_the_clients() {
            return refusal(StatusCode::BAD_REQUEST, "graff: the request body broke off\n");
        }
        self.switch.unanswered.fetch_add(1, Relaxed);
        self.switch.metrics.unanswered.with_label_values(&[side.name()]).inc();
        if self.switch.failure_log.once_a_second(micros(self.arrived)) {
            tracing::warn!(side = side.name(), error = causes(failure), "no answer from upstream");
        }
        refusal(StatusCode::BAD_GATEWAY, "graff: no answer from the service\n")
    }
}

impl Outbound {
    /// A tunnel would outlive a canary, so it always goes to the stable pods.
    fn is_upgrade(&self) -> bool {
        matches!(self, Self::Once(head, ..) if head.kind == Kind::Upgrade)
    }
}

fn refusal(status: StatusCode, text: &'static str) -> Response<Body> {
    let mut response = Response::new(Bytes::from(text).into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

fn tunnel(switch: Arc<Switch>, side: Side, client: OnUpgrade, upstream: OnUpgrade) {
    let hold = switch.drain.hold();
    tokio::spawn(async move {
        let _hold = hold;
        if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
            let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
            tokio::select! {
                _either_left = tokio::io::copy_bidirectional(&mut client, &mut upstream) => {}
                () = switch.cut_over_begins(), if matches!(side, Side::Legacy) => {}
            }
        }
    });
}
