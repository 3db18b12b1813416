//! A tool's schema, and the validators made from it.

use std::collections::HashMap;
use std::sync::OnceLock;

use jsonschema::json::JsonText;
use jsonschema::{Validator, ValidatorMap};
use serde_json::{Map, Value};

use super::shape::Shape;
use super::types::Types;
use super::wording::clip;

/// A schema with all that is needed to enforce it. Validators are compiled on first use.
pub(crate) struct Schema {
    /// Boxed and never changed, so that the address of a subschema identifies it.
    document: Box<Value>,
    /// A declared tool's parameters, in their order. `None` for a dynamic tool.
    parameters: Option<Vec<String>>,
    shape: Option<Shape>,
    whole: OnceLock<Result<Validator<JsonText>, String>>,
    parts: OnceLock<Option<Parts>>,
}

/// A validator for each subschema.
struct Parts {
    validators: ValidatorMap,
    pointers: HashMap<usize, String>,
}

impl Schema {
    pub(crate) fn new(document: Value, parameters: Option<Vec<String>>) -> Self {
        let shape = Shape::of(&document).map(|mut shape| {
            shape.types = shape.types & Types::OBJECT;
            shape
        });
        Self { document: Box::new(document), parameters, shape, whole: OnceLock::new(), parts: OnceLock::new() }
    }

    pub(crate) fn document(&self) -> &Value {
        &self.document
    }

    pub(crate) fn is_declared(&self) -> bool {
        self.parameters.is_some()
    }

    pub(super) fn parameters(&self) -> &[String] {
        self.parameters.as_deref().unwrap_or_default()
    }

    pub(super) fn shape(&self) -> Option<&Shape> {
        self.shape.as_ref()
    }

    /// Says why the schema cannot be enforced, if so. Nothing is ever fetched.
    pub(crate) fn check(&self) -> Result<(), String> {
        let root = &*self.document;
        if !root.is_object() || root.get("type").is_some_and(|t| !Types::named(t).meets(Types::OBJECT)) {
            return Err("it must describe an object of named arguments".to_owned());
        }
        if self.is_declared() && self.shape.is_some() {
            return Ok(());
        }
        self.whole().as_ref().map(drop).map_err(String::clone)
    }

    fn whole(&self) -> &Result<Validator<JsonText>, String> {
        self.whole.get_or_init(|| {
            let options = jsonschema::options_for::<JsonText>().offline();
            let built = options.should_validate_formats(self.is_declared()).build(&self.document);
            built.map_err(|error| format!("at `#{}`: {}", error.instance_path(), clip(&error.to_string(), 300)))
        })
    }

    pub(super) fn accepts_text(&self, text: &str) -> bool {
        let valid =
            |whole: &Validator<_>| JsonText::parse(text.as_bytes()).is_ok_and(|text| whole.is_valid(text.root()));
        self.whole().as_ref().is_ok_and(valid)
    }

    /// Whether `value` is valid under `part`, which is borrowed from [`Self::document`].
    pub(super) fn accepts(&self, part: &Value, value: &Value) -> bool {
        let parts = self.parts.get_or_init(|| {
            let options = jsonschema::options().offline().should_validate_formats(self.is_declared());
            let validators = options.build_map(&self.document).ok()?;
            let mut pointers = HashMap::new();
            index(&self.document, "#".to_owned(), &mut pointers);
            Some(Parts { validators, pointers })
        });
        let validator = parts.as_ref().and_then(|parts| parts.validators.get(parts.pointers.get(&address(part))?));
        validator.is_some_and(|validator| validator.is_valid(value))
    }

    /// The target of a `$ref` that is a plain pointer from the root. Others are still enforced,
    /// but neither repairs nor explanations look behind them.
    pub(super) fn target(&self, part: &Value) -> Option<&Value> {
        self.document.pointer(part.get("$ref")?.as_str()?.strip_prefix('#')?)
    }
}

fn address(part: &Value) -> usize {
    std::ptr::from_ref(part).addr()
}

fn index(part: &Value, pointer: String, pointers: &mut HashMap<usize, String>) {
    let mut below = |name: String, child| index(child, format!("{pointer}/{name}"), pointers);
    match part {
        Value::Object(members) => members.iter().for_each(|(k, v)| below(k.replace('~', "~0").replace('/', "~1"), v)),
        Value::Array(items) => items.iter().enumerate().for_each(|(n, v)| below(n.to_string(), v)),
        Value::Bool(_) => {}
        _ => return,
    }
    pointers.insert(address(part), pointer);
}

/// Calls `visit` with each schema directly inside `schema`, and the keyword that holds it.
pub(crate) fn subschemas(schema: &mut Map<String, Value>, mut visit: impl FnMut(&str, &mut Value)) {
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions", Value::Object(all)) => {
                all.values_mut().for_each(|schema| visit(keyword, schema));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(all)) => {
                all.iter_mut().for_each(|schema| visit(keyword, schema));
            }
            (
                "items"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                schema,
            ) => visit(keyword, schema),
            _ => {}
        }
    }
}
