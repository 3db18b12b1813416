//! What the model is told when a call has no result of its own.
//!
//! The text of a call that never ran starts with "Not run". That of a call which was cut short
//! starts with the warning, so that the cap on results never takes it away.

use std::time::Duration;

use crate::arguments::CUT_OFF;
pub(super) use crate::call::{Answer, cancelled, denied, interrupted, pending};
use crate::call::{Call, Outcome, Output, Status, Withheld};
use crate::order::{Access, Claim};
use crate::terminal::{escaped, plain};
use crate::wording::{clip, quote};

pub(super) fn timed_out(limit: Duration) -> Answer {
    (Status::TimedOut, format!("Cut short, and may have taken effect: the call timed out after {limit:?}.").into())
}

/// For a tool that has returned `output` in its grace period, after it had timed out.
#[cold]
pub(super) fn stopped_late(limit: Duration, mut output: Output) -> Answer {
    let (status, warning) = timed_out(limit);
    output.set_text(format!("{} As it stopped, the tool said:\n{}", warning.text(), output.text()));
    (status, output)
}

/// For a call whose timeout could not be kept.
pub(super) fn no_timers() -> Answer {
    let text = "Cut short, and may have taken effect: the call has a timeout, but its tokio runtime has no timers; \
                build the runtime with `enable_time`.";
    (Status::Panicked, text.into())
}

pub(super) fn panicked(what: &str, message: &str) -> Answer {
    (Status::Panicked, format!("Cut short, and may have taken effect: {what} panicked: {message}").into())
}

/// For a call that was deferred where nobody could resume it.
pub(super) fn cannot_pause() -> Answer {
    denied("it would have to pause for an answer, which a call of a sub-agent or of an MCP client cannot do")
}

/// For a call that would have to come before the one with the outcome `later`.
pub(super) fn overtaken(later: &Outcome) -> Answer {
    let text = format!(
        "Not run: since the pause, this call has come to conflict with the later call to {} (id {}), which has run \
         already. Send it again if it is still needed.",
        quote(&later.name),
        quote(&later.id),
    );
    (Status::Invalid, text.into())
}

/// For a write to what `seen` claims.
pub(super) fn stale(seen: &Access) -> Answer {
    let resource = String::from_iter(seen.claims().iter().map(Claim::resource));
    let text = format!(
        "Not run: somebody else may have changed {} since you last saw it. Read it again, and then send this call again \
         in a later message, if it is still right.",
        quote(&resource),
    );
    (Status::Stale, text.into())
}

pub(super) fn unreachable(reason: &str) -> Answer {
    denied(&format!("the domain that keeps agents apart cannot be reached: {}", plain(reason, 500)))
}

/// For a call that has not run this time, but may have before.
pub(super) fn not_again((status, reason): Answer) -> Answer {
    let (interrupted, mut output) = interrupted();
    let reason = match status {
        Status::Cancelled => return (interrupted, output),
        // The usual words would have the model send it anew, under another key.
        Status::Stale => "somebody else may have changed what it writes, so find out whether it has taken effect.",
        _ => reason.text().strip_prefix("Not run: ").unwrap_or(reason.text()),
    };
    output.set_text(format!("{} It could not go on: {reason}", output.text()));
    (interrupted, output)
}

/// Tells the model that its call was given other `arguments`.
pub(super) fn edited((status, mut output): Answer, arguments: &str) -> Answer {
    let note = format!("[Whoever approved this call changed its arguments to: {}]", clip(arguments, 4000));
    let parts =
        if matches!(status, Status::Ok | Status::Failed) { [&note, output.text()] } else { [output.text(), &note] };
    output.set_text(parts.join("\n"));
    (status, output)
}

pub(super) fn withheld(reason: Withheld) -> Answer {
    let reason = match reason {
        Withheld::CutOff => CUT_OFF,
        Withheld::Stopped => "the provider stopped the message that held this call",
        Withheld::Damaged => "the call was damaged on its way; send it again",
        Withheld::Repeated => {
            "this is a second copy of an earlier call of its message; if you meant it twice, send it again"
        }
        Withheld::Unwanted => "no tool may be called now",
        Withheld::Recorded => "this call is from the history; run those of the response instead",
    };
    (Status::Invalid, format!("Not run: {reason}.").into())
}

pub(super) fn invalid(call: &Call, problems: &str) -> Answer {
    let problems = clip(&escaped(&clip(problems, 3880), "\n"), 3880).into_owned();
    (Status::Invalid, format!("Not run: invalid arguments for {}.\n{problems}", quote(&call.name)).into())
}

/// The answer of the calls that are skipped because of the call with the outcome `cause`.
pub(super) fn skipped(cause: &Outcome) -> Answer {
    let why = match cause.status {
        Status::TimedOut => "timed out, so its effect is unknown",
        Status::Panicked => "panicked, so its effect is unknown",
        Status::Interrupted => "was interrupted, so its effect is unknown",
        Status::Failed => "failed",
        Status::Denied => "was denied",
        Status::Skipped => "was skipped",
        Status::Stale => "was stale",
        _ => "was invalid",
    };
    let text = format!(
        "Not run: skipped, because it depends on the earlier call to {} (id {}), which {why}. Check the state, then \
         send this call again if it is still needed.",
        quote(&cause.name),
        quote(&cause.id),
    );
    (Status::Skipped, text.into())
}
