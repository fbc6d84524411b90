//! The historical copy: ranges of ids in parallel, each resumed from its last batch.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::session::{ReadTime, Session};
use crate::Fault;
use crate::mapping::{Layout, Stage, Table};
use crate::report::{Phase, Progress};
use crate::source::Pages;
use crate::target::Target;
use crate::target::records::Range;

/// In documents. The end of the largest is found well within a call's time limit.
const SMALLEST_RANGE: u64 = 5000;
const LARGEST_RANGE: u64 = 5_000_000;

impl Session {
    pub async fn copy(self: &Arc<Self>, parallel: usize, time: ReadTime) -> Result<(), Fault> {
        let due: Vec<_> =
            self.tables.values().filter(|it| it.layout().table.stage != Stage::Followed).collect();
        if due.is_empty() {
            return Ok(());
        }
        self.worker.enter(Phase::Copying);
        let (mut ranges, mut progress) = (Vec::new(), Progress::default());
        for followed in &due {
            let (table, mut leader) = (followed.layout().table.clone(), self.leader.lock().await);
            let documents = self.source.estimate(&table.collection).await?;
            if table.stage == Stage::Idle {
                let parts = (documents / SMALLEST_RANGE)
                    .min(4 * parallel as u64)
                    .max(documents / LARGEST_RANGE);
                let mut bounds = vec![None];
                while (bounds.len() as u64) < parts
                    && let Some(id) = self
                        .source
                        .id_past(
                            &table.collection,
                            bounds[bounds.len() - 1].as_ref(),
                            documents / parts,
                        )
                        .await?
                {
                    bounds.push(Some(id));
                    leader.run("DO 0").await?;
                }
                bounds.push(None);
                let pages = |pair: &[_]| Pages {
                    from: Option::clone(&pair[0]),
                    before: pair[1].clone(),
                    ..Pages::of(&table.collection)
                };
                let fresh: Vec<_> = (0..)
                    .zip(bounds.windows(2))
                    .map(|(part, pair)| Range { part, pages: pages(pair), copied: 0 })
                    .collect();
                self.set_stage(&mut leader, &table.collection, Stage::Copying, &fresh).await?;
            }
            ranges.extend(leader.ranges(&table).await?);
            progress.documents += documents;
        }
        self.leader.lock().await.allow_idle(false).await?;
        progress.copied = ranges.iter().map(|range| range.copied).sum();
        ranges.retain(|range| !range.pages.done);
        ranges.reverse();
        self.worker.report.lock().copy = Some(progress);

        let (count, ranges, began) = (
            parallel.min(ranges.len()),
            Arc::new(Mutex::new(ranges)),
            (Instant::now(), progress.copied),
        );
        let mut copiers: JoinSet<_> =
            (0..count).map(|_| self.clone().copy_ranges(ranges.clone(), time, began)).collect();
        loop {
            match tokio::time::timeout(Duration::from_secs(2), copiers.join_next()).await {
                Ok(None) => break,
                Ok(Some(ended)) => {
                    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))?
                }
                // The lock lasts only while its connection is in use.
                Err(_) => self.leader.lock().await.run("DO 0").await?,
            }
        }
        for followed in due {
            self.set_stage(
                &mut *self.leader.lock().await,
                &followed.layout().table.collection,
                Stage::Followed,
                &[],
            )
            .await?;
        }
        Ok(())
    }

    async fn set_stage(
        &self,
        leader: &mut Target,
        collection: &str,
        stage: Stage,
        ranges: &[Range],
    ) -> Result<(), Fault> {
        let layout = self.tables[collection].layout();
        let table = Table { stage, ..layout.table.clone() };
        leader.save_table(self.epoch, &table, Some(ranges)).await?;
        *self.tables[collection].layout.write() = Layout::new(table, layout.rules.clone()).into();
        Ok(())
    }

    async fn copy_ranges(
        self: Arc<Self>,
        ranges: Arc<Mutex<Vec<Range>>>,
        time: ReadTime,
        (began, before): (Instant, u64),
    ) -> Result<(), Fault> {
        let mut target = Target::open_for_writing(&self.worker.secrets.target).await?;
        // MySQL escapes every parameter for its logs, and bytes far faster than characters. Columns still check their text.
        target.run("SET SESSION character_set_client = 'binary'").await?;
        loop {
            let Some(mut range) = ranges.lock().pop() else { return Ok(()) };
            let followed = &self.tables[&range.pages.collection];
            while !range.pages.done {
                let mut documents =
                    self.source.page(&mut range.pages, self.allowance().await, time).await?;
                let mut layout = followed.layout();
                let (documents, mut rows) = layout.readable_rows(&mut documents);
                if rows.iter().any(|row| row.wants_column) {
                    self.grow(&mut *self.leader.lock().await, followed, documents).await?;
                    layout = followed.layout();
                    rows = layout.rows(documents);
                }
                range.copied += rows.len() as u64;
                target.begin(self.epoch).await?;
                let overflows = self.write(&mut target, &layout, documents, &rows).await?;
                target.save_range(&layout.table.name, &range).await?;
                target.commit().await?;
                followed.drifted.fetch_or(overflows, Relaxed);

                self.worker.metrics.copied.inc_by(rows.len() as u64);
                if let Some(progress) = &mut self.worker.report.lock().copy {
                    progress.copied += rows.len() as u64;
                    let pace =
                        began.elapsed().as_secs_f64() / (progress.copied - before).max(1) as f64;
                    progress.seconds_left = Some(
                        (pace * progress.documents.saturating_sub(progress.copied) as f64).ceil()
                            as u64,
                    );
                }
            }
        }
    }
}
