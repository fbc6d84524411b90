//! Stores releases' statuses behind the exchange with the origin, which never waits for the API server.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_api::bundles::{BundleRelease, BundleReleaseStatus};
use kube::api::ApiResource;
use parking_lot::Mutex;

use super::hub::Hub;
use crate::children::Owner;
use crate::cluster::is_current;
use crate::health::Event;
use crate::operator::Operator;

const AT_ONCE: usize = 16;

#[derive(Default)]
struct Queue {
    /// The latest status of each line, and the Events that go with it.
    unwritten: HashMap<String, (BundleReleaseStatus, Vec<Event>)>,
    order: VecDeque<String>,
    writing: HashSet<String>,
    writers: usize,
}

pub struct Statuses {
    operator: Arc<Operator>,
    queue: Arc<Mutex<Queue>>,
}

impl Statuses {
    pub fn new(operator: Arc<Operator>) -> Self {
        Self { operator, queue: Arc::default() }
    }

    /// One with an Event goes ahead of those with counts alone.
    pub fn queue(&mut self, due: Vec<(String, BundleReleaseStatus, Vec<Event>)>) {
        let queue = &mut *self.queue.lock();
        for (line, status, events) in due {
            let earlier = queue.unwritten.remove(&line).map(|(_, events)| events);
            match (&earlier, events.is_empty()) {
                (_, false) => queue.order.push_front(line.clone()),
                (None, true) => queue.order.push_back(line.clone()),
                (Some(_), true) => {}
            }
            queue.unwritten.insert(
                line,
                (status, earlier.into_iter().flatten().chain(events).take(10).collect()),
            );
        }
    }

    pub fn write(&mut self, hub: &Arc<Hub>) {
        let queue = &mut *self.queue.lock();
        while queue.writers < AT_ONCE.min(queue.order.len()) {
            queue.writers += 1;
            tokio::spawn(drain(self.operator.clone(), self.queue.clone(), hub.clone()));
        }
    }
}

impl Queue {
    fn next(&mut self) -> Option<(String, BundleReleaseStatus, Vec<Event>)> {
        while let Some(line) = self.order.pop_front() {
            // Whoever is writing this line queues it again.
            if !self.writing.contains(&line)
                && let Some((status, events)) = self.unwritten.remove(&line)
            {
                self.writing.insert(line.clone());
                return Some((line, status, events));
            }
        }
        self.writers -= 1;
        None
    }
}

async fn drain(operator: Arc<Operator>, queue: Arc<Mutex<Queue>>, hub: Arc<Hub>) {
    loop {
        let Some((line, status, events)) = queue.lock().next() else { return };
        let release = hub.shared.lock().releases.get(&line).cloned();
        let mut again = None;
        if let Some(release) = release.as_ref().map(|it| &it.head) {
            let (owner, started) =
                (Owner::of(ApiResource::erase::<BundleRelease>(&()), "", release), Instant::now());
            let written = operator.writer.set_status(&owner, release, &status).await;
            operator.count("BundleRelease", written.as_ref().err(), started);
            match written {
                Ok(written) => {
                    operator.writer.announce(&owner, &written, events);
                    // The watch brings anything else. This only spares the next write a conflict.
                    let mut shared = hub.shared.lock();
                    if let Some(known) = shared
                        .releases
                        .get_mut(&line)
                        .filter(|known| is_current(release, &known.head))
                    {
                        Arc::make_mut(known).head.metadata.resource_version =
                            written.metadata.resource_version;
                    }
                }
                Err(error) if error.code() == Some(404) => {}
                Err(error) => {
                    if !error.is_stale() {
                        tracing::warn!(release = line, %error, "cannot store a status");
                    }
                    tokio::time::sleep(Duration::from_millis(if error.is_stale() {
                        50
                    } else {
                        2000
                    }))
                    .await;
                    again = Some((status, events));
                }
            }
        }
        let queue = &mut *queue.lock();
        queue.writing.remove(&line);
        if let Some((status, mut events)) = again {
            let (_, later) = queue.unwritten.entry(line.clone()).or_insert((status, Vec::new()));
            events.append(later);
            *later = events;
        }
        if queue.unwritten.contains_key(&line) {
            queue.order.push_back(line);
        }
    }
}
