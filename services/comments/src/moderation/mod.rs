//! What becomes of a text before readers see it, and the queue and the trail that moderators work with.

mod words;

use uuid::Uuid;
pub use words::Words;

use crate::Site;
use crate::change::Change;
use crate::login::Caller;
use crate::messages::Check;
use crate::problem::{Outcome, Problem};
use crate::store::{AuditEntry, Error, Report, Review, Session, State};
use crate::time::Time;

pub enum Screening {
    Publish,
    /// With the reason.
    Hold(String),
    Check,
}

impl Site {
    /// A moderator's own text is never held.
    pub(crate) fn screen(&self, caller: &Caller, field: &str, text: &str) -> Outcome<Screening> {
        let rules = self.rules.load();
        Ok(match (rules.blocked.find(text), rules.held.find(text)) {
            _ if caller.is_moderator => Screening::Publish,
            (Some(_), _) => {
                return Err(Problem::invalid(field, "it has a word that this site does not allow"));
            }
            (_, Some(word)) => Screening::Hold(format!("it has the word {word:?}")),
            _ if rules.settings.pre_moderation => {
                Screening::Hold("every comment is reviewed".into())
            }
            _ if self.wiring.check.is_some() => Screening::Check,
            _ => Screening::Publish,
        })
    }
}

/// Takes these comments out of the queue, with their reports.
pub async fn close_reviews(session: &mut Session, comments: Vec<Uuid>) -> Result<(), Error> {
    let reviews: Vec<Review> = session.get(comments).await?.into_values().collect();
    for review in reviews.iter().filter(|it| it.report_count > 0) {
        while session.clear(Report::BY_COMMENT.of(&review.id, 1024)).await? {}
    }
    session.remove(&reviews).await
}

impl Change<'_> {
    pub async fn screen(&mut self, id: Uuid, screening: &Screening) -> Outcome<()> {
        match screening {
            Screening::Publish => self.set_state(id, State::Visible).await,
            Screening::Hold(reason) => {
                self.review(id, reason).await?;
                self.set_state(id, State::Held).await
            }
            Screening::Check => {
                self.set_state(id, State::Checking).await?;
                Ok(self.work.send(&Check { id, version: self.comments[&id].changed })?)
            }
        }
    }

    /// Puts a comment into the queue, unless it is there.
    pub async fn review(&mut self, id: Uuid, reason: &str) -> Outcome<()> {
        let review =
            Review { id, reason: reason.into(), report_count: 0, creation_date: Time::now() };
        let added = self.session()?.add(&[review]).await?;
        self.site.metrics.held.inc_by(added as u64);
        Ok(())
    }

    /// Gives a comment its last state, and takes it out of the queue.
    pub async fn settle(&mut self, id: Uuid, state: State) -> Outcome<()> {
        close_reviews(self.session()?, vec![id]).await?;
        if self.comments[&id].state == state { Ok(()) } else { self.set_state(id, state).await }
    }

    /// The same as a decision, which goes into the trail. Without a moderator it is the outside check's.
    pub async fn decide(
        &mut self,
        id: Uuid,
        state: State,
        moderator: Option<&Caller>,
        note: &str,
    ) -> Outcome<()> {
        let comment = &self.comments[&id];
        let about = AuditEntry {
            user_id: comment.author_id.clone(),
            discussion_id: Some(comment.discussion_id),
            comment_id: Some(id),
            note: note.into(),
            ..AuditEntry::default()
        };
        if comment.state != state || self.session()?.one::<Review>(id).await?.is_some() {
            self.audit(
                if state == State::Visible { "approve" } else { "remove" },
                moderator,
                about,
            )
            .await?;
        }
        self.settle(id, state).await
    }

    pub async fn audit(
        &mut self,
        action: &str,
        moderator: Option<&Caller>,
        about: AuditEntry,
    ) -> Outcome<()> {
        let moderator_id = moderator.map(|it| it.id.clone());
        let entry = AuditEntry {
            id: Uuid::now_v7(),
            action: action.into(),
            moderator_id,
            creation_date: Time::now(),
            ..about
        };
        Ok(self.session()?.add(&[entry]).await.map(drop)?)
    }
}
