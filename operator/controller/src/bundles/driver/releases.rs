//! The task that carries one server's releases to its origin, and their statuses back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use graff_api::bundles::BundleServer;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::ApiResource;

use super::hub::{Hub, Hubs, Release, ServerKey, ServerView};
use super::statuses::Statuses;
use crate::bundles::{Lines, Link, Origin, Wanted, admit, origin_away};
use crate::children::Owner;
use crate::cluster::lookups::Lookup;
use crate::health::{Health, Level};

const TICK: Duration = Duration::from_millis(250);
/// Once nothing has happened for a while. Edits and decisions do not wait for it.
const REST: Duration = Duration::from_secs(1);
/// Secrets and namespaces are not watched, so a release that depends on one is looked at again this often.
const REVIEW: Duration = Duration::from_secs(3);
/// Counts alone write a status no more often than this.
const COUNTER_INTERVAL: SignedDuration = SignedDuration::from_secs(8);
/// Helm applies a BundleServer after its releases, and must not find the default one in its place.
const DEFAULT_DELAY: Duration = Duration::from_secs(2);

pub const WAITING: &str = "WaitingForServer";

fn waiting(what: String, cause: Option<String>) -> Health {
    Health::reconciling(WAITING, cause.map_or(what.clone(), |cause| format!("{what}: {cause}")))
}

struct Task {
    hubs: Arc<Hubs>,
    key: ServerKey,
    hub: Arc<Hub>,
    /// Those that the server takes, and those that it refuses.
    taken: Lines,
    refused: Lines,
    /// When each release's spec was first seen as it is, with its uid.
    seen: HashMap<String, (Option<String>, Wanted, Instant)>,
    /// Those that depend on a lookup, and those that wait for one.
    dependent: BTreeSet<String>,
    waiting: BTreeSet<String>,
    /// Those of which it is not known yet whether the server takes them.
    undecided: BTreeSet<String>,
    accepted: BTreeSet<String>,
    link: Option<Link>,
    missing_since: Option<Instant>,
    /// Why the default server could not be made.
    unmade: Option<String>,
}

pub async fn run(hubs: Arc<Hubs>, key: ServerKey, hub: Arc<Hub>) {
    let mut statuses = Statuses::new(hubs.operator.clone());
    let mut task = Task {
        hubs,
        key,
        hub,
        taken: Lines::default(),
        refused: Lines::default(),
        seen: HashMap::new(),
        dependent: BTreeSet::new(),
        waiting: BTreeSet::new(),
        undecided: BTreeSet::new(),
        accepted: BTreeSet::new(),
        link: None,
        missing_since: None,
        unmade: None,
    };
    let (mut reviewed, mut allowed) = (Instant::now(), None);
    let mut stirred = Instant::now();
    loop {
        let tick = if stirred.elapsed() < 10 * REST { TICK } else { REST };
        let (edited, cursor) =
            (tokio::time::timeout(tick, task.hub.news.notified()).await.is_ok(), task.taken.cursor);
        if task.hubs.unlisted.load(Relaxed) > 0 {
            continue;
        }
        let server = task.hub.shared.lock().server.as_ref().map(|(_, view)| view.clone());
        let selector = server.as_ref().map(|server| server.allowed.clone());
        let all = std::mem::replace(&mut allowed, selector) != allowed;
        if reviewed.elapsed() >= REVIEW {
            reviewed = Instant::now();
            task.waiting.append(&mut task.dependent);
        }
        task.review(server.as_ref(), all);
        let trouble = match &server {
            Some(server) => task.exchange(server).await,
            None => Some(task.find_server().await),
        };
        if edited || trouble.is_some() || task.taken.cursor != cursor {
            stirred = Instant::now();
        }
        let (public_url, now) =
            (server.map(|server| server.public_url).unwrap_or_default(), Timestamp::now());
        statuses.queue(task.taken.statuses(&public_url, trouble.clone(), COUNTER_INTERVAL, now));
        statuses.queue(task.refused.statuses("", trouble, COUNTER_INTERVAL, now));
        statuses.write(&task.hub);
    }
}

impl Task {
    /// Hands the releases that may have changed, or `all`, to their lines.
    fn review(&mut self, server: Option<&ServerView>, all: bool) {
        let due: Vec<_> = {
            let shared = &mut *self.hub.shared.lock();
            let mut names = std::mem::take(&mut shared.touched);
            names.append(&mut self.waiting);
            names.extend(shared.releases.keys().filter(|_| all).cloned());
            names.into_iter().map(|name| (shared.releases.get(&name).cloned(), name)).collect()
        };
        if due.is_empty() {
            return;
        }
        for (release, name) in due {
            self.undecided.remove(&name);
            match release {
                Some(release) => self.review_one(name, &release, server),
                None => drop((self.seen.remove(&name), self.accepted.remove(&name))),
            }
        }
        self.taken.retain(|name| self.accepted.contains(name));
        self.refused.retain(|name| self.seen.contains_key(name) && !self.accepted.contains(name));
        self.hub.shared.lock().taken = self.accepted.len();
    }

    fn review_one(&mut self, name: String, whole: &Release, server: Option<&ServerView>) {
        let release = &whole.head;
        let (uid, generation, annotations) =
            (release.uid(), release.metadata.generation.unwrap_or(0), release.annotations());
        let known = self.seen.get(&name);
        if known.is_some_and(|(known, ..)| *known != uid) {
            // A new resource of the same name has a status of its own.
            [&mut self.taken, &mut self.refused]
                .into_iter()
                .for_each(|lines| lines.retain(|other| other != name));
        }
        if !known.is_some_and(|(known, it, _)| {
            (known, it.generation, &it.annotations) == (&uid, generation, annotations)
        }) {
            let spec = whole.decode("spec").map_err(|error| Health::stalled("InvalidSpec", error));
            self.seen.insert(
                name.clone(),
                (
                    uid,
                    Wanted { generation, annotations: annotations.clone(), spec },
                    Instant::now(),
                ),
            );
        }
        let (_, mut wanted, since) = self.seen[&name].clone();
        let namespace = release.namespace().unwrap_or_default();
        if namespace != self.key.0 {
            self.dependent.insert(name.clone());
        }
        let lines = match self.admit(&namespace, server) {
            Ok(()) => {
                self.accepted.insert(name.clone());
                &mut self.taken
            }
            Err(health) if health.level != Level::Stalled && self.accepted.contains(&name) => {
                &mut self.taken
            }
            Err(health) => {
                if health.level != Level::Stalled {
                    self.undecided.insert(name.clone());
                    self.waiting.insert(name.clone());
                }
                self.accepted.remove(&name);
                wanted.spec = Err(health);
                &mut self.refused
            }
        };
        let mut secret = |secret_name: &str| {
            self.dependent.insert(name.clone());
            self.hubs
                .lookups
                .secret(&namespace, secret_name, since, WAITING)
                .inspect_err(|_| _ = self.waiting.insert(name.clone()))
        };
        let stored = || whole.decode("status").unwrap_or_default();
        lines.want(&name, wanted, &mut secret, stored, Timestamp::now());
    }

    /// Whether the server takes releases of `namespace`. Only a refusal is Stalled.
    fn admit(&self, namespace: &str, server: Option<&ServerView>) -> Result<(), Health> {
        if server.is_none() && namespace != self.key.0 {
            return Err(self.absent());
        }
        let labels = || match self.hubs.lookups.get(
            &ApiResource::erase::<Namespace>(&()),
            None,
            namespace,
            None,
        ) {
            Lookup::Found(found) => Ok(found.labels().clone()),
            Lookup::Missing => Ok(Default::default()),
            Lookup::Pending(cause) => Err(waiting(format!("reading Namespace {namespace}"), cause)),
        };
        admit(&self.key, server.and_then(|server| server.allowed.as_ref()), namespace, labels)
    }

    fn absent(&self) -> Health {
        let (namespace, name) = &self.key;
        let watched = self.hubs.namespaces.as_ref().is_none_or(|all| all.contains(namespace));
        let cause = (!watched).then(|| "the operator does not watch its namespace".into());
        waiting(
            format!("waiting for BundleServer {namespace}/{name}"),
            cause.or(self.unmade.clone()),
        )
    }

    /// Returns what keeps the server from publishing or serving.
    async fn exchange(&mut self, server: &ServerView) -> Option<Health> {
        self.missing_since = None;
        // An undecided line would be retired, so the origin hears nothing until it is decided.
        let Some((address, credentials, settings)) =
            server.origin.as_ref().filter(|_| self.undecided.is_empty())
        else {
            self.hub.shared.lock().origin = None;
            return server.trouble.clone().or(Some(origin_away("it is not ready".into())));
        };
        self.link.take_if(|link| link.address != *address);
        let link = self.link.get_or_insert_with(|| Link::new(*address));
        let outcome = self.taken.exchange(Origin { link, credentials, settings }).await;
        let away = outcome.err().map(origin_away);
        self.hub.shared.lock().origin = Some(away.clone().or(self.taken.fault()));
        server.trouble.clone().or(away)
    }

    /// Makes the default server for a release that names none.
    async fn find_server(&mut self) -> Health {
        let (namespace, name) = self.key.clone();
        let wanted = self.hub.shared.lock().releases.values().any(|it| !it.names_server);
        if !wanted {
            self.missing_since = None;
        } else if self.missing_since.get_or_insert_with(Instant::now).elapsed() >= DEFAULT_DELAY {
            self.missing_since = None;
            let owner = Owner {
                resource: ApiResource::erase::<BundleServer>(&()),
                label: "",
                namespace,
                name,
                uid: String::new(),
            };
            let made = self.hubs.operator.writer.create_empty(&owner).await;
            self.unmade = made.err().map(|error| format!("cannot make it: {error}"));
        }
        self.absent()
    }
}
