//! The parity check after each publish: of a canary before it gets live traffic, or of the candidate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::Switch;
use crate::compare::{Answer, Differences};
use crate::request::{Head, Kind, Replay, is_server_error};
use crate::table::{Route, Table};
use crate::upstream::{NoAnswer, Upstream};

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 8;

/// Its headers may hold credentials, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// The [`crate::config::Upstream::revision`] of the side to check.
    pub trial: String,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Results {
    /// The switch's config doesn't hold that trial.
    UnknownTrial,
    Unreachable(String),
    /// One for each probe.
    Checked(Vec<Checked>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    /// The route or endpoint that the probe falls under.
    pub route: String,
    pub outcome: Outcome,
}

/// Texts name statuses and fields, never values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Equal,
    /// It differs in these fields, and the stable pods differ too.
    Inherited(String),
    /// It differs in these fields, and the stable pods don't.
    Differs(String),
    /// It failed where the stable pods don't.
    Failed(String),
    /// It was served, and no comparison will ever be possible.
    Incomparable(String),
    /// Nothing could be concluded this time.
    Unchecked(String),
}

impl Switch {
    pub async fn probe(&self, run: Run) -> Results {
        let Some(table) = self.table() else { return Results::UnknownTrial };
        let sides = table.canary.iter().map(|canary| &canary.upstream).chain([&table.candidate]);
        let Some(subject) =
            sides.into_iter().find(|side| side.config.revision.as_ref() == Some(&run.trial))
        else {
            return Results::UnknownTrial;
        };
        if let Err(error) = subject.reach().await {
            return Results::Unreachable(error.to_string());
        }
        let checks =
            run.probes.into_iter().map(|probe| confirmed(table.clone(), subject.clone(), probe));
        Results::Checked(stream::iter(checks).buffered(AT_ONCE).collect().await)
    }
}

/// One cold or unlucky answer must not undo a release, so a bad outcome has to repeat.
async fn confirmed(table: Arc<Table>, subject: Arc<Upstream>, probe: Probe) -> Checked {
    let request = match probe.into_request() {
        Ok(request) => request.copy(),
        Err(error) => {
            let outcome = Outcome::Unchecked(format!("it is not a valid request: {error}"));
            return Checked { route: String::new(), outcome };
        }
    };
    let (route, unlisted) = table.route(&request.head.method, request.head.target.path());
    let mut outcome = check(&table, route, &subject, &request).await;
    if matches!(outcome, Outcome::Differs(_) | Outcome::Failed(_)) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        outcome = check(&table, route, &subject, &request).await;
    }
    Checked { route: unlisted.unwrap_or(route.name.clone()), outcome }
}

async fn check(table: &Table, route: &Route, subject: &Arc<Upstream>, request: &Replay) -> Outcome {
    let limit = table.limits.max_body_size;
    let ask = async |side: &Upstream| match side.ask_within(request, limit, TIMEOUT).await {
        Ok(answer) if is_server_error(answer.status, &answer.headers) => {
            Err(Some(format!("answered {}", answer.status.as_u16())))
        }
        Ok(answer) => Ok(answer),
        Err(NoAnswer::Unfit(_, status)) => {
            Err(status.is_server_error().then(|| format!("answered {}", status.as_u16())))
        }
        Err(why) => Err(Some(why.to_string())),
    };
    let compare = async |reference: &Answer, other: &Answer| {
        route.comparer.compare(reference, other, limit).await
    };
    let too_large = || Outcome::Incomparable("an answer is past compare.maxBodySize".into());
    let (reference, broken) = match tokio::join!(ask(table.reference()), ask(subject)) {
        (Err(None), Err(Some(why))) => return Outcome::Failed(why),
        (Err(None), _) | (_, Err(None)) => return too_large(),
        // That may be the very thing that the canary mends.
        (Err(Some(why)), Ok(_)) if table.legacy.is_none() => {
            return Outcome::Incomparable(format!("the stable pods {why}"));
        }
        (Err(Some(why)), _) => return Outcome::Unchecked(format!("the reference {why}")),
        (Ok(reference), Err(Some(why))) => (reference, Outcome::Failed(why)),
        (Ok(reference), Ok(theirs)) => match compare(&reference, &theirs).await {
            Ok(found) if found.is_mismatch() => (reference, Outcome::Differs(fields(&found))),
            Ok(_) => return Outcome::Equal,
            Err(_) => return too_large(),
        },
    };
    if table.legacy.is_none() || Arc::ptr_eq(subject, &table.candidate) {
        return broken;
    }
    let stable = ask(&table.candidate).await;
    let stable_differs = match &stable {
        Ok(stable) => compare(&reference, stable).await.is_ok_and(|found| found.is_mismatch()),
        Err(_) => true,
    };
    match broken {
        Outcome::Differs(what) if stable_differs => Outcome::Inherited(what),
        Outcome::Failed(what) if stable.is_err() => Outcome::Inherited(what),
        broken => broken,
    }
}

fn fields(found: &Differences) -> String {
    found.paths().take(5).collect::<Vec<_>>().join(", ")
}

impl Probe {
    /// Whether it can be sent, or else which part is wrong.
    pub fn check(&self) -> Result<(), http::Error> {
        self.clone().into_request().map(drop)
    }

    pub(crate) fn into_request(self) -> Result<Replay, http::Error> {
        let head = Head {
            method: self.method.to_uppercase().parse()?,
            target: self.path.parse()?,
            headers: (&self.headers.into_iter().collect::<std::collections::HashMap<_, _>>())
                .try_into()?,
            kind: Kind::Plain,
        };
        Ok(Replay::new(head, self.body.into()))
    }
}
