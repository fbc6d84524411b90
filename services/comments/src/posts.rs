//! New comments. Those that arrive together share a transaction, and so one write to the disk.

use std::sync::Arc;

use graff_messaging::Context;
use tokio::sync::{Semaphore, mpsc, oneshot};
use uuid::Uuid;

use crate::Site;
use crate::change::{Change, retrying};
use crate::login::Caller;
use crate::moderation::Screening;
use crate::problem::{Outcome, Problem};
use crate::store::{ById, Comment, Error, Receipt, State, derived_id};
use crate::time::Time;
use crate::views::{CommentView, Eyes};

const TOGETHER: usize = 128;
/// Transactions at once, on a server.
const AT_ONCE: usize = 4;

#[derive(Clone, Copy)]
pub enum Under {
    Discussion(Uuid),
    Comment(Uuid),
}

pub struct Post {
    pub caller: Caller,
    pub under: Under,
    pub content: String,
    pub screening: Screening,
    pub receipt: Option<Receipt>,
    pub context: Context,
}

pub type Waiting = (Post, oneshot::Sender<Outcome<CommentView>>);

impl Receipt {
    /// For a user's `key`, given with the request that `parts` make up.
    pub fn new(user: &str, key: &[u8], parts: &[&[u8]]) -> Self {
        Self {
            id: derived_id(&[user.as_bytes(), key]),
            request: derived_id(parts),
            result: Uuid::nil(),
            creation_date: Time::now(),
        }
    }

    /// What the request made the first time, if `known` has that.
    pub fn repeats(&self, known: &ById<Self>) -> Outcome<Option<Uuid>> {
        match known.get(&self.id) {
            Some(first) if first.request != self.request => {
                Err(Problem::invalid("Idempotency-Key", "it has been used for another request"))
            }
            first => Ok(first.map(|first| first.result)),
        }
    }
}

impl Site {
    pub(crate) async fn post(&self, post: Post) -> Outcome<CommentView> {
        let (_ticket, (answer, outcome)) = (self.store.gate.admit()?, oneshot::channel());
        let stopping = || Problem::unavailable("the service is stopping");
        self.posts.try_send((post, answer)).map_err(|_| Error::Overloaded)?;
        outcome.await.map_err(|_| stopping())?
    }

    pub(crate) async fn take_posts(self: Arc<Self>, mut queue: mpsc::Receiver<Waiting>) {
        let turns = Arc::new(Semaphore::new(if self.store.is_embedded() { 1 } else { AT_ONCE }));
        loop {
            let (turn, mut batch, site) =
                (turns.clone().acquire_owned().await, Vec::new(), self.clone());
            queue.recv_many(&mut batch, TOGETHER).await;
            tokio::spawn(async move {
                let (posts, answers): (Vec<_>, Vec<_>) =
                    batch.into_iter().filter(|(_, answer)| !answer.is_closed()).unzip();
                // A log line can name one trace, so those of the transaction name the first.
                let span = posts.first().map(|post| post.context.span()).unwrap_or_default();
                let outcomes = span
                    .around(retrying(|| site.store_posts(&posts)))
                    .await
                    .unwrap_or_else(|problem| vec![Err(problem); posts.len()]);
                drop(turn);
                answers
                    .into_iter()
                    .zip(outcomes)
                    .for_each(|(answer, outcome)| _ = answer.send(outcome));
            });
        }
    }

    async fn store_posts(&self, posts: &[Post]) -> Outcome<Vec<Outcome<CommentView>>> {
        let (mut change, mut discussions, mut parents) =
            (self.change(Context::default()).await?, Vec::new(), Vec::new());
        posts.iter().for_each(|post| match post.under {
            Under::Discussion(id) => discussions.push(id),
            Under::Comment(id) => parents.push(id),
        });
        change.lock(discussions, parents).await?;
        change.sign_in(&posts.iter().map(|post| &post.caller).collect::<Vec<_>>()).await?;
        let keys = posts.iter().filter_map(|post| Some(post.receipt.as_ref()?.id)).collect();
        let mut known: ById<Receipt> = change.session()?.get(keys).await?;
        let mut earlier: ById<Comment> =
            change.session()?.get(known.values().map(|it| it.result).collect()).await?;
        let (mut outcomes, mut receipts, mut posted) = (Vec::new(), Vec::new(), 0);
        for post in posts {
            let comment =
                match post.receipt.as_ref().map_or(Ok(None), |it| it.repeats(&known)).transpose() {
                    Some(first) => first.and_then(|id| {
                        earlier.get(&id).cloned().ok_or_else(|| Problem::missing("discussion"))
                    }),
                    None => match change.draft(post) {
                        Err(problem) => Err(problem),
                        Ok(id) => {
                            change.work.within(post.context.clone());
                            change.screen(id, &post.screening).await?;
                            posted += 1;
                            if let Some(receipt) =
                                post.receipt.clone().map(|it| Receipt { result: id, ..it })
                            {
                                earlier.insert(id, change.comments[&id].clone());
                                known.insert(receipt.id, receipt.clone());
                                receipts.push(receipt);
                            }
                            Ok(change.comments[&id].clone())
                        }
                    },
                };
            outcomes
                .push(comment.map(|comment| CommentView::of(comment, &change.users, Eyes::Author)));
        }
        if change.session()?.add(&receipts).await? != receipts.len() {
            return Err(Error::Conflict.into());
        }
        change.commit().await?;
        self.metrics.posted.inc_by(posted);
        Ok(outcomes)
    }
}

impl Change<'_> {
    /// Adds the comment, as one that nobody sees yet.
    fn draft(&mut self, post: &Post) -> Outcome<Uuid> {
        let (discussion_id, parent_id) = match post.under {
            Under::Discussion(id) => {
                (self.discussions.get(&id).ok_or_else(|| Problem::missing("discussion"))?.id, None)
            }
            Under::Comment(id) => {
                let parent = self
                    .comments
                    .get(&id)
                    .filter(|it| it.listed_under.is_some())
                    .ok_or_else(|| Problem::missing("comment"))?;
                if parent.state != State::Visible {
                    return Err(Problem::forbidden(
                        "a comment that is removed or held takes no replies",
                    ));
                }
                (parent.discussion_id, Some(id))
            }
        };
        self.may_write(&post.caller, Some(discussion_id))?;
        let (id, now) = (Uuid::now_v7(), self.tick(discussion_id));
        self.insert(Comment {
            id,
            discussion_id,
            parent_id,
            state: State::Checking,
            content: post.content.clone(),
            author_id: Some(post.caller.id.clone()),
            creation_date: now,
            last_update_date: now,
            ..Comment::default()
        })?;
        Ok(id)
    }
}
