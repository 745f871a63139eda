//! Validation of `[actions]` and `approvals.notify`, whose commands run outside the sandbox.

use donegate_core::settings::{ActionSettings, CommandLine, Settings};

use super::error::{Key, Result, quoted};
use super::ready::is_blank;
use super::stack::Stack;
use crate::tools;

/// The longest name of a tool that every model API takes.
const MAX_NAME: usize = 64;

pub(super) fn check(stack: &Stack, settings: &Settings) -> Result<()> {
    check_command(stack, &Key::of("approvals.notify"), settings.approvals.notify.as_ref())?;
    for (name, action) in &settings.actions {
        let key = Key::of("actions").child(name);
        check_name(name).map_err(|message| stack.invalid(&key, message))?;
        let ActionSettings { preview, commit, verify, compensate, .. } = action;
        let commands = [Some(preview), Some(commit), Some(verify), compensate.as_ref()];
        for (name, command) in ["preview", "commit", "verify", "compensate"].iter().zip(commands) {
            check_command(stack, &key.child(name), command)?;
        }
        action.check_schema().map_err(|fault| {
            let example = r#"{ properties = { to = { type = "string" } }, required = ["to"] }"#;
            let message = format!("is not a usable JSON Schema: {fault}. Write it like {example}");
            stack.invalid(&key.child("arguments"), message)
        })?;
        check_rules(action)
            .map_err(|message| stack.invalid(&key.child("auto_approve"), message))?;
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(fits) {
        Err(format!("cannot name a tool. Use up to {MAX_NAME} ASCII letters, digits, `_` and `-`"))
    } else if tools::is_built_in(name) {
        Err("has the name of a built-in tool. Rename the action".into())
    } else {
        Ok(())
    }
}

fn check_command(stack: &Stack, key: &Key, line: Option<&CommandLine>) -> Result<()> {
    match line.is_some_and(is_blank) {
        true => Err(stack.invalid(key, "is empty. Name a program")),
        false => Ok(()),
    }
}

/// A rule that can never match would ask a person each time, and never say why.
fn check_rules(action: &ActionSettings) -> Result<(), String> {
    let schema = action.schema();
    let known = schema["properties"].as_object().cloned().unwrap_or_default();
    for (name, glob) in action.auto_approve.iter().flatten() {
        if schema["additionalProperties"] == false && !known.contains_key(name) {
            let advice = match known.is_empty() {
                true => "It takes none, so write the rule as {}".into(),
                false => format!("Use {}", quoted(known.keys().map(String::as_str))),
            };
            return Err(format!("names `{name}`, which is no argument of the action. {advice}"));
        } else if let Err(error) = globset::Glob::new(glob) {
            return Err(format!(
                "holds `{glob}`, which is not a glob: {}. Write it like `v1.*`",
                error.kind()
            ));
        }
    }
    Ok(())
}
