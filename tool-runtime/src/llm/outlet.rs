//! Hands a message out in pieces that add up to it, each call under the id that it is going to have.

use super::ids::Ids;
use super::{Delta, Error, Request, Response};
use crate::call::Call;

/// What has been handed out of one message, since its latest restart.
pub(super) struct Outlet {
    ids: Ids,
    max_calls: usize,
    text: String,
    /// Each call as it came, and its id as it went out.
    calls: Vec<(Call, smol_str::SmolStr)>,
}

impl Outlet {
    pub(super) fn new(request: &Request<'_>) -> Self {
        let (text, calls) = Default::default();
        Self { ids: request.conversation.ids.clone(), max_calls: request.max_calls, text, calls }
    }

    /// Refuses a message with this many calls, if that is too many.
    pub(super) fn admit(&self, calls: usize) -> Result<(), Error> {
        if calls <= self.max_calls { Ok(()) } else { Err(Error::TooManyCalls { limit: self.max_calls }) }
    }

    /// Whether as many calls have gone out as a message may have.
    pub(super) fn is_full(&self) -> bool {
        self.calls.len() >= self.max_calls
    }

    /// Notes a piece that is about to go out, and gives a call its id.
    pub(super) fn pass(&mut self, mut delta: Delta) -> Delta {
        match &mut delta {
            Delta::Text(text) => self.text += text,
            Delta::Call(call) => {
                let id = self.ids.take(&call.id);
                self.calls.push((call.clone(), id.clone()));
                call.id = id;
            }
            Delta::Restart => {
                self.ids.roll_back();
                (self.text, self.calls) = Default::default();
            }
            Delta::Reasoning(_) | Delta::Arguments { .. } => {}
        }
        delta
    }

    /// The pieces that are still owed, now that the whole message is known. Its calls get their ids.
    pub(super) fn finish(&mut self, response: &mut Response) -> Vec<Delta> {
        let (text, calls) = (response.text(), &mut response.calls);
        let stands = |(passed, _): &(Call, _), call: &Call| passed == call && passed.withheld == call.withheld;
        let agrees = text.starts_with(&self.text)
            && self.calls.len() <= calls.len()
            && self.calls.iter().zip(&*calls).all(|(passed, call)| stands(passed, call));
        let mut owed = Vec::from_iter((!agrees).then(|| self.pass(Delta::Restart)));
        owed.extend((self.text != text).then(|| Delta::Text(text[self.text.len()..].to_owned())));
        owed.extend(calls[self.calls.len()..].iter().map(|call| self.pass(Delta::Call(call.clone()))));
        calls.iter_mut().zip(&self.calls).for_each(|(call, (_, id))| call.id.clone_from(id));
        owed
    }
}
