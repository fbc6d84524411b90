//! The three resources on their real services, each under load.

use std::net::SocketAddr;

use futures::future::join_all;
use graff_tests::attempts::Attempts;
use graff_tests::bundles::app::Protocol;
use graff_tests::bundles::shop::{Shop, store};
use graff_tests::cluster::{NODE, SYSTEM, StoppedApiServer, run};
use graff_tests::comments::{self, Posters};
use graff_tests::local::{resource, secret};
use graff_tests::relay::Relay;
use graff_tests::service::{self, Service};
use graff_tests::sync::{self, Pair, notes};

use super::faults::{Clients, Fault, SERVICES};
use super::releases::Releases;
use super::*;

/// Pods reach each service through its relay, in the order of [`SERVICES`].
struct Backing(Vec<(Service, Relay)>);

impl Backing {
    async fn start() -> Self {
        let start = async |name| {
            let service = Service::start(name, NODE, &[]).await;
            let relay = Relay::to(service.address).await;
            (service, relay)
        };
        Self(join_all(SERVICES.map(start)).await)
    }

    fn place(name: &str) -> usize {
        SERVICES.iter().position(|it| *it == name).unwrap()
    }

    fn address(&self, name: &str) -> SocketAddr {
        self.0[Self::place(name)].1.address
    }

    async fn url(&self, name: &str) -> String {
        service::url(name, self.address(name)).await
    }

    async fn cut(&mut self, name: &str, time: f64) {
        let (service, _) = &mut self.0[Self::place(name)];
        service.kill();
        seconds(time).await;
        service.resume().await;
    }

    async fn stall(&self, name: &str, time: f64) {
        let (_, relay) = &self.0[Self::place(name)];
        relay.freeze(true);
        seconds(time).await;
        relay.freeze(false);
    }
}

pub struct World {
    pub releases: Releases,
    posters: Posters,
    comment_readers: Load,
    comments: Site,
    writers: notes::Writers,
    note_readers: Load,
    pair: Pair,
    backing: Backing,
    /// It holds the turn, so it goes last.
    switch: Site,
}

async fn start_switch(site: &mut Site, backing: &Backing) -> (Pair, SocketAddr) {
    let mongo = backing.0[Backing::place("mongodb")].0.address;
    let mut pair = Pair::on(mongo, backing.address("mysql")).await;
    // The replica set would name its member, and so lead the driver past the relay.
    pair.source_url =
        pair.source_url.replace(&mongo.to_string(), &backing.address("mongodb").to_string())
            + "?directConnection=true";
    site.put(pair.secret()).await;
    let patch = json!({"candidate": notes::deploy(site, &pair).await, "sync": merged(sync::spec(), json!({"maxHold": "25s"}))});
    // So that a route is soon back after a fault, also on a busy host.
    let gate = json!({"gate": {"maxMismatchRate": 0.2, "maxErrorRate": 0.2, "errorMargin": 0.2}, "compare": {"deadline": "5s"}});
    let address = site.serve(merged(merged(release_spec("Auto"), gate), patch)).await;
    (pair, address)
}

async fn start_releases(site: Site, backing: &Backing) -> Releases {
    let urls = json!({"database": backing.url("mysql").await, "storage": backing.url("s3").await, "redis": backing.url("redis").await});
    site.put(secret("stores", urls)).await;
    let spec = json!({"database": store("database"), "storage": store("storage"), "redis": store("redis")});
    site.put(resource("BundleServer", "bundles", spec)).await;
    Releases::start(Shop::on(site, Protocol::Expo).await).await
}

async fn start_comments(site: &mut Site, backing: &Backing) -> SocketAddr {
    let urls = json!({"database": backing.url("postgres").await, "bus": backing.url("rabbitmq").await, "redis": backing.url("redis").await});
    site.put(secret("site", merged(urls.clone(), json!({"token": comments::SECRET})))).await;
    site.serve(merged(comments::spec(&urls), json!({"replicas": 2}))).await
}

/// Waits until each Deployment of `namespace` has all its pods ready, and no other.
async fn until_whole(namespace: &str) {
    let columns = "-o=jsonpath={range .items[*]}{.spec.replicas} {.status.replicas} {.status.readyReplicas} {.metadata.name},{end}";
    let counts = async || {
        run("kubectl", &["-n", namespace, "get", "deployments", columns], "").await.unwrap()
    };
    let is_whole = |one: &str| matches!(one.split(' ').collect::<Vec<_>>()[..], [a, b, c, _] if a == b && b == c);
    until(&format!("the pods of {namespace}"), 150, counts, |all| {
        all.split_terminator(',').all(is_whole)
    })
    .await;
}

impl World {
    pub async fn start() -> Self {
        let mut switch = Site::alone("soak-switch").await;
        let (bundles, mut comments, backing) = tokio::join!(
            switch.beside("BundleRelease", "soak-bundles"),
            switch.beside("CommentCluster", "soak-comments"),
            Backing::start()
        );
        let ((pair, proxy), releases, api) = tokio::join!(
            start_switch(&mut switch, &backing),
            start_releases(bundles, &backing),
            start_comments(&mut comments, &backing)
        );
        Self {
            posters: Posters::start(api, 0.4).await,
            comment_readers: Load::of(api, 10, |n| {
                ("GET", format!("/api/v1/discussions?offset={}", n % 50))
            }),
            writers: notes::Writers::paced(&[proxy], 0.3),
            note_readers: Load::of(proxy, 30, |n| ("GET", format!("/notes/{}", n % 50))),
            releases,
            comments,
            pair,
            backing,
            switch,
        }
    }

    /// Returns once its cause is gone. `choice` picks among pods.
    pub async fn suffer(&mut self, fault: Fault, choice: usize) {
        match fault {
            Fault::Kill(part @ ("proxy" | "sync" | "stable")) => {
                self.switch.kill(part, choice).await
            }
            Fault::Kill(part @ ("edge" | "origin")) => {
                self.releases.shop.site.kill(part, choice).await
            }
            Fault::Kill(part) => self.comments.kill(part, choice).await,
            Fault::KillLeader => self.switch.kill_leader().await,
            Fault::StopApiServer => {
                let stopped = StoppedApiServer::new(&self.switch).await;
                seconds(12.0).await;
                stopped.restart().await;
            }
            Fault::Cut(name) => self.backing.cut(name, count(3.0, 6.0)).await,
            // Longer than a statement of the comments may take, and in the full run than most clients wait.
            Fault::Stall(name) => self.backing.stall(name, count(7.0, 12.0)).await,
        }
    }

    pub fn clients(&self) -> [(Clients, &Attempts); 6] {
        [
            (Clients::NoteWriters, &self.writers.attempts),
            (Clients::NoteReaders, &self.note_readers.attempts),
            (Clients::UpdateChecks, self.releases.crowd.checks()),
            (Clients::Downloads, self.releases.crowd.downloads()),
            (Clients::Posters, &self.posters.attempts),
            (Clients::CommentReaders, &self.comment_readers.attempts),
        ]
    }

    /// Waits until all is as before, with nobody's help.
    pub async fn until_recovered(&self) {
        let shop = &self.releases.shop;
        self.releases.until_decided().await;
        join_all(
            [SYSTEM, &self.switch.namespace, &shop.site.namespace, &self.comments.namespace]
                .map(until_whole),
        )
        .await;
        let is_moved = |it: &Value| {
            let is_in_step = sync::standing(it) == ("Streaming", true) && health(it).0 == "Ready";
            is_in_step && route(it, "GET /notes/{id}")["mode"] == "Candidate"
        };
        self.switch.until("reads on the candidate", is_moved).await;
        shop.until_server("Ready", "").await;
        self.comments.until_health("Ready", "Serving").await;
        tokio::join!(
            self.note_readers.until_served("candidate", 20),
            self.writers.attempts.until_succeeded("notes to be written", 8),
            self.releases.crowd.checks().until_succeeded("update checks", 50),
            self.posters.attempts.until_succeeded("posts", 16),
            self.comment_readers.attempts.until_succeeded("comments to be read", 8),
        );
    }

    /// Moves the writes to MySQL, and looks for all that was acknowledged.
    pub async fn stop_without_loss(mut self) {
        let notes = async {
            self.switch.apply(json!({"sync": {"moveWrites": true}})).await;
            self.switch
                .until("the cut-over", |it| {
                    sync::standing(it).0 == "CutOver" && health(it).0 == "Ready"
                })
                .await;
            self.writers.until_written("candidate").await;
            self.writers.stop_without_loss(&self.pair).await;
            self.note_readers.stop_without_failure().await;
        };
        let comments = async {
            self.posters.stop_without_loss().await;
            self.comment_readers.stop_without_failure().await;
        };
        tokio::join!(notes, comments);
        self.releases.crowd.checks().assert_no_failure();
    }
}
