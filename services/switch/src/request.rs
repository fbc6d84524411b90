//! What a request is, and how its headers and an answer's change on the way through.

use std::sync::Arc;

use bytes::Bytes;
use graff_runtime::headers::list_items;
use http::header::{
    ACCEPT, CONNECTION, CONTENT_TYPE, COOKIE, EXPECT, Entry, HOST, IF_MODIFIED_SINCE,
    IF_NONE_MATCH, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, Version};
use siphasher::sip::SipHasher13;

/// Marks a request that is also sent elsewhere.
const COPY_MARKER: HeaderName = HeaderName::from_static("x-graff-copy");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Server-sent events, by the client's `Accept`.
    Events,
    Grpc,
    Upgrade,
}

/// A request head as upstreams get it.
#[derive(Clone, Debug)]
pub struct Head {
    pub method: Method,
    pub target: PathAndQuery,
    pub headers: HeaderMap,
    pub kind: Kind,
}

/// A request that may be sent more than once.
#[derive(Clone, Debug)]
pub struct Replay {
    pub head: Arc<Head>,
    pub body: Bytes,
    is_copy: bool,
}

impl Head {
    /// Takes a client's request head. `peer` is the client's address.
    pub fn of(parts: Parts, peer: &HeaderValue) -> Self {
        let Parts { method, uri, mut headers, version, .. } = parts;
        // `Upgrade: h2c` is an offer that some clients make on every request; it is declined.
        let upgrade = headers.get(UPGRADE).filter(|protocol| *protocol != "h2c").cloned();
        let kind = if upgrade.is_some() {
            Kind::Upgrade
        } else if is_grpc(&headers) {
            Kind::Grpc
        } else if starts_with(&headers, &ACCEPT, "text/event-stream") {
            Kind::Events
        } else {
            Kind::Plain
        };
        strip_hop_by_hop(&mut headers);
        if let Some(protocol) = upgrade {
            headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
            headers.insert(UPGRADE, protocol);
        }
        if version == Version::HTTP_2 && headers.get_all(COOKIE).iter().nth(1).is_some() {
            join_lines(&mut headers, COOKIE, b"; ");
        }
        if headers.append(FORWARDED_FOR, peer.clone()) {
            join_lines(&mut headers, FORWARDED_FOR, b", ");
        }
        let uri = Uri::into_parts(uri);
        if let Some(host) = uri.authority.and_then(|host| host.as_str().parse().ok()) {
            headers.insert(HOST, host);
        }
        let target = uri.path_and_query.unwrap_or(PathAndQuery::from_static("/"));
        Self { method, target, headers, kind }
    }

    pub fn is_conditional(&self) -> bool {
        self.headers.contains_key(IF_NONE_MATCH) || self.headers.contains_key(IF_MODIFIED_SINCE)
    }

    /// Tells one URL from another without keeping it.
    pub fn url_hash(&self) -> u32 {
        stable_hash(self.target.as_str().as_bytes()) as u32
    }
}

impl Replay {
    pub fn new(head: Head, body: Bytes) -> Self {
        Self { head: head.into(), body, is_copy: false }
    }

    /// The same request for a side that is only being checked.
    pub fn copy(&self) -> Self {
        Self { is_copy: true, ..self.clone() }
    }

    /// The head for one sending.
    pub fn outgoing(&self) -> Head {
        let mut head = Head::clone(&self.head);
        if self.is_copy {
            head.headers.insert(COPY_MARKER, HeaderValue::from_static("1"));
        }
        head
    }
}

/// Ledgers keep these, and pods of two versions exchange them, so this never changes. The standard library's hasher may.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(bytes)
}

fn join_lines(headers: &mut HeaderMap, name: HeaderName, separator: &[u8]) {
    if let Entry::Occupied(mut entry) = headers.entry(name) {
        let lines: Vec<_> = entry.iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&lines.join(separator)) {
            entry.insert(joined);
        }
    }
}

/// Removes the headers that concern one connection only. `TE: trailers` stays, as gRPC needs it.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    const FIXED: [HeaderName; 7] = [
        CONNECTION,
        TRANSFER_ENCODING,
        UPGRADE,
        EXPECT,
        TE,
        PROXY_AUTHENTICATE,
        PROXY_AUTHORIZATION,
    ];
    let is_fixed = |name: &HeaderName| {
        FIXED.contains(name) || matches!(name.as_str(), "keep-alive" | "proxy-connection")
    };
    let next = |headers: &HeaderMap| {
        let mut all = headers.iter();
        let found =
            all.find(|(name, value)| is_fixed(name) && !(*name == TE && *value == "trailers"));
        found.map(|(name, _)| name.clone())
    };
    while let Some(name) = next(headers) {
        if name == CONNECTION {
            let named = list_items(headers, &CONNECTION).filter(|item| *item != b"keep-alive");
            let named = named.filter_map(|item| HeaderName::from_bytes(item).ok());
            for name in named.filter(|name| name != TE && name != HOST).collect::<Vec<_>>() {
                headers.remove(name);
            }
        }
        headers.remove(name);
    }
}

fn starts_with(headers: &HeaderMap, name: &HeaderName, prefix: &str) -> bool {
    let start = headers.get(name).and_then(|value| value.as_bytes().get(..prefix.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// gRPC proper, which needs HTTP/2. gRPC-Web does not.
fn is_grpc(headers: &HeaderMap) -> bool {
    starts_with(headers, &CONTENT_TYPE, "application/grpc")
        && !starts_with(headers, &CONTENT_TYPE, "application/grpc-web")
}

/// Whether an answer with these headers is meant to be read as it comes.
pub fn is_stream(headers: &HeaderMap) -> bool {
    const TYPES: [&str; 3] = ["text/event-stream", "application/grpc", "multipart/x-mixed-replace"];
    TYPES.iter().any(|prefix| starts_with(headers, &CONTENT_TYPE, prefix))
}

/// Whether the server, not the client, is at fault. gRPC says so under status 200.
pub fn is_server_error(status: http::StatusCode, headers: &HeaderMap) -> bool {
    status.is_server_error() || is_grpc_fault(headers)
}

/// Unknown, Unimplemented, Internal, Unavailable or DataLoss, in a head or in trailers.
pub fn is_grpc_fault(headers: &HeaderMap) -> bool {
    headers
        .get("grpc-status")
        .is_some_and(|code| matches!(code.as_bytes(), b"2" | b"12" | b"13" | b"14" | b"15"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn stored_hashes_keep_their_values() {
        // PYTHONHASHSEED=0 python3 -c 'print(hash(b"/a"))', which is SipHash-1-3 without a key
        assert_eq!(super::stable_hash(b"/a").cast_signed(), -2_520_060_772_929_842_951);
    }
}
