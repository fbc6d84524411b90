//! Undoes `Content-Encoding`, up to a size.

use std::borrow::Cow;
use std::io::Read;

use graff_runtime::headers::{accepts, list_items};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undecoded {
    TooLarge,
    /// An unknown coding, or bytes that aren't in the coding they claim.
    Unreadable,
}

/// The codings of an answer, in the order they were applied.
pub fn codings(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    list_items(headers, &CONTENT_ENCODING)
        .filter(|coding| !coding.eq_ignore_ascii_case(b"identity"))
}

/// Whether a client that sent `request` can read an answer with these headers.
pub fn is_accepted(request: &HeaderMap, answer: &HeaderMap) -> bool {
    codings(answer).all(|coding| accepts(request, coding))
}

pub fn decode<'a>(
    headers: &HeaderMap,
    body: &'a [u8],
    limit: usize,
) -> Result<Cow<'a, [u8]>, Undecoded> {
    let mut body = Cow::Borrowed(body);
    if !body.is_empty() {
        let codings: Vec<_> = codings(headers).take(4).collect();
        for coding in codings.into_iter().rev() {
            body = decode_once(coding, &body, limit)?.into();
        }
    }
    Ok(body)
}

fn decode_once(coding: &[u8], body: &[u8], limit: usize) -> Result<Vec<u8>, Undecoded> {
    let reader: Box<dyn Read> = match coding.to_ascii_lowercase().as_slice() {
        b"gzip" | b"x-gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
        b"deflate" => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        b"br" => Box::new(brotli_decompressor::Decompressor::new(body, 4096)),
        b"zstd" => Box::new(zstd::Decoder::with_buffer(body).map_err(|_| Undecoded::Unreadable)?),
        _ => return Err(Undecoded::Unreadable),
    };
    let mut decoded = Vec::with_capacity(limit.min(body.len() * 6));
    reader.take(limit as u64 + 1).read_to_end(&mut decoded).map_err(|_| Undecoded::Unreadable)?;
    if decoded.len() > limit { Err(Undecoded::TooLarge) } else { Ok(decoded) }
}
