//! Speaks to the database for all the calls of one process.
//!
//! One exchange is under way at a time, and what comes meanwhile shares the next. A failed one is sent again. If they fail
//! for as long as a lease is trusted, the term ends: its calls are lost, and the next call to ask begins a new one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};

use super::change;
use super::wire::{BATCH, Term, TicketState, Wire};
use crate::contain::lock;
use crate::order::Access;
use crate::session::{CallHandle, Grant, News, Request, Verdict, tell};
use crate::store::lease::{BEAT, Lease, TRUST};

/// The pause before a failed exchange is sent again.
const RETRY: Duration = Duration::from_millis(100);

/// How long releases wait for a call with which to share their commit, if no call of this process waits. That halves the
/// commits of a busy session, and costs a waiter elsewhere this much.
const LINGER: Duration = Duration::from_millis(1);

pub(super) enum Command {
    Ask { id: u64, waiter: Arc<Waiter>, request: Request },
    Release { id: u64, kept: Option<Access>, has_run: bool },
}

/// What a seat shares with the member.
pub(super) struct Waiter {
    /// Absent once the call has left, so that the member keeps no session alive.
    pub(super) call: Mutex<Option<CallHandle>>,
    /// Set when the member takes the call up: the lease of its term, or none if there can be no term.
    pub(super) lease: OnceLock<Option<Arc<Lease>>>,
}

impl Waiter {
    fn news(&self, verdict: Verdict) -> Option<News> {
        Some((lock(&self.call).clone()?, verdict))
    }
}

pub(super) struct Member {
    wire: Wire,
    commands: mpsc::UnboundedReceiver<Command>,
    /// The calls of this term that have no verdict yet, and those that have, by their ids. None has left.
    waiting: BTreeMap<u64, Arc<Waiter>>,
    answered: BTreeMap<u64, Arc<Waiter>>,
    /// Those that the database is not known to have made, in order.
    changes: VecDeque<Value>,
}

impl Member {
    pub(super) fn new(wire: Wire, commands: mpsc::UnboundedReceiver<Command>) -> Self {
        Self { wire, commands, waiting: BTreeMap::new(), answered: BTreeMap::new(), changes: VecDeque::new() }
    }

    /// Returns once no more commands can come.
    pub(super) async fn serve(mut self, first: Term) {
        let mut next = Some(first);
        while let Some(mut term) = next {
            let (lease, mut failure) = (term.lease.clone(), None);
            tokio::select! {
                biased;
                () = lease.clone().lost() => {}
                is_closed = self.attend(&mut term, &mut failure) => if is_closed { return },
            }
            lease.end();
            // Unless some call still has it, the others need not wait for it to expire.
            drop((lease, term));
            let reason: Arc<str> = failure.as_deref().unwrap_or("the hold on it was lost").into();
            self.changes.clear();
            let calls = [&mut self.waiting, &mut self.answered].into_iter().flat_map(std::mem::take);
            tell(calls.filter_map(|(_, waiter)| waiter.news(Verdict::Lost(reason.clone()))).collect());
            next = self.rejoin().await;
        }
    }

    /// Waits for a call that asks, and begins a term for it.
    async fn rejoin(&mut self) -> Option<Term> {
        loop {
            let mut next = Some(self.commands.recv().await?).filter(|command| matches!(command, Command::Ask { .. }));
            if next.is_none() {
                continue;
            }
            let began = Instant::now();
            let reason: Arc<str> = match self.wire.join().await {
                Ok(term) => {
                    next.into_iter().for_each(|command| self.take(command, &term));
                    return Some(term);
                }
                Err(reason) => reason.into(),
            };
            // The calls behind these, in their own turns, would each wait as long again.
            let until = Instant::now() + began.elapsed() / 20;
            while let Some(command) = next {
                if let Command::Ask { waiter, .. } = command {
                    _ = waiter.lease.set(None);
                    tell(Vec::from_iter(waiter.news(Verdict::Lost(reason.clone()))));
                }
                next = timeout_at(until, self.commands.recv()).await.ok().flatten();
            }
        }
    }

    /// Returns once exchanges have failed for too long, with the latest `failure`, or else says that no more commands come.
    async fn attend(&mut self, term: &mut Term, failure: &mut Option<String>) -> bool {
        let (mut failing_since, mut has_more) = (None, false);
        loop {
            if self.changes.is_empty() && !has_more && failure.is_none() {
                tokio::select! {
                    command = self.commands.recv() => match command {
                        Some(command) => self.take(command, term),
                        None => return true,
                    },
                    () = self.wire.heard.notified() => {}
                    // A death sends no notification.
                    () = sleep(BEAT), if !self.waiting.is_empty() => {}
                }
            }
            let until = Instant::now() + LINGER;
            while self.waiting.is_empty()
                && let Ok(Some(command)) = timeout_at(until, self.commands.recv()).await
            {
                self.take(command, term);
            }
            while let Ok(command) = self.commands.try_recv() {
                self.take(command, term);
            }
            let (began, count) = (Instant::now(), self.changes.len().min(BATCH));
            match self.wire.exchange(term, &self.changes.make_contiguous()[..count]).await {
                Ok(states) => {
                    self.changes.drain(..count);
                    (*failure, failing_since, has_more) = (None, None, states.len() == BATCH);
                    tell(states.into_iter().filter_map(|state| self.news(state, term.domain)).collect());
                }
                Err(error) => {
                    tracing::warn!(target: "tool_runtime", error, "a domain was not reached");
                    *failure = Some(error);
                    if failing_since.get_or_insert(began).elapsed() > TRUST {
                        return false;
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    fn take(&mut self, command: Command, term: &Term) {
        match command {
            Command::Ask { id, waiter, request } => {
                _ = waiter.lease.set(Some(term.lease.clone()));
                self.waiting.insert(id, waiter);
                self.changes.push_back(change::ask(id, &request, term.domain));
            }
            Command::Release { id, kept, has_run } => {
                let is_known = match kept {
                    Some(_) => self.answered.contains_key(&id),
                    None => self.answered.remove(&id).or_else(|| self.waiting.remove(&id)).is_some(),
                };
                self.changes.extend(is_known.then(|| change::release(id, kept.as_ref(), has_run)));
            }
        }
    }

    fn news(&mut self, TicketState { id, number, is_free, stale }: TicketState, domain: u64) -> Option<News> {
        if !is_free {
            return self.waiting.get(&id)?.news(Verdict::Contended);
        }
        let waiter = self.waiting.remove(&id)?;
        self.answered.insert(id, waiter.clone());
        waiter.news(stale.map_or(Verdict::Granted(Grant { domain, number }), Verdict::Stale))
    }
}
