//! The versions of a stored schema, in any kind of database.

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
