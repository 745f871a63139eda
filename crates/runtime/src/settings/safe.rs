//! What a layer that the user has not trusted may set.

use std::path::Path;

use donegate_core::policy::Globs;
use serde_json::Value;

use super::error::Key;
use super::layer::Layer;
use super::schema::{Schema, quantity, strings};

/// A setting that only a trusted layer may make.
pub(super) struct UnsafeSetting {
    pub key: Key,
    pub value: Value,
    /// Completes "An untrusted file …".
    pub limit: String,
}

/// All that `layer` sets beyond what is safe on top of `earlier`.
pub(super) fn unsafe_settings(layer: &Layer, earlier: &Value) -> Vec<UnsafeSetting> {
    collect(Schema::root(), Key::default(), &layer.value, earlier, &layer.folder)
}

fn collect(
    schema: Schema,
    key: Key,
    value: &Value,
    earlier: &Value,
    repo: &Path,
) -> Vec<UnsafeSetting> {
    // Adding an absent table may enable a feature, even if the table is empty.
    let may_enter = !schema.fields().is_empty() && (earlier.is_object() || schema.has("x-safe"));
    if let Some(table) = value.as_object().filter(|_| may_enter) {
        let children = table.iter().filter_map(|(name, value)| {
            Some(collect(schema.child(name)?, key.child(name), value, &earlier[name], repo))
        });
        return children.flatten().collect();
    }
    let limit = limit(schema, value, earlier, repo).filter(|_| value != earlier);
    Vec::from_iter(limit.map(|limit| UnsafeSetting { key, value: value.clone(), limit }))
}

/// The limit that the value oversteps, if any.
fn limit(schema: Schema, value: &Value, earlier: &Value, repo: &Path) -> Option<String> {
    if schema.has("x-path")
        && !strings(value).iter().all(|path| stays_inside(Path::new(path), repo))
    {
        return Some("may name only paths inside its repository".into());
    }
    let earlier = if earlier.is_null() { schema.mark("x-unset") } else { earlier };
    let (within, limit) = match schema.mark("x-safe").as_str() {
        Some("any" | "add") => return None,
        Some("lower") => {
            let ceiling =
                if earlier.is_null() { Some(f64::INFINITY) } else { quantity(schema, earlier) };
            let lower = quantity(schema, value).zip(ceiling).is_some_and(|(new, old)| new <= old);
            (lower, format!("may only lower it, from {earlier}"))
        }
        Some("stricter") => {
            let rank =
                |value: &Value| schema.variants().iter().position(|variant| value == variant);
            let later = rank(value).is_some() && rank(value) >= rank(earlier);
            (*value == true || later, format!("may only make it stricter than {earlier}"))
        }
        Some("strictest") => {
            let strictest = schema.variants().pop().unwrap_or_default();
            (*value == strictest, format!("may only raise it, to `{strictest}`"))
        }
        Some("deny") => (only_denies(value), "may only add entries that deny".into()),
        Some("narrow") => {
            let narrower = strings(value).iter().all(|glob| covers(&strings(earlier), glob));
            (narrower, format!("may only narrow it, from {earlier}"))
        }
        _ => (
            value.as_object().is_some_and(|table| table.is_empty() && earlier.is_object()),
            "may not set it".into(),
        ),
    };
    (!within).then_some(limit)
}

fn only_denies(value: &Value) -> bool {
    let denies = |entry: &Value| entry == "deny" || entry["decision"] == "deny";
    match value {
        Value::Array(entries) => entries.iter().all(denies),
        Value::Object(entries) => entries.values().all(denies),
        _ => false,
    }
}

/// Whether `globs` surely match all that `glob` does. They do if they cover its fixed folder.
fn covers(globs: &[&str], glob: &str) -> bool {
    let fixed = glob.split('/').take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
    let folder = fixed.filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
    let folders: Vec<String> =
        globs.iter().map(|glob| glob.trim_end_matches("/**").into()).collect();
    let covers_folder =
        |globs: Globs| !folder.is_empty() && globs.matching(Path::new(&folder)).is_some();
    globs.contains(&glob) || globs.contains(&"**") || Globs::new(&folders).is_ok_and(covers_folder)
}

/// Follows links, and refuses one that dangles: its target could appear anywhere.
fn stays_inside(path: &Path, repo: &Path) -> bool {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    let real = existing.and_then(|ancestor| ancestor.canonicalize().ok());
    !path.iter().any(|name| name == "..") && real.is_some_and(|real| real.starts_with(repo))
}
