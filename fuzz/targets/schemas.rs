//! Any schema that can be enforced has a form that each provider accepts.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use tool_runtime::{Registry, Session, Status, Tool};

const NAMES: [&str; 6] = ["a", "b", "$filter", "ids[]", "type", "a/b"];
const TYPES: [&str; 7] = ["object", "string", "array", "integer", "null", "number", "boolean"];
const REFERENCES: [&str; 8] =
    ["#", "#/$defs/a", "#/$defs/b", "#/definitions/a~1b", "#/properties/a", "#/properties/b/items", "#a", "b"];
const DRAFTS: [&str; 3] = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
];

fn several<T>(input: &mut Unstructured<'_>, one: impl Fn(&mut Unstructured<'_>) -> Result<T>) -> Result<Vec<T>> {
    (0..input.int_in_range(0..=3)?).map(|_| one(input)).collect()
}

fn data(input: &mut Unstructured<'_>) -> Result<Value> {
    Ok(input.choose(&[json!(null), json!(true), json!(1), json!(0.5), json!("a"), json!([]), json!({})])?.clone())
}

/// Keywords as generators write them, and now and then with a value of the wrong kind.
fn schema(input: &mut Unstructured<'_>, depth: u8) -> Result<Value> {
    if depth == 0 || input.ratio(1, 16)? {
        return Ok(input.arbitrary::<bool>()?.into());
    }
    let inner = |input: &mut Unstructured<'_>| schema(input, depth - 1);
    let name = |input: &mut Unstructured<'_>| input.choose(&NAMES).copied();
    let keyword = |input: &mut Unstructured<'_>| {
        let (keywords, value): (_, Value) = match input.int_in_range(0..=12)? {
            0 | 1 => {
                let members = several(input, |input| Ok((name(input)?, inner(input)?)))?;
                (
                    "properties $defs definitions patternProperties dependencies dependentSchemas",
                    Value::from_iter(members),
                )
            }
            2 => ("anyOf oneOf allOf prefixItems items", several(input, inner)?.into()),
            3 => ("items additionalProperties additionalItems not if then else contains propertyNames", inner(input)?),
            4 => ("type", (*input.choose(&TYPES)?).into()),
            5 => ("type", several(input, |input| input.choose(&TYPES).copied())?.into()),
            6 => ("required", several(input, name)?.into()),
            7 => ("$ref", (*input.choose(&REFERENCES)?).into()),
            8 => ("enum examples", several(input, data)?.into()),
            9 => ("$anchor $id title description format", name(input)?.into()),
            10 => ("pattern", (*input.choose(&["^a", r"^\p{L}+$", "(?=a)"])?).into()),
            11 => ("$schema", (*input.choose(&DRAFTS)?).into()),
            _ => {
                ("const default minimum exclusiveMinimum maxLength minItems required properties nullable", data(input)?)
            }
        };
        Ok((*input.choose(&Vec::from_iter(keywords.split(' ')))?, value))
    };
    Ok([several(input, keyword)?, several(input, keyword)?].concat().into_iter().collect())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Unstructured::new(bytes);
    let Ok((schema, value)) = schema(input, 5).and_then(|schema| Ok((schema, data(input)?))) else { return };
    let Ok(tool) = Tool::dynamic("tool", "A tool.", schema, |_| async { Ok::<_, String>(()) }) else { return };
    let registry = Registry::builder().tool(tool).build().unwrap();
    tool_runtime_fuzz::rules::assert_acceptable(&registry);
    let arguments = json!({ "a": value, "b": ["1", { "a": value }] }).to_string();
    let outcome = tool_runtime_fuzz::run(&Session::builder(&registry).build().unwrap(), "tool", &arguments);
    assert!([Status::Ok, Status::Invalid].contains(&outcome.status()), "{outcome:?}");
});
