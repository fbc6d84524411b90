//! Erases a user everywhere. Only a ban stays, with the id that it holds for.

use graff_messaging::saga::{Saga, Step};
use graff_messaging::{Context, Failure, Handle, Work};

use super::{AT_ONCE, Chores};
use crate::messages::{Disconnect, Erase, Forget, Unwrite};
use crate::moderation::close_reviews;
use crate::problem::Outcome;
use crate::store::{
    AuditEntry, Comment, Device, Discussion, Follow, Mailbox, Memo, Notification, Report, State,
    Store, User,
};
use crate::time::Time;

pub fn saga() -> Saga<String> {
    Saga::new("erase a user", |Erase { id }| id, |_| ())
        .step(Step::send(
            "follows and devices",
            |id: &String| Disconnect { id: id.clone() },
            |_, ()| (),
        ))
        .step(Step::send("texts", |id: &String| Unwrite { id: id.clone() }, |_, ()| ()))
        .step(Step::send("account", |id: &String| Forget { id: id.clone() }, |_, ()| ()))
}

/// Each of these does a part, and returns whether there may be more.
impl Chores {
    async fn disconnect(&self, user: &String) -> Outcome<bool> {
        let mut session = self.0.store.write().await?;
        let more = session.clear(Device::BY_USER.of(user, AT_ONCE)).await?
            | session.clear(Follow::BY_USER.of(user, AT_ONCE)).await?
            | session.clear(Report::BY_USER.of(user, AT_ONCE)).await?
            | session.clear(Notification::BY_USER.of(user, AT_ONCE)).await?;
        Ok(session.commit().await.map(|()| more)?)
    }

    async fn unwrite(&self, user: &String, context: Context) -> Outcome<bool> {
        let mut change = self.0.change(context).await?;
        let discussions: Vec<_> = change
            .session()?
            .scan(Discussion::BY_AUTHOR.of(user, AT_ONCE))
            .await?
            .iter()
            .map(|it| it.id)
            .collect();
        // Newest first, so that replies go before the comments that they would keep as tombstones.
        let comments: Vec<_> = change
            .session()?
            .scan(Comment::BY_AUTHOR.of(user, AT_ONCE).backwards(true))
            .await?
            .iter()
            .map(|it| it.id)
            .collect();
        let more = !discussions.is_empty() || !comments.is_empty();
        change.lock(discussions.clone(), comments.clone()).await?;
        for id in discussions {
            if change.discussions.contains_key(&id) {
                change.discussion(id).disown();
            }
        }
        let comments: Vec<_> =
            comments.into_iter().filter(|id| change.comments.contains_key(id)).collect();
        for id in &comments {
            change.set_state(*id, State::Deleted).await?;
        }
        close_reviews(change.session()?, comments).await?;
        change.commit().await.map(|()| more)
    }

    async fn forget(&self, user: &String, context: Context) -> Outcome<bool> {
        // What came while the steps before were at work.
        if self.unwrite(user, context).await? || self.disconnect(user).await? {
            return Ok(true);
        }
        let mut session = self.0.store.write().await?;
        let mut entries = session.scan(AuditEntry::BY_USER.of(user, AT_ONCE)).await?;
        if entries.is_empty() {
            entries = session.scan(AuditEntry::BY_MODERATOR.of(user, AT_ONCE)).await?;
        }
        for entry in &mut entries {
            entry.moderator_id.take_if(|id| id == user);
            if entry.user_id.take_if(|id| id == user).is_some() {
                entry.note.clear();
            }
        }
        session.update(&entries).await?;
        if let Some(found) =
            session.lock_one::<User>(user.clone()).await?.filter(|_| entries.is_empty())
        {
            match found.banned_until.filter(|until| *until > Time::now()) {
                Some(until) => {
                    session
                        .update(&[User {
                            id: found.id,
                            banned_until: Some(until),
                            ..User::default()
                        }])
                        .await?
                }
                None => session.remove(&[found]).await?,
            }
            session.add(&[Memo::new(&Memo::erased(user), "")]).await?;
            session.remove(&[Mailbox { id: user.clone(), number: 0 }]).await?;
        }
        Ok(session.commit().await.map(|()| !entries.is_empty())?)
    }
}

impl Handle<Disconnect, Store> for Chores {
    async fn handle(
        &self,
        work: &mut Work<Store>,
        Disconnect { id }: Disconnect,
    ) -> Result<(), Failure> {
        self.in_parts(work, |_| self.disconnect(&id)).await
    }
}

impl Handle<Unwrite, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Unwrite { id }: Unwrite) -> Result<(), Failure> {
        self.in_parts(work, |context| self.unwrite(&id, context)).await
    }
}

impl Handle<Forget, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, Forget { id }: Forget) -> Result<(), Failure> {
        self.in_parts(work, |context| self.forget(&id, context)).await
    }
}
