//! Devices that check for updates without pause, take them, and say how they fared.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::app::{App, Device};
use crate::attempts::Attempts;
use crate::client::Client;

const CONNECTIONS: u32 = 4;

#[derive(Default)]
struct Known {
    /// The code that each device runs.
    running: HashMap<u32, String>,
    /// By content.
    codes: HashMap<String, String>,
    /// The devices that each code has been offered to.
    offers: BTreeMap<String, BTreeSet<u32>>,
}

#[derive(Clone)]
struct Shared {
    known: Arc<Mutex<Known>>,
    checks: Attempts,
    downloads: Attempts,
}

/// A release whose code says `crash` fails on every second device. It stops when dropped.
pub struct Crowd {
    shared: Shared,
    _clients: JoinSet<()>,
}

impl Crowd {
    pub fn start(app: &App, address: SocketAddr, devices: u32, per_second: u32) -> Self {
        let shared = Shared {
            known: Arc::default(),
            checks: Attempts::within(10),
            downloads: Attempts::within(10),
        };
        let mut clients = JoinSet::new();
        for connection in 0..CONNECTIONS {
            let (app, shared) = (app.clone(), shared.clone());
            clients.spawn(async move {
                let mut ours: Vec<_> = (connection..devices)
                    .step_by(CONNECTIONS as usize)
                    .map(|n| (n, Device::number(n)))
                    .collect();
                let (mut client, mut ticks) = (
                    Client::new(address),
                    tokio::time::interval(Duration::from_secs(1) * CONNECTIONS / per_second),
                );
                ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
                for place in (0..ours.len()).cycle().take_while(|_| !shared.checks.are_over()) {
                    ticks.tick().await;
                    let (number, device) = &mut ours[place];
                    if visit(&app, &mut client, *number, device, &shared).await.is_none() {
                        client = Client::new(address);
                    }
                }
            });
        }
        Self { shared, _clients: clients }
    }

    /// How many devices run each code.
    pub fn codes(&self) -> BTreeMap<String, usize> {
        let mut codes = BTreeMap::new();
        self.shared
            .known
            .lock()
            .running
            .values()
            .for_each(|code| *codes.entry(code.clone()).or_default() += 1);
        codes
    }

    pub async fn until_running(&self, code: &str, devices: usize) {
        crate::wait::until(
            &format!("{devices} devices on {code}"),
            90,
            async || serde_json::json!(self.codes()),
            |it| it[code] == devices,
        )
        .await;
    }

    /// The devices that each code has been offered to since the last call.
    pub fn take_offers(&self) -> BTreeMap<String, BTreeSet<u32>> {
        std::mem::take(&mut self.shared.known.lock().offers)
    }

    /// With the reports.
    pub fn checks(&self) -> &Attempts {
        &self.shared.checks
    }

    pub fn downloads(&self) -> &Attempts {
        &self.shared.downloads
    }

    /// How many checks and reports were answered, and what failed.
    pub fn outcome(&self) -> (u64, Vec<String>) {
        (
            self.checks().successes(),
            [self.checks().failures(), self.downloads().failures()].concat(),
        )
    }
}

/// None if a request fails.
async fn visit(
    app: &App,
    client: &mut Client,
    number: u32,
    device: &mut Device,
    shared: &Shared,
) -> Option<()> {
    let offer = shared.checks.make(app.check(client, device)).await?;
    let Some(offer) = offer.filter(|offer| !offer.name.is_empty()) else { return Some(()) };
    let known = shared.known.lock().codes.get(&offer.content).cloned();
    let code = match known {
        Some(code) => code,
        None => shared.downloads.make(app.code(client, &offer)).await?,
    };
    {
        let mut known = shared.known.lock();
        known.codes.insert(offer.content.clone(), code.clone());
        known.offers.entry(code.clone()).or_default().insert(number);
    }
    let started = !code.contains("crash") || number.is_multiple_of(2);
    shared.checks.make(app.report(client, device, &offer, started)).await?;
    if started {
        device.holds = Some(offer);
        shared.known.lock().running.insert(number, code);
    }
    Some(())
}
