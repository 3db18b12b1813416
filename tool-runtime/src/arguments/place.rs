//! Follows a value down its schema, for repairs and explanations.
//!
//! The walk enters at most one branch of a union, so it stays linear where collecting the errors
//! of every branch would be exponential. It only locates: verdicts come from the validator.

use std::cell::RefCell;
use std::ops::BitOr;
use std::rc::Rc;

use foldhash::{HashMap, HashSet, HashSetExt};
use serde_json::{Map, Value, json};

use super::keywords::address;
use super::path::Path;
use super::schema::Schema;
use super::types::Types;

/// The subschemas that one value must satisfy.
pub(super) struct Place<'s> {
    schema: &'s Schema,
    pub(super) parts: Vec<&'s Value>,
    known: Rc<Known<'s>>,
}

/// What is worked out once for the whole walk.
#[derive(Default)]
struct Known<'s> {
    /// The keys of `patternProperties`.
    patterns: RefCell<HashMap<&'s str, Option<jsonschema::Validator>>>,
    /// By the address of a part. While they are being worked out there are none, which ends a ring.
    types: RefCell<HashMap<usize, Types>>,
}

/// The items of an array-valued keyword.
pub(super) fn items<'s>(part: &'s Value, keyword: &str) -> &'s [Value] {
    part.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The members of an object-valued keyword.
pub(super) fn members<'s>(part: &'s Value, keyword: &str) -> impl Iterator<Item = (&'s String, &'s Value)> + use<'s> {
    part.get(keyword).and_then(Value::as_object).into_iter().flatten()
}

/// The values of `enum` and `const`.
pub(super) fn constants(part: &Value) -> impl Iterator<Item = &Value> {
    items(part, "enum").iter().chain(part.get("const"))
}

fn unions(part: &Value) -> impl Iterator<Item = &[Value]> {
    [items(part, "anyOf"), items(part, "oneOf")].into_iter().filter(|branches| !branches.is_empty())
}

impl<'s> Place<'s> {
    pub(super) fn root(schema: &'s Schema) -> Self {
        Self { schema, parts: vec![schema.document()], known: Rc::default() }
    }

    pub(super) fn schema(&self) -> &'s Schema {
        self.schema
    }

    pub(super) fn with(&self, parts: Vec<&'s Value>) -> Self {
        Self { schema: self.schema, parts, known: self.known.clone() }
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.parts.iter().all(|part| self.schema.accepts(part, value))
    }

    /// The types that a valid value can have.
    pub(super) fn types(&self) -> Types {
        self.parts.iter().fold(Types::ALL, |all, part| all & self.types_of(part))
    }

    fn types_of(&self, part: &'s Value) -> Types {
        if let Some(known) =
            self.known.types.borrow().get(&address(part)).copied().or((part == false).then_some(Types::NONE))
        {
            return known;
        }
        self.known.types.borrow_mut().insert(address(part), Types::NONE);
        let mut types = part.get("type").map_or(Types::ALL, Types::named);
        types = types & constants(part).map(Types::of).reduce(Types::bitor).unwrap_or(Types::ALL);
        for other in items(part, "allOf").iter().chain(self.schema.target(part)) {
            types = types & self.types_of(other);
        }
        for branches in unions(part) {
            types = types & branches.iter().fold(Types::NONE, |any, branch| any | self.types_of(branch));
        }
        self.known.types.borrow_mut().insert(address(part), types);
        types
    }

    /// Adds what `$ref` and `allOf` bring in, and whatever else `more` names for a part.
    fn expand(&self, mut more: impl FnMut(&'s Value, &mut Vec<&'s Value>)) -> Self {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> = self.parts.iter().rev().copied().collect();
        while let Some(part) = pending.pop() {
            if seen.insert(address(part)) {
                parts.push(part);
                let known = pending.len();
                pending.extend(items(part, "allOf").iter().chain(self.schema.target(part)));
                more(part, &mut pending);
                pending[known..].reverse();
            }
        }
        self.with(parts)
    }

    /// The subschemas that apply whatever the value.
    pub(super) fn unconditional(&self) -> Self {
        self.expand(|_, _| {})
    }

    /// The subschemas that apply to `value` itself.
    pub(super) fn applying(&self, value: &Value) -> Self {
        self.expand(|part, pending| {
            pending.extend(unions(part).filter_map(|branches| self.branch(branches, value)));
            if let Some(condition) = part.get("if") {
                pending.extend(part.get(if self.schema.accepts(condition, value) { "then" } else { "else" }));
            }
            let dependent = members(part, "dependentSchemas").filter(|(key, _)| value.get(key).is_some());
            pending.extend(dependent.map(|(_, schema)| schema));
        })
    }

    /// The subschemas of every branch.
    pub(super) fn all_branches(&self) -> Self {
        self.expand(|part, pending| pending.extend(unions(part).flatten()))
    }

    /// The strings that an `enum` or a `const` offers here, in any branch.
    pub(super) fn options(&self) -> Vec<&'s str> {
        self.all_branches().parts.into_iter().flat_map(constants).filter_map(Value::as_str).collect()
    }

    /// The branch that `value` satisfies, or else the only one that it could be meant for.
    fn branch(&self, branches: &'s [Value], value: &Value) -> Option<&'s Value> {
        if let Some(valid) = branches.iter().find(|branch| self.schema.accepts(branch, value)) {
            return Some(valid);
        }
        let kind = match Types::of(value) {
            Types::FRACTION => Types::NUMBER,
            kind => kind,
        };
        let mut left: Vec<_> = branches.iter().map(|branch| self.with(vec![branch]).unconditional()).collect();
        left.retain(|branch| branch.types().meets(kind));
        if let Value::Object(object) = value {
            for fits in [Self::fits_tags, Self::fits_keys] {
                if left.len() > 1 {
                    left.retain(|branch| fits(branch, object));
                }
            }
        }
        (left.len() == 1).then(|| left[0].parts[0])
    }

    fn fits_tags(&self, object: &Map<String, Value>) -> bool {
        self.parts.iter().flat_map(|part| members(part, "properties")).all(|(key, schema)| {
            let Some(Value::String(sent)) = object.get(key) else { return true };
            let mut tags = constants(schema).filter_map(Value::as_str).peekable();
            tags.peek().is_none() || tags.any(|tag| same_but_for_case(tag, sent))
        })
    }

    fn fits_keys(&self, object: &Map<String, Value>) -> bool {
        self.required().all(|key| object.contains_key(key)) && !object.keys().any(|key| self.member(key).is_closed())
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &'s str> {
        self.parts.iter().flat_map(|part| items(part, "required")).filter_map(Value::as_str)
    }

    /// Whether no value at all is allowed.
    pub(super) fn is_closed(&self) -> bool {
        self.parts.iter().any(|part| **part == false)
    }

    /// The place of the member `key`. Call it on the result of [`Self::applying`].
    pub(super) fn member(&self, key: &str) -> Self {
        let mut found = Vec::new();
        for part in &self.parts {
            let before = found.len();
            found.extend(part.get("properties").and_then(|properties| properties.get(key)));
            let patterned = members(part, "patternProperties").filter(|(pattern, _)| self.matches(pattern, key));
            found.extend(patterned.map(|(_, schema)| schema));
            if found.len() == before {
                found.extend(part.get("additionalProperties"));
            }
        }
        if found.is_empty() {
            found.extend(self.parts.iter().filter_map(|part| part.get("unevaluatedProperties")));
        }
        self.with(found)
    }

    /// The place of the item at `index`. Call it on the result of [`Self::applying`].
    pub(super) fn item(&self, index: usize) -> Self {
        let found = self.parts.iter().filter_map(|part| match part.get("items") {
            Some(Value::Array(leading)) => leading.get(index).or(part.get("additionalItems")),
            rest => items(part, "prefixItems").get(index).or(rest),
        });
        self.with(found.collect())
    }

    /// Visits each member or item of `value` with its place.
    pub(super) fn children_mut(
        &self,
        value: &mut Value,
        path: &Path<'_>,
        mut visit: impl FnMut(&Self, &mut Value, &Path<'_>),
    ) {
        if self.parts.is_empty() || !(value.is_object() || value.is_array()) {
            return;
        }
        let here = self.applying(value);
        match value {
            Value::Object(all) => all.iter_mut().for_each(|(key, v)| visit(&here.member(key), v, &path.key(key))),
            Value::Array(all) => all.iter_mut().enumerate().for_each(|(n, v)| visit(&here.item(n), v, &path.index(n))),
            _ => {}
        }
    }

    fn matches(&self, pattern: &'s str, key: &str) -> bool {
        let mut patterns = self.known.patterns.borrow_mut();
        let compile = || jsonschema::options().offline().build(&json!({ "pattern": pattern })).ok();
        patterns.entry(pattern).or_insert_with(compile).as_ref().is_some_and(|v| v.is_valid(&key.into()))
    }
}

pub(super) fn same_but_for_case(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}
