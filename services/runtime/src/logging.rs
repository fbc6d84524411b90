//! Logs as one JSON object a line, on standard error.

use std::fmt;

use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::trace::Span;

/// Starts logging at the level in `GRAFF_LOG`, by default `info`.
pub fn init() {
    let filter = EnvFilter::try_from_env("GRAFF_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .map_event_format(Traced)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
}

/// Adds `trace_id` and `span_id` to the lines of a task that is in a trace.
struct Traced<F>(F);

impl<S, N, F> FormatEvent<S, N> for Traced<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let Some((trace, span)) = Span::current().with_ids(|it| (it.trace_id(), it.span_id()))
        else {
            return self.0.format_event(context, out, event);
        };
        let mut line = String::new();
        self.0.format_event(context, Writer::new(&mut line), event)?;
        let open = line.strip_suffix("}\n").ok_or(fmt::Error)?;
        writeln!(out, r#"{open},"trace_id":"{trace}","span_id":"{span}"}}"#)
    }
}
