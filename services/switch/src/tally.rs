//! What a switch has counted. Tallies add up, over time and over pods, and hold no user data.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::compare::Differences;
use crate::endpoint::keep;

const MAX_FIELDS: usize = 32;
const SKETCH_SIZE: usize = 32;

/// Why a request in Shadow or Compare was not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Write,
    Stream,
    TooLarge,
    Unsampled,
    Overload,
    /// One side recognised the client's cached copy; validators are not expected to match.
    NotModified,
    /// The answering side failed, or a body broke off.
    Broken,
    /// Its client has just written, and the candidate may not have that yet.
    OwnWrite,
}

impl Skip {
    pub const ALL: [Self; 8] = [
        Self::Write,
        Self::Stream,
        Self::TooLarge,
        Self::Unsampled,
        Self::Overload,
        Self::NotModified,
        Self::Broken,
        Self::OwnWrite,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Stream => "stream",
            Self::TooLarge => "tooLarge",
            Self::Unsampled => "unsampled",
            Self::Overload => "overload",
            Self::NotModified => "notModified",
            Self::Broken => "broken",
            Self::OwnWrite => "ownWrite",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    /// All requests, and those that no upstream answered.
    pub requests: Ratio,
    /// By epoch.
    pub routes: BTreeMap<String, RouteTally>,
    pub trials: Vec<TrialTally>,
    /// Endpoints that recur and are not in the config.
    pub endpoints: BTreeSet<String>,
    /// Patterns such as `GET /articles/{slug}`, under which many paths were seen.
    pub slugs: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RouteTally {
    pub comparisons: Comparisons,
    /// How each side served the same requests.
    pub legacy: Draws,
    pub candidate: Draws,
    /// The reads of a promoted route, and those that legacy had to serve for it.
    pub live: Ratio,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ratio {
    pub bad: u64,
    pub total: u64,
}

/// The comparisons of one route, or of one canary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Comparisons {
    pub compared: Ratio,
    /// The comparisons that were picked on arrival, and prove something.
    pub evidence: Ratio,
    /// By [`Skip::name`].
    pub skipped: BTreeMap<String, u64>,
    pub differences: Fields,
    /// Headers that only the candidate sends, and that are no mismatch.
    pub harmless: Fields,
    /// Fields that keep differing in a way that means nothing.
    pub noise: Fields,
    pub urls: Distinct,
}

/// The draws between a canary and the stable pods, at one share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TrialTally {
    pub trial: String,
    pub one_in: u32,
    pub canary: Draws,
    pub stable: Draws,
    pub comparisons: Comparisons,
    /// Sampled mismatches of the canary that the stable pods have too.
    pub inherited: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Draws {
    pub errors: Ratio,
    /// Requests by the upper bound of their latency bucket, in microseconds.
    pub latency: BTreeMap<u64, u64>,
}

/// How often each field differed. It keeps the commonest few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(BTreeMap<String, u64>);

/// Counts distinct things from their smallest hashes: exactly up to 31, then to about a fifth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distinct(BTreeSet<u32>);

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.requests.merge(other.requests);
        other.endpoints.iter().for_each(|name| keep(&mut self.endpoints, name.clone()));
        other.slugs.iter().for_each(|name| keep(&mut self.slugs, name.clone()));
        for (epoch, new) in &other.routes {
            let known = self.routes.entry(epoch.clone()).or_default();
            known.comparisons.merge(&new.comparisons);
            known.legacy.merge(&new.legacy);
            known.candidate.merge(&new.candidate);
            known.live.merge(new.live);
        }
        for new in &other.trials {
            match self.trials.iter_mut().find(|t| t.trial == new.trial && t.one_in == new.one_in) {
                Some(known) => known.merge(new),
                None => self.trials.push(new.clone()),
            }
        }
    }
}

impl Ratio {
    pub fn record(&mut self, bad: bool) {
        self.merge(Self { bad: u64::from(bad), total: 1 });
    }

    pub fn merge(&mut self, other: Self) {
        self.bad += other.bad;
        self.total += other.total;
    }
}

impl Comparisons {
    pub(crate) fn record(&mut self, found: &Differences, url: u32) {
        self.compared.record(found.is_mismatch());
        self.urls.insert(url);
        for difference in found.iter() {
            let fields = if difference.counts { &mut self.differences } else { &mut self.harmless };
            fields.add(&difference.path, 1);
        }
    }

    pub(crate) fn skip(&mut self, why: Skip) {
        add(&mut self.skipped, why.name(), 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.compared.merge(other.compared);
        self.evidence.merge(other.evidence);
        other.skipped.iter().for_each(|(why, n)| add(&mut self.skipped, why, *n));
        other.differences.0.iter().for_each(|(path, n)| self.differences.add(path, *n));
        other.harmless.0.iter().for_each(|(path, n)| self.harmless.add(path, *n));
        other.noise.0.iter().for_each(|(path, n)| self.noise.add(path, *n));
        other.urls.0.iter().for_each(|hash| self.urls.insert(*hash));
    }

    /// Keeps the commonest fields of each kind, as far as their paths fit in `bytes`.
    pub fn trim(&mut self, bytes: usize) {
        for (fields, mut room) in [
            (&mut self.differences, bytes),
            (&mut self.noise, bytes / 2),
            (&mut self.harmless, bytes / 4),
        ] {
            let fits = |(path, _): &(&str, u64)| {
                room.checked_sub(path.len() + 16).inspect(|left| room = *left).is_some()
            };
            fields.0 = fields
                .commonest_first()
                .into_iter()
                .filter(fits)
                .map(|(path, n)| (path.to_owned(), n))
                .collect();
        }
    }
}

fn add(counts: &mut BTreeMap<String, u64>, key: &str, n: u64) {
    match counts.get_mut(key) {
        Some(count) => *count += n,
        None => drop(counts.insert(key.to_owned(), n)),
    }
}

impl TrialTally {
    fn merge(&mut self, other: &Self) {
        self.canary.merge(&other.canary);
        self.stable.merge(&other.stable);
        self.comparisons.merge(&other.comparisons);
        self.inherited += other.inherited;
    }
}

impl Draws {
    /// An error is no latency sample: failing fast is not being fast.
    pub(crate) fn record(&mut self, answered_in: Option<Duration>) {
        self.errors.record(answered_in.is_none());
        if let Some(took) = answered_in {
            // Eight buckets for each doubling.
            let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX).clamp(256, 1 << 32);
            *self.latency.entry(micros.next_multiple_of(1 << (micros.ilog2() - 3))).or_default() +=
                1;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.errors.merge(other.errors);
        other.latency.iter().for_each(|(bound, n)| *self.latency.entry(*bound).or_default() += n);
    }
}

impl Fields {
    pub(crate) fn add(&mut self, path: &str, n: u64) {
        if self.0.len() >= MAX_FIELDS && !self.0.contains_key(path) {
            let rarest = self.0.iter().min_by_key(|(_, n)| **n).map(|(path, _)| path.clone());
            rarest.and_then(|path| self.0.remove(&path));
        }
        add(&mut self.0, path, n);
    }

    pub fn commonest_first(&self) -> Vec<(&str, u64)> {
        let mut fields: Vec<_> = self.0.iter().map(|(path, n)| (path.as_str(), *n)).collect();
        fields.sort_by_key(|(_, n)| std::cmp::Reverse(*n));
        fields
    }
}

impl Distinct {
    fn insert(&mut self, hash: u32) {
        let wanted = self.0.len() < SKETCH_SIZE || self.0.last().is_some_and(|last| hash < *last);
        if wanted && self.0.insert(hash) && self.0.len() > SKETCH_SIZE {
            self.0.pop_last();
        }
    }

    pub fn estimate(&self) -> u64 {
        match self.0.last() {
            Some(last) if self.0.len() == SKETCH_SIZE => {
                ((SKETCH_SIZE as u64 - 1) << 32) / u64::from(*last)
            }
            _ => self.0.len() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinct_counts_are_exact_when_small_and_close_when_large() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut urls = Distinct::default();
        [7, 9, 7].into_iter().for_each(|n| urls.insert(u32::MAX - n));
        assert_eq!(urls.estimate(), 2);
        (0..10_000).for_each(|_| urls.insert(random.u32(..)));
        assert!((6000..15_000).contains(&urls.estimate()), "{}", urls.estimate());
    }

    #[test]
    fn a_flood_of_one_off_fields_does_not_push_out_a_common_one() {
        let mut fields = Fields::default();
        fields.add("$.price", 2);
        (0..1000).for_each(|n| fields.add(&format!("$.k{n}"), 1));
        assert_eq!(fields.0.len(), MAX_FIELDS);
        assert_eq!(fields.commonest_first()[0], ("$.price", 2));
    }
}
