//! Makes a second tool of one, so that one function serves two purposes.

use std::panic::Location;
use std::sync::Arc;

use super::{Rule, Tool};
use crate::error::BuildError;

impl Tool {
    /// Gives the tool another name.
    ///
    /// ```standalone_crate
    /// # use std::sync::Arc;
    /// # use tool_runtime::{Registry, Session, tool};
    /// struct Database(&'static str);
    ///
    /// /// Query the live database.
    /// #[tool(concurrency = "read", group = "db")]
    /// async fn query(#[state] database: &Database, sql: &str) -> String {
    ///     format!("{sql} on {}", database.0)
    /// }
    ///
    /// let staging = query_tool()
    ///     .renamed("query_staging")?
    ///     .with_description("Query the staging database.")
    ///     .regrouped("db", "staging")
    ///     .bind(Arc::new(Database("staging")));
    /// let registry = Registry::builder().tools([query_tool(), staging]).build()?;
    /// let session = Session::builder(&registry).state(Database("live")).build()?;
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is blank. One that providers forbid goes out under an alias.
    #[track_caller]
    pub fn renamed(self, name: impl AsRef<str>) -> Result<Self, BuildError> {
        let tool = Self { name: name.as_ref().into(), location: Location::caller(), ..self };
        tool.check_name().map(|()| tool)
    }

    /// Gives the tool another description.
    #[must_use]
    pub fn with_description(self, description: impl AsRef<str>) -> Self {
        Self { description: description.as_ref().into(), ..self }
    }

    /// Moves the tool's claims in the group `from` to the group `to`, also those to which a call
    /// [narrows](crate::CallHandle::narrow).
    #[must_use]
    pub fn regrouped(mut self, from: impl AsRef<str>, to: impl AsRef<str>) -> Self {
        let (from, to) = (from.as_ref(), to.as_ref());
        if let Rule::Fixed(access) = &mut self.access {
            access.regroup(from, to);
        }
        self.group.iter_mut().filter(|group| group.name == from).for_each(|group| group.name = to.into());
        self.regrouped.push((from.into(), to.into()));
        self
    }

    /// Gives this tool its own value for its `#[state] &T`, or for its `&self`, in place of the session's.
    ///
    /// A registry refuses the tool if it takes no such state.
    #[must_use]
    pub fn bind<T: ?Sized + Send + Sync + 'static>(mut self, value: Arc<T>) -> Self {
        self.bound.insert(value);
        self
    }

    /// This variant of `old`, with what is different in `new` wherever the variant has left `old` as it was.
    ///
    /// Claims are only ever widened, since a variant may have chosen the very ones that `old` had.
    #[cfg(feature = "mcp")]
    pub(crate) fn rebased(mut self, old: &Self, new: &Self) -> Self {
        fn follow<T: Clone + PartialEq>(own: &mut T, old: &T, new: &T) {
            if own == old {
                own.clone_from(new);
            }
        }
        if !Arc::ptr_eq(&self.schema, &old.schema) {
            // It is another tool altogether.
            return self;
        }
        (self.schema, self.parse) = (new.schema.clone(), new.parse.clone());
        follow(&mut self.description, &old.description, &new.description);
        follow(&mut self.about.title, &old.about.title, &new.about.title);
        follow(&mut self.about.destructive, &old.about.destructive, &new.about.destructive);
        follow(&mut self.about.open_world, &old.about.open_world, &new.about.open_world);
        if self.output_schema() == old.output_schema() {
            self.about.results.clone_from(&new.about.results);
        }
        if let (Rule::Fixed(own), Rule::Fixed(old), Rule::Fixed(new)) = (&self.access, &old.access, &new.access) {
            let [mut old, mut new] = [old.clone(), new.clone()];
            [&mut old, &mut new].into_iter().for_each(|access| self.regroup(access));
            if *own == old && !new.is_read_only() {
                (self.access, self.read_only) = (Rule::Fixed(new), false);
            }
        }
        self
    }
}
