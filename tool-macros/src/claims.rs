//! Checks the options about concurrency against each other, and reduces them to one form.

use proc_macro2::Ident;
use syn::{Error, Expr, LitStr, Result};

use crate::options::{Concurrency, Options, Set};

/// What a call claims when its `when` holds.
pub(crate) enum Claims {
    /// Nothing is declared, so the tool is exclusive.
    Unsaid,
    Everything(Concurrency),
    Group {
        name: LitStr,
        read: bool,
        divided: Option<Box<Set<Expr>>>,
    },
    Computed(Box<Expr>),
}

impl Claims {
    /// `inherited` is the group of the enclosing `#[tools]` block.
    pub(crate) fn new(options: &mut Options, inherited: Option<&LitStr>) -> Result<Self> {
        let concurrency = options.concurrency.as_ref().map(|(value, _)| *value);
        if let Some(access) = options.access.take() {
            let words = [options.group.as_ref().map(|s| &s.word), word(&options.key), word(&options.path)];
            let other = words
                .into_iter()
                .flatten()
                .map(Ident::to_string)
                .chain(concurrency.map(|_| "concurrency".to_owned()))
                .next();
            return match other {
                Some(other) => Err(Error::new(
                    access.word.span(),
                    format!("`access` gives all the claims, so remove either it or `{other}`"),
                )),
                None => Ok(Self::Computed(Box::new(access.value))),
            };
        }
        if let (Some(_), Some(path)) = (&options.key, &options.path) {
            return Err(Error::new(path.word.span(), "a group is divided by `key` or by `path`; remove one"));
        }
        let divided = options.key.take().or(options.path.take());
        let inherited = inherited.filter(|_| concurrency != Some(Concurrency::Independent));
        let Some(name) = options.group.as_ref().map(|group| &group.value).or(inherited) else {
            return match (divided, &options.when) {
                (Some(Set { word, .. }), _) => Err(Error::new(
                    word.span(),
                    format!("`{word}` narrows a group; add one, as in `group = \"store\", {word} = ..`"),
                )),
                (_, Some(when)) if concurrency.is_none_or(|said| said == Concurrency::Exclusive) => Err(Error::new(
                    when.word.span(),
                    "this tool is exclusive whether or not `when` holds; add what it is when it does, such as `concurrency = \"read\"`",
                )),
                _ => Ok(concurrency.map_or(Self::Unsaid, Self::Everything)),
            };
        };
        match &options.concurrency {
            Some((Concurrency::Exclusive, literal)) => {
                let everything =
                    if options.group.is_some() { "remove `group`" } else { "write `access = Access::exclusive()`" };
                let message = format!(
                    "\"exclusive\" in a group has two readings: to run alone in {:?}, remove `concurrency`; to run alone in the whole session, {everything}",
                    name.value()
                );
                Err(Error::new(literal.span(), message))
            }
            Some((Concurrency::Independent, literal)) => Err(Error::new(
                literal.span(),
                "an independent tool claims no group; remove `group`, or use \"read\" to read it",
            )),
            read => Ok(Self::Group { name: name.clone(), read: read.is_some(), divided: divided.map(Box::new) }),
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self, Self::Everything(Concurrency::Read) | Self::Group { read: true, .. })
    }
}

fn word(option: &Option<Set<Expr>>) -> Option<&Ident> {
    option.as_ref().map(|set| &set.word)
}
