//! Stores a notification for each user whom a new comment concerns, and has it sent to their devices.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use graff_messaging::{Context, Failure, Handle, ObserveAll, Work};
use uuid::Uuid;

use crate::Site;
use crate::messages::{Deliver, NotifyMore, Published};
use crate::peers::News;
use crate::store::{Comment, Device, Follow, Mailbox, Notification, Occasion, State, Store, User};
use crate::time::Time;

/// Followers who are told of a comment in one transaction.
const AT_ONCE: usize = 256;

pub struct Notifier(pub Arc<Site>);

/// A comment, its flow, and the follower past whom to go on. That is empty at first.
type Job = (Context, Uuid, String);

impl ObserveAll<Published, Store> for Notifier {
    async fn observe_all(
        &self,
        work: &mut Work<Store>,
        mut events: Vec<(Context, Published)>,
    ) -> Result<(), Failure> {
        events.sort_by_key(|(_, it)| it.time);
        self.notify(
            work,
            events.into_iter().map(|(context, it)| (context, it.id, String::new())).collect(),
        )
        .await
    }
}

impl Handle<NotifyMore, Store> for Notifier {
    async fn handle(
        &self,
        work: &mut Work<Store>,
        NotifyMore { id, after }: NotifyMore,
    ) -> Result<(), Failure> {
        self.notify(work, vec![(work.context().clone(), id, after)]).await
    }
}

impl Notifier {
    async fn notify(&self, work: &mut Work<Store>, jobs: Vec<Job>) -> Result<(), Failure> {
        let session = work.transaction()?;
        let comments = session.get::<Comment>(jobs.iter().map(|job| job.1).collect()).await?;
        let parents = session
            .get::<Comment>(comments.values().filter_map(|it| it.parent_id).collect())
            .await?;
        let users = session
            .get::<User>(parents.values().filter_map(|it| it.author_id.clone()).collect())
            .await?;
        let (mut followers, mut letters) = (BTreeMap::new(), Vec::new());
        for (context, id, after) in &jobs {
            // One that is held again may yet be approved, and its notifications show only then.
            let Some(comment) = comments.get(id).filter(|it| it.state != State::Deleted) else {
                continue;
            };
            let follows: &Vec<Follow> = match followers.entry((comment.discussion_id, after)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(
                    work.transaction()?
                        .scan(
                            Follow::BY_DISCUSSION
                                .of(&comment.discussion_id, AT_ONCE)
                                .after(Some(after)),
                        )
                        .await?,
                ),
            };
            let replied =
                comment.parent_id.and_then(|id| users.get(parents.get(&id)?.author_id.as_ref()?));
            let replied = replied.filter(|user| !user.mutes_replies).map(|user| &user.id);
            let others = follows
                .iter()
                .filter(|it| Some(&it.user_id) != replied && it.creation_date < comment.changed);
            let all = replied
                .filter(|_| after.is_empty())
                .map(|user| (user, Occasion::Reply))
                .into_iter();
            let all = all.chain(others.map(|it| (&it.user_id, Occasion::Comment)));
            letters.extend(all.filter(|(user, _)| comment.author_id.as_ref() != Some(user)).map(
                |(user, occasion)| {
                    let (user_id, creation_date) = (user.clone(), Time::now());
                    (
                        context,
                        Notification {
                            id: Uuid::now_v7(),
                            user_id,
                            number: 0,
                            occasion,
                            comment_id: *id,
                            creation_date,
                        },
                    )
                },
            ));
            if let Some(last) = follows.get(AT_ONCE - 1) {
                work.within(context.clone())
                    .send(&NotifyMore { id: *id, after: last.user_id.clone() })?;
            }
        }
        if letters.is_empty() { Ok(()) } else { self.deliver(work, letters).await }
    }

    async fn deliver(
        &self,
        work: &mut Work<Store>,
        letters: Vec<(&Context, Notification)>,
    ) -> Result<(), Failure> {
        let mut users: Vec<_> = letters.iter().map(|(_, it)| it.user_id.clone()).collect();
        users.sort_unstable();
        users.dedup();
        let (session, (contexts, mut letters)) =
            (work.transaction()?, letters.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
        // Adding one that exists would take a shared lock in MySQL, which two notifiers can't both raise.
        let known = session.get::<Mailbox>(users.clone()).await?;
        let new = users
            .iter()
            .filter(|id| !known.contains_key(*id))
            .map(|id| Mailbox { id: id.clone(), number: 0 });
        session.add(&new.collect::<Vec<_>>()).await?;
        let mut mailboxes = session.lock::<Mailbox>(users.clone()).await?;
        for letter in &mut letters {
            let mailbox =
                mailboxes.get_mut(&letter.user_id).ok_or(crate::store::Error::Conflict)?;
            mailbox.number += 1;
            letter.number = mailbox.number;
        }
        session.add(&letters).await?;
        session.update(&mailboxes.into_values().collect::<Vec<_>>()).await?;
        let mut devices = BTreeMap::<_, Vec<_>>::new();
        for device in session.get_by(Device::BY_USER, &users).await? {
            devices.entry(device.user_id).or_default().push(device.id);
        }
        let mut comments: Vec<_> = letters.iter().map(|it| it.comment_id).zip(&contexts).collect();
        comments.dedup_by_key(|(id, _)| *id);
        // Before the commit, since a stream may read them at once.
        let causes = comments
            .into_iter()
            .filter_map(|(id, it)| self.0.listeners.causes.note(id, it))
            .collect();
        for (context, letter) in contexts.into_iter().zip(&letters) {
            for device in devices.get(&letter.user_id).into_iter().flatten() {
                work.within(context.clone()).send(&Deliver { id: letter.id, device: *device })?;
            }
        }
        let (site, count) = (self.0.clone(), letters.len() as u64);
        work.afterwards(move || {
            site.metrics.notifications.inc_by(count);
            tokio::spawn(async move {
                site.announce(News { notified: users, causes, ..News::default() }).await
            });
        });
        Ok(())
    }
}
