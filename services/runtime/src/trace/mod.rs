//! Spans, and the one that a task is in. `docs/tracing.md` is the manual.
//!
//! Without a collector no span is made, but a caller's trace still passes on to messages, calls and log lines.

mod export;
mod sampling;
mod w3c;

use std::borrow::Cow;
use std::fmt::Display;

pub use export::{flush, is_on, start};
use http::header::HeaderName;
use http::{HeaderMap, Method, StatusCode};
use opentelemetry::context::FutureExt;
pub use opentelemetry::trace::SpanKind as Kind;
use opentelemetry::trace::{SpanBuilder, SpanContext, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// In bytes, of a name or an attribute. It bounds the memory of the spans that wait for a collector.
const MAX_TEXT: usize = 256;

/// A place in a trace, or by default in none. It ends with [`Span::end`], or else with its last clone.
#[derive(Clone, Debug, Default)]
pub struct Span(Context);

fn clipped(text: impl Display) -> String {
    let text = text.to_string();
    text[..text.floor_char_boundary(MAX_TEXT)].into()
}

impl Span {
    /// The one that this task runs [in](Self::around).
    pub fn current() -> Self {
        Self(Context::current())
    }

    /// One of another process. A malformed `traceparent` is none.
    pub fn remote(traceparent: Option<&str>, tracestate: Option<&str>) -> Self {
        let parsed = traceparent.and_then(|it| w3c::parse(it, tracestate));
        parsed.map(|it| Self(Context::new().with_remote_span_context(it))).unwrap_or_default()
    }

    /// The one that a request names.
    pub fn of_caller(headers: &HeaderMap) -> Self {
        let mut parents = headers.get_all(TRACEPARENT).iter();
        let (Some(parent), None) = (parents.next(), parents.next()) else { return Self::default() };
        let states = headers.get_all(TRACESTATE).iter().filter_map(|it| it.to_str().ok());
        Self::remote(parent.to_str().ok(), Some(&states.collect::<Vec<_>>().join(",")))
    }

    /// Begins a span under this one, or a trace. Without a collector it gives this one.
    pub fn child(&self, kind: Kind, name: impl Display) -> Self {
        let Some(tracer) = export::tracer() else { return self.clone() };
        let span = SpanBuilder::from_name(clipped(name)).with_kind(kind);
        Self(self.0.with_span(span.start_with_context(tracer, &self.0)))
    }

    /// Begins the span of a request that came in. `route` is a template, never a path that a caller wrote.
    pub fn server(method: &Method, headers: &HeaderMap, route: Option<&str>) -> Self {
        let span = Self::of_caller(headers).http(Kind::Server, method, route);
        span.note("http.route", route);
        span
    }

    /// Begins the span of a request that goes out to `whom`.
    pub fn client(&self, method: &Method, whom: &str, host: Option<&str>) -> Self {
        let span = self.http(Kind::Client, method, Some(whom));
        span.note("server.address", host);
        span
    }

    fn http(&self, kind: Kind, method: &Method, target: Option<&str>) -> Self {
        const KNOWN: [&str; 9] =
            ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];
        let method = KNOWN.into_iter().find(|known| *known == method.as_str());
        let verb = method.unwrap_or("HTTP");
        let span = match target {
            Some(target) => self.child(kind, format_args!("{verb} {target}")),
            None => self.child(kind, verb),
        };
        span.note("http.request.method", method.or(Some("_OTHER")));
        span
    }

    /// Whether it has not ended, and will be sent to a collector.
    pub fn is_recorded(&self) -> bool {
        self.0.span().is_recording()
    }

    /// Sets an attribute, if there is a value. That must be nothing that a user wrote.
    pub fn note(&self, key: &'static str, value: Option<impl Display>) {
        if let Some(value) = value.filter(|_| self.is_recorded()) {
            self.0.span().set_attribute(KeyValue::new(key, clipped(value)));
        }
    }

    pub fn count(&self, key: &'static str, value: i64) {
        self.0.span().set_attribute(KeyValue::new(key, value));
    }

    pub fn flag(&self, key: &'static str) {
        self.0.span().set_attribute(KeyValue::new(key, true));
    }

    /// `class` is one of a few fixed words, since an error's text may quote a user's.
    pub fn fail(&self, class: impl Into<Cow<'static, str>>) {
        self.0.span().set_attribute(KeyValue::new("error.type", class.into()));
        self.0.span().set_status(Status::error(""));
    }

    pub fn end(&self) {
        self.0.span().end();
    }

    /// Ends the span of an HTTP request, with its answer's status if there was one.
    pub fn answered(&self, status: Option<StatusCode>) {
        status.inspect(|it| self.count("http.response.status_code", it.as_u16().into()));
        match status {
            None => self.fail("no answer"),
            Some(status) if status.is_server_error() => self.fail(status.as_str().to_owned()),
            Some(_) => {}
        }
        self.end();
    }

    /// Makes it the current span of `work`, whose log lines then name its trace.
    pub fn around<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        work.with_context(self.0.clone())
    }

    /// Lets the code that runs under it find `value`.
    pub fn carrying<T: Send + Sync + 'static>(self, value: T) -> Self {
        Self(self.0.with_value(value))
    }

    pub fn carried<T: 'static>(&self) -> Option<&T> {
        self.0.get()
    }

    pub fn traceparent(&self) -> Option<String> {
        self.with_ids(w3c::traceparent)
    }

    pub fn tracestate(&self) -> Option<String> {
        self.with_ids(|ids| ids.trace_state().header()).filter(|it| !it.is_empty())
    }

    /// Makes it the parent of the request that has these `headers`.
    pub fn pass_on(&self, headers: &mut HeaderMap) {
        for (name, value) in [(TRACEPARENT, self.traceparent()), (TRACESTATE, self.tracestate())] {
            match value.and_then(|it| it.try_into().ok()) {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
    }

    pub(crate) fn with_ids<T>(&self, read: impl FnOnce(&SpanContext) -> T) -> Option<T> {
        Some(self.0.span().span_context()).filter(|ids| ids.is_valid()).map(read)
    }
}

/// `work` in the current span, whichever task awaits it.
pub fn boxed<F: Future + Send + 'static>(work: F) -> crate::Task<F::Output> {
    if is_on() { Box::pin(Span::current().around(work)) } else { Box::pin(work) }
}
