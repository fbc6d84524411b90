//! Serves blobs: compressed, in ranges, or as a patch.

use std::ops::Range;

use bytes::Bytes;
use graff_runtime::headers::accepts;
use graff_runtime::sendfile::FileBody;
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE,
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, IF_RANGE, RANGE, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};
use http_body_util::{Either, Full};
use uuid::Uuid;

use super::answer::{self, Answer, Refusal, text};
use super::cache::{Cached, Miss};
use super::{Edge, Peer, expo};
use crate::blob::{self, BUNDLE, Encoding, Form, Hash};

static A_IM: HeaderName = HeaderName::from_static("a-im");
const BUNDLE_VARIES: &str = "Accept-Encoding, A-IM, expo-current-update-id";

impl Edge {
    pub(super) async fn blob(&self, request: Parts, peer: &Peer) -> Result<Answer, Refusal> {
        answer::only_reads(&request.method)?;
        self.metrics.blobs.inc();
        let unknown = || Refusal::new(StatusCode::NOT_FOUND, "no such blob");
        let (hash, extension) =
            request.uri.path()[blob::PATH.len()..].split_once('.').ok_or_else(unknown)?;
        let hash: Hash = hash.parse().map_err(|_| unknown())?;
        let headers = &request.headers;
        if extension == BUNDLE
            && let Some(answer) = self.patch(hash, &request, peer).await
        {
            return Ok(answer);
        }

        let compressed = blob::is_compressed(extension);
        let encoding = if compressed && !headers.contains_key(RANGE) {
            encoding(headers)
        } else {
            Encoding::Identity
        };
        let mut form = Form { hash, encoding };
        let mut found = self.cached(form).await;
        if found.is_err() && encoding != Encoding::Identity {
            form = hash.into();
            found = self.cached(form).await;
        }
        let blob = found.map_err(|miss| match miss {
            Miss::Unknown => unknown(),
            Miss::Failed(cause) => {
                tracing::warn!(%form, cause, "cannot fetch a blob");
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the blob can't be fetched now")
            }
        })?;

        let fixed = [
            (CACHE_CONTROL, "public, max-age=31536000, immutable"),
            (CONTENT_TYPE, blob::content_type(extension)),
            (ACCEPT_RANGES, "bytes"),
            // An app's HTML or SVG must not run in a browser under this host's name.
            (CONTENT_SECURITY_POLICY, "sandbox"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let mut answer = answer::with(StatusCode::OK, fixed, Bytes::new());
        let tag = format!("\"{form}\"");
        let unchanged =
            text(headers, &IF_NONE_MATCH).is_some_and(|tags| tags == "*" || tags.contains(&tag));
        let asked =
            text(headers, &RANGE).filter(|_| text(headers, &IF_RANGE).is_none_or(|it| it == tag));
        set(&mut answer, ETAG, tag);
        if compressed {
            let varies = if extension == BUNDLE { BUNDLE_VARIES } else { "Accept-Encoding" };
            answer.headers_mut().insert(VARY, HeaderValue::from_static(varies));
        }
        if let Some(token) = form.encoding.token() {
            answer.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static(token));
        }
        let size = blob.size();
        match asked.and_then(|asked| range(asked, size)) {
            _ if unchanged => *answer.status_mut() = StatusCode::NOT_MODIFIED,
            None => {
                if extension == "zip" && request.method == http::Method::GET {
                    self.sightings.served(hash);
                }
                fill(&mut answer, blob, 0..size, &request, peer);
            }
            Some(part) if part.is_empty() => {
                answer =
                    Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, "the range is past the end")
                        .into();
                set(&mut answer, CONTENT_RANGE, format!("bytes */{size}"));
            }
            Some(part) => {
                *answer.status_mut() = StatusCode::PARTIAL_CONTENT;
                set(
                    &mut answer,
                    CONTENT_RANGE,
                    format!("bytes {}-{}/{size}", part.start, part.end - 1),
                );
                fill(&mut answer, blob, part, &request, peer);
            }
        }
        Ok(answer)
    }

    /// The patch that the device asks for, if there is one.
    async fn patch(&self, target: Hash, request: &Parts, peer: &Peer) -> Option<Answer> {
        let headers = &request.headers;
        text(headers, &A_IM)
            .filter(|kinds| kinds.contains("bsdiff") && !headers.contains_key(RANGE))?;
        let base = Uuid::try_parse(text(headers, &expo::CURRENT)?).ok()?;
        let patch = *self.index.read().patches.get(&(target, base))?;
        let blob = self.cached(patch.into()).await.ok()?;
        let fixed = [
            (HeaderName::from_static("im"), "bsdiff"),
            (CONTENT_TYPE, "application/octet-stream"),
            (CACHE_CONTROL, "private, no-store"),
            (VARY, BUNDLE_VARIES),
        ];
        let mut answer = answer::with(StatusCode::IM_USED, fixed, Bytes::new());
        set(&mut answer, HeaderName::from_static("expo-base-update-id"), base.to_string());
        if request.method == http::Method::GET {
            self.sightings.served(patch);
        }
        let all = 0..blob.size();
        fill(&mut answer, blob, all, request, peer);
        Some(answer)
    }
}

fn set(answer: &mut Answer, name: HeaderName, value: String) {
    answer.headers_mut().insert(name, value.try_into().expect("the value is ASCII of our own"));
}

fn fill(answer: &mut Answer, blob: Cached, part: Range<u64>, request: &Parts, peer: &Peer) {
    match blob {
        _ if request.method == Method::HEAD => {
            set(answer, CONTENT_LENGTH, (part.end - part.start).to_string())
        }
        Cached::Memory(bytes) => {
            *answer.body_mut() =
                Either::Left(Full::new(bytes.slice(part.start as usize..part.end as usize)));
        }
        Cached::File(file, _) => {
            let queue = (request.version < Version::HTTP_2).then(|| peer.files.clone());
            *answer.body_mut() = Either::Right(FileBody::new(file, part, queue));
        }
    }
}

fn encoding(headers: &HeaderMap) -> Encoding {
    let is_accepted = |it: &Encoding| it.token().is_some_and(|it| accepts(headers, it.as_bytes()));
    [Encoding::Brotli, Encoding::Gzip].into_iter().find(is_accepted).unwrap_or(Encoding::Identity)
}

/// The one range that is asked for, empty if it is past the end. Any other request gets the whole.
fn range(asked: &str, size: u64) -> Option<Range<u64>> {
    match asked.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => Some(size.saturating_sub(last.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..size.min(last.saturating_add(1)))
        }
    }
}
