//! Deletes a discussion that is too large for one transaction. Readers and writers have lost sight of it already.

use graff_messaging::saga::{Saga, Step};
use graff_messaging::{Failure, Handle, Work};
use uuid::Uuid;

use super::Chores;
use crate::messages::{DeleteDiscussion, DropDiscussion, Empty};
use crate::moderation::close_reviews;
use crate::store::{Comment, Discussion, Error, Follow, Session, Store};

/// Comments that one transaction deletes.
const AT_ONCE: usize = 512;

pub fn saga() -> Saga<Uuid> {
    Saga::new("delete a discussion", |DeleteDiscussion { id }| id, |_| ())
        .step(Step::send("comments and follows", |&id| Empty { id }, |_, ()| ()))
        .step(Step::send("discussion", |&id| DropDiscussion { id }, |_, ()| ()))
}

/// Deletes some of what belongs to a locked discussion. Returns whether there may be more.
pub async fn delete_some(session: &mut Session, id: Uuid) -> Result<bool, Error> {
    let comments = session.scan(Comment::CHANGES.of(&id, AT_ONCE)).await?;
    close_reviews(session, comments.iter().map(|it| it.id).collect()).await?;
    session.remove(&comments).await?;
    Ok(session.clear(Follow::BY_DISCUSSION.of(&id, AT_ONCE)).await? || comments.len() == AT_ONCE)
}

impl Handle<Empty, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Empty { id }: Empty) -> Result<(), Failure> {
        let part = |_| async move {
            let mut session = self.0.store.write().await?;
            let more = session.lock_one::<Discussion>(id).await?.is_some_and(|it| it.deleting)
                && delete_some(&mut session, id).await?;
            Ok(session.commit().await.map(|()| more)?)
        };
        self.in_parts(work, part).await
    }
}

impl Handle<DropDiscussion, Store> for Chores {
    async fn handle(
        &self,
        work: &mut Work<Store>,
        DropDiscussion { id }: DropDiscussion,
    ) -> Result<(), Failure> {
        let session = work.transaction()?;
        let found = session.lock_one::<Discussion>(id).await?.filter(|it| it.deleting);
        Ok(session.remove(found.as_slice()).await?)
    }
}
