//! What the operator and an origin tell each other.

use graff_runtime::fingerprint::fingerprint;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::blob::Hash;
use crate::catalogue::{Audience, Cursor, ShelfKey};
use crate::source::{Reach, Source};

pub const PATH: &str = "/sync";
/// What a refusal or a fault says when its cause is the claim.
pub const VOLUME_FULL: &str = "the volume is full";

#[derive(Serialize, Deserialize)]
pub struct Sync {
    pub settings: Settings,
    /// From the last answer. If its epoch is over, the origin takes only the settings.
    pub cursor: Cursor,
    /// Every line that exists, when that has changed. The others are retired.
    pub lines: Option<Vec<String>>,
    pub wishes: Vec<Wish>,
    pub moves: Vec<Move>,
}

#[derive(Serialize, Deserialize)]
pub struct Synced {
    pub cursor: Cursor,
    /// Of the lines with news since the cursor that was sent.
    pub reports: Vec<Report>,
    pub more: bool,
    /// An edge that has come this far serves what the reports say.
    pub catalogue: Cursor,
    /// What fails behind the origin without stopping it.
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub blob_url: String,
    pub trusted_proxies: Vec<IpNet>,
    pub retention: SignedDuration,
    pub reach: Reach,
    pub prometheus_url: Option<String>,
}

/// What one BundleRelease asks for, with its Secrets read. An origin keeps it in memory only.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    /// `NAMESPACE/NAME`.
    pub line: String,
    pub shelf: ShelfKey,
    pub source: Source,
    pub digest: Hash,
    pub terms: Terms,
    pub alias: Option<String>,
    pub signing: Option<Signing>,
    pub first_percent: u8,
    pub first_serial: u32,
    pub query: Option<String>,
    /// Publish nothing.
    pub suspended: bool,
    /// Changes with each `retry`, which ends the wait after a failed fetch.
    pub nonce: String,
    pub memory: Memory,
}

impl Wish {
    /// Changes when the origin has to look again.
    pub fn fingerprint(&self) -> String {
        fingerprint(&Self { memory: Memory::default(), ..self.clone() })
    }
}

/// What status knows of a line, in case the store no longer does.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// The artifact had not passed its gates.
    pub unproven: bool,
    pub serial: u32,
}

/// What can change without a new release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub audience: Audience,
    pub mandatory: bool,
    pub description: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Signing {
    pub pem: String,
    pub key_id: String,
}

/// A step of the planner. It is stored in one piece with the planner's notes, or not at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub line: String,
    /// Of the report that it was planned on.
    pub version: u64,
    pub action: Action,
    pub line_notes: Value,
    pub release_notes: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Offer(Offer),
    Fail,
    /// Fail [`Standing::earlier`]. The release notes are that one's.
    FailEarlier,
    /// Publish a failed release anew, to this percentage.
    Retry(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The step added the devices from here up to `percent`.
    pub floor: u8,
    pub percent: u8,
    /// Whether a gate reads its counts.
    pub watched: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub line: String,
    /// The fingerprint of the wish that `progress` is about.
    pub wish: String,
    pub progress: Progress,
    /// None until the line has a release.
    pub standing: Option<Standing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Fetching,
    Stalled(Stall),
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub reason: StallReason,
    pub message: String,
}

/// The names are the reasons of the condition Stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StallReason {
    InvalidSpec,
    SourceRefused,
    SourceUnreachable,
    DigestMismatch,
    InvalidArtifact,
    Conflict,
    HistoryLost,
    StoreUnavailable,
    VolumeFull,
}

impl StallReason {
    pub fn because(self, message: impl ToString) -> Stall {
        let mut message = message.to_string();
        // It can quote an archive, and must fit a message with 500 others.
        message.truncate(message.floor_char_boundary(1000));
        Stall { reason: self, message }
    }
}

/// The release that a line wants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub version: u64,
    pub serial: u32,
    pub revision: String,
    pub digest: Hash,
    /// What devices know it by.
    pub name: String,
    pub arrival: Arrival,
    pub offer: Offer,
    /// The revision that its devices get if it is withdrawn.
    pub fallback: Option<String>,
    /// That one, while it is still watched.
    pub earlier: Option<Earlier>,
    /// What a rollback has published anew waits for its signing key.
    pub unsigned: bool,
    pub line_notes: Value,
    pub release_notes: Value,
    /// Of the devices that the step added, and of all.
    pub added: Tally,
    pub all: Tally,
    /// The tallies count one device in `2^level`.
    pub level: u8,
    /// The last two answers to the wish's query, the latest first.
    pub readings: Vec<Result<f64, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    pub revision: String,
    pub date: Timestamp,
    pub notes: Value,
    pub all: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    First,
    InSteps,
    /// It was with all devices before.
    Restored,
}

/// Distinct devices, each under the furthest that it got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub offered: u64,
    pub downloaded: u64,
    pub running: u64,
    pub failed: u64,
    /// `failed`, with no network counted higher than the fifth worst.
    pub failed_widely: u64,
    pub failing_networks: u64,
}
