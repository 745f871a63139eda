//! A server's tools in a form that every model API accepts.

use std::collections::BTreeMap;

use donegate_core::conversation::ToolDefinition;
use donegate_core::digest::Digest;
use donegate_core::settings::McpSettings;
use donegate_core::text::{clip, one_line};
use globset::Glob;
use rmcp::model::Tool;
use serde_json::{Map, Value, json};

use super::{McpTool, Reason};
use crate::wire::history::{LONGEST_NAME, is_plain};
use crate::wire::limits::{MAX_DEPTH, Shape};

const MAX_DESCRIPTION_BYTES: usize = 4096;
pub(super) const MAX_SCHEMA_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct OfferedTool {
    /// The name that the server knows.
    pub(super) own_name: String,
    pub(super) tool: McpTool,
}

/// The tools that the user chose, by the name that the model sees.
pub(super) fn offers(
    server: &str,
    settings: &McpSettings,
    mut listed: Vec<Tool>,
) -> Result<BTreeMap<String, OfferedTool>, Reason> {
    // Valid names go first and so keep their spelling, whatever the server's order.
    listed.sort_by_key(|tool| (!tool.name.chars().all(is_plain), tool.name.clone()));
    listed.dedup_by(|a, b| a.name == b.name);
    let chosen = matching("tools", &settings.tools, &listed)?;
    let harmless = matching("harmless", &settings.harmless, &listed)?;
    let mut offers = BTreeMap::new();
    for tool in listed.iter().filter(|tool| chosen.contains(&&*tool.name)) {
        let name = offered_name(server, &tool.name, |name| offers.contains_key(name));
        let parameters = parameters(&tool.input_schema);
        let schema = parameters.to_string();
        if schema.len() > MAX_SCHEMA_BYTES {
            return Err(Reason::ToolTooLarge(one_line(&tool.name, 128)));
        } else if Shape::of(schema.as_bytes()).depth > MAX_DEPTH {
            return Err(Reason::ToolTooDeep(one_line(&tool.name, 128)));
        }
        let description = tool.description.as_deref().or(tool.title.as_deref());
        let description = clip(description.unwrap_or(&tool.name), MAX_DESCRIPTION_BYTES);
        let definition = ToolDefinition { name: name.clone(), description, parameters };
        let offered = McpTool { definition, harmless: harmless.contains(&&*tool.name) };
        offers.insert(name, OfferedTool { own_name: tool.name.to_string(), tool: offered });
    }
    Ok(offers)
}

/// An entry that matches nothing is an error: a typo, or a tool that the server has renamed.
fn matching<'a>(
    key: &'static str,
    entries: &[String],
    listed: &'a [Tool],
) -> Result<Vec<&'a str>, Reason> {
    let names = || listed.iter().map(|tool| &*tool.name);
    let mut found = Vec::new();
    for entry in entries {
        let glob = Glob::new(entry).ok().map(|glob| glob.compile_matcher());
        let before = found.len();
        found.extend(
            names().filter(|name| name == entry || glob.as_ref().is_some_and(|g| g.is_match(name))),
        );
        if found.len() == before {
            let known = one_line(&Vec::from_iter(names()).join(", "), 2000);
            return Err(Reason::UnknownTool { key, entry: entry.clone(), known });
        }
    }
    Ok(found)
}

fn offered_name(server: &str, own_name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = format!("{server}__{own_name}").replace(|c| !is_plain(c), "_");
    if name.len() > LONGEST_NAME || is_taken(&name) {
        let mark = Digest::of(own_name.as_bytes()).short().to_string();
        name.truncate(LONGEST_NAME - mark.len() - 1);
        name = format!("{name}_{mark}");
    }
    name
}

/// The APIs want an object with `properties`, and no alternatives at the top. The server still
/// checks the arguments against its own schema.
fn parameters(schema: &Map<String, Value>) -> Value {
    let mut schema = schema.clone();
    let own = |schema: &Value| schema["properties"].as_object().cloned().unwrap_or_default();
    let mut properties = Map::new();
    for keyword in ["anyOf", "oneOf", "allOf", "not", "enum", "$schema"] {
        if let Some(Value::Array(forms)) = schema.remove(keyword) {
            properties.extend(forms.iter().flat_map(own));
        }
    }
    let mut schema = Value::Object(schema);
    properties.extend(own(&schema));
    schema["type"] = json!("object");
    schema["properties"] = properties.into();
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(tools: Value) -> BTreeMap<String, OfferedTool> {
        offers("db", &McpSettings::default(), serde_json::from_value(tools).unwrap()).unwrap()
    }

    #[test]
    fn any_names_become_distinct_names_that_every_api_takes() {
        let long = "x".repeat(120);
        let names = ["a.b", "a_b", "a/b", "查询", "写入", &long, &format!("{long}y")];
        let tools = |names: &[&str]| {
            Value::from_iter(names.iter().map(|name| json!({"name": name, "inputSchema": {}})))
        };
        let offers = offered(tools(&names));
        assert_eq!(offers.len(), names.len());
        assert!(offers.keys().all(|name| name.len() <= 64 && name.chars().all(is_plain)));
        assert_eq!(offers["db__a_b"].own_name, "a_b");
        let reversed = offered(tools(&Vec::from_iter(names.into_iter().rev())));
        assert!(offers.iter().all(|(name, offer)| reversed[name].own_name == offer.own_name));
    }

    #[test]
    fn a_schema_that_is_too_long_or_too_deep_is_refused_by_its_tools_name() {
        let deep = (0..MAX_DEPTH).fold(json!({}), |inner, _| json!({"items": inner}));
        let long = json!({"description": "x".repeat(MAX_SCHEMA_BYTES)});
        for (schema, words) in [(deep, "`find` more than 64 deep"), (long, "more than 64 KiB")] {
            let tools = serde_json::from_value(json!([{"name": "find", "inputSchema": schema}]));
            let reason = offers("db", &McpSettings::default(), tools.unwrap()).err().unwrap();
            assert!(reason.to_string().contains(words), "{reason}");
        }
    }

    #[test]
    fn alternatives_at_the_top_of_a_schema_become_optional_properties() {
        let forms = json!([{"properties": {"id": {"type": "integer"}}, "required": ["id"]}]);
        let offers = offered(json!([{"name": "find", "inputSchema": {"oneOf": forms}}]));
        let flat = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
        assert_eq!(offers["db__find"].tool.definition.parameters, flat);
    }
}
