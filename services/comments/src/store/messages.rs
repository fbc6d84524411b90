//! Messages are kept in the same store as the site, so that both commit together.

use graff_messaging::Error;
use graff_messaging::flow_log::{Entry, Search};
use graff_messaging::saga::{Record, Status};
use graff_messaging::store::{Lane, Parcel};
use jiff::Timestamp;

use super::sql::Link;
use super::{Connection, Engine, Session, Store, graph, sql};

fn theirs(error: super::Error) -> Error {
    Error::Store(error.into())
}

/// Passes each call on to the engine, through the gate.
macro_rules! pass_on {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        $(async fn $name(&self, $($argument: $type),*) -> Result<$answer, Error> {
            let call = async {
                Ok(match &self.engine {
                    Engine::Sql(it) => it.$name($($argument),*).await?,
                    Engine::Graph(it) => it.$name($($argument),*).await?,
                })
            };
            self.gate.enter(Box::pin(call)).await.inspect(|_| self.gate.note_success()).map_err(theirs)
        })*
    };
}

/// The same for calls within a transaction.
macro_rules! pass_within {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        $(async fn $name(&self, session: &mut Session, $($argument: $type),*) -> Result<$answer, Error> {
            let call = async {
                Ok(match (&self.engine, &mut session.connection) {
                    (Engine::Sql(it), Connection::Sql(sql::Session { link: Link::Transaction(within), .. })) => {
                        it.$name(within, $($argument),*).await?
                    }
                    (Engine::Graph(it), Connection::Graph(graph::Session(within))) => it.$name(within, $($argument),*).await?,
                    _ => return Err(super::Error::ReadOnly),
                })
            };
            self.gate.watch(Box::pin(call)).await.map_err(theirs)
        })*
    };
}

impl graff_messaging::Store for Store {
    type Transaction = Session;

    async fn give_way(&self) {
        self.gate.give_way().await;
    }

    async fn begin(&self) -> Result<Session, Error> {
        self.write().await.map_err(theirs)
    }

    async fn commit(&self, session: Session) -> Result<(), Error> {
        session.commit().await.map_err(theirs)
    }

    pass_within! {
        fn check() -> ();
        fn add(service: &str, parcels: &[Parcel]) -> ();
        fn update(parcel: &Parcel) -> ();
        fn remove(ids: &[String]) -> ();
        fn dead_letter(service: &str, id: &str) -> Option<Parcel>;
        fn enter_all(keys: &[(String, Timestamp)], effect: bool) -> bool;
        fn had_effect(key: &str) -> bool;
        fn saga(id: &str) -> Option<Record>;
        fn put_saga(service: &str, saga: &Record, until: Timestamp) -> ();
    }

    pass_on! {
        fn claim(service: &str, lane: Lane, until: Timestamp, most: u32) -> Vec<Parcel>;
        fn next_due(service: &str, lane: Lane) -> Option<Timestamp>;
        fn count(service: &str, lane: Lane) -> u64;
        fn dead_letters(service: &str, after: &str, most: u32) -> Vec<Parcel>;
        fn sagas(service: &str, status: Status, after: &str, most: u32) -> Vec<Record>;
        fn forget(now: Timestamp) -> bool;
        fn log(entries: &[Entry]) -> ();
        fn search(search: &Search) -> Vec<(Vec<u8>, Vec<u8>)>;
        fn trim_log(before: Timestamp) -> bool;
    }
}
