//! The messaging library, on real databases and a real RabbitMQ.

/// Declares tests that take a [`Rig`], once for each transport, and on each store.
macro_rules! contract {
    ($(async fn $name:ident($rig:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test(#[allow(unused_mut)] mut $rig: Rig) $body

            #[tokio::test]
            async fn in_process_on_sqlite() {
                test(Rig::new(false, "sqlite").await).await;
            }

            #[tokio::test]
            async fn in_process_on_mysql() {
                test(Rig::new(false, "mysql").await).await;
            }

            #[tokio::test]
            async fn over_rabbitmq_on_postgres() {
                test(Rig::new(true, "postgres").await).await;
            }
        }
    )*};
}

mod chaos;
mod delivery;
mod example;
mod flow_log;
mod sagas;
mod sdk;
mod stored;
mod traps;

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use graff_messaging::flow_log::{By, Flow, FlowLog, Search};
use graff_messaging::rabbit::Broker;
use graff_messaging::saga::Status;
use graff_messaging::{
    Backbone, Backlog, Command, Context, DeadLetter, Envelope, Gateway, Kind, Notice, Running,
};
use graff_tests::messaging::raw::{Raw, header};
use graff_tests::messaging::trips::{Book, Delayed, Desk, Fate, Flown, Fly, Hurry, act, effects};
use graff_tests::messaging::{new_database, open};
use graff_tests::service::{self, Service};
use graff_tests::wait::{seconds, until};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const ALL: [&str; 4] = ["client", "agency", "airline", "hotel"];

/// The travel services on one store. None runs until it is started.
struct Rig {
    desk: Desk,
    /// By what an act is of, with a minus before it for its undoing.
    fates: Arc<Mutex<HashMap<String, Fate>>>,
    broker: Option<Broker>,
    prefix: String,
    log: FlowLog,
    gateways: BTreeMap<&'static str, Gateway>,
    running: Option<Running>,
    folder: TempDir,
}

impl Rig {
    async fn new(rabbit: bool, engine: &'static str) -> Self {
        let (folder, fates) = (TempDir::new().unwrap(), Arc::new(Mutex::new(HashMap::new())));
        let place = match engine {
            "sqlite" => folder.path().join("db").to_str().unwrap().into(),
            _ => new_database(engine, Service::shared(engine).await).await,
        };
        let (store, known) = (open(&place).await, fates.clone());
        let desk = Desk::new(store.clone(), move |act| {
            let name = format!("{}{}", if act.amount < 0 { "-" } else { "" }, act.what);
            known.lock().get(&name).copied().unwrap_or(Fate::Works)
        });
        let mut broker = None;
        if rabbit {
            broker = Some(
                Broker::new(
                    &service::url("rabbitmq", Service::shared("rabbitmq").await).await,
                    None,
                )
                .unwrap(),
            );
        }
        let (prefix, log) = (format!("t{:08x}", fastrand::u32(..)), FlowLog::new(store));
        Self {
            desk: desk.await,
            fates,
            broker,
            prefix,
            log,
            gateways: BTreeMap::new(),
            running: None,
            folder,
        }
    }

    /// Makes the gateways of `services`, and ends whatever ran.
    async fn assemble(&mut self, services: &[&'static str]) -> Backbone {
        if let Some(running) = self.running.take() {
            running.stop().await;
        }
        let mut backbone = self
            .broker
            .clone()
            .map_or_else(Backbone::in_process, |it| Backbone::on_rabbit(it, &self.prefix));
        for name in services {
            let make = [Desk::client, Desk::agency, Desk::airline, Desk::hotel]
                [ALL.iter().position(|it| it == name).unwrap()];
            self.gateways.insert(name, backbone.add(make(&self.desk)).unwrap());
        }
        backbone.keep(self.log.clone());
        backbone
    }

    async fn start(&mut self, services: &[&'static str]) {
        self.running = Some(self.assemble(services).await.start());
    }

    fn set(&self, what: &str, fate: Fate) {
        self.fates.lock().insert(what.into(), fate);
    }

    /// From the client, in a flow of its own. Returns that flow's id.
    async fn send(&self, command: impl Command) -> String {
        let context =
            Context { traceparent: Some(TRACE.into()), ..Context::flow("a test").for_user("ann") };
        let mut work = self.gateways["client"].begin(context.clone()).await.unwrap();
        work.send(&command).unwrap();
        work.commit().await.unwrap();
        context.flowid.unwrap()
    }

    /// In their order, but for what the agency has seen, which comes last. Undoing is shown with a minus.
    async fn effects(&self) -> String {
        let mut all = effects(self.desk.store.database()).await;
        all.sort_by_key(|it| it.act.what == "seen");
        let names = all
            .iter()
            .map(|it| format!("{}{}", if it.act.amount < 0 { "-" } else { "" }, it.act.what));
        names.collect::<Vec<_>>().join(", ")
    }

    async fn until_effects(&self, wanted: &str) {
        until(wanted, 60, async || self.effects().await, |seen| seen == wanted).await;
    }

    /// Waits until no message is in the store.
    async fn until_quiet(&self) {
        for gateway in self.gateways.values() {
            let backlog = async || format!("{:?}", gateway.backlog().await.unwrap());
            until("quiet", 60, backlog, |seen| *seen == format!("{:?}", Backlog::default())).await;
        }
    }

    async fn until_dead(&self, service: &str, count: usize) -> Vec<DeadLetter> {
        let letters = async || self.gateways[service].dead_letters("").await.unwrap();
        until("dead letters", 60, async || letters().await.len(), |seen| *seen == count).await;
        letters().await
    }

    /// Waits until the flow's tree has `line`.
    async fn until_logged(&self, flow: &str, line: &str) -> Flow {
        until(
            line,
            60,
            async || self.log.flow(flow).await.unwrap(),
            |flow| flow.to_string().contains(line),
        )
        .await
    }

    /// Hands `body` to the airline, as its transport would.
    async fn inject(&self, body: &[u8]) {
        use graff_messaging::Store;
        use graff_messaging::store::{Lane, Parcel};
        if self.broker.is_some() {
            let (exchange, raw) = (
                format!("{}.airline.in", self.prefix),
                Raw::open(Service::shared("rabbitmq").await).await,
            );
            assert!(
                raw.publish(&exchange, "", &[("cloudEvents_destination", "airline")], body).await
            );
        } else {
            let (store, parcel) = (
                &self.desk.store,
                Parcel::new(format!("{:032x}", fastrand::u128(..)), Lane::In, body.into()),
            );
            let mut transaction = store.begin().await.unwrap();
            store.add(&mut transaction, "airline", &[parcel]).await.unwrap();
            store.commit(transaction).await.unwrap();
        }
    }

    /// Starts all, and has one command go through, so that the exchanges exist.
    async fn warm_up(&mut self) {
        self.start(&ALL).await;
        self.send(Fly(act(1, "first", 1))).await;
        self.until_effects("first, ok").await;
    }
}

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// A command for the airline from outside, which wants no reply.
fn foreign(id: &str, r#type: &str, data: serde_json::Value) -> Vec<u8> {
    json!({"specversion": "1.0", "id": id, "source": "/elsewhere", "type": r#type, "destination": "airline", "data": data}).to_string().into()
}
