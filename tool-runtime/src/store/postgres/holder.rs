//! A lease as a row that expires by the server's clock.
//!
//! A lock of the server's session would be freed sooner, but also whenever the server alone has lost the connection,
//! and so while its holder's calls still run. A row outlasts that, a restart and a pooler.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;

use super::connection::{Connection, Statement};
use super::sql;
use crate::store::error::Error;
use crate::store::lease::{BEAT, Lease, TERM, is_needed};

pub(super) type Request = oneshot::Sender<Result<Arc<Lease>, Error>>;

/// Answers `requests` for a lease, and renews it, until they end.
pub(super) async fn renew(mut connection: Connection, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut next = None;
    while let Some(request) = if next.is_some() { next.take() } else { requests.recv().await } {
        let lease = Lease::new();
        if let Err(error) = connection.run(statement(sql::BEGIN_LEASE, &lease)).await {
            // Those who have asked meanwhile would each wait as long again.
            let all = std::iter::once(request).chain(std::iter::from_fn(|| requests.try_recv().ok()));
            all.for_each(|request| _ = request.send(Err(Error::backend(&*error))));
            continue;
        }
        _ = request.send(Ok(lease.clone()));
        let answer = async {
            while let Some(request) = requests.recv().await {
                if !lease.is_live() {
                    return next = Some(request);
                }
                _ = request.send(Ok(lease.clone()));
            }
        };
        tokio::select! { () = answer => {}, () = beat(&mut connection, &lease) => {} }
        let is_unused = Arc::strong_count(&lease) == 1;
        lease.end();
        // Calls that were cancelled just now need the rest of the term in which to stop.
        if is_unused {
            _ = connection.run(Statement::new(sql::END_LEASE).number(lease.id)).await;
        }
    }
}

/// Returns once the lease has expired, or nobody needs it.
async fn beat(connection: &mut Connection, lease: &Arc<Lease>) {
    let mut pause = BEAT;
    while let Some(until) = lease.until() {
        sleep_until(until.min(Instant::now() + pause).into()).await;
        if !is_needed(lease) {
            return;
        }
        let (asked, mut renewal) = (Instant::now(), statement(sql::RENEW_LEASE, lease));
        renewal.deadline = renewal.deadline.min(until.into());
        let renewed = connection.run(renewal).await;
        // A server that is back just before the lease ends is not to be missed.
        pause = if renewed.is_ok() { BEAT } else { BEAT / 5 };
        match renewed {
            Ok(rows) if rows.is_empty() => return,
            Ok(_) => lease.renew(asked),
            Err(error) => tracing::warn!(target: "tool_runtime", error, "a lease was not renewed"),
        }
    }
}

fn statement(sql: &'static str, lease: &Lease) -> Statement {
    Statement::new(sql).number(lease.id).number(TERM.as_secs().cast_signed())
}
