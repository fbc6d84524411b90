//! The ports of one service that runs in this process.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use graff_runtime::server::listen;
use kube::api::ObjectMeta;
use tokio::net::TcpListener;

use crate::state_dir::{ADMIN_ANNOTATION, LISTEN_ANNOTATION, METRICS_ANNOTATION};

#[derive(Clone, Copy)]
pub struct Addresses {
    pub http: SocketAddr,
    pub metrics: SocketAddr,
    pub admin: SocketAddr,
}

/// For clients at `address`, and for metrics and admin anywhere on loopback.
pub fn open(address: SocketAddr) -> anyhow::Result<(Addresses, [TcpListener; 3])> {
    let http = listen(address).with_context(|| format!("cannot listen on {address}"))?;
    let (metrics, admin) =
        (listen((Ipv4Addr::LOCALHOST, 0).into())?, listen((Ipv4Addr::LOCALHOST, 0).into())?);
    Ok((
        Addresses {
            http: http.local_addr()?,
            metrics: metrics.local_addr()?,
            admin: admin.local_addr()?,
        },
        [http, metrics, admin],
    ))
}

/// Ports that stay open while the service behind them is started anew.
pub struct Ports {
    pub addresses: Addresses,
    listeners: Vec<std::net::TcpListener>,
}

impl Ports {
    pub fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let (addresses, listeners) = open(address)?;
        Ok(Self {
            addresses,
            listeners: listeners
                .into_iter()
                .map(TcpListener::into_std)
                .collect::<Result<_, _>>()?,
        })
    }

    /// For clients, metrics and admin.
    pub fn listeners(&self) -> std::io::Result<[TcpListener; 3]> {
        let listener = |place: usize| TcpListener::from_std(self.listeners[place].try_clone()?);
        Ok([listener(0)?, listener(1)?, listener(2)?])
    }

    pub fn close(&mut self) {
        self.listeners.clear();
    }
}

/// Lets the first clients wait a moment for a service, as no other can take them.
pub async fn until(is_ready: impl Fn() -> bool) {
    for _ in (0..300).take_while(|_| !is_ready()) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

impl Addresses {
    pub fn announce(self, service: &str, name: &str) {
        tracing::info!(service, name, listen = %self.http, metrics = %self.metrics, "serving");
    }

    pub fn note_in(self, metadata: &mut ObjectMeta) {
        let all = [
            (LISTEN_ANNOTATION, self.http),
            (METRICS_ANNOTATION, self.metrics),
            (ADMIN_ANNOTATION, self.admin),
        ];
        metadata
            .annotations
            .get_or_insert_default()
            .extend(all.map(|(key, address)| (key.to_owned(), address.to_string())));
    }
}

/// The generation after an edit of a resource that had `before`.
pub fn generation(before: &ObjectMeta, spec_changed: bool) -> Option<i64> {
    Some(before.generation.unwrap_or(1) + i64::from(spec_changed))
}
