//! The set of tools that a model is offered.

mod builder;
mod search;
mod words;

use std::fmt;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};
use smol_str::SmolStr;

use crate::alias::alias;
use crate::error::BuildError;
use crate::order::Division;
use crate::tool::{Group, Tool};
use crate::wording::{list, nearest, quote};
pub use builder::{Registration, RegistryBuilder};
use search::Index;

/// Tools with distinct names, sorted by name. Clones are cheap, and any number of sessions can
/// share one.
///
/// ```standalone_crate
/// use tool_runtime::{Registry, tool};
///
/// /// Say hello.
/// #[tool(concurrency = "read")]
/// async fn greet(name: &str) -> String {
///     format!("Hello, {name}!")
/// }
///
/// let registry = Registry::collect()?;
/// assert_eq!(registry.get("greet").unwrap().schema()["required"][0], "name");
/// # Ok::<_, tool_runtime::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Registry(Arc<Inner>);

#[derive(Default)]
struct Inner {
    tools: Vec<Tool>,
    /// By name and by alias.
    names: HashMap<SmolStr, Named>,
    /// How each group is declared to be divided, and the position of a tool that says so.
    divisions: HashMap<SmolStr, (Division, usize)>,
    index: OnceLock<Index>,
    /// Tools that are not here yet, and the name of the tool that finds them.
    findable: Option<(Registry, &'static str)>,
}

/// The tool that a name means.
#[derive(Clone, Copy)]
pub(crate) struct Named {
    pub(crate) position: usize,
    /// The name is the tool's own.
    pub(crate) is_exact: bool,
}

impl Registry {
    /// Every [`#[tool]`](macro@crate::tool) in the program.
    ///
    /// A crate that the program never names is not linked: add `use that_crate as _;`.
    ///
    /// # Errors
    ///
    /// As for [`RegistryBuilder::build`].
    pub fn collect() -> Result<Self, BuildError> {
        Self::new(inventory::iter::<Registration>().map(|registration| (registration.tool)()).collect())
    }

    /// A registry without tools, for a model that is only to talk, or for a session whose tools come later, through
    /// its [views](crate::Session::with_registry).
    pub fn empty() -> Self {
        Self(Arc::default())
    }

    /// Starts an empty selection of tools.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    fn new(mut tools: Vec<Tool>) -> Result<Self, BuildError> {
        tools.sort_by(|a, b| (a.name(), a.location).cmp(&(b.name(), b.location)));
        tools.iter().try_for_each(Tool::validate)?;
        Self::of_sorted(tools)
    }

    /// `tools` are sorted, and each is valid.
    fn of_sorted(tools: Vec<Tool>) -> Result<Self, BuildError> {
        if tools.is_empty() {
            return Err(BuildError::EmptyRegistry);
        }
        let mut names = HashMap::with_capacity(tools.len());
        let mut divisions = HashMap::default();
        for (position, tool) in tools.iter().enumerate() {
            for name in [tool.name(), &alias(tool.name())] {
                let earlier = names.insert(SmolStr::new(name), Named { position, is_exact: name == tool.name() });
                if let Some(other) = earlier.map(|other| other.position).filter(|&other| other != position) {
                    let (first, second) = (tools[other].location.to_string(), tool.location.to_string());
                    return Err(BuildError::DuplicateTool { tool: name.to_owned(), first, second });
                }
            }
            if let Some(Group { name, division: Some(division) }) = tool.group.clone() {
                let &mut (known, other) = divisions.entry(name.clone()).or_insert((division, position));
                if known != division {
                    let (one, other) = (tool.name().to_owned(), tools[other].name().to_owned());
                    let (by_key, by_path) = if division == Division::Key { (one, other) } else { (other, one) };
                    return Err(BuildError::MixedGroup { group: name.into(), by_key, by_path });
                }
            }
        }
        Ok(Self(Arc::new(Inner { tools, names, divisions, ..Inner::default() })))
    }

    /// The tool with this name, or with this alias if providers forbid its name.
    pub fn get(&self, name: impl AsRef<str>) -> Option<&Tool> {
        self.find(name.as_ref()).map(|named| self.at(named.position))
    }

    /// The tools, by name.
    pub fn iter(&self) -> std::slice::Iter<'_, Tool> {
        self.0.tools.iter()
    }

    /// Up to `limit` tools that fit `query`, best first.
    ///
    /// It compares words with those of each tool's name, description and parameters, in any script. Case, accents
    /// and endings do not matter, but a synonym is no match. A tool that is asked for by its whole name comes first.
    /// The first search builds an index, which clones share.
    ///
    /// ```standalone_crate
    /// # use tool_runtime::{Registry, tool};
    /// /// Pay money back to a customer.
    /// #[tool]
    /// async fn refund_payment(order: u64) {}
    ///
    /// assert_eq!(Registry::collect()?.search("refunds for an order", 5)[0].name(), "refund_payment");
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    pub fn search(&self, query: impl AsRef<str>, limit: usize) -> Vec<&Tool> {
        let (query, index) = (query.as_ref().trim(), self.0.index.get_or_init(|| Index::new(&self.0.tools)));
        // A plain word in a sentence is not meant as a name.
        let names =
            query.split([' ', ',', '\n', '`', '"']).filter(|word| word.contains(['_', '-', '.'])).chain([query]);
        let named = names.filter_map(|name| self.find(name)).map(|named| named.position);
        index.search(query, named, limit).into_iter().map(|position| self.at(position)).collect()
    }

    /// A registry of the tools that `keep` accepts, for a sub-agent or a mode.
    ///
    /// # Errors
    ///
    /// If it accepts none.
    pub fn filter(&self, mut keep: impl FnMut(&Tool) -> bool) -> Result<Self, BuildError> {
        Self::of_sorted(self.iter().filter(|tool| keep(tool)).cloned().collect())
    }

    /// A registry of the named tools.
    ///
    /// # Errors
    ///
    /// If a name is not in this registry, or there are no names.
    pub fn select(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BuildError> {
        let mut chosen = vec![false; self.0.tools.len()];
        for name in names {
            let named =
                self.find(name.as_ref()).ok_or_else(|| BuildError::UnknownTool { tool: name.as_ref().into() })?;
            chosen[named.position] = true;
        }
        let mut chosen = chosen.into_iter();
        self.filter(|_| chosen.next() == Some(true))
    }

    #[inline]
    pub(crate) fn at(&self, position: usize) -> &Tool {
        &self.0.tools[position]
    }

    #[inline]
    pub(crate) fn find(&self, name: &str) -> Option<Named> {
        self.0.names.get(name).copied()
    }

    pub(crate) fn division(&self, group: &str) -> Option<Division> {
        self.0.divisions.get(group).map(|&(division, _)| division)
    }

    /// The one tool that `name` fits once its case, and then an invented prefix, is ignored.
    pub(crate) fn guess(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let endings = name.match_indices(['.', ':', '/']).map(|(at, _)| &name[at + 1..]);
        for ending in std::iter::once(name).chain(endings).take(8) {
            if let Some(named) = self.find(ending) {
                return Some(named.position);
            }
            let mut fits = self.0.names.iter().filter(|(name, _)| name.eq_ignore_ascii_case(ending));
            if let Some((_, first)) = fits.next() {
                return fits.all(|(_, other)| other.position == first.position).then_some(first.position);
            }
        }
        None
    }

    /// Has a call to one of `others` told to use `search`. The registry must be new.
    pub(crate) fn finding(mut self, others: Self, search: &'static str) -> Self {
        Arc::get_mut(&mut self.0).expect("a new registry has no clones").findable = Some((others, search));
        self
    }

    /// What a model is told about a name that no tool has.
    pub(crate) fn unknown(&self, name: &str) -> String {
        if let Some((_, search)) = self.0.findable.as_ref().filter(|(others, _)| others.find(name).is_some()) {
            return format!("Not run: {} is not on offer now. Find it with `{search}`, and then call it.", quote(name));
        }
        let names: Vec<_> = self.iter().map(|tool| alias(tool.name())).collect();
        let nearest = nearest(name, names.iter().map(AsRef::as_ref));
        let hint = nearest.map_or(String::new(), |name| format!(" Did you mean `{name}`?"));
        let all = match names.is_empty() {
            true => "No tools are on offer".to_owned(),
            false => format!("The tools are: {}", list(&names, 3000)),
        };
        format!("Not run: there is no tool named {}.{hint} {all}.", quote(name))
    }
}

impl<'a> IntoIterator for &'a Registry {
    type Item = &'a Tool;
    type IntoIter = std::slice::Iter<'a, Tool>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(Tool::name)).finish()
    }
}
