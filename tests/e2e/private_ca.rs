//! Stores whose certificates no public CA has signed. Each is refused by name until its own CA is trusted.

use std::net::{IpAddr, Ipv4Addr};
use std::process::Command;

use graff_tests::comments::{Site, from_secret};
use graff_tests::local::{health, manifest, secret, url};
use graff_tests::run::Run;
use graff_tests::service::Service;
use graff_tests::sync::{self, Pair};
use graff_tests::wait::until;
use graff_tests::{binary, free_address};
use mongodb::bson::doc;
use serde_json::{Value, json};
use tempfile::TempDir;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A folder like the one that the chart's `caConfigMap` gives a pod. At first it has a stranger's certificate.
struct Trust(TempDir);

impl Trust {
    fn new() -> Self {
        let (trust, stranger) = (Self(TempDir::new().unwrap()), [LOOPBACK.to_string()]);
        trust.set(&rcgen::generate_simple_self_signed(stranger).unwrap().cert.pem());
        trust
    }

    fn file(&self) -> String {
        self.0.path().join("ca.crt").to_str().unwrap().into()
    }

    fn set(&self, certificates: &str) {
        std::fs::write(self.file(), certificates).unwrap();
    }

    fn graff(&self) -> Command {
        let mut command = Command::new(binary("graff"));
        command.env("SSL_CERT_DIR", self.0.path()).env_remove("SSL_CERT_FILE");
        command
    }
}

/// A site whose Secret has the URL of the service `name` as `key`. It has taken a comment.
async fn site_on(name: &'static str, key: &str, patch: Value) -> (Site, Service) {
    let ((service, certificate), trust) = (Service::with_tls(name, LOOPBACK).await, Trust::new());
    let entries = json!({key: service.tls_url(&trust.file()).await});
    let mut site = Site::spawn(entries, patch, trust.graff()).await;
    let log = async || {
        // An empty site makes no backup.
        let story = json!({"title": "t", "content": "c"});
        let _the_store_may_be_refused =
            site.person("ann").call("POST", "/discussions", story).await;
        site.log()
    };
    until("the refusal", 60, log, |log| log.contains("certificate")).await;
    trust.set(&certificate);
    site.restart_with(trust.graff()).await;
    site.until_health("Ready", "Serving").await;
    let ann = site.person("ann");
    ann.comment(&ann.open().await, "a").await;
    (site, service)
}

#[tokio::test]
async fn the_database_of_a_site() {
    for engine in ["postgres", "mysql", "neo4j"] {
        site_on(engine, "database", json!({})).await;
    }
}

#[tokio::test]
async fn its_redis_and_its_broker() {
    site_on("redis", "redis", json!({})).await;
    site_on("rabbitmq", "bus", json!({})).await;
}

#[tokio::test]
async fn its_backups() {
    let backup = json!({"schedule": "* * * * * *", "storage": from_secret("s3")});
    let (site, _s3) = site_on("s3", "s3", json!({"backup": backup})).await;
    site.until("a backup", |it| it["status"]["backup"].is_object()).await;
}

#[tokio::test]
async fn both_sides_of_a_sync() {
    let ((mongo, first), (mysql, second)) =
        tokio::join!(Service::with_tls("mongodb", LOOPBACK), Service::with_tls("mysql", LOOPBACK));
    let (trust, pair) = (Trust::new(), Pair::on(mongo.address, mysql.address).await);
    pair.insert("things", [doc! {"n": 1}]).await;
    let secured = async |url: &str, service: &Service| {
        format!("{url}?{}", service.tls_url(&trust.file()).await.split_once('?').unwrap().1)
    };
    let (source, target) =
        (secured(&pair.source_url, &mongo).await, secured(&pair.target_url, &mysql).await);
    let side = url(free_address(LOOPBACK));
    let documents = [
        manifest("app", json!({"legacy": side, "candidate": side, "sync": sync::spec()})),
        secret("sync", json!({"source": source, "target": target})),
    ];
    let mut run = Run::start(&documents, trust.graff(), &[]).await;
    for (certificates, refused) in [(&first, "TargetUnreachable"), (&second, "SourceUnreachable")] {
        trust.set(certificates);
        run.restart_with(trust.graff()).await;
        let says = |it: &Value| health(it).1 == refused && health(it).2.contains("certificate");
        until(refused, 60, async || run.get("graffswitch/app").await, says).await;
    }
    trust.set(&(first + &second));
    run.restart_with(trust.graff()).await;
    pair.until_sql("SELECT n FROM things", "1").await;
}
