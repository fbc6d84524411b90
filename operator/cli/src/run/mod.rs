//! `graff run`: the operator's planners and services in one process, driven by files.

mod bundles;
mod comments;
mod files;
mod hosted;
mod ports;
mod switch;
mod sync;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use graff_controller::health::Health;
use graff_runtime::drain::stop_signal;
use graff_runtime::server::Workers;
use graff_runtime::{logging, trace};

use self::comments::Comments;
pub use self::files::Surroundings;
use self::files::{Bundles, Files, Service};
use self::hosted::Hosted;
use self::switch::HostedSwitch;
use crate::kind::Kind;
use crate::serve::Threads;
use crate::state_dir::{StateDir, key};
use crate::target::TargetArgs;

const TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// YAML files with Graff's resources and any Secrets
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where the first service listens; further ones take the next ports
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// The Prometheus that the gates of BundleReleases ask
    #[arg(long, default_value = "", hide_default_value = true, value_name = "URL")]
    prometheus_url: String,
    #[command(flatten)]
    threads: Threads,
}

fn address(text: &str) -> std::io::Result<SocketAddr> {
    let mut found: Vec<_> = std::net::ToSocketAddrs::to_socket_addrs(text)?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    found.first().copied().ok_or(std::io::ErrorKind::NotFound.into())
}

/// What all services share.
#[derive(Clone)]
struct Host {
    state: StateDir,
    workers: Workers,
    prometheus_url: String,
}

struct Runner {
    host: Host,
    first_address: SocketAddr,
    /// By `NAMESPACE/NAME`.
    switches: HashMap<String, HostedSwitch>,
    servers: HashMap<String, Hosted<Bundles>>,
    sites: HashMap<String, Hosted<Comments>>,
    /// Why the files' last edit is not in force.
    trouble: Option<Health>,
}

pub async fn run(args: Args, target: TargetArgs) -> anyhow::Result<()> {
    if args.files.iter().any(|path| path == "-") {
        return Err(
            crate::BadInput("-: `graff run` follows edits, so it needs a file".into()).into()
        );
    }
    let mut files = Files::new(args.files.clone());
    let wanted = files.load()?;
    logging::init();
    trace::start("graff");
    let mut stop = std::pin::pin!(stop_signal()?);
    let state = StateDir::at(target.state_dir.unwrap_or(".graff".into()));
    let _claim = state.claim()?;
    state.renew_credentials()?;
    state.note_manifests(&args.files)?;
    let mut runner = Runner {
        host: Host { state, workers: args.threads.start()?, prometheus_url: args.prometheus_url },
        first_address: args.listen,
        switches: HashMap::new(),
        servers: HashMap::new(),
        sites: HashMap::new(),
        trouble: None,
    };
    runner.converge(wanted)?;

    while tokio::time::timeout(runner.tick(), &mut stop).await.is_err() {
        if let Some(edit) = files.edited() {
            let taken = edit.map_err(Into::into).and_then(|wanted| runner.converge(wanted));
            runner.trouble = taken.err().map(|error| {
                tracing::error!(
                    error = format!("{error:#}"),
                    "the edit was not applied; the last good one keeps running"
                );
                let trouble = Health::stalled("InvalidSpec", format!("{error:#}"));
                runner.servers.values().for_each(|server| server.edit(Err(trouble.clone())));
                runner.sites.values().for_each(|site| site.edit(Err(trouble.clone())));
                trouble
            });
        }
        runner.reconcile();
    }
    tracing::info!("draining");
    let servers = std::mem::take(&mut runner.servers).into_values().map(Hosted::drained);
    let sites = std::mem::take(&mut runner.sites).into_values().map(Hosted::drained);
    tokio::join!(
        join_all(runner.switches.values().map(HostedSwitch::drained)),
        join_all(servers),
        join_all(sites)
    );
    runner.reconcile();
    trace::flush().await;
    Ok(())
}

impl Runner {
    /// Starts, edits and stops services until they are those `wanted`. A running one keeps its port.
    fn converge(&mut self, wanted: Vec<Service>) -> anyhow::Result<()> {
        let mut keys = HashSet::new();
        for service in &wanted {
            match service {
                Service::Switch(switch, _) => keys.extend([(Kind::Switch, key(&**switch))]),
                Service::Comments(it) => keys.extend([(Kind::Comments, key(&it.resource))]),
                Service::Bundles(it) => {
                    keys.extend(it.releases.iter().map(|release| (Kind::Release, key(release))));
                    keys.insert((Kind::Server, key(&it.server)));
                }
            }
        }
        let exists = |kind, key: &str| keys.contains(&(kind, key.to_owned()));
        let addresses = self
            .switches
            .values()
            .flat_map(HostedSwitch::addresses)
            .chain(self.servers.values().map(|it| it.address))
            .chain(self.sites.values().map(|it| it.address));
        let taken: Vec<_> = addresses.map(|address| address.port()).collect();
        for (_, removed) in self.switches.extract_if(|key, _| !exists(Kind::Switch, key)) {
            tokio::spawn(removed.drained());
        }
        for (_, removed) in self.servers.extract_if(|key, _| !exists(Kind::Server, key)) {
            tokio::spawn(removed.drained());
        }
        for (_, removed) in self.sites.extract_if(|key, _| !exists(Kind::Comments, key)) {
            tokio::spawn(removed.drained());
        }
        Kind::ALL
            .into_iter()
            .try_for_each(|kind| self.host.state.forget_but(kind, |key| exists(kind, key)))?;
        let first = self.first_address;
        let mut ports = (first.port()..=u16::MAX).filter(|port| !taken.contains(port));
        let mut address = || {
            let port = if first.port() == 0 { Some(0) } else { ports.next() };
            port.map(|port| SocketAddr::new(first.ip(), port))
                .context("no port is left after --listen")
        };
        for service in wanted {
            match service {
                Service::Switch(switch, surroundings) => match self.switches.entry(key(&*switch)) {
                    Entry::Occupied(hosted) => {
                        hosted.into_mut().edit(*switch, &surroundings, &mut address)?
                    }
                    Entry::Vacant(place) => {
                        _ = place.insert(HostedSwitch::start(
                            *switch,
                            &surroundings,
                            &mut address,
                            &self.host,
                        )?)
                    }
                },
                Service::Comments(site) => match self.sites.entry(key(&site.resource)) {
                    Entry::Occupied(hosted) => hosted.get().edit(Ok(*site)),
                    Entry::Vacant(place) => {
                        _ = place.insert(comments::start(*site, address()?, &self.host)?)
                    }
                },
                Service::Bundles(bundles) => match self.servers.entry(key(&bundles.server)) {
                    Entry::Occupied(hosted) => hosted.get().edit(Ok(*bundles)),
                    Entry::Vacant(place) => {
                        _ = place.insert(bundles::start(*bundles, address()?, &self.host)?)
                    }
                },
            }
        }
        Ok(())
    }

    fn tick(&self) -> Duration {
        if self.switches.values().any(HostedSwitch::is_urgent) { TICK / 10 } else { TICK }
    }

    fn reconcile(&mut self) {
        for hosted in self.switches.values_mut() {
            hosted.reconcile(self.trouble.clone(), &self.host.state).unwrap_or_else(unkept);
        }
    }
}

fn unkept(error: anyhow::Error) {
    tracing::error!(error = format!("{error:#}"), "cannot keep the state");
}
