//! A domain in PostgreSQL. `tables.sql` keeps the order, and a [`Member`] speaks for all the sessions of this process.

mod change;
mod member;
mod wire;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use crate::contain::lock;
use crate::order::Access;
use crate::session::{Arbiter, CallHandle, News, Request, Seat, Verdict};
use crate::store::Error;
use crate::store::postgres::Link;
use member::{Command, Member, Waiter};
use wire::Wire;

pub(super) struct Postgres {
    groups: BTreeSet<String>,
    asked: AtomicU64,
    /// The member ends once this and all seats are dropped, which lets the link end.
    commands: mpsc::UnboundedSender<Command>,
    _link: Link,
}

struct PostgresSeat {
    id: u64,
    waiter: Arc<Waiter>,
    commands: mpsc::UnboundedSender<Command>,
}

impl Postgres {
    pub(super) async fn new(url: String, name: String, groups: BTreeSet<String>) -> Result<Self, Error> {
        let (link, (commands, received)) = (Link::new(url).await?, mpsc::unbounded_channel());
        let (server, leases, listed) = (link.server.clone(), link.leases.clone(), groups.clone());
        let joined = link.spawn(async move {
            let mut wire = Wire::new(server, leases, name, &listed).await?;
            let term = wire.join().await?;
            Ok::<_, String>((wire, term))
        });
        let (wire, term) = joined.await.map_err(Error::stopped)?.map_err(Error::backend)?;
        link.spawn(Member::new(wire, received).serve(term));
        Ok(Self { groups, asked: AtomicU64::new(0), commands, _link: link })
    }
}

impl Arbiter for Postgres {
    fn groups(&self) -> &BTreeSet<String> {
        &self.groups
    }

    fn ask(&self, call: CallHandle, request: Request) -> (Arc<dyn Seat>, Option<Verdict>) {
        let waiter = Arc::new(Waiter { call: Mutex::new(Some(call)), lease: Default::default() });
        let id = self.asked.fetch_add(1, Ordering::Relaxed);
        let sent = self.commands.send(Command::Ask { id, waiter: waiter.clone(), request });
        let verdict = sent.is_err().then(|| {
            _ = waiter.lease.set(None);
            Verdict::Lost("its thread has stopped".into())
        });
        (Arc::new(PostgresSeat { id, waiter, commands: self.commands.clone() }), verdict)
    }
}

impl Seat for PostgresSeat {
    fn release(&self, kept: Option<Access>, has_run: bool) -> Vec<News> {
        let _left = lock(&self.waiter.call).take_if(|_| kept.is_none());
        _ = self.commands.send(Command::Release { id: self.id, kept, has_run });
        Vec::new()
    }

    fn is_lost(&self) -> bool {
        self.waiter.lease.get().is_some_and(|lease| lease.as_ref().is_none_or(|lease| !lease.is_live()))
    }
}
