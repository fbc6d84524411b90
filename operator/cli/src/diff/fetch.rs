//! Asks each proxy of a switch.

use std::time::Duration;

use futures::future::join_all;
use graff_api::switch::GraffSwitch;
use graff_controller::switch::{credentials_name, proxy_selector};
use graff_runtime::admin::{self, Connection};
use kube::ResourceExt;

use crate::admin::AdminPort;
use crate::state_dir::LISTEN_ANNOTATION;
use crate::target::Target;

const PATIENCE: Duration = Duration::from_secs(10);

/// The answers of those that gave one, and why each of the others is left out.
pub async fn ask_proxies<T, F: Future<Output = Result<T, admin::Error>>>(
    target: &Target,
    switch: &GraffSwitch,
    ask: impl Fn(Connection) -> F,
) -> anyhow::Result<(Vec<T>, Vec<String>)> {
    let name = switch.name_any();
    let ports =
        target.admin_ports(switch, &credentials_name(&name), &proxy_selector(&name)).await?;
    let (mut heard, mut left_out) = (Vec::new(), Vec::new());
    let calls: Vec<_> = ports.iter().map(|port| call(port, &ask)).collect();
    for (port, answer) in ports.iter().zip(join_all(calls).await) {
        match answer {
            Ok(answer) => heard.push(answer),
            Err(error) => left_out.push(format!("{} is left out: {error:#}", port.name)),
        }
    }
    let causes: String = left_out.iter().map(|it| format!("; {it}")).collect();
    anyhow::ensure!(
        !heard.is_empty(),
        "samples stay in memory, and no proxy of {name} answered{causes}"
    );
    Ok((heard, left_out))
}

async fn call<T, F: Future<Output = Result<T, admin::Error>>>(
    port: &AdminPort,
    ask: &impl Fn(Connection) -> F,
) -> anyhow::Result<T> {
    let answer = async { Ok(ask(port.connect().await?).await?) };
    tokio::time::timeout(PATIENCE, answer).await.map_err(|_| admin::Error::Timeout)?
}

/// Where the switch is reached.
pub fn base_url(target: &Target, switch: &GraffSwitch) -> String {
    let inside = || format!("{}.{}", switch.name_any(), switch.namespace().unwrap_or_default());
    let local =
        switch.annotations().get(LISTEN_ANNOTATION).filter(|_| matches!(target, Target::Local(..)));
    format!("http://{}", local.cloned().unwrap_or_else(inside))
}
