//! How each release has spread over time, and what its patches have saved. No gate reads it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Origin;
use super::shelf::{Fate, Patch, Release};
use super::state::State;
use crate::blob::Hash;

/// Takes a line's `NAMESPACE/NAME`, and gives the [`Adoption`] of the release that it wants.
pub const PATH: &str = "/adoption";
/// Where an edge sends [`Downloads`].
pub const DOWNLOADS_PATH: &str = "/downloads";
const EVERY: Duration = Duration::from_secs(2);
const MOST_POINTS: usize = 120;

/// How often each blob that may be a patch was served whole.
pub type Downloads = HashMap<Hash, u64>;

/// Of one release. It is stored, and only gains fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Adoption {
    points: Vec<Point>,
    /// By the patch's hash.
    patches: BTreeMap<Hash, Saving>,
}

/// The counts are estimates of distinct devices, as in status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Point {
    /// In Unix seconds.
    time: i64,
    percent: u8,
    offered: u64,
    running: u64,
    failed: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Saving {
    /// The revision that the patch starts from.
    base: String,
    size: u64,
    /// Of the download that it replaces.
    whole: u64,
    downloads: u64,
}

impl Adoption {
    /// Keeps the whole span in a bounded number of points, the last of which is the latest. Returns whether it was news.
    fn add(&mut self, new: Point) -> bool {
        let is_news =
            self.points.last().is_none_or(|last| Point { time: new.time, ..*last } != new);
        if !is_news {
            return false;
        }
        if let [.., before, last] = self.points[..]
            && before.percent == last.percent
            && (last.time - before.time) * (MOST_POINTS as i64) < last.time - self.points[0].time
        {
            self.points.pop();
        }
        if self.points.len() == MOST_POINTS {
            self.points = self.points.iter().step_by(2).copied().collect();
        }
        self.points.push(new);
        true
    }
}

fn has(release: &Release, blob: Hash) -> bool {
    release.content.iter().flat_map(|it| it.blobs()).any(|it| it == blob)
}

impl State {
    fn plot(&mut self, line: &str, downloads: &Downloads, time: i64) -> Option<()> {
        let shelf = self.home(line)?.clone();
        let release = shelf.wanted(line)?;
        let (all, level) =
            self.censuses.get(&release.salt).map(|it| (it.tally(0), it.level)).unwrap_or_default();
        let adoption = self.adoptions.entry(release.salt).or_default();
        let mut is_news = adoption.add(Point {
            time,
            percent: if release.fate == Fate::Live { release.offer.percent } else { 0 },
            offered: (all.offered + all.downloaded + all.running + all.failed) << level,
            running: all.running << level,
            failed: all.failed << level,
        });
        for patch in shelf.patches.iter().filter(|patch| has(release, patch.target)) {
            let Some((blob, base)) =
                patch.blob.zip(shelf.releases.iter().rfind(|it| has(it, patch.base)))
            else {
                continue;
            };
            let count = downloads.get(&blob.hash).copied().unwrap_or(0);
            is_news |= count > 0 || !adoption.patches.contains_key(&blob.hash);
            let new = Saving {
                base: base.revision.clone(),
                size: blob.size,
                whole: patch.whole,
                downloads: 0,
            };
            adoption.patches.entry(blob.hash).or_insert(new).downloads += count;
        }
        is_news.then(|| _ = self.unsaved_adoptions.insert(release.salt))
    }

    /// The lines with a report since `change`, or with a patch among `downloads`.
    fn stirred(&self, change: u64, downloads: &Downloads) -> HashSet<String> {
        let is_served =
            |patch: &Patch| patch.blob.is_some_and(|it| downloads.contains_key(&it.hash));
        let shelves = self.shelves.values().take_while(|_| !downloads.is_empty());
        let patched =
            shelves.filter(|it| it.patches.iter().any(is_served)).flat_map(|it| it.lines.keys());
        self.reports.since(change).map(|(_, line)| line).chain(patched).cloned().collect()
    }
}

impl Origin {
    pub(super) async fn take_downloads(
        self: Arc<Self>,
        downloads: Downloads,
    ) -> Result<(), String> {
        let all = &mut self.state.lock().downloads;
        downloads.into_iter().for_each(|(blob, count)| *all.entry(blob).or_default() += count);
        Ok(())
    }

    pub(super) async fn adoption(self: Arc<Self>, line: String) -> Result<Adoption, String> {
        let state = self.state.lock();
        let release = state.home(&line).and_then(|shelf| shelf.wanted(&line));
        Ok(release.and_then(|it| state.adoptions.get(&it.salt)).cloned().unwrap_or_default())
    }

    pub(super) async fn plot(self: Arc<Self>) {
        let mut change = 0;
        for round in 0_u64.. {
            tokio::time::sleep(EVERY).await;
            let unsaved: Vec<_> = {
                let (mut state, now) = (self.state.lock(), Timestamp::now().as_second());
                let downloads = std::mem::take(&mut state.downloads);
                for line in state.stirred(change, &downloads) {
                    state.plot(&line, &downloads, now);
                }
                change = state.reports.last;
                state.unsaved_adoptions.iter().copied().take_while(|_| round % 5 == 0).collect()
            };
            // A few at a time, so that a rollback never waits long for its turn.
            for some in unsaved.chunks(32) {
                let records = self.records.lock().await;
                let rows = {
                    let mut state = self.state.lock();
                    some.iter().for_each(|salt| _ = state.unsaved_adoptions.remove(salt));
                    some.iter().map(|salt| (*salt, state.adoptions.get(salt).cloned())).collect()
                };
                if self.stored(records.save_adoptions(rows)).await.is_err() {
                    self.state.lock().unsaved_adoptions.extend(some);
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_adoption_keeps_its_start_its_present_and_no_wide_gap() {
        let mut adoption = Adoption::default();
        for time in (0..200_000).step_by(2) {
            assert!(adoption.add(Point { time, running: time as u64, ..Point::default() }));
            assert!(
                adoption.points.len() <= MOST_POINTS
                    && adoption.points.last().unwrap().time == time
            );
        }
        assert!(!adoption.add(Point { time: 300_000, ..*adoption.points.last().unwrap() }));
        let widest = adoption.points.windows(2).map(|it| it[1].time - it[0].time).max().unwrap();
        assert!(adoption.points[0].time == 0 && widest < 200_000 / 8, "{widest}");
    }
}
