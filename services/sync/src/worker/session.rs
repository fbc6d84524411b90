//! What the parts of one turn as the writer share.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mongodb::bson::Timestamp;
use mongodb::bson::raw::RawDocumentBuf;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, mpsc};

use super::Worker;
use super::feed::Feed;
use crate::config::{Config, Order, Scope};
use crate::fault::in_time;
use crate::mapping::{Key, Layout, Row, Stage, Survey, Table};
use crate::source::Source;
use crate::target::Target;
use crate::target::records::{Epoch, State};
use crate::{Fault, Reason, indexes};

pub struct Session {
    pub worker: Arc<Worker>,
    pub scope: Scope,
    pub source: Source,
    pub epoch: Epoch,
    /// The connection that holds the target's lock. Tables and their columns change only on it.
    pub leader: tokio::sync::Mutex<Target>,
    pub state: Mutex<State>,
    /// By collection.
    pub tables: BTreeMap<String, Followed>,
    /// Is told when a table is found to need a verification.
    pub doubt: Notify,
    /// When the next document may be read, under the rate limit.
    pub turn: Mutex<Instant>,
}

pub struct Followed {
    pub layout: RwLock<Arc<Layout>>,
    /// Rows that a verification suspects. Writing one takes it out.
    pub suspects: Mutex<HashSet<Key>>,
    /// Whether its `_overflow` may have changed since it was counted.
    pub drifted: AtomicBool,
    /// Whether it may have a unique index beside its key.
    pub unique: AtomicBool,
    /// Whether it was distrusted since the last pass began.
    pub doubted: AtomicBool,
}

impl Followed {
    pub fn new(layout: Layout, drifted: bool) -> Self {
        Self {
            unique: (!layout.table.adopted).into(),
            doubted: false.into(),
            layout: RwLock::new(layout.into()),
            suspects: Mutex::default(),
            drifted: drifted.into(),
        }
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.layout.read().clone()
    }
}

impl Session {
    pub async fn start(
        worker: &Arc<Worker>,
        config: &Config,
        target: Target,
        epoch: Epoch,
        state: State,
        position: Option<Vec<u8>>,
    ) -> Result<(), Fault> {
        let mut session = Self {
            worker: worker.clone(),
            scope: config.scope.clone(),
            source: Source::open(&worker.secrets.source, !config.scope.hooks).await?,
            epoch,
            leader: target.into(),
            state: Mutex::new(state),
            tables: BTreeMap::new(),
            doubt: Notify::new(),
            turn: Mutex::new(Instant::now()),
        };
        session.leader.get_mut().allow_idle(true).await?;
        let feed = session.prepare(config, position).await?;
        let session = Arc::new(session);
        tokio::select! {
            ended = session.work(config, feed) => ended,
            failed = session.count_drift() => failed,
        }
    }

    async fn work(self: &Arc<Self>, config: &Config, feed: Feed) -> Result<(), Fault> {
        self.show_verified();
        self.copy(config.parallel, feed.time()).await?;
        let (repairs, inbox) = mpsc::channel(1);
        tokio::select! {
            failed = self.follow(feed, inbox) => failed,
            drained = self.verify(&repairs) => drained,
        }
    }

    pub fn show_verified(&self) -> bool {
        let state = self.state.lock();
        let verified =
            self.tables.values().all(|it| state.verified.contains(&it.layout().table.name));
        self.worker.report.lock().verified = verified;
        verified
    }

    /// Returns whether it was verified, in which case the state must be stored.
    pub fn distrust(&self, table: &Table) -> bool {
        self.tables[&table.collection].doubted.store(true, Relaxed);
        let was_verified = self.state.lock().verified.remove(&table.name);
        if was_verified {
            self.show_verified();
            self.doubt.notify_one();
        }
        was_verified
    }

    /// Stores the state as `change` leaves a copy of it. The copy is taken under the target's lock, so it is the newest.
    pub async fn save(&self, change: impl FnOnce(&mut State)) -> Result<(), Fault> {
        let mut target = Target::open_for_writing(&self.worker.secrets.target).await?;
        target.begin_alone(self.epoch).await?;
        let mut state = self.state.lock().clone();
        change(&mut state);
        target.put_state(&state).await?;
        target.commit().await
    }

    /// How many documents may be read in one go. It has waited until they may.
    pub async fn allowance(&self) -> usize {
        let config = self.worker.config(|_| true).await;
        // Clients wait for a drain.
        let Some(rate) = config.documents_per_second.filter(|_| config.order == Order::Follow)
        else {
            return usize::MAX >> 1;
        };
        let count = rate.div_ceil(10).min(500);
        let start = {
            let mut turn = self.turn.lock();
            let start = Instant::now().max(*turn);
            *turn = start + Duration::from_secs(1) * count / rate;
            start
        };
        tokio::time::sleep_until(start.into()).await;
        count as usize
    }

    /// Whether a document that is gone was deleted, and not dropped with its collection.
    pub async fn check_collection(&self, table: &Table) -> Result<(), Fault> {
        match self.source.collections(Some(&table.collection)).await?.remove(&table.collection) {
            Some(Some(uuid)) if uuid == table.uuid => Ok(()),
            _ => Err(Reason::Outdated.because("a collection is gone")),
        }
    }

    /// Gives the fields of `documents` their columns. It commits what `leader` has open.
    pub async fn grow(
        &self,
        leader: &mut Target,
        followed: &Followed,
        documents: &[RawDocumentBuf],
    ) -> Result<(), Fault> {
        let (layout, mut survey) = (followed.layout(), Survey::default());
        documents.iter().for_each(|document| survey.add(document));
        let indexes = self.source.indexes(&layout.table.collection).await?;
        let existing = leader.still(&layout.table).await?;
        let mut table = layout.table.clone();
        let columns = layout.wanted(
            &survey,
            |field| indexes::longest(&indexes, field),
            |name| existing.columns.get(&name.to_lowercase())?.sql,
        );
        if columns.is_empty() {
            return Ok(());
        }
        super::prepare::extend(&mut table, columns, Some(&existing));
        leader.save_table(self.epoch, &table, None).await?;
        leader.make(&mut table).await?;
        leader.save_table(self.epoch, &table, None).await?;
        *followed.layout.write() = Layout::new(table, layout.rules.clone()).into();
        Ok(())
    }

    /// Writes in the transaction that `target` has open. A row that MySQL refuses is left to verification to name.
    /// Returns whether any overflows.
    pub async fn write(
        &self,
        target: &mut Target,
        layout: &Layout,
        documents: &[RawDocumentBuf],
        rows: &[Row<'_>],
    ) -> Result<bool, Fault> {
        let table = &layout.table;
        // With the rows' own versions gone, one that makes way is another document's.
        let is_watched =
            table.stage == Stage::Followed && self.tables[&table.collection].unique.load(Relaxed);
        if is_watched {
            target
                .delete(table, &rows.iter().map(|row| row.key.clone()).collect::<Vec<_>>())
                .await?;
        }
        let written =
            in_time(Reason::TargetUnreachable, target.write(layout, documents, rows)).await?;
        target.delete(table, &written.refused).await?;
        if (!written.refused.is_empty() || (is_watched && written.replaced)) && self.distrust(table)
        {
            let state = self.state.lock().clone();
            target.put_state(&state).await?;
        }
        Ok(rows.iter().any(|row| row.overflow().is_some()))
    }
}

/// When a read has to see all that a change stream has told.
pub type ReadTime = Option<Timestamp>;
