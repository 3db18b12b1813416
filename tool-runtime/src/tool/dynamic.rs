//! Tools that are made at run time.

use std::error::Error;
use std::panic::Location;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tool;
use super::invocation::{CallHandle, Invocation, Returned, Verdict, Work};
use super::state::State;
use crate::arguments::Schema;
use crate::call::Output;
use crate::contain::BoxFuture;
use crate::error::BuildError;
use crate::wording::error_text;

/// A function that has its arguments.
struct Dynamic<F>(F);

impl<F: FnOnce(CallHandle) -> BoxFuture<'static, Returned> + Send + 'static> Invocation for Dynamic<F> {
    fn classify(self: Box<Self>, _: State<'_>, _: &mut Verdict) -> Box<dyn Invocation> {
        self
    }

    fn start(self: Box<Self>, call: &CallHandle) -> Work {
        Work::Async(self.0(call.clone()))
    }
}

impl Tool {
    /// Makes a tool from a JSON Schema and an async function over the validated arguments.
    ///
    /// The tool is exclusive unless [`Tool::access`] says otherwise. Its schema is enforced as
    /// given. A result that serializes as a string is the text, and any other is sent as JSON.
    ///
    /// ```
    /// use tool_runtime::serde_json::{Value, json};
    /// use tool_runtime::{Claim, Tool};
    ///
    /// let schema = json!({
    ///     "type": "object",
    ///     "properties": { "word": { "type": "string" } },
    ///     "required": ["word"],
    /// });
    /// let lookup = Tool::dynamic("lookup", "Look a word up.", schema, |args: Value| async move {
    ///     Ok::<_, String>(format!("no entry for {}", args["word"]))
    /// })?
    /// .access(|args| Claim::read("dictionary").key(args["word"].as_str().unwrap_or_default()));
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is blank, or the schema is not a valid schema of an object or refers to
    /// another document. Nothing is ever fetched.
    #[track_caller]
    pub fn dynamic<F, Fut, T, E>(
        name: impl AsRef<str>,
        description: impl AsRef<str>,
        schema: Value,
        function: F,
    ) -> Result<Self, BuildError>
    where
        F: Fn(Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        Self::dynamic_with_call(name, description, schema, move |arguments, _| {
            let future = function(arguments);
            async move {
                let json = serde_json::to_string(&future.await.map_err(Into::into)?)?;
                let text = if json.starts_with('"') { serde_json::from_str(&json)? } else { json };
                Ok::<_, Box<dyn Error + Send + Sync>>(Output::new(text))
            }
        })
    }

    /// Like [`Tool::dynamic`], for a function that needs its [`CallHandle`] or returns images.
    ///
    /// # Errors
    ///
    /// As for [`Tool::dynamic`].
    #[track_caller]
    pub fn dynamic_with_call<F, Fut, E>(
        name: impl AsRef<str>,
        description: impl AsRef<str>,
        schema: Value,
        function: F,
    ) -> Result<Self, BuildError>
    where
        F: Fn(Value, CallHandle) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Output, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let function = Arc::new(function);
        Self::from_function(name.as_ref(), description.as_ref(), schema, move |arguments| {
            let function = function.clone();
            move |call| {
                let future = function(arguments, call);
                Box::pin(async move {
                    let returned = future.await.map_err(Into::into);
                    returned.map_err(|error| error_text(&*error).into())
                })
            }
        })
    }

    /// Makes a tool whose calls somebody else runs, such as a browser or a person.
    ///
    /// A call is validated, takes its place in the order, and is then always [deferred](crate::Decision::defer). It
    /// ends with [`Resolution::answer`](crate::Resolution::answer), `fail` or `deny`.
    ///
    /// The tool is exclusive unless it is given claims. All later calls of its turn would then await the answer too, and in
    /// a [domain](crate::Domain) it would make each resource stale.
    ///
    /// ```
    /// use tool_runtime::serde_json::json;
    /// use tool_runtime::{Claim, Tool};
    ///
    /// let locate = Tool::external("locate", "Ask the browser where it is.", json!({ "type": "object" }))?;
    /// let locate = locate.fixed_access(Claim::read("browser"));
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Tool::dynamic`].
    #[track_caller]
    pub fn external(name: impl AsRef<str>, description: impl AsRef<str>, schema: Value) -> Result<Self, BuildError> {
        let bind = |_| |_| unreachable!("a session defers an external call");
        Ok(Self { external: true, ..Self::from_function(name.as_ref(), description.as_ref(), schema, bind)? })
    }

    /// `bind` runs when a call is submitted, and what it returns when that call starts.
    #[track_caller]
    pub(crate) fn from_function<F: FnOnce(CallHandle) -> BoxFuture<'static, Returned> + Send + 'static>(
        name: &str,
        description: &str,
        schema: Value,
        bind: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Result<Self, BuildError> {
        let tool = Self::new(
            name,
            description,
            Arc::new(Schema::given(schema)),
            Arc::new(move |source| Ok(Box::new(Dynamic(bind(Value::deserialize(source)?))))),
            Location::caller(),
        );
        tool.validate().map(|()| tool)
    }
}
