//! A turn that has not ended, as plain data.

use smol_str::SmolStr;

use super::key::TurnKey;
use super::outcome::{Outcome, Status, pending};
use super::request::Call;
use super::resolution::{Resolution, ResolveError, Resolved};
use super::standing::{Attempt, Entry, Stage, Standing};

/// The calls of one message and how far each has come: all that a paused turn needs to go on, in any process.
///
/// It serializes with a format version, and every later release reads what an earlier one wrote. It holds the
/// approvals that were given, so keep it where a client cannot change it.
///
/// ```standalone_crate
/// use tool_runtime::{Call, Checkpoint, Decision, Registry, Resolution, Session, Status, serde_json, tool};
///
/// /// Refund an order.
/// #[tool(group = "orders", approval)]
/// async fn refund(order: u32) {}
///
/// /// Show an order.
/// #[tool(concurrency = "read", group = "orders")]
/// async fn show(order: u32) {}
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let session = Session::builder(&Registry::collect()?).approver(|_| async { Decision::defer() }).build()?;
/// let mut checkpoint = Checkpoint::new(["refund", "show"].map(|tool| Call::new("", tool, r#"{"order":7}"#)));
/// session.advance(&mut checkpoint).await;
/// assert_eq!(checkpoint.outcomes()[1].status(), Status::Pending); // it must see the refund
/// let saved = serde_json::to_string(&checkpoint)?;
///
/// let mut checkpoint: Checkpoint = serde_json::from_str(&saved)?;
/// checkpoint.resolve(0, Resolution::approve())?;
/// session.advance(&mut checkpoint).await;
/// assert!(checkpoint.is_done());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub(crate) key: TurnKey,
    /// As they were given.
    calls: Vec<Call>,
    /// These two have one for each call, and together they are its [`Entry`].
    standings: Vec<Standing>,
    outcomes: Vec<Outcome>,
}

impl Checkpoint {
    /// The calls of one message, none of which has run.
    pub fn new(calls: impl IntoIterator<Item = Call>) -> Self {
        let unstarted = |call: Call| {
            let (status, output) = pending(false, false);
            let outcome = Outcome::new(&call, status, output);
            (call, Entry { standing: Standing::default(), outcome })
        };
        Self::of(TurnKey::random(), calls.into_iter().map(unstarted))
    }

    pub(crate) fn of(key: TurnKey, calls: impl IntoIterator<Item = (Call, Entry)>) -> Self {
        let split = |(call, entry): (Call, Entry)| {
            let Entry { standing, outcome } = Entry::new(&call, entry.standing, entry.outcome);
            (call, standing, outcome)
        };
        let (calls, standings, outcomes) = calls.into_iter().map(split).collect();
        Self { key, calls, standings, outcomes }
    }

    /// The calls that were deferred and have no resolution, each with its position in the turn.
    ///
    /// Their arguments are valid, and are shown after any repairs.
    pub fn awaiting(&self) -> impl Iterator<Item = (usize, &Call)> {
        let awaits = |&index: &usize| self.standings[index].stage == Stage::Awaiting;
        (0..self.calls.len()).filter(awaits).map(|index| (index, self.call(index)))
    }

    /// Says what is to become of the call at `position`. That happens at the next [advance](crate::Session::advance).
    ///
    /// # Errors
    ///
    /// If the call is not [awaiting](Self::awaiting), or is external and `resolution` approves it.
    pub fn resolve(&mut self, position: usize, resolution: Resolution) -> Result<(), ResolveError> {
        self.set(position, self.resolved(position, resolution)?);
        Ok(())
    }

    /// One outcome for each call, in call order. It is [`Status::Pending`] until the call has ended.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// Whether each call has ended.
    pub fn is_done(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.status != Status::Pending)
    }

    /// The entry that the call at `index` would have with `resolution`.
    pub(crate) fn resolved(&self, index: usize, resolution: Resolution) -> Result<Entry, ResolveError> {
        match self.standings.get(index).map(|standing| &standing.stage) {
            None => return Err(ResolveError::UnknownCall),
            Some(Stage::Waiting) if self.outcomes[index].status == Status::Pending => {
                return Err(ResolveError::NotDeferred);
            }
            Some(Stage::Waiting | Stage::Resolved(_)) => return Err(ResolveError::AlreadyResolved),
            Some(Stage::Awaiting) => {}
        }
        let (Entry { mut standing, mut outcome }, call) = (self.entry(index), self.call(index));
        if resolution.verdict == Resolved::Approved && standing.attempt == Some(Attempt::HandedOut) {
            return Err(ResolveError::External);
        }
        if let Some(arguments) = resolution.arguments {
            (standing.amended, standing.is_edited) = (Some(Call::new(&call.id, &call.name, arguments)), true);
            outcome.repairs = Box::default();
        }
        standing.stage = Stage::Resolved(resolution.verdict);
        Ok(Entry::new(&self.calls[index], standing, outcome))
    }

    pub(crate) fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub(crate) fn standings(&self) -> &[Standing] {
        &self.standings
    }

    /// The call at `index` as it is now.
    pub(crate) fn call(&self, index: usize) -> &Call {
        self.standings[index].amended.as_ref().unwrap_or(&self.calls[index])
    }

    pub(crate) fn entry(&self, index: usize) -> Entry {
        Entry { standing: self.standings[index].clone(), outcome: self.outcomes[index].clone() }
    }

    /// Returns whether that has changed anything.
    pub(crate) fn set(&mut self, index: usize, entry: Entry) -> bool {
        let Entry { standing, outcome } = Entry::new(&self.calls[index], entry.standing, entry.outcome);
        let differs = standing != self.standings[index] || outcome != self.outcomes[index];
        (self.standings[index], self.outcomes[index]) = (standing, outcome);
        differs
    }

    pub(crate) fn set_id(&mut self, index: usize, id: SmolStr) {
        self.calls[index].id = id;
        self.set(index, self.entry(index));
    }
}
