//! The streams that this process holds, and what wakes them. A woken stream reads the store, so a lost message only delays.

use std::collections::hash_map::{Entry, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_runtime::client::is_private;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::Site;
use crate::causes::Causes;
use crate::limits::subscriber;
use crate::problem::{Outcome, Problem};
use crate::store::{Discussion, Error, Mailbox, Session};

const MOST: i64 = 20_000;
const MOST_OF_A_USER: usize = 64;
/// Those of discussions need no token, so they leave room for the others, and no public address takes them all.
const MOST_PUBLIC: i64 = 15_000;
const MOST_OF_AN_ADDRESS: u32 = 500;
/// How often the store is asked what has moved, without Redis and with it.
const POLL: Duration = Duration::from_millis(500);
const BACKSTOP: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    User(String),
    Discussion(Uuid),
}

#[derive(Default)]
pub struct Listeners {
    /// Each with how far it was at the last poll.
    topics: Mutex<HashMap<Topic, watch::Sender<i64>>>,
    addresses: Mutex<HashMap<String, u32>>,
    pub catch_up: Notify,
    pub causes: Causes,
}

pub struct Listener {
    pub site: Arc<Site>,
    pub topic: Topic,
    pub woken: watch::Receiver<i64>,
    address: Option<String>,
}

impl Listeners {
    pub fn wake(&self, topic: &Topic) {
        self.topics.lock().get(topic).into_iter().for_each(|sender| sender.send_modify(|_| ()));
    }
}

/// How far each of `topics` is: a user's last notification, or a discussion's last change.
pub async fn positions(session: &mut Session, topics: &[Topic]) -> Result<Vec<i64>, Error> {
    let (mut users, mut discussions) = (Vec::new(), Vec::new());
    for topic in topics {
        match topic {
            Topic::User(id) => users.push(id.clone()),
            Topic::Discussion(id) => discussions.push(*id),
        }
    }
    let (users, discussions) =
        (session.get::<Mailbox>(users).await?, session.get::<Discussion>(discussions).await?);
    let position = |topic: &Topic| match topic {
        Topic::User(id) => users.get(id).map_or(0, |it| it.number),
        Topic::Discussion(id) => discussions.get(id).map_or(0, |it| it.changed.0),
    };
    Ok(topics.iter().map(position).collect())
}

impl Site {
    pub(crate) fn listen(
        self: &Arc<Self>,
        topic: Topic,
        from: Option<IpAddr>,
    ) -> Outcome<Listener> {
        let (address, mut addresses) =
            (from.filter(|it| !is_private(*it)).map(subscriber), self.listeners.addresses.lock());
        let most = if matches!(topic, Topic::User(_)) { MOST } else { MOST_PUBLIC };
        if self.metrics.streams.get() >= most
            || address.as_ref().and_then(|it| addresses.get(it)) >= Some(&MOST_OF_AN_ADDRESS)
        {
            return Err(Problem::unavailable("this pod has no room for the stream"));
        }
        let mut topics = self.listeners.topics.lock();
        let sender = topics.entry(topic.clone()).or_default();
        if matches!(topic, Topic::User(_)) && sender.receiver_count() >= MOST_OF_A_USER {
            return Err(Problem::too_many(format!("a user may hold {MOST_OF_A_USER} streams"), 30));
        }
        self.metrics.streams.inc();
        address.iter().for_each(|it| *addresses.entry(it.clone()).or_default() += 1);
        Ok(Listener { site: self.clone(), woken: sender.subscribe(), topic, address })
    }

    pub(crate) async fn poll_topics(self: Arc<Self>) {
        let mut last = Instant::now();
        loop {
            let is_asked =
                tokio::time::timeout(POLL, self.listeners.catch_up.notified()).await.is_ok();
            if is_asked
                || last.elapsed() >= BACKSTOP
                || self.peers.as_ref().is_none_or(|peers| !peers.is_up())
            {
                last = Instant::now();
                let _the_gate_has_logged_it = self.poll().await;
            }
        }
    }

    async fn poll(&self) -> Result<(), Error> {
        let all: Vec<_> = self.listeners.topics.lock().keys().cloned().collect();
        for some in all.chunks(1024) {
            let positions = positions(&mut self.store.read().await?, some).await?;
            let topics = self.listeners.topics.lock();
            for (topic, position) in some.iter().zip(positions) {
                let Some(sender) = topics.get(topic).filter(|sender| *sender.borrow() != position)
                else {
                    continue;
                };
                if let Topic::Discussion(id) = topic {
                    self.cache.note_write(Some(*id));
                }
                sender.send_replace(position);
            }
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.site.metrics.streams.dec();
        if let Some(address) = self.address.take()
            && let Entry::Occupied(mut count) = self.site.listeners.addresses.lock().entry(address)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        let mut topics = self.site.listeners.topics.lock();
        // Under the lock, so that two who leave at once don't each count the other.
        self.woken = watch::channel(0).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}
