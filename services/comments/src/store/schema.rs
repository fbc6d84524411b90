//! The tables, and the graph's constraints and indexes. Times are microseconds since 1970.
//!
//! Statements name their columns and set only the properties that they know, so older pods serve on beside a
//! migration that adds a table, an index, or a column that may be null.

use graff_runtime::schema::Migration;

pub const SQL: [Migration; 1] = [Migration {
    oldest_reader: 1,
    statements: &[
        "CREATE TABLE IF NOT EXISTS comments_users (id EXACT NOT NULL PRIMARY KEY, name PROSE NOT NULL, \
            mutes_replies BIGINT NOT NULL, banned_until BIGINT, active_day BIGINT NOT NULL)",
        "CREATE INDEX comments_users_banned ON comments_users (banned_until, id)",
        "CREATE TABLE IF NOT EXISTS comments_discussions (id UUID NOT NULL PRIMARY KEY, article_key PROSE, \
            title PROSE NOT NULL, content PROSE NOT NULL, author_id EXACT, creation_date BIGINT NOT NULL, \
            last_update_date BIGINT NOT NULL, changed BIGINT NOT NULL, comment_count BIGINT NOT NULL, \
            locked BIGINT NOT NULL, deleting BIGINT NOT NULL)",
        "CREATE INDEX comments_discussions_listed ON comments_discussions (deleting, creation_date, id)",
        "CREATE INDEX comments_discussions_author ON comments_discussions (author_id, id)",
        "CREATE TABLE IF NOT EXISTS comments_comments (id UUID NOT NULL PRIMARY KEY, discussion_id UUID NOT NULL, \
            parent_id UUID, listed_under UUID, depth BIGINT NOT NULL, state BIGINT NOT NULL, content PROSE NOT NULL, \
            author_id EXACT, creation_date BIGINT NOT NULL, last_update_date BIGINT NOT NULL, edit_date BIGINT, \
            changed BIGINT NOT NULL, reply_count BIGINT NOT NULL)",
        "CREATE INDEX comments_comments_listed ON comments_comments (listed_under, creation_date, id)",
        "CREATE INDEX comments_comments_changes ON comments_comments (discussion_id, changed, id)",
        "CREATE INDEX comments_comments_author ON comments_comments (author_id, id)",
        "CREATE TABLE IF NOT EXISTS comments_follows (id UUID NOT NULL PRIMARY KEY, user_id EXACT NOT NULL, \
            discussion_id UUID NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_follows_user ON comments_follows (user_id, creation_date, id)",
        "CREATE INDEX comments_follows_discussion ON comments_follows (discussion_id, user_id)",
        "CREATE TABLE IF NOT EXISTS comments_mailboxes (id EXACT NOT NULL PRIMARY KEY, number BIGINT NOT NULL)",
        "CREATE TABLE IF NOT EXISTS comments_notifications (id UUID NOT NULL PRIMARY KEY, user_id EXACT NOT NULL, \
            number BIGINT NOT NULL, occasion BIGINT NOT NULL, comment_id UUID NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_notifications_user ON comments_notifications (user_id, number)",
        "CREATE TABLE IF NOT EXISTS comments_devices (id UUID NOT NULL PRIMARY KEY, user_id EXACT NOT NULL, \
            target PROSE NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_devices_user ON comments_devices (user_id, creation_date, id)",
        "CREATE TABLE IF NOT EXISTS comments_receipts (id UUID NOT NULL PRIMARY KEY, request UUID NOT NULL, \
            result UUID NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_receipts_age ON comments_receipts (creation_date, id)",
        "CREATE TABLE IF NOT EXISTS comments_reviews (id UUID NOT NULL PRIMARY KEY, reason PROSE NOT NULL, \
            report_count BIGINT NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_reviews_queue ON comments_reviews (creation_date, id)",
        "CREATE TABLE IF NOT EXISTS comments_reports (id UUID NOT NULL PRIMARY KEY, comment_id UUID NOT NULL, \
            user_id EXACT NOT NULL, reason PROSE NOT NULL, creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_reports_comment ON comments_reports (comment_id, id)",
        "CREATE INDEX comments_reports_user ON comments_reports (user_id, id)",
        "CREATE TABLE IF NOT EXISTS comments_audit (id UUID NOT NULL PRIMARY KEY, action EXACT NOT NULL, \
            moderator_id EXACT, user_id EXACT, discussion_id UUID, comment_id UUID, note PROSE NOT NULL, \
            creation_date BIGINT NOT NULL)",
        "CREATE INDEX comments_audit_trail ON comments_audit (creation_date, id)",
        "CREATE INDEX comments_audit_user ON comments_audit (user_id, id)",
        "CREATE INDEX comments_audit_moderator ON comments_audit (moderator_id, id)",
        "CREATE TABLE IF NOT EXISTS comments_memos (id EXACT NOT NULL PRIMARY KEY, value PROSE NOT NULL)",
        "CREATE TABLE IF NOT EXISTS comments_chunks (id UUID NOT NULL PRIMARY KEY, import_id UUID NOT NULL, \
            number BIGINT NOT NULL, body BYTES NOT NULL)",
        "CREATE INDEX comments_chunks_import ON comments_chunks (import_id, number)",
        "CREATE TABLE IF NOT EXISTS comments_imports (id UUID NOT NULL PRIMARY KEY, stage BIGINT NOT NULL, \
            chunks BIGINT NOT NULL, applied BIGINT NOT NULL, added BIGINT NOT NULL, known BIGINT NOT NULL, \
            failures BIGINT NOT NULL, cause PROSE NOT NULL, creation_date BIGINT NOT NULL, last_update_date BIGINT NOT NULL)",
    ],
}];

pub const GRAPH: [Migration; 1] = [Migration {
    oldest_reader: 1,
    statements: &[
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:User) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:User) ON (n.banned_until, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Discussion) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Discussion) ON (n.deleting, n.creation_date, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:Discussion) ON (n.author_id, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Comment) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Comment) ON (n.listed_under, n.creation_date, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:Comment) ON (n.discussion_id, n.changed, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:Comment) ON (n.author_id, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR ()-[n:FOLLOWS_DISCUSSION]-() REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR ()-[n:FOLLOWS_DISCUSSION]-() ON (n.user_id, n.creation_date, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR ()-[n:FOLLOWS_DISCUSSION]-() ON (n.discussion_id, n.user_id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Mailbox) REQUIRE n.id IS UNIQUE",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Notification) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Notification) ON (n.user_id, n.number)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Device) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Device) ON (n.user_id, n.creation_date, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Receipt) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Receipt) ON (n.creation_date, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Review) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Review) ON (n.creation_date, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Report) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Report) ON (n.comment_id, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:Report) ON (n.user_id, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:AuditEntry) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:AuditEntry) ON (n.creation_date, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:AuditEntry) ON (n.user_id, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:AuditEntry) ON (n.moderator_id, n.id)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Memo) REQUIRE n.id IS UNIQUE",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Chunk) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Chunk) ON (n.import_id, n.number)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Import) REQUIRE n.id IS UNIQUE",
    ],
}];
