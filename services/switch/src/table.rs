//! A config made ready to serve, with the connections and counts that outlive a swap.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use graff_runtime::breaker::Breaker;
use graff_runtime::clock::micros;
use graff_runtime::thinner::Thinner;
use http::Method;
use parking_lot::Mutex;

use crate::compare::Comparer;
use crate::config::{self, Config, Invalid, Limits, Mode};
use crate::endpoint;
use crate::history::{History, Series};
use crate::metrics::{Metrics, RouteMetrics};
use crate::notebook::{Notebook, Sample};
use crate::routing::Router;
use crate::tally::{Draws, RouteTally, Skip, Tally, TrialTally};
use crate::upstream::Upstream;

/// Of all routes together.
const MAX_SAMPLES: usize = 2048;

/// Whether a switch would take `config`.
pub fn validate(config: &Config) -> Result<(), Invalid> {
    Table::new(config, None, &Metrics::default(), 0).map(drop)
}

pub struct Table {
    pub revision: u64,
    pub legacy: Option<Arc<Upstream>>,
    /// The candidate's stable pods.
    pub candidate: Arc<Upstream>,
    pub canary: Option<Arc<Canary>>,
    pub limits: Limits,
    pub sync: Option<config::Sync>,
    pub history: Arc<Mutex<History>>,
    routes: Routes,
}

struct Routes {
    router: Router,
    listed: Vec<Arc<Route>>,
    /// By name; `None` without discovery.
    endpoints: Option<HashMap<String, Arc<Route>>>,
    default: Arc<Route>,
}

pub struct Route {
    pub name: String,
    /// Its path, if that is the path of one endpoint.
    pub pattern: Option<String>,
    timed: bool,
    pub patience: Duration,
    pub mode: Mode,
    read_only: Option<bool>,
    pub comparer: Arc<Comparer>,
    pub metrics: RouteMetrics,
    pub state: Arc<RouteState>,
}

/// What a route has seen in its epoch.
#[derive(Default)]
pub struct RouteState {
    epoch: String,
    pub tally: Mutex<RouteTally>,
    /// Open while the stable pods keep missing the deadline.
    pub breaker: Breaker,
    /// For the stable pods and for the canary.
    thinners: [Thinner; 2],
    pub silences: Thinner,
    pub repeats: Thinner,
    pub notebook: Notebook,
}

pub struct Canary {
    pub config: config::Canary,
    pub upstream: Arc<Upstream>,
    pub breaker: Breaker,
    pub tally: Mutex<TrialTally>,
    /// This pod has connected to it. Before that, a failure may only be a Service's rules lagging.
    pub reached: AtomicBool,
}

impl Table {
    pub fn new(
        config: &Config,
        previous: Option<&Self>,
        metrics: &Metrics,
        workers: usize,
    ) -> Result<Self, Invalid> {
        let upstream = |wanted: &config::Upstream, field: &str| match previous
            .and_then(|table| table.upstreams().find(|known| known.config == *wanted))
        {
            Some(known) => Ok(known.clone()),
            None => Upstream::new(wanted, workers).map(Arc::new).map_err(|e| e.under(field)),
        };
        let canary = |wanted: &config::Canary| {
            let known = previous.and_then(|table| table.canary.as_ref());
            match known.filter(|known| known.config == *wanted) {
                Some(same) => Ok(same.clone()),
                None => Ok(Arc::new(Canary {
                    config: wanted.clone(),
                    upstream: upstream(&wanted.upstream, "spec.candidate")?,
                    breaker: Breaker::default(),
                    tally: Mutex::default(),
                    reached: known
                        .is_some_and(|k| k.config.trial == wanted.trial && k.reached.load(Relaxed))
                        .into(),
                })),
            }
        };
        let history: Arc<Mutex<History>> =
            previous.map(|table| table.history.clone()).unwrap_or_default();
        let last_trial = previous.and_then(|table| Some(&table.canary.as_ref()?.config.trial));
        if config.canary.as_ref().is_some_and(|canary| Some(&canary.trial) != last_trial) {
            history.lock().forget(&Series::Canary);
        }
        Ok(Self {
            revision: config.revision,
            legacy: config
                .legacy
                .as_ref()
                .map(|legacy| upstream(legacy, "spec.legacy"))
                .transpose()?,
            candidate: upstream(&config.candidate, "spec.candidate")?,
            canary: config.canary.as_ref().map(canary).transpose()?,
            limits: config.limits,
            sync: config.sync.clone(),
            history,
            routes: Routes::new(config, previous, metrics)?,
        })
    }

    fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        let canary = self.canary.as_ref().map(|canary| &canary.upstream);
        self.legacy.iter().chain([&self.candidate]).chain(canary)
    }

    /// What a canary is compared with.
    pub fn reference(&self) -> &Arc<Upstream> {
        self.legacy.as_ref().unwrap_or(&self.candidate)
    }

    /// A request's route. If it is of an endpoint that has yet to be discovered, also that one's name.
    pub fn route(&self, method: &Method, path: &str) -> (&Arc<Route>, Option<String>) {
        let routes = &self.routes;
        if let Some(position) = routes.router.find(method, path) {
            return (&routes.listed[position], None);
        }
        let Some(endpoints) = &routes.endpoints else { return (&routes.default, None) };
        let name = endpoint::name(method, path);
        name.as_ref()
            .and_then(|name| endpoints.get(name))
            .map_or((&routes.default, name), |route| (route, None))
    }

    pub fn samples_per_route(&self) -> usize {
        let routes =
            self.routes.listed.len() + self.routes.endpoints.as_ref().map_or(0, HashMap::len);
        (MAX_SAMPLES / (routes + 1)).clamp(4, 256)
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.routes.all().flat_map(|route| route.state.notebook.samples(&route.name)).collect()
    }

    /// Removes the metrics of the routes that `next` no longer has.
    pub fn forget_routes_not_in(&self, next: &Self) {
        let kept: HashSet<_> = next.routes.all().map(|route| &route.name).collect();
        self.routes
            .all()
            .filter(|route| !kept.contains(&route.name))
            .for_each(|route| route.metrics.forget());
    }

    /// Moves the counts out, and notes them in the history.
    pub fn take_tally(&self) -> Tally {
        let (mut tally, mut history) = (Tally::default(), self.history.lock());
        let now = jiff::Timestamp::now().as_second();
        history.forget_the_old(now);
        for route in self.routes.all() {
            let mut taken = std::mem::take(&mut *route.state.tally.lock());
            if taken == RouteTally::default() {
                continue;
            }
            for series in [Series::AllRoutes, Series::Route(route.name.clone())] {
                history.add(
                    series,
                    taken.comparisons.compared,
                    [&taken.legacy, &taken.candidate],
                    now,
                );
            }
            if !route.timed {
                (taken.legacy, taken.candidate) = (Draws::default(), Draws::default());
            }
            tally.routes.insert(route.state.epoch.clone(), taken);
        }
        if let Some(canary) = &self.canary {
            let taken = std::mem::take(&mut *canary.tally.lock());
            history.add(
                Series::Canary,
                taken.comparisons.compared,
                [&taken.stable, &taken.canary],
                now,
            );
            if let Some(one_in) = canary.config.one_in.filter(|_| taken != TrialTally::default()) {
                tally.trials.push(TrialTally {
                    trial: canary.config.trial.clone(),
                    one_in,
                    ..taken
                });
            }
        }
        tally
    }
}

impl Routes {
    fn new(config: &Config, previous: Option<&Table>, metrics: &Metrics) -> Result<Self, Invalid> {
        let known = previous.into_iter().flat_map(|table| table.routes.all());
        let states: HashMap<_, _> = known.map(|route| (&route.state.epoch, &route.state)).collect();
        let shared =
            Arc::new(Comparer::default().with(&config.rules).map_err(|e| e.under("spec.compare"))?);
        let build = |route: &config::Route, comparer| {
            let fresh =
                || Arc::new(RouteState { epoch: route.epoch.clone(), ..RouteState::default() });
            Arc::new(Route {
                name: route.name.clone(),
                pattern: Some(route.path.clone())
                    .filter(|path| !path.is_empty() && !path.contains("{*")),
                mode: route.mode,
                read_only: route.read_only,
                timed: route.timed,
                patience: route.patience,
                comparer,
                metrics: RouteMetrics::new(metrics, &route.name),
                state: states.get(&route.epoch).map_or_else(fresh, |state| Arc::clone(state)),
            })
        };
        let (mut router, mut listed) = (Router::default(), Vec::new());
        for (i, route) in config.routes.iter().enumerate() {
            let field = format!("spec.routes[{i}]");
            router.add(i, route).map_err(|error| error.under(&field))?;
            let comparer =
                shared.with(&route.rules).map_err(|e| e.under("compare").under(&field))?;
            listed.push(build(route, Arc::new(comparer)));
        }
        let endpoints = config.endpoints.as_ref().map(|endpoints| {
            endpoints
                .iter()
                .map(|endpoint| (endpoint.name.clone(), build(endpoint, shared.clone())))
                .collect()
        });
        Ok(Self { router, listed, endpoints, default: build(&config.default, shared) })
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.listed
            .iter()
            .chain(self.endpoints.iter().flat_map(HashMap::values))
            .chain([&self.default])
    }
}

impl Route {
    /// Whether a request may be sent twice.
    pub fn is_read(&self, method: &Method) -> bool {
        self.read_only.unwrap_or(matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS))
    }

    pub fn skip(&self, why: Skip) {
        self.metrics.skipped(why);
        self.state.tally.lock().comparisons.skip(why);
    }
}

impl RouteState {
    /// Whether a request that arrives now will count as evidence of parity.
    pub fn picks(&self, for_canary: bool, now: Instant, limits: &Limits) -> bool {
        let interval = u64::try_from(limits.evidence_interval.as_micros()).unwrap_or(u64::MAX >> 8);
        self.thinners[usize::from(for_canary)].pick(micros(now), interval)
    }
}
