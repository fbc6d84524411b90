//! Brings a schema up to date.

use graff_runtime::schema::{Migration, pending};
use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::{AssertSqlSafe, Row};

use crate::{Database, Dialect, Error};

const VERSIONS: &str = "CREATE TABLE IF NOT EXISTS graff_schemas (name VARCHAR(64) NOT NULL, \
    version BIGINT NOT NULL, oldest_reader BIGINT NOT NULL, PRIMARY KEY (name, version))";

fn has_index(error: &dyn DatabaseError) -> bool {
    error.try_downcast_ref::<MySqlDatabaseError>().is_some_and(|error| error.number() == 1061)
}

impl Database {
    /// Runs those of `migrations`, numbered from 1, that the database has not had. Replicas take turns.
    ///
    /// Four types stand for each dialect's own: `BYTES`, `UUID` (16 bytes), `PROSE` (long text), and `EXACT` (text of up
    /// to 255 bytes that is compared by them). MySQL commits each statement on its own, so each but `CREATE INDEX` must
    /// be harmless to repeat.
    pub async fn migrate(
        &self,
        schema: &'static str,
        migrations: &[Migration],
    ) -> Result<(), Error> {
        let lock = match self.dialect {
            Dialect::Sqlite => None,
            Dialect::MySql => Some(
                "SET SESSION wait_timeout = 3600; SELECT GET_LOCK(CONCAT('graff_schemas ', LEFT(DATABASE(), 48)), 3600)",
            ),
            Dialect::Postgres => Some("SELECT 1 FROM pg_advisory_lock(hashtext('graff_schemas'))"),
        };
        // The lock ends with its connection.
        let mut holder = None;
        if let Some(lock) = lock {
            sqlx::raw_sql(lock).execute(holder.insert(self.pool.acquire().await?.detach())).await?;
        }
        self.query(VERSIONS).execute(&self.pool).await?;
        let latest = "SELECT version, oldest_reader FROM graff_schemas WHERE name = ? \
            ORDER BY version DESC LIMIT 1";
        let latest = match self.query(latest).bind(schema).fetch_optional(&self.pool).await? {
            Some(row) => Some((row.try_get(0)?, row.try_get(1)?)),
            None => None,
        };
        let types = match self.dialect {
            Dialect::Sqlite => ["BLOB", "BLOB", "TEXT", "TEXT"],
            Dialect::MySql => {
                ["LONGBLOB", "BINARY(16)", "LONGTEXT CHARACTER SET utf8mb4", "VARBINARY(255)"]
            }
            Dialect::Postgres => ["BYTEA", "BYTEA", "TEXT", "TEXT COLLATE \"C\""],
        };
        for (version, migration) in pending(schema, migrations, latest)? {
            let mut transaction = self.begin().await?;
            for statement in migration.statements {
                let names = ["BYTES", "UUID", "PROSE", "EXACT"].into_iter().zip(types);
                let statement =
                    names.fold(statement.to_string(), |text, (name, own)| text.replace(name, own));
                match sqlx::query(AssertSqlSafe(statement)).execute(&mut *transaction).await {
                    Err(sqlx::Error::Database(error)) if has_index(&*error) => {}
                    outcome => _ = outcome?,
                }
            }
            let record = self.query("INSERT INTO graff_schemas VALUES (?, ?, ?)");
            let record = record.bind(schema).bind(version).bind(migration.oldest_reader);
            record.execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Migration; 3] = [
        Migration { oldest_reader: 1, statements: &["CREATE TABLE a (n BYTES)"] },
        Migration { oldest_reader: 1, statements: &["CREATE TABLE b (n BYTES)"] },
        Migration { oldest_reader: 3, statements: &["DROP TABLE a"] },
    ];

    #[tokio::test]
    async fn older_code_opens_a_newer_schema_until_a_migration_says_otherwise() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("a b?#%.db")).unwrap();
        for known in [1, 2, 2, 1, 3] {
            database.migrate("test", &ALL[..known]).await.unwrap();
        }
        let refused = database.migrate("test", &ALL[..2]).await;
        assert!(
            matches!(
                refused,
                Err(Error::Newer(graff_runtime::schema::Newer { needs: 3, has: 2, .. }))
            ),
            "{refused:?}"
        );
        assert!(folder.path().join("a b?#%.db").exists());
    }
}
