//! Headers that are lists.

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName};

/// The items of a comma-separated header, over all its lines.
#[inline]
pub fn list_items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let items =
        headers.get_all(name).into_iter().flat_map(|line| line.as_bytes().split(|b| *b == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// Whether `request` names this content coding, with a weight above zero.
pub fn accepts(request: &HeaderMap, coding: &[u8]) -> bool {
    list_items(request, &ACCEPT_ENCODING).any(|offer| {
        let mut parts = offer.split(|b| *b == b';').map(<[u8]>::trim_ascii);
        parts.next().is_some_and(|name| name.eq_ignore_ascii_case(coding))
            && parts.all(|weight| weight.iter().any(|b| (b'1'..=b'9').contains(b)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coding_is_accepted_by_its_whole_name_and_a_weight() {
        for (lines, expected) in [
            ("br, GZip", true),
            ("br\ngzip ; q=0.001", true),
            ("gzip;q=0.000, br", false),
            ("gzip2", false),
            ("", false),
        ] {
            let request = lines.lines().map(|it| (ACCEPT_ENCODING, it.parse().unwrap())).collect();
            assert_eq!(accepts(&request, b"gzip"), expected, "{lines}");
        }
    }
}
