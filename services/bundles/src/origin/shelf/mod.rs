//! The history of one shelf, as it is stored. Pure: time is an argument.

mod changes;
mod listing;
mod render;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use changes::Stock;
use jiff::Timestamp;
use nodejs_semver::Range;
pub use render::Pen;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::protocol::{Arrival, Offer, Terms};
use crate::blob::{Blob, Hash};
use crate::catalogue::{Audience, ExpoParts, ShelfKey};
use crate::content::Content;
use crate::sighting::Salt;

/// A shelf is never deleted, so that no label is given twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shelf {
    pub key: ShelfKey,
    pub last_serial: u32,
    /// By `NAMESPACE/NAME`.
    pub lines: BTreeMap<String, Line>,
    /// The oldest first.
    pub releases: Vec<Release>,
    pub patches: Vec<Patch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    /// The serial of the release that its spec asks for.
    pub wanted: u32,
    /// Rises with every change to what a planner sees.
    pub version: u64,
    pub alias: Option<String>,
    /// When its BundleRelease was found gone.
    pub retired: Option<Timestamp>,
    pub notes: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub serial: u32,
    pub id: Uuid,
    pub salt: Salt,
    /// Later than that of every release before it.
    pub date: Timestamp,
    pub line: String,
    pub revision: String,
    pub digest: Hash,
    pub content_id: Hash,
    /// None once it is too old to be served or to be patched from.
    pub content: Option<Arc<Content>>,
    pub terms: Terms,
    pub arrival: Arrival,
    pub offer: Offer,
    pub fate: Fate,
    /// The key that its devices trust.
    pub signer: Option<String>,
    /// For Expo, with the URL of the blobs that it names.
    pub parts: Option<(String, Arc<ExpoParts>)>,
    pub notes: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Live,
    /// The spec moved away from it.
    Withdrawn,
    /// By its gate or by `abort`. Its revision stays out until `retry`.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub base: Hash,
    pub target: Hash,
    /// None where it would save too little.
    pub blob: Option<Blob>,
    /// The size of the download that it replaces, or 0 if that is not known.
    #[serde(default)]
    pub whole: u64,
}

impl Release {
    fn is_whole(&self) -> bool {
        self.fate == Fate::Live && self.offer.percent >= 100 && self.content.is_some()
    }
}

impl Shelf {
    pub fn new(key: ShelfKey) -> Self {
        Self {
            key,
            last_serial: 0,
            lines: BTreeMap::new(),
            releases: Vec::new(),
            patches: Vec::new(),
        }
    }

    fn is_expo(&self) -> bool {
        matches!(self.key, ShelfKey::Expo(_))
    }

    pub fn is_active(&self, line: &str) -> bool {
        self.lines.get(line).is_some_and(|line| line.retired.is_none())
    }

    pub fn wanted(&self, line: &str) -> Option<&Release> {
        let serial = self.lines.get(line)?.wanted;
        self.releases.iter().find(|release| release.serial == serial)
    }

    /// What devices know `release` by.
    pub fn name(&self, release: &Release) -> String {
        match self.key {
            ShelfKey::Expo(_) => release.id.to_string(),
            ShelfKey::CodePush(_) => format!("v{}", release.serial),
            ShelfKey::Package(_) => release.serial.to_string(),
        }
    }

    fn overlap(&self, a: &Audience, b: &Audience) -> bool {
        let ranges = || Range::parse(&a.versions).ok().zip(Range::parse(&b.versions).ok());
        let meet = || !self.is_expo() && ranges().is_some_and(|(a, b)| a.allows_any(&b));
        share_a_platform(a, b) && (a.versions == b.versions || meet())
    }

    /// Leaves in `audience` only the devices of `to`, so that a copy outranks nothing for the others.
    fn narrow(&self, audience: &mut Audience, to: &Audience) {
        if !to.platforms.is_empty() {
            audience.platforms =
                to.platforms.iter().filter(|it| audience.has_platform(it)).cloned().collect();
        }
        let common =
            || Range::parse(&audience.versions).ok()?.intersect(&Range::parse(&to.versions).ok()?);
        if let Some(common) =
            (!self.is_expo() && audience.versions != to.versions).then(common).flatten()
        {
            audience.versions = common.to_string();
        }
    }

    /// The release that serves the devices outside the wanted one's step, or all after its rollback.
    pub fn earlier(&self, line: &str) -> Option<&Release> {
        self.fallbacks(self.wanted(line)?)
            .into_iter()
            .find(|it| it.line == line && it.offer.watched)
    }

    /// The releases that some device can be offered, the newest first, if only those that `counts`
    /// takes existed.
    fn servable(&self, counts: impl Fn(&Release) -> bool) -> Vec<&Release> {
        let mut found: Vec<&Release> = Vec::new();
        for release in self.releases.iter().rev() {
            let audience = &release.terms.audience;
            let whole = found.iter().filter(|it| it.is_whole()).map(|it| &it.terms.audience);
            let later: Vec<_> = whole.filter(|it| it.versions == audience.versions).collect();
            let hidden = match audience.platforms.as_slice() {
                [] => later.iter().any(|it| it.platforms.is_empty()),
                each => each.iter().all(|one| later.iter().any(|it| it.has_platform(one))),
            };
            if !hidden && release.fate == Fate::Live && release.content.is_some() && counts(release)
            {
                found.push(release);
            }
        }
        found
    }

    /// What the devices of `release` would be sent back to, the newest first.
    pub fn fallbacks(&self, release: &Release) -> Vec<&Release> {
        // Other clients take another line's older release as it is. Expo's need a later date.
        let ours =
            |it: &Release| it.line == release.line || (self.is_expo() && self.is_active(&it.line));
        let mut found =
            self.servable(|it| it.is_whole() && it.revision != release.revision && ours(it));
        found.retain(|it| self.overlap(&it.terms.audience, &release.terms.audience));
        found
    }

    pub fn blobs(&self) -> HashSet<Hash> {
        let contents = self.releases.iter().filter_map(|release| release.content.as_deref());
        contents
            .flat_map(Content::blobs)
            .chain(self.patches.iter().filter_map(|it| Some(it.blob?.hash)))
            .collect()
    }
}

fn share_a_platform(a: &Audience, b: &Audience) -> bool {
    a.platforms.is_empty() || a.platforms.iter().any(|platform| b.has_platform(platform))
}

pub fn namespace(line: &str) -> &str {
    line.split('/').next().unwrap_or(line)
}
