//! Gets the samples out of a switch's proxies.

use std::time::Duration;

use anyhow::ensure;
use futures::future::join_all;
use graff_api::switch::GraffSwitch;
use graff_controller::switch::{credentials_name, proxy_selector};
use graff_switch::admin::{SAMPLES_PATH, Sample};
use kube::ResourceExt;

use crate::admin::AdminPort;
use crate::state_dir::LISTEN_ANNOTATION;
use crate::target::Target;

const PATIENCE: Duration = Duration::from_secs(10);

/// The samples of all proxies, and the URL at which the switch is reached.
pub async fn samples(
    target: &Target,
    switch: &GraffSwitch,
) -> anyhow::Result<(Vec<Sample>, String)> {
    let name = switch.name_any();
    let ports =
        target.admin_ports(switch, &credentials_name(&name), &proxy_selector(&name)).await?;
    let fetch = async |port: &AdminPort| {
        anyhow::Ok(port.connect().await?.call::<Vec<Sample>>(SAMPLES_PATH, &()).await?)
    };
    let answers =
        join_all(ports.iter().map(async |port| tokio::time::timeout(PATIENCE, fetch(port)).await?))
            .await;
    let heard = ports.iter().zip(answers).filter_map(|(port, answer)| {
        answer.inspect_err(|error| eprintln!("graff: {} is left out: {error:#}", port.name)).ok()
    });
    let heard: Vec<_> = heard.collect();
    ensure!(!heard.is_empty(), "samples stay in memory, and no proxy of {name} answered");
    let inside = || format!("{name}.{}", switch.namespace().unwrap_or_default());
    let local =
        switch.annotations().get(LISTEN_ANNOTATION).filter(|_| matches!(target, Target::Local(..)));
    Ok((heard.concat(), format!("http://{}", local.cloned().unwrap_or_else(inside))))
}
