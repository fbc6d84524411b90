//! The tables. Times are microseconds since 1970.

use graff_sql::Migration;

pub const MIGRATIONS: [Migration; 1] = [Migration {
    oldest_reader: 1,
    statements: &[
        "CREATE TABLE IF NOT EXISTS messaging_parcels (id VARCHAR(32) NOT NULL PRIMARY KEY, service VARCHAR(64) NOT NULL, \
            lane BIGINT NOT NULL, due BIGINT NOT NULL, failures BIGINT NOT NULL, claims BIGINT NOT NULL, \
            reason BYTES NOT NULL, body BYTES NOT NULL)",
        "CREATE INDEX messaging_parcels_due ON messaging_parcels (service, lane, due)",
        "CREATE TABLE IF NOT EXISTS messaging_inbox (id VARCHAR(32) NOT NULL PRIMARY KEY, effect BIGINT NOT NULL, \
            expires BIGINT NOT NULL)",
        "CREATE INDEX messaging_inbox_expires ON messaging_inbox (expires)",
        "CREATE TABLE IF NOT EXISTS messaging_sagas (id VARCHAR(32) NOT NULL PRIMARY KEY, service VARCHAR(64) NOT NULL, \
            status VARCHAR(16) NOT NULL, expires BIGINT NOT NULL, document BYTES NOT NULL)",
        "CREATE INDEX messaging_sagas_status ON messaging_sagas (service, status, id)",
        "CREATE INDEX messaging_sagas_expires ON messaging_sagas (expires)",
        "CREATE TABLE IF NOT EXISTS messaging_log (flow BIGINT NOT NULL, id BIGINT NOT NULL, sent BIGINT NOT NULL, \
            saga BIGINT, entity BIGINT, subject BIGINT, head BYTES NOT NULL, payload BYTES NOT NULL, PRIMARY KEY (flow, id))",
        "CREATE INDEX messaging_log_sent ON messaging_log (sent, id)",
        "CREATE INDEX messaging_log_saga ON messaging_log (saga, sent, id)",
        "CREATE INDEX messaging_log_entity ON messaging_log (entity, sent, id)",
        "CREATE INDEX messaging_log_subject ON messaging_log (subject, sent, id)",
    ],
}];

/// The same in Neo4j.
pub const GRAPH: [Migration; 1] = [Migration {
    oldest_reader: 1,
    statements: &[
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Parcel) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Parcel) ON (n.service, n.lane, n.due)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Lane) REQUIRE n.id IS UNIQUE",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:InboxKey) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:InboxKey) ON (n.expires)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Saga) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:Saga) ON (n.service, n.status, n.id)",
        "CREATE INDEX IF NOT EXISTS FOR (n:Saga) ON (n.expires)",
        "CREATE CONSTRAINT IF NOT EXISTS FOR (n:LogEntry) REQUIRE n.id IS UNIQUE",
        "CREATE INDEX IF NOT EXISTS FOR (n:LogEntry) ON (n.sent)",
        "CREATE INDEX IF NOT EXISTS FOR (n:LogEntry) ON (n.flow, n.sent)",
        "CREATE INDEX IF NOT EXISTS FOR (n:LogEntry) ON (n.saga, n.sent)",
        "CREATE INDEX IF NOT EXISTS FOR (n:LogEntry) ON (n.entity, n.sent)",
        "CREATE INDEX IF NOT EXISTS FOR (n:LogEntry) ON (n.subject, n.sent)",
    ],
}];
