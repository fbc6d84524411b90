//! The stores behind a bundle server or a site, from their URLs.

use std::path::Path;

use anyhow::Context;
use graff_bundles::catalogue::redis;
use graff_bundles::storage::Storage;
use graff_bundles::{edge, origin};
use graff_comments::config::{Role, Secrets, Wiring};
use graff_controller::bundles::Stores;
use graff_sql::Database;

/// What `stores` leaves out is kept in the folder `data`.
pub fn origin(server: String, stores: &Stores, data: &Path) -> anyhow::Result<origin::Backing> {
    let local = |name| anyhow::Ok(std::path::absolute(data.join(name))?);
    let database = match &stores.database {
        Some(url) => Database::server(url.trim()).context("spec.database")?,
        None => {
            std::fs::create_dir_all(data)
                .with_context(|| format!("cannot make {}", data.display()))?;
            Database::sqlite(&local("bundles.db")?)?
        }
    };
    let storage = match bucket(stores)? {
        Some(bucket) => bucket,
        None => Storage::folder(&local("blobs")?)
            .with_context(|| format!("cannot write in {}", data.display()))?,
    };
    Ok(origin::Backing { server, database, storage, redis: redis(stores)? })
}

pub fn edge(
    server: String,
    stores: &Stores,
    origin: edge::OriginLink,
) -> anyhow::Result<edge::Backing> {
    Ok(edge::Backing { server, origin, storage: bucket(stores)?, redis: redis(stores)? })
}

/// Without a database, the site is kept in the folder `data`.
pub fn comments(
    role: Role,
    wiring: Wiring,
    secrets: Secrets,
    data: &Path,
) -> anyhow::Result<graff_comments::Backing> {
    let bucket = |name| {
        secrets.get(name).map(|url| Storage::bucket(url).map(Storage::into_parts)).transpose()
    };
    let (backups, restore) = (
        bucket(Secrets::BACKUP).context("spec.backup.storage")?,
        bucket(Secrets::RESTORE).context("spec.restoreFrom.storage")?,
    );
    Ok(graff_comments::Backing {
        role,
        wiring,
        secrets,
        folder: std::path::absolute(data)?,
        backups,
        restore,
        stable: None,
    })
}

fn bucket(stores: &Stores) -> anyhow::Result<Option<Storage>> {
    stores.storage.as_deref().map(Storage::bucket).transpose().context("spec.storage")
}

fn redis(stores: &Stores) -> anyhow::Result<Option<redis::Client>> {
    stores.redis.as_deref().map(redis::client).transpose().context("spec.redis")
}
