//! The forms of a result.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use tool_runtime::{Output, Status, tool};

type Result<T> = std::result::Result<T, Outer>;
type Out = Result<u8>;

#[derive(Debug)]
struct Outer(std::io::Error);

impl fmt::Display for Outer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("outer")
    }
}

impl std::error::Error for Outer {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

fn outer() -> Outer {
    Outer(std::io::Error::other("inner"))
}

macro_rules! cases {
    ($($name:ident: $type:ty = $value:expr => $status:ident $text:literal;)*) => {
        $(
            /// Return one value.
            #[tool]
            async fn $name() -> $type {
                $value
            }
        )*

        #[tokio::test]
        async fn a_result_is_read_by_its_traits_and_never_by_its_spelling() {
            $(
                let outcome = crate::run(crate::session(module_path!()), stringify!($name), "{}").await;
                assert_eq!((outcome.status(), outcome.text()), (Status::$status, $text), stringify!($name));
            )*
        }
    };
}

cases! {
    string: String = "a\"b".to_owned() => Ok "a\"b";
    cow: Cow<'static, str> = "a".into() => Ok "a";
    boxed: Box<str> = "a".into() => Ok "a";
    number: u8 = 1 => Ok "1";
    nothing: () = () => Ok "null";
    optional: Option<String> = Some("a".to_owned()) => Ok "\"a\"";
    list: Vec<&'static str> = vec!["a"] => Ok "[\"a\"]";
    output: Result<Output> = Ok(Output::new("a").with_image("image/png", [1])) => Ok "a";
    aliased: Out = Err(outer()) => Failed "outer: inner";
    any: anyhow::Result<u8> = Err(anyhow::Error::new(outer()).context("top")) => Failed "top: outer: inner";
    dynamic: std::result::Result<u8, Box<dyn std::error::Error + Send + Sync>> = Err(outer().into()) => Failed "outer: inner";
    displayed: std::result::Result<String, u8> = Err(4) => Failed "4";
    unwritable: BTreeMap<(u8, u8), u8> = [((1, 2), 3)].into() => Failed "the tool ran, but its result cannot be written as JSON: key must be a string";
}
