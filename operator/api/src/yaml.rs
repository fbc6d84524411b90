//! The only use of serde_yaml, which is archived upstream.
#![expect(clippy::disallowed_methods, reason = "this is the module that the rule points to")]

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// serde_yaml stops here too, but only once it has read all, in a time that grows with the square of the depth.
const MAX_DEPTH: usize = 128;
/// What a file's aliases may stand for together, at [`VALUE`] and the length of its text for each value.
const MAX_ALIASED: usize = 64 << 20;
const VALUE: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Every document of a stream that isn't empty, with `<<` merges applied.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    let error = |error: serde_yaml::Error| Error(error.to_string());
    let text = text.trim_start_matches('\u{feff}');
    check_limits(text)?;
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut value = serde_yaml::Value::deserialize(document).map_err(error)?;
        value.apply_merge().map_err(error)?;
        if !value.is_null() {
            documents.push(serde_json::to_value(value).map_err(|error| Error(error.to_string()))?);
        }
    }
    Ok(documents)
}

/// Refuses what would cost serde_yaml too much. Wrong syntax is for that to name.
fn check_limits(text: &str) -> Result<(), Error> {
    let too_deep = |line| Error(format!("line {line}: nested deeper than {MAX_DEPTH} levels"));
    // `open` has each collection's anchor, and the `size` that came before it.
    let (mut open, mut anchored, mut size, mut aliased) = (Vec::new(), HashMap::new(), 0, 0);
    for event in Parser::new_from_str(text) {
        let (event, line) = match event {
            Ok((event, span)) => (event, span.start.line()),
            Err(error) if *error.kind() == ErrorKind::RecursionLimitExceeded => {
                return Err(too_deep(error.marker().line()));
            }
            Err(_) => break,
        };
        match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                open.push((anchor, size));
                size += VALUE;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                anchored.extend(open.pop().map(|(anchor, before)| (anchor, size - before)));
            }
            Event::Scalar(text, _, anchor, _) => {
                anchored.insert(anchor, VALUE + text.len());
                size += VALUE + text.len();
            }
            Event::Alias(anchor) => {
                let Some(more) = anchored.get(&anchor) else {
                    return Err(Error(format!("line {line}: an alias is within what it names")));
                };
                (size, aliased) = (size + more, aliased + more);
            }
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return Err(too_deep(line));
        } else if aliased > MAX_ALIASED {
            let most = MAX_ALIASED >> 20;
            return Err(Error(format!("line {line}: the aliases stand for over {most} MiB")));
        }
    }
    Ok(())
}

pub fn to_string(value: &impl Serialize) -> Result<String, Error> {
    serde_yaml::to_string(value).map_err(|error| Error(error.to_string()))
}
