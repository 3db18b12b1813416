//! The tables in PostgreSQL, and each statement on them.
//!
//! A journal is found by the digest of its key, since an index takes no long one. `$1` is the key, and `$2` the token.

/// A condition that is true, and has its transaction wait for the disk whatever the server's default.
macro_rules! durably {
    () => {
        "(current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on')"
    };
}

pub(super) const VERSION: i64 = 1;

/// A role that may not make tables can still use those that are there.
pub(super) const HAS_TABLES: &str = "SELECT WHERE to_regclass('tool_runtime_schema') IS NOT NULL";

/// The lock is for two processes that start at once, which `IF NOT EXISTS` alone does not keep apart.
pub(super) const MAKE_TABLES: &str = "DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tool_runtime_schema'));
    CREATE TABLE IF NOT EXISTS tool_runtime_schema (version bigint PRIMARY KEY);
    INSERT INTO tool_runtime_schema VALUES (1) ON CONFLICT DO NOTHING;
    CREATE TABLE IF NOT EXISTS tool_runtime_holders (id bigint PRIMARY KEY, expires timestamptz NOT NULL);
    CREATE TABLE IF NOT EXISTS tool_runtime_journals (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, digest bytea NOT NULL UNIQUE, key bytea NOT NULL,
        token text NOT NULL, holder bigint
    );
    CREATE TABLE IF NOT EXISTS tool_runtime_commits (
        journal bigint REFERENCES tool_runtime_journals ON DELETE CASCADE, number bigint, text text NOT NULL,
        PRIMARY KEY (journal, number)
    );
END $$";

pub(super) const READ_VERSION: &str = "SELECT max(version) FROM tool_runtime_schema";

/// In the statements on leases, `$1` is the holder and `$2` the term in seconds.
pub(super) const BEGIN_LEASE: &str = concat!(
    "WITH expired AS (SELECT id FROM tool_runtime_holders WHERE expires < clock_timestamp() FOR UPDATE SKIP LOCKED),
          swept AS (DELETE FROM tool_runtime_holders WHERE id IN (SELECT id FROM expired))
     INSERT INTO tool_runtime_holders SELECT $1, clock_timestamp() + $2 * interval '1 second' WHERE ",
    durably!()
);

pub(super) const RENEW_LEASE: &str = concat!(
    "UPDATE tool_runtime_holders SET expires = clock_timestamp() + $2 * interval '1 second'
     WHERE id = $1 AND expires > clock_timestamp() AND ",
    durably!(),
    " RETURNING true"
);

pub(super) const END_LEASE: &str = "DELETE FROM tool_runtime_holders WHERE id = $1";

pub(super) const SEAT: &str = "
    SELECT token, holder, EXISTS (SELECT FROM tool_runtime_holders h WHERE h.id = holder AND expires > clock_timestamp())
    FROM tool_runtime_journals WHERE digest = sha256($1)";

pub(super) const TAKE_NEW: &str = concat!(
    "INSERT INTO tool_runtime_journals (digest, key, token, holder) SELECT sha256($1), $1, $2, $3 WHERE ",
    durably!(),
    " ON CONFLICT DO NOTHING RETURNING true"
);

pub(super) const TAKE_OVER: &str = concat!(
    "UPDATE tool_runtime_journals SET token = $2, holder = $3
     WHERE digest = sha256($1) AND token = $4 AND holder IS NOT DISTINCT FROM $5 AND ",
    durably!(),
    " RETURNING true"
);

/// The lock on the row has a successor wait for this commit, and so read it. The commit before is looked for because
/// a failover can have lost it.
pub(super) const APPEND: &str = concat!(
    "WITH own AS (
         SELECT id FROM tool_runtime_journals WHERE digest = sha256($1) AND token = $2
         AND ($3 = 0 OR EXISTS (SELECT FROM tool_runtime_commits WHERE journal = id AND number = $3 - 1)) AND ",
    durably!(),
    " FOR SHARE
     ), added AS (INSERT INTO tool_runtime_commits SELECT id, $3, $4 FROM own ON CONFLICT DO NOTHING)
     SELECT true FROM own"
);

pub(super) const DELETE: &str = concat!(
    "DELETE FROM tool_runtime_journals WHERE digest = sha256($1) AND token = $2 AND ",
    durably!(),
    " RETURNING true"
);

pub(super) const RELEASE: &str = "
    WITH own AS (
        SELECT id, EXISTS (SELECT FROM tool_runtime_commits WHERE journal = id) AS is_used
        FROM tool_runtime_journals WHERE digest = sha256($1) AND token = $2 FOR UPDATE
    ), emptied AS (DELETE FROM tool_runtime_journals WHERE id IN (SELECT id FROM own WHERE NOT is_used))
    UPDATE tool_runtime_journals SET holder = NULL WHERE id IN (SELECT id FROM own WHERE is_used)";

pub(super) const READ: &str = "
    SELECT text FROM tool_runtime_commits
    WHERE journal = (SELECT id FROM tool_runtime_journals WHERE digest = sha256($1)) ORDER BY number";

pub(super) const LIST: &str =
    "SELECT key FROM tool_runtime_journals WHERE EXISTS (SELECT FROM tool_runtime_commits WHERE journal = id)";
