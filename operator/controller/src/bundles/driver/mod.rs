//! Drives the planners in a cluster. Each server has a session for its pods, and a task for its releases.

mod hub;
mod releases;
mod session;
mod statuses;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use futures::future::join_all;
use graff_api::bundles::BundleRelease;
use kube::api::ApiResource;
use kube::runtime::{WatchStreamExt, watcher};

use self::hub::{Hubs, line_of};
use self::session::Session;
use crate::cluster::cache::scoped;
use crate::cluster::sessions;
use crate::operator::Operator;

/// Reconciles the servers and releases of the namespaces in `scopes`, for ever. None stands for all.
pub async fn run(operator: Arc<Operator>, scopes: &[Option<&str>]) {
    let hubs = Hubs::new(operator.clone(), scopes);
    let servers = scopes.iter().map(|scope| {
        let hubs = hubs.clone();
        sessions::run(operator.clone(), *scope, move |owner, resource| {
            Session::new(owner, resource, &hubs)
        })
    });
    tokio::join!(
        join_all(servers),
        join_all(scopes.iter().map(|scope| watch_releases(&hubs, *scope))),
        hubs.tidy()
    );
}

async fn watch_releases(hubs: &Arc<Hubs>, scope: Option<&str>) {
    let api = scoped(&hubs.operator.client, scope, &ApiResource::erase::<BundleRelease>(&()));
    // A page is held whole before it is trimmed.
    let pages = watcher::Config::default().page_size(50);
    let mut events = std::pin::pin!(watcher(api, pages).default_backoff());
    let (mut listed, mut first) = (HashSet::new(), true);
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => listed.clear(),
            Ok(watcher::Event::InitApply(release)) => {
                listed.insert(line_of(&release));
                hubs.put(release);
            }
            Ok(watcher::Event::InitDone) => {
                let ours =
                    |line: &str| scope.is_none_or(|scope| line.split('/').next() == Some(scope));
                hubs.remove(|line| ours(line) && !listed.contains(line));
                listed = HashSet::new();
                if std::mem::take(&mut first) {
                    hubs.unlisted.fetch_sub(1, Relaxed);
                }
            }
            Ok(watcher::Event::Apply(release)) => hubs.put(release),
            Ok(watcher::Event::Delete(release)) => hubs.remove_one(&line_of(&release)),
            Err(error) => {
                tracing::warn!(%error, "the watch of releases failed and will be retried")
            }
        }
    }
}
