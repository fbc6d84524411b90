//! Comments and replies: posting, reading, editing and deleting them.

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{Body, Id, MAX_CONTENT, Params, Signed, require_text};
use super::pages::{List, Paging, Public};
use super::{Routes, discussions};
use crate::cache::Page;
use crate::moderation::Screening;
use crate::posts::{Post, Under};
use crate::problem::{Outcome, Problem};
use crate::store::{Comment, Session, State};
use crate::time::Time;
use crate::views::{CommentView, Eyes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_comment, list_comments))
        .routes(routes!(create_reply, list_replies))
        .routes(routes!(get_comment, edit_comment, delete_comment))
}

async fn listed(session: &mut Session, id: Uuid) -> Outcome<Comment> {
    let found = session.one::<Comment>(id).await?.filter(|it| it.listed_under.is_some());
    found.ok_or_else(|| Problem::missing("comment"))
}

/// One that readers may know of.
pub async fn find(session: &mut Session, id: Uuid) -> Outcome<Comment> {
    let found = listed(session, id).await?;
    discussions::find(session, found.discussion_id).await.map(|_| found)
}

#[derive(Deserialize, ToSchema)]
struct Text {
    /// Markdown.
    #[schema(min_length = 1, max_length = 30000, pattern = r"^[^\x00]*[^\x00-\x20][^\x00]*$")]
    content: String,
}

impl Text {
    fn screen(&self, signed: &Signed) -> Outcome<Screening> {
        require_text("content", &self.content, MAX_CONTENT)?;
        signed.site.screen(&signed.caller, "content", &self.content)
    }
}

type Created = Outcome<(StatusCode, Json<CommentView>)>;

async fn post(signed: Signed, under: Under, text: Text) -> Created {
    let (Under::Discussion(id) | Under::Comment(id)) = under;
    let screening = text.screen(&signed)?;
    let (receipt, context) = (
        signed.receipt(&[id.as_bytes(), text.content.as_bytes()])?,
        signed.context("post a comment"),
    );
    let post =
        Post { caller: signed.caller, under, content: text.content, screening, receipt, context };
    Ok((StatusCode::CREATED, Json(signed.site.post(post).await?)))
}

/// Post a top-level comment
#[utoipa::path(post, path = "/discussions/{id}/comments", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Text,
    responses((status = 201, body = CommentView)))]
async fn create_comment(signed: Signed, Id(id): Id, Body(text): Body<Text>) -> Created {
    post(signed, Under::Discussion(id), text).await
}

/// Reply to a comment
#[utoipa::path(post, path = "/comments/{id}/replies", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Text,
    responses((status = 201, body = CommentView)))]
async fn create_reply(signed: Signed, Id(id): Id, Body(text): Body<Text>) -> Created {
    post(signed, Under::Comment(id), text).await
}

async fn list(mut session: Session, under: Under, paging: Paging) -> Outcome<Page> {
    let (id, discussion) = match under {
        Under::Discussion(id) => (id, id),
        Under::Comment(id) => (id, listed(&mut session, id).await?.discussion_id),
    };
    let mut found = session.named(discussion, paging.range(Comment::LISTED, &id)?).await?;
    if found.is_empty() {
        discussions::find(&mut session, discussion).await?;
    }
    let next_cursor = paging.cut::<Comment>(&mut found)?;
    let items = found.into_iter().map(|it| CommentView::named(it, Eyes::Reader)).collect();
    Ok(Page::json(&List { items, next_cursor }, Some(discussion)))
}

/// List top-level comments
#[utoipa::path(get, path = "/discussions/{id}/comments", params(("id" = Uuid, Path), Paging), responses((status = 200, body = List<CommentView>)))]
async fn list_comments(
    public: Public,
    Id(id): Id,
    Params(paging): Params<Paging>,
) -> Outcome<Response> {
    public.serve(move |session| list(session, Under::Discussion(id), paging)).await
}

/// List direct replies
#[utoipa::path(get, path = "/comments/{id}/replies", params(("id" = Uuid, Path), Paging), responses((status = 200, body = List<CommentView>)))]
async fn list_replies(
    public: Public,
    Id(id): Id,
    Params(paging): Params<Paging>,
) -> Outcome<Response> {
    public.serve(move |session| list(session, Under::Comment(id), paging)).await
}

/// Read a comment
#[utoipa::path(get, path = "/comments/{id}", params(("id" = Uuid, Path)), responses((status = 200, body = CommentView)))]
async fn get_comment(public: Public, Id(id): Id) -> Outcome<Response> {
    let load = move |mut session: Session| async move {
        let found = find(&mut session, id).await?;
        let discussion = Some(found.discussion_id);
        Ok(Page::json(
            &CommentView::all(&mut session, vec![found], Eyes::Reader).await?[0],
            discussion,
        ))
    };
    public.serve(load).await
}

/// Edit your own comment
#[utoipa::path(patch, path = "/comments/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), request_body = Text,
    responses((status = 200, body = CommentView)))]
async fn edit_comment(
    signed: Signed,
    Id(id): Id,
    Body(text): Body<Text>,
) -> Outcome<Json<CommentView>> {
    let (screening, _) = (text.screen(&signed)?, signed.standing().await?);
    let edit = || async {
        let mut change = signed.change("edit a comment").await?;
        let found = change.lock_comment(id).await?;
        if found.author_id.as_ref() != Some(&signed.caller.id) {
            return Err(Problem::forbidden("only its author edits a comment"));
        } else if found.state == State::Removed {
            return Err(Problem::forbidden("a moderator has removed it"));
        }
        change.sign_in(&[&signed.caller]).await?;
        change.may_write(&signed.caller, Some(found.discussion_id))?;
        if found.content != text.content {
            let (comment, now) = (change.comment(id), Time::now());
            (comment.content, comment.edit_date) = (text.content.clone(), Some(now));
            comment.last_update_date = now.max(found.last_update_date);
            match found.state {
                // An edit is no way out of the queue.
                State::Held => change.set_state(id, State::Held).await?,
                _ => change.screen(id, &screening).await?,
            }
        }
        let view = CommentView::of(change.comments[&id].clone(), &change.users, Eyes::Author);
        change.commit().await.map(|()| Json(view))
    };
    signed.site.attempt(edit).await
}

/// Delete a comment
///
/// Its author may while it has no replies. A moderator leaves a tombstone.
#[utoipa::path(delete, path = "/comments/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 204)))]
async fn delete_comment(signed: Signed, Id(id): Id) -> Outcome<StatusCode> {
    let standing = signed.standing().await?;
    let delete = || async {
        let mut change = signed.change("delete a comment").await?;
        let found = change.lock_comment(id).await?;
        change.sign_in(&[&signed.caller]).await?;
        let refusal = match found {
            _ if found.author_id.as_ref() != Some(&signed.caller.id) => {
                Some("only its author or a moderator deletes a comment")
            }
            Comment { state: State::Removed, .. } => Some("a moderator has removed it"),
            Comment { reply_count: 1.., .. } => Some("it has replies"),
            _ => None,
        };
        match refusal.map(|refusal| signed.moderates(standing, refusal)).transpose()? {
            None => change.settle(id, State::Deleted).await?,
            Some(()) if found.state == State::Deleted => {}
            Some(()) => change.decide(id, State::Removed, Some(&signed.caller), "").await?,
        }
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(delete).await
}
