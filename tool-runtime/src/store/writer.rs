//! Appends records to a log, each once and in order, whatever fails or is dropped on the way.

use serde::Serialize;

use super::backend::DynLog;
use super::error::Error;
use super::record::{self, Record};

pub(crate) struct Writer {
    log: Box<dyn DynLog>,
    /// How many commits the log is known to have.
    commits: u64,
    /// The next commit, which the log may have already. So it must be sent again as it is.
    in_doubt: Option<String>,
    /// Those that come after it.
    unsaved: Vec<Record<'static>>,
}

impl Writer {
    pub(super) fn new(log: Box<dyn DynLog>, commits: u64) -> Self {
        Self { log, commits, in_doubt: None, unsaved: Vec::new() }
    }

    /// Makes sure that the log is held, and returns a future that ends when it may not be.
    pub(crate) async fn hold(&mut self) -> Result<impl Future<Output = Error> + use<>, Error> {
        let loss = self.log.hold().await?;
        Ok(async {
            loss.await;
            Error::Lost
        })
    }

    pub(super) fn push(&mut self, record: Record<'static>) {
        self.unsaved.push(record);
    }

    /// Pushes a change of an agent's conversation.
    pub(crate) fn note(&mut self, change: &impl Serialize) {
        self.push(Record::Conversation(record::json(change)));
    }

    /// Makes all that was pushed durable.
    pub(crate) async fn save(&mut self) -> Result<(), Error> {
        self.settle().await?;
        if !self.unsaved.is_empty() {
            self.in_doubt = Some(record::write(self.commits, &std::mem::take(&mut self.unsaved)));
        }
        self.settle().await
    }

    /// Saves the record that `change` pushes. If that fails, it may be in the log or not, so the one that `undo`
    /// pushes follows it at the next save.
    pub(crate) async fn save_or_undo(
        &mut self,
        change: impl FnOnce(&mut Self),
        undo: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        self.save().await?;
        change(self);
        self.in_doubt = Some(record::write(self.commits, &std::mem::take(&mut self.unsaved)));
        undo(self);
        self.settle().await.inspect(|()| self.unsaved.clear())
    }

    async fn settle(&mut self) -> Result<(), Error> {
        if let Some(commit) = &self.in_doubt {
            self.log.append(self.commits, commit).await?;
            (self.commits, self.in_doubt) = (self.commits + 1, None);
        }
        Ok(())
    }
}
