//! Gathers what an edge sees of devices, and sends it to the origin.

use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;

use super::Edge;
use super::answer::Refusal;
use super::index::Release;
use crate::blob::Hash;
use crate::origin::adoption::{DOWNLOADS_PATH, Downloads};
use crate::sighting::{self, Batch, Levels, Network, Salt, Sighting, Stage};

const EVERY: Duration = Duration::from_millis(250);
/// While the origin is away, the first so many wait for it: four megabytes.
const MOST_WAITING: usize = 256 << 10;
/// Only failures may take the last of the room.
const MOST_BESIDE_FAILURES: usize = MOST_WAITING * 3 / 4;
/// Levels are forgotten after so many sends, since a release can come to be counted again.
const LEVELS_LAST: u32 = 20;

#[derive(Default)]
pub struct Outbox(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    sightings: Vec<(Salt, Sighting)>,
    /// How many of them are on their way.
    sent: usize,
    levels: HashMap<Salt, u8>,
    downloads: Downloads,
}

impl Outbox {
    /// A device outside the release's step does not count.
    pub fn add(
        &self,
        release: &Release,
        id: Option<&str>,
        stage: Stage,
        network: impl FnOnce() -> Network,
    ) {
        let Some(device) =
            id.map(|id| release.salt.device(id)).filter(|it| it.bucket() < release.percent)
        else {
            return;
        };
        let mut waiting = self.0.lock();
        let room = if stage == Stage::Failed { MOST_WAITING } else { MOST_BESIDE_FAILURES };
        if waiting.sightings.len() < room
            && waiting.levels.get(&release.salt).is_none_or(|&it| device.is_sampled(it))
        {
            waiting
                .sightings
                .push((release.salt, Sighting::new(release.salt, device, network(), stage)));
        }
    }

    /// Counts a download of what may be a patch.
    pub fn served(&self, blob: Hash) {
        *self.0.lock().downloads.entry(blob).or_default() += 1;
    }

    /// A client sends a report once, unless it is refused.
    pub fn check_room(&self) -> Result<(), Refusal> {
        if self.0.lock().sightings.len() < MOST_BESIDE_FAILURES {
            return Ok(());
        }
        Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "reports can't be stored now; send it again later",
        ))
    }

    /// The oldest that wait. They stay until [`Self::delivered`].
    fn batch(&self) -> Batch {
        let mut oldest = {
            let waiting = &mut *self.0.lock();
            waiting.sent = waiting.sightings.len().min(MOST_WAITING / 8);
            waiting.sightings[..waiting.sent].to_vec()
        };
        oldest.sort_unstable();
        oldest.dedup();
        let of_one =
            |all: &[(Salt, Sighting)]| (all[0].0, all.iter().map(|(_, seen)| *seen).collect());
        oldest.chunk_by(|a, b| a.0 == b.0).map(of_one).collect()
    }

    /// Returns whether another full batch waits.
    fn delivered(&self, levels: Levels) -> bool {
        let waiting = &mut *self.0.lock();
        waiting.sightings.drain(..std::mem::take(&mut waiting.sent));
        waiting.levels.extend(levels);
        waiting.sightings.len() >= MOST_WAITING / 8
    }
}

impl Edge {
    pub(super) async fn report(&self) {
        for round in 0_u32.. {
            tokio::time::sleep(EVERY).await;
            if round % LEVELS_LAST == 0 {
                self.sightings.0.lock().levels.clear();
            }
            self.flush().await;
            let downloads = std::mem::take(&mut self.sightings.0.lock().downloads);
            if !downloads.is_empty() {
                let _only_shown = self
                    .backing
                    .origin
                    .call::<()>(DOWNLOADS_PATH, &downloads, Duration::from_secs(1))
                    .await;
            }
        }
    }

    /// Sends what waits. Call it once more after [`Self::run`] has been dropped.
    pub async fn flush(&self) {
        loop {
            let batch = self.sightings.batch();
            if batch.is_empty() {
                return;
            }
            let answer =
                self.backing.origin.call(sighting::PATH, &batch, Duration::from_secs(5)).await;
            if !answer.is_ok_and(|levels| self.sightings.delivered(levels)) {
                return;
            }
        }
    }
}
