//! The tools of a support desk on SQLite: tickets keyed by id, a rate-limited lookup, and a refund that may need a manager.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension};
use tool_runtime::{CallHandle, Decision, Registry, Session, SessionBuilder, tool, tools};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS tickets (
        id INTEGER PRIMARY KEY, subject TEXT, parcel TEXT, paid INTEGER, refunded INTEGER DEFAULT 0, payment TEXT
    );
    INSERT OR IGNORE INTO tickets (id, subject, parcel, paid) VALUES
        (1, 'Mug never came', 'MUG-1', 1200), (2, 'Laptop is late', 'LAPTOP-2', 90000),
        (3, 'Lamp came broken', 'LAMP-3', 4500), (4, 'Chair never came', 'CHAIR-4', 24000);";

struct Desk {
    /// A `Connection` is not `Sync`, so queries take turns. The claims decide in which order.
    db: Mutex<Connection>,
    /// Stands for the time that a remote service takes.
    latency: Duration,
}

#[tools(group = "tickets")]
impl Desk {
    /// Show a ticket: how much was refunded on it, its parcel, and what was paid.
    #[tool(blocking, concurrency = "read", key = id)]
    fn ticket(&self, id: u32) -> Result<String> {
        std::thread::sleep(self.latency);
        let sql = "SELECT format('%s; %d cents refunded; parcel %s; paid %d', subject, refunded, parcel, paid)
                   FROM tickets WHERE id = ?";
        self.db.lock().unwrap().query_row(sql, [id], |row| row.get(0)).optional()?.context("there is no such ticket")
    }

    /// Pay money back, at most once for each ticket.
    #[tool(blocking, key = id, approval = cents > 5_000, idempotent)]
    fn refund(&self, #[call] call: &CallHandle, id: u32, #[schemars(range(min = 1))] cents: u32) -> Result<String> {
        std::thread::sleep(2 * self.latency);
        // After a crash this call runs again with the same key. One that the model sends anew has another.
        let sql = "UPDATE tickets SET refunded = ?1, payment = ?2
                   WHERE id = ?3 AND paid >= ?1 AND coalesce(payment, ?2) = ?2";
        let changed = self.db.lock().unwrap().execute(sql, (cents, call.idempotency_key(), id))?;
        ensure!(changed == 1, "ticket {id} is refunded already, cost less than that, or does not exist");
        Ok(format!("refunded {cents} cents"))
    }
}

/// Ask the carrier where a parcel is.
#[tool(concurrency = "read", group = "carrier")]
async fn track(#[state] desk: &Desk, parcel: &str) -> String {
    // With one call at a time, this pause keeps to ten requests a second.
    tokio::time::sleep(desk.latency.max(Duration::from_millis(100))).await;
    format!("{parcel} is {}", if parcel == "MUG-1" { "lost" } else { "on its way" })
}

/// A session on the tickets in `file`, which defers each call that needs approval.
pub fn session(file: &Path, latency: Duration) -> Result<SessionBuilder> {
    let db = Connection::open(file)?;
    db.execute_batch(SCHEMA)?;
    let builder = Session::builder(&Registry::collect()?).state(Desk { db: Mutex::new(db), latency });
    Ok(builder.max_group_concurrency("carrier", 1).approver(|_| async { Decision::defer() }))
}
