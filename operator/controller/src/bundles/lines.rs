//! The releases of one server: what each wishes, what the origin reports, and the status from both.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use graff_api::bundles::{BundleReleaseSpec, BundleReleaseStatus};
use graff_bundles::catalogue::Cursor;
use graff_bundles::origin::protocol::{
    self, Move, Progress, Report, Settings, StallReason, Sync, Synced, Wish,
};
use graff_rollout::Reach;
use graff_runtime::admin::Credentials;
use graff_runtime::causes;
use jiff::{SignedDuration, Timestamp};

use super::gate::{self, Plan};
use super::server::volume_full;
use super::wish;
use super::{Link, release_status};
use crate::gray;
use crate::health::{Event, Health, Level};
use crate::secrets::Secret;

/// How many wishes, and how many moves, go in one message.
const PAGE: usize = 100;
/// Of Secrets in one message. Kubernetes lets one have a megabyte.
const PAGE_BYTES: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(8);
/// A fetch that ends sooner is never shown, so that status goes from one release straight to the next.
const BRIEF: SignedDuration = SignedDuration::from_secs(2);

/// How to reach an origin, and what to tell it.
pub struct Origin<'a> {
    pub link: &'a mut Link,
    pub credentials: &'a Credentials,
    pub settings: &'a Settings,
}

/// What a BundleRelease says.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub generation: i64,
    pub annotations: BTreeMap<String, String>,
    pub spec: Result<Arc<BundleReleaseSpec>, Health>,
}

struct Line {
    wanted: Wanted,
    /// With its fingerprint.
    wish: Result<(Wish, String), Health>,
    /// The fingerprint of the wish that the origin has.
    sent: Option<String>,
    report: Option<Report>,
    status: BundleReleaseStatus,
    /// The status as it was last handed out, and when.
    shown: (BundleReleaseStatus, Timestamp),
    /// Whether `status` has moved on from that.
    unshown: bool,
    /// Why the rollout can't be planned.
    unplanned: Option<Health>,
    edited: Timestamp,
    /// When to plan again without news. None is at once.
    due: Option<Timestamp>,
    /// Whether a gate reads its counts.
    watched: bool,
    /// Whether `status` is behind the rest.
    stale: bool,
}

#[derive(Default)]
pub struct Lines {
    /// By `NAMESPACE/NAME`.
    lines: BTreeMap<String, Line>,
    /// It moves with any news from the origin.
    pub cursor: Cursor,
    /// When the edges will have told a new origin what they saw while it was away.
    settled: Option<Timestamp>,
    /// Whether the origin knows which lines there are.
    listed: bool,
    /// What the last statuses were made under: the public URL, and what ailed the server.
    surroundings: (String, Option<Health>),
    /// What fails behind the origin.
    faults: Vec<String>,
    /// How far an edge must be to serve what the statuses say.
    pub catalogue: Cursor,
}

impl Lines {
    /// Takes a release's spec, with its Secrets. `stored` is asked only for a line that is new here.
    pub fn want(
        &mut self,
        name: &str,
        wanted: Wanted,
        secret: Secret<'_>,
        stored: impl FnOnce() -> BundleReleaseStatus,
        now: Timestamp,
    ) {
        let wish =
            wanted.spec.clone().and_then(|spec| wish::of(name, &spec, &wanted.annotations, secret));
        let known = self.lines.get_mut(name);
        if known.as_ref().is_some_and(|it| {
            it.wanted == wanted && it.wish.as_ref().map(|(wish, _)| wish) == wish.as_ref()
        }) {
            return;
        }
        let wish = wish.map(|wish| (wish.clone(), wish.fingerprint()));
        if let Some(line) = known {
            (line.wanted, line.wish, line.edited, line.due) = (wanted, wish, now, None);
            return;
        }
        let status = stored();
        let shown = (status.clone(), Timestamp::MIN);
        let line = Line {
            wanted,
            wish,
            sent: None,
            report: None,
            status,
            shown,
            unshown: false,
            unplanned: None,
            edited: now,
            due: None,
            watched: true,
            stale: true,
        };
        self.lines.insert(name.to_owned(), line);
        self.listed = false;
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub fn fault(&self) -> Option<Health> {
        let all = Some(self.faults.join("; ")).filter(|all| !all.is_empty())?;
        volume_full(&all).or(Some(Health::reconciling("StoreUnavailable", all)))
    }

    /// The origin retires the others.
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        let before = self.lines.len();
        self.lines.retain(|name, _| exists(name));
        self.listed &= self.lines.len() == before;
    }

    /// Tells the origin what is wished and planned, until neither side has more to say.
    pub async fn exchange(&mut self, origin: Origin<'_>) -> Result<(), String> {
        let mut moves = Vec::new();
        for _ in 0..50 {
            let unsent = self.lines.values().filter_map(|line| {
                let (wish, _) =
                    line.wish.as_ref().ok().filter(|(_, it)| Some(it) != line.sent.as_ref())?;
                Some(Wish { memory: wish::memory(wish, &line.status), ..wish.clone() })
            });
            let mut room = PAGE_BYTES;
            let fits = |wish: &Wish| {
                let size = wish
                    .source
                    .credentials
                    .0
                    .values()
                    .chain(wish.signing.iter().map(|it| &it.pem))
                    .map(String::len)
                    .sum();
                std::mem::replace(&mut room, 0)
                    .checked_sub(size)
                    .inspect(|left| room = *left)
                    .is_some()
            };
            let sync = Sync {
                settings: origin.settings.clone(),
                cursor: self.cursor,
                lines: (!self.listed).then(|| self.lines.keys().cloned().collect()),
                wishes: unsent.take(PAGE).take_while(fits).collect(),
                moves,
            };
            let synced: Synced = origin
                .link
                .call(origin.credentials, protocol::PATH, &sync, PATIENCE)
                .await
                .map_err(|error| causes(&error))?;
            let more = self.take(sync, synced);
            moves = self.plan(Timestamp::now());
            if !more && moves.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether there is more to exchange.
    fn take(&mut self, sync: Sync, synced: Synced) -> bool {
        self.listed = synced.cursor.epoch == sync.cursor.epoch;
        if self.listed {
            for wish in &sync.wishes {
                self.lines
                    .entry(wish.line.clone())
                    .and_modify(|line| line.sent = Some(wish.fingerprint()));
            }
        } else {
            self.settled = Some(Timestamp::now() + SignedDuration::from_secs(3));
            self.lines.values_mut().for_each(|line| (line.sent, line.report) = (None, None));
        }
        for report in synced.reports {
            if let Some(line) = self.lines.get_mut(&report.line) {
                (line.report, line.due) = (Some(report), None);
            }
        }
        (self.cursor, self.catalogue, self.faults) =
            (synced.cursor, synced.catalogue, synced.faults);
        synced.more || !self.listed || !sync.wishes.is_empty()
    }

    fn plan(&mut self, now: Timestamp) -> Vec<Move> {
        let settling = self.settled.is_none_or(|at| now < at);
        let due = self.lines.iter_mut().filter(|(_, line)| line.due.is_none_or(|due| due <= now));
        due.filter_map(|(name, line)| line.plan(name, settling, now)).take(PAGE).collect()
    }

    /// The statuses that are due to be stored, each with its Events. Counts alone wait for `rest`.
    /// `trouble` is what keeps the server from publishing or serving.
    pub fn statuses(
        &mut self,
        public_url: &str,
        trouble: Option<Health>,
        rest: SignedDuration,
        now: Timestamp,
    ) -> Vec<(String, BundleReleaseStatus, Vec<Event>)> {
        let surroundings = (public_url.to_owned(), trouble);
        let changed = std::mem::replace(&mut self.surroundings, surroundings) != self.surroundings;
        let mut due = Vec::new();
        for (name, line) in &mut self.lines {
            let edited = line.status.observed_generation != line.wanted.generation;
            if !(changed || edited || line.stale || line.unshown) {
                continue;
            }
            let restated =
                (changed || edited || line.stale) && line.restate(name, &self.surroundings, now);
            let (shown, at) = &line.shown;
            let rested = || now.duration_since(*at) >= if line.watched { rest } else { rest * 8 };
            if (restated && release_status::is_news(shown, &line.status))
                || (!line.stale && rested() && *shown != line.status)
            {
                due.push((
                    name.clone(),
                    line.status.clone(),
                    release_status::events(shown, &line.status),
                ));
                line.shown = (line.status.clone(), now);
            }
            line.unshown = line.shown.0 != line.status;
        }
        due
    }
}

impl Line {
    fn progress(&self) -> Option<&Progress> {
        let (_, fingerprint) = self.wish.as_ref().ok()?;
        self.report
            .as_ref()
            .filter(|report| report.wish == *fingerprint)
            .map(|report| &report.progress)
    }

    fn plan(&mut self, name: &str, settling: bool, now: Timestamp) -> Option<Move> {
        (self.due, self.stale) = (Some(now + SignedDuration::from_mins(1)), true);
        let (spec, standing) =
            (self.wanted.spec.as_ref().ok()?, self.report.as_ref()?.standing.as_ref()?);
        // A release that the spec has moved on from is not widened while the next is on its way.
        let paused =
            settling || !spec.artifact.digest.eq_ignore_ascii_case(&standing.digest.digest());
        let planned = gate::plan(name, spec, &self.wanted.annotations, standing, paused, now);
        self.unplanned = planned.as_ref().err().cloned();
        let (steps, waiting) = match planned.ok()? {
            Plan::Move(planned) => {
                self.due = None;
                return Some(planned);
            }
            Plan::FailEarlier(planned, past) => {
                self.status
                    .history
                    .retain(|it| (&it.revision, it.outcome) != (&past.revision, past.outcome));
                self.status.history.insert(0, past);
                self.due = None;
                return Some(planned);
            }
            Plan::Stay(steps, waiting) => (steps, waiting),
        };
        if matches!(steps.reach, Reach::Widening(_)) {
            self.due = Some(now + SignedDuration::from_millis(200));
        }
        self.watched = standing.offer.watched;
        let rollout = release_status::rollout(spec, standing, &steps, waiting.as_ref());
        let before = self.status.rollout.as_ref().map(|it| &it.rollout);
        self.status.history = gray::history(&self.status.history, before, &rollout.rollout, now);
        (self.status.rollout, self.status.devices) =
            (Some(rollout), Some(release_status::devices(standing)));
        None
    }

    /// Brings the conditions up to date, unless the line is about to change. Returns whether it did.
    fn restate(
        &mut self,
        name: &str,
        (public_url, trouble): &(String, Option<Health>),
        now: Timestamp,
    ) -> bool {
        let planned = self.due.is_some();
        let edited = self.status.observed_generation != self.wanted.generation;
        let fetching = || Health::reconciling("Fetching", "fetching and checking the artifact");
        let own = match (&self.wish, self.progress().filter(|_| planned)) {
            (Err(health), _) => Some(health.clone()),
            (_, Some(Progress::Done)) => self.unplanned.clone(),
            (_, Some(Progress::Stalled(stall)))
                if stall.reason == StallReason::StoreUnavailable =>
            {
                Some(Health::reconciling("StoreUnavailable", &stall.message))
            }
            (_, Some(Progress::Stalled(stall))) if stall.reason == StallReason::VolumeFull => {
                volume_full(&stall.message)
            }
            (_, Some(Progress::Stalled(stall))) => {
                Some(Health::stalled(format!("{:?}", stall.reason), &stall.message))
            }
            _ => Some(trouble.clone().unwrap_or_else(fetching)),
        };
        // Devices are served as before while an origin restarts or is away, so there is nothing new to say.
        let passing = own
            .as_ref()
            .is_some_and(|it| it.level == Level::Reconciling && it.reason != "StoreUnavailable");
        let as_before = !edited
            && self.status.rollout.is_some()
            && (self.progress().is_none() || !planned || self.wish.is_err());
        self.stale = passing && (as_before || now.duration_since(self.edited) < BRIEF);
        if self.stale {
            return false;
        }
        let status = &mut self.status;
        let spec = self.wanted.spec.as_ref().ok();
        let withheld = spec.filter(|spec| {
            spec.suspend
                && status
                    .rollout
                    .as_ref()
                    .is_none_or(|it| !it.digest.eq_ignore_ascii_case(&spec.artifact.digest))
        });
        let withheld = withheld.map(|_| {
            Health::reconciling("Suspended", "the artifact waits for spec.suspend to be lifted")
        });
        let unserved = trouble.clone().filter(|it| it.reason != super::server::ORIGIN_AWAY);
        let rollout = status.rollout.as_ref().and_then(release_status::concern);
        let health =
            own.or(withheld).unwrap_or_else(|| Health::worst(rollout.into_iter().chain(unserved)));
        status.observed_generation = self.wanted.generation;
        status.conditions = health.conditions(&status.conditions, status.observed_generation, now);
        let namespace = name.split('/').next().unwrap_or_default();
        status.url = spec
            .filter(|_| !public_url.is_empty())
            .map(|spec| release_status::url(public_url, namespace, spec));
        true
    }
}
