//! The versions of what is stored: a document's format, and a database's schema.

use serde::{Deserialize, Serialize};

/// A format's number as it is stored: this version writes `N`, and refuses a higher one.
///
/// It rises only when an older version would misread the data. New fields need defaults, not this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "i64", try_from = "i64")]
pub struct Format<const N: i64>;

#[derive(Debug, thiserror::Error)]
#[error("a later Graff wrote it in format {needs}, and this one reads up to {has}; upgrade Graff")]
pub struct NewerFormat {
    needs: i64,
    has: i64,
}

impl<const N: i64> From<Format<N>> for i64 {
    fn from(_: Format<N>) -> Self {
        N
    }
}

impl<const N: i64> TryFrom<i64> for Format<N> {
    type Error = NewerFormat;

    fn try_from(needs: i64) -> Result<Self, NewerFormat> {
        if needs > N { Err(NewerFormat { needs, has: N }) } else { Ok(Self) }
    }
}

/// One version of a schema. Once released, it never changes.
pub struct Migration {
    /// The oldest version whose code can still use the database afterwards.
    pub oldest_reader: i64,
    pub statements: &'static [&'static str],
}

#[derive(Debug, thiserror::Error)]
#[error("a later Graff wrote this database: it takes {schema} schema {needs}, and this has {has}")]
pub struct Newer {
    pub schema: &'static str,
    pub needs: i64,
    pub has: i64,
}

/// Those of `migrations`, numbered from 1, that a database has not had. `latest` is its version and oldest reader.
pub fn pending<'a>(
    schema: &'static str,
    migrations: &'a [Migration],
    latest: Option<(i64, i64)>,
) -> Result<Vec<(i64, &'a Migration)>, Newer> {
    let ((stored, needs), has) = (latest.unwrap_or_default(), migrations.len() as i64);
    if needs > has {
        return Err(Newer { schema, needs, has });
    }
    Ok((1..).zip(migrations).filter(|(version, _)| *version > stored).collect())
}
