//! The requests in a list of paths, an access log or a HAR file.

use std::collections::BTreeMap;

use graff_switch::probe::Probe;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

/// What a browser encodes, since no request line may hold it.
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// They describe one connection or one client's cache, not the request.
const DROPPED_HEADERS: [&str; 9] = [
    "host",
    "connection",
    "keep-alive",
    "content-length",
    "transfer-encoding",
    "te",
    "upgrade",
    "if-none-match",
    "if-modified-since",
];

pub struct Entry {
    /// Such as `line 7`.
    pub place: String,
    pub request: Result<Probe, String>,
}

pub struct Entries<'a> {
    pub count: usize,
    pub each: Box<dyn Iterator<Item = Entry> + 'a>,
}

impl From<Vec<Entry>> for Entries<'_> {
    fn from(all: Vec<Entry>) -> Self {
        Self { count: all.len(), each: Box::new(all.into_iter()) }
    }
}

/// A line becomes a request only when its turn comes, since a request takes many times its memory.
pub fn read(text: &str) -> Result<Entries<'_>, String> {
    if text.contains('\0') && text.lines().all(|line| line.is_empty() || line.contains('\0')) {
        Err("it is not UTF-8 text".into())
    } else if is_har(text) {
        let har: Har =
            serde_json::from_str(text).map_err(|error| format!("not a HAR file: {error}"))?;
        let entry =
            |(number, HarRequest(request))| Entry { place: format!("entry {number}"), request };
        let count = har.log.entries.len();
        Ok(Entries { count, each: Box::new((1..).zip(har.log.entries).map(entry)) })
    } else {
        let lines = (1_u64..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
        let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let entry =
            |(number, line)| Entry { place: format!("line {number}"), request: of_line(line) };
        Ok(Entries { count: lines.clone().count(), each: Box::new(lines.map(entry)) })
    }
}

/// A container's JSON log has a `log` too, but as a string.
pub fn is_har(text: &str) -> bool {
    let start = ["{", "\"log\"", ":", "{"];
    start.into_iter().try_fold(text, |rest, token| rest.trim_start().strip_prefix(token)).is_some()
}

fn of_line(line: &str) -> Result<Probe, String> {
    if line.contains(char::REPLACEMENT_CHARACTER) && !line.contains(" HTTP/") {
        return Err("it is not UTF-8 text".into());
    }
    if line.starts_with('{') {
        return of_json_log(line);
    }
    // The common and combined log formats, and those of most proxies, quote the request line.
    let line = if line.contains(" HTTP/") { &unescaped(line) } else { line };
    let quoted = line.split('"').skip(1).step_by(2).find(|part| part.contains(" HTTP/"));
    let words: Vec<_> = quoted.unwrap_or(line.trim_matches('"')).split_whitespace().collect();
    match words[..] {
        [target] => request("GET", target),
        [method, target] => request(method, target),
        [method, target, version] if version.starts_with("HTTP/") => request(method, target),
        _ => Err("expected a path, a method and a path, or a line of an access log".into()),
    }
}

/// nginx and Apache log an odd byte as `\xHH`, and Apache a quote and a backslash as `\"` and `\\`.
fn unescaped(line: &str) -> String {
    let mut pieces = line.split('\\');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        plain.extend(match piece.as_bytes() {
            [b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                ["%", &piece[1..]]
            }
            [b'"', ..] => ["%22", &piece[1..]],
            [] => ["\\", pieces.next().unwrap_or_default()],
            _ => ["\\", piece],
        });
    }
    plain
}

/// The field names of nginx, Envoy, Traefik and Caddy, and that of a container's log.
fn of_json_log(line: &str) -> Result<Probe, String> {
    let record: Value = serde_json::from_str(line).map_err(|error| format!("not JSON: {error}"))?;
    let field = |names: &[&str]| {
        let mut found = names.iter().filter_map(|name| record.pointer(name)?.as_str());
        found.find(|text| !matches!(*text, "" | "-")).map(str::trim)
    };
    let method = field(&["/method", "/request_method", "/RequestMethod", "/request/method"]);
    let target = field(&["/request_uri", "/RequestPath", "/request/uri", "/path", "/uri", "/url"]);
    match (method, target, field(&["/request"]), field(&["/log"])) {
        (_, _, Some(line), _) if !line.starts_with('{') => of_line(line),
        (Some(method), Some(target), ..) => match field(&["/args", "/query_string", "/query"]) {
            Some(query) if !target.contains('?') => {
                request(method, &format!("{target}?{}", query.trim_start_matches('?')))
            }
            _ => request(method, target),
        },
        (.., Some(line)) => of_line(line),
        _ => Err("it has no method and path".into()),
    }
}

pub fn request(method: &str, target: &str) -> Result<Probe, String> {
    const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
    let method = METHODS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(method))
        .ok_or("it starts with no path and no HTTP method")?;
    let path = match target
        .split_once("://")
        .filter(|(scheme, _)| matches!(&*scheme.to_lowercase(), "http" | "https"))
    {
        Some((_, rest)) => {
            let after_host = &rest[rest.find(['/', '?']).unwrap_or(rest.len())..];
            format!("/{}", after_host.strip_prefix('/').unwrap_or(after_host))
        }
        None if target.starts_with('/') => target.to_owned(),
        None => return Err("a path must start with /".into()),
    };
    if path.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not UTF-8 text".into());
    }
    let path = utf8_percent_encode(path.split('#').next().unwrap_or_default(), ENCODED).to_string();
    Ok(Probe { method: method.into(), path, headers: BTreeMap::new(), body: String::new() })
}

#[derive(Deserialize)]
struct Har {
    log: HarLog,
}

#[derive(Deserialize)]
struct HarLog {
    entries: Vec<HarRequest>,
}

/// The answers, which are most of the file, are not kept.
#[derive(Deserialize)]
struct HarEntry {
    #[serde(default)]
    request: Value,
}

#[derive(Deserialize)]
#[serde(from = "HarEntry")]
struct HarRequest(Result<Probe, String>);

impl From<HarEntry> for HarRequest {
    fn from(entry: HarEntry) -> Self {
        Self(of_har(entry))
    }
}

fn of_har(HarEntry { request: given }: HarEntry) -> Result<Probe, String> {
    let (Some(method), Some(url)) = (given["method"].as_str(), given["url"].as_str()) else {
        return Err("it has no request.method and request.url".into());
    };
    let mut probe = request(method.trim(), url.trim())?;
    let headers = given["headers"].as_array().into_iter().flatten();
    for (name, value) in headers.filter_map(|header| {
        Some((header["name"].as_str()?.to_lowercase(), header["value"].as_str()?))
    }) {
        if !name.starts_with(':') && !DROPPED_HEADERS.contains(&&*name) {
            let separator = if name == "cookie" { "; " } else { ", " };
            probe
                .headers
                .entry(name)
                .and_modify(|line| *line = format!("{line}{separator}{value}"))
                .or_insert(value.into());
        }
    }
    probe.body = given["postData"]["text"].as_str().unwrap_or_default().into();
    if let Some(media_type) =
        given["postData"]["mimeType"].as_str().filter(|media_type| !media_type.is_empty())
    {
        probe.headers.entry("content-type".into()).or_insert(media_type.into());
    }
    Ok(probe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_as_people_and_servers_write_them() {
        for (line, expected) in [
            ("/a?b=1#top", "GET /a?b=1"),
            ("head\t/é", "HEAD /%C3%A9"),
            ("\"/quoted\"", "GET /quoted"),
            ("https://example.test:8443/a/b?c=/d", "GET /a/b?c=/d"),
            ("HTTP://example.test?c=/d", "GET /?c=/d"),
            ("/go?to=https://example.test/x", "GET /go?to=https://example.test/x"),
            (
                r#"192.0.2.1 - - [01/Mar/2026:12:00:00 +0000] "POST /a HTTP/1.1" 200 5 "-" "curl/8""#,
                "POST /a",
            ),
            (r#"[x] "GET /caf\xC3\xa9?q=\x22a\x22 HTTP/1.1" 200"#, "GET /caf%C3%a9?q=%22a%22"),
            (r#"[x] "GET /?q=\"a\"&b=\\x41 HTTP/1.1" 200"#, r"GET /?q=%22a%22&b=\x41"),
            ("/`?q=<b>", "GET /%60?q=%3Cb%3E"),
            (r#"{"request_method":"GET ","uri":"/a b","args":"c=1"}"#, "GET /a%20b?c=1"),
            (r#"{"method":"GET","request_uri":"/a?c=1","args":"c=1"}"#, "GET /a?c=1"),
            (r#"{"method":"GET","path":"/a","query":"-"}"#, "GET /a"),
            (r#"{"log":"[x] \"GET /a HTTP/1.1\" 200\n","stream":"stdout"}"#, "GET /a"),
            (r#"{"RequestMethod":"GET","RequestPath":"/a"}"#, "GET /a"),
            (r#"{"request":"DELETE /a HTTP/2.0"}"#, "DELETE /a"),
            (r#"{"request":{"method":"GET","uri":"/a"}}"#, "GET /a"),
        ] {
            assert_eq!(
                of_line(line).map(|probe| format!("{} {}", probe.method, probe.path)),
                Ok(expected.into())
            );
        }
        for line in [
            "api/a",
            "/a /b",
            "FETCH /a",
            r#"192.0.2.1 - - [x] "\x16\x03" 400 0"#,
            "{",
            "/a\u{fffd}",
        ] {
            assert!(of_line(line).is_err(), "{line}");
        }
    }
}
