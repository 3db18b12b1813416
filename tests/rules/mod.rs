//! What providers document about the schemas of tools, as a check that shares no code with the dialects.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;
use tool_runtime::Registry;
use tool_runtime::llm::Format;

pub const FORMATS: [Format; 4] = [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic, Format::Gemini];

/// A tool's name, its schema and whether it is strict.
pub type Offered = (String, Value, bool);

pub fn offered(format: Format, registry: &Registry, strict: bool) -> Vec<Offered> {
    let tools = if strict { format.strict_tools(registry) } else { format.tools(registry) }.unwrap();
    let tools = tools[0].get("functionDeclarations").unwrap_or(&tools).as_array().unwrap();
    let describe = |tool: &Value| {
        let tool = tool.get("function").unwrap_or(tool);
        // Responses takes a missing flag for true, and some hosts of Claude refuse one that is false.
        match format {
            Format::OpenAiChat | Format::OpenAiResponses => assert!(tool["strict"].is_boolean()),
            Format::Anthropic => assert_ne!(tool["strict"], false),
            _ => assert!(tool.get("strict").is_none()),
        }
        let schema =
            ["parameters", "input_schema", "parametersJsonSchema"].iter().find_map(|&key| tool.get(key)).unwrap();
        (tool["name"].as_str().unwrap().to_owned(), schema.clone(), tool["strict"] == true)
    };
    tools.iter().map(describe).collect()
}

/// Checks each tool of `registry` in each dialect.
pub fn assert_acceptable(registry: &Registry) {
    let [name, parameter] =
        ["^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$", "^[a-zA-Z0-9_.-]{1,64}$"].map(|one| Regex::new(one).unwrap());
    for (format, wanted) in FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let mut budget = [0; 3];
        for (own_name, root, strict) in offered(format, registry, wanted) {
            let context = format!("{format}, strict {strict}: {own_name} {root}");
            assert!(name.is_match(&own_name) && (wanted || !strict), "{context}");
            assert!(
                root["type"] == "object"
                    && root["properties"].as_object().unwrap().keys().all(|key| parameter.is_match(key)),
                "{context}"
            );
            assert!(lacks(&root, "anyOf oneOf allOf not enum const if $ref title"), "{context}");
            assert!(
                jsonschema::draft202012::meta::is_valid(&root) && jsonschema::validator_for(&root).is_ok(),
                "{context}"
            );
            let parts = parts(&root);
            let references = HashSet::<_>::from_iter(parts.iter().filter_map(|part| part["$ref"].as_str()));
            for used in root["$defs"].as_object().into_iter().flat_map(|all| all.keys()) {
                let reference = format!("#/$defs/{used}");
                assert!(
                    references.contains(&*reference) || context.contains(&reference),
                    "{used} is unused in {context}"
                );
            }
            for part in &parts {
                assert!(is_plain(format, part) && (!strict || is_strict(format, part)), "{part} in {context}");
            }
            if strict && format == Format::Anthropic {
                let members = parts
                    .iter()
                    .filter_map(|part| Some((part["properties"].as_object()?, part["required"].as_array()?)));
                for (all, required) in members {
                    budget[1] += all.len() - required.len();
                    budget[2] += all.values().filter(|one| one["type"].is_array() || one["anyOf"].is_array()).count();
                }
                budget[0] += 1;
            }
        }
        assert!(budget[0] <= 20 && budget[1] <= 24 && budget[2] <= 16, "{budget:?}");
    }
}

fn lacks(part: &Value, keywords: &str) -> bool {
    keywords.split(' ').all(|keyword| part.get(keyword).is_none())
}

fn parts(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs"].iter().filter_map(|&key| schema[key].as_object()).flat_map(|all| all.values());
    let listed = ["anyOf", "allOf", "prefixItems"].iter().filter_map(|&key| schema[key].as_array()).flatten();
    let single = [schema.get("items"), schema.get("additionalProperties").filter(|others| others.is_object())];
    [schema].into_iter().chain(named.chain(listed).chain(single.into_iter().flatten()).flat_map(parts)).collect()
}

fn is_plain(format: Format, part: &Value) -> bool {
    let Some(keywords) = part.as_object() else { return false };
    let is_listed = |name: &Value| part["properties"].get(name.as_str().unwrap()).is_some();
    lacks(part, "oneOf $schema $id definitions additionalItems dependencies")
        && part["$ref"].as_str().is_none_or(|target| keywords.len() == 1 && target.starts_with("#/$defs/"))
        && (part["type"] != "array" || part["items"].is_object())
        && match format {
            Format::Anthropic => true,
            Format::Gemini => {
                lacks(part, "const examples exclusiveMinimum exclusiveMaximum")
                    && part["required"].as_array().into_iter().flatten().all(is_listed)
            }
            _ => part["pattern"].as_str().is_none_or(|pattern| !pattern.contains("\\p{")),
        }
}

fn is_strict(format: Format, part: &Value) -> bool {
    let (properties, required) = (part["properties"].as_object(), part["required"].as_array());
    !lacks(part, "type anyOf $ref enum const")
        && lacks(
            part,
            "allOf not if default uniqueItems contains patternProperties propertyNames prefixItems minLength maxLength",
        )
        && (lacks(part, "anyOf") || lacks(part, "type properties"))
        && properties.is_none_or(|_| part["additionalProperties"] == false)
        && match format {
            Format::Anthropic => {
                lacks(part, "minimum maximum multipleOf pattern maxItems")
                    && (lacks(part, "type") || lacks(part, "enum const"))
            }
            _ => properties.is_none_or(|all| required.is_some_and(|required| required.len() == all.len())),
        }
}
