//! Puts one chunk of an import into a live site, and takes it out again. What the site has already stays as it is.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Line, MAX_CHUNK};
use crate::change::Change;
use crate::login::is_user_id;
use crate::problem::{Outcome, Problem};
use crate::store::*;
use crate::time::Time;

pub struct Applied {
    /// Comments.
    pub added: i64,
    pub known: i64,
    /// What [`Change::undo`] takes.
    pub receipt: Vec<u8>,
}

/// The ids of what was new.
#[derive(Default, Serialize, Deserialize)]
struct Added {
    users: Vec<String>,
    discussions: Vec<Uuid>,
    comments: Vec<Uuid>,
    follows: Vec<Uuid>,
    devices: Vec<Uuid>,
    notifications: Vec<Uuid>,
    reviews: Vec<Uuid>,
    reports: Vec<Uuid>,
    audit: Vec<Uuid>,
}

#[derive(Default)]
struct Records {
    memos: Vec<Memo>,
    users: Vec<User>,
    guests: BTreeMap<String, User>,
    discussions: Vec<Discussion>,
    comments: Vec<Comment>,
    follows: Vec<Follow>,
    mailboxes: Vec<Mailbox>,
    notifications: Vec<Notification>,
    devices: Vec<Device>,
    reviews: Vec<Review>,
    reports: Vec<Report>,
    audit: Vec<AuditEntry>,
}

impl Records {
    fn unpack(chunk: &[u8]) -> Outcome<Self> {
        let mut all = Self::default();
        let text = std::io::read_to_string(GzDecoder::new(chunk).take(MAX_CHUNK as u64 + 1))
            .map_err(|error| Problem::invalid("chunk", error))?;
        if text.len() > MAX_CHUNK {
            return Err(Problem::invalid("chunk", format!("it may have {} MiB", MAX_CHUNK >> 20)));
        }
        for line in text.lines() {
            match serde_json::from_str(line).map_err(|error| Problem::invalid("chunk", error))? {
                Line::User(it) | Line::Guest(it) if !is_user_id(&it.id) => {
                    return Err(Problem::invalid("user", "an id must have 1 to 255 bytes"));
                }
                Line::Memo(it) if [Memo::PUSH_KEY, Memo::SALT].contains(&&*it.id) => {
                    all.memos.push(it)
                }
                Line::User(it) => all.users.push(it),
                Line::Guest(it) => _ = all.guests.entry(it.id.clone()).or_insert(it),
                Line::Discussion(it) => all.discussions.push(it),
                Line::Comment(it) => all.comments.push(it),
                Line::Follow(it) => all.follows.push(it),
                Line::Mailbox(it) => all.mailboxes.push(it),
                Line::Notification(it) => all.notifications.push(it),
                Line::Device(it) => all.devices.push(it),
                Line::Review(it) => all.reviews.push(it),
                Line::Report(it) => all.reports.push(it),
                Line::AuditEntry(it) => all.audit.push(it),
                Line::Memo(_) | Line::GraffComments { .. } | Line::End { .. } => {}
            }
        }
        Ok(all)
    }

    /// Those who were erased here, and have not come back.
    async fn leave_out_erased(&mut self, session: &mut Session) -> Result<(), Error> {
        let authors = self
            .comments
            .iter()
            .flat_map(|it| &it.author_id)
            .chain(self.discussions.iter().flat_map(|it| &it.author_id));
        let named: HashSet<_> = (authors
            .chain(self.users.iter().map(|it| &it.id))
            .chain(self.mailboxes.iter().map(|it| &it.id)))
        .chain(self.follows.iter().map(|it| &it.user_id))
        .chain(self.devices.iter().map(|it| &it.user_id))
        .chain(self.notifications.iter().map(|it| &it.user_id))
        .chain(self.reports.iter().map(|it| &it.user_id))
        .collect();
        let mut marks: BTreeMap<_, _> =
            named.into_iter().map(|id| (Memo::erased(id), id.clone())).collect();
        let found = session.get::<Memo>(marks.keys().cloned().collect()).await?;
        let mut erased: HashSet<_> = found.keys().filter_map(|mark| marks.remove(mark)).collect();
        let users = session.get::<User>(erased.iter().cloned().collect()).await?;
        erased.retain(|id| users.get(id).is_none_or(|user| user.name.is_empty()));
        self.users.retain(|it| !erased.contains(&it.id));
        self.mailboxes.retain(|it| !erased.contains(&it.id));
        self.follows.retain(|it| !erased.contains(&it.user_id));
        self.devices.retain(|it| !erased.contains(&it.user_id));
        self.notifications.retain(|it| !erased.contains(&it.user_id));
        self.reports.retain(|it| !erased.contains(&it.user_id));
        let is_theirs =
            |author: &Option<String>| author.as_ref().is_some_and(|id| erased.contains(id));
        self.discussions
            .iter_mut()
            .filter(|it| is_theirs(&it.author_id))
            .for_each(Discussion::disown);
        for it in self.comments.iter_mut().filter(|it| is_theirs(&it.author_id)) {
            (it.state, it.content, it.author_id, it.listed_under) =
                (State::Deleted, String::new(), None, None);
        }
        Ok(())
    }
}

/// Gives the ids of those that were new.
async fn add_new<R: Record>(
    session: &mut Session,
    mut records: Vec<R>,
) -> Result<Vec<R::Id>, Error> {
    let known = session.get::<R>(records.iter().map(|it| it.id().clone()).collect()).await?;
    records.retain(|it| !known.contains_key(it.id()));
    session.add(&records).await?;
    Ok(records.iter().map(|it| it.id().clone()).collect())
}

async fn remove<R: Record>(session: &mut Session, ids: Vec<R::Id>) -> Result<(), Error> {
    let found: Vec<R> = session.get(ids).await?.into_values().collect();
    session.remove(&found).await
}

impl Change<'_> {
    /// `began` is when the import did.
    pub async fn apply(&mut self, chunk: &[u8], began: Time) -> Outcome<Applied> {
        let mut all = Records::unpack(chunk)?;
        all.leave_out_erased(self.session()?).await?;
        // Later comments take their dates from these, so one in the future would misdate them all.
        all.discussions.iter_mut().for_each(|it| it.changed = it.changed.min(began));
        all.comments.iter_mut().for_each(|it| it.changed = it.changed.min(began));
        let mut added = Added {
            discussions: add_new(self.session()?, all.discussions).await?,
            ..Added::default()
        };
        let discussions = all
            .comments
            .iter()
            .map(|it| it.discussion_id)
            .chain(all.follows.iter().map(|it| it.discussion_id));
        let comments = all.comments.iter().flat_map(|it| it.parent_id.into_iter().chain([it.id]));
        self.lock(discussions.collect(), comments.collect()).await?;
        let count = all.comments.len();
        for comment in all.comments {
            if !self.comments.contains_key(&comment.id) {
                all.users.extend(comment.author_id.as_ref().and_then(|id| all.guests.remove(id)));
                added.comments.push(comment.id);
                self.adopt(comment).await?;
            }
        }
        // A moderator may have decided since an earlier run.
        let new: HashSet<_> =
            added.comments.iter().filter(|id| self.comments[id].state != State::Deleted).collect();
        all.reviews.retain(|it| new.contains(&it.id));
        all.reports.retain(|it| new.contains(&it.comment_id));
        all.follows.retain(|it| self.discussions.contains_key(&it.discussion_id));
        self.news.discussions.extend(&added.discussions);
        let session = self.session()?;
        added.users = add_new(session, all.users).await?;
        added.follows = add_new(session, all.follows).await?;
        added.devices = add_new(session, all.devices).await?;
        added.notifications = add_new(session, all.notifications).await?;
        added.reviews = add_new(session, all.reviews).await?;
        added.reports = add_new(session, all.reports).await?;
        added.audit = add_new(session, all.audit).await?;
        session.add(&all.mailboxes).await?;
        let known =
            session.lock::<Mailbox>(all.mailboxes.iter().map(|it| it.id.clone()).collect()).await?;
        all.mailboxes.retain(|it| known.get(&it.id).is_some_and(|known| known.number < it.number));
        session.update(&all.mailboxes).await?;
        // A site that is in use keeps its own keys, which its devices and ids depend on.
        if !all.memos.is_empty() && session.memo(Memo::USED).await?.is_none() {
            session.remove(&all.memos).await?;
        }
        session.add(&all.memos).await?;
        let receipt = serde_json::to_vec(&added).expect("it has string keys");
        Ok(Applied {
            added: added.comments.len() as i64,
            known: (count - added.comments.len()) as i64,
            receipt,
        })
    }

    async fn adopt(&mut self, comment: Comment) -> Outcome<()> {
        let Comment {
            id,
            discussion_id,
            parent_id,
            listed_under,
            state,
            creation_date,
            changed,
            ..
        } = comment;
        let has_parent = parent_id.is_none_or(|id| {
            self.comments.get(&id).is_some_and(|it| it.discussion_id == discussion_id)
        });
        if !has_parent || !self.discussions.contains_key(&discussion_id) {
            return Err(Problem::invalid(
                &format!("comment {id}"),
                "its discussion or its parent is missing",
            ));
        }
        self.insert(comment)?;
        let discussion = self.discussion(discussion_id);
        discussion.changed = discussion.changed.max(changed);
        if state == State::Visible {
            discussion.last_update_date = discussion.last_update_date.max(creation_date);
        }
        if listed_under.is_some() || state == State::Visible { self.list(id).await } else { Ok(()) }
    }

    /// A comment that a user has replied to meanwhile stays, with what it needs.
    pub async fn undo(&mut self, receipt: &[u8], began: Time) -> Outcome<()> {
        let added: Added = serde_json::from_slice(receipt).map_err(|_| Error::Damaged("chunk"))?;
        self.lock(added.discussions.clone(), added.comments.clone()).await?;
        // A reply that is held is in no count.
        let (mut gone, mut answered) = (Vec::new(), HashSet::new());
        for id in self.discussions.keys().copied().collect::<Vec<_>>() {
            let since = self
                .session()?
                .scan(Comment::CHANGES.of(&id, i32::MAX as usize).after(Some(&began)))
                .await?;
            answered.extend(since.into_iter().filter_map(|it| it.parent_id));
        }
        for id in added.comments.into_iter().rev() {
            if self.comments.get(&id).is_some_and(|it| it.reply_count == 0)
                && !answered.contains(&id)
            {
                gone.push(self.take_out(id).await?);
            }
        }
        let (session, mut empty, mut silent) = (self.session()?, HashSet::new(), Vec::new());
        session.remove(&gone).await?;
        remove::<Follow>(session, added.follows).await?;
        remove::<Device>(session, added.devices).await?;
        remove::<Notification>(session, added.notifications).await?;
        remove::<Review>(session, added.reviews).await?;
        remove::<Report>(session, added.reports).await?;
        remove::<AuditEntry>(session, added.audit).await?;
        for id in added.discussions {
            if session.scan(Comment::CHANGES.of(&id, 1)).await?.is_empty() {
                while session.clear(Follow::BY_DISCUSSION.of(&id, 1024)).await? {}
                empty.insert(id);
            }
        }
        remove::<Discussion>(session, empty.iter().copied().collect()).await?;
        for id in added.users {
            if session.scan(Comment::BY_AUTHOR.of(&id, 1)).await?.is_empty() {
                silent.push(id);
            }
        }
        remove::<Mailbox>(session, silent.clone()).await?;
        remove::<User>(session, silent).await?;
        self.discussions.retain(|id, _| !empty.contains(id));
        self.news.discussions.extend(empty);
        Ok(())
    }
}
