//! Makes a doctest of each Rust block in the manual.

#![cfg(doctest)]

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme "../../README.md"
    architecture "../../ARCHITECTURE.md"
    arguments "../../docs/arguments.md"
    domains "../../docs/domains.md"
    durability "../../docs/durability.md"
    events "../../docs/events.md"
    llm_loop "../../docs/llm-loop.md"
    mcp "../../docs/mcp.md"
    observability "../../docs/observability.md"
    performance "../../docs/performance.md"
    providers "../../docs/providers.md"
    scheduling "../../docs/scheduling.md"
    services "../../docs/services.md"
    state "../../docs/state.md"
    sub_agents "../../docs/sub-agents.md"
    testing "../../docs/testing.md"
    tool_sets "../../docs/tool-sets.md"
}
