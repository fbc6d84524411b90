//! Records as the API shows them. Whether a text may be seen is decided here, and nowhere else.

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::markdown;
use crate::store::{
    ById, Comment, Discussion, Error, Named, Notification, Occasion, Session, State, User,
};
use crate::time::Time;

/// In characters.
const EXCERPT: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub enum Eyes {
    Reader,
    /// Sees a text that is held.
    Author,
    /// Sees one that is removed too.
    Moderator,
}

/// Unless it is `visible`, readers get neither text nor author.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Visible,
    Held,
    Removed,
    Deleted,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Comment)]
pub struct CommentView {
    pub id: Uuid,
    discussion_id: Uuid,
    /// Null at the top.
    parent_id: Option<Uuid>,
    status: Status,
    /// Markdown, as it was posted.
    content: String,
    /// Safe to put into a page.
    content_html: String,
    author_id: Option<String>,
    /// Text, not HTML.
    author_name: Option<String>,
    creation_date: Time,
    /// Of its latest edit, or of the latest comment below it.
    last_update_date: Time,
    edit_date: Option<Time>,
    /// Direct replies, with tombstones.
    reply_count: i64,
}

fn name(id: &Option<String>, users: &ById<User>) -> Option<String> {
    Some(users.get(id.as_ref()?)?.name.clone())
}

impl CommentView {
    pub fn of(comment: Comment, users: &ById<User>, eyes: Eyes) -> Self {
        let author_name = name(&comment.author_id, users);
        Self::named(Named(comment, author_name), eyes)
    }

    pub fn named(Named(comment, author_name): Named, eyes: Eyes) -> Self {
        let Comment {
            id,
            discussion_id,
            parent_id,
            creation_date,
            last_update_date,
            edit_date,
            reply_count,
            ..
        } = comment;
        let (status, is_shown) = match comment.state {
            State::Visible => (Status::Visible, true),
            State::Checking | State::Held => (Status::Held, eyes != Eyes::Reader),
            State::Removed => (Status::Removed, eyes == Eyes::Moderator),
            State::Deleted => (Status::Deleted, false),
        };
        let (content, author_id, author_name) = match is_shown {
            true => (comment.content, comment.author_id, author_name),
            false => Default::default(),
        };
        let content_html = markdown::html(&content);
        Self {
            id,
            discussion_id,
            parent_id,
            status,
            content,
            content_html,
            author_id,
            author_name,
            creation_date,
            last_update_date,
            edit_date,
            reply_count,
        }
    }

    pub async fn all(
        session: &mut Session,
        comments: Vec<Comment>,
        eyes: Eyes,
    ) -> Result<Vec<Self>, Error> {
        let users =
            session.get(comments.iter().filter_map(|it| it.author_id.clone()).collect()).await?;
        Ok(comments.into_iter().map(|comment| Self::of(comment, &users, eyes)).collect())
    }
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Discussion)]
pub struct DiscussionView {
    id: Uuid,
    /// The site's id or URL of its article, without tracking parameters.
    key: Option<String>,
    title: String,
    content: String,
    content_html: String,
    author_id: Option<String>,
    author_name: Option<String>,
    creation_date: Time,
    /// Of its latest comment.
    last_update_date: Time,
    /// Visible comments at every depth.
    comment_count: i64,
    /// Only moderators write in it.
    locked: bool,
}

impl DiscussionView {
    pub async fn all(
        session: &mut Session,
        discussions: Vec<Discussion>,
    ) -> Result<Vec<Self>, Error> {
        let users =
            session.get(discussions.iter().filter_map(|it| it.author_id.clone()).collect()).await?;
        let view = |it: Discussion| {
            let (content_html, author_name) =
                (markdown::html(&it.content), name(&it.author_id, &users));
            let Discussion {
                id,
                article_key: key,
                title,
                content,
                author_id,
                creation_date,
                last_update_date,
                comment_count,
                locked,
                ..
            } = it;
            Self {
                id,
                key,
                title,
                content,
                content_html,
                author_id,
                author_name,
                creation_date,
                last_update_date,
                comment_count,
                locked,
            }
        };
        Ok(discussions.into_iter().map(view).collect())
    }

    pub async fn of(session: &mut Session, discussion: Discussion) -> Result<Self, Error> {
        Ok(Self::all(session, vec![discussion]).await?.remove(0))
    }
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Notification)]
pub struct NotificationView {
    id: Uuid,
    /// It rises for each user, and is the id of the stream's event.
    pub number: i64,
    kind: Occasion,
    comment_id: Uuid,
    parent_id: Option<Uuid>,
    discussion_id: Uuid,
    discussion_key: Option<String>,
    discussion_title: String,
    author_name: Option<String>,
    /// The start of the comment, as text. While that is held, this is empty and there is no author.
    excerpt: String,
    creation_date: Time,
    #[serde(skip)]
    pub is_held: bool,
}

impl NotificationView {
    /// Leaves out those whose comment is gone.
    pub async fn all(
        session: &mut Session,
        notifications: Vec<Notification>,
    ) -> Result<Vec<Self>, Error> {
        let comments =
            session.get::<Comment>(notifications.iter().map(|it| it.comment_id).collect()).await?;
        let discussions = session
            .get::<Discussion>(comments.values().map(|it| it.discussion_id).collect())
            .await?;
        let users =
            session.get(comments.values().filter_map(|it| it.author_id.clone()).collect()).await?;
        let view = |Notification {
                        id, number, occasion: kind, comment_id, creation_date, ..
                    }| {
            let comment = comments
                .get(&comment_id)
                .filter(|it| !matches!(it.state, State::Removed | State::Deleted))?;
            let is_held = comment.state != State::Visible;
            let discussion = discussions.get(&comment.discussion_id).filter(|it| !it.deleting)?;
            Some(Self {
                id,
                number,
                kind,
                comment_id,
                parent_id: comment.parent_id,
                discussion_id: discussion.id,
                discussion_key: discussion.article_key.clone(),
                discussion_title: discussion.title.clone(),
                is_held,
                author_name: name(&comment.author_id, &users).filter(|_| !is_held),
                excerpt: markdown::plain(if is_held { "" } else { &comment.content })
                    .chars()
                    .take(EXCERPT)
                    .collect(),
                creation_date,
            })
        };
        Ok(notifications.into_iter().filter_map(view).collect())
    }

    /// Cut down to fit a push message.
    pub fn short(mut self) -> Self {
        self.discussion_title.truncate(self.discussion_title.floor_char_boundary(200));
        self.discussion_key.take_if(|key| key.len() > 300);
        self
    }
}
