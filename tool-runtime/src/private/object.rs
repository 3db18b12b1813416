//! The schema of a function's parameters.

use std::borrow::Cow;
use std::collections::HashSet;

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::Declaration;
use crate::arguments::{Declared, Schema, generator, tidy};
use crate::json::Json;

/// The schema of one parameter.
#[derive(Debug)]
pub struct Property {
    pub(super) schema: Value,
    pub(super) required: bool,
}

/// Stands for the type of a parameter in a derive, and has the schema that it was handed.
#[derive(Debug)]
pub struct Given;

/// The definition under which the schema of [`Given`] waits.
const GIVEN: &str = "";

impl JsonSchema for Given {
    fn schema_name() -> Cow<'static, str> {
        "Given".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        generator.definitions_mut().remove(GIVEN).and_then(|schema| schema.try_into().ok()).unwrap_or_default()
    }
}

impl Declaration {
    /// The property that `S` derives for its field `value`.
    pub fn derived<S: JsonSchema>(&mut self, optional: bool) -> Property {
        self.object.declared.sources.push(source::<S>);
        let mut holder = S::json_schema(&mut self.object.generator).to_value();
        Property {
            required: !optional || holder.get("required").is_some(),
            schema: holder["properties"]["value"].take(),
        }
    }

    /// `plain` with the attributes of the field `value: Given` of `S`.
    pub fn constrained<S: JsonSchema>(&mut self, plain: Property) -> Property {
        self.object.generator.definitions_mut().insert(GIVEN.to_owned(), plain.schema);
        Property { required: plain.required, ..self.derived::<S>(false) }
    }
}

/// The schema of what `T` serializes as.
pub(super) fn serialized<T: JsonSchema>() -> Value {
    let settings = generator().settings().clone().for_serialize().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    tidy(&mut schema);
    schema
}

/// The schema of `T`, made anew.
pub(super) fn source<T: JsonSchema>() -> Value {
    generator().into_root_schema_for::<T>().to_value()
}

pub(super) struct Object {
    pub(super) generator: SchemaGenerator,
    properties: Map<String, Value>,
    pub(super) declared: Declared,
    required: Vec<String>,
    /// The schema of the other keys, from a flattened map.
    others: Option<Value>,
    /// The variants of each flattened enum.
    unions: Vec<Value>,
    pub(super) open: bool,
    defect: Option<String>,
}

impl Object {
    pub(super) fn new() -> Self {
        Self {
            generator: generator(),
            properties: Map::new(),
            declared: Declared::default(),
            required: Vec::new(),
            others: None,
            unions: Vec::new(),
            open: false,
            defect: None,
        }
    }

    pub(super) fn add(&mut self, name: &str, docs: &str, property: Property, default: Option<Option<Value>>) {
        let Property { mut schema, required } = property;
        if schema == true {
            schema = json!({});
        }
        let required = required && default.is_none();
        self.declared.own.push(name.to_owned());
        self.declared.custom_defaults.extend((default == Some(None)).then(|| name.to_owned()));
        if let Value::Object(keywords) = &mut schema {
            keywords.extend((!docs.is_empty()).then(|| ("description".to_owned(), docs.into())));
            keywords.extend(default.flatten().map(|default| ("default".to_owned(), default)));
        }
        self.insert(name, schema, required);
    }

    fn insert(&mut self, name: &str, schema: Value, required: bool) {
        self.properties.insert(name.to_owned(), schema);
        self.name(name);
        self.required.extend(required.then(|| name.to_owned()));
    }

    fn name(&mut self, name: &str) {
        if self.declared.parameters.iter().any(|other| other == name) {
            self.defect =
                Some(format!("it has two arguments named `{name}`; rename one with `#[serde(rename = \"..\")]`"));
        }
        self.declared.parameters.push(name.to_owned());
    }

    pub(super) fn flatten(&mut self, name: &str, property: Property) {
        let schema = property.schema;
        let known = ["type", "title", "description", "properties", "required", "additionalProperties", "oneOf"];
        let is_known = |keywords: &Map<_, _>| keywords.keys().all(|keyword: &String| known.contains(&keyword.as_str()));
        let variants = schema["oneOf"].as_array();
        let objects = variants.map_or(std::slice::from_ref(&schema), Vec::as_slice);
        if objects.iter().any(|object| object["type"] != "object") || !schema.as_object().is_some_and(is_known) {
            // serde would read a flattened `Option` with one wrong field as `None`, and an untagged enum as
            // whichever variant fits first.
            self.defect = Some(format!(
                "only a struct, a map with string keys or an enum with `#[serde(tag = \"..\")]` can be flattened; \
                 remove `#[serde(flatten)]` from `{name}`"
            ));
        }
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let rank = |field: &str| required.iter().position(|name| name == field);
        let mut fields = Vec::from_iter(schema["properties"].as_object().into_iter().flatten());
        // A sorted map has kept the order of the required fields alone.
        if !Json::maps_keep_order() {
            fields.sort_by_key(|(field, _)| rank(field).unwrap_or(usize::MAX));
        }
        for (field, inner) in fields {
            self.insert(field, inner.clone(), rank(field).is_some());
        }
        self.others =
            schema.get("additionalProperties").filter(|others| **others != false).cloned().or(self.others.take());
        variants.into_iter().for_each(|variants| self.add_union(variants.clone()));
        if self.others.is_some() && !self.unions.is_empty() {
            self.defect = Some("a flattened map would also get the fields of a flattened enum; keep one".to_owned());
        }
    }

    /// The tag becomes a parameter, so that a mistake in it is told as one. Each variant has its other fields.
    fn add_union(&mut self, mut variants: Vec<Value>) {
        let fields = variants.iter().filter_map(|variant| variant["properties"].as_object()).flat_map(Map::keys);
        let mut seen = HashSet::new();
        for field in Vec::from_iter(fields.filter(|&field| seen.insert(field)).cloned()) {
            let tag = |variant: &Value| variant["properties"][&field]["const"].as_str().map(Value::from);
            match variants.iter().map(tag).collect::<Option<Value>>() {
                Some(tags) => self.insert(&field, json!({ "type": "string", "enum": tags }), true),
                None => self.name(&field),
            }
        }
        // The other parameters stand beside a variant's fields.
        for variant in variants.iter_mut().filter_map(Value::as_object_mut) {
            variant.retain(|keyword, value| keyword != "additionalProperties" || *value != false);
        }
        self.unions.push(json!({ "oneOf": variants }));
    }

    pub(super) fn finish(mut self) -> (Schema, Option<String>) {
        let mut root = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            root["required"] = self.required.into();
        }
        if let Some(others) = self.others.or((!self.open).then_some(false.into())) {
            root[if self.unions.is_empty() { "additionalProperties" } else { "unevaluatedProperties" }] = others;
        }
        match &mut self.unions[..] {
            [] => {}
            [only] => root["oneOf"] = only["oneOf"].take(),
            _ => root["allOf"] = self.unions.into(),
        }
        let definitions = self.generator.take_definitions(false);
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        tidy(&mut root);
        (Schema::of_function(root, self.declared), self.defect)
    }
}
