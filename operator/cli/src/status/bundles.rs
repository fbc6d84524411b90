//! A release and a server, in words.

use graff_api::bundles::{BundleRelease, BundleServer, DeviceStatus};

use super::{labelled, rollout};

pub fn release(release: BundleRelease) -> String {
    let status = release.status.unwrap_or_default();
    let step = status
        .rollout
        .as_ref()
        .map(|it| format!("{}, {}% of devices, as {}", it.step, it.percent, it.release));
    labelled([
        ("Rollout:", status.rollout.as_ref().map(|it| rollout(&it.rollout))),
        ("Step:", step),
        ("Devices:", status.devices.as_ref().map(devices)),
        ("URL:", status.url),
    ])
}

fn devices(devices: &DeviceStatus) -> String {
    let DeviceStatus { offered, downloaded, running, failed, failing_networks, sampled } = *devices;
    let mut text =
        format!("{offered} offered, {downloaded} downloaded, {running} running, {failed} failed");
    if failed > 0 {
        text += &format!(" on {failing_networks} networks");
    }
    text + &sampled.map(|one_in| format!(" (estimated from one in {one_in})")).unwrap_or_default()
}

pub fn server(server: BundleServer) -> String {
    let status = server.status.unwrap_or_default();
    let upgrade = status.rollout.as_ref().filter(|edges| edges.revision != edges.stable_revision);
    labelled([
        (
            "URL:",
            status
                .public_url
                .zip(status.public_url_source)
                .map(|(url, source)| format!("{url}, from {source}")),
        ),
        ("Releases:", status.releases.map(|count| count.to_string())),
        ("Edges:", upgrade.map(rollout)),
    ])
}
