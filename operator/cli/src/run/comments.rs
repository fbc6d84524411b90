//! One CommentCluster that runs in this process, with all its roles.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use graff_api::comments::{CommentCluster, CommentClusterStatus};
use graff_comments::Site;
use graff_comments::config::{Role, Secrets, Settings};
use graff_controller::comments::{Wanted, report};
use graff_controller::health::Health;
use graff_runtime::admin;
use graff_runtime::config::Configured;
use graff_runtime::observability::{self, Registry};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::hosted::{Hosted, Tenant};
use super::ports::{self, Ports};
use super::{Host, unkept};
use crate::serve::PATIENCE;
use crate::{BadInput, backing};

#[derive(Clone)]
pub struct Comments {
    pub resource: CommentCluster,
    pub wanted: Wanted,
    pub secrets: Secrets,
}

struct Made {
    site: Arc<Site>,
    work: graff_runtime::Task,
    registry: Registry,
    stop: oneshot::Sender<()>,
}

struct Running {
    site: Arc<Site>,
    /// Stops its workers when it is dropped.
    stop: oneshot::Sender<()>,
    work: JoinHandle<()>,
    ports: JoinSet<()>,
    settings: Settings,
}

pub struct Runner {
    host: Host,
    ports: Ports,
    now: Comments,
    running: Option<Running>,
    trouble: Option<Health>,
}

pub fn start(
    mut wanted: Comments,
    address: SocketAddr,
    host: &Host,
) -> anyhow::Result<Hosted<Comments>> {
    let (ports, stored) = (Ports::open(address)?, host.state.load(&wanted.resource)?);
    let (address, first) = (ports.addresses.http, wanted.clone());
    wanted.resource = stored.unwrap_or(wanted.resource);
    let mut runner =
        Runner { host: host.clone(), ports, now: wanted, running: None, trouble: None };
    let made = runner.make(&first).map_err(|error| {
        BadInput(format!("CommentCluster/{}: {error:#}", first.resource.name_any()))
    })?;
    runner.take(first);
    runner.launch(made)?;
    runner.ports.addresses.announce("comments", &runner.now.resource.name_any());
    Ok(Hosted::start(address, runner))
}

impl Runner {
    fn take(&mut self, mut next: Comments) {
        let before = &mut self.now.resource;
        next.resource.metadata.generation =
            ports::generation(&before.metadata, next.resource.spec != before.spec);
        next.resource.status = before.status.take();
        self.ports.addresses.note_in(&mut next.resource.metadata);
        (self.now, self.trouble) = (next, None);
        self.host.state.store(&self.now.resource).unwrap_or_else(unkept);
    }

    /// It connects to nothing yet, so the one that runs can stay if this fails.
    fn make(&self, Comments { resource, wanted, secrets }: &Comments) -> anyhow::Result<Made> {
        let (folder, registry, (stop, stopped)) = (
            self.host.state.data_folder("comments", resource),
            Registry::new(),
            oneshot::channel(),
        );
        let (site, work) = Site::new(
            backing::comments(Role::All, wanted.wiring.clone(), secrets.clone(), &folder)?,
            &registry,
            stopped,
        )?;
        Ok(Made { site, work, registry, stop })
    }

    fn launch(&mut self, Made { site, work, registry, stop }: Made) -> anyhow::Result<()> {
        let ([http, metrics, admin], mut ports, watched) =
            (self.ports.listeners()?, JoinSet::new(), site.clone());
        ports.spawn(admin::serve(admin, &self.host.state.credentials()?, site.admin_routes())?);
        ports.spawn(observability::serve(metrics, registry, move || watched.is_ready()));
        let (serving, watched) =
            (site.clone().serve(self.host.workers.clone(), http), site.clone());
        ports.spawn(async move {
            ports::until(|| watched.is_ready()).await;
            serving.await;
        });
        self.running = Some(Running {
            site,
            stop,
            work: tokio::spawn(work),
            ports,
            settings: Settings::default(),
        });
        self.configure();
        Ok(())
    }

    fn configure(&mut self) {
        let Some(Running { site, settings, .. }) = &mut self.running else { return };
        let store = self.now.resource.status.as_ref().and_then(|it| it.store.as_ref());
        let wanted = Settings { revision: settings.revision, ..self.now.wanted.settings(store) };
        if wanted != *settings {
            *settings = Settings { revision: wanted.revision + 1, ..wanted };
            site.configure(settings.clone()).expect("the spec has been validated");
        }
    }

    async fn halt(&mut self) {
        let Some(site) = self.running.as_ref().map(|it| it.site.clone()) else { return };
        site.drain.run(Duration::ZERO, PATIENCE).await;
        // Its very last write may have been its first.
        self.reconcile().await.unwrap_or_else(unkept);
        if let Some(Running { stop, work, mut ports, .. }) = self.running.take() {
            drop(stop);
            let _ended = tokio::join!(work, ports.shutdown());
        }
    }
}

impl Tenant for Runner {
    type Wanted = Comments;

    async fn edit(&mut self, next: Comments) {
        let is_other =
            next.wanted.wiring != self.now.wanted.wiring || next.secrets != self.now.secrets;
        let made = match is_other.then(|| self.make(&next)).transpose() {
            Ok(made) => made,
            Err(error) => return self.refuse(Health::stalled("InvalidSpec", format!("{error:#}"))),
        };
        if made.is_some() {
            self.halt().await;
        }
        self.take(next);
        made.into_iter().for_each(|made| self.launch(made).unwrap_or_else(unkept));
        self.configure();
    }

    fn refuse(&mut self, trouble: Health) {
        self.trouble = Some(trouble);
    }

    async fn reconcile(&mut self) -> anyhow::Result<()> {
        let resource = &mut self.now.resource;
        let (before, generation) = (
            resource.status.clone().unwrap_or_default(),
            resource.metadata.generation.unwrap_or(1),
        );
        let url = Some(format!("http://{}", self.ports.addresses.http));
        let mut status =
            CommentClusterStatus { observed_generation: generation, url, ..before.clone() };
        let heard = match &self.running {
            Some(running) => report(&running.site.vitals().await, &mut status),
            None => None,
        };
        status.conditions = Health::worst(self.trouble.clone().into_iter().chain(heard))
            .conditions(&before.conditions, generation, Timestamp::now());
        if status != before {
            resource.status = Some(status);
            self.host.state.store(resource)?;
            self.configure();
        }
        Ok(())
    }

    async fn drain(mut self) {
        self.ports.close();
        self.halt().await;
    }
}
