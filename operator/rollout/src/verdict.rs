//! What a gate is given, and what it answers.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Missing evidence is `Inconclusive`, never a pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Pass,
    Fail,
    #[default]
    Inconclusive,
}

/// `bad` samples among `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub bad: u64,
    pub total: u64,
}

impl Count {
    pub fn new(bad: u64, total: u64) -> Self {
        Self { bad: bad.min(total), total }
    }

    pub fn good(self) -> u64 {
        self.total - self.bad
    }

    /// The share of bad samples, or 0 without any sample.
    pub fn rate(self) -> f64 {
        self.bad as f64 / self.total.max(1) as f64
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.bad += other.bad;
        self.total += other.total;
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.bad, self.total)
    }
}

/// Why a rollout is where it is. The names are the reasons of conditions and Events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Deploying,
    Deployed,
    CanaryStarting,
    Probing,
    GatheringEvidence,
    ErrorCeiling,
    UnprovenFailures,
    DevicesSilent,
    QueryUnmet,
    AwaitingApproval,
    Passed,
    Approved,
    AdvancedWithoutVerdict,
    Reverted,
    CanaryNotReady,
    ProbeFailed,
    ParityFailed,
    StoreEmpty,
    ErrorsFailed,
    LatencyFailed,
    DevicesFailed,
    QueryFailed,
    Inconclusive,
    Aborted,
}

impl Reason {
    /// Whether a rollout without a verdict has signs against it, and so never advances by itself.
    pub(crate) fn is_warning(self) -> bool {
        matches!(
            self,
            Self::ErrorCeiling | Self::UnprovenFailures | Self::DevicesSilent | Self::QueryUnmet
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A reason with the evidence for it, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
}

impl Finding {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(crate) fn suspended() -> Self {
        Self::new(Reason::AwaitingApproval, "waiting for spec.suspend to be lifted")
    }
}

/// A verdict and its grounds. An inconclusive one says what is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub finding: Finding,
}

impl Judgement {
    pub fn pass(message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Pass, finding: Finding::new(Reason::Passed, message) }
    }

    pub fn fail(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, finding: Finding::new(reason, message) }
    }

    pub fn inconclusive(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Inconclusive, finding: Finding::new(reason, message) }
    }
}
