//! Who has just written, so that their reads stay on legacy until the copy has caught up.
//!
//! A client is known by our cookie, and by its credential, or else its own cookies, or else its address.
//! Every pod is told of that name before the write is answered.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use graff_runtime::admin::{Connection, Credentials};
use http::HeaderMap;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::admin::WRITERS_PATH;
use crate::config::Sync;
use crate::request::{Head, stable_hash};

const COOKIE_NAME: &str = "graff-wrote=";
/// Past so many, all clients count as writers.
const MOST: usize = 200_000;
/// How long a write's answer waits for the other pods.
const TELLING: Duration = Duration::from_millis(250);

/// Whether a read follows its client's own write.
#[derive(Clone, Copy, PartialEq)]
pub enum Own {
    No,
    /// Its cookies or its address have written, which many may share.
    Perhaps,
    Yes,
}

type Notice = (u64, oneshot::Sender<()>);

#[derive(Default)]
pub struct Writers {
    /// When each last wrote, and when one last found no room.
    recent: Mutex<(HashMap<u64, Instant>, Option<Instant>)>,
    pub credentials: OnceLock<Credentials>,
    peers: Mutex<HashMap<SocketAddr, mpsc::Sender<Notice>>>,
}

fn credential(headers: &HeaderMap) -> Option<u64> {
    headers
        .get(AUTHORIZATION)
        .or_else(|| headers.get("x-api-key"))
        .map(|value| stable_hash(value.as_bytes()))
}

fn address(headers: &HeaderMap) -> Option<u64> {
    headers.get("x-forwarded-for")?.as_bytes().split(|byte| *byte == b',').next().map(stable_hash)
}

/// For a program that sends a fixed session cookie, and keeps none that it is given.
fn cookies(headers: &HeaderMap) -> Option<u64> {
    headers
        .get_all(COOKIE)
        .iter()
        .map(|line| stable_hash(line.as_bytes()))
        .reduce(u64::wrapping_add)
}

pub fn name_of(Head { headers, .. }: &Head) -> Option<u64> {
    credential(headers).or_else(|| cookies(headers)).or_else(|| address(headers))
}

fn millis_now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
}

impl Writers {
    /// `started` is when this process was, which has missed all before.
    pub fn own(&self, head: &Head, sync: &Sync, started: Instant) -> Own {
        let sent = head
            .headers
            .get_all(COOKIE)
            .iter()
            .flat_map(|line| line.to_str().unwrap_or_default().split(';'));
        let mut written =
            sent.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.parse::<u128>().ok());
        let (names, overflowed) = &*self.recent.lock();
        let lately = |at: &Instant| at.elapsed() < sync.window;
        let wrote = |name: Option<u64>| name.and_then(|name| names.get(&name)).is_some_and(lately);
        if written.any(|at| millis_now().abs_diff(at) < sync.window.as_millis())
            || wrote(credential(&head.headers))
        {
            Own::Yes
        } else if wrote(cookies(&head.headers))
            || wrote(address(&head.headers))
            || overflowed.as_ref().is_some_and(lately)
            || (!sync.peers.is_empty() && lately(&started))
        {
            Own::Perhaps
        } else {
            Own::No
        }
    }

    pub fn note(&self, writers: &[u64], window: Duration) {
        let (now, (names, overflowed)) = (Instant::now(), &mut *self.recent.lock());
        let may_sweep = overflowed.is_none_or(|at| at.elapsed() > Duration::from_secs(1));
        if names.len() + writers.len() > names.capacity().min(MOST) && may_sweep {
            names.retain(|_, at| now - *at < window);
            names.reserve(names.len().min(MOST.saturating_sub(names.len())));
        }
        if names.len() < MOST {
            names.extend(writers.iter().map(|name| (*name, now)));
        } else if may_sweep {
            *overflowed = Some(now + Duration::from_secs(1));
        }
    }

    /// Marks the client of a write that has been answered with `headers`.
    pub async fn wrote(&self, name: Option<u64>, sync: &Sync, headers: &mut HeaderMap) {
        let cookie =
            format!("{COOKIE_NAME}{}; Max-Age=300; Path=/; HttpOnly; SameSite=Lax", millis_now());
        headers.append(SET_COOKIE, cookie.try_into().expect("the cookie is ASCII"));
        let Some(name) = name else { return };
        self.note(&[name], sync.window);
        let Some(credentials) = self.credentials.get() else { return };
        let told: Vec<_> = {
            let mut peers = self.peers.lock();
            peers.retain(|address, _| sync.peers.contains(address));
            let tell = |address: &SocketAddr| {
                let (done, told) = oneshot::channel();
                let _too_far_behind = peers
                    .entry(*address)
                    .or_insert_with(|| start(*address, credentials.clone()))
                    .try_send((name, done));
                told
            };
            sync.peers.iter().map(tell).collect()
        };
        let all = async {
            for one in told {
                let _it_is_down = one.await;
            }
        };
        let _one_is_slow = tokio::time::timeout(TELLING, all).await;
    }
}

/// Tells one pod of writers, as many at once as have gathered. One that is down is left alone for a second.
fn start(address: SocketAddr, credentials: Credentials) -> mpsc::Sender<Notice> {
    let (sender, mut notices) = mpsc::channel::<Notice>(4096);
    tokio::spawn(async move {
        let (mut batch, mut connection, mut failed) =
            (Vec::new(), None::<Connection>, None::<Instant>);
        while notices.recv_many(&mut batch, 4096).await > 0 {
            let names: Vec<_> = batch.iter().map(|(name, _)| *name).collect();
            let tell = async {
                let mut open = match connection.take().filter(|it| !it.is_closed()) {
                    Some(open) => open,
                    None => Connection::open(address, &credentials).await.ok()?,
                };
                open.call::<()>(WRITERS_PATH, &names).await.ok().map(|()| connection = Some(open))
            };
            if failed.is_none_or(|at| at.elapsed() > Duration::from_secs(1)) {
                failed = tokio::time::timeout(2 * TELLING, tell)
                    .await
                    .ok()
                    .flatten()
                    .is_none()
                    .then(Instant::now);
            }
            batch.clear();
        }
    });
    sender
}
