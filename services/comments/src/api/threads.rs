//! What a page needs in one call: the first screen of a tree, the way down to one comment, and counts.

use std::collections::BTreeMap;

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::discussions::ByKey;
use super::extract::{Id, Params, check_text};
use super::pages::{List, Order, Paging, Placed, Public};
use super::{Routes, comments, discussions};
use crate::article;
use crate::cache::Page;
use crate::problem::{Outcome, Problem};
use crate::store::{Comment, Discussion, Session};
use crate::views::{CommentView, DiscussionView, Eyes};

/// A first screen has so many comments, of which so many reply to each, and about so many bytes of text.
const SCREEN: usize = 40;
const REPLIES: usize = 3;
const TEXT: usize = 24 << 10;
const ANCESTORS: usize = 8;
const MAX_KEYS: usize = 100;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_thread))
        .routes(routes!(list_ancestors))
        .routes(routes!(count_comments))
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Screen {
    /// A discussion, in place of `key`.
    id: Option<Uuid>,
    /// Of top-level comments. Replies run oldest first.
    #[param(inline)]
    order: Option<Order>,
}

#[derive(Default, Serialize, ToSchema)]
struct Thread {
    /// The id that the discussion has, or will have.
    id: Uuid,
    /// Null for an article that has none yet.
    discussion: Option<DiscussionView>,
    /// Each parent comes before its replies.
    items: Vec<CommentView>,
    /// By the id of the discussion or of a comment, where its list has begun here and goes on.
    cursors: BTreeMap<String, String>,
    /// The `Last-Event-ID` from which the discussion's stream has all that happens next.
    last_event_id: String,
}

async fn first_screen(
    session: &mut Session,
    discussion: Discussion,
    order: Order,
) -> Outcome<Thread> {
    let (id, mut shown, mut cursors, mut room) =
        (discussion.id, Vec::<Comment>::new(), BTreeMap::new(), TEXT);
    let mut lists = std::collections::VecDeque::from([(
        id,
        Paging { order: Some(order), ..Paging::default() },
    )]);
    while let Some((under, paging)) = lists.pop_front().filter(|_| room > 0 && shown.len() < SCREEN)
    {
        let (mut found, mut next) = paging.read(session, Comment::LISTED, &under).await?;
        let fits = |it: &&Comment| {
            let left = room.saturating_sub(it.content.len());
            std::mem::replace(&mut room, left) > 0
        };
        let taken = found.iter().take(SCREEN - shown.len()).take_while(fits).count();
        if taken < found.len() {
            found.truncate(taken);
            next = found.last().map(|last| last.cursor(paging.order.unwrap_or_default()));
        }
        cursors.extend(next.map(|cursor| (under.to_string(), cursor)));
        let replies = Paging { limit: Some(REPLIES as u32), ..Paging::default() };
        lists.extend(found.iter().filter(|it| it.reply_count > 0).map(|it| (it.id, replies)));
        shown.extend(found);
    }
    let (items, last_event_id) =
        (CommentView::all(session, shown, Eyes::Reader).await?, discussion.changed.0.to_string());
    Ok(Thread {
        id,
        discussion: Some(DiscussionView::of(session, discussion).await?),
        items,
        cursors,
        last_event_id,
    })
}

/// Read the first screen of an article's thread
///
/// Up to 20 top-level comments and their first replies, 40 in all. It takes `key` or `id`.
#[utoipa::path(get, path = "/thread", params(ByKey, Screen), responses((status = 200, body = Thread)))]
async fn get_thread(
    public: Public,
    Params(by): Params<ByKey>,
    Params(screen): Params<Screen>,
) -> Outcome<Response> {
    let id = screen.id.or(by.id()?).ok_or_else(|| Problem::missing("thread: give key or id"))?;
    let load = move |mut session: Session| async move {
        let thread = match discussions::find(&mut session, id).await {
            Ok(found) => {
                first_screen(&mut session, found, screen.order.unwrap_or_default()).await?
            }
            Err(problem) if problem.is_outage() || screen.id.is_some() => return Err(problem),
            Err(_) => Thread { id, last_event_id: "0".into(), ..Thread::default() },
        };
        Ok(Page::json(&thread, Some(id)))
    };
    public.serve(load).await
}

/// Read a comment with those above it
///
/// Up to eight of them, from the highest down to the comment itself.
#[utoipa::path(get, path = "/comments/{id}/ancestors", params(("id" = Uuid, Path)), responses((status = 200, body = List<CommentView>)))]
async fn list_ancestors(public: Public, Id(id): Id) -> Outcome<Response> {
    let load = move |mut session: Session| async move {
        let mut path = vec![comments::find(&mut session, id).await?];
        for _ in 0..ANCESTORS {
            let Some(parent) = path[0].parent_id else { break };
            path.insert(0, session.one(parent).await?.ok_or_else(|| Problem::missing("comment"))?);
        }
        let discussion = Some(path[0].discussion_id);
        Ok(Page::json(
            &List::whole(CommentView::all(&mut session, path, Eyes::Reader).await?),
            discussion,
        ))
    };
    public.serve(load).await
}

#[derive(Serialize, ToSchema)]
struct Counts {
    /// Visible comments, by each key as it was given.
    counts: BTreeMap<String, i64>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Keys {
    /// Once for each article. Together they must fit a URL of 32 KiB.
    #[param(required = false, max_items = 100, pattern = r"^[^\x00]*$")]
    key: Vec<String>,
}

/// Count the comments of several articles
#[utoipa::path(get, path = "/counts", params(Keys), responses((status = 200, body = Counts)))]
async fn count_comments(public: Public) -> Outcome<Response> {
    let pairs = form_urlencoded::parse(public.query().as_bytes());
    let keys =
        Keys { key: pairs.filter(|(name, _)| name == "key").map(|(_, key)| key.into()).collect() }
            .key;
    keys.iter().try_for_each(|key| check_text("key", key, article::MAX_KEY))?;
    if keys.len() > MAX_KEYS {
        return Err(Problem::invalid("key", format!("it may be given {MAX_KEYS} times")));
    }
    let load = move |mut session: Session| {
        let ids: Vec<_> = keys.iter().map(|key| (key.clone(), article::id(key))).collect();
        async move {
            let found = session.get::<Discussion>(ids.iter().map(|(_, id)| *id).collect()).await?;
            let count = |(key, id)| {
                (key, found.get(&id).filter(|it| !it.deleting).map_or(0, |it| it.comment_count))
            };
            Ok(Page::json(&Counts { counts: ids.into_iter().map(count).collect() }, None))
        }
    };
    public.serve(load).await
}
