//! Reports from readers, and what moderators do to comments and discussions.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Body, Id, MAX_NOTE, Moderator, Params, Signed, check_text, require_text};
use super::pages::{List, Paging};
use super::{MAX_TITLE, Routes};
use crate::problem::{Outcome, Problem};
use crate::store::{
    AuditEntry, Comment, Discussion, Error, Report, Review, Session, State, derived_id,
};
use crate::time::Time;
use crate::views::{CommentView, DiscussionView, Eyes};

const REPORTS_SHOWN: usize = 10;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(report_comment))
        .routes(routes!(list_queue))
        .routes(routes!(inspect_comment, decide_comment))
        .routes(routes!(change_discussion))
        .routes(routes!(list_audit))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Complaint {
    #[serde(default)]
    #[schema(max_length = 1000, pattern = r"^[^\x00]*$")]
    reason: String,
}

/// Report a comment to the moderators
#[utoipa::path(post, path = "/comments/{id}/reports", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Complaint, responses((status = 204)))]
async fn report_comment(
    signed: Signed,
    Id(id): Id,
    Body(Complaint { reason }): Body<Complaint>,
) -> Outcome<StatusCode> {
    check_text("reason", &reason, MAX_NOTE)?;
    let user_id = signed.caller.id.clone();
    let report = [Report {
        id: derived_id(&[user_id.as_bytes(), id.as_bytes()]),
        comment_id: id,
        user_id,
        reason,
        creation_date: Time::now(),
    }];
    let file = || async {
        let mut change = signed.change("report a comment").await?;
        let found = change.lock_comment(id).await?;
        found.listed_under.ok_or_else(|| Problem::missing("comment"))?;
        change.sign_in(&[&signed.caller]).await?;
        change.may_write(&signed.caller, None)?;
        if found.state == State::Visible && change.session()?.add(&report).await? > 0 {
            change.review(id, "readers reported it").await?;
            let mut review: Review = change.session()?.one(id).await?.ok_or(Error::Conflict)?;
            review.report_count += 1;
            if signed
                .site
                .settings()
                .hold_after_reports
                .is_some_and(|most| review.report_count >= most.into())
            {
                change.set_state(id, State::Held).await?;
            }
            change.session()?.update(&[review]).await?;
        }
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(file).await
}

#[derive(Serialize, ToSchema)]
struct Case {
    comment: CommentView,
    discussion: DiscussionView,
    /// Why it is in the queue.
    reason: String,
    report_count: i64,
    /// Up to ten of them.
    reports: Vec<Complaint>,
    since: Time,
}

/// List the comments that wait for a decision
#[utoipa::path(get, path = "/moderation/queue", security(("bearer" = [])), params(Paging), responses((status = 200, body = List<Case>)))]
async fn list_queue(
    Moderator(signed): Moderator,
    Params(paging): Params<Paging>,
) -> Outcome<Json<List<Case>>> {
    let read = |mut session: Session| async move {
        let ((reviews, next_cursor), mut items) =
            (paging.read(&mut session, Review::QUEUE, &0).await?, Vec::new());
        let mut comments = session.get::<Comment>(reviews.iter().map(|it| it.id).collect()).await?;
        let discussions = session
            .get::<Discussion>(comments.values().map(|it| it.discussion_id).collect())
            .await?;
        for Review { id, reason, report_count, creation_date: since } in reviews {
            let Some((discussion, comment)) =
                comments.remove(&id).and_then(|it| Some((discussions.get(&it.discussion_id)?, it)))
            else {
                continue;
            };
            let reports = session
                .scan(Report::BY_COMMENT.of(&id, REPORTS_SHOWN))
                .await?
                .into_iter()
                .map(|it| Complaint { reason: it.reason })
                .collect();
            let comment =
                CommentView::all(&mut session, vec![comment], Eyes::Moderator).await?.remove(0);
            items.push(Case {
                comment,
                discussion: DiscussionView::of(&mut session, discussion.clone()).await?,
                reason,
                report_count,
                reports,
                since,
            });
        }
        Ok(List { items, next_cursor })
    };
    signed.read(read).await
}

/// Read a comment with its text, even if that is held or removed
#[utoipa::path(get, path = "/moderation/comments/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 200, body = CommentView)))]
async fn inspect_comment(Moderator(signed): Moderator, Id(id): Id) -> Outcome<Json<CommentView>> {
    let read = |mut session: Session| async move {
        let found = session.one(id).await?.ok_or_else(|| Problem::missing("comment"))?;
        Ok(CommentView::all(&mut session, vec![found], Eyes::Moderator).await?.remove(0))
    };
    signed.read(read).await
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Ruling {
    Visible,
    Removed,
}

#[derive(Deserialize, ToSchema)]
struct Decision {
    /// `visible` approves a comment, dismisses its reports, or restores it.
    status: Ruling,
    /// The `last_update_date` of the text that was read. If that has been edited since, it is not approved.
    seen: Option<Time>,
    /// For the audit trail.
    #[serde(default)]
    #[schema(max_length = 1000, pattern = r"^[^\x00]*$")]
    note: String,
}

/// Approve or remove a comment
#[utoipa::path(patch, path = "/moderation/comments/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Decision, responses((status = 204)))]
async fn decide_comment(
    Moderator(signed): Moderator,
    Id(id): Id,
    Body(decision): Body<Decision>,
) -> Outcome<StatusCode> {
    check_text("note", &decision.note, MAX_NOTE)?;
    let state = if decision.status == Ruling::Visible { State::Visible } else { State::Removed };
    let decide = || async {
        let mut change = signed.change("moderate a comment").await?;
        let found = change.lock_comment(id).await?;
        if found.state == State::Deleted {
            return Err(Problem::forbidden("its author has deleted it"));
        } else if state == State::Visible
            && decision.seen.is_some()
            && found.edit_date > decision.seen
        {
            return Err(Problem::forbidden("it has been edited since; read it again"));
        }
        change.sign_in(&[&signed.caller]).await?;
        change.decide(id, state, Some(&signed.caller), &decision.note).await?;
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(decide).await
}

#[derive(Deserialize, ToSchema)]
struct Amendment {
    locked: Option<bool>,
    #[schema(min_length = 1, max_length = 500, pattern = r"^[^\x00]*[^\x00-\x20][^\x00]*$")]
    title: Option<String>,
}

/// Lock, unlock or rename a discussion
#[utoipa::path(patch, path = "/moderation/discussions/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Amendment, responses((status = 204)))]
async fn change_discussion(
    Moderator(signed): Moderator,
    Id(id): Id,
    Body(amendment): Body<Amendment>,
) -> Outcome<StatusCode> {
    amendment.title.iter().try_for_each(|title| require_text("title", title, MAX_TITLE))?;
    let amend = || async {
        let mut change = signed.change("moderate a discussion").await?;
        let found = change.lock_discussion(id).await?;
        change.sign_in(&[&signed.caller]).await?;
        let about = || AuditEntry { discussion_id: Some(id), ..AuditEntry::default() };
        if let Some(locked) = amendment.locked.filter(|it| *it != found.locked) {
            change.discussion(id).locked = locked;
            change
                .audit(if locked { "lock" } else { "unlock" }, Some(&signed.caller), about())
                .await?;
        }
        if let Some(title) = amendment.title.clone().filter(|it| *it != found.title) {
            change.discussion(id).title = title;
            change.audit("rename", Some(&signed.caller), about()).await?;
        }
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(amend).await
}

/// List what moderators have done
#[utoipa::path(get, path = "/moderation/audit", security(("bearer" = [])), params(Paging), responses((status = 200, body = List<AuditEntry>)))]
async fn list_audit(
    Moderator(signed): Moderator,
    Params(paging): Params<Paging>,
) -> Outcome<Json<List<AuditEntry>>> {
    let read = |mut session: Session| async move {
        paging
            .read(&mut session, AuditEntry::TRAIL, &0)
            .await
            .map(|(items, next_cursor)| List { items, next_cursor })
    };
    signed.read(read).await
}
