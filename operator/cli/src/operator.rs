//! `graff operator`.

use std::net::SocketAddr;

use anyhow::Context;
use graff_controller::operator::Options;
use graff_controller::settings::{BundleSettings, PodSettings};
use graff_messaging::sink::Sink;
use graff_runtime::drain::stop_signal;
use graff_runtime::fingerprint::random_hex;
use graff_runtime::{logging, observability, server};

use crate::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Namespaces to watch [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMESPACE")]
    watch: Vec<String>,
    /// The settings of Graff's own pods, as JSON; the chart makes them from its `pods` values
    #[arg(long, env = "GRAFF_PODS", value_parser = |text: &str| serde_json::from_str::<PodSettings>(text))]
    pods: PodSettings,
    /// The settings of bundle servers, as JSON; the chart makes them from its `bundles` values
    #[arg(long, env = "GRAFF_BUNDLES", default_value = "{}", value_parser = |text: &str| serde_json::from_str::<BundleSettings>(text))]
    bundles: BundleSettings,
    /// Where to post each rollout's transitions, as CloudEvents
    #[arg(long, env = "GRAFF_SINK", hide_env_values = true, value_name = "URL")]
    sink: Option<String>,
    /// The sink's bearer token
    #[arg(long, env = "GRAFF_SINK_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    sink_token: Option<String>,
    /// The Lease that the replicas compete for
    #[arg(long, default_value = "graff")]
    lease: String,
    /// This replica's name
    #[arg(long, env = "HOSTNAME", default_value = "graff")]
    identity: String,
    /// Where to serve metrics and health [default: port 9090 of every address]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
}

pub async fn run(args: Args, target: TargetArgs) -> anyhow::Result<()> {
    logging::init();
    let stop = stop_signal()?;
    let client = target.client().await?;
    let registry = observability::Registry::new();
    let listener = args.metrics.map_or_else(|| server::listen_everywhere(9090), server::listen);
    tokio::spawn(observability::serve(
        listener.context("cannot open the metrics port")?,
        registry.clone(),
        || true,
    ));
    let options = Options {
        identity: format!("{}_{}", args.identity, random_hex(4)),
        lease: args.lease,
        namespaces: args.watch,
        pods: args.pods,
        bundles: args.bundles,
        sink: args.sink.map(|url| Sink::start(&url, args.sink_token.as_deref())).transpose()?,
    };
    Ok(graff_controller::operator::run(client, options, registry, stop).await?)
}
