//! The spans of a message: into the outbox, to the broker, and in its handler. They hold no data, entity or user.

use graff_runtime::trace::{Kind, Span, is_on};

use crate::{Context, Envelope};

impl Context {
    /// The span that it follows from.
    pub fn span(&self) -> Span {
        Span::remote(self.traceparent.as_deref(), self.tracestate.as_deref())
    }

    pub(crate) fn follow(&mut self, span: &Span) {
        (self.traceparent, self.tracestate) = (span.traceparent(), span.tracestate());
    }
}

impl Envelope {
    /// Begins a span under the one that it names. Without a collector it gives that one.
    fn span(&self, kind: Kind, operation: &str, service: &str) -> Span {
        let span = self.context.span().child(kind, format_args!("{operation} {}", self.r#type));
        if span.is_recorded() {
            let compensates = self.others.get("compensates").and_then(|it| it.as_str());
            for (key, value) in [
                ("messaging.operation.type", Some(operation)),
                ("messaging.message.id", Some(&self.id)),
                ("messaging.message.conversation_id", self.context.flowid.as_deref()),
                ("graff.service", Some(service)),
                ("graff.flow.name", self.context.flowname.as_deref()),
                ("graff.saga.id", self.context.sagaid.as_deref()),
                ("graff.saga.name", self.context.saganame.as_deref()),
                ("graff.saga.step", self.sagastep.as_deref()),
                ("graff.saga.compensates", compensates),
            ] {
                span.note(key, value);
            }
            if self.kind == crate::Kind::Reply && self.reason.is_some() {
                span.flag("graff.refused");
            }
        }
        span
    }

    /// Begins the span that its consumers follow.
    pub(crate) fn creating(&mut self) -> Option<Uncommitted> {
        let span = is_on().then(|| self.span(Kind::Producer, "create", &self.source))?;
        self.context.follow(&span);
        Some(Uncommitted(span))
    }

    pub(crate) fn sending(&self, exchange: &str) -> Span {
        let span = self.span(Kind::Client, "send", &self.source);
        span.note("messaging.system", Some("rabbitmq"));
        span.note("messaging.destination.name", Some(exchange));
        span
    }

    /// Begins the span of one attempt at it, which its sequels then follow.
    pub(crate) fn processing(&mut self, service: &str, failures: u32) -> Span {
        let span = self.span(Kind::Consumer, "process", service);
        if is_on() {
            span.count("graff.attempt", i64::from(failures) + 1);
            self.context.follow(&span);
        }
        span
    }
}

/// The span of a message whose transaction is open.
pub(crate) struct Uncommitted(Span);

impl Uncommitted {
    pub fn committed(self) {
        self.0.end();
    }
}

impl Drop for Uncommitted {
    /// A span that has ended takes no more attributes.
    fn drop(&mut self) {
        self.0.flag("graff.rolled_back");
    }
}
