//! Gathers tools, from `inventory` and by hand.

use super::Registry;
use crate::error::BuildError;
use crate::tool::Tool;

/// What `#[tool]` submits to `inventory`.
#[derive(Debug)]
pub struct Registration {
    /// The module of the function.
    pub module: &'static str,
    /// The generated `…_tool` function.
    pub tool: fn() -> Tool,
}

inventory::collect!(Registration);

/// Gathers the tools of a [`Registry`].
#[derive(Debug, Default)]
#[must_use]
pub struct RegistryBuilder {
    modules: Vec<String>,
    tools: Vec<Tool>,
}

impl RegistryBuilder {
    /// Adds every [`#[tool]`](macro@crate::tool) in a module and below it. The path starts with the
    /// crate's name, as that of [`module_path!`] does.
    pub fn module(mut self, path: impl Into<String>) -> Self {
        self.modules.push(path.into());
        self
    }

    /// Adds one tool. This does not depend on `inventory`.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Builds the registry.
    ///
    /// # Errors
    ///
    /// If two tools have one name, a module or the registry is empty, a group is declared both
    /// with `key` and with `path`, or a schema cannot be enforced.
    pub fn build(mut self) -> Result<Registry, BuildError> {
        let within = |registration: &Registration, module: &str| {
            registration.module.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
        };
        let all = inventory::iter::<Registration>;
        if let Some(module) = self.modules.iter().find(|module| !all().any(|r| within(r, module))) {
            return Err(BuildError::EmptyModule { module: module.clone() });
        }
        let chosen = all().filter(|r| self.modules.iter().any(|module| within(r, module)));
        self.tools.extend(chosen.map(|registration| (registration.tool)()));
        Registry::new(self.tools)
    }
}
