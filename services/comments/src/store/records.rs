//! All that a site stores. The names of fields are those of columns, of properties, and of an archive's keys.

use std::borrow::Borrow;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Error;
use super::record::{Cell, Cells, Field, Index, Kind, Record, Table, field, record};
use crate::time::Time;

/// The id of what `parts` identify. It is stored, so this never changes.
pub fn derived_id(parts: &[&[u8]]) -> Uuid {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let start = *hash.finish().as_ref().first_chunk().expect("a hash has 32 bytes");
    uuid::Builder::from_custom_bytes(start).into_uuid()
}

/// An enum that is stored as a number.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($(#[$about])* $variant = $number,)*
        }
        field!($name, Int, |it| Cell::Int(*it as i64), $(Cell::Int($number) => Some(Self::$variant)),*);
    };
}

const BY_DATE: &[&str] = &["creation_date", "id"];

record! {
    User in "users" {
        id: String,
        name: String,
        mutes_replies: bool,
        banned_until: Option<Time>,
        /// Of their latest write, counted from 1970 in UTC.
        active_day: i64,
    }
}

impl User {
    pub const BANNED: Index<Self> = Index::new(None, &["banned_until", "id"]);
}

record! {
    /// Its lock is that of all its comments. One with a key has the id that [`crate::article`] derives from it.
    Discussion in "discussions" {
        id: Uuid,
        article_key: Option<String>,
        title: String,
        content: String,
        author_id: Option<String>,
        creation_date: Time,
        last_update_date: Time,
        /// That of its latest comment to change. It rises with each, in the order of their commits.
        changed: Time,
        /// Of visible comments.
        #[serde(skip)]
        comment_count: i64,
        locked: bool,
        #[serde(skip)]
        deleting: bool,
    }
}

impl Discussion {
    pub const LISTED: Index<Self> = Index::new(Some("deleting"), BY_DATE);
    pub const BY_AUTHOR: Index<Self> = Index::new(Some("author_id"), &["id"]);

    /// Takes away all that its author wrote. An article's title is the site's.
    pub fn disown(&mut self) {
        (self.author_id, self.content) = (None, String::new());
        if self.article_key.is_none() {
            self.title = "Deleted".into();
        }
    }
}

numbered! {
    State {
        #[default]
        Visible = 0,
        /// It waits for the outside check.
        Checking = 1,
        /// It waits for a moderator.
        Held = 2,
        /// By a moderator, who can still read and restore it.
        Removed = 3,
        /// By its author. Text and author are gone.
        Deleted = 4,
    }
}

record! {
    Comment in "comments" {
        id: Uuid,
        discussion_id: Uuid,
        parent_id: Option<Uuid>,
        /// Its parent or else its discussion, while readers see it there, if only as a tombstone.
        listed_under: Option<Uuid>,
        /// From 1.
        #[serde(skip)]
        depth: i64,
        state: State,
        content: String,
        author_id: Option<String>,
        creation_date: Time,
        last_update_date: Time,
        edit_date: Option<Time>,
        /// When its text or state last did.
        changed: Time,
        /// Of listed replies.
        #[serde(skip)]
        reply_count: i64,
    }
}

impl Comment {
    pub const LISTED: Index<Self> = Index::new(Some("listed_under"), BY_DATE);
    pub const CHANGES: Index<Self> = Index::new(Some("discussion_id"), &["changed", "id"]);
    pub const BY_AUTHOR: Index<Self> = Index::new(Some("author_id"), &["id"]);
}

/// A comment, and the name of its author.
pub struct Named(pub Comment, pub Option<String>);

impl Named {
    pub(super) fn read(cells: Cells<'_, '_>) -> Result<Self, Error> {
        let name = cells(Comment::TABLE.columns.len(), Kind::Text).and_then(Field::of);
        Ok(Self(Comment::read(cells)?, name.ok_or(Error::Damaged(User::TABLE.label))?))
    }
}

impl Borrow<Comment> for Named {
    fn borrow(&self) -> &Comment {
        &self.0
    }
}

record! {
    Follow in "follows" {
        id: Uuid,
        user_id: String,
        discussion_id: Uuid,
        creation_date: Time,
    }
}

impl Follow {
    pub const BY_USER: Index<Self> = Index::new(Some("user_id"), BY_DATE);
    pub const BY_DISCUSSION: Index<Self> = Index::new(Some("discussion_id"), &["user_id"]);
}

record! {
    /// The number of a user's last notification. Its lock keeps numbers in the order of their commits.
    Mailbox in "mailboxes" {
        id: String,
        number: i64,
    }
}

numbered! {
    /// A reply to the user, or a comment in a discussion that they follow.
    Occasion {
        #[default]
        Reply = 0,
        Comment = 1,
    }
}

record! {
    /// It holds no text, so that what is removed later can't be read here. Ids are in the order of time.
    Notification in "notifications" {
        id: Uuid,
        user_id: String,
        number: i64,
        occasion: Occasion,
        comment_id: Uuid,
        creation_date: Time,
    }
}

impl Notification {
    pub const BY_USER: Index<Self> = Index::new(Some("user_id"), &["number"]);
}

record! {
    Device in "devices" {
        id: Uuid,
        user_id: String,
        /// A [`crate::workers::push::Target`] in JSON.
        target: String,
        creation_date: Time,
    }
}

impl Device {
    pub const BY_USER: Index<Self> = Index::new(Some("user_id"), BY_DATE);
}

record! {
    /// What a request with an `Idempotency-Key` made.
    Receipt in "receipts" {
        id: Uuid,
        request: Uuid,
        result: Uuid,
        creation_date: Time,
    }
}

impl Receipt {
    pub const BY_AGE: Index<Self> = Index::new(None, BY_DATE);
}

record! {
    /// The place of the comment of this id in the moderators' queue.
    Review in "reviews" {
        id: Uuid,
        reason: String,
        report_count: i64,
        creation_date: Time,
    }
}

impl Review {
    pub const QUEUE: Index<Self> = Index::new(None, BY_DATE);
}

record! {
    /// It is kept until a moderator has decided.
    Report in "reports" {
        id: Uuid,
        comment_id: Uuid,
        user_id: String,
        reason: String,
        creation_date: Time,
    }
}

impl Report {
    pub const BY_COMMENT: Index<Self> = Index::new(Some("comment_id"), &["id"]);
    pub const BY_USER: Index<Self> = Index::new(Some("user_id"), &["id"]);
}

record! {
    /// What a moderator did, or without one the outside check. It outlives what it names.
    #[derive(ToSchema)]
    AuditEntry in "audit" {
        id: Uuid,
        action: String,
        moderator_id: Option<String>,
        user_id: Option<String>,
        discussion_id: Option<Uuid>,
        comment_id: Option<Uuid>,
        note: String,
        creation_date: Time,
    }
}

impl AuditEntry {
    pub const TRAIL: Index<Self> = Index::new(None, BY_DATE);
    pub const BY_USER: Index<Self> = Index::new(Some("user_id"), &["id"]);
    pub const BY_MODERATOR: Index<Self> = Index::new(Some("moderator_id"), &["id"]);
}

record! {
    /// Something that the site as a whole remembers.
    Memo in "memos" {
        id: String,
        value: String,
    }
}

impl Memo {
    /// Random, to tell this store from any other.
    pub const STORE: &str = "store";
    /// Is there once the store has held a discussion.
    pub const USED: &str = "used";
    pub const PUSH_KEY: &str = "push key";
    /// Keeps the ids of imported authors from giving their e-mail addresses away.
    pub const SALT: &str = "salt";
    pub const BACKUP: &str = "backup";
    pub const RESTORE: &str = "restore";

    /// The id of the memo that keeps an import from bringing an erased user back.
    pub fn erased(user: &str) -> String {
        format!("erased {}", derived_id(&[user.as_bytes()]))
    }

    pub fn new(id: &str, value: impl Into<String>) -> Self {
        Self { id: id.into(), value: value.into() }
    }
}

record! {
    /// A part of an import. Before its turn it holds records, and afterwards the ids of those that were new.
    Chunk in "chunks" {
        id: Uuid,
        import_id: Uuid,
        number: i64,
        body: Vec<u8>,
    }
}

impl Chunk {
    pub const BY_IMPORT: Index<Self> = Index::new(Some("import_id"), &["number"]);
}

numbered! {
    Stage {
        #[default]
        Receiving = 0,
        Applying = 1,
        Undoing = 2,
        Done = 3,
        Undone = 4,
        /// It can't be given up any more.
        Finishing = 5,
    }
}

record! {
    Import in "imports" {
        id: Uuid,
        stage: Stage,
        chunks: i64,
        applied: i64,
        /// New comments, and those that were there already.
        added: i64,
        known: i64,
        failures: i64,
        cause: String,
        creation_date: Time,
        last_update_date: Time,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn derived_ids_keep_their_spelling() {
        // printf '\0\0\0\0\0\0\0\1a' | sha256sum, with the bits of version and variant set
        assert_eq!(super::derived_id(&[b"a"]).to_string(), "3b196fd4-907b-8df5-9c30-90e9835f2f7c");
        assert_ne!(super::derived_id(&[b"a", b"bc"]), super::derived_id(&[b"ab", b"c"]));
    }
}
