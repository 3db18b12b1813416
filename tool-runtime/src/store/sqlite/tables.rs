//! The tables in SQLite, and each statement on them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction, TransactionBehavior, params};

use crate::store::error::Error;
use crate::store::seats::{Opening, Seat};

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(5);

const VERSION: i64 = 1;

const TABLES: &str = "
    CREATE TABLE tool_runtime_schema (version INTEGER NOT NULL);
    INSERT INTO tool_runtime_schema VALUES (1);
    CREATE TABLE tool_runtime_journals (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, token TEXT NOT NULL, holder INTEGER
    );
    CREATE TABLE tool_runtime_commits (
        journal INTEGER NOT NULL, number INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (journal, number)
    );";

/// Opens the file, or makes it, and returns its path without links.
pub(super) fn open(path: &Path) -> Result<(Connection, PathBuf), Error> {
    let unusable =
        |error: &dyn std::fmt::Display| Error::backend(format!("{} cannot be used: {error}", path.display()));
    // SQLite takes a relative path that begins with `file:` for a URI.
    let path = std::path::absolute(path).map_err(|error| unusable(&error))?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(&path, flags).map_err(|error| unusable(&error))?;
    let deadline = Instant::now() + PATIENCE;
    let version = loop {
        match prepare(&mut connection) {
            // SQLite does not wait where two processes turn on its write-ahead log at once.
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            version => break version.map_err(|error| unusable(&error))?,
        }
    };
    if version != VERSION {
        return Err(Error::Newer { version: version.cast_unsigned() });
    }
    Ok((connection, path.canonicalize().map_err(|error| unusable(&error))?))
}

/// Returns the version of the tables.
fn prepare(connection: &mut Connection) -> rusqlite::Result<i64> {
    connection.busy_timeout(PATIENCE)?;
    // Anything less than FULL can lose the record of a start when the power fails.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    let exists = |connection: &Connection| {
        connection.prepare("SELECT 1 FROM sqlite_master WHERE name = 'tool_runtime_schema'")?.exists([])
    };
    if !exists(connection)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !exists(&transaction)? {
            transaction.execute_batch(TABLES)?;
        }
        transaction.commit()?;
    }
    connection.query_row("SELECT version FROM tool_runtime_schema", [], |row| row.get(0))
}

pub(super) fn failed(error: rusqlite::Error) -> Error {
    let is_corrupt = matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase));
    if is_corrupt { Error::damaged(error) } else { Error::backend(error.to_string()) }
}

pub(super) fn seat(connection: &Connection, key: &str) -> rusqlite::Result<Option<(String, Option<i64>)>> {
    let mut statement = connection.prepare_cached("SELECT token, holder FROM tool_runtime_journals WHERE key = ?")?;
    statement.query_row([key], |row| row.try_into()).optional()
}

pub(super) fn take(
    connection: &Connection,
    Opening { key, token }: &Opening,
    holder: i64,
    seen: Option<Seat>,
) -> rusqlite::Result<bool> {
    let changed = match seen {
        None => connection.execute(
            "INSERT OR IGNORE INTO tool_runtime_journals (key, token, holder) VALUES (?, ?, ?)",
            params![key, token, holder],
        ),
        Some(seen) => connection.execute(
            "UPDATE tool_runtime_journals SET token = ?, holder = ? WHERE key = ? AND token = ? AND holder IS ?",
            params![token, holder, key, seen.token, seen.holder],
        ),
    };
    Ok(changed? == 1)
}

/// Commits `change` of a journal, which is given its id, if `opening` is still its latest.
fn if_seated(
    connection: &mut Connection,
    Opening { key, token }: &Opening,
    change: impl FnOnce(&Transaction<'_>, i64) -> rusqlite::Result<usize>,
) -> rusqlite::Result<bool> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let own = "SELECT id FROM tool_runtime_journals WHERE key = ? AND token = ?";
    let Some(id) = transaction.prepare_cached(own)?.query_row([key, token], |row| row.get(0)).optional()? else {
        return Ok(false);
    };
    change(&transaction, id)?;
    transaction.commit().map(|()| true)
}

pub(super) fn append(
    connection: &mut Connection,
    opening: &Opening,
    number: i64,
    commit: &str,
) -> rusqlite::Result<bool> {
    if_seated(connection, opening, |transaction, id| {
        let insert = "INSERT OR IGNORE INTO tool_runtime_commits VALUES (?, ?, ?)";
        transaction.prepare_cached(insert)?.execute(params![id, number, commit])
    })
}

pub(super) fn delete(connection: &mut Connection, opening: &Opening) -> rusqlite::Result<bool> {
    if_seated(connection, opening, |transaction, id| {
        transaction.execute("DELETE FROM tool_runtime_commits WHERE journal = ?", [id])?;
        transaction.execute("DELETE FROM tool_runtime_journals WHERE id = ?", [id])
    })
}

pub(super) fn release(connection: &mut Connection, opening: &Opening) -> rusqlite::Result<bool> {
    if_seated(connection, opening, |transaction, id| {
        transaction.execute("UPDATE tool_runtime_journals SET holder = NULL WHERE id = ?", [id])?;
        transaction.execute(
            "DELETE FROM tool_runtime_journals
             WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM tool_runtime_commits WHERE journal = ?1)",
            [id],
        )
    })
}

pub(super) fn read(connection: &Connection, key: &str) -> rusqlite::Result<Vec<String>> {
    let commits = "SELECT text FROM tool_runtime_commits
                   WHERE journal = (SELECT id FROM tool_runtime_journals WHERE key = ?) ORDER BY number";
    connection.prepare_cached(commits)?.query_map([key], |row| row.get(0))?.collect()
}

pub(super) fn list(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let keys =
        "SELECT key FROM tool_runtime_journals WHERE EXISTS (SELECT 1 FROM tool_runtime_commits WHERE journal = id)";
    connection.prepare(keys)?.query_map([], |row| row.get(0))?.collect()
}
