//! Writes a whole site as an archive, while it serves.
//!
//! SQL gives one snapshot. Neo4j has none, so a record is written only if all that it names has been.

use std::collections::{HashMap, HashSet};
use std::io;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{SinkExt, Stream};
use uuid::Uuid;

use super::{FORMAT, Line, gzip};
use crate::store::*;
use crate::time::Time;

const PAGE: usize = 512;

struct Export {
    session: Session,
    out: mpsc::Sender<io::Result<Bytes>>,
    text: Vec<u8>,
    records: u64,
    /// Hashes of the ids of those that were written.
    users: HashSet<u128>,
    /// Each that was written, with the last change that was seen in it.
    discussions: HashMap<Uuid, Time>,
}

/// The archive's bytes. An error ends them before the archive's last line.
pub fn export(store: Store) -> impl Stream<Item = io::Result<Bytes>> {
    let (mut out, bytes) = mpsc::channel(4);
    let runtime = tokio::runtime::Handle::current();
    // On a thread of its own, as most of it is packing.
    tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            let write = async {
                let session = store.snapshot().await?;
                Export {
                    session,
                    out: out.clone(),
                    text: Vec::new(),
                    records: 0,
                    users: HashSet::new(),
                    discussions: HashMap::new(),
                }
                .all()
                .await
            };
            if let Err(error) = write.await {
                let _nobody_waits =
                    out.send(Err(io::Error::other(graff_runtime::causes(&error)))).await;
            }
        })
    });
    bytes
}

fn hash(user: &str) -> u128 {
    siphasher::sip128::SipHasher13::new().hash(user.as_bytes()).as_u128()
}

impl Export {
    fn write(&mut self, line: Line) {
        line.write(&mut self.text);
        self.records += 1;
    }

    /// Sends what has been written, if it is over `least` bytes, as one member of the gzip file.
    async fn flush(&mut self, least: usize) -> Result<(), Error> {
        if self.text.len() > least {
            let packed = gzip(&std::mem::take(&mut self.text), 3);
            self.out.send(Ok(packed.into())).await.map_err(|error| Error::Failed(error.into()))?;
        }
        Ok(())
    }

    /// Moves `after` past the next records in the order of their ids.
    async fn next<R: Record>(
        &mut self,
        after: &mut Option<R::Id>,
    ) -> Result<Option<Vec<R>>, Error> {
        self.flush(1 << 20).await?;
        let page = self.session.scan(R::ALL.first(PAGE).after(after.as_ref())).await?;
        *after = page.last().map(|last| last.id().clone());
        Ok(after.is_some().then_some(page))
    }

    fn has(&self, user: &str) -> bool {
        self.users.contains(&hash(user))
    }

    fn write_users(&mut self, users: impl IntoIterator<Item = User>) {
        for user in users {
            if self.users.insert(hash(&user.id)) {
                self.write(Line::User(user));
            }
        }
    }

    /// Writes those that are new, unless they have been erased meanwhile.
    async fn introduce(&mut self, mut users: Vec<String>) -> Result<(), Error> {
        users.retain(|id| !self.has(id));
        let found = self.session.get::<User>(users).await?;
        self.write_users(found.into_values());
        Ok(())
    }

    /// Those of these comments that were written.
    async fn written(&mut self, ids: Vec<Uuid>) -> Result<ById<Comment>, Error> {
        let mut found = self.session.get::<Comment>(ids).await?;
        found.retain(|_, it| {
            self.discussions
                .get(&it.discussion_id)
                .is_some_and(|last| it.creation_date.min(it.changed) <= *last)
        });
        Ok(found)
    }

    async fn all(mut self) -> Result<(), Error> {
        Line::GraffComments { format: FORMAT }.write(&mut self.text);
        let memos =
            self.session.get::<Memo>(vec![Memo::PUSH_KEY.into(), Memo::SALT.into()]).await?;
        memos.into_values().for_each(|memo| self.write(Line::Memo(memo)));
        let mut after = None;
        while let Some(mut page) = self.next::<Discussion>(&mut after).await? {
            page.retain(|it| !it.deleting);
            self.introduce(page.iter().filter_map(|it| it.author_id.clone()).collect()).await?;
            for discussion in page {
                let (id, author_id) =
                    (discussion.id, discussion.author_id.clone().filter(|id| self.has(id)));
                self.write(Line::Discussion(Discussion { author_id, ..discussion }));
                self.comments(id).await?;
            }
        }
        self.accounts().await?;
        self.each(|_, it| Some(Line::AuditEntry(it))).await?;
        Line::End { records: self.records }.write(&mut self.text);
        self.flush(0).await
    }

    /// In the order of their last changes, which misses none that changes meanwhile, but each after its parent.
    async fn comments(&mut self, discussion: Uuid) -> Result<(), Error> {
        let mut cases = HashMap::new();
        let (mut seen, mut waiting, mut last) =
            (HashSet::new(), HashMap::<_, Vec<_>>::new(), None::<(Time, Uuid)>);
        loop {
            let range = Comment::CHANGES
                .of(&discussion, PAGE)
                .after(last.as_ref().map(|it| &it.0))
                .after(last.as_ref().map(|it| &it.1));
            let page = self.session.scan(range).await?;
            let is_last = page.len() < PAGE;
            last = page.last().map(|it| (it.changed, it.id)).or(last);
            self.introduce(page.iter().filter_map(|it| it.author_id.clone()).collect()).await?;
            let found = self.session.get::<Review>(page.iter().map(|it| it.id).collect()).await?;
            let reported: Vec<_> =
                found.values().filter(|it| it.report_count > 0).map(|it| it.id).collect();
            let mut reports = self.session.get_by(Report::BY_COMMENT, &reported).await?;
            reports.sort_by_key(|it| it.id);
            self.introduce(reports.iter().map(|it| it.user_id.clone()).collect()).await?;
            cases.extend(found.into_iter().map(|(id, review)| (id, (review, Vec::new()))));
            reports
                .into_iter()
                .for_each(|it| _ = cases.entry(it.comment_id).and_modify(|case| case.1.push(it)));
            let mut ready: Vec<_> = page.into_iter().rev().collect();
            while let Some(comment) = ready.pop() {
                if let Some(parent) = comment.parent_id.filter(|parent| !seen.contains(parent)) {
                    waiting.entry(parent).or_default().push(comment);
                } else if seen.insert(comment.id) {
                    ready.extend(waiting.remove(&comment.id).into_iter().flatten().rev());
                    let case = cases.remove(&comment.id);
                    self.comment(comment, case);
                }
            }
            self.flush(1 << 20).await?;
            if is_last {
                self.discussions.insert(discussion, last.map_or(Time(i64::MIN), |it| it.0));
                return Ok(());
            }
        }
    }

    fn comment(&mut self, comment: Comment, case: Option<(Review, Vec<Report>)>) {
        if comment.author_id.as_ref().is_some_and(|id| !self.has(id)) {
            return self.write(Line::Comment(Comment {
                state: State::Deleted,
                content: String::new(),
                author_id: None,
                ..comment
            }));
        }
        // The saga of an outside check stays behind, and in Neo4j a moderator may have decided just now.
        let waits = matches!(comment.state, State::Checking | State::Held);
        let review = Review {
            id: comment.id,
            reason: "it was still held in the archive".into(),
            report_count: 0,
            creation_date: comment.changed,
        };
        self.write(Line::Comment(if waits {
            Comment { state: State::Held, ..comment }
        } else {
            comment
        }));
        if let Some((review, mut reports)) = case.or(waits.then_some((review, Vec::new()))) {
            self.write(Line::Review(review));
            reports.retain(|it| self.has(&it.user_id));
            reports.into_iter().for_each(|it| self.write(Line::Report(it)));
        }
    }

    /// Writes each record of a kind that `line` takes.
    async fn each<R: Record>(
        &mut self,
        line: impl Fn(&Self, R) -> Option<Line>,
    ) -> Result<(), Error> {
        let mut after = None;
        while let Some(page) = self.next::<R>(&mut after).await? {
            page.into_iter().for_each(|record| {
                line(self, record).into_iter().for_each(|line| self.write(line))
            });
        }
        Ok(())
    }

    async fn notifications(&mut self) -> Result<(), Error> {
        let mut after = None;
        while let Some(mut page) = self.next::<Notification>(&mut after).await? {
            let written = self.written(page.iter().map(|it| it.comment_id).collect()).await?;
            page.retain(|it| written.contains_key(&it.comment_id) && self.has(&it.user_id));
            page.into_iter().for_each(|it| self.write(Line::Notification(it)));
        }
        Ok(())
    }

    async fn accounts(&mut self) -> Result<(), Error> {
        let mut after = None;
        while let Some(page) = self.next::<User>(&mut after).await? {
            self.write_users(page);
        }
        self.each(|all, it: Follow| {
            (all.has(&it.user_id) && all.discussions.contains_key(&it.discussion_id))
                .then_some(Line::Follow(it))
        })
        .await?;
        self.each(|all, it: Device| all.has(&it.user_id).then_some(Line::Device(it))).await?;
        self.notifications().await?;
        // After the notifications, so that no number is given out twice.
        self.each(|all, it: Mailbox| all.has(&it.id).then_some(Line::Mailbox(it))).await
    }
}
