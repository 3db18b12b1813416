//! Runs that end with a value of a type.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::run::Run;
use super::{Agent, Reply};
use crate::llm::{Error, Prompt, ReplySchema, StopReason};

/// How often in one run the model is told that its reply does not fit.
const MAX_CORRECTIONS: usize = 2;

/// How each correction begins. Saved conversations are read by it, so it must never change.
pub(super) const CORRECTION: &str = "Your reply cannot be used:\n";

impl Agent {
    /// Like [`Agent::ask`], for a reply of type `T`. The model may call tools on the way.
    ///
    /// The schema goes with each request, as the provider's structured output where that can hold it, and else in the
    /// system prompt. The reply is validated and repaired as arguments are. If it does not fit, the model is told why
    /// in a user's message, up to twice.
    ///
    /// ```
    /// use tool_runtime::llm::{Agent, ScriptedModel};
    /// use tool_runtime::{Registry, Session};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let model = ScriptedModel::new().text("[2, 3, 500]").text("[2, 3, 5]");
    /// let mut agent = Agent::new(model, Session::builder(&Registry::empty()).build()?);
    /// assert_eq!(agent.ask_for::<Vec<u8>>("Name three primes.").await?, [2, 3, 5]);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask`], and [`Error::InvalidReply`] if the model refuses or its third reply does not fit.
    pub async fn ask_for<T: DeserializeOwned + JsonSchema>(&mut self, prompt: impl Into<Prompt>) -> Result<T, Error> {
        self.begin(prompt.into())?;
        self.resume_for().await
    }

    /// Like [`Agent::resume`], for a reply of type `T`.
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask_for`].
    pub async fn resume_for<T: DeserializeOwned + JsonSchema>(&mut self) -> Result<T, Error> {
        for _ in 0..self.step_limit() {
            if let Some(value) = self.step_for().await? {
                return Ok(value);
            }
        }
        Err(self.give_up().await)
    }

    /// Like [`Agent::step`], for a reply of type `T`.
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask_for`].
    pub async fn step_for<T: DeserializeOwned + JsonSchema>(&mut self) -> Result<Option<T>, Error> {
        let mut run = self.take_run();
        let stepped = async {
            let schema = ReplySchema::of::<T>()?;
            let Some(reply) = self.advance(&mut run, Some(&schema)).await? else { return Ok(None) };
            self.accept(&reply, &schema, &mut run)
        };
        let stepped = stepped.await;
        self.put_run(run, stepped)
    }

    fn accept<T: DeserializeOwned>(
        &mut self,
        reply: &Reply,
        schema: &ReplySchema,
        run: &mut Run,
    ) -> Result<Option<T>, Error> {
        let problems = match reply.stop_reason() {
            StopReason::Refusal => {
                return Err(Error::InvalidReply { reason: format!("it is a refusal: {}", reply.text()) });
            }
            // What is left of a number or a text can look whole.
            StopReason::Length => "- it was cut off by the limit on tokens; write less".to_owned(),
            _ => match schema.read(reply.text(), self.session.rules()) {
                Ok(value) => return Ok(Some(value)),
                Err(problems) => problems,
            },
        };
        if run.corrections == MAX_CORRECTIONS {
            let reason = Vec::from_iter(problems.lines().map(|line| line.trim_start_matches("- "))).join("; ");
            return Err(Error::InvalidReply { reason });
        }
        run.corrections += 1;
        self.push(format!("{CORRECTION}{problems}\nReply again, with nothing but JSON that fits the schema."));
        Ok(None)
    }
}
