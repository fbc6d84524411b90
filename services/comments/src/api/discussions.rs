//! Discussions: making, finding and deleting them.

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::Routes;
use super::extract::{Body, Id, MAX_CONTENT, Params, Signed, check_text, require_text};
use super::pages::{List, Paging, Public};
use crate::article::{self, MAX_KEY};
use crate::cache::Page;
use crate::messages::DeleteDiscussion;
use crate::moderation::Screening;
use crate::problem::{Outcome, Problem};
use crate::sagas::delete_some;
use crate::store::{AuditEntry, Discussion, Memo, Receipt, Session};
use crate::time::Time;
use crate::views::DiscussionView;

/// In characters.
pub const MAX_TITLE: usize = 500;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_discussion, list_discussions))
        .routes(routes!(get_discussion, delete_discussion))
}

pub async fn find(session: &mut Session, id: Uuid) -> Outcome<Discussion> {
    session
        .one::<Discussion>(id)
        .await?
        .filter(|it| !it.deleting)
        .ok_or_else(|| Problem::missing("discussion"))
}

#[derive(Deserialize, ToSchema)]
struct NewDiscussion {
    #[schema(min_length = 1, max_length = 500, pattern = r"^[^\x00]*[^\x00-\x20][^\x00]*$")]
    title: String,
    /// Markdown. It may be left out where there is a key.
    #[schema(min_length = 1, max_length = 30000, pattern = r"^[^\x00]*[^\x00-\x20][^\x00]*$")]
    content: Option<String>,
    /// The site's id or URL of its article.
    #[schema(min_length = 1, max_length = 2048, pattern = r"^[^\x00]*[^\x00-\x20][^\x00]*$")]
    key: Option<String>,
}

impl NewDiscussion {
    fn check(self, signed: &Signed) -> Outcome<Discussion> {
        let Self { mut title, content, key } = self;
        require_text("title", &title, MAX_TITLE)?;
        key.iter().try_for_each(|key| require_text("key", key, MAX_KEY))?;
        if content.is_some() || key.is_none() {
            require_text("content", content.as_deref().unwrap_or_default(), MAX_CONTENT)?;
        }
        let (Signed { site, caller, .. }, now) = (signed, Time::now());
        let is_foreign = |origin: String| {
            !site.settings().allowed_origins.is_empty() && !site.settings().allows(&origin)
        };
        if !caller.is_moderator && key.as_deref().and_then(article::origin).is_some_and(is_foreign)
        {
            return Err(Problem::forbidden(
                "key: its origin is not among the site's allowedOrigins",
            ));
        }
        // A title that can't be published unread must not keep readers from commenting on its article.
        if key.is_some() && !matches!(site.screen(caller, "title", &title), Ok(Screening::Publish))
        {
            title = "Untitled".into();
        }
        // Only comments can wait in the queue.
        let own =
            [("title", Some(&title).filter(|_| key.is_none())), ("content", content.as_ref())];
        for (field, text) in own.into_iter().filter_map(|(field, text)| Some((field, text?))) {
            if !matches!(site.screen(caller, field, text)?, Screening::Publish) {
                return Err(Problem::forbidden(format!(
                    "{field}: this site would review it, so a moderator must open the discussion"
                )));
            }
        }
        Ok(Discussion {
            id: key.as_deref().map_or_else(Uuid::now_v7, article::id),
            article_key: key.as_deref().map(article::clean),
            title,
            content: content.unwrap_or_default(),
            author_id: Some(caller.id.clone()),
            creation_date: now,
            last_update_date: now,
            changed: now,
            ..Discussion::default()
        })
    }
}

/// Open a discussion
#[utoipa::path(post, path = "/discussions", security(("bearer" = [])), request_body = NewDiscussion, responses(
    (status = 201, description = "The new discussion", body = DiscussionView),
    (status = 200, description = "The one that has this key already", body = DiscussionView),
))]
async fn create_discussion(
    signed: Signed,
    Body(new): Body<NewDiscussion>,
) -> Outcome<(StatusCode, Json<DiscussionView>)> {
    let new = new.check(&signed)?;
    let parts = [&new.title, &new.content, new.article_key.as_deref().unwrap_or_default()]
        .map(str::as_bytes);
    let receipt = signed.receipt(&parts)?.map(|it| Receipt { result: new.id, ..it });
    let create = || async {
        let mut change = signed.change("open a discussion").await?;
        change.sign_in(&[&signed.caller]).await?;
        change.may_write(&signed.caller, None)?;
        let session = change.session()?;
        let first = match &receipt {
            Some(it) if session.add(std::slice::from_ref(it)).await? == 0 => {
                it.repeats(&session.get(vec![it.id]).await?)?
            }
            _ => None,
        };
        let is_new = first.is_some() || session.add(std::slice::from_ref(&new)).await? > 0;
        session.add(&[Memo::new(Memo::USED, "")]).await?;
        let found = session
            .one::<Discussion>(first.unwrap_or(new.id))
            .await?
            .ok_or_else(|| Problem::missing("discussion"))?;
        if found.deleting {
            return Err(Problem::unavailable("the discussion of this key is still being deleted"));
        }
        let view = DiscussionView::of(session, found).await?;
        change.news.discussions.push(new.id);
        change
            .commit()
            .await
            .map(|()| (if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(view)))
    };
    signed.site.attempt(create).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ByKey {
    /// The site's id or URL of an article.
    #[param(max_length = 2048, pattern = r"^[^\x00]*$")]
    key: Option<String>,
}

impl ByKey {
    pub fn id(&self) -> Outcome<Option<Uuid>> {
        self.key
            .as_ref()
            .map(|key| check_text("key", key, MAX_KEY).map(|()| article::id(key)))
            .transpose()
    }
}

/// List discussions, or find that of an article
#[utoipa::path(get, path = "/discussions", params(Paging, ByKey), responses((status = 200, body = List<DiscussionView>)))]
async fn list_discussions(
    public: Public,
    Params(paging): Params<Paging>,
    Params(by): Params<ByKey>,
) -> Outcome<Response> {
    let (wanted, _) = (by.id()?, paging.bounds()?);
    let load = move |mut session: Session| async move {
        let (found, next_cursor) = match wanted {
            Some(id) => (
                Vec::from_iter(session.one::<Discussion>(id).await?.filter(|it| !it.deleting)),
                None,
            ),
            None => paging.read(&mut session, Discussion::LISTED, &false).await?,
        };
        Ok(Page::json(
            &List { items: DiscussionView::all(&mut session, found).await?, next_cursor },
            wanted,
        ))
    };
    public.serve(load).await
}

/// Read a discussion
#[utoipa::path(get, path = "/discussions/{id}", params(("id" = Uuid, Path)), responses((status = 200, body = DiscussionView)))]
async fn get_discussion(public: Public, Id(id): Id) -> Outcome<Response> {
    let load = move |mut session: Session| async move {
        let found = find(&mut session, id).await?;
        Ok(Page::json(&DiscussionView::of(&mut session, found).await?, Some(id)))
    };
    public.serve(load).await
}

/// Delete a discussion with all its comments
///
/// For its author, or for a moderator. One with a key is the site's, and only moderators delete it.
#[utoipa::path(delete, path = "/discussions/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 204)))]
async fn delete_discussion(signed: Signed, Id(id): Id) -> Outcome<StatusCode> {
    let standing = signed.standing().await?;
    let delete = || async {
        let mut change = signed.change("delete a discussion").await?;
        let found = change.lock_discussion(id).await?;
        change.sign_in(&[&signed.caller]).await?;
        if found.article_key.is_some() || found.author_id.as_ref() != Some(&signed.caller.id) {
            signed.moderates(
                standing,
                "a moderator may delete it, and its author unless it has a key",
            )?;
            let note = found.article_key.clone().unwrap_or_default();
            change
                .audit(
                    "delete_discussion",
                    Some(&signed.caller),
                    AuditEntry { discussion_id: Some(id), note, ..Default::default() },
                )
                .await?;
        }
        if delete_some(change.session()?, id).await? {
            change.discussion(id).deleting = true;
            change.work.send(&DeleteDiscussion { id })?;
        } else {
            change.session()?.remove(&[found]).await?;
            change.news.discussions.push(id);
        }
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(delete).await
}
