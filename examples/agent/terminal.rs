//! The user's side: questions, answers and what the agent does.

use std::io::Write;

use tokio::sync::{Mutex, mpsc};
use tool_runtime::llm::Delta;
use tool_runtime::{CallHandle, Decision, Event, EventKind};

/// Standard input, for one question at a time.
pub struct Terminal(Mutex<mpsc::Receiver<String>>);

impl Terminal {
    pub fn new() -> Self {
        let (sender, lines) = mpsc::channel(1);
        // A read cannot be cancelled, so it gets a thread that the program does not wait for.
        std::thread::spawn(move || {
            std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
        });
        Self(Mutex::new(lines))
    }

    /// Returns `None` at the end of the input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        let mut lines = self.0.lock().await;
        eprint!("{question}");
        lines.recv().await
    }

    pub async fn approve(&self, call: &CallHandle) -> Decision {
        let question = format!("Allow {}? [y/N] ", printable(&format!("{} {}", call.tool().name(), call.arguments())));
        match self.ask(&question).await.map(|answer| answer.trim().to_lowercase()).as_deref() {
            Some("y" | "yes") => Decision::allow(),
            Some(_) => Decision::deny("the user said no"),
            None => Decision::deny("nobody is at the terminal to approve it"),
        }
    }
}

pub fn show_delta(delta: &Delta) {
    match delta {
        Delta::Text(text) => print!("{}", printable(text)),
        Delta::Restart => println!("\n[starting over]"),
        _ => {}
    }
    let _ = std::io::stdout().flush();
}

pub fn show_event(event: &Event) {
    let EventKind::Ended { outcome, waited, ran, .. } = event.kind() else { return };
    let short = |text: &str| {
        let ellipsis = if text.chars().count() > 120 { "…" } else { "" };
        printable(&text.chars().take(120).collect::<String>()).replace('\n', "\\n") + ellipsis
    };
    println!("#{} {} {}", event.number(), short(event.call().name()), short(event.call().arguments()));
    println!("   waited {waited:.0?}, ran {ran:.0?}, {}: {}", outcome.status(), short(outcome.text()));
}

/// A model's text must not move the cursor, or reorder what is shown.
fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
