//! Asks the site's own service about a comment. Without an answer in time, it goes to the moderators' queue.

use std::time::Duration;

use graff_messaging::saga::{Saga, Step};
use graff_messaging::{Failure, Handle, Work};
use serde::Deserialize;
use serde_json::json;

use super::Chores;
use crate::Site;
use crate::messages::{Ask, Check, Settle, Verdict};
use crate::moderation::Screening;
use crate::store::{Comment, Discussion, State, Store};
use crate::time::Time;
use crate::views::{CommentView, Eyes};
use crate::workers::webhook::Callee;

/// The call outlasts its step, so that silence shows in the flow as the step's time-out.
const PAST_THE_STEP: Duration = Duration::from_secs(2);

pub fn saga(site: &Site) -> Saga<Settle> {
    let limit = site.wiring.check.as_ref().map_or(Duration::from_secs(1), |check| check.timeout);
    Saga::new(
        "check a comment",
        |Check { id, version }| Settle { id, version, verdict: Verdict::Unanswered },
        |_| (),
    )
    .step(
        Step::send(
            "ask",
            |it: &Settle| Ask { id: it.id, version: it.version },
            |it, verdict| it.verdict = verdict,
        )
        .within(limit),
    )
    .fallback(Step::assume("queue", |it: &mut Settle| it.verdict = Verdict::Unanswered))
    .step(Step::send("settle", Settle::clone, |_, ()| ()))
}

fn waits(comment: &Comment, version: Time) -> bool {
    comment.state == State::Checking && comment.changed == version
}

impl Chores {
    async fn ask(&self, Ask { id, version }: Ask) -> Result<Verdict, Failure> {
        #[derive(Deserialize)]
        struct Answer {
            verdict: Verdict,
        }
        let site = &self.0;
        let (hook, check) = site
            .check
            .as_ref()
            .zip(site.wiring.check.as_ref())
            .ok_or(Failure::Refused("no check is set up".into()))?;
        let mut session = site.store.read().await?;
        let comment = session
            .one::<Comment>(id)
            .await?
            .filter(|it| waits(it, version))
            .ok_or(Failure::Refused("it has changed since".into()))?;
        let key =
            session.one::<Discussion>(comment.discussion_id).await?.and_then(|it| it.article_key);
        let view = CommentView::all(&mut session, vec![comment], Eyes::Moderator).await?.pop();
        drop(session);
        let request = hook.request(
            &site.http,
            &format!("{id}-{}", version.0),
            &json!({"type": "comment", "comment": view, "discussion_key": key}),
        );
        let answer = async {
            Callee::Check
                .call(request.timeout(check.timeout + PAST_THE_STEP))
                .await?
                .error_for_status()?
                .bytes()
                .await
        };
        let answer = answer
            .await
            .map_err(|error| Failure::Refused(graff_runtime::causes(&error.without_url())))?;
        // The parser's words might quote the comment, and reasons are kept in the flow log.
        serde_json::from_slice(&answer)
            .map(|Answer { verdict }| verdict)
            .map_err(|_| Failure::Refused("the answer has no verdict".into()))
    }
}

impl Handle<Ask, Store> for Chores {
    async fn handle(&self, work: &mut Work<Store>, ask: Ask) -> Result<Verdict, Failure> {
        work.outside(self.ask(ask)).await?
    }
}

impl Handle<Settle, Store> for Chores {
    async fn handle(
        &self,
        work: &mut Work<Store>,
        Settle { id, version, verdict }: Settle,
    ) -> Result<(), Failure> {
        let settle = |context| async move {
            let mut change = self.0.change(context).await?;
            change.lock(Vec::new(), vec![id]).await?;
            match verdict {
                _ if !change.comments.get(&id).is_some_and(|it| waits(it, version)) => {}
                Verdict::Approve => change.screen(id, &Screening::Publish).await?,
                Verdict::Hold => {
                    change.screen(id, &Screening::Hold("the outside check held it".into())).await?
                }
                Verdict::Unanswered => {
                    change
                        .screen(id, &Screening::Hold("the outside check did not answer".into()))
                        .await?
                }
                Verdict::Reject => {
                    change.decide(id, State::Removed, None, "the outside check rejected it").await?
                }
            }
            change.commit().await.map(|()| false)
        };
        self.in_parts(work, settle).await
    }
}
