//! Archives in a bucket: written on a schedule, and imported into a new site.

use std::error::Error;
use std::io::{self, BufReader};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use graff_runtime::causes;
use object_store::path::Path;
use object_store::{ObjectStoreExt, WriteMultipart};
use serde::{Deserialize, Serialize};
use tokio_util::io::{StreamReader, SyncIoBridge};
use uuid::Uuid;

use super::Chunks;
use super::export::export;
use crate::Site;
use crate::admin::Word;
use crate::config::Bucket;
use crate::store::{Memo, Stage};
use crate::time::Time;

const ENDING: &str = ".jsonl.gz";
const TICK: Duration = Duration::from_secs(1);
/// After a failure. It doubles, up to the longest.
const REST: [Duration; 2] = [Duration::from_secs(2), Duration::from_mins(15)];
/// S3 takes 10,000 parts.
const PART: usize = 16 << 20;

type Trouble = Box<dyn Error + Send + Sync>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackedUp {
    /// Of the last that succeeded: when it began, its path in the storage, and its size.
    pub time: Option<Time>,
    pub path: String,
    pub bytes: u64,
    /// Why one has failed since.
    pub failure: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Restoring {
    import: Option<Uuid>,
    pub trouble: Option<String>,
}

/// Oldest first.
async fn backups((bucket, _): &Bucket, folder: &Path) -> Result<Vec<Path>, Trouble> {
    let is_ours = |path: &Path| {
        path.filename()
            .and_then(|it| it.strip_suffix(ENDING))
            .is_some_and(|it| it.parse::<jiff::Timestamp>().is_ok())
    };
    let mut all: Vec<_> = bucket
        .list_with_delimiter(Some(folder))
        .await?
        .objects
        .into_iter()
        .map(|it| it.location)
        .filter(is_ours)
        .collect();
    all.sort();
    Ok(all)
}

impl Site {
    pub(crate) async fn back_up_on_schedule(self: Arc<Self>) {
        let Some(bucket) = &self.backups else { return };
        let mut rest = REST[0];
        loop {
            tokio::time::sleep(TICK).await;
            let Ok(last) = self.store.recall::<BackedUp>(Memo::BACKUP).await else { continue };
            last.time.inspect(|time| self.metrics.last_backup.set(time.timestamp().as_second()));
            let (rules, civil) = (self.rules.load_full(), |time: Time| {
                chrono::DateTime::from_timestamp_micros(time.0).unwrap_or_default()
            });
            let Some((cron, schedule)) =
                rules.schedule.as_ref().zip(rules.settings.backup.as_ref())
            else {
                continue;
            };
            let is_due = last.time.is_none_or(|time| {
                cron.find_next_occurrence(&civil(time), false)
                    .is_ok_and(|next| next <= civil(Time::now()))
            });
            // Backups of an empty store would push the real ones out.
            if !is_due || !self.is_used().await.unwrap_or(false) {
                continue;
            }
            let outcome = self.back_up(bucket, schedule.keep as usize).await;
            let now =
                outcome.unwrap_or_else(|error| BackedUp { failure: Some(causes(&*error)), ..last });
            let _it_is_made_again = self.store.remember(Memo::BACKUP, &now).await;
            rest = match now.failure {
                None => REST[0],
                Some(error) => {
                    tracing::error!(error, "the backup failed");
                    tokio::time::sleep(rest).await;
                    REST[1].min(2 * rest)
                }
            };
        }
    }

    async fn back_up(&self, bucket: &Bucket, keep: usize) -> Result<BackedUp, Trouble> {
        let (time, folder, mut bytes) = (Time::now(), bucket.1.clone().join(&*self.wiring.name), 0);
        let name = format!("{}{ENDING}", time.timestamp().strftime("%Y%m%dT%H%M%SZ"));
        let mut upload = WriteMultipart::new_with_chunk_size(
            bucket.0.put_multipart(&folder.clone().join(&*name)).await?,
            PART,
        );
        let copy = async {
            let mut pieces = export(self.store.clone());
            while let Some(piece) = pieces.next().await.transpose()? {
                upload.wait_for_capacity(2).await?;
                bytes += piece.len() as u64;
                upload.put(piece);
            }
            Ok::<_, Trouble>(())
        };
        if let Err(error) = copy.await {
            let _a_lifecycle_rule_may = upload.abort().await;
            return Err(error);
        }
        upload.finish().await?;
        let prune = async {
            for old in backups(bucket, &folder).await?.iter().rev().skip(keep.max(1)) {
                bucket.0.delete(old).await?;
            }
            Ok::<_, Trouble>(())
        };
        let failure = prune.await.err().map(|error| {
            format!("it was made, but old ones can't be deleted: {}", causes(&*error))
        });
        Ok(BackedUp {
            time: Some(time),
            path: format!("{}/{name}", self.wiring.name),
            bytes,
            failure,
        })
    }

    pub(crate) async fn restore_if_empty(self: Arc<Self>) {
        let Some(bucket) = &self.restore else { return };
        let mut rest = REST[0];
        while !self.is_used().await.unwrap_or(false) {
            let settings = self.settings();
            if settings.revision > 0
                && !settings.expects_data
                && let Err(error) = self.restore(bucket).await
            {
                let trouble = Some(causes(&*error));
                let _it_is_tried_again =
                    self.store.remember(Memo::RESTORE, &Restoring { import: None, trouble }).await;
                tokio::time::sleep(rest).await;
                rest = REST[1].min(2 * rest);
            }
            tokio::time::sleep(TICK / 4).await;
        }
    }

    /// Starts the import, unless one is under way.
    async fn restore(self: &Arc<Self>, bucket: &Bucket) -> Result<(), Trouble> {
        let Ok(Restoring { import, .. }) = self.store.recall(Memo::RESTORE).await else {
            return Ok(());
        };
        if let Some(id) = import {
            let Ok(import) = self.steer_import(id, &Word::Ask).await else { return Ok(()) };
            return if import.stage == Stage::Undone { Err(import.cause.into()) } else { Ok(()) };
        }
        let bytes = bucket.0.get(&self.backup_to_restore(bucket).await?).await?.into_stream();
        let (input, id) = (
            SyncIoBridge::new(StreamReader::new(bytes.map_err(io::Error::other))),
            self.begin_import().await?.id,
        );
        let (site, runtime, mut numbers) = (self.clone(), tokio::runtime::Handle::current(), 0..);
        let stage = move || {
            let mut chunks = Chunks::new(|chunk| {
                runtime
                    .block_on(site.stage_chunk(id, numbers.next().unwrap_or(0), &chunk))
                    .map_err(io::Error::other)
            });
            super::read(BufReader::new(flate2::read::MultiGzDecoder::new(input)), |line| {
                chunks.push([line])
            })?;
            Ok::<_, Trouble>(chunks.flush()?)
        };
        let staged = tokio::task::spawn_blocking(stage).await?;
        self.steer_import(
            id,
            &staged.as_ref().map_or_else(|error| Word::Abort(error.to_string()), |()| Word::Apply),
        )
        .await?;
        staged?;
        Ok(self
            .store
            .remember(Memo::RESTORE, &Restoring { import: Some(id), trouble: None })
            .await?)
    }

    /// The one that the spec names, or the newest of the site that it names, of this one, or of the only one.
    async fn backup_to_restore(&self, bucket: &Bucket) -> Result<Path, Trouble> {
        let named = self.wiring.restore_path.as_deref();
        let place = named
            .unwrap_or(&self.wiring.name)
            .split('/')
            .filter(|it| !it.is_empty())
            .fold(bucket.1.clone(), Path::join);
        if named.is_some_and(|it| it.ends_with(ENDING)) {
            return Ok(place);
        } else if let Some(newest) = backups(bucket, &place).await?.pop() {
            return Ok(newest);
        }
        let sites = bucket.0.list_with_delimiter(Some(&bucket.1)).await?.common_prefixes;
        let only = if let (None, [only]) = (named, &sites[..]) {
            backups(bucket, only).await?.pop()
        } else {
            None
        };
        let names: Vec<_> = sites.iter().filter_map(Path::filename).take(10).collect();
        Ok(only.ok_or_else(|| {
            format!(
                "there is no backup in {place}; the storage has the paths [{}]",
                names.join(", ")
            )
        })?)
    }
}
