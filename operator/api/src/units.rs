//! Durations and sizes, as Kubernetes users write them.

use std::borrow::Cow;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Such as `250ms`, `2m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub SignedDuration);

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let go = text.parse::<kube::core::Duration>().ok().filter(|go| !go.is_negative());
        let parsed = go.and_then(|go| std::time::Duration::from(go).try_into().ok());
        parsed.map(Self).ok_or(format!("{text:?} is not a duration such as 250ms, 2m or 1h30m"))
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        match duration.0.as_millis() {
            millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
            millis => format!("{millis}ms"),
        }
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 24,
            "x-kubernetes-validations": [{
                "rule": r"self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')",
                "message": "must be a duration such as 250ms, 2m or 1h30m",
            }],
        })
    }
}

/// Bytes, as a number or such as `512Ki` or `4Mi`. At most 32Mi.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString")]
pub struct BodySize(pub u32);

impl TryFrom<IntOrString> for BodySize {
    type Error = &'static str;

    fn try_from(given: IntOrString) -> Result<Self, Self::Error> {
        const UNITS: [(&str, f64); 5] =
            [("Ki", 1024.0), ("Mi", 1_048_576.0), ("k", 1e3), ("M", 1e6), ("", 1.0)];
        let bytes = match given {
            IntOrString::Int(bytes) => Some(f64::from(bytes)),
            IntOrString::String(text) => UNITS.iter().find_map(|(unit, factor)| {
                Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * factor)
            }),
        };
        let bytes = bytes.filter(|bytes| (1.0..=33_554_432.0).contains(bytes));
        bytes.map(|bytes| Self(bytes as u32)).ok_or(BODY_SIZE_MESSAGE)
    }
}

const BODY_SIZE_MESSAGE: &str = "must be a size such as 512Ki or 4Mi, from 1 byte to 32Mi";

impl JsonSchema for BodySize {
    fn schema_name() -> Cow<'static, str> {
        "BodySize".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 16,
            "x-kubernetes-validations": [{
                "rule": "string(self).matches('^[0-9]+([.][0-9]+)?(Ki|Mi|k|M)?$') && \
                    !quantity(string(self)).isLessThan(quantity('1')) && \
                    !quantity(string(self)).isGreaterThan(quantity('32Mi'))",
                "message": BODY_SIZE_MESSAGE,
            }],
        })
    }
}

/// For `#[serde(default)]`.
pub(crate) fn seconds<const N: i64>() -> Duration {
    Duration(SignedDuration::from_secs(N))
}

/// For `#[serde(default)]`.
pub(crate) fn number<const N: i32>() -> i32 {
    N
}
