//! A site's own name for an article, and the discussion that belongs to it.

use uuid::Uuid;

use crate::store::derived_id;

pub const MAX_KEY: usize = 2048;

const TRACKERS: [&str; 17] = [
    "fbclid",
    "gclid",
    "gclsrc",
    "dclid",
    "gbraid",
    "wbraid",
    "gad_source",
    "msclkid",
    "yclid",
    "twclid",
    "ttclid",
    "igshid",
    "mc_cid",
    "mc_eid",
    "mkt_tok",
    "_ga",
    "_gl",
];

/// `key` without its tracking parameters. Ids are derived from this, so a change would hide discussions.
pub fn clean(key: &str) -> String {
    let key = key.trim();
    let (start, fragment) = key.split_at(key.find('#').unwrap_or(key.len()));
    let Some((path, query)) = start.split_once('?') else { return key.into() };
    let is_kept = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !pair.is_empty() && !name.starts_with("utm_") && !TRACKERS.contains(&&*name)
    };
    let query = query.split('&').filter(is_kept).collect::<Vec<_>>().join("&");
    [path, if query.is_empty() { "" } else { "?" }, &query, fragment].concat()
}

/// It is known before the discussion exists, so a reader can wait for its first comment.
pub fn id(key: &str) -> Uuid {
    derived_id(&[b"article", clean(key).as_bytes()])
}

/// If the key is a web address.
pub fn origin(key: &str) -> Option<String> {
    let url = url::Url::parse(key).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    Some(url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_loses_only_tracking_parameters() {
        for (key, cleaned) in [
            ("/a?fbclid=x", "/a"),
            ("https://a.example/?utm_source=x&p=4&GCLID=1#top", "https://a.example/?p=4#top"),
            ("/?p=6", "/?p=6"),
            ("/#/story?id=1", "/#/story?id=1"),
            ("Story 7/", "Story 7/"),
        ] {
            assert_eq!(super::clean(key), cleaned);
        }
    }
}
