//! Which traces are recorded. Any caller can ask for that, so only a few a second have their way.

use std::sync::Arc;

use opentelemetry::trace::{Link, SpanKind, TraceContextExt, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{SamplingDecision, SamplingResult, ShouldSample};
use parking_lot::Mutex;

use crate::clock;

const WISHES_A_SECOND: u32 = 100;

#[derive(Clone, Debug)]
pub struct Guarded {
    sampler: Box<dyn ShouldSample>,
    /// A second, and the wishes in it.
    wishes: Arc<Mutex<(u64, u32)>>,
}

impl Guarded {
    pub fn new(sampler: Box<dyn ShouldSample>) -> Self {
        Self { sampler, wishes: Arc::default() }
    }

    fn grants(&self, second: u64) -> bool {
        let mut wishes = self.wishes.lock();
        *wishes = if second > wishes.0 { (second, 1) } else { (wishes.0, wishes.1 + 1) };
        wishes.1 <= WISHES_A_SECOND
    }
}

impl ShouldSample for Guarded {
    fn should_sample(
        &self,
        parent: Option<&Context>,
        trace: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let ask = |parent, trace| {
            self.sampler.should_sample(parent, trace, name, kind, attributes, links)
        };
        let result = ask(parent, trace);
        let is_wish = *kind == SpanKind::Server
            && result.decision == SamplingDecision::RecordAndSample
            && parent.is_some_and(|it| it.span().span_context().is_valid());
        if !is_wish || self.grants(clock::now() / 1_000_000) {
            return result;
        }
        // A ratio goes by the trace's id, which the caller has chosen too.
        SamplingResult { decision: ask(None, fastrand::u128(..).into()).decision, ..result }
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry_sdk::trace::Sampler;

    use super::*;
    use crate::trace::Span;

    /// Of 10,000 spans under a sampled parent, whose id passes any ratio.
    fn recorded(kind: SpanKind) -> usize {
        fastrand::seed(1);
        let sampler = Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(0.1)));
        let sampler = Guarded::new(Box::new(sampler));
        // No new second begins.
        sampler.wishes.lock().0 = u64::MAX;
        let Span(parent) = Span::remote(Some(&format!("00-{:032}-{:016}-01", 1, 1)), None);
        let decide =
            || sampler.should_sample(Some(&parent), 1.into(), "", &kind, &[], &[]).decision;
        (0..10_000).filter(|_| decide() == SamplingDecision::RecordAndSample).count()
    }

    #[test]
    fn a_flood_of_wishes_is_sampled_as_requests_without_one_are() {
        assert!((1000..1200).contains(&recorded(SpanKind::Server)));
    }

    #[test]
    fn a_trace_that_was_let_in_stays_whole() {
        assert_eq!(recorded(SpanKind::Consumer), 10_000);
    }

    #[test]
    fn each_second_has_its_own_wishes() {
        let sampler = Guarded::new(Box::new(Sampler::AlwaysOff));
        assert_eq!([1, 2].map(|at| (0..500).filter(|_| sampler.grants(at)).count()), [100, 100]);
    }
}
