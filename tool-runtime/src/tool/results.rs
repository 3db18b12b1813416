//! The schema that a tool publishes for its results.

use serde_json::{Value, json};

use crate::arguments::{Schema, walk};

pub(crate) struct Results {
    schema: Value,
    /// A result's text is its value, and not JSON.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    is_text: bool,
    /// MCP takes objects alone, so any other value is the `result` of one.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    is_wrapped: bool,
    /// The schema of that object.
    object: Schema,
}

impl Results {
    pub(crate) fn given(schema: Value) -> Self {
        let is_text = schema["type"] == "string";
        Self::new(schema, is_text)
    }

    pub(crate) fn new(schema: Value, is_text: bool) -> Self {
        let is_wrapped = schema["type"] != "object";
        let object = Schema::given(if is_wrapped { wrapped(schema.clone()) } else { schema.clone() });
        Self { schema, is_text, is_wrapped, object }
    }

    pub(super) fn schema(&self) -> &Value {
        &self.schema
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.object.check()
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn object(&self) -> &Value {
        self.object.document()
    }

    /// The object for a successful `output`, if that fits the schema.
    #[cfg(feature = "mcp")]
    pub(crate) fn structured(&self, output: &crate::call::Output) -> Option<Value> {
        let parsed = || serde_json::from_str(output.text()).ok().filter(|_| !self.is_text);
        let value = output.structured().cloned().or_else(parsed).unwrap_or_else(|| output.text().into());
        Some(if self.is_wrapped { json!({ "result": value }) } else { value }).filter(|all| self.object.fits(all))
    }
}

fn wrapped(mut schema: Value) -> Value {
    let mut root = json!({ "type": "object", "required": ["result"] });
    if let Value::Object(keywords) = &mut schema {
        if let Some(draft) = keywords.remove("$schema") {
            root["$schema"] = draft;
        }
        // With an `$id`, the schema stays the root of its own references.
        if !keywords.contains_key("$id") {
            walk(keywords, &mut |part| {
                if let Some(Value::String(target)) = part.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.insert_str(1, "/properties/result");
                }
            });
        }
    }
    root["properties"] = json!({ "result": schema });
    root
}
