//! Compares one pair of answers and books the result to the stable pods or to the canary.

use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_runtime::breaker::Breaker;
use graff_runtime::clock::micros;
use http::StatusCode;

use super::copy::{Copied, PATIENCE};
use crate::compare::{Answer, Differences};
use crate::endpoint;
use crate::metrics::Side;
use crate::notebook::Heading;
use crate::request::{Replay, is_server_error};
use crate::table::{Canary, Route, Table};
use crate::tally::Skip;
use crate::upstream::{NoAnswer, Upstream};

/// Whose answer is being checked.
pub enum Subject {
    /// With the canary that it was drawn against, if there is one.
    Stable(Option<Arc<Canary>>),
    Canary(Arc<Canary>),
}

impl From<Option<(&Arc<Canary>, bool)>> for Subject {
    fn from(draw: Option<(&Arc<Canary>, bool)>) -> Self {
        match draw {
            Some((canary, true)) => Self::Canary(canary.clone()),
            lost => Self::Stable(lost.map(|(canary, _)| canary.clone())),
        }
    }
}

impl Subject {
    pub fn is_canary(&self) -> bool {
        matches!(self, Self::Canary(_))
    }

    /// The canary that was drawn for, and whether it won.
    pub fn draw(&self) -> Option<(Arc<Canary>, bool)> {
        match self {
            Self::Stable(canary) => Some((canary.clone()?, false)),
            Self::Canary(canary) => Some((canary.clone(), true)),
        }
    }

    pub fn side(&self) -> Side {
        if self.is_canary() { Side::Canary } else { Side::Candidate }
    }

    pub fn upstream<'a>(&'a self, table: &'a Table) -> &'a Arc<Upstream> {
        match self {
            Self::Stable(_) => &table.candidate,
            Self::Canary(canary) => &canary.upstream,
        }
    }

    pub fn breaker<'a>(&'a self, route: &'a Route) -> &'a Breaker {
        match self {
            Self::Stable(_) => &route.state.breaker,
            Self::Canary(canary) => &canary.breaker,
        }
    }
}

/// A request whose two answers are to be compared.
pub struct Case {
    pub table: Arc<Table>,
    pub route: Arc<Route>,
    pub subject: Subject,
    pub request: Replay,
    /// It was picked on arrival as evidence of parity.
    pub picked: bool,
}

fn is_served(answer: &Answer) -> bool {
    !is_server_error(answer.status, &answer.headers)
}

impl Case {
    /// Books a copy's answer against legacy's, which `took` this long, and tells whether they are equal.
    pub async fn settle(&self, legacy: &Answer, took: Duration, copied: &Copied) -> bool {
        self.book_service(is_served(legacy).then_some(took), copied);
        let found = match &copied.answer {
            Ok(answer) => self.differences(legacy, answer).await,
            Err(NoAnswer::Unreachable) => Ok(Differences::no_answer("unreachable")),
            Err(NoAnswer::Timeout) => Ok(Differences::no_answer("timeout")),
            Err(NoAnswer::Unfit(_, status)) if *status != legacy.status => {
                Ok(Differences::of_status(legacy.status, *status))
            }
            Err(NoAnswer::Unfit(why, _)) => Err(*why),
        };
        let Ok(found) = found.inspect_err(|why| self.route.skip(*why)) else { return false };
        self.book(legacy, &found, copied.answer.as_ref().ok());
        !found.is_mismatch()
    }

    /// Books whether, and how quickly, each side served the request.
    fn book_service(&self, legacy: Option<Duration>, copied: &Copied) {
        let served = copied.answer.as_ref().map_or_else(
            |why| matches!(why, NoAnswer::Unfit(_, status) if !status.is_server_error()),
            is_served,
        );
        let took = served.then_some(copied.took);
        match &self.subject {
            Subject::Stable(None) => {}
            Subject::Stable(Some(canary)) => canary.tally.lock().stable.record(took),
            Subject::Canary(canary) => return canary.tally.lock().canary.record(took),
        }
        let mut tally = self.route.state.tally.lock();
        tally.legacy.record(legacy);
        tally.candidate.record(took);
    }

    pub async fn differences(
        &self,
        reference: &Answer,
        other: &Answer,
    ) -> Result<Differences, Skip> {
        let knows_copy =
            |a: &Answer, b: &Answer| a.status == StatusCode::NOT_MODIFIED && b.status.is_success();
        if (knows_copy(reference, other) || knows_copy(other, reference))
            && self.request.head.is_conditional()
        {
            return Err(Skip::NotModified);
        }
        self.route.comparer.compare(reference, other, self.table.limits.max_body_size).await
    }

    /// Books what was `found` between the reference's answer and the subject's, if it gave one.
    pub fn book(&self, reference: &Answer, found: &Differences, answer: Option<&Answer>) {
        self.route.metrics.compared(self.subject.side(), found.is_mismatch());
        // Equal refusals and failures prove nothing, and neither does differing from a failure.
        let status = reference.status;
        let telling = status.is_success()
            || status.is_redirection()
            || (status.is_client_error() && found.is_mismatch());
        let is_evidence = self.picked && telling;
        let noise = self.take_notes(found);
        let (state, url) = (&self.route.state, self.request.head.url_hash());
        if let Subject::Canary(canary) = &self.subject {
            canary.tally.lock().comparisons.record(found, url);
            // A canary's errors have a test of their own.
            if is_evidence && answer.is_some_and(is_served) {
                self.weigh_canary(canary, reference, found);
            }
            return;
        }
        let now = || micros(Instant::now());
        let comparisons = &mut state.tally.lock().comparisons;
        comparisons.record(found, url);
        noise.iter().for_each(|path| comparisons.noise.add(path, 1));
        // A run of requests without an answer is one event a second, not one a request.
        if is_evidence && (answer.is_some() || state.silences.once_a_second(now())) {
            comparisons.evidence.record(found.is_mismatch());
        }
        let may_repeat = self.table.limits.ask_legacy_twice
            && found.is_mismatch()
            && answer.is_some_and(is_served);
        if may_repeat && state.repeats.once_a_second(now()) {
            tokio::spawn(self.follow_up().find_unstable_fields(reference.clone()));
        }
    }

    fn endpoint(&self) -> String {
        let head = &self.request.head;
        match &self.route.pattern {
            Some(pattern) => format!("{} {pattern}", head.method),
            None => {
                endpoint::name(&head.method, head.target.path()).unwrap_or_else(|| "(other)".into())
            }
        }
    }

    /// Gives the fields that have shown to be noise.
    fn take_notes(&self, found: &Differences) -> Vec<String> {
        let notebook = &self.route.state.notebook;
        if !found.is_mismatch() && !notebook.is_used() {
            return Vec::new();
        }
        let heading = Heading { endpoint: self.endpoint(), canary: self.subject.is_canary() };
        notebook.note(&heading, found, &self.request, self.table.samples_per_route())
    }

    fn weigh_canary(&self, canary: &Arc<Canary>, reference: &Answer, found: &Differences) {
        if !found.is_mismatch() || self.table.legacy.is_none() {
            canary.tally.lock().comparisons.evidence.record(found.is_mismatch());
        } else if self.route.state.notebook.excuses(self.endpoint(), found) {
            canary.tally.lock().inherited += 1;
        } else {
            tokio::spawn(self.follow_up().blame(canary.clone(), reference.clone()));
        }
    }

    /// The same request, to be sent once more.
    fn follow_up(&self) -> Self {
        let (table, route) = (self.table.clone(), self.route.clone());
        Self {
            table,
            route,
            subject: Subject::Stable(None),
            request: self.request.copy(),
            picked: false,
        }
    }

    /// How the answer of `side` differs from legacy's earlier one.
    async fn second_opinion(&self, side: &Upstream, legacy: &Answer) -> Option<Differences> {
        let limits = &self.table.limits;
        let answer =
            side.ask_within(&self.request, limits.max_body_size, limits.deadline + PATIENCE).await;
        self.differences(legacy, &answer.ok()?).await.ok()
    }

    /// A canary answers only for what it breaks, so the stable pods are asked the same.
    async fn blame(self, canary: Arc<Canary>, legacy: Answer) {
        let Some(found) = self.second_opinion(&self.table.candidate, &legacy).await else { return };
        self.take_notes(&found);
        let mut tally = canary.tally.lock();
        if found.is_mismatch() {
            tally.inherited += 1;
        } else {
            tally.comparisons.evidence.record(true);
        }
    }

    async fn find_unstable_fields(self, legacy: Answer) {
        if let Some(found) = self.second_opinion(self.table.reference(), &legacy).await {
            self.route
                .state
                .notebook
                .note_unstable(&Heading { endpoint: self.endpoint(), canary: false }, &found);
        }
    }
}
