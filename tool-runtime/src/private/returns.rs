//! Turns what a function returns into an output, by its traits and never by its spelling.
//!
//! A [`Probe`] dereferences to the one of the next level, so a method call takes the first level
//! whose impl fits the type. The last level fits every type and has its bound on the method,
//! which makes a type that fits nothing one clear error.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Declaration;
use super::object::serialized;
use crate::call::Output;
use crate::tool::{Results, Returned};
use crate::wording::error_text;

/// Stands for the type `T` in a method call.
#[derive(Debug)]
pub struct Probe<T, const LEVEL: u8>(PhantomData<fn() -> T>);

/// The first level for the type of a value.
#[inline]
pub fn probe<T>(_: &T) -> Probe<T, 0> {
    Probe(PhantomData)
}

/// Stands for a value in code that is there for its types alone, and never runs.
pub fn never<T>() -> T {
    unreachable!("nothing calls or polls this code")
}

/// The first level for the type of a value that does not exist.
pub fn probe_result<T>(_: &Option<T>) -> Probe<T, 0> {
    Probe(PhantomData)
}

macro_rules! levels {
    ($($level:literal => $next:literal),*) => {$(
        impl<T> Deref for Probe<T, $level> {
            type Target = Probe<T, $next>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Probe(PhantomData)
            }
        }
    )*};
}

levels!(0 => 1, 1 => 2, 2 => 3);

/// Has no impl.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return a `Result` inside a `Result` or an `Option`",
    label = "the inner `Err` would reach the model as a success",
    note = "return one `Result`: flatten the two with `?`, or turn `Option<Result<T, E>>` inside out with `.transpose()`"
)]
pub trait NotNested {}

/// What can be sent as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's result",
    label = "needs `Serialize`",
    note = "add `#[derive(serde::Serialize)]` to `{Self}`, or return a string or a `tool_runtime::Output`"
)]
pub trait Json {
    fn json(&self) -> serde_json::Result<String>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Json for T {
    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

/// What has a schema to publish.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no schema to publish",
    label = "`output_schema` needs `JsonSchema`",
    note = "add `#[derive(schemars::JsonSchema)]` to `{Self}`, or remove `output_schema`"
)]
pub trait Published {
    fn schema() -> Value;
}

#[diagnostic::do_not_recommend]
impl<T: JsonSchema> Published for T {
    fn schema() -> Value {
        serialized::<T>()
    }
}

/// What can be told to the model as an error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's error",
    label = "needs `Display`",
    note = "implement `std::fmt::Display` for `{Self}`: the model reads its message"
)]
pub trait Message {
    fn message(&self) -> String;
}

#[diagnostic::do_not_recommend]
impl<T: Display> Message for T {
    fn message(&self) -> String {
        self.to_string()
    }
}

impl<T, E> Probe<Result<T, E>, 0> {
    #[inline]
    pub fn split(&self, result: Result<T, E>) -> Result<T, E> {
        result
    }

    pub fn output<N: NotNested>(&self, _: N) -> Returned {
        unreachable!("`NotNested` has no impl")
    }
}

impl<T, E> Probe<Option<Result<T, E>>, 0> {
    pub fn output<N: NotNested>(&self, _: N) -> Returned {
        unreachable!("`NotNested` has no impl")
    }
}

impl<T: Into<Output>> Probe<T, 1> {
    #[inline]
    pub fn output(&self, value: T) -> Returned {
        Ok(value.into())
    }
}

impl<T: AsRef<str>> Probe<T, 2> {
    pub fn output(&self, value: T) -> Returned {
        Ok(value.as_ref().into())
    }

    pub fn publish(&self, declaration: &mut Declaration, _: Option<T>) {
        declaration.tool.about.results = Some(Arc::new(Results::new(json!({ "type": "string" }), true)));
    }
}

impl<E: Error> Probe<E, 1> {
    pub fn error(&self, error: E) -> Returned {
        Err(error_text(&error).into())
    }
}

// `anyhow::Error` and `Box<dyn Error>` are not errors themselves.
impl<E: Deref<Target: Error>> Probe<E, 2> {
    pub fn error(&self, error: E) -> Returned {
        Err(error_text(&*error).into())
    }
}

impl<T: Serialize> Probe<T, 2> {
    pub fn default_json(&self, value: &T) -> Option<Value> {
        serde_json::to_value(value).ok()
    }
}

impl<T> Probe<T, 3> {
    #[inline]
    pub fn split(&self, value: T) -> Result<T, Infallible> {
        Ok(value)
    }

    #[inline]
    pub fn output<J: Json>(&self, value: J) -> Returned {
        let failure = |error| format!("the tool ran, but its result cannot be written as JSON: {error}").into();
        value.json().map(Output::from).map_err(failure)
    }

    pub fn publish<P: Published>(&self, declaration: &mut Declaration, _: Option<P>) {
        declaration.tool.about.results = Some(Arc::new(Results::new(P::schema(), false)));
    }

    pub fn error<M: Message>(&self, error: M) -> Returned {
        Err(error.message().into())
    }

    pub fn default_json(&self, _: &T) -> Option<Value> {
        None
    }
}
