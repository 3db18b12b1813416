//! Lets a model find the tools that it needs, where there are too many to offer at once.
//!
//! What it has found is read back from the conversation. So it is offered in every format, and after saving
//! and loading, with nothing else to store.

use std::collections::BTreeSet;
use std::convert::Infallible;

use serde_json::{Value, json};

use super::{Conversation, Message, ToolChoice};
use crate::alias::alias;
use crate::call::Status;
use crate::error::BuildError;
use crate::order::Access;
use crate::registry::Registry;
use crate::terminal::plain;
use crate::tool::Tool;

/// Saved conversations hold calls to it, so this and the start of each line of its result must never change.
const NAME: &str = "search_tools";

/// How many of the tools that were found or used last stay on offer.
const MAX_FOUND: usize = 64;

/// The names of the tools that are on offer from the start.
pub(super) struct Search(BTreeSet<String>);

impl Search {
    pub(super) fn new(pool: &Registry, mut keep: impl FnMut(&Tool) -> bool) -> Result<Self, BuildError> {
        let search = Self(pool.iter().filter(|tool| keep(tool)).map(|tool| tool.name().to_owned()).collect());
        search.offer(pool, &Conversation::new(), &ToolChoice::Auto).map(|_| search)
    }

    /// The tools of `pool` for the next request, with the one that finds more.
    pub(super) fn offer(
        &self,
        pool: &Registry,
        conversation: &Conversation,
        choice: &ToolChoice,
    ) -> Result<Registry, BuildError> {
        let latest = conversation.messages().iter().rev().flat_map(Message::outcomes);
        let found = latest.filter(|outcome| outcome.status() != Status::UnknownTool).flat_map(|outcome| {
            let lines = outcome.text().lines().take_while(|_| outcome.name() == NAME && outcome.status() == Status::Ok);
            lines.filter_map(|line| Some(line.split_once(": ")?.0)).chain([outcome.name()])
        });
        let forced = if let ToolChoice::Tool(name) = choice { Some(name.as_str()) } else { None };
        let mut offered = BTreeSet::from_iter(self.0.iter().map(String::as_str).chain([NAME]));
        let more = forced.into_iter().chain(found).filter_map(|name| pool.get(name));
        more.filter(|tool| offered.insert(tool.name())).take(MAX_FOUND).for_each(drop);
        let tools = offered.into_iter().filter_map(|name| pool.get(name)).cloned();
        Ok(Registry::builder().tools(tools).tool(tool(pool.clone())?).build()?.finding(pool.clone(), NAME))
    }
}

fn tool(pool: Registry) -> Result<Tool, BuildError> {
    let description = "Find more tools. Those that you have been shown are a few of many, so search before you \
                       conclude that something cannot be done. What is found can be called from your next message on.";
    let schema = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "description": "A few words for what the tool does, or its name." },
            "limit": { "type": "integer", "minimum": 1, "maximum": 20, "default": 5 },
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    let search = move |arguments: Value| {
        let limit = arguments["limit"].as_f64().map_or(5, |limit| limit as usize);
        let found = pool.search(arguments["query"].as_str().unwrap_or_default(), limit);
        let line =
            |tool: &Tool| format!("{}: {}", alias(tool.name()), plain(&tool.description().replace('\n', " "), 200));
        let text = found.into_iter().map(line).reduce(|all, next| all + "\n" + &next);
        std::future::ready(Ok::<_, Infallible>(text.unwrap_or_else(|| "No tool fits. Try other words.".to_owned())))
    };
    let mut tool = Tool::dynamic(NAME, description, schema, search)?.fixed_access(Access::independent());
    // It claims nothing and changes nothing, so it may run under any parent. A cut list would lose tools.
    (tool.read_only, tool.max_result_bytes) = (true, Some(usize::MAX));
    Ok(tool)
}
