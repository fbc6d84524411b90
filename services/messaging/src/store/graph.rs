//! The store on Neo4j.

use graff_graph::{Database, Row, Session, Value, params};
use jiff::Timestamp;

use super::{Lane, Parcel, SWEEP, Store, time};
use crate::flow_log::{By, Entry, Search, mark};
use crate::saga::{Record, Status};
use crate::{Error, MAX_SIZE};

#[derive(Clone)]
pub struct Graph(pub Database);

/// The parcels of one lane, and the start of a further condition.
const LANE: &str = "MATCH (n:Parcel) USING INDEX SEEK n:Parcel(service, lane, due) \
    WHERE n.service = $service AND n.lane = $lane AND";

macro_rules! parcels {
    ($found:literal, $order:literal) => {
        concat!($found, " RETURN n.id, n.due, n.failures, n.claims, n.reason, n.body ", $order)
    };
}

fn parcel(mut row: Row, lane: Lane) -> Result<Parcel, Error> {
    let mut body = row.bytes(5)?;
    body.truncate(MAX_SIZE + 1);
    Ok(Parcel {
        id: row.text(0)?,
        lane,
        due: time(row.int(1)?),
        failures: row.int(2)? as u32,
        claims: row.int(3)? as u32,
        reason: row.text(4)?,
        body,
    })
}

fn record(mut row: Row) -> Result<Record, Error> {
    Ok(serde_json::from_slice(&row.bytes(0)?)?)
}

fn fields(it: &Parcel) -> Vec<(&'static str, Value)> {
    params!(id: &it.id, lane: it.lane as i64, due: it.due.as_microsecond(), failures: i64::from(it.failures), claims: 0, reason: &it.reason)
}

impl Graph {
    pub async fn migrate(&self) -> Result<(), Error> {
        Ok(self.0.migrate("messaging", &super::schema::GRAPH).await?)
    }

    async fn run(
        &self,
        statement: &str,
        params: Vec<(&'static str, Value)>,
    ) -> Result<Vec<Row>, Error> {
        Ok(self.0.session().await?.run(statement, params).await?)
    }

    /// The number that `what` gives for the parcels of a lane, which are `n` in it.
    async fn of_lane(&self, service: &str, lane: Lane, what: &str) -> Result<Option<i64>, Error> {
        let statement = format!("{LANE} n.due >= 0 RETURN {what}");
        let values = params!(service: service, lane: lane as i64);
        let rows = self.0.session().await?.run_pinned(&statement, values).await?;
        Ok(rows.first().map(|row| row.int(0)).transpose()?)
    }

    /// Runs a statement that deletes, and counts what it deleted.
    async fn sweep(&self, statement: &str, before: Timestamp) -> Result<bool, Error> {
        let rows =
            self.run(statement, params!(before: before.as_microsecond(), most: SWEEP)).await?;
        Ok(rows.first().map(|row| row.int(0)).transpose()? == Some(SWEEP))
    }
}

impl Store for Graph {
    type Transaction = Session;

    async fn begin(&self) -> Result<Session, Error> {
        Ok(self.0.begin().await?)
    }

    async fn check(&self, _: &mut Session) -> Result<(), Error> {
        Ok(())
    }

    async fn commit(&self, session: Session) -> Result<(), Error> {
        Ok(session.commit().await?)
    }

    async fn add(
        &self,
        session: &mut Session,
        service: &str,
        parcels: &[Parcel],
    ) -> Result<(), Error> {
        let node = |it| [fields(it), params!(service: service, body: &it.body[..])].concat().into();
        if !parcels.is_empty() {
            let merge = "UNWIND $all AS it MERGE (n:Parcel {id: it.id}) ON CREATE SET n = it";
            session
                .run_pinned(merge, params!(all: Value::List(parcels.iter().map(node).collect())))
                .await?;
        }
        Ok(())
    }

    async fn update(&self, session: &mut Session, parcel: &Parcel) -> Result<(), Error> {
        Ok(session
            .run("MATCH (n:Parcel {id: $it.id}) SET n += $it", params!(it: fields(parcel)))
            .await
            .map(drop)?)
    }

    async fn remove(&self, session: &mut Session, ids: &[String]) -> Result<(), Error> {
        if !ids.is_empty() {
            let delete = "UNWIND $ids AS id MATCH (n:Parcel {id: id}) USING INDEX SEEK n:Parcel(id) DELETE n";
            session.run_pinned(delete, params!(ids: Value::list(ids))).await?;
        }
        Ok(())
    }

    async fn claim(
        &self,
        service: &str,
        lane: Lane,
        until: Timestamp,
        most: u32,
    ) -> Result<Vec<Parcel>, Error> {
        // Neo4j can't skip what is locked, so claims take turns.
        let mut session = self.begin().await?;
        let turn = "MERGE (n:Lane {id: $id}) SET n.lock = true REMOVE n.lock";
        session.run_pinned(turn, params!(id: format!("{service} {}", lane as i64))).await?;
        let lease = format!(
            "{LANE} n.due <= $now WITH n ORDER BY n.service, n.lane, n.due LIMIT $most \
             WITH n, n {{.*}} AS was SET n.due = $until, n.claims = n.claims + 1 \
             RETURN was.id, was.due, was.failures, was.claims, was.reason, was.body"
        );
        let (now, until) = (Timestamp::now().as_microsecond(), until.as_microsecond());
        let values = params!(service: service, lane: lane as i64, now: now, until: until, most: i64::from(most));
        let rows = session.run_pinned(&lease, values).await?;
        session.commit().await?;
        rows.into_iter().map(|row| parcel(row, lane)).collect()
    }

    async fn next_due(&self, service: &str, lane: Lane) -> Result<Option<Timestamp>, Error> {
        let first = "n.due ORDER BY n.service, n.lane, n.due LIMIT 1";
        Ok(self.of_lane(service, lane, first).await?.map(time))
    }

    async fn count(&self, service: &str, lane: Lane) -> Result<u64, Error> {
        Ok(self.of_lane(service, lane, "count(n)").await?.unwrap_or(0) as u64)
    }

    async fn dead_letters(
        &self,
        service: &str,
        after: &str,
        most: u32,
    ) -> Result<Vec<Parcel>, Error> {
        let list = parcels!(
            "MATCH (n:Parcel) WHERE n.service = $service AND n.lane = $lane AND n.due >= 0 AND n.id > $after",
            "ORDER BY n.id LIMIT $most"
        );
        let values =
            params!(service: service, lane: Lane::Dead as i64, after: after, most: i64::from(most));
        self.run(list, values).await?.into_iter().map(|row| parcel(row, Lane::Dead)).collect()
    }

    async fn dead_letter(
        &self,
        session: &mut Session,
        service: &str,
        id: &str,
    ) -> Result<Option<Parcel>, Error> {
        session.lock("Parcel", Value::list([id])).await?;
        let one = parcels!("MATCH (n:Parcel {id: $id, service: $service, lane: $lane})", "");
        let mut rows =
            session.run(one, params!(id: id, service: service, lane: Lane::Dead as i64)).await?;
        rows.pop().map(|row| parcel(row, Lane::Dead)).transpose()
    }

    async fn enter_all(
        &self,
        session: &mut Session,
        keys: &[(String, Timestamp)],
        effect: bool,
    ) -> Result<bool, Error> {
        let node = |(id, until): &(String, Timestamp)| {
            params!(id: id, effect: i64::from(effect), expires: until.as_microsecond()).into()
        };
        let merge = "UNWIND $all AS it MERGE (n:InboxKey {id: it.id}) ON CREATE SET n = it";
        session
            .run_pinned(merge, params!(all: Value::List(keys.iter().map(node).collect())))
            .await?;
        Ok(session.created().nodes == keys.len())
    }

    async fn had_effect(&self, session: &mut Session, key: &str) -> Result<bool, Error> {
        Ok(!session
            .run("MATCH (n:InboxKey {id: $id, effect: 1}) RETURN 1", params!(id: key))
            .await?
            .is_empty())
    }

    async fn saga(&self, session: &mut Session, id: &str) -> Result<Option<Record>, Error> {
        session.lock("Saga", Value::list([id])).await?;
        session
            .run("MATCH (n:Saga {id: $id}) RETURN n.document", params!(id: id))
            .await?
            .pop()
            .map(record)
            .transpose()
    }

    async fn put_saga(
        &self,
        session: &mut Session,
        service: &str,
        saga: &Record,
        until: Timestamp,
    ) -> Result<(), Error> {
        let (status, document) = (format!("{:?}", saga.status), serde_json::to_vec(saga)?);
        let node = params!(id: &saga.id, service: service, status: status, expires: until.as_microsecond(), document: &document[..]);
        Ok(session
            .run("MERGE (n:Saga {id: $it.id}) SET n = $it", params!(it: node))
            .await
            .map(drop)?)
    }

    async fn sagas(
        &self,
        service: &str,
        status: Status,
        after: &str,
        most: u32,
    ) -> Result<Vec<Record>, Error> {
        let list = "MATCH (n:Saga) WHERE n.service = $service AND n.status = $status AND n.id > $after \
            RETURN n.document ORDER BY n.service, n.status, n.id LIMIT $most";
        let values = params!(service: service, status: format!("{status:?}"), after: after, most: i64::from(most));
        self.run(list, values).await?.into_iter().map(record).collect()
    }

    async fn forget(&self, now: Timestamp) -> Result<bool, Error> {
        let keys = "MATCH (n:InboxKey) WHERE n.expires < $before AND NOT EXISTS { (:Parcel {id: n.id}) } \
            WITH n LIMIT $most DELETE n RETURN count(*)";
        let sagas =
            "MATCH (n:Saga) WHERE n.expires < $before WITH n LIMIT $most DELETE n RETURN count(*)";
        Ok(self.sweep(keys, now).await? | self.sweep(sagas, now).await?)
    }

    async fn log(&self, entries: &[Entry]) -> Result<(), Error> {
        let node = |it: &Entry| {
            params!(
                id: it.id, flow: it.flow, sent: it.time.as_microsecond(), saga: it.saga, entity: it.entity,
                subject: it.subject, head: &it.head[..], payload: &it.payload[..]
            )
            .into()
        };
        let merge = "UNWIND $all AS it MERGE (n:LogEntry {id: it.id}) ON CREATE SET n = it";
        let all = params!(all: Value::List(entries.iter().map(node).collect()));
        Ok(self.0.session().await?.run_pinned(merge, all).await.map(drop)?)
    }

    async fn search(&self, search: &Search) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        let (property, name) = match &search.by {
            By::Flow(id) => (Some("flow"), &id[..]),
            By::Saga(id) => (Some("saga"), &id[..]),
            By::Entity(name) => (Some("entity"), &name[..]),
            By::Subject(name) => (Some("subject"), &name[..]),
            By::Time => (None, ""),
        };
        let (past, order, start) =
            if property == Some("flow") { ('>', "", 0) } else { ('<', " DESC", i64::MAX) };
        let [is, by] = property.map_or(Default::default(), |it| {
            [format!("n.{it} = $mark AND "), format!("n.{it}{order}, ")]
        });
        let find = format!(
            "MATCH (n:LogEntry) WHERE {is}n.sent {past}= $time AND (n.sent {past} $time OR n.id {past} $id) \
             RETURN n.head, n.payload ORDER BY {by}n.sent{order}, n.id{order} LIMIT $most"
        );
        let (time, id) = search.past.map_or((start, 0), |(time, id)| (time.as_microsecond(), id));
        let rows = self
            .run(&find, params!(mark: mark(name), time: time, id: id, most: i64::from(search.most)))
            .await?;
        let entry = |mut row: Row| {
            Ok((row.bytes(0)?, if search.payloads { row.bytes(1)? } else { Vec::new() }))
        };
        rows.into_iter().map(entry).collect()
    }

    async fn trim_log(&self, before: Timestamp) -> Result<bool, Error> {
        self.sweep(
            "MATCH (n:LogEntry) WHERE n.sent < $before WITH n LIMIT $most DELETE n RETURN count(*)",
            before,
        )
        .await
    }
}
