//! Generated code means the same whatever the user has named things.

#[no_implicit_prelude]
#[expect(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros, reason = "these only shadow")]
mod hostile {
    use ::tool_runtime as renamed;

    mod std {}
    mod core {}
    mod serde {}
    mod tool_runtime {}
    struct Result;
    struct Option;
    struct Some;
    struct Ok;
    struct Box;
    struct String;
    struct Tool;
    struct bool;
    const map: u8 = 0;
    const call: u8 = 0;
    macro_rules! module_path {
        () => {};
    }

    /// Use the names that generated code might.
    #[renamed::tool(crate = renamed, group = "g", key = key, when = state > 0, approval = verdict, timeout = "1.5s")]
    async fn read(
        key: &str,
        state: u8,
        #[arg(default)] verdict: ::core::primitive::bool,
        start: ::core::option::Option<&str>,
    ) -> u8 {
        let _ = start;
        state
    }
}

macro_rules! declare {
    ($name:ident, $group:literal, $parameter:ident: $type:ty, $condition:expr) => {
        /// Be declared by a macro.
        #[tool_runtime::tool(group = $group, when = $condition)]
        async fn $name($parameter: $type, own: u8) -> String {
            format!("{}{own}", $parameter)
        }
    };
}

declare!(expanded, "g", text: &str, text == "a");

#[tokio::test]
async fn declarations_work_under_shadowing_inside_macros_and_inside_functions() {
    /// Be declared in a function.
    #[tool_runtime::tool]
    async fn local() -> u8 {
        5
    }
    let text = async |name, arguments| {
        let session = crate::session(module_path!()).approver(|_| async { tool_runtime::Decision::allow() });
        crate::run(session, name, arguments).await.text().to_owned()
    };
    assert_eq!(
        [
            text("read", r#"{"key":"k","state":3}"#).await,
            text("expanded", r#"{"text":"a","own":1}"#).await,
            text("local", "").await
        ],
        ["3", "a1", "5"]
    );
}
