//! `graff serve`: what Graff's own pods run.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use graff_bundles::edge::{Edge, OriginLink};
use graff_bundles::origin;
use graff_comments::config::{Role as Part, Secrets, Wiring};
use graff_comments::{Backing, Site};
use graff_controller::bundles::Stores;
use graff_controller::{ADMIN_FOLDER, ADMIN_PORT, HTTP_PORT, METRICS_PORT};
use graff_runtime::admin::{self, Credentials};
use graff_runtime::drain::{Drain, stop_signal};
use graff_runtime::observability::Registry;
use graff_runtime::server::{self, Workers, listen_everywhere};
use graff_runtime::{config, logging, observability, trace};
use graff_switch::Switch;
use tokio::net::TcpListener;

use crate::backing;

/// How long a stopping pod serves on, while the nodes drop it from its Service.
const NOTICE: Duration = Duration::from_secs(5);
/// How long it then waits for requests under way.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
enum Role {
    /// The proxy of a GraffSwitch
    Switch(Threads),
    /// The sync worker of a GraffSwitch
    Sync {
        /// A mongodb:// URL
        #[arg(long, env = "GRAFF_SOURCE", hide_env_values = true)]
        source: String,
        /// A mysql:// URL
        #[arg(long, env = "GRAFF_TARGET", hide_env_values = true)]
        target: String,
        /// What hook messages must bring
        #[arg(long, env = "GRAFF_HOOK_TOKEN", hide_env_values = true)]
        token: Option<String>,
        /// An amqp:// URL, for hook messages
        #[arg(long, env = "GRAFF_HOOK_BROKER", hide_env_values = true)]
        broker: Option<String>,
    },
    /// The origin of a BundleServer
    Origin {
        #[command(flatten)]
        server: BundleServer,
        /// A mysql:// or postgres:// URL [default: SQLite in /var/lib/graff]
        #[arg(long, env = "GRAFF_DATABASE", hide_env_values = true)]
        database: Option<String>,
    },
    /// An edge of a BundleServer
    Edge {
        #[command(flatten)]
        server: BundleServer,
        /// The origin's admin port
        #[arg(long, env = "GRAFF_ORIGIN", value_name = "HOST:PORT")]
        origin: String,
        #[command(flatten)]
        threads: Threads,
    },
    /// A part of a CommentCluster. Its secrets are in the environment
    Comments {
        /// all, api, activity, notifier or flow-log
        #[arg(long, env = "GRAFF_ROLE", default_value = "all", value_parser = part)]
        role: Part,
        /// The spec's fixed settings, as JSON
        #[arg(long, env = "GRAFF_WIRING", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Wiring>(text).map(Box::new))]
        wiring: Box<Wiring>,
        /// For a canary: the stable pods, whose reads it must match
        #[arg(long, env = "GRAFF_STABLE", value_name = "URL")]
        stable: Option<String>,
        #[command(flatten)]
        threads: Threads,
    },
}

fn part(name: &str) -> Result<Part, &'static str> {
    Part::ALL.into_iter().find(|it| it.name() == name).ok_or("there is no such role")
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
    /// The folder with the admin port's tls.crt, tls.key and token
    #[arg(long, global = true, default_value = ADMIN_FOLDER, value_name = "DIR")]
    credentials: PathBuf,
    /// The config of a proxy, a sync worker or a site
    #[arg(
        long,
        global = true,
        default_value = "/etc/graff/config/config.json",
        value_name = "FILE"
    )]
    config: PathBuf,
    /// Serve clients here, and choose the other ports freely [default: 8080, 9090 and 9443 of every address]
    #[arg(long, global = true, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

#[derive(clap::Args)]
pub struct BundleServer {
    #[arg(long, env = "GRAFF_SERVER", value_name = "NAMESPACE/NAME")]
    server: String,
    /// An s3:// URL [default: the origin's files in /var/lib/graff]
    #[arg(long, env = "GRAFF_STORAGE", hide_env_values = true)]
    storage: Option<String>,
    /// A redis:// URL
    #[arg(long, env = "GRAFF_REDIS", hide_env_values = true)]
    redis: Option<String>,
}

#[derive(clap::Args)]
pub struct Threads {
    /// Threads that serve requests [default: the usable cores, up to 4]
    #[arg(long, env = "GRAFF_THREADS")]
    threads: Option<NonZeroUsize>,
}

impl Threads {
    pub fn start(&self) -> anyhow::Result<Workers> {
        Workers::start(self.threads.unwrap_or_else(server::default_workers))
            .context("cannot start the workers")
    }
}

fn listen(given: Option<SocketAddr>, port: u16) -> anyhow::Result<TcpListener> {
    let listener = match given {
        None => listen_everywhere(port),
        Some(address) if port == HTTP_PORT => server::listen(address),
        Some(address) => server::listen((address.ip(), 0).into()),
    };
    listener
        .with_context(|| format!("cannot listen on port {}", given.map_or(port, |it| it.port())))
}

pub async fn serve(args: Args) -> anyhow::Result<()> {
    logging::init();
    let stop = stop_signal()?;
    let credentials = Credentials::read(&args.credentials)
        .with_context(|| format!("cannot read {}", args.credentials.display()))?;
    let listen = |port| listen(args.listen, port);
    let (metrics, drain) = (listen(METRICS_PORT)?, Drain::default());
    let admin =
        |routes| anyhow::Ok(tokio::spawn(admin::serve(listen(ADMIN_PORT)?, &credentials, routes)?));
    let stopped = async {
        stop.await;
        tracing::info!("draining");
    };
    match args.role {
        Role::Switch(threads) => {
            trace::start("graff-switch");
            let switch = Switch::new(threads.start()?, drain.clone());
            tokio::spawn(config::follow(switch.clone(), args.config));
            admin(graff_switch::admin::routes(&switch, &credentials))?;
            tokio::spawn(switch.clone().serve(listen(HTTP_PORT)?));
            tokio::spawn(observability::serve(metrics, switch.registry(), move || {
                switch.is_ready()
            }));
            stopped.await;
            drain.run(NOTICE, PATIENCE).await;
        }
        Role::Sync { source, target, token, broker } => {
            let registry = Registry::new();
            let worker = graff_sync::Worker::new(
                graff_sync::Secrets { source, target, token, broker },
                graff_sync::Metrics::new(&registry),
            );
            tokio::spawn(config::follow(worker.clone(), args.config));
            admin(worker.admin_routes())?;
            tokio::spawn(worker.clone().serve_hooks(listen(HTTP_PORT)?));
            tokio::spawn(observability::serve(metrics, registry, || true));
            // Whatever it has not committed, the next worker does again.
            tokio::spawn(worker.run());
            stopped.await;
        }
        Role::Origin { server: BundleServer { server, storage, redis }, database } => {
            let backing = backing::origin(
                server,
                &Stores { database, storage, redis },
                "/var/lib/graff".as_ref(),
            );
            // It is ready whatever its stores do, so that the operator can ask it what is wrong.
            let service = origin::Service::new();
            admin(service.clone().routes())?;
            match backing {
                Ok(backing) => drop(tokio::spawn(service.run(backing))),
                Err(error) => service.refuse(format!("{error:#}")),
            }
            tokio::spawn(observability::serve(metrics, Registry::new(), || true));
            stopped.await;
        }
        Role::Edge { server: BundleServer { server, storage, redis }, origin, threads } => {
            trace::start("graff-edge");
            let (stores, registry) = (Stores { database: None, storage, redis }, Registry::new());
            let edge = Edge::new(
                backing::edge(server, &stores, OriginLink::new(origin, credentials.clone()))?,
                &registry,
            );
            admin(edge.clone().admin_routes())?;
            tokio::spawn(edge.clone().serve(threads.start()?, listen(HTTP_PORT)?, drain.clone()));
            let (watched, draining) = (edge.clone(), drain.clone());
            tokio::spawn(observability::serve(metrics, registry, move || {
                watched.is_ready() && !draining.has_begun()
            }));
            let serve_on = async {
                stopped.await;
                drain.run(NOTICE, PATIENCE).await;
            };
            tokio::select! {
                () = edge.clone().run() => {}
                () = serve_on => {}
            }
            edge.flush().await;
        }
        Role::Comments { role, wiring, stable, threads } => {
            trace::start(&match role {
                Part::All => "graff-comments".into(),
                part => format!("graff-comments-{}", part.name()),
            });
            let backing =
                backing::comments(role, *wiring, Secrets::of_process(), "/var/lib/graff".as_ref())?;
            let (registry, (drained, stop)) =
                (Registry::new(), tokio::sync::oneshot::channel::<()>());
            let (site, work) = Site::new(Backing { stable, ..backing }, &registry, stop)?;
            let (work, watched) = (tokio::spawn(work), site.clone());
            tokio::spawn(config::follow(site.clone(), args.config));
            admin(site.admin_routes())?;
            tokio::spawn(observability::serve(metrics, registry, move || {
                watched.is_ready() && !watched.drain.has_begun()
            }));
            if role.has(Part::Api) {
                tokio::spawn(site.clone().serve(threads.start()?, listen(HTTP_PORT)?));
            }
            stopped.await;
            site.drain
                .run(
                    if role.has(Part::Api) && !site.is_embedded() {
                        NOTICE
                    } else {
                        Duration::ZERO
                    },
                    PATIENCE,
                )
                .await;
            drop(drained);
            work.await?;
        }
    }
    trace::flush().await;
    Ok(())
}
