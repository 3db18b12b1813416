//! A tool as an entry of a server's list, both ways.

use std::sync::Arc;

use rmcp::model::ToolAnnotations;
use serde_json::{Value, json};

use super::link::Link;
use crate::error::BuildError;
use crate::llm::dialect;
use crate::tool::Tool;

pub(super) fn listed(tool: &Tool) -> rmcp::model::Tool {
    let title = tool.title().map(str::to_owned);
    // Older clients look for the title among the hints.
    let mut hints = ToolAnnotations::new().read_only(tool.is_read_only());
    (hints.title, hints.destructive_hint, hints.open_world_hint) =
        (title.clone(), tool.destructive_hint(), tool.open_world_hint());
    let mut entry =
        rmcp::model::Tool::new(tool.name().to_owned(), tool.description().to_owned(), dialect::mcp(&tool.schema));
    entry.title = title;
    entry.output_schema = tool.about.results.as_ref().map(|results| Arc::new(dialect::mcp_results(results.object())));
    entry.annotate(hints)
}

/// A tool that sends its calls to the server that has listed `entry`.
pub(super) fn forwarding(prefix: &str, entry: &Value, link: &Arc<Link>) -> Result<Tool, BuildError> {
    let (own_name, hints) = (entry["name"].as_str().unwrap_or_default(), &entry["annotations"]);
    let description = entry["description"].as_str().or(entry["title"].as_str()).unwrap_or(own_name);
    let given = |key| entry.get(key).filter(|schema| !schema.is_null()).cloned();
    let schema = given("inputSchema").unwrap_or_else(|| json!({ "type": "object" }));
    let (link, name) = (link.clone(), own_name.to_owned());
    let bind = move |arguments| link.clone().submit(name.clone(), arguments);
    let mut tool = Tool::from_function(&format!("{prefix}{own_name}"), description, schema, bind)?;
    tool.about.title = entry["title"].as_str().or(hints["title"].as_str()).map(Into::into);
    (tool.about.destructive, tool.about.open_world) =
        (hints["destructiveHint"].as_bool(), hints["openWorldHint"].as_bool());
    let Some(typed) = given("outputSchema").map(|schema| tool.clone().with_output_schema(schema)) else {
        return Ok(tool);
    };
    match typed.validate() {
        Ok(()) => Ok(typed),
        Err(error) => {
            tracing::warn!(target: "tool_runtime", %error, "an MCP tool is imported without its output schema");
            Ok(tool)
        }
    }
}
