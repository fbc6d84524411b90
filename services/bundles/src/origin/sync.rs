//! One exchange with the operator: its wishes and moves in, reports out.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::Origin;
use super::protocol::{
    Action, Move, Progress, Settings, StallReason, Sync, Synced, VOLUME_FULL, Wish,
};
use super::shelf::{Pen, Shelf};
use super::state::{Pursuit, State};
use crate::catalogue::{Cursor, ShelfKey};

const PAGE: usize = 500;

/// Copies of the shelves that one write changes.
#[derive(Default)]
pub struct Drafts(HashMap<ShelfKey, Shelf>);

impl Drafts {
    pub fn of(&mut self, state: &State, key: &ShelfKey) -> &mut Shelf {
        let stored =
            || state.shelves.get(key).map_or_else(|| Shelf::new(key.clone()), |it| (**it).clone());
        self.0.entry(key.clone()).or_insert_with(stored)
    }

    pub fn finish<E>(self) -> Result<Vec<Shelf>, E> {
        Ok(self.0.into_values().collect())
    }
}

impl Origin {
    pub(super) async fn sync(self: Arc<Self>, sync: Sync) -> Result<Synced, String> {
        self.configure(sync.settings).await?;
        let mut change = 0;
        if sync.cursor.epoch == self.epoch {
            change = sync.cursor.change;
            if let Some(lines) = sync.lines {
                self.retire_all_but(lines.into_iter().collect()).await?;
            }
            sync.wishes.into_iter().for_each(|wish| self.take_up(Arc::new(wish)));
            if !sync.moves.is_empty() {
                self.make(sync.moves).await?;
            }
        }
        let is_full = self.database.is_full() || !self.storage.has_room(0);
        let state = self.state.lock();
        let mut reports = Vec::new();
        for (last, line) in state.reports.since(change).take(PAGE) {
            reports.push(state.report(line));
            change = last;
        }
        let lacks_room = |it: &Pursuit| matches!(&it.progress, Progress::Stalled(stall) if stall.reason == StallReason::VolumeFull);
        let full = (is_full || state.pursuits.values().any(lacks_room)).then(|| VOLUME_FULL.into());
        let faults = state
            .faults
            .iter()
            .map(|(part, cause)| format!("{part}: {cause}"))
            .chain(full)
            .collect();
        let (cursor, more) = (Cursor { epoch: self.epoch, change }, change < state.reports.last);
        let catalogue = Cursor { epoch: self.epoch, change: state.listings.last };
        Ok(Synced { cursor, reports, more, catalogue, faults })
    }

    async fn configure(self: &Arc<Self>, settings: Settings) -> Result<(), String> {
        if self.state.lock().server.settings.as_ref() == Some(&settings) {
            return Ok(());
        }
        let records = self.records.lock().await;
        let mut server = self.state.lock().server.clone();
        server.settings = Some(settings);
        self.stored(records.save_server(&server)).await?;
        let wishes: Vec<_> = {
            let mut state = self.state.lock();
            state.server = server;
            state.pursuits.drain().map(|(_, pursuit)| pursuit.wish).collect()
        };
        self.news.send_replace(());
        wishes.into_iter().for_each(|wish| self.take_up(wish));
        Ok(())
    }

    async fn retire_all_but(self: &Arc<Self>, lines: HashSet<String>) -> Result<(), String> {
        {
            let mut state = self.state.lock();
            state.pursuits.retain(|line, _| lines.contains(line));
            state.filling.iter_mut().for_each(|(_, expected)| *expected = lines.len());
        }
        let retire = move |state: &State| {
            let mut drafts = Drafts::default();
            for (line, key) in state.homes.iter().filter(|(line, _)| !lines.contains(*line)) {
                drafts.of(state, key).retire(line, Timestamp::now());
            }
            drafts.finish::<Infallible>()
        };
        self.write(retire).await.map(drop)
    }

    fn take_up(self: &Arc<Self>, wish: Arc<Wish>) {
        let (mut state, fingerprint) = (self.state.lock(), wish.fingerprint());
        state.reports.touch(&wish.line);
        if self.over.is_cancelled()
            || state.pursuits.get(&wish.line).is_some_and(|it| it.fingerprint == fingerprint)
        {
            return;
        }
        let task = (!wish.suspended)
            .then(|| tokio::spawn(self.clone().pursue(wish.clone(), fingerprint.clone())));
        let progress = if wish.suspended { Progress::Done } else { Progress::Fetching };
        let (line, _task) = (wish.line.clone(), task.map(AbortOnDropHandle::new));
        state.pursuits.insert(
            line,
            Pursuit { wish, fingerprint, progress, readings: (0, Vec::new()), _task },
        );
    }

    async fn make(self: &Arc<Self>, moves: Vec<Move>) -> Result<(), String> {
        let make = move |state: &State| {
            let (mut drafts, blob_url) =
                (Drafts::default(), state.head().unwrap_or_default().blob_url);
            for planned in &moves {
                let Some(key) = state.homes.get(&planned.line) else { continue };
                let shelf = drafts.of(state, key);
                shelf.make(planned, Timestamp::now());
                if !matches!(planned.action, Action::Offer(_)) {
                    let signing =
                        state.pursuits.get(&planned.line).and_then(|it| it.wish.signing.as_ref());
                    shelf.render(signing.and_then(|it| Pen::new(it).ok()).as_ref(), &blob_url);
                }
            }
            drafts.finish::<Infallible>()
        };
        self.write(make).await.map(drop)
    }
}
