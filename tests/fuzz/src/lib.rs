//! The targets of `make fuzz`. Each takes any bytes, and panics if a parser breaks a promise.

mod bundle;
mod comments;
mod json;
// The binary has no library to depend on.
#[path = "../../../operator/cli/src/check/recorded.rs"]
mod recorded;

use graff_graph::pack;

/// Each has a folder of that name in `seeds`.
pub fn target(name: &str) -> fn(&[u8]) {
    match name {
        "json" => json::compare,
        "bundle" => bundle::unpack,
        "requests" => requests,
        "disqus" | "wordpress" => comments::export,
        "archive" => comments::archive,
        "html" => comments::html,
        "markdown" => comments::markdown,
        "bolt" => bolt,
        _ => panic!("no target is named {name:?}"),
    }
}

/// A request that was read can be sent.
fn requests(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(entries) = recorded::read(&text) else { return };
    let all: Vec<_> = entries.each.collect();
    assert_eq!(all.len(), entries.count);
    for recorded::Entry { place, request } in all {
        let Ok(probe) = request else { continue };
        let sent = probe.path.parse::<http::Uri>().map(|uri| uri.to_string());
        assert_eq!(sent.ok(), Some(probe.path), "{place}");
    }
}

/// A value that was read is the same once it is written and read again.
fn bolt(input: &[u8]) {
    let rewritten = |mut bytes: &[u8]| {
        let mut out = Vec::new();
        pack::write(&mut out, &pack::read(&mut bytes)?);
        Some(out)
    };
    if let Some(once) = rewritten(input) {
        assert_eq!(rewritten(&once), Some(once));
    }
}
