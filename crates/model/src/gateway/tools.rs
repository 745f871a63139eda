//! Finds the tools that a request asks the provider to run, such as web search.
//!
//! Vendors keep adding places to declare tools, so this lists none. Any field, at any depth, whose
//! name contains "tool" counts as a declaration, and must be of a kind that the caller is known to
//! run itself. Only what a provider treats as data, such as a schema, is skipped.

use std::fmt;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Tool types, without their date suffix, that the caller runs or that read only the request.
const OWN_KINDS: [&str; 16] = [
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "bash",
    "text_editor",
    "memory",
    "wait",
    "computer",
    "computer_use_preview",
    "computer_toolset",
    "browser_toolset",
    "tool_search",
    "tool_search_tool_bm25",
    "tool_search_tool_regex",
];
/// Kinds that only hold a declaration, or choose among those made.
const WRAPPERS: [&str; 10] = [
    "tool_addition",
    "tool_removal",
    "tool_definition",
    "tool_reference",
    "allowed_tools",
    "auto",
    "any",
    "none",
    "required",
    "tool",
];
/// Conversation items that make the provider run something.
const PROVIDER_ITEMS: [&str; 2] = ["container_upload", "mcp_approval_response"];

// The names of fields below are in the form that `plain` gives.

/// What a declaration without a `type` may have. Gemini has a field for each kind.
const OWN_FIELDS: [&str; 5] = ["functiondeclarations", "computeruse", "function", "mode", "tools"];
/// Fields of a declaration that hold further ones.
const INNER_FIELDS: [&str; 5] = ["add", "replace", "remove", "definition", "reference"];
/// Each turns on a provider's tool by another name, or brings in tools that are stored there.
const PROVIDER_FIELDS: [&str; 11] = [
    "mcpservers",
    "websearchoptions",
    "searchparameters",
    "enablesearch",
    "datasources",
    "plugins",
    "container",
    "multiagent",
    "prompt",
    "conversation",
    "cachedcontent",
];
/// Schemas, and the arguments and results of calls, which may have any key.
const DATA_FIELDS: [&str; 9] = [
    "parameters",
    "properties",
    "inputexamples",
    "arguments",
    "args",
    "env",
    "output",
    "response",
    "labels",
];
const DATA_ENDINGS: [&str; 3] = ["schema", "metadata", "toolcalls"];
/// Longer than any kind's name.
const KEPT_BYTES: usize = 80;

/// The name of the first thing in `body` that the provider would run.
pub(super) fn provider_tool(body: &[u8]) -> serde_json::Result<Option<String>> {
    // JavaScript writes a lone surrogate where it cut a text, and a Rust string cannot hold one.
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F]").expect("the pattern is valid"));
    let outline: Outline = serde_json::from_slice(&SURROGATE.replace_all(body, br"\uff"))?;
    Ok(outline.search(Place::Top).map(str::to_owned))
}

/// JSON without its data and long texts. It keeps both of two equal keys, since servers differ on
/// which one counts.
enum Outline {
    /// Null or false.
    Off,
    Unread,
    Text(String),
    List(Vec<Self>),
    Object(Vec<Field>),
}

struct Field {
    written: String,
    name: String,
    value: Outline,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Tools,
    Elsewhere,
}

impl Outline {
    fn search(&self, place: Place) -> Option<&str> {
        let fields = match self {
            Self::List(items) => return items.iter().find_map(|item| item.search(place)),
            Self::Object(fields) => fields,
            _ => return None,
        };
        let foreign = match place {
            Place::Tools => foreign_kind(fields),
            _ => texts(fields, "type").find(|kind| PROVIDER_ITEMS.contains(kind)),
        };
        // `input` holds a call's arguments for Anthropic, but the conversation for OpenAI.
        let is_call = place == Place::Elsewhere && is_all(fields, "type", "tool_use");
        foreign.or_else(|| {
            set(fields).find_map(|Field { written, name, value }| match name.as_str() {
                name if PROVIDER_FIELDS.contains(&name) => Some(written.as_str()),
                "input" if is_call => None,
                name if name.contains("tool") && name != "toolconfig" => value.search(Place::Tools),
                name if place == Place::Tools && INNER_FIELDS.contains(&name) => {
                    value.search(place)
                }
                _ => value.search(Place::Elsewhere),
            })
        })
    }

    fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "an unknown tool" }
    }
}

fn foreign_kind(tool: &[Field]) -> Option<&str> {
    let is_own = |kind: &str| match undated(kind) {
        "shell" => {
            let is_local =
                |it: &Outline| matches!(it, Outline::Object(it) if is_all(it, "type", "local"));
            all_of(named(tool, "environment"), is_local)
        }
        "video_read" => is_all(tool, "execution", "client"),
        kind => OWN_KINDS.contains(&kind) || WRAPPERS.contains(&kind),
    };
    // For Anthropic, a tool that the caller runs may have an `input_schema` and no `type`.
    if named(tool, "type").chain(named(tool, "inputschema")).next().is_some() {
        return texts(tool, "type").find(|kind| !is_own(kind));
    }
    let is_known = |name: &str| OWN_FIELDS.contains(&name) || INNER_FIELDS.contains(&name);
    set(tool).find(|field| !is_known(&field.name)).map(|field| field.written.as_str())
}

fn undated(kind: &str) -> &str {
    let dated = kind.rsplit_once('_').filter(|(_, date)| date.parse::<u32>().is_ok());
    dated.map_or(kind, |(kind, _)| kind)
}

fn set(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|field| match &field.value {
        Outline::Off => false,
        Outline::List(items) => !items.is_empty(),
        _ => true,
    })
}

fn named<'a>(fields: &'a [Field], name: &'static str) -> impl Iterator<Item = &'a Outline> {
    set(fields).filter(move |field| field.name == name).map(|field| &field.value)
}

fn texts<'a>(fields: &'a [Field], name: &'static str) -> impl Iterator<Item = &'a str> {
    named(fields, name).map(Outline::text)
}

/// Whether the field is there, and has this text each time.
fn is_all(fields: &[Field], name: &'static str, text: &str) -> bool {
    all_of(texts(fields, name), |it| it == text)
}

fn all_of<T>(mut values: impl Iterator<Item = T>, holds: impl Fn(T) -> bool) -> bool {
    values.next().is_some_and(&holds) && values.all(holds)
}

/// Some servers ignore letter case, and Gemini takes both `snake_case` and `camelCase`.
fn plain(key: &str) -> String {
    let letters = key.chars().filter(|it| *it != '_');
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::Unread)
    }
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::Off)
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Self, E> {
        Ok(if is_on { Self::Unread } else { Self::Off })
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(Self::Unread)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(Self::Unread)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(Self::Unread)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(if text.len() <= KEPT_BYTES { Self::Text(text.into()) } else { Self::Unread })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Self::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = Vec::new();
        while let Some(written) = map.next_key::<String>()? {
            let name = plain(&written);
            let is_data = DATA_FIELDS.contains(&name.as_str())
                || DATA_ENDINGS.iter().any(|ending| name.ends_with(ending));
            let value = match is_data {
                true => map.next_value().map(|IgnoredAny| Self::Unread)?,
                false => map.next_value()?,
            };
            fields.push(Field { written, name, value });
        }
        Ok(Self::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn found(body: impl ToString) -> Option<String> {
        provider_tool(body.to_string().as_bytes()).unwrap()
    }

    /// Each place where a vendor's SDK takes a declaration, and one that none has yet.
    fn places(tool: &Value) -> [Value; 11] {
        let item = |item: Value| json!({"input": [{"role": "user", "content": "hi"}, item]});
        let block = |block: Value| json!({"messages": [{"role": "system", "content": [block]}]});
        let update = |tools: Value| item(json!({"type": "configuration_update", "tools": tools}));
        let addition = json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}});
        [
            json!({"tools": [tool]}),
            json!({"tools": [{"type": "namespace", "name": "n", "tools": [tool]}]}),
            json!({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [tool]}}),
            item(json!({"type": "additional_tools", "role": "developer", "tools": [tool]})),
            item(json!({"type": "tool_search_output", "execution": "client", "tools": [tool]})),
            update(json!({"add": [{"definition": tool}]})),
            update(json!({"replace": [{"reference": tool}]})),
            block(json!({"type": "compaction", "tool_changes": [addition]})),
            block(addition),
            json!({"generateContentRequest": {"tools": tool}}),
            json!({"session": {"stages": [{"extraToolsets": [tool]}]}}),
        ]
    }

    #[test]
    fn a_providers_tool_is_found_in_every_place() {
        for (tool, kind) in [
            (json!({"type": "web_search"}), "web_search"),
            (json!({"type": "web_fetch_20250910", "input_schema": {}}), "web_fetch_20250910"),
            (json!({"type": "mcp_toolset_reference"}), "mcp_toolset_reference"),
            (json!({"type": "bash_code_execution"}), "bash_code_execution"),
            (json!({"type": "shell", "environment": {"type": "container_auto"}}), "shell"),
            (json!({"type": "shell"}), "shell"),
            (json!({"type": "video_read", "execution": "server"}), "video_read"),
            (json!({"type": ["web_search"]}), "an unknown tool"),
            (json!({"functionDeclarations": [], "urlContext": {}}), "urlContext"),
            (json!({"google_search": {}}), "google_search"),
        ] {
            for body in places(&tool) {
                assert_eq!(found(&body).as_deref(), Some(kind), "{body}");
            }
        }
    }

    #[test]
    fn the_callers_own_tool_passes_in_every_place_whatever_its_schema_holds() {
        let data = json!({"tools": [{"type": "web_search"}], "container": "a", "prompt": "b"});
        for tool in [
            json!({"type": "function", "name": "a", "parameters": data, "output_schema": data}),
            json!({"type": "function", "function": {"name": "a", "parameters": data}}),
            json!({"type": "custom", "format": {"type": "grammar", "definition": "start: /a/"}}),
            json!({"type": null, "name": "a", "input_schema": data, "input_examples": [data]}),
            json!({"type": "bash_20250124", "cache_control": {"type": "ephemeral"}}),
            json!({"type": "shell", "environment": {"type": "local"}}),
            json!({"functionDeclarations": [{"parametersJsonSchema": data}], "googleSearch": null}),
        ] {
            for body in places(&tool) {
                assert_eq!(found(&body), None, "{body}");
            }
        }
        for body in [
            json!({"messages": [{"content": [{"type": "tool_use", "input": data}]}]}),
            json!({"messages": [{"tool_calls": [{"id": "a", "function": {"arguments": data}}]}]}),
            json!({"input": [{"type": "function_call_output", "output": data}]}),
            json!({"contents": [{"parts": [{"functionCall": {"args": data}}]}]}),
            json!({"contents": [{"parts": [{"functionResponse": {"response": data}}]}]}),
            json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}, "metadata": data}),
            json!({"tool_choice": {"type": "tool", "name": "a"}, "mcp_servers": [], "prompt": null}),
        ] {
            assert_eq!(found(&body), None, "{body}");
        }
        assert_eq!(found(r#"{"messages": [{"content": "cut \ud83d"}]}"#), None);
    }

    #[test]
    fn tools_that_are_stored_at_the_provider_or_go_by_another_name_are_found() {
        for (body, name) in [
            (json!({"prompt": {"id": "pmpt_1"}}), "prompt"),
            (json!({"conversation": "conv_1"}), "conversation"),
            (json!({"web_search_options": {}}), "web_search_options"),
            (json!({"mcp_servers": [{"url": "a"}]}), "mcp_servers"),
            (json!({"cachedContent": "a"}), "cachedContent"),
            (json!({"extra_body": {"google": {"cached_content": "a"}}}), "cached_content"),
            (json!({"input": [{"type": "mcp_approval_response"}]}), "mcp_approval_response"),
        ] {
            assert_eq!(found(body).as_deref(), Some(name));
        }
    }

    #[test]
    fn no_spelling_hides_a_declaration() {
        for body in [
            r#"{"input": [{"tools": [{"type": "mcp"}], "tools": []}], "input": []}"#,
            r#"{"tools": [{"type": "function", "type": "mcp", "type": "function"}]}"#,
            r#"{"input": [{"TOOLſ": [{"Type": "mcp"}]}]}"#,
            r#"{"t\u006fols": [{"type": "m\u0063p"}]}"#,
            r#"{"type": "tool_use", "input": [{"tools": [{"type": "mcp"}]}]}"#,
        ] {
            assert_eq!(found(body).as_deref(), Some("mcp"), "{body}");
        }
        let deep = format!(r#"{{"input": {}{}}}"#, "[".repeat(200), "]".repeat(200));
        assert!(provider_tool(deep.as_bytes()).is_err());
    }
}
