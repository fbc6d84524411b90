//! What an origin holds in memory, and what has changed since a cursor.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::adoption::{Adoption, Downloads};
use super::census::Census;
use super::protocol::{Earlier, Offer, Progress, Report, Standing, Wish};
use super::records::{Loaded, Server};
use super::shelf::{Release, Shelf};
use crate::catalogue::{Head, ShelfKey};
use crate::sighting::{Batch, Levels, Salt};

/// Keys in the order of their last change.
pub struct Journal<K> {
    pub last: u64,
    by_change: BTreeMap<u64, K>,
    changes: HashMap<K, u64>,
}

impl<K: Clone + Eq + Hash> Journal<K> {
    fn new() -> Self {
        Self { last: 0, by_change: BTreeMap::new(), changes: HashMap::new() }
    }

    pub fn touch(&mut self, key: &K) {
        self.last += 1;
        if let Some(before) = self.changes.insert(key.clone(), self.last) {
            self.by_change.remove(&before);
        }
        self.by_change.insert(self.last, key.clone());
    }

    pub fn since(&self, change: u64) -> impl Iterator<Item = (u64, &K)> {
        self.by_change.range(change + 1..).map(|(change, key)| (*change, key))
    }
}

/// A wish, and how far the origin is with it.
pub struct Pursuit {
    pub wish: Arc<Wish>,
    pub fingerprint: String,
    pub progress: Progress,
    /// For the release with this serial.
    pub readings: (u32, Vec<Result<f64, String>>),
    pub _task: Option<AbortOnDropHandle<()>>,
}

pub struct State {
    pub server: Server,
    pub shelves: HashMap<ShelfKey, Arc<Shelf>>,
    /// The shelf of each line that is not retired.
    pub homes: HashMap<String, ShelfKey>,
    pub pursuits: HashMap<String, Pursuit>,
    /// The releases whose devices are counted: those that a line wants, and the one before each.
    counted: HashMap<Salt, (String, Offer)>,
    pub censuses: HashMap<Salt, Census>,
    /// The censuses that differ from their rows.
    pub unfolded: HashSet<Salt>,
    /// What the censuses have and the log has not.
    pub unlogged: Batch,
    pub adoptions: HashMap<Salt, Adoption>,
    pub unsaved_adoptions: HashSet<Salt>,
    /// What edges have served and no adoption has yet.
    pub downloads: Downloads,
    pub listings: Journal<ShelfKey>,
    pub reports: Journal<String>,
    /// In a database that was empty when it was opened: since when, and how many lines there are to be.
    pub filling: Option<(Instant, usize)>,
    /// By what fails.
    pub faults: BTreeMap<&'static str, String>,
}

fn counted<'a>(shelf: &'a Shelf, line: &str) -> impl Iterator<Item = &'a Release> {
    shelf.wanted(line).into_iter().chain(shelf.earlier(line))
}

impl State {
    pub fn new(loaded: Loaded) -> Self {
        let mut state = Self {
            server: loaded.server,
            shelves: HashMap::new(),
            homes: HashMap::new(),
            pursuits: HashMap::new(),
            counted: HashMap::new(),
            censuses: loaded.censuses,
            unfolded: loaded.logged.into_iter().collect(),
            unlogged: Batch::new(),
            adoptions: loaded.adoptions,
            unsaved_adoptions: HashSet::new(),
            downloads: Downloads::new(),
            listings: Journal::new(),
            reports: Journal::new(),
            filling: loaded.shelves.is_empty().then(|| (Instant::now(), usize::MAX)),
            faults: BTreeMap::new(),
        };
        loaded.shelves.into_iter().for_each(|shelf| state.put(shelf));
        let stale: Vec<_> = state
            .censuses
            .keys()
            .chain(state.adoptions.keys())
            .filter(|it| !state.counted.contains_key(it))
            .copied()
            .collect();
        stale.into_iter().for_each(|salt| state.drop_census(salt));
        state
    }

    pub fn head(&self) -> Option<Head> {
        self.server.settings.as_ref().map(|settings| Head {
            store: self.server.store.clone(),
            blob_url: settings.blob_url.clone(),
            trusted_proxies: settings.trusted_proxies.clone(),
        })
    }

    /// While a new database is being filled, a catalogue from the old one is the better.
    pub fn is_filling(&mut self) -> bool {
        let settled =
            || self.pursuits.values().filter(|it| it.progress != Progress::Fetching).count();
        self.filling.take_if(|(since, lines)| {
            since.elapsed() > Duration::from_secs(120) || settled() >= *lines
        });
        self.filling.is_some()
    }

    pub fn home(&self, line: &str) -> Option<&Arc<Shelf>> {
        self.shelves.get(self.homes.get(line)?)
    }

    /// Takes a shelf that has been stored.
    pub fn put(&mut self, shelf: Shelf) {
        let shelf = Arc::new(shelf);
        let before = self.shelves.insert(shelf.key.clone(), shelf.clone());
        let mut dropped = HashSet::new();
        for (before, line) in
            before.iter().flat_map(|it| it.lines.keys().map(move |line| (it, line)))
        {
            dropped.extend(counted(before, line).map(|release| release.salt));
            if self.homes.get(line) == Some(&shelf.key) {
                self.homes.remove(line);
            }
        }
        for line in shelf.lines.keys() {
            if shelf.is_active(line) {
                self.homes.insert(line.clone(), shelf.key.clone());
                self.reports.touch(line);
            }
            for release in counted(&shelf, line) {
                dropped.remove(&release.salt);
                self.counted.insert(release.salt, (line.clone(), release.offer));
                if let Some(census) = self.censuses.get_mut(&release.salt) {
                    census.thin(release.offer);
                }
            }
        }
        dropped.into_iter().for_each(|salt| self.drop_census(salt));
        self.listings.touch(&shelf.key);
    }

    fn drop_census(&mut self, salt: Salt) {
        self.counted.remove(&salt);
        if self.censuses.remove(&salt).is_some() {
            self.unfolded.insert(salt);
        }
        if self.adoptions.remove(&salt).is_some() {
            self.unsaved_adoptions.insert(salt);
        }
    }

    /// Counts what an edge saw. A release that is not counted gets a level that no device has.
    pub fn count(&mut self, batch: Batch) -> Levels {
        let mut levels = Levels::new();
        for (salt, mut sightings) in batch {
            let Some((line, offer)) = self.counted.get(&salt) else {
                levels.push((salt, u8::MAX));
                continue;
            };
            let census = self.censuses.entry(salt).or_default();
            sightings.retain(|seen| census.admit(*seen, *offer));
            if census.level > 0 {
                levels.push((salt, census.level));
            }
            if !sightings.is_empty() {
                self.reports.touch(line);
                self.unfolded.insert(salt);
                self.unlogged.push((salt, sightings));
            }
        }
        levels
    }

    pub fn report(&self, line: &str) -> Report {
        let pursuit = self.pursuits.get(line);
        Report {
            line: line.to_owned(),
            wish: pursuit.map(|it| it.fingerprint.clone()).unwrap_or_default(),
            progress: pursuit.map_or(Progress::Fetching, |it| it.progress.clone()),
            standing: self.standing(line, pursuit),
        }
    }

    fn standing(&self, name: &str, pursuit: Option<&Pursuit>) -> Option<Standing> {
        let shelf = self.home(name)?;
        let (line, release) = (shelf.lines.get(name)?, shelf.wanted(name)?);
        let census = self.censuses.get(&release.salt);
        let tally = |floor| census.map(|census| census.tally(floor)).unwrap_or_default();
        let readings =
            pursuit.map(|it| &it.readings).filter(|(serial, _)| *serial == release.serial);
        let fallback = shelf.fallbacks(release).first().map(|it| it.revision.clone());
        Some(Standing {
            version: line.version,
            serial: release.serial,
            revision: release.revision.clone(),
            digest: release.digest,
            name: shelf.name(release),
            arrival: release.arrival,
            offer: release.offer,
            fallback,
            earlier: shelf.earlier(name).map(|it| Earlier {
                revision: it.revision.clone(),
                date: it.date,
                notes: it.notes.clone(),
                all: self.censuses.get(&it.salt).map(|census| census.tally(0)).unwrap_or_default(),
            }),
            unsigned: shelf.is_unsigned(name),
            line_notes: line.notes.clone(),
            release_notes: release.notes.clone(),
            added: tally(release.offer.floor),
            all: tally(0),
            level: census.map_or(0, |census| census.level),
            readings: readings.map(|(_, readings)| readings.clone()).unwrap_or_default(),
        })
    }
}
