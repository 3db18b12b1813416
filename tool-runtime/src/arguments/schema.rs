//! A tool's schema, and the validators made from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use jsonschema::Validator;
use jsonschema::json::JsonText;
use serde_json::{Map, Value};

use super::keywords::{address, children, in_place, reachable, target, walk};
use super::nesting::is_deeper;
use super::parts::Parts;
use super::shape::Shape;
use super::tolerate::tolerate;
use super::types::Types;
use crate::alias;
use crate::wording::clip;

/// How many references and branches may lie between a value and a keyword that applies to it.
const LONGEST_CHAIN: usize = 512;

/// How many may lie on the whole way from the root to a value, with a chain at each level.
const LONGEST_WAY: usize = 2048;

/// A schema with all that is needed to enforce it. Validators are compiled on first use.
pub(crate) struct Schema {
    /// Boxed and never changed, so that the address of a subschema identifies it.
    document: Box<Value>,
    /// `None` for a dynamic tool.
    declared: Option<Declared>,
    /// The aliases of the parameters whose names providers forbid, by those names. None is a parameter's name.
    aliases: BTreeMap<String, String>,
    /// For a declared tool, the document with no member allowed beside an object's `properties`, if that
    /// differs. Any other member could be a field under a serde alias, so text with one goes the slow way.
    closed: Option<Value>,
    /// That of `closed`, or else of the document. Absent if there are `aliases`.
    shape: Option<Shape>,
    /// How deep arguments may nest under the document's longest chain, or 0 if that is too long.
    deepest: usize,
    whole: OnceLock<Result<Validator<JsonText>, String>>,
    whole_closed: OnceLock<Option<Validator<JsonText>>>,
    parts: OnceLock<Option<Parts>>,
    /// The document as one of 2020-12, from which each request's dialect starts.
    pub(crate) modern: OnceLock<Map<String, Value>>,
}

/// What is known about the parameters of a function, beyond their schema.
#[derive(Default)]
pub(crate) struct Declared {
    /// In their order, with the fields of a flattened one in its place.
    pub(crate) parameters: Vec<String>,
    /// Those that are not such fields.
    pub(crate) own: Vec<String>,
    /// Those whose default the schema does not show, or which are read by a function of the user's.
    pub(crate) custom_defaults: Vec<String>,
    /// Each makes the schema of a parameter's type anew, with the defaults that its fields have now.
    pub(crate) sources: Vec<fn() -> Value>,
}

impl Schema {
    pub(crate) fn of_function(document: Value, declared: Declared) -> Self {
        let mut closed = document.as_object().cloned().unwrap_or_default();
        walk(&mut closed, &mut |schema| {
            if schema.get("properties").and_then(Value::as_object).is_some_and(|all| !all.is_empty()) {
                schema.insert("additionalProperties".to_owned(), false.into());
            }
        });
        let closed = Some(Value::from(closed)).filter(|closed| *closed != document);
        Self::new(document, closed, Some(declared))
    }

    /// The document as it is given, or where that cannot be enforced, as it was surely meant.
    pub(crate) fn given(document: Value) -> Self {
        let strict = Self::new(document, None, None);
        if strict.check().is_ok() {
            return strict;
        }
        let mut document = *strict.document;
        tolerate(&mut document);
        Self::new(document, None, None)
    }

    fn new(document: Value, closed: Option<Value>, declared: Option<Declared>) -> Self {
        let parts = reachable(&document, in_place);
        let listed = parts.iter().filter_map(|part| part["properties"].as_object()).flat_map(|all| all.keys());
        let required = parts.iter().filter_map(|part| part["required"].as_array()).flatten().filter_map(Value::as_str);
        let aliases = alias::of_parameters(&BTreeSet::from_iter(listed.map(String::as_str).chain(required)));
        let mut shape = Shape::of(closed.as_ref().unwrap_or(&document)).filter(|_| aliases.is_empty());
        shape.iter_mut().for_each(|shape| shape.types = shape.types & Types::OBJECT);
        let mut lengths = HashMap::new();
        let deepest = reachable(&document, children).into_iter().try_fold(LONGEST_WAY, |deepest, part| {
            Some(deepest.min(LONGEST_WAY / (chain(&document, part, &mut lengths, 0)? + 1)))
        });
        let (document, deepest) = (Box::new(document), deepest.unwrap_or(0));
        let (whole, whole_closed, parts, modern) = Default::default();
        Self { document, declared, aliases, closed, shape, deepest, whole, whole_closed, parts, modern }
    }

    pub(crate) fn document(&self) -> &Value {
        &self.document
    }

    pub(crate) fn declared(&self) -> Option<&Declared> {
        self.declared.as_ref()
    }

    pub(super) fn shape(&self) -> Option<&Shape> {
        self.shape.as_ref()
    }

    pub(super) fn deepest(&self) -> usize {
        self.deepest
    }

    pub(crate) fn has_aliases(&self) -> bool {
        !self.aliases.is_empty()
    }

    /// Each name with its alias.
    pub(super) fn aliases(&self) -> impl Iterator<Item = (&String, &String)> {
        self.aliases.iter()
    }

    /// The name under which providers see a parameter.
    pub(crate) fn shown_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases.get(name).map_or(name, String::as_str)
    }

    /// Whether the root is one object, with no union or condition that decides which members it has.
    pub(crate) fn has_fixed_parameters(&self) -> bool {
        reachable(&self.document, in_place).into_iter().all(|part| in_place(part).next().is_none())
    }

    /// Says why the schema cannot be enforced, if so. Nothing is ever fetched.
    pub(crate) fn check(&self) -> Result<(), String> {
        let root = &*self.document;
        if !root.is_object() || root.get("type").is_some_and(|t| !Types::named(t).meets(Types::OBJECT)) {
            return Err("it must describe an object of named arguments".to_owned());
        }
        if self.declared.is_some() && self.shape.is_some() {
            return Ok(());
        }
        self.whole().as_ref().map(drop).map_err(String::clone)
    }

    fn compile(&self, document: &Value) -> Result<Validator<JsonText>, String> {
        let options = jsonschema::options_for::<JsonText>().offline();
        let built = options.should_validate_formats(self.declared.is_some()).build(document);
        built.map_err(|error| {
            format!("at `#{}`: {}", clip(error.instance_path().as_str(), 200), clip(&error.to_string(), 300))
        })
    }

    fn whole(&self) -> &Result<Validator<JsonText>, String> {
        self.whole.get_or_init(|| match self.deepest {
            0 => Err(format!("it has a chain of over {LONGEST_CHAIN} references and branches")),
            _ => self.compile(&self.document),
        })
    }

    /// Whether `text` is valid, and needs nothing done to it. It may be valid if not.
    pub(super) fn accepts_text(&self, text: &str) -> bool {
        let closed = self.closed.as_ref().map(|closed| self.whole_closed.get_or_init(|| self.compile(closed).ok()));
        let mut validators = [self.whole().as_ref().ok()].into_iter().chain(closed.map(Option::as_ref));
        !self.has_aliases()
            && JsonText::parse(text.as_bytes())
                .is_ok_and(|text| validators.all(|one| one.is_some_and(|one| one.is_valid(text.root()))))
    }

    /// Whether `value` is valid under `part`, which is borrowed from [`Self::document`].
    pub(super) fn accepts(&self, part: &Value, value: &Value) -> bool {
        match self.parts.get_or_init(|| Parts::new(&self.document, self.declared.is_some())) {
            Some(parts) => parts.accepts(part, value),
            // Some keyword that the document's own draft ignores holds no valid schema.
            None => std::ptr::eq(part, &*self.document) && self.fits(value),
        }
    }

    /// Whether `value` is valid under the whole document.
    pub(crate) fn fits(&self, value: &Value) -> bool {
        let text = value.to_string();
        let is_valid = |whole: &Validator<JsonText>| {
            JsonText::parse(text.as_bytes()).is_ok_and(|text| whole.is_valid(text.root()))
        };
        !is_deeper(&text, self.deepest) && self.whole().as_ref().is_ok_and(is_valid)
    }

    pub(super) fn target(&self, part: &Value) -> Option<&Value> {
        target(&self.document, part)
    }
}

/// The length of the longest chain from `part`, unless it is too long with the `before` that led there.
/// All that follow a schema do so by recursion, so this bounds their stacks.
fn chain(root: &Value, part: &Value, lengths: &mut HashMap<usize, usize>, before: usize) -> Option<usize> {
    if before <= LONGEST_CHAIN && !lengths.contains_key(&address(part)) {
        lengths.insert(address(part), 0);
        let mut length = 0;
        for inner in in_place(part).map(|(_, inner)| inner).chain(target(root, part)) {
            length = length.max(1 + chain(root, inner, lengths, before + 1)?);
        }
        lengths.insert(address(part), length);
    }
    lengths.get(&address(part)).copied().filter(|length| before + length <= LONGEST_CHAIN)
}
