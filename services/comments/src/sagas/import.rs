//! An import: its chunks are stored first, and applied only once all have come. If that fails, it is undone.

use std::time::Duration;

use graff_messaging::saga::{Saga, Step};
use graff_messaging::{Context, Failure, Handle, Work};
use graff_runtime::fingerprint::random_hex;
use uuid::Uuid;

use super::Chores;
use crate::Site;
use crate::admin::{Begun, Word};
use crate::change::retrying;
use crate::messages::{Apply, Finish, Receive, RunImport, Undo};
use crate::problem::{Outcome, Problem};
use crate::store::{Chunk, Error, Import, Memo, Session, Stage, Store, derived_id};
use crate::time::Time;

/// An import whose sender is silent for so long is given up.
const SILENCE: Duration = Duration::from_mins(5);
/// So is one with a chunk that fails so often while the store is up.
const FAILURES: i64 = 5;

pub fn saga() -> Saga<Uuid> {
    Saga::new("import", |RunImport { id }| id, |_| ())
        .step(Step::send("receive", |&id| Receive { id }, |_, ()| ()).undone_by(|&id| Undo { id }))
        .step(Step::send("apply", |&id| Apply { id }, |_, ()| ()))
        .step(Step::send("finish", |&id| Finish { id }, |_, ()| ()))
}

fn chunk_id(import: Uuid, number: i64) -> Uuid {
    derived_id(&[import.as_bytes(), &number.to_be_bytes()])
}

async fn lock(session: &mut Session, id: Uuid) -> Outcome<Import> {
    session.lock_one(id).await?.ok_or_else(|| Problem::missing("import"))
}

impl Import {
    fn give_up(&mut self, cause: &str) {
        if matches!(self.stage, Stage::Receiving | Stage::Applying) {
            (self.stage, self.cause) = (Stage::Undoing, cause.into());
        }
    }
}

impl Site {
    pub(crate) async fn begin_import(&self) -> Outcome<Begun> {
        let (id, salt) = (Uuid::now_v7(), self.store.memo_or(Memo::SALT, || random_hex(16)).await?);
        let mut change = self.change(Context::flow("import")).await?;
        change
            .session()?
            .add(&[Import {
                id,
                creation_date: Time::now(),
                last_update_date: Time::now(),
                ..Import::default()
            }])
            .await?;
        change.work.send(&RunImport { id })?;
        change.commit().await.map(|()| Begun { id, salt })
    }

    /// In the order of their numbers, from 0.
    pub(crate) async fn stage_chunk(&self, id: Uuid, number: i64, body: &[u8]) -> Outcome<()> {
        let mut session = self.store.write().await?;
        let import = lock(&mut session, id).await?;
        if import.stage != Stage::Receiving || number > import.chunks {
            return Err(Problem::forbidden(format!(
                "the import takes no chunk {number}. {}",
                import.cause
            )));
        }
        session
            .add(&[Chunk { id: chunk_id(id, number), import_id: id, number, body: body.into() }])
            .await?;
        session
            .update(&[Import {
                chunks: import.chunks.max(number + 1),
                last_update_date: Time::now(),
                ..import
            }])
            .await?;
        Ok(session.commit().await?)
    }

    pub(crate) async fn steer_import(&self, id: Uuid, word: &Word) -> Outcome<Import> {
        match word {
            Word::Ask => {
                self.store.read().await?.one(id).await?.ok_or_else(|| Problem::missing("import"))
            }
            Word::Abort(cause) => self.edit_import(id, |it| it.give_up(cause)).await,
            Word::Apply => {
                self.edit_import(id, |it| {
                    it.stage = if it.stage == Stage::Receiving { Stage::Applying } else { it.stage }
                })
                .await
            }
        }
    }

    async fn edit_import(&self, id: Uuid, edit: impl FnOnce(&mut Import)) -> Outcome<Import> {
        let mut session = self.store.write().await?;
        let mut import = lock(&mut session, id).await?;
        edit(&mut import);
        session.update(std::slice::from_ref(&import)).await?;
        Ok(session.commit().await.map(|()| import)?)
    }

    /// Applies the next chunk, or undoes the last, if the import is at `stage`. Returns whether there was one.
    async fn turn_chunk(&self, id: Uuid, stage: Stage, context: Context) -> Outcome<bool> {
        let mut change = self.change(context).await?;
        let mut import = lock(change.session()?, id).await?;
        let number = import.applied - i64::from(stage == Stage::Undoing);
        if import.stage != stage || !(0..import.chunks).contains(&number) {
            return Ok(false);
        }
        let mut chunk: Chunk =
            change.session()?.one(chunk_id(id, number)).await?.ok_or(Error::Damaged("chunk"))?;
        if stage == Stage::Undoing {
            change.undo(&chunk.body, import.creation_date).await?;
            import.applied -= 1;
        } else {
            let applied = change.apply(&chunk.body, import.creation_date).await?;
            (import.added, import.known) =
                (import.added + applied.added, import.known + applied.known);
            (import.applied, import.failures, chunk.body) = (number + 1, 0, applied.receipt);
            change.session()?.update(&[chunk]).await?;
        }
        change.session()?.update(&[import]).await?;
        change.commit().await.map(|()| true)
    }

    /// Drops some chunks, and with the last gives the import its `end`. Returns whether there may be more.
    async fn close_import(&self, id: Uuid, end: Stage) -> Outcome<bool> {
        let mut session = self.store.write().await?;
        let import = lock(&mut session, id).await?;
        let more = session.clear(Chunk::BY_IMPORT.of(&id, 16)).await?;
        if !more && end == Stage::Done {
            session.add(&[Memo::new(Memo::USED, "")]).await?;
        }
        session
            .update(&[Import { stage: if more { import.stage } else { end }, ..import }])
            .await?;
        Ok(session.commit().await.map(|()| more)?)
    }
}

impl Handle<Receive, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Receive { id }: Receive) -> Result<(), Failure> {
        let mut import = lock(work.transaction()?, id).await?;
        if import.stage == Stage::Receiving {
            if import.last_update_date > Time::ago(SILENCE) {
                return Err(Failure::Later(Duration::from_millis(100)));
            }
            import.give_up("its sender fell silent");
            work.transaction()?.update(&[import]).await?;
        }
        Ok(())
    }
}

impl Handle<Apply, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Apply { id }: Apply) -> Result<(), Failure> {
        let part = |context: Context| async move {
            let problem =
                match retrying(|| self.0.turn_chunk(id, Stage::Applying, context.clone())).await {
                    Ok(more) => return Ok(more),
                    Err(problem) => problem,
                };
            let count = |it: &mut Import| {
                it.failures += 1;
                if it.failures >= FAILURES || !problem.is_outage() {
                    it.give_up(&problem.detail);
                }
            };
            let _the_store_is_down = self.0.edit_import(id, count).await;
            tokio::time::sleep(Duration::from_secs(problem.is_outage().into())).await;
            Ok(true)
        };
        self.in_parts(work, part).await?;
        match lock(work.transaction()?, id).await? {
            import @ Import { stage: Stage::Applying, .. } => Ok(work
                .transaction()?
                .update(&[Import { stage: Stage::Finishing, ..import }])
                .await?),
            import => Err(Failure::Refused(import.cause)),
        }
    }
}

impl Handle<Finish, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Finish { id }: Finish) -> Result<(), Failure> {
        self.in_parts(work, |_| self.0.close_import(id, Stage::Done)).await
    }
}

impl Handle<Undo, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Undo { id }: Undo) -> Result<(), Failure> {
        let part = |context| async move {
            Ok(self.0.turn_chunk(id, Stage::Undoing, context).await?
                || self.0.close_import(id, Stage::Undone).await?)
        };
        self.in_parts(work, part).await
    }
}
