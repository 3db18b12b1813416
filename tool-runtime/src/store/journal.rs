//! The one holder of a conversation's log.

use std::borrow::Cow;
use std::fmt;

use super::contents::Contents;
use super::error::Error;
use super::record::Record;
use super::writer::Writer;
use crate::call::{Call, Checkpoint, Entry, Resolution, TurnKey};
use crate::session::{Keeper, Logged, Session};

/// The log of one conversation, which nobody else can open until this is dropped. The [module](super) has an example.
pub struct Journal {
    key: String,
    /// With all that `writer` has been given, saved or not, except for a resolution.
    pub(crate) contents: Contents,
    pub(crate) writer: Writer,
    /// The session that knows what the outcomes in `contents` have seen.
    told: Option<TurnKey>,
}

impl Journal {
    pub(super) fn new(key: String, contents: Contents, writer: Writer) -> Self {
        Self { key, contents, writer, told: None }
    }

    /// What it holds. After an error, that includes outcomes that are yet to be saved.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Like [`Session::advance`], for the `calls` of the message with the key `turn`. If the journal has that
    /// turn, it goes on from the record, so a request can be repeated after any failure.
    ///
    /// A call that is not read-only starts once the log says so, and an outcome is in the log before a call that
    /// waited for it starts, an event tells of it or this returns. Dropping the future is like a crash.
    ///
    /// # Errors
    ///
    /// If the turn had other calls, the store fails or the hold on the journal is lost. When the store fails, nothing
    /// more starts and running calls finish. Their outcomes are kept here, and saved when this is tried again.
    pub fn advance(
        &mut self,
        session: &Session,
        turn: impl AsRef<str>,
        calls: impl IntoIterator<Item = Call>,
    ) -> impl Future<Output = Result<Checkpoint, Error>> {
        // An iterator with a closure over references would keep the future from being `Send`.
        let (key, checkpoint) = (turn.as_ref().to_owned(), Checkpoint::new(calls));
        async move {
            let turn = match self.position(&key) {
                Ok(turn) if self.contents.turns[turn].1.calls() == checkpoint.calls() => turn,
                Ok(_) => return Err(Error::OtherCalls { turn: key }),
                Err(_) => {
                    self.writer
                        .push(Record::Turn { key: key.clone().into(), checkpoint: Cow::Owned(checkpoint.clone()) });
                    self.contents.begin(key, checkpoint)
                }
            };
            self.run(session, turn).await
        }
    }

    /// Like [`Journal::advance`], for a turn that the journal has: after a resolution, an error or a crash.
    ///
    /// A call that a crash has cut short is [interrupted](crate::Status::Interrupted), and its dependants are
    /// skipped. One that is read-only or [idempotent](crate::Tool::idempotent) runs again, unless it had narrowed.
    ///
    /// # Errors
    ///
    /// If there is no such turn, or as for [`Journal::advance`].
    pub async fn resume(&mut self, session: &Session, turn: impl AsRef<str>) -> Result<Checkpoint, Error> {
        let turn = self.position(turn.as_ref())?;
        self.run(session, turn).await
    }

    /// Saves a [resolution](Checkpoint::resolve) for the call at `position` of a turn. It takes effect when the
    /// turn is [resumed](Self::resume).
    ///
    /// # Errors
    ///
    /// If there is no such turn, the resolution is refused or the store fails. The call then still awaits one here,
    /// but a store that has failed may have saved it all the same, for the journal's next holder.
    pub async fn resolve(
        &mut self,
        turn: impl AsRef<str>,
        position: usize,
        resolution: Resolution,
    ) -> Result<(), Error> {
        let turn = self.position(turn.as_ref())?;
        let checkpoint = &mut self.contents.turns[turn].1;
        let (resolved, awaiting) = (checkpoint.resolved(position, resolution)?, checkpoint.entry(position));
        let push = |entry| move |writer: &mut Writer| writer.push(change(turn, position, entry));
        self.writer.save_or_undo(push(resolved.clone()), push(awaiting)).await?;
        checkpoint.set(position, resolved);
        Ok(())
    }

    fn position(&self, turn: &str) -> Result<usize, Error> {
        self.contents.positions.get(turn).copied().ok_or_else(|| Error::UnknownTurn { turn: turn.to_owned() })
    }

    async fn run(&mut self, session: &Session, turn: usize) -> Result<Checkpoint, Error> {
        let lost = self.writer.hold().await?;
        if self.told.replace(session.identity()) != self.told {
            session.recall(self.contents.turns().flat_map(|(_, checkpoint)| checkpoint.outcomes()));
        }
        let checkpoint = &mut self.contents.turns[turn].1;
        Logged::resume(session, checkpoint).run(&mut Turn { turn, checkpoint, writer: &mut self.writer }, lost).await?;
        Ok(checkpoint.clone())
    }
}

fn change(turn: usize, index: usize, entry: Entry) -> Record<'static> {
    Record::Call { turn, index, entry: Box::new(entry.into()) }
}

/// A turn that is being run.
struct Turn<'a> {
    turn: usize,
    checkpoint: &'a mut Checkpoint,
    writer: &'a mut Writer,
}

impl Keeper for Turn<'_> {
    type Error = Error;

    fn note(&mut self, index: usize, entry: Entry) {
        if self.checkpoint.set(index, entry) {
            self.writer.push(change(self.turn, index, self.checkpoint.entry(index)));
        }
    }

    async fn save(&mut self) -> Result<(), Error> {
        self.writer.save().await
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("key", &self.key).finish_non_exhaustive()
    }
}
