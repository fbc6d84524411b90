//! Steady load on the sample service's endpoints, bounded in time.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::attempts::{Attempts, Refusal};
use crate::client::{Client, request, whole};

const CONNECTIONS: u32 = 8;

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// Answers with status 200, by their `Server` header.
    pub served: BTreeMap<String, u64>,
    pub failures: Vec<String>,
}

/// It stops when dropped.
pub struct Load {
    pub attempts: Attempts,
    served: Arc<Mutex<BTreeMap<String, u64>>>,
    stop: CancellationToken,
    clients: JoinSet<()>,
}

impl Load {
    /// Reads, and one write in ten.
    pub fn start(address: SocketAddr, per_second: u32) -> Self {
        Self::of(address, per_second, |n| match n % 10 {
            0 => ("POST", "/api/projects".into()),
            1..=3 => ("GET", format!("/api/projects/{}", n % 97)),
            4..=6 => ("GET", format!("/api/users/{}", n % 13)),
            _ => ("GET", "/api/tags".into()),
        })
    }

    /// `pick` gives the method and path of a connection's nth request.
    pub fn of(
        address: SocketAddr,
        per_second: u32,
        pick: fn(u64) -> (&'static str, String),
    ) -> Self {
        let mut load = Self {
            attempts: Attempts::within(10),
            served: Arc::default(),
            stop: CancellationToken::new(),
            clients: JoinSet::new(),
        };
        let (period, started) = (Duration::from_secs(1) * CONNECTIONS / per_second, Instant::now());
        for connection in 0..CONNECTIONS {
            let (attempts, served, stop) =
                (load.attempts.clone(), load.served.clone(), load.stop.clone());
            let mut ticks = tokio::time::interval_at(
                (started + period * connection / CONNECTIONS).into(),
                period,
            );
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            load.clients.spawn(async move {
                let mut client = Client::new(address);
                for n in u64::from(connection).. {
                    if stop.run_until_cancelled(ticks.tick()).await.is_none() || attempts.are_over()
                    {
                        return;
                    }
                    let (method, path) = pick(n);
                    let send = async {
                        let reply =
                            client.try_send(request(method, &path).body(whole(""))?).await?;
                        anyhow::ensure!(
                            reply.status == 200,
                            Refusal(reply.status, format!("from {:?}", reply.server()))
                        );
                        Ok(reply)
                    };
                    match attempts
                        .make(async { send.await.with_context(|| format!("{method} {path}")) })
                        .await
                    {
                        Some(reply) => {
                            *served.lock().entry(reply.server().to_owned()).or_default() += 1
                        }
                        None => client = Client::new(address),
                    }
                }
            });
        }
        load
    }

    fn seen(&self) -> Seen {
        Seen { served: self.served.lock().clone(), failures: self.attempts.failures() }
    }

    /// How many answers `server` has given so far.
    pub fn served_by(&self, server: &str) -> u64 {
        self.served.lock().get(server).copied().unwrap_or(0)
    }

    /// Waits until `server` has given `more` further answers.
    pub async fn until_served(&self, server: &str, more: u64) {
        let goal = self.served_by(server) + more;
        let seen = async || format!("{:?}", self.seen());
        crate::wait::until(&format!("answers from {server}"), 90, seen, |_| {
            self.served_by(server) >= goal
        })
        .await;
    }

    pub async fn stop(mut self) -> Seen {
        self.stop.cancel();
        while self.clients.join_next().await.is_some() {}
        self.seen()
    }

    /// Stops, and panics if any request failed.
    pub async fn stop_without_failure(self) -> Seen {
        let attempts = self.attempts.clone();
        let seen = self.stop().await;
        attempts.assert_no_failure();
        seen
    }
}
