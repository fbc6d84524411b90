//! Live requests to a side that is under watch: a canary, or the candidate of a promoted route.
//!
//! What such a side fails goes to the one behind it, where that is safe: for a canary the stable
//! pods, and for a promoted route legacy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_runtime::breaker::Permit;
use graff_runtime::clock::micros;
use http::Response;
use http::header::SET_COOKIE;
use hyper::body::Incoming;

use super::compare::{Coming, Held};
use super::copy::{CopyTask, PATIENCE};
use super::exchange::{Exchange, Outbound, Outcome};
use super::judge::{Case, Subject};
use super::ticket::{Fate, Ticket};
use crate::body::Body;
use crate::metrics::Side;
use crate::request::{Kind, Replay, is_server_error};
use crate::tally::Skip;
use crate::upstream::{Failure, Upstream};

/// A read that has had no answer in this long is also put to the side behind.
const HEDGE: Duration = Duration::from_secs(1);

fn is_good<B, E>(result: &Result<Response<B>, E>) -> bool {
    result.as_ref().is_ok_and(|response| !is_server_error(response.status(), response.headers()))
}

/// The answer with its ticket, which is booked when the body ends.
fn ticketed(
    result: Result<Response<Body>, Failure>,
    mut ticket: Box<Ticket>,
) -> Result<Response<Body>, Failure> {
    match &result {
        Err(failure) if failure.is_the_clients() => ticket.mark(Fate::Void),
        _ => ticket.answered(is_good(&result)),
    }
    Ok(result?.map(|body| body.with_ticket(ticket)))
}

impl<'a> Exchange<'a> {
    /// Serves a request that a canary drew for, or a read of a promoted route.
    pub async fn serve_guarded(self, subject: Subject, outbound: Outbound) -> Outcome {
        let promoted = !subject.is_canary() && self.is_promoted();
        let mut ticket =
            Ticket::new(subject.draw(), promoted.then(|| self.route.state.clone()), self.arrived);
        if matches!(&outbound, Outbound::Once(head, ..) if head.kind != Kind::Plain) {
            // A stream may be quiet for as long as it likes before its client leaves.
            ticket.mark(Fate::Void);
        }
        if !subject.is_canary() && !promoted {
            return (
                Side::Candidate,
                ticketed(self.forward(&self.table.candidate, outbound).await, ticket),
            );
        }
        if subject.breaker(self.route).permit(micros(self.arrived)) == Permit::Open {
            // The relative tests trust the share, so a draw that it can't serve is its error.
            return self.fall_back(&subject, outbound, ticket).await;
        }
        match outbound {
            Outbound::Read(request) => self.read_guarded(subject, request, ticket).await,
            Outbound::Once(head, body, why) => {
                let result = subject.upstream(self.table).write(head, body, self.arrived).await;
                self.note_reached(&subject, result.is_ok());
                let result =
                    match result.map_err(|undelivered| (undelivered.unsent, undelivered.failure)) {
                        Ok(response) => Ok(response.map(Body::from)),
                        Err((None, failure)) => Err(failure),
                        Err((Some((head, body)), _)) => {
                            return self
                                .fall_back(&subject, Outbound::Once(head, body, why), ticket)
                                .await;
                        }
                    };
                (subject.side(), ticketed(result, ticket))
            }
        }
    }

    fn behind(self, subject: &Subject) -> (Side, &'a Arc<Upstream>) {
        if subject.is_canary() {
            (Side::Candidate, &self.table.candidate)
        } else {
            (Side::Legacy, self.table.reference())
        }
    }

    async fn fall_back(
        self,
        subject: &Subject,
        outbound: Outbound,
        mut ticket: Box<Ticket>,
    ) -> Outcome {
        ticket.mark(Fate::Failed);
        let (side, upstream) = self.behind(subject);
        let result = self.forward(upstream, outbound).await;
        // What legacy fails too is no regression.
        ticket.route.take_if(|_| !is_good(&result));
        (side, result)
    }

    fn note_reached(self, subject: &Subject, reached: bool) {
        let breaker = subject.breaker(self.route);
        if reached { breaker.succeeded() } else { breaker.failed(micros(Instant::now())) }
    }

    async fn read_guarded(
        self,
        subject: Subject,
        request: Replay,
        mut ticket: Box<Ticket>,
    ) -> Outcome {
        let limits = &self.table.limits;
        let picked =
            self.is_sampled() && self.route.state.picks(subject.is_canary(), self.arrived, limits);
        let copy = picked.then(|| {
            CopyTask::send(self, self.table.reference(), &request, limits.max_in_flight)
                .map(CopyTask::spawned)
        });
        let (upstream, asked, arrived) =
            (subject.upstream(self.table).clone(), request.clone(), self.arrived);
        let mut first = Box::pin(async move { upstream.read(&asked, arrived).await });
        let (behind, patience) =
            (self.behind(&subject), HEDGE.max(limits.deadline).max(self.route.patience));
        let hedge = async {
            tokio::time::sleep(patience).await;
            let result = Box::pin(behind.1.read(&request, Instant::now())).await;
            is_good(&result).then_some(result)
        };
        let result = tokio::select! {
            biased;
            result = &mut first => result,
            Some(Ok(response)) = hedge => {
                self.note_reached(&subject, false);
                tokio::spawn(await_overtaken(first, ticket, arrived.elapsed() + PATIENCE));
                return (behind.0, Ok(response.map(Body::from)));
            }
        };
        self.note_reached(&subject, result.is_ok());
        // While writes go to legacy, a client's cookies must be ones that legacy has made.
        if self.is_promoted()
            && result.as_ref().is_ok_and(|response| response.headers().contains_key(SET_COOKIE))
        {
            ticket.answered(is_good(&result));
            let request = Outbound::Read(request.clone());
            return (Side::Legacy, Box::pin(self.forward(self.table.reference(), request)).await);
        }
        let held = match (is_good(&result), result) {
            (true, Ok(response)) => Some(self.hold_if(copy.is_some(), response).await),
            _ => None,
        };
        let (response, coming) = match held {
            None | Some(Held::Unfit(_, Skip::Broken)) => {
                return Box::pin(self.fall_back(&subject, Outbound::Read(request.clone()), ticket))
                    .await;
            }
            Some(Held::Unfit(response, _)) => (response, None),
            Some(Held::Whole(answer)) => (answer.clone().into(), Some(Coming::Whole(answer))),
            Some(Held::Slow(response, coming)) => (response, Some(coming)),
        };
        let side = subject.side();
        if let (Some(served), Some(Some(copy))) = (coming, copy) {
            let (table, route, request) = (self.table.clone(), self.route.clone(), request.clone());
            tokio::spawn(
                Case { table, route, subject, request, picked }.check_behind(served, copy),
            );
        }
        ticket.answered(true);
        (side, Ok(response.map(|body: Body| body.with_ticket(ticket))))
    }

    async fn hold_if(self, wanted: bool, response: Response<Incoming>) -> Held {
        if wanted {
            Box::pin(self.hold(response, false)).await
        } else {
            Held::Unfit(response.map(Body::from), Skip::Unsampled)
        }
    }
}

/// A side that was overtaken is slow if it still answers, and has failed if it doesn't.
async fn await_overtaken(
    answer: impl Future<Output = Result<Response<Incoming>, Failure>>,
    mut ticket: Box<Ticket>,
    patience: Duration,
) {
    ticket.answered(
        tokio::time::timeout(patience, answer).await.is_ok_and(|result| is_good(&result)),
    );
}

impl Case {
    /// Compares what a client was given with the reference's answer to a copy.
    async fn check_behind(self, served: Coming, mut reference: CopyTask) {
        if let Some(Ok(served)) = served.whole().await
            && let Ok(reference) = reference.late(Instant::now() + self.route.patience).await.answer
            && let Ok(found) = self.differences(&reference, &served).await
        {
            self.book(&reference, &found, Some(&served));
        }
    }
}
