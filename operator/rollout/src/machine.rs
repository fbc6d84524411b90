//! The rollout state machine: from a wanted revision, through one canary, to promotion or rollback.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Finding, Judgement, Reason, Verdict};

/// How long a canary that can't start gets, in case its registry or Secret is a moment late.
const START_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// One subject's rollout. `E` is the evidence that a trial gathers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout<E> {
    /// The revision that the stable pods run, or are changing to.
    pub stable: String,
    /// The last revision that every stable pod ran. `None` until the first is ready.
    pub settled: Option<String>,
    pub stage: Stage<E>,
    /// Why it is at this stage.
    pub finding: Finding,
    /// The verdict on the last revision that was tried, unless it was wanted no longer.
    pub verdict: Option<Verdict>,
    /// Rises with each trial, so that counts from an earlier one are told apart.
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage<E> {
    /// The stable pods are changing to [`Rollout::stable`].
    Deploying,
    Stable,
    Trial(Box<Trial<E>>),
    RolledBack {
        revision: String,
        checks: String,
    },
}

/// A revision running as a canary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial<E> {
    pub revision: String,
    pub checks: String,
    pub step: Step,
    /// When the canary began to start, to be probed, or to take traffic.
    pub since: Timestamp,
    pub evidence: E,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Starting,
    Probing,
    Judging,
    /// Past the longest duration without a verdict; still judged.
    Held,
    /// Waiting for a person; still judged.
    AwaitingApproval,
}

impl Step {
    pub fn takes_traffic(self) -> bool {
        !matches!(self, Self::Starting | Self::Probing)
    }
}

/// A person's decision on the wanted revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Abort,
    Promote,
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInconclusive {
    Hold,
    Advance,
    RollBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    Automatic,
    Manual,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub start_timeout: SignedDuration,
    pub max_duration: SignedDuration,
    pub on_inconclusive: OnInconclusive,
    pub approval: Approval,
}

/// The state of the canary pod. Each text is the pod's own reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Canary {
    Starting(String),
    /// It won't start without a change, or it broke after it had started.
    Broken(String),
    Ready,
}

/// What is known now. The last three fields concern the running trial, if there is one.
#[derive(Clone, Debug)]
pub struct Facts<'a> {
    pub wanted: &'a str,
    /// A fingerprint of the rules that evidence is gathered under.
    pub checks: &'a str,
    /// Every stable pod runs [`Rollout::stable`] and is ready.
    pub stable_ready: bool,
    /// Some stable pod is ready.
    pub stable_serves: bool,
    /// Nothing starts or goes forward by itself. What fails is still rolled back.
    pub suspended: bool,
    pub decision: Option<Decision>,
    pub canary: Canary,
    pub probes: Judgement,
    pub judgement: Judgement,
}

impl<E: Default> Rollout<E> {
    /// A first revision has nothing to be compared with, and goes straight to the stable pods.
    pub fn first(revision: &str) -> Self {
        Self {
            stable: revision.to_owned(),
            settled: None,
            stage: Stage::Deploying,
            finding: Finding::new(Reason::Deploying, "starting the first revision"),
            verdict: None,
            attempt: 0,
        }
    }

    /// Takes over stable pods that already serve `revision`.
    pub fn adopt(revision: &str) -> Self {
        Self {
            settled: Some(revision.to_owned()),
            finding: Finding::new(Reason::Deploying, "took over the running pods"),
            ..Self::first(revision)
        }
    }

    pub fn trial(&self) -> Option<&Trial<E>> {
        match &self.stage {
            Stage::Trial(trial) => Some(trial),
            _ => None,
        }
    }

    /// The trial, while its canary takes traffic.
    pub fn live_trial(&mut self) -> Option<&mut Trial<E>> {
        match &mut self.stage {
            Stage::Trial(trial) if trial.step.takes_traffic() => Some(trial),
            _ => None,
        }
    }

    /// Takes at most one step. With the same facts and no deadline passed, it soon takes none.
    pub fn advance(&mut self, facts: Facts<'_>, policy: &Policy, now: Timestamp) {
        if facts.wanted == self.stable {
            return self.settle(facts.stable_ready);
        }
        if self.settled.is_none() && facts.stable_serves {
            self.settled = Some(self.stable.clone());
        } else if self.settled.is_none() {
            return *self = Self::first(facts.wanted);
        }
        let tried = match &self.stage {
            Stage::Trial(trial) => trial.revision == facts.wanted,
            Stage::RolledBack { revision, .. } => revision == facts.wanted,
            Stage::Deploying | Stage::Stable => false,
        };
        self.verdict = self.verdict.filter(|_| tried);
        match facts.decision {
            Some(Decision::Promote) => {
                self.promote(facts.wanted, Finding::new(Reason::Approved, "promoted on request"));
            }
            Some(Decision::Abort) => {
                self.roll_back(&facts, Finding::new(Reason::Aborted, "aborted on request"));
            }
            Some(Decision::Retry) => self.start_trial(&facts, now),
            None if facts.suspended && self.trial().is_none() => {}
            None if self.wants_new_trial(&facts) => self.start_trial(&facts, now),
            None => self.run_trial(facts, policy, now),
        }
    }

    fn settle(&mut self, stable_ready: bool) {
        if matches!(self.stage, Stage::Trial(_) | Stage::RolledBack { .. }) {
            self.finding = Finding::new(Reason::Reverted, "the stable revision is wanted again");
            self.verdict = None;
            self.stage = Stage::Deploying;
        }
        if stable_ready {
            if self.finding.reason == Reason::Deploying {
                self.finding = Finding::new(Reason::Deployed, "every pod runs it");
            }
            self.settled = Some(self.stable.clone());
            self.stage = Stage::Stable;
        }
    }

    fn wants_new_trial(&self, facts: &Facts<'_>) -> bool {
        match &self.stage {
            Stage::Deploying | Stage::Stable => true,
            Stage::Trial(trial) => trial.revision != facts.wanted || trial.checks != facts.checks,
            Stage::RolledBack { revision, checks } => {
                // Other rules can acquit answers that differed, but not errors or a person's abort.
                let differed = matches!(
                    self.finding.reason,
                    Reason::ParityFailed | Reason::ProbeFailed | Reason::StoreEmpty
                );
                revision != facts.wanted || (differed && checks != facts.checks)
            }
        }
    }

    fn start_trial(&mut self, facts: &Facts<'_>, now: Timestamp) {
        self.attempt += 1;
        self.verdict = Some(Verdict::Inconclusive);
        self.finding = Finding::new(Reason::CanaryStarting, "starting one canary pod");
        self.stage = Stage::Trial(Box::new(Trial {
            revision: facts.wanted.to_owned(),
            checks: facts.checks.to_owned(),
            step: Step::Starting,
            since: now,
            evidence: E::default(),
        }));
    }

    fn run_trial(&mut self, facts: Facts<'_>, policy: &Policy, now: Timestamp) {
        let Stage::Trial(trial) = &mut self.stage else { return };
        let next = trial.next(&facts, policy, now);
        self.verdict = Some(match &next {
            Next::RollBack(finding) if finding.reason != Reason::Inconclusive => Verdict::Fail,
            _ if trial.step.takes_traffic() => facts.judgement.verdict,
            _ => Verdict::Inconclusive,
        });
        match next {
            Next::Go(step, finding) => {
                if step != trial.step && !(step.takes_traffic() && trial.step.takes_traffic()) {
                    trial.since = now;
                }
                trial.step = step;
                self.finding = finding;
            }
            Next::Promote(_) if facts.suspended => {
                trial.step = Step::AwaitingApproval;
                self.finding = Finding::suspended();
            }
            Next::Promote(finding) => self.promote(facts.wanted, finding),
            Next::RollBack(finding) => self.roll_back(&facts, finding),
        }
    }

    fn promote(&mut self, revision: &str, finding: Finding) {
        revision.clone_into(&mut self.stable);
        self.stage = Stage::Deploying;
        self.finding = finding;
    }

    fn roll_back(&mut self, facts: &Facts<'_>, finding: Finding) {
        let (revision, checks) = (facts.wanted.to_owned(), facts.checks.to_owned());
        self.stage = Stage::RolledBack { revision, checks };
        self.finding = finding;
    }
}

pub(crate) enum Next {
    Go(Step, Finding),
    Promote(Finding),
    RollBack(Finding),
}

impl<E> Trial<E> {
    fn next(&self, facts: &Facts<'_>, policy: &Policy, now: Timestamp) -> Next {
        let elapsed = now.duration_since(self.since);
        let starting = self.step == Step::Starting;
        let not_ready = |why: &str| Next::RollBack(Finding::new(Reason::CanaryNotReady, why));
        match &facts.canary {
            Canary::Broken(why) if !starting || elapsed >= START_GRACE => not_ready(why),
            Canary::Starting(why) if starting && elapsed >= policy.start_timeout => {
                not_ready(&format!("not ready after {:#}: {why}", policy.start_timeout))
            }
            Canary::Starting(why) | Canary::Broken(why) => {
                Next::Go(Step::Starting, Finding::new(Reason::CanaryStarting, why))
            }
            Canary::Ready if starting => {
                Next::Go(Step::Probing, Finding::new(Reason::Probing, "sending the probes"))
            }
            Canary::Ready if self.step == Step::Probing => {
                let finding = facts.probes.finding.clone();
                let overdue = elapsed >= policy.max_duration.max(policy.start_timeout);
                let go_live = Next::Go(Step::Judging, facts.judgement.finding.clone());
                let stuck = || Finding::new(Reason::Inconclusive, &finding.message);
                match (facts.probes.verdict, policy.on_inconclusive) {
                    (Verdict::Pass, _) => go_live,
                    (Verdict::Fail, _) => Next::RollBack(finding),
                    (Verdict::Inconclusive, _) if !overdue => Next::Go(Step::Probing, finding),
                    (_, OnInconclusive::Hold) => Next::Go(Step::Probing, stuck()),
                    (_, OnInconclusive::Advance) => go_live,
                    (_, OnInconclusive::RollBack) => Next::RollBack(stuck()),
                }
            }
            Canary::Ready => judged(&facts.judgement, elapsed >= policy.max_duration, policy),
        }
    }
}

pub(crate) fn judged(judgement: &Judgement, overdue: bool, policy: &Policy) -> Next {
    let finding = judgement.finding.clone();
    let no_verdict = |reason| {
        Finding::new(reason, format!("no verdict within gate.maxDuration; {}", finding.message))
    };
    let promotion = match (judgement.verdict, policy.on_inconclusive) {
        (Verdict::Fail, _) => return Next::RollBack(finding),
        (Verdict::Pass, _) => finding,
        (Verdict::Inconclusive, _) if !overdue => return Next::Go(Step::Judging, finding),
        (Verdict::Inconclusive, OnInconclusive::RollBack) => {
            return Next::RollBack(no_verdict(Reason::Inconclusive));
        }
        (Verdict::Inconclusive, OnInconclusive::Advance) if !finding.reason.is_warning() => {
            no_verdict(Reason::AdvancedWithoutVerdict)
        }
        (Verdict::Inconclusive, _) => {
            return Next::Go(Step::Held, no_verdict(Reason::Inconclusive));
        }
    };
    match policy.approval {
        Approval::Automatic => Next::Promote(promotion),
        Approval::Manual => {
            let message = format!("waiting for `graff promote`; {}", promotion.message);
            Next::Go(Step::AwaitingApproval, Finding::new(Reason::AwaitingApproval, message))
        }
    }
}
