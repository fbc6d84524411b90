//! `traceparent` and `tracestate`, as W3C Trace Context spells them. The SDK's reader would take ids of any length.

use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};

/// What the standard asks to be passed on. A longer one is dropped, as every message of a trace holds it.
const MAX_STATE: usize = 512;

pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<SpanContext> {
    let mut fields = traceparent.split('-');
    let mut field = |digits: usize| {
        let is_hex = |text: &str| text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        let text = fields.next().filter(|it| it.len() == digits && is_hex(it))?;
        u128::from_str_radix(text, 16).ok()
    };
    let (version, trace, span, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    // A later version may add fields.
    if version == 0xff || (version == 0 && fields.next().is_some()) {
        return None;
    }
    let (trace, span) = (TraceId::from(trace), SpanId::from(span as u64));
    let flags = TraceFlags::new(flags as u8) & TraceFlags::SAMPLED;
    let state = tracestate.and_then(state).unwrap_or_default();
    Some(SpanContext::new(trace, span, flags, true, state)).filter(SpanContext::is_valid)
}

fn state(text: &str) -> Option<TraceState> {
    if text.len() > MAX_STATE {
        return None;
    }
    let members = text.split(',').map(str::trim).filter(|it| !it.is_empty());
    let members = members.map(|it| it.split_once('=').filter(|(key, _)| !key.is_empty()));
    TraceState::from_key_value(members.collect::<Option<Vec<_>>>()?).ok()
}

pub fn traceparent(ids: &SpanContext) -> String {
    format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), ids.trace_flags())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "00-000102030405060708090a0b0c0d0e0f-00000000000000ab-01";

    #[test]
    fn a_traceparent_is_written_as_it_was_read() {
        for text in [GOOD, &format!("cc{}-more", &GOOD[2..]), &GOOD.replace("b-01", "b-03")] {
            assert_eq!(traceparent(&parse(text, None).unwrap()), GOOD, "{text}");
        }
    }

    #[test]
    fn a_malformed_traceparent_is_none() {
        for text in [
            "",
            "00-1-1-01",
            &GOOD[..54],
            &format!("{GOOD}-more"),
            &format!("ff{}", &GOOD[2..]),
            &GOOD.to_uppercase(),
            &GOOD.replace("-0001", "-+001"),
            &GOOD.replace("ab", "é"),
            &GOOD.replace("ab", "00"),
            &GOOD.replace("0102030405060708090a0b0c0d0e0f", &"0".repeat(30)),
        ] {
            assert_eq!(parse(text, None), None, "{text}");
        }
    }

    #[test]
    fn a_bad_tracestate_is_dropped_and_its_trace_kept() {
        let kept = |text: &str| parse(GOOD, Some(text)).unwrap().trace_state().header();
        assert_eq!(kept("a=1, ,b@c=x y"), "a=1,b@c=x y");
        let long = ["a", "b", "c"].map(|key| format!("{key}={}", "x".repeat(200))).join(",");
        ["a", "A=1", "=1", &long].into_iter().for_each(|text| assert_eq!(kept(text), "", "{text}"));
    }
}
