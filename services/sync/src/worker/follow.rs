//! The one loop that changes rows after the copy.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mongodb::bson::Bson;
use tokio::sync::{mpsc, oneshot};

use super::feed::{Batch, Feed};
use super::session::{Followed, ReadTime, Session};
use crate::mapping::Key;
use crate::report::Phase;
use crate::target::Target;
use crate::{Fault, Reason};

/// An idle stream's position moves too, and must not fall out of the oplog.
const IDLE_SAVE: Duration = Duration::from_secs(1);
/// Bounds a query's size, whatever the size of its ids.
const IDS_AT_ONCE: usize = 500;

/// Rows to write anew. One without an id can be no document's.
pub struct Repair {
    pub collection: String,
    pub rows: Vec<(Key, Option<Bson>)>,
    pub done: oneshot::Sender<()>,
}

impl Session {
    pub async fn follow(
        &self,
        mut feed: Feed,
        mut repairs: mpsc::Receiver<Repair>,
    ) -> Result<(), Fault> {
        let (leader, mut saved) = (&mut *self.leader.lock().await, Instant::now());
        leader.allow_idle(false).await?;
        loop {
            let logged = self.scope.queue.as_ref().map(|_| self.worker.queue.lock().0);
            let batch = match feed.next(&self.source, leader).await {
                Err(fault) if fault.reason == Reason::HistoryLost => {
                    return self.start_afresh(leader).await;
                }
                batch => batch?,
            };
            self.check_names(&batch).await?;
            let caught_up = logged.map_or(batch.caught_up, |logged| logged.min(batch.caught_up));
            let repair = repairs.try_recv().ok();
            if !batch.ids.is_empty()
                || !batch.messages.is_empty()
                || repair.is_some()
                || saved.elapsed() >= IDLE_SAVE
            {
                self.apply(leader, batch, repair).await?;
                saved = Instant::now();
            }
            if caught_up.is_some() {
                self.worker.caught_up.send_replace(caught_up);
            }
            self.worker.enter(Phase::Streaming);
            self.worker.report.lock().copy = None;
        }
    }

    /// Ends the turn if `batch` tells of a collection that came or went.
    async fn check_names(&self, batch: &Batch) -> Result<(), Fault> {
        let unknown =
            batch.ids.iter().filter(|(name, (_, news))| *news && !self.tables.contains_key(*name));
        let names: Vec<_> = batch.upheavals.iter().chain(unknown.map(|(name, _)| name)).collect();
        for name in names {
            let is_plain = async || {
                Ok::<_, Fault>(
                    self.source.collections(Some(name)).await?.remove(name).flatten().is_some(),
                )
            };
            if self.tables.contains_key(name)
                || (self.scope.rules(name).is_some() && is_plain().await?)
            {
                return Err(Reason::Outdated.because("the collections have changed"));
            }
        }
        Ok(())
    }

    /// Never from "now": without a position, the next turn copies all again, and verification removes what was deleted.
    async fn start_afresh(&self, leader: &mut Target) -> Result<(), Fault> {
        tracing::warn!("MongoDB no longer has the position of the sync; copying again");
        let mut state = self.state.lock().clone();
        state.verified.clear();
        state.recopied = Some(jiff::Timestamp::now());
        self.worker.report.lock().verified = false;
        leader.begin_alone(self.epoch).await?;
        leader.put_state(&state).await?;
        leader.set_position(None).await?;
        leader.commit().await
    }

    /// The position is stored with the last of the rows that it has come past.
    async fn apply(
        &self,
        leader: &mut Target,
        batch: Batch,
        repair: Option<Repair>,
    ) -> Result<(), Fault> {
        let mut drifted = Vec::new();
        leader.begin_alone(self.epoch).await?;
        for (followed, (ids, _)) in
            batch.ids.into_iter().filter_map(|(name, ids)| Some((self.tables.get(&name)?, ids)))
        {
            self.worker.metrics.changed.inc_by(ids.len() as u64);
            let rows: Vec<_> =
                ids.into_iter().filter_map(|id| Some((Key::of_value(&id)?, Some(id)))).collect();
            drifted.extend(
                self.refresh(leader, followed, &rows, batch.time).await?.then_some(followed),
            );
        }
        if let Some(repair) = &repair {
            self.refresh(leader, &self.tables[&repair.collection], &repair.rows, batch.time)
                .await?;
        }
        if let Some(position) = &batch.position {
            leader.set_position(Some(position)).await?;
        }
        if !batch.messages.is_empty() {
            leader.close_messages(&batch.messages).await?;
        }
        leader.commit().await?;
        drifted.into_iter().for_each(|followed| followed.drifted.store(true, Relaxed));
        let _nobody_waits = repair.map(|repair| repair.done.send(()));
        Ok(())
    }

    /// Makes each row what its document is now. Returns whether that may change what overflows.
    async fn refresh(
        &self,
        leader: &mut Target,
        followed: &Followed,
        rows: &[(Key, Option<Bson>)],
        time: ReadTime,
    ) -> Result<bool, Fault> {
        let (table, mut gone) = (&followed.layout().table, HashSet::new());
        let ids: Vec<_> = rows
            .iter()
            .filter(|(key, _)| gone.insert(key))
            .filter_map(|(_, id)| id.clone())
            .collect();
        followed.suspects.lock().retain(|key| !gone.contains(key));
        let mut overflows = self
            .worker
            .tables
            .lock()
            .get(&table.collection)
            .is_some_and(|it| !it.overflow.is_empty());
        for ids in ids.chunks(IDS_AT_ONCE) {
            let mut found = self.source.find(&table.collection, ids, true, time).await?;
            while let mut documents = found.next().await?
                && !documents.is_empty()
            {
                let mut layout = followed.layout();
                let (documents, mut rows) = layout.readable_rows(&mut documents);
                if rows.iter().any(|row| row.wants_column) {
                    leader.commit().await?;
                    self.grow(leader, followed, documents).await?;
                    leader.begin_alone(self.epoch).await?;
                    layout = followed.layout();
                    rows = layout.rows(documents);
                }
                rows.iter().for_each(|row| _ = gone.remove(&row.key));
                overflows |= self.write(leader, &layout, documents, &rows).await?;
            }
        }
        if !gone.is_empty() {
            self.check_collection(table).await?;
            leader.delete(table, &gone.into_iter().cloned().collect::<Vec<_>>()).await?;
        }
        Ok(overflows)
    }
}
