//! Shadow and Compare: legacy is asked for the client, and the candidate gets a copy.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_runtime::clock::micros;
use http::header::SET_COOKIE;
use http::{Response, StatusCode};
use hyper::body::Incoming;

use super::copy::{Copied, CopyTask};
use super::exchange::{Exchange, Outbound, Outcome};
use super::judge::{Case, Subject};
use super::writers::Own;
use crate::body::{Body, Gathered, Recorded, gather};
use crate::compare::{Answer, is_accepted, is_heavy};
use crate::config::Mode;
use crate::metrics::Side;
use crate::request::{Replay, is_stream};
use crate::tally::Skip;
use crate::upstream::Upstream;

impl Exchange<'_> {
    pub async fn ask_both(self, legacy: &Arc<Upstream>, request: Replay) -> Outcome {
        let limits = &self.table.limits;
        let subject = Subject::from(self.switch.draw(self.table, self.arrived));
        let healthy = !subject.breaker(self.route).is_open();
        // A side that hangs must leave room for the copies of other routes.
        let cap = if healthy { limits.max_in_flight } else { limits.max_in_flight.div_ceil(4) };
        let copy = if self.is_sampled() {
            CopyTask::send(self, subject.upstream(self.table), &request, cap).ok_or(Skip::Overload)
        } else {
            Err(Skip::Unsampled)
        };
        let mut copy = match copy {
            Ok(copy) => copy,
            Err(why) => {
                self.route.skip(why);
                return (
                    Side::Legacy,
                    Box::pin(self.forward(legacy, Outbound::Read(request))).await,
                );
            }
        };
        let picked = self.route.state.picks(subject.is_canary(), self.arrived, limits);
        let response = copy.beside(pin!(legacy.read(&request, self.arrived))).await;
        let response = match response {
            Ok(response) => response,
            Err(failure) => {
                self.route.skip(Skip::Broken);
                return (Side::Legacy, Err(failure));
            }
        };
        let waits = healthy && self.route.mode == Mode::Compare && self.own == Own::No;
        let case =
            Case { table: self.table.clone(), route: self.route.clone(), subject, request, picked };
        let held = copy.beside(pin!(self.hold(response, waits))).await;
        let (response, coming) = match held {
            Held::Unfit(response, why) => {
                self.route.skip(why);
                return (Side::Legacy, Ok(response));
            }
            Held::Whole(answer) if waits => return case.choose(answer, copy, self.arrived).await,
            Held::Whole(answer) => (answer.clone().into(), Coming::Whole(answer)),
            Held::Slow(response, coming) => (response, coming),
        };
        tokio::spawn(case.settle_behind(coming, copy, self.arrived));
        (Side::Legacy, Ok(response))
    }

    pub fn is_sampled(self) -> bool {
        let rate = self.table.limits.sample_rate;
        rate >= 1.0 || fastrand::f64() < rate
    }

    /// Gathers the answer that the client is owed: what is there already, or if the client `waits`,
    /// what comes within the deadline. An answer that trickles is a stream in all but name.
    pub async fn hold(self, response: Response<Incoming>, waits: bool) -> Held {
        if is_stream(response.headers()) {
            return Held::Unfit(response.map(Body::from), Skip::Stream);
        }
        let limits = &self.table.limits;
        let give_up = async {
            if waits {
                tokio::time::sleep(limits.deadline).await;
            }
        };
        let (head, body) = response.into_parts();
        match gather(body, limits.max_body_size, give_up).await {
            Gathered::Whole(body) => {
                Held::Whole(Answer { status: head.status, headers: head.headers, body })
            }
            Gathered::Unfit(body, why) => Held::Unfit(Response::from_parts(head, body), why),
            Gathered::Slow(body, recorded) => {
                let coming = Coming::Recorded(head.status, head.headers.clone(), recorded);
                Held::Slow(Response::from_parts(head, body), coming)
            }
        }
    }
}

pub enum Held {
    Whole(Answer),
    Slow(Response<Body>, Coming),
    Unfit(Response<Body>, Skip),
}

/// An answer that has gone, or is going, to the client.
pub enum Coming {
    Whole(Answer),
    Recorded(StatusCode, http::HeaderMap, Recorded),
}

impl Coming {
    /// `None` if the client hung up, which counts against nobody.
    pub async fn whole(self) -> Option<Result<Answer, Skip>> {
        match self {
            Self::Whole(answer) => Some(Ok(answer)),
            Self::Recorded(status, headers, recorded) => {
                // A download that takes this long would hold its place under the cap.
                let recorded = tokio::time::timeout(Duration::from_secs(30), recorded);
                let body = recorded.await.unwrap_or(Ok(Err(Skip::Stream))).ok()?;
                Some(body.map(|body| Answer { status, headers, body }))
            }
        }
    }
}

impl Case {
    /// Compare: the candidate answers if it agrees, and that is known by the deadline.
    async fn choose(self, legacy: Answer, mut copy: CopyTask, arrived: Instant) -> Outcome {
        let now = Instant::now();
        let (took, deadline) = (now - arrived, now + self.table.limits.deadline);
        let Some(copied) = copy.by(deadline).await else {
            let response = legacy.clone().into();
            tokio::spawn(async move { self.settle_late(&legacy, took, copy, deadline).await });
            return (Side::Legacy, Ok(response));
        };
        self.note_promptness(&copied);
        let side = self.subject.side();
        // A cookie's value is not compared, and only legacy's is known to legacy.
        let usable = copied.answer.as_ref().is_ok_and(|theirs| {
            !legacy.headers.contains_key(SET_COOKIE)
                && !theirs.headers.contains_key(SET_COOKIE)
                && is_accepted(&self.request.head.headers, &theirs.headers)
        });
        let equal = if copied.answer.as_ref().is_ok_and(|theirs| is_heavy(&legacy, theirs)) {
            // It may have to wait its turn, which the client must not do for longer than it would for the copy.
            let (legacy, copied) = (legacy.clone(), copied.clone());
            let settled = tokio::spawn(async move {
                let _place_under_the_cap = copy;
                self.settle(&legacy, took, &copied).await
            });
            matches!(tokio::time::timeout_at(deadline.into(), settled).await, Ok(Ok(true)))
        } else {
            self.settle(&legacy, took, &copied).await
        };
        match copied.answer {
            Ok(theirs) if equal && usable => (side, Ok(theirs.into())),
            _ => (Side::Legacy, Ok(legacy.into())),
        }
    }

    /// Shadow: the client has legacy's answer, and the comparison happens behind it.
    async fn settle_behind(self, legacy: Coming, mut copy: CopyTask, arrived: Instant) {
        let legacy = match copy.beside(pin!(legacy.whole())).await {
            Some(Ok(answer)) => answer,
            Some(Err(why)) => return self.route.skip(why),
            None => return,
        };
        let now = Instant::now();
        let (took, deadline) = (now - arrived, now + self.table.limits.deadline);
        match copy.by(deadline).await {
            Some(copied) => {
                self.note_promptness(&copied);
                self.settle(&legacy, took, &copied).await;
            }
            None => Box::pin(self.settle_late(&legacy, took, copy, deadline)).await,
        }
    }

    async fn settle_late(
        &self,
        legacy: &Answer,
        took: Duration,
        mut copy: CopyTask,
        deadline: Instant,
    ) {
        self.subject.breaker(&self.route).failed(micros(deadline));
        self.settle(legacy, took, &copy.late(deadline).await).await;
    }

    fn note_promptness(&self, copied: &Copied) {
        if copied.answer.is_ok() {
            self.subject.breaker(&self.route).succeeded();
        }
    }
}

impl From<Answer> for Response<Body> {
    fn from(answer: Answer) -> Self {
        let mut response = Self::new(answer.body.into());
        *response.status_mut() = answer.status;
        *response.headers_mut() = answer.headers;
        response
    }
}
