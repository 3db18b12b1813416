//! Claims that hold between sessions.

mod local;
#[cfg(feature = "postgres")]
mod postgres;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::call::Mark;
use crate::numbers::random;
use crate::order::Slot;
use crate::session::{Arbiter, SessionBuilder};

/// How many slots a domain remembers the latest writes to, at least. A write to a key has three, of which one is its own.
const REMEMBERED: usize = 100_000;

/// Some groups whose claims hold between sessions: their calls never overlap where they conflict.
///
/// A call asks the domain once it is free in its own session and approved, and is served in order of asking among the calls
/// that it conflicts with. Each call is atomic, but a turn is no transaction, so see
/// [`refuse_stale_writes`](SessionBuilder::refuse_stale_writes). Clones are the same domain.
///
/// ```standalone_crate
/// use tool_runtime::{Call, Domain, Registry, Session, Status, tool};
///
/// /// Show a balance.
/// #[tool(concurrency = "read", group = "accounts", key = name)]
/// async fn balance(name: &str) {}
///
/// /// Set a balance.
/// #[tool(group = "accounts", key = name)]
/// async fn set(name: &str) {}
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), tool_runtime::BuildError> {
/// let (registry, domain) = (Registry::collect()?, Domain::local(["accounts"]));
/// let session = || Session::builder(&registry).domain(&domain).refuse_stale_writes(true).build();
/// let (one, other, call) = (session()?, session()?, |tool| [Call::new("", tool, r#"{"name":"ada"}"#)]);
/// one.run(call("balance")).await;
/// other.run(call("set")).await;
/// assert_eq!(one.run(call("set")).await[0].status(), Status::Stale);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Domain(Arc<dyn Arbiter>);

impl Domain {
    /// A domain of `groups`, for the sessions of this process.
    pub fn local(groups: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(Arc::new(local::Local::new(set(groups))))
    }

    /// A domain of `groups`, for the sessions of any process that gives this `name` to the same database.
    ///
    /// The URL is as for [`Store::postgres`](crate::store::Store::postgres). It makes its tables and functions, and keeps two
    /// connections. While it cannot reach the database, calls that need it are denied, and those that run are cancelled. It
    /// recovers by itself. Dropping the last clone and its sessions blocks for a moment while it says goodbye.
    ///
    /// # Errors
    ///
    /// If the database cannot be used or is behind a pooler in transaction mode, or a live process has other groups under
    /// this name.
    #[cfg(feature = "postgres")]
    pub fn postgres(
        url: impl AsRef<str>,
        name: impl AsRef<str>,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Future<Output = Result<Self, crate::store::Error>> + Send {
        // An iterator with a closure over references would keep the future from being `Send`.
        let made = postgres::Postgres::new(url.as_ref().to_owned(), name.as_ref().to_owned(), set(groups));
        async { Ok(Self(Arc::new(made.await?))) }
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Domain").field("groups", self.0.groups()).finish_non_exhaustive()
    }
}

impl SessionBuilder {
    /// Has the session's claims in the groups of `domain` hold against its other sessions. A session has one domain.
    pub fn domain(self, domain: &Domain) -> Self {
        self.arbiter(domain.0.clone())
    }
}

fn set(groups: impl IntoIterator<Item = impl AsRef<str>>) -> BTreeSet<String> {
    groups.into_iter().map(|group| group.as_ref().to_owned()).collect()
}

/// For a domain that begins with no memory. Like its numbers, it fits a double, for those who pass JSON on.
fn new_id() -> u64 {
    random() >> 11
}

/// The slots in which a write makes `mark` stale, and the number after which it does, in the domain with this `id`.
fn watched(mark: &Mark, id: u64) -> (impl Iterator<Item = u64> + use<>, u64) {
    let slots = Slot::all(&mark.claims.access(&[])).flat_map(Slot::rivals).filter(Slot::is_write).map(Slot::id);
    (slots, if mark.domain == id { mark.number } else { 0 })
}

#[cfg(all(test, feature = "postgres"))]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::call::{Call, Output};
    use crate::registry::Registry;
    use crate::session::{CallHandle, Session, Verdict, tell};
    use crate::tool::Tool;

    /// On PostgreSQL, the loss of a seat that a call has given way from can be told after it has a new one.
    #[tokio::test]
    async fn news_of_a_loss_does_nothing_to_a_call_whose_seat_holds() {
        let run = async |_: serde_json::Value, call: CallHandle| {
            tell(vec![(call.clone(), Verdict::Lost("long ago".into()))]);
            Ok::<_, Infallible>(Output::new(call.is_cancelled().to_string()))
        };
        let tool = Tool::dynamic_with_call("hear", "Hear of a loss.", serde_json::json!({}), run).unwrap();
        let registry = Registry::builder().tool(tool).build().unwrap();
        let session = Session::builder(&registry).domain(&Domain::local(["fs"])).build().unwrap();
        assert_eq!(session.run([Call::new("", "hear", "{}")]).await[0].text(), "false");
    }
}
