//! Collecting and narrowing tools.

use tool_runtime::{BuildError, Registry, RegistryBuilder};

macro_rules! module {
    ($module:ident: $name:ident($($options:tt)*) $($inner:item)*) => {
        mod $module {
            /// Do nothing.
            #[tool_runtime::tool($($options)*)]
            pub async fn $name() {}
            $($inner)*
        }
    };
}

module!(one: b(group = "fs", key = 1) module!(nested: c(concurrency = "read")););
module!(one_more: a());
module!(two: a(group = "fs", path = "x"));

mod union {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(untagged)]
    enum Op {
        Get { key: String },
        Clear {},
    }

    /// Take a union as the whole of the arguments.
    #[tool_runtime::tool]
    async fn apply(#[serde(flatten)] op: Op) -> bool {
        matches!(op, Op::Get { key } if key.is_empty())
    }
}

fn modules(names: &[&str]) -> RegistryBuilder {
    names.iter().fold(Registry::builder(), |builder, name| builder.module(format!("{}::{name}", module_path!())))
}

fn names(registry: Result<Registry, BuildError>) -> String {
    registry.unwrap().iter().map(|tool| tool.name()).collect()
}

#[test]
fn tools_come_from_modules_and_below_sorted_by_name() {
    assert_eq!(names(modules(&["one"]).build()), "bc");
    assert_eq!(names(modules(&["one::nested", "one", "one_more"]).build()), "abc");
    let registry = modules(&["one"]).tool(one_more::a_tool()).build().unwrap();
    assert_eq!(
        (names(registry.filter(|tool| tool.is_read_only())), names(registry.select(["c", "a"]))),
        ("c".to_owned(), "ac".to_owned())
    );
    assert!(registry.select(["d"]).unwrap_err().to_string().starts_with("there is no tool named `d`"));
}

#[test]
fn a_registry_that_cannot_be_right_is_an_error() {
    let error = |builder: RegistryBuilder| builder.build().unwrap_err().to_string();
    let duplicate = error(modules(&["one_more", "two"]));
    assert!(
        duplicate.starts_with("two tools are named `a`") && duplicate.matches("registry.rs:").count() == 2,
        "{duplicate}"
    );
    assert!(
        error(modules(&["one", "two"]))
            .starts_with("the group `fs` is declared with `key` by `b` and with `path` by `a`")
    );
    assert!(error(modules(&["one", "three"])).contains("add `use that_crate as _;`"));
    assert!(matches!(Registry::builder().build(), Err(BuildError::EmptyRegistry)));
}
