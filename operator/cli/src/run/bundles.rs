//! One bundle server that runs in this process: an origin, an edge, and the planning of its releases.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use graff_api::bundles::{BundleRelease, BundleReleaseStatus, BundleServer, BundleServerStatus};
use graff_bundles::edge::{Edge, OriginLink};
use graff_bundles::origin::Service;
use graff_bundles::origin::protocol::Settings;
use graff_bundles::source::Reach;
use graff_controller::bundles::{self, Lines, Link, Origin, Stores, Wanted};
use graff_controller::health::Health;
use graff_runtime::admin::{self, Credentials};
use graff_runtime::drain::Drain;
use graff_runtime::observability::{self, Registry};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use tokio::task::JoinSet;

use super::files::Bundles;
use super::hosted::{Hosted, Tenant};
use super::ports::{self, Ports};
use super::{Host, unkept};
use crate::backing;
use crate::kind::Kind;
use crate::serve::PATIENCE;
use crate::state_dir::{Decisions, key};

const COUNTER_INTERVAL: SignedDuration = SignedDuration::from_millis(500);

pub fn start(wanted: Bundles, address: SocketAddr, host: &Host) -> anyhow::Result<Hosted<Bundles>> {
    let (ports, stored) = (Ports::open(address)?, host.state.load(&wanted.server).ok().flatten());
    let addresses = ports.addresses;
    let mut server = Server {
        host: host.clone(),
        credentials: host.state.credentials()?,
        ports,
        link: Link::new(addresses.admin),
        resource: stored.unwrap_or_else(|| wanted.server.clone()),
        stored: None,
        wanted: wanted.clone(),
        releases: BTreeMap::new(),
        lines: Default::default(),
        decisions: HashMap::new(),
        running: None,
        settings: None,
        trouble: None,
    };
    server.take(wanted);
    addresses.announce("bundles", &server.resource.name_any());
    Ok(Hosted::start(addresses.http, server))
}

/// The services, on the stores that they were started with.
struct Running {
    stores: Stores,
    edge: Arc<Edge>,
    drain: Drain,
    _tasks: JoinSet<()>,
}

struct Server {
    host: Host,
    credentials: Credentials,
    ports: Ports,
    link: Link,
    resource: BundleServer,
    stored: Option<BundleServer>,
    wanted: Bundles,
    /// As they are stored, by `NAMESPACE/NAME`.
    releases: BTreeMap<String, BundleRelease>,
    /// Those that the server takes, and those that it refuses.
    lines: [Lines; 2],
    decisions: HashMap<String, Decisions>,
    running: Option<Running>,
    settings: Option<Settings>,
    trouble: Option<Health>,
}

impl Tenant for Server {
    type Wanted = Bundles;

    async fn edit(&mut self, wanted: Bundles) {
        self.take(wanted);
    }

    fn refuse(&mut self, trouble: Health) {
        self.trouble = Some(trouble);
    }

    async fn reconcile(&mut self) -> anyhow::Result<()> {
        self.exchange().await
    }

    async fn drain(mut self) {
        self.ports.close();
        if let Some(running) = self.running {
            running.drain.run(Duration::ZERO, PATIENCE).await;
            running.edge.flush().await;
        }
    }
}

impl Server {
    fn public_url(&self) -> (String, &'static str) {
        match &self.resource.spec.public_url {
            Some(url) => (url.trim_end_matches('/').to_owned(), "spec.publicUrl"),
            None => (format!("http://{}", self.ports.addresses.http), "the listen address"),
        }
    }

    fn take(&mut self, wanted: Bundles) {
        let mut server =
            BundleServer { status: self.resource.status.take(), ..wanted.server.clone() };
        server.metadata.generation =
            ports::generation(&self.resource.metadata, server.spec != self.resource.spec);
        self.ports.addresses.note_in(&mut server.metadata);
        self.host.state.store_derived(&server).unwrap_or_else(unkept);
        self.resource = server;
        let mut before = std::mem::take(&mut self.releases);
        for mut release in wanted.releases.iter().cloned() {
            let line = key(&release);
            let known =
                before.remove(&line).or_else(|| self.host.state.load(&release).ok().flatten());
            let known = known.unwrap_or_else(|| BundleRelease { status: None, ..release.clone() });
            release.metadata.generation =
                ports::generation(&known.metadata, release.spec != known.spec);
            release.status = known
                .status
                .or(Some(BundleReleaseStatus { observed_generation: -1, ..Default::default() }));
            if release.metadata != known.metadata {
                self.host.state.store_derived(&release).unwrap_or_else(unkept);
            }
            self.releases.insert(line, release);
        }
        self.wanted = wanted;
        self.trouble = self.configure().err();
        self.review();
    }

    /// Starts the services, or starts them anew on other stores.
    fn configure(&mut self) -> Result<(), Health> {
        let (spec, namespace) =
            (&self.resource.spec, self.resource.namespace().unwrap_or_default());
        let settings = bundles::settings(spec, &self.public_url().0, &self.host.prometheus_url)?;
        self.settings = Some(Settings { reach: Reach::Files, ..settings });
        let stores =
            Stores::of(spec, &mut |name| Ok(self.wanted.surroundings.secret(&namespace, name)))?;
        if self.running.as_ref().is_none_or(|running| running.stores != stores) {
            let running = self
                .start(stores)
                .map_err(|error| Health::stalled("InvalidSpec", format!("{error:#}")))?;
            self.link = Link::new(self.ports.addresses.admin);
            if let Some(Running { drain, .. }) = self.running.replace(running) {
                tokio::spawn(async move { drain.run(Duration::ZERO, PATIENCE).await });
            }
        }
        Ok(())
    }

    fn start(&self, stores: Stores) -> anyhow::Result<Running> {
        let name = key(&self.resource);
        let origin = backing::origin(
            name.clone(),
            &stores,
            &self.host.state.data_folder("bundles", &self.resource),
        )?;
        let link =
            OriginLink::new(self.ports.addresses.admin.to_string(), self.credentials.clone());
        let (registry, service, drain) = (Registry::new(), Service::new(), Drain::default());
        let edge = Edge::new(backing::edge(name, &stores, link)?, &registry);
        let [http, metrics, admin] = self.ports.listeners()?;
        let (mut tasks, watched) = (JoinSet::new(), edge.clone());
        tasks.spawn(admin::serve(admin, &self.credentials, service.clone().routes())?);
        tasks.spawn(service.run(origin));
        tasks.spawn(edge.clone().run());
        tasks.spawn(observability::serve(metrics, registry, move || watched.is_ready()));
        let (serving, watched) =
            (edge.clone().serve(self.host.workers.clone(), http, drain.clone()), edge.clone());
        tasks.spawn(async move {
            ports::until(|| watched.is_ready()).await;
            serving.await;
        });
        Ok(Running { stores, edge, drain, _tasks: tasks })
    }

    /// Hands every release to its line.
    fn review(&mut self) {
        let (surroundings, mut refused) = (&self.wanted.surroundings, Vec::new());
        for (line, release) in &self.releases {
            let namespace = release.namespace().unwrap_or_default();
            let mut annotations = release.annotations().clone();
            annotations.extend(self.decisions.get(line).cloned().unwrap_or_default());
            let server = (self.resource.namespace().unwrap_or_default(), self.resource.name_any());
            let admitted = bundles::admit(
                &server,
                self.resource.spec.allowed_namespaces.as_ref(),
                &namespace,
                || Ok(surroundings.labels(&namespace)),
            );
            refused.extend(admitted.is_err().then_some(line));
            let lines = &mut self.lines[usize::from(admitted.is_err())];
            let spec = admitted.map(|()| release.spec.clone().into());
            let wanted =
                Wanted { generation: release.metadata.generation.unwrap_or(1), annotations, spec };
            let stored = || release.status.clone().unwrap_or_default();
            lines.want(
                line,
                wanted,
                &mut |name| Ok(surroundings.secret(&namespace, name)),
                stored,
                Timestamp::now(),
            );
        }
        for (lines, of_refused) in self.lines.iter_mut().zip([false, true]) {
            lines.retain(|line| {
                self.releases.contains_key(line)
                    && refused.binary_search_by(|it| it.as_str().cmp(line)).is_ok() == of_refused
            });
        }
    }

    async fn exchange(&mut self) -> anyhow::Result<()> {
        let decisions = self.host.state.decisions(Kind::Release)?;
        if std::mem::replace(&mut self.decisions, decisions) != self.decisions {
            self.review();
        }
        let trouble = match self.running.as_ref().zip(self.settings.as_ref()) {
            None => self.trouble.clone(),
            Some((running, settings)) => {
                let exchanged = self.lines[0]
                    .exchange(Origin {
                        link: &mut self.link,
                        credentials: &self.credentials,
                        settings,
                    })
                    .await;
                let starting = (!running.edge.is_ready())
                    .then(|| Health::reconciling("Deploying", "the edge has no catalogue yet"));
                exchanged.err().map(bundles::origin_away).or(starting)
            }
        };
        // A status must not tell of a change that the edge has yet to serve.
        if let Some(running) = self.running.as_ref().filter(|_| trouble.is_none()) {
            running.edge.reach(self.lines[0].catalogue).await;
        }
        let ((public_url, source), now) = (self.public_url(), Timestamp::now());
        for (line, status, events) in self
            .lines
            .iter_mut()
            .flat_map(|it| it.statuses(&public_url, trouble.clone(), COUNTER_INTERVAL, now))
        {
            events.iter().for_each(|event| {
                tracing::info!(release = line, reason = event.reason, "{}", event.note)
            });
            if let Some(release) = self.releases.get_mut(&line) {
                release.status = Some(status);
                self.host.state.store_derived(&*release)?;
            }
        }

        let generation = self.resource.metadata.generation.unwrap_or(1);
        let before = self.resource.status.take().unwrap_or_default();
        let health = Health::worst(
            self.trouble.clone().into_iter().chain(trouble).chain(self.lines[0].fault()),
        );
        self.resource.status = Some(BundleServerStatus {
            observed_generation: generation,
            conditions: health.conditions(&before.conditions, generation, now),
            public_url: Some(public_url),
            public_url_source: Some(source.into()),
            releases: Some(self.lines[0].count() as i64),
            ..BundleServerStatus::default()
        });
        let parts = |it: &BundleServer| (it.metadata.clone(), it.status.clone());
        if self.stored.as_ref().map(parts) != Some(parts(&self.resource)) {
            self.host.state.store_derived(&self.resource)?;
            self.stored = Some(self.resource.clone());
        }
        Ok(())
    }
}
