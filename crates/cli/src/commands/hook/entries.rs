//! Adds donegate's entries to an agent's JSON settings, or removes them, and keeps the rest.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};

use super::agent::{Agent, NEVER_REFUSE, START_EVENT};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// `text` with one entry for each event, which runs `command`.
pub(super) fn with(text: &str, agent: Agent, command: &str) -> Result<String, String> {
    edit(text, |top| {
        let hooks = top.object_value_or_create("hooks").ok_or("`hooks` is not an object")?;
        for event in [START_EVENT, agent.stop_event()] {
            let groups = hooks.array_value_or_create(event);
            let groups = groups.ok_or_else(|| format!("`hooks.{event}` is not a list"))?;
            let known = Vec::from_iter(lists_in(&groups).flat_map(|it| own(&it.1, agent, command)));
            // Only the command is renewed, since the user may have changed the time limit.
            for entry in known.iter().filter(|it| command_of(it).as_deref() != Some(command)) {
                if let Some(old) = entry.get("command") {
                    old.set_value(command.into());
                }
            }
            if known.is_empty() {
                let entry = CstInputValue::Object(vec![
                    ("type".into(), "command".into()),
                    ("command".into(), command.into()),
                    ("timeout".into(), agent.timeout().into()),
                ]);
                let list = CstInputValue::Array(vec![entry]);
                groups.append(CstInputValue::Object(vec![("hooks".into(), list)]));
            }
        }
        Ok(())
    })
}

/// `text` without donegate's entries, nor the lists and objects that held nothing else.
pub(super) fn without(text: &str, agent: Agent, command: &str) -> Result<String, String> {
    edit(text, |top| {
        let Some(hooks) = top.object_value("hooks") else { return Ok(()) };
        for event in hooks.properties() {
            let Some(groups) = event.array_value() else { continue };
            let mut has_removed = false;
            for (group, list) in lists_in(&groups) {
                let entries = own(&list, agent, command);
                has_removed |= !entries.is_empty();
                if !entries.is_empty() && entries.len() == list.elements().len() {
                    group.remove();
                } else {
                    entries.into_iter().for_each(CstObject::remove);
                }
            }
            if has_removed && groups.elements().is_empty() {
                event.remove();
                if let Some(all) = top.get("hooks").filter(|_| hooks.properties().is_empty()) {
                    all.remove();
                }
            }
        }
        Ok(())
    })
}

fn edit(
    text: &str,
    change: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<String, String> {
    let (mark, json) = match text.strip_prefix(BYTE_ORDER_MARK) {
        Some(json) => (BYTE_ORDER_MARK, json),
        None => ("", text),
    };
    // Gemini CLI allows comments. No agent reads the rest of what this parser would accept.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_trailing_commas: false,
        ..ParseOptions::default()
    };
    let json = if json.trim().is_empty() { "{}\n" } else { json };
    let root = CstRootNode::parse(json, &options).map_err(|error| error.to_string())?;
    change(&root.object_value().ok_or("it holds no JSON object")?)?;
    Ok(format!("{mark}{root}"))
}

/// Each group of an event, with its list of entries.
fn lists_in(groups: &CstArray) -> std::vec::IntoIter<(CstObject, CstArray)> {
    let with_list = |node: &CstNode| {
        let group = node.as_object()?;
        let list = group.array_value("hooks")?;
        Some((group, list))
    };
    Vec::from_iter(groups.elements().iter().filter_map(with_list)).into_iter()
}

/// The entries that run donegate's hook, wherever the program was when they were written.
fn own(list: &CstArray, agent: Agent, command: &str) -> Vec<CstObject> {
    let is_own = |line: String| match shlex::split(line.trim_end_matches(NEVER_REFUSE)).as_deref() {
        Some([program, verb, name]) if verb == "hook" && name == agent.name() => {
            line == command || Path::new(program).ends_with("donegate")
        }
        _ => false,
    };
    let entries = list.elements().into_iter().filter_map(|node| node.as_object());
    entries.filter(|entry| command_of(entry).is_some_and(is_own)).collect()
}

fn command_of(entry: &CstObject) -> Option<String> {
    entry.get("command")?.value()?.as_string_lit()?.decoded_value().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: &str = "donegate hook gemini || exit 1";

    #[test]
    fn installing_twice_and_undoing_keeps_every_other_byte() {
        let other = r#"{ "hooks": [{ "type": "command", "command": "say done" }] }"#;
        let texts = [
            "{}\n".to_owned(),
            "\u{feff}{\r\n\t// für mich\r\n\t\"z\": 1.50,\r\n\t\"a\": [1, 2]\r\n}\r\n".to_owned(),
            format!("{{\n  \"hooks\": {{\n    \"AfterAgent\": [\n      {other}\n    ]\n  }}\n}}"),
        ];
        for text in texts {
            let once = with(&text, Agent::Gemini, COMMAND).unwrap();
            assert_eq!(once.matches(COMMAND).count(), 2, "{once}");
            assert_eq!(with(&once, Agent::Gemini, COMMAND).unwrap(), once);
            assert_eq!(without(&once, Agent::Gemini, COMMAND).unwrap(), text);
            assert_eq!(without(&text, Agent::Gemini, COMMAND).unwrap(), text);
        }
    }

    #[test]
    fn an_entry_follows_the_program_when_it_moves() {
        let old = with("", Agent::Gemini, "'/my tools/donegate' hook gemini").unwrap();
        assert_eq!(with(&old, Agent::Gemini, COMMAND), with("", Agent::Gemini, COMMAND));
    }

    #[test]
    fn settings_of_another_shape_are_refused() {
        for text in ["{", "[]", r#"{"hooks": []}"#, r#"{"hooks": {"SessionStart": 1}}"#] {
            assert!(with(text, Agent::Gemini, COMMAND).is_err(), "{text}");
        }
    }
}
