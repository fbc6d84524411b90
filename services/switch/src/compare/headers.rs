//! Compares headers: legacy's must all be there, and no new one may change what a client does.

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use graff_runtime::headers::list_items;
use http::header::{CONTENT_TYPE, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName};

use super::{Difference, Differences};

/// Differs between any two servers, or any two moments.
fn is_volatile(name: &str) -> bool {
    const PREFIXES: [&str; 5] = ["x-b3-", "x-envoy-", "x-datadog-", "x-amzn-", "x-cloud-trace-"];
    const SUFFIXES: [&str; 5] =
        ["request-id", "requestid", "correlation-id", "trace-id", "span-id"];
    matches!(
        name,
        "date"
            | "server"
            | "x-powered-by"
            | "etag"
            | "last-modified"
            | "age"
            | "expires"
            | "via"
            | "content-length"
            | "content-encoding"
            | "transfer-encoding"
            | "connection"
            | "keep-alive"
            | "trailer"
            | "traceparent"
            | "tracestate"
            | "traceresponse"
            | "b3"
            | "sentry-trace"
            | "server-timing"
            | "x-runtime"
            | "x-response-time"
    ) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn changes_behaviour(name: &str) -> bool {
    name.starts_with("access-control-")
        || matches!(
            name,
            "set-cookie"
                | "location"
                | "cache-control"
                | "content-disposition"
                | "refresh"
                | "clear-site-data"
        )
}

/// A list whose order and letter case mean nothing.
fn is_set(name: &str) -> bool {
    matches!(
        name,
        "cache-control"
            | "vary"
            | "allow"
            | "access-control-allow-methods"
            | "access-control-allow-headers"
            | "access-control-expose-headers"
    )
}

pub fn compare(
    legacy: &HeaderMap,
    candidate: &HeaderMap,
    ignored: &[HeaderName],
    found: &mut Differences,
) {
    let mut shared = 0;
    let mut check = |name: &HeaderName, in_legacy: bool| {
        if is_volatile(name.as_str()) || ignored.contains(name) {
            return;
        }
        let (left, right) = (meaning(legacy, name), meaning(candidate, name));
        if left != right {
            found.add(format!("header:{name}"), |path| Difference {
                counts: (in_legacy && left.is_some()) || changes_behaviour(name.as_str()),
                ..Difference::new(path, left.as_deref(), right.as_deref())
            });
        }
    };
    for name in legacy.keys() {
        let theirs = candidate.get_all(name);
        shared += usize::from(theirs.iter().next().is_some());
        if legacy.get_all(name) != theirs {
            check(name, true);
        }
    }
    if shared < candidate.keys_len() {
        candidate
            .keys()
            .filter(|name| !legacy.contains_key(*name))
            .for_each(|name| check(name, false));
    }
}

/// The header in a form that equal meanings share, or `None` if it says nothing.
fn meaning(headers: &HeaderMap, name: &HeaderName) -> Option<Vec<u8>> {
    let lines = || headers.get_all(name).iter().map(|line| line.as_bytes());
    let mut items: Vec<Vec<u8>> = match *name {
        SET_COOKIE => lines().map(cookie_attributes).collect(),
        CONTENT_TYPE => lines().map(media_type).collect(),
        _ if is_set(name.as_str()) => list_items(headers, name)
            .map(<[u8]>::to_ascii_lowercase)
            .filter(|item| name != VARY || item != b"accept-encoding")
            .collect(),
        _ => lines().map(<[u8]>::to_vec).collect(),
    };
    if name == SET_COOKIE || is_set(name.as_str()) {
        items.sort();
    }
    (!items.is_empty()).then(|| items.join(&b", "[..]))
}

/// JSON is UTF-8 whether or not a server says so.
fn media_type(line: &[u8]) -> Vec<u8> {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase().replace([' ', '\t', '"'], "");
    let bare = line.strip_suffix(";charset=utf-8").filter(|bare| bare.ends_with("json"));
    bare.unwrap_or(&line).into()
}

/// A cookie without its value, and with only the direction of its expiry date.
fn cookie_attributes(line: &[u8]) -> Vec<u8> {
    let Ok(mut cookie) = Cookie::parse(String::from_utf8_lossy(line)) else {
        return b"(malformed)".to_vec();
    };
    let expiry = match cookie.expires_datetime().filter(|_| cookie.max_age().is_none()) {
        Some(date) if date <= OffsetDateTime::now_utc() => "; Expires=(past)",
        Some(_) => "; Expires=(future)",
        None => "",
    };
    cookie.set_value("");
    cookie.unset_expires();
    format!("{cookie}{expiry}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The differing headers; one that is only reported is in brackets.
    fn differing(legacy: &str, candidate: &str) -> String {
        let parse = |lines: &str| -> HeaderMap {
            let pairs = lines.lines().map(|line| line.split_once(": ").unwrap());
            pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
        };
        let mut found = Differences::default();
        compare(
            &parse(legacy),
            &parse(candidate),
            &[HeaderName::from_static("x-skip")],
            &mut found,
        );
        found
            .iter()
            .map(|d| if d.counts { d.path.clone() } else { format!("({})", d.path) })
            .collect()
    }

    #[test]
    fn what_counts() {
        for (legacy, candidate, expected) in [
            ("date: a\nx-request-id: 1\nx-skip: 1", "date: b\nserver: c", ""),
            ("x-frame-options: DENY", "", "header:x-frame-options"),
            ("", "x-new: 1", "(header:x-new)"),
            ("", "access-control-allow-origin: *", "header:access-control-allow-origin"),
            ("cache-control: public, max-age=5", "cache-control: max-age=5,Public", ""),
            ("vary: Accept-Encoding", "", ""),
            ("vary: Accept-Encoding, Origin", "vary: accept-encoding", "header:vary"),
            ("content-type: application/json; charset=UTF-8", "content-type: application/json", ""),
            (
                "content-type: text/html; charset=utf-8",
                "content-type: text/html",
                "header:content-type",
            ),
            (
                "set-cookie: a=1; Path=/; Secure\nset-cookie: b=1",
                "set-cookie: b=2\nset-cookie: a=2; secure; path=/",
                "",
            ),
            ("set-cookie: a=1; HttpOnly", "set-cookie: a=1", "header:set-cookie"),
            (
                "set-cookie: a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
                "set-cookie: a=; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
                "header:set-cookie",
            ),
        ] {
            assert_eq!(differing(legacy, candidate), expected, "{legacy} against {candidate}");
        }
    }
}
