//! Turns what schemars writes for a type into a compact schema that clients accept.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Number, Value, json};

use super::keywords::subschemas;

/// Providers handle `$ref` badly, so only recursive types keep theirs.
pub(crate) fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator()
}

/// Tidies `schema` and all below it. Apart from the bounds of integers, its meaning stays.
pub(crate) fn tidy(schema: &mut Value) {
    // Some clients drop all of a server's tools over one boolean schema.
    if *schema == true {
        *schema = json!({});
    }
    let Value::Object(schema) = schema else { return };
    subschemas(schema, |keyword, inner| {
        if !(keyword.ends_with("Properties") && inner.is_boolean()) {
            tidy(inner);
        }
    });
    schema.retain(|keyword, value| keyword != "default" || !value.is_null());
    bound_number(schema);
    fold_variants(schema);
    fold_null(schema);
}

/// Replaces Rust's number formats, which validators warn about, with their bounds.
fn bound_number(schema: &mut Map<String, Value>) {
    let bounds: Option<(i128, i128)> = match schema.get("format").and_then(Value::as_str) {
        Some("int8") => Some((i8::MIN.into(), i8::MAX.into())),
        Some("int16") => Some((i16::MIN.into(), i16::MAX.into())),
        Some("int32") => Some((i32::MIN.into(), i32::MAX.into())),
        Some("int64") => Some((i64::MIN.into(), i64::MAX.into())),
        Some("int") => Some((isize::MIN as i128, isize::MAX as i128)),
        Some("uint8") => Some((0, u8::MAX.into())),
        Some("uint16") => Some((0, u16::MAX.into())),
        Some("uint32") => Some((0, u32::MAX.into())),
        Some("uint") => Some((0, usize::MAX as i128)),
        // A JSON number is read exactly up to 64 bits.
        Some("uint64" | "uint128") => Some((0, u64::MAX.into())),
        Some("int128") => Some((i64::MIN.into(), u64::MAX.into())),
        Some("float" | "double") => None,
        _ => return,
    };
    schema.retain(|keyword, _| keyword != "format");
    let Some((min, max)) = bounds else { return };
    for (keyword, bound) in [("minimum", min), ("maximum", max)] {
        let within = |stated: f64| if bound == min { stated >= min as f64 } else { stated <= max as f64 };
        if !schema.get(keyword).and_then(Value::as_f64).is_some_and(within) {
            schema.insert(keyword.to_owned(), Number::from_i128(bound).into());
        }
    }
}

/// Writes documented unit variants as one `enum`, with their docs in the description.
fn fold_variants(schema: &mut Map<String, Value>) {
    let Some(Value::Array(branches)) = schema.get("oneOf") else { return };
    let (mut names, mut docs) = (Vec::new(), Vec::new());
    for branch in branches {
        let plain = |keyword: &String| ["type", "enum", "const", "title", "description"].contains(&keyword.as_str());
        if branch["type"] != "string" || !branch.as_object().is_some_and(|branch| branch.keys().all(plain)) {
            return;
        }
        match (&branch["const"], &branch["enum"]) {
            (Value::String(name), _) => {
                names.push(Value::from(name.as_str()));
                let doc =
                    Vec::from_iter(["title", "description"].iter().filter_map(|&keyword| branch[keyword].as_str()));
                docs.extend((!doc.is_empty()).then(|| format!("{name}: {}", doc.join(". "))));
            }
            (_, Value::Array(undocumented)) => names.extend_from_slice(undocumented),
            _ => return,
        }
    }
    schema.retain(|keyword, _| keyword != "oneOf");
    schema.insert("type".to_owned(), "string".into());
    schema.insert("enum".to_owned(), names.into());
    docs.iter().for_each(|doc| append_description(schema, doc));
}

/// Writes `T or null` as `T` with one more type, where `T` has a single one.
fn fold_null(schema: &mut Map<String, Value>) {
    let Some([Value::Object(inner), null]) = schema.get("anyOf").and_then(Value::as_array).map(Vec::as_slice) else {
        return;
    };
    let blocks = |keyword: &String| {
        ["anyOf", "oneOf", "allOf", "not", "if", "$ref", "const"].contains(&keyword.as_str())
            || keyword != "description" && schema.contains_key(keyword)
    };
    if *null != json!({ "type": "null" })
        || !inner.get("type").is_some_and(Value::is_string)
        || inner.keys().any(blocks)
    {
        return;
    }
    let inner = inner.clone();
    schema.retain(|keyword, _| keyword != "anyOf");
    for (keyword, value) in inner {
        match (keyword.as_str(), value) {
            ("description", Value::String(doc)) => append_description(schema, &doc),
            ("type", name) => drop(schema.insert(keyword, json!([name, "null"]))),
            ("enum", Value::Array(names)) => {
                drop(schema.insert(keyword, names.into_iter().chain([Value::Null]).collect()))
            }
            (_, value) => drop(schema.insert(keyword, value)),
        }
    }
}

/// Adds a line to a schema's description.
pub(crate) fn append_description(schema: &mut Map<String, Value>, line: &str) {
    let text = match schema.get("description").and_then(Value::as_str) {
        Some(text) if !text.is_empty() => format!("{text}\n{line}"),
        _ => line.to_owned(),
    };
    schema.insert("description".to_owned(), text.into());
}
