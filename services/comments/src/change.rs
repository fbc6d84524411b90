//! One transaction on a site's discussions, which keeps their lists, counts and dates right.

use std::collections::{BTreeMap, BTreeSet};

use graff_messaging::{Context, Work};
use uuid::Uuid;

use crate::Site;
use crate::login::Caller;
use crate::messages::Published;
use crate::peers::News;
use crate::problem::{Outcome, Problem};
use crate::store::{ById, Comment, Discussion, Error, Session, State, Store, User};
use crate::time::Time;

/// Of replies to replies.
pub const MAX_DEPTH: i64 = 10_000;
const ATTEMPTS: u32 = 4;
const DAY: i64 = 86_400_000_000;

/// Dropping it undoes all.
pub struct Change<'a> {
    pub site: &'a Site,
    pub work: Work<Store>,
    /// Those that it has locked, and some of their comments.
    pub discussions: ById<Discussion>,
    pub comments: ById<Comment>,
    pub users: ById<User>,
    pub news: News,
    new: Vec<Uuid>,
    edited: BTreeSet<Uuid>,
    touched: BTreeSet<Uuid>,
}

impl Site {
    pub(crate) async fn change(&self, context: Context) -> Outcome<Change<'_>> {
        Ok(Change {
            site: self,
            work: self.gateway.begin(context).await?,
            discussions: BTreeMap::new(),
            comments: BTreeMap::new(),
            users: BTreeMap::new(),
            news: News::default(),
            new: Vec::new(),
            edited: BTreeSet::new(),
            touched: BTreeSet::new(),
        })
    }

    /// Does a request's work on the store, unless too many wait for that.
    pub(crate) async fn attempt<T, F: Future<Output = Outcome<T>>>(
        &self,
        work: impl Fn() -> F,
    ) -> Outcome<T> {
        let _ticket = self.store.gate.admit()?;
        retrying(work).await
    }
}

pub async fn retrying<T, F: Future<Output = Outcome<T>>>(work: impl Fn() -> F) -> Outcome<T> {
    for _ in 1..ATTEMPTS {
        match Box::pin(work()).await {
            Err(problem) if problem.is_conflict => {}
            outcome => return outcome,
        }
    }
    Box::pin(work()).await
}

impl Change<'_> {
    pub fn session(&mut self) -> Outcome<&mut Session> {
        Ok(self.work.transaction()?)
    }

    /// Locks these discussions and those of these comments, and reads the comments. What is gone is left out.
    pub async fn lock(&mut self, mut discussions: Vec<Uuid>, comments: Vec<Uuid>) -> Outcome<()> {
        let is_alone = self.site.store.is_embedded();
        let session = self.work.transaction()?;
        let mut comments = session.get::<Comment>(comments).await?;
        discussions.extend(comments.values().map(|it| it.discussion_id));
        self.discussions = session.lock(discussions).await?;
        self.discussions.retain(|_, it| !it.deleting);
        if !is_alone {
            comments = session.get(comments.into_keys().collect()).await?;
        }
        comments.retain(|_, it| self.discussions.contains_key(&it.discussion_id));
        self.comments = comments;
        Ok(())
    }

    pub async fn lock_discussion(&mut self, id: Uuid) -> Outcome<Discussion> {
        self.lock(vec![id], Vec::new()).await?;
        self.discussions.get(&id).cloned().ok_or_else(|| Problem::missing("discussion"))
    }

    pub async fn lock_comment(&mut self, id: Uuid) -> Outcome<Comment> {
        self.lock(Vec::new(), vec![id]).await?;
        let is_there = |it: &&Comment| it.state != State::Deleted || it.listed_under.is_some();
        self.comments.get(&id).filter(is_there).cloned().ok_or_else(|| Problem::missing("comment"))
    }

    /// Makes each caller a user, under the name in their token. It comes after [`Self::lock`].
    pub async fn sign_in(&mut self, callers: &[&Caller]) -> Outcome<()> {
        let (session, today) = (self.work.transaction()?, Time::now().0 / DAY);
        let callers: BTreeMap<_, _> = callers.iter().map(|it| (&it.id, &it.name)).collect();
        self.users = session.get(callers.keys().map(|id| id.to_string()).collect()).await?;
        let is_current = |user: &User| {
            user.active_day == today
                && callers[&user.id].as_ref().is_none_or(|name| *name == user.name)
        };
        let stale: Vec<_> = callers
            .keys()
            .filter(|id| !self.users.get(**id).is_some_and(is_current))
            .map(|id| id.to_string())
            .collect();
        let blank = |id: &String| User { id: id.clone(), ..User::default() };
        session
            .add(
                &stale
                    .iter()
                    .filter(|id| !self.users.contains_key(*id))
                    .map(blank)
                    .collect::<Vec<_>>(),
            )
            .await?;
        let mut stale: Vec<User> = session.lock(stale).await?.into_values().collect();
        for user in &mut stale {
            let name = callers[&user.id]
                .clone()
                .or_else(|| Some(user.name.clone()).filter(|name| !name.is_empty()));
            let before = std::mem::replace(&mut user.name, name.unwrap_or("Anonymous".into()));
            self.news.everywhere |= !before.is_empty() && before != user.name;
            self.site
                .metrics
                .active_users
                .inc_by((std::mem::replace(&mut user.active_day, today) != today).into());
        }
        session.update(&stale).await?;
        self.users.extend(stale.into_iter().map(|user| (user.id.clone(), user)));
        self.news.writers.extend(callers.into_keys().cloned());
        Ok(())
    }

    /// Whether a caller who has signed in may put text before others.
    pub fn may_write(&self, caller: &Caller, discussion: Option<Uuid>) -> Outcome<()> {
        let banned = self
            .users
            .get(&caller.id)
            .and_then(|user| user.banned_until)
            .filter(|until| *until > Time::now());
        match (banned, discussion.and_then(|id| self.discussions.get(&id))) {
            (Some(until), _) => {
                Err(Problem::forbidden(format!("you are banned until {:.0}", until.timestamp())))
            }
            (_, Some(it)) if it.locked && !caller.is_moderator => {
                Err(Problem::forbidden("the discussion is locked"))
            }
            _ => Ok(()),
        }
    }

    /// One that it has locked, which will be stored.
    pub fn discussion(&mut self, id: Uuid) -> &mut Discussion {
        self.touched.insert(id);
        self.discussions.get_mut(&id).expect("it has been locked")
    }

    /// One that it has read, which will be stored.
    pub fn comment(&mut self, id: Uuid) -> &mut Comment {
        self.edited.insert(id);
        self.comments.get_mut(&id).expect("it has been read")
    }

    /// A time that is later than that of any earlier change in the discussion.
    pub fn tick(&mut self, discussion: Uuid) -> Time {
        let discussion = self.discussion(discussion);
        discussion.changed = Time::now().max(Time(discussion.changed.0 + 1));
        discussion.changed
    }

    /// Takes a comment that is in no list yet, below a parent that it has read.
    pub fn insert(&mut self, mut comment: Comment) -> Outcome<()> {
        comment.depth = comment.parent_id.map_or(0, |parent| self.comments[&parent].depth) + 1;
        if comment.depth > MAX_DEPTH {
            return Err(Problem::invalid("id", format!("replies may be nested {MAX_DEPTH} deep")));
        }
        self.discussion(comment.discussion_id).comment_count +=
            i64::from(comment.state == State::Visible);
        self.new.push(comment.id);
        self.comments.insert(comment.id, Comment { listed_under: None, reply_count: 0, ..comment });
        Ok(())
    }

    async fn parent(&mut self, id: Uuid) -> Outcome<Option<&mut Comment>> {
        let Some(parent) = self.comments[&id].parent_id else { return Ok(None) };
        if !self.comments.contains_key(&parent) {
            let found = self.session()?.one(parent).await?;
            self.comments.insert(parent, found.ok_or(Error::Damaged("reply without its parent"))?);
        }
        Ok(Some(self.comment(parent)))
    }

    /// Puts a comment into its list, and as tombstones those above it that are in none.
    pub async fn list(&mut self, mut id: Uuid) -> Outcome<()> {
        while self.comments[&id].listed_under.is_none() {
            let comment = self.comment(id);
            comment.listed_under = comment.parent_id.or(Some(comment.discussion_id));
            if let Some(parent) = self.parent(id).await? {
                (parent.reply_count, id) = (parent.reply_count + 1, parent.id);
            }
        }
        Ok(())
    }

    async fn unlist(&mut self, id: Uuid) -> Outcome<()> {
        if self.comment(id).listed_under.take().is_some()
            && let Some(parent) = self.parent(id).await?
        {
            parent.reply_count -= 1;
        }
        Ok(())
    }

    /// Once readers have seen a comment, it keeps its place until it is deleted without replies.
    pub async fn set_state(&mut self, id: Uuid, state: State) -> Outcome<()> {
        let Comment {
            discussion_id: discussion,
            parent_id: parent,
            depth,
            listed_under,
            reply_count,
            state: before,
            ..
        } = self.comments[&id];
        let time = self.tick(discussion);
        self.discussion(discussion).comment_count +=
            i64::from(state == State::Visible) - i64::from(before == State::Visible);
        let comment = self.comment(id);
        (comment.state, comment.changed) = (state, time);
        if state == State::Deleted {
            (comment.content, comment.author_id, comment.edit_date) = (String::new(), None, None);
            if reply_count == 0 {
                self.unlist(id).await?;
            }
        } else if state == State::Visible && listed_under.is_none() {
            let time =
                if self.new.last() == Some(&id) { self.comments[&id].creation_date } else { time };
            self.list(id).await?;
            self.discussion(discussion).last_update_date = time;
            self.parent(id)
                .await?
                .into_iter()
                .for_each(|parent| parent.last_update_date = time.max(parent.last_update_date));
            self.work.publish(&Published { id, discussion, parent, depth, time })?;
        }
        Ok(())
    }

    /// Takes a comment without replies out of its list and its counts, for the caller to remove.
    pub async fn take_out(&mut self, id: Uuid) -> Outcome<Comment> {
        self.unlist(id).await?;
        let comment = self.comments.remove(&id).expect("it has been read");
        self.discussion(comment.discussion_id).comment_count -=
            i64::from(comment.state == State::Visible);
        Ok(comment)
    }

    /// Every replica has been told when this returns, unless Redis is down.
    pub async fn commit(mut self) -> Outcome<()> {
        let new: Vec<_> = self.new.iter().filter_map(|id| self.comments.remove(id)).collect();
        let edited: Vec<_> = self.edited.iter().filter_map(|id| self.comments.remove(id)).collect();
        let touched: Vec<_> =
            self.touched.iter().filter_map(|id| self.discussions.remove(id)).collect();
        let session = self.work.transaction()?;
        if session.add(&new).await? != new.len() {
            return Err(Error::Conflict.into());
        }
        session.update(&edited).await?;
        session.update(&touched).await?;
        self.work.commit().await?;
        self.news.discussions.extend(self.touched);
        self.site.announce(self.news).await;
        Ok(())
    }
}
