//! Reading a call's arguments by its tool's schema, as the model meant them.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::ToolSpec;
use crate::text::one_line;

/// The arguments that a model wrote for `tool`, which is `None` if there is no such tool.
pub(crate) fn read_arguments(written: &str, tool: Option<&ToolSpec>) -> Result<Value, String> {
    // Models send nothing at all for a tool that takes no arguments.
    let written = if written.trim().is_empty() { "{}" } else { written };
    let object = serde_json::from_str::<Map<String, Value>>(written);
    let mut arguments = Value::Object(object.map_err(|error| error.to_string())?);
    if let Some(tool) = tool {
        convert(&mut arguments, &tool.definition.parameters);
    }
    Ok(arguments)
}

impl ToolSpec {
    /// For the model. A parser's `cause` often gives a wrong value without the argument's name.
    pub fn wrong_arguments(&self, arguments: &Value, cause: impl Display) -> String {
        let named = mistyped(arguments, &self.definition.parameters, "").unwrap_or_default();
        format!("Wrong arguments: {}.{named}", one_line(&cause.to_string(), 500))
    }

    /// Names the arguments that the tool does not take, so that the model does not rely on them.
    pub fn unknown_arguments(&self, arguments: &Value) -> Option<String> {
        let known = self.definition.parameters["properties"].as_object()?;
        let unknown = arguments.as_object()?.keys().filter(|name| !known.contains_key(*name));
        let unknown = Vec::from_iter(unknown.map(|name| format!("`{name}`")));
        if unknown.is_empty() {
            return None;
        }
        let known = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
        let unknown = one_line(&unknown.join(", "), 200);
        Some(format!("Ignored {unknown}: {} takes only {known}.", self.name()))
    }
}

/// Whether the schema's `type` allows the value. A schema without one allows any.
fn has_type(value: &Value, schema: &Value) -> bool {
    let is = |name: &Value| match name.as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    };
    match &schema["type"] {
        Value::Array(names) => names.iter().any(is),
        name => is(name),
    }
}

/// Models put numbers, booleans and lists in quotes, and write `null` for what they leave out.
/// A value that the schema allows is never changed.
fn convert(value: &mut Value, schema: &Value) {
    if !has_type(value, schema)
        && let Some(meant) = unquoted(value).filter(|it| has_type(it, schema))
    {
        *value = meant;
    }
    match value {
        Value::Object(fields) if schema["properties"].is_object() => {
            fields.retain(|name, field| {
                let schema = &schema["properties"][name.as_str()];
                convert(field, schema);
                !field.is_null() || has_type(field, schema) || schema["nullable"] == true
            });
        }
        Value::Array(items) => items.iter_mut().for_each(|item| convert(item, &schema["items"])),
        _ => {}
    }
}

/// The JSON inside a string, with a whole number such as `2.0` as an integer.
fn unquoted(value: &Value) -> Option<Value> {
    let inner: Value = match value.as_str().map(str::trim) {
        // Python's `True` and `False` need the second try.
        Some(text) => {
            serde_json::from_str(text).ok().or_else(|| text.to_lowercase().parse().ok())?
        }
        None => value.clone(),
    };
    let whole = inner.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
    Some(whole.map_or(inner, |it| Value::from(it as i64)))
}

/// A sentence on the first value, at or below `path`, that has the wrong type.
fn mistyped(value: &Value, schema: &Value, path: &str) -> Option<String> {
    if !has_type(value, schema) {
        let path = path.trim_start_matches('.');
        return Some(format!(" `{path}` must have the type {}.", schema["type"]));
    }
    match value {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            mistyped(field, schema["properties"].get(name)?, &format!("{path}.{name}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            mistyped(item, schema.get("items")?, &format!("{path}[{index}]"))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::Access;

    fn tool() -> ToolSpec {
        let step = json!({"type": "object", "properties": {"done": {"type": "boolean"}}});
        let properties = json!({
            "text": {"type": "string"},
            "count": {"type": "integer"},
            "either": {"type": ["string", "integer", "null"]},
            "steps": {"type": "array", "items": step},
        });
        ToolSpec::new("plan", Access::Read, "", properties, &[])
    }

    #[test]
    fn only_values_that_the_schema_refuses_are_converted() {
        for (written, meant) in [
            (json!({"count": " 2", "text": "2"}), json!({"count": 2, "text": "2"})),
            (json!({"count": 2.0, "either": "2"}), json!({"count": 2, "either": "2"})),
            (json!({"count": null, "either": null}), json!({"either": null})),
            (json!({"steps": r#"[{"done": "False"}]"#}), json!({"steps": [{"done": false}]})),
            (json!({"count": "2.5", "other": "1"}), json!({"count": "2.5", "other": "1"})),
        ] {
            assert_eq!(read_arguments(&written.to_string(), Some(&tool())), Ok(meant));
        }
    }

    #[test]
    fn a_wrong_argument_is_named() {
        let arguments = json!({"steps": [{"done": true}, {"done": "soon"}], "speed": 1});
        assert!(tool().wrong_arguments(&arguments, "no").contains("`steps[1].done` must"));
        assert!(tool().unknown_arguments(&arguments).unwrap().contains("`speed`"));
    }
}
