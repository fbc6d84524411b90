//! `graff promote`, `abort` and `retry`: a person's decision, written as the annotation that Git could hold.

use anyhow::bail;
use graff_api::bundles::BundleRelease;
use graff_api::decision::{self, ARTIFACT, ROUTES};
use graff_api::status::{Phase, RolloutStatus, STALLED};
use graff_api::switch::GraffSwitch;
use graff_rollout::Decision;

use crate::kind::{Found, Kind, Name};
use crate::print;
use crate::target::{Target, TargetArgs};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "KIND/NAME")]
    name: Name,
    /// Decide on this route in Auto, by its name in the status, and not on a revision
    #[arg(long)]
    route: Option<String>,
    /// Promote a BundleRelease past all its steps
    #[arg(long, conflicts_with = "route")]
    full: bool,
}

pub async fn decide(decision: Decision, args: Args, target: TargetArgs) -> anyhow::Result<()> {
    let target = target.open().await?;
    let found = target.find(&args.name).await?;
    let order = Order::new(decision, &found, args.route.as_deref(), args.full)?;
    order.give(&target, &found).await?;
    print(&format!(
        "{}/{}: asked to {}
",
        found.kind.resource().kind.to_lowercase(),
        args.name.name,
        order.words
    ))
}

/// A decision that fits the state of its resource.
pub struct Order {
    /// Such as `abort revision 1a2b`.
    pub words: String,
    key: &'static str,
    value: String,
}

impl Order {
    pub fn new(
        decision: Decision,
        found: &Found,
        route: Option<&str>,
        full: bool,
    ) -> anyhow::Result<Self> {
        if found.object.data["status"]["observedGeneration"].as_i64()
            != found.object.metadata.generation
        {
            bail!(
                "the latest spec has not been taken up yet, so there is no telling which revision is meant; try again"
            );
        } else if route.is_some() && found.kind != Kind::Switch {
            bail!("only a GraffSwitch has routes");
        }
        let (subject, detail) = match found.kind {
            Kind::Switch => {
                let detail = route.iter().map(|route| format!("/{route}")).collect();
                (of_switch(decision, route, &found.typed()?)?.to_owned(), detail)
            }
            Kind::Release => of_release(decision, full, found.typed()?)?,
            Kind::Server | Kind::Comments => {
                (of_own_pods(&found.object.data["status"]["rollout"])?, String::new())
            }
        };
        let (key, verb) = match decision {
            Decision::Promote => (decision::PROMOTE, "promote"),
            Decision::Abort => (decision::ABORT, "abort"),
            Decision::Retry => (decision::RETRY, "retry"),
        };
        let words = match route {
            Some(route) => format!("{verb} route {route}"),
            None if subject == ROUTES => format!("{verb} its routes"),
            None if subject == ARTIFACT => format!("{verb} its artifact"),
            None if decision == Decision::Promote
                && !full
                && let Some(percent) =
                    found.object.data["status"]["rollout"]["percent"].as_u64() =>
            {
                format!("{verb} revision {subject} from {percent}%")
            }
            None => format!("{verb} revision {subject}"),
        };
        Ok(Self { words, key, value: format!("{subject}/{:.3}{detail}", jiff::Timestamp::now()) })
    }

    pub fn retry_sync() -> Self {
        let value = format!("{}/{:.3}", decision::SYNC, jiff::Timestamp::now());
        Self { words: "retry its sync".into(), key: decision::RETRY, value }
    }

    pub async fn give(&self, target: &Target, found: &Found) -> anyhow::Result<()> {
        target.annotate(found, self.key, &self.value).await
    }
}

/// What the decision is about, and what follows the time in its annotation.
fn of_release(
    decision: Decision,
    full: bool,
    release: BundleRelease,
) -> anyhow::Result<(String, String)> {
    let status = release.status.unwrap_or_default();
    let rollout = status.rollout.map(|it| it.rollout);
    let stalled = status
        .conditions
        .iter()
        .find(|it| it.type_ == STALLED && it.status == "True")
        .map(|it| it.reason.as_str());
    if decision == Decision::Retry
        && stalled.is_some_and(|reason| rollout.as_ref().is_none_or(|it| it.reason != reason))
    {
        let lost = rollout.filter(|_| stalled == Some("HistoryLost"));
        return Ok((
            ARTIFACT.into(),
            lost.map(|it| format!("/{}", it.revision)).unwrap_or_default(),
        ));
    }
    let Some(rollout) = rollout else {
        bail!("nothing has been published yet; `graff status` says why")
    };
    let revision = rollout.revision;
    match (decision, rollout.phase) {
        (Decision::Abort, Phase::RolledBack) => bail!("revision {revision} is rolled back already"),
        (Decision::Promote, Phase::Stable) => {
            bail!("revision {revision} is with all devices already")
        }
        (Decision::Promote, Phase::RolledBack) if !full => {
            bail!(
                "revision {revision} was rolled back; use `graff retry`, or --full to send it to all devices"
            )
        }
        (Decision::Retry, phase) if phase != Phase::RolledBack => {
            bail!("revision {revision} has not been rolled back")
        }
        _ => Ok((revision, if full { decision::FULL.into() } else { String::new() })),
    }
}

fn of_own_pods(rollout: &serde_json::Value) -> anyhow::Result<String> {
    match serde_json::from_value::<RolloutStatus>(rollout.clone()) {
        Ok(pods) if pods.revision != pods.stable_revision => Ok(pods.revision),
        _ => bail!("its pods have no canary"),
    }
}

/// The revision that the decision is about: the workload's if that is on its way, else the proxy's,
/// else the routes.
fn of_switch<'a>(
    decision: Decision,
    route: Option<&str>,
    switch: &'a GraffSwitch,
) -> anyhow::Result<&'a str> {
    let Some(status) = &switch.status else { bail!("it has no status yet") };
    let routes: Vec<_> =
        status.routes.iter().filter(|known| route.is_none_or(|name| known.name == name)).collect();
    if let (Some(name), []) = (route, &routes[..]) {
        bail!("there is no route {name:?}; `graff status` lists them");
    }
    let in_auto = || routes.iter().filter_map(|route| route.auto.as_ref());
    let concerns_routes = match decision {
        Decision::Promote => in_auto().any(|auto| auto.awaiting_approval),
        Decision::Abort => in_auto().next().is_some(),
        Decision::Retry => false,
    };
    let mut rollouts =
        [&status.rollout, &status.proxy].into_iter().flatten().filter(|_| route.is_none());
    match (rollouts.find(|rollout| rollout.revision != rollout.stable_revision), decision) {
        // An approval that a route has asked for must not ship a revision that failed.
        (Some(rollout), _) if rollout.phase == Phase::RolledBack && concerns_routes => Ok(ROUTES),
        (Some(rollout), Decision::Abort) if rollout.phase == Phase::RolledBack => {
            bail!("revision {} is rolled back already", rollout.revision)
        }
        (Some(rollout), _) => Ok(&rollout.revision),
        (None, Decision::Retry) => Ok(ROUTES),
        (None, _) if concerns_routes => Ok(ROUTES),
        (None, Decision::Promote) => {
            bail!("nothing is waiting for approval; to move a route regardless, set its mode")
        }
        (None, Decision::Abort) => {
            bail!("there is no canary and no route in Auto; to go back, revert the spec")
        }
    }
}
