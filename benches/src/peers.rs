//! The same tools in rig and in rmcp. Neither validates against the schema, nor schedules.

use std::convert::Infallible;
use std::marker::PhantomData;

use rig_agent::tool::{ToolContext, ToolSet};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::tool::ToolCallContext;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolRequestParams, CallToolResponse, RequestId};
use rmcp::service::{RequestContext, RunningService};
use rmcp::{RoleServer, ServerHandler, tool, tool_router};

use crate::dispatch::{Large, Nested, Small, Work};

struct RigTool<W, const N: usize>(PhantomData<W>);

impl<W: Work, const N: usize> rig_agent::tool::Tool for RigTool<W, N> {
    const NAME: &'static str = ["small", "nested", "large", "suspending"][N];
    type Args = W;
    type Output = usize;
    type Error = Infallible;

    fn description(&self) -> String {
        "Measure.".to_owned()
    }

    fn parameters(&self) -> serde_json::Value {
        serde_json::json!({ "type": "object" })
    }

    async fn call(&self, _: &mut ToolContext, arguments: W) -> Result<usize, Infallible> {
        if N == 3 {
            tokio::task::yield_now().await;
        }
        Ok(arguments.size())
    }
}

pub struct Rig(ToolSet);

impl Rig {
    pub fn new() -> Self {
        let mut tools = ToolSet::default();
        tools.add_tool(RigTool::<Small, 0>(PhantomData));
        tools.add_tool(RigTool::<Nested, 1>(PhantomData));
        tools.add_tool(RigTool::<Large, 2>(PhantomData));
        tools.add_tool(RigTool::<Small, 3>(PhantomData));
        Self(tools)
    }

    pub async fn call(&self, name: &str, text: &str) -> String {
        self.0.execute(name, text, &mut ToolContext::default()).await.output().render()
    }
}

struct Server;

impl ServerHandler for Server {}

#[tool_router]
impl Server {
    #[tool]
    async fn small(&self, Parameters(arguments): Parameters<Small>) -> String {
        arguments.size().to_string()
    }

    #[tool]
    async fn suspending(&self, Parameters(arguments): Parameters<Small>) -> String {
        tokio::task::yield_now().await;
        arguments.size().to_string()
    }

    #[tool]
    async fn nested(&self, Parameters(arguments): Parameters<Nested>) -> String {
        arguments.size().to_string()
    }

    #[tool]
    async fn large(&self, Parameters(arguments): Parameters<Large>) -> String {
        arguments.size().to_string()
    }
}

/// The router alone. The service only lends it a peer.
pub struct Rmcp(ToolRouter<Server>, RunningService<RoleServer, Server>);

impl Rmcp {
    pub fn new() -> Self {
        Self(
            Server::tool_router(),
            rmcp::service::serve_directly(Server, (tokio::io::empty(), tokio::io::sink()), None),
        )
    }

    pub async fn call(&self, name: &'static str, text: &str) -> String {
        let request = CallToolRequestParams::new(name).with_arguments(serde_json::from_str(text).unwrap());
        let context = RequestContext::new(RequestId::Number(1), self.1.peer().clone());
        let Ok(CallToolResponse::Complete(result)) = self.0.call(ToolCallContext::new(&Server, request, context)).await
        else {
            panic!("no result")
        };
        result.content[0].as_text().unwrap().text.clone()
    }
}
