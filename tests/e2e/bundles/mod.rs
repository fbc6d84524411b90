//! Over-the-air updates under `graff run`.

/// Declares each test once for each stack of stores.
macro_rules! on_every_stack {
    ($(async fn $name:ident($server:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn case(mut $server: Server) $body

            #[tokio::test]
            async fn sqlite_and_files() {
                case(Server::start(Stack::Files).await).await;
            }

            #[tokio::test]
            async fn mysql_s3_redis_and_oci() {
                case(Server::start(Stack::MySql).await).await;
            }

            #[tokio::test]
            async fn postgres_s3_and_redis() {
                case(Server::start(Stack::Postgres).await).await;
            }
        }
    )*};
}

mod artifacts;
mod blobs;
mod clients;
mod commands;
mod gate;
mod history;
mod limits;
mod outages;
mod protocols;
mod stored;

use std::process::Command;

use graff_tests::bundles::app::{App, Device, Offer, Protocol};
use graff_tests::bundles::artifacts::{tar_gz, write_folder, zip};
use graff_tests::bundles::server::{Server, Stack};
use graff_tests::bundles::standing;
use graff_tests::client::{Client, request};
use graff_tests::local::{health, secret};
use graff_tests::wait::{seconds, until};
use graff_tests::{binary, count, merged};
use serde_json::{Value, json};

/// Steps that only evidence, or a person, moves.
fn steps(steps: &[u8]) -> Value {
    json!({"rollout": {"steps": steps, "gate": {"minDuration": "1s"}}})
}

/// Steps that are over after `seconds` without a verdict.
fn timed_steps(percents: &[u8], seconds: u8) -> Value {
    merged(steps(percents), json!({"rollout": {"gate": {"maxDuration": format!("{seconds}s")}}}))
}

fn rollout(release: &Value) -> &Value {
    &release["status"]["rollout"]
}

fn devices(release: &Value) -> &Value {
    &release["status"]["devices"]
}

/// Those of the first `count` devices that are offered the release `name`, with the offer.
async fn offered(app: &App, client: &mut Client, count: u32, name: &Value) -> Vec<(Device, Offer)> {
    let mut found = Vec::new();
    for device in (0..count).map(Device::number) {
        let offer = app.check(client, &device).await.unwrap();
        found.extend(offer.filter(|offer| offer.name == *name).map(|offer| (device, offer)));
    }
    found
}

async fn report_all(server: &Server, app: &App, devices: &[(Device, Offer)], started: bool) {
    let mut client = server.run.client();
    for (device, offer) in devices {
        app.report(&mut client, device, offer, started).await.unwrap();
    }
}

/// Publishes A, then B in `steps`, and returns those of `count` devices that are offered B.
async fn begin(server: &mut Server, app: &App, steps: Value, count: u32) -> Vec<(Device, Offer)> {
    server.publish(app, "A", json!({})).await;
    let release = server.publish(app, "B", steps).await;
    offered(app, &mut server.run.client(), count, &rollout(&release)["release"]).await
}
