//! The stored form of `status.ledger`: the format, a colon, and JSON in zlib and base64.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Rises only when an older version would misread a ledger. New fields need defaults, not this.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("status.ledger has format {0} and this version reads up to {FORMAT}; upgrade Graff")]
    Newer(u32),
    #[error("status.ledger is damaged ({0}); remove it to start the evidence afresh")]
    Damaged(String),
}

pub fn unpack<T: DeserializeOwned + Default>(text: Option<&str>) -> Result<T, Unreadable> {
    let Some(text) = text else { return Ok(T::default()) };
    let damaged = |why: &dyn std::error::Error| Unreadable::Damaged(why.to_string());
    let (format, packed) = text.split_once(':').unwrap_or_default();
    match format.parse().map_err(|error| damaged(&error))? {
        format if format > FORMAT => Err(Unreadable::Newer(format)),
        _ => {
            let packed = BASE64_STANDARD.decode(packed).map_err(|error| damaged(&error))?;
            serde_json::from_reader(BufReader::new(ZlibDecoder::new(&packed[..])))
                .map_err(|error| damaged(&error))
        }
    }
}

pub fn pack(ledger: &impl Serialize) -> String {
    let json = serde_json::to_vec(ledger).expect("a ledger has string keys");
    let mut packed = Vec::new();
    ZlibEncoder::new(&json[..], Compression::new(3))
        .read_to_end(&mut packed)
        .expect("memory can be read");
    format!("{FORMAT}:{}", BASE64_STANDARD.encode(packed))
}

#[cfg(test)]
mod tests {
    use graff_rollout::{Bake, Rollout};
    use serde_json::{Value, json};

    use super::*;

    /// A fixture is from a canary's second attempt, after an abort and a retry.
    fn opens<T: Serialize + DeserializeOwned + Default>(
        text: &str,
        rollout: fn(T) -> Option<Rollout<Bake>>,
    ) {
        let (stored, ledger): (Value, T) =
            (unpack(Some(text.trim())).unwrap(), unpack(Some(text.trim())).unwrap());
        let read = json!(ledger);
        assert!(["decisions", "settings"].iter().all(|it| read[it] == stored[it]), "{read}");
        let rollout = rollout(ledger).unwrap();
        assert!(rollout.trial().is_some_and(|trial| trial.revision != rollout.stable));
        assert_eq!(json!(rollout)["attempt"], 2);
        assert!(matches!(
            unpack::<T>(Some(&text.replacen('1', "2", 1))),
            Err(Unreadable::Newer(2))
        ));
    }

    #[test]
    fn a_servers_of_format_1_opens_and_a_newer_one_is_refused() {
        let text = include_str!("bundles/ledger-format-1.txt");
        opens(text, |it: crate::bundles::server::Ledger| it.edges);
    }

    #[test]
    fn a_sites_of_format_1_opens_and_a_newer_one_is_refused() {
        let text = include_str!("comments/ledger-format-1.txt");
        opens(text, |it: crate::comments::plan::Ledger| it.api);
    }
}
