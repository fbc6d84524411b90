//! The traces of recent comments. A stream reads its notifications from the store, and finds here whose they are.

use std::time::Duration;

use graff_messaging::Context;
use graff_runtime::trace::{self, Kind, Span};
use moka::sync::Cache;
use uuid::Uuid;

const MOST: u64 = 10_000;
const LIFETIME: Duration = Duration::from_mins(5);

/// By comment, the span in which its notifications were made. None without a collector.
pub struct Causes(Option<Cache<Uuid, Span>>);

impl Default for Causes {
    fn default() -> Self {
        Self(
            trace::is_on()
                .then(|| Cache::builder().max_capacity(MOST).time_to_live(LIFETIME).build()),
        )
    }
}

impl Causes {
    /// Gives the word for other pods to [hear](Self::hear), if the trace is recorded.
    pub fn note(&self, comment: Uuid, context: &Context) -> Option<String> {
        self.0.as_ref()?;
        let traceparent = context.traceparent.as_ref().filter(|it| it.ends_with("-01"))?;
        let word = format!("{comment} {traceparent}");
        self.hear(&word);
        Some(word)
    }

    pub fn hear(&self, word: &str) {
        if let Some((spans, (comment, traceparent))) = self.0.as_ref().zip(word.split_once(' '))
            && let Ok(comment) = comment.parse()
        {
            spans.insert(comment, Span::remote(Some(traceparent), None));
        }
    }

    /// Begins the span in which a stream takes a notification of `comment`.
    pub fn streaming(&self, comment: Uuid) -> Option<Span> {
        Some(self.0.as_ref()?.get(&comment)?.child(Kind::Consumer, "stream notification"))
    }
}
