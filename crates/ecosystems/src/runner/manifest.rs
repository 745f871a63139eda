//! Manifests hold both sides: the version and dependencies are source, runner settings are not.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Graft, Side};

/// The TOML file of `source`, with these keys as `tests` has or lacks them. A key is a path, such
/// as `["tool", "pytest"]`.
pub(crate) fn graft_toml(path: &Path, graft: &Graft, keys: &[&[&str]]) -> Side {
    let parse = |text: &str| toml::from_str(text).ok();
    graft_keys(path, graft, keys, parse, |value| toml::to_string(value).ok())
}

/// The same for a JSON file.
pub(crate) fn graft_json(path: &Path, graft: &Graft, keys: &[&[&str]]) -> Side {
    let parse = |text: &str| serde_json::from_str(text).ok();
    graft_keys(path, graft, keys, parse, |value| serde_json::to_string_pretty(value).ok())
}

/// The JSON manifest of `source`, with these scripts as `tests` has or lacks them.
pub(crate) fn graft_scripts(path: &Path, graft: &Graft, scripts: &BTreeSet<String>) -> Side {
    let keys: Vec<[&str; 2]> = scripts.iter().map(|name| ["scripts", name]).collect();
    graft_json(path, graft, &keys.iter().map(|key| &key[..]).collect::<Vec<_>>())
}

fn graft_keys(
    path: &Path,
    graft: &Graft,
    keys: &[&[&str]],
    parse: impl Fn(&str) -> Option<Value>,
    print: impl Fn(&Value) -> Option<String>,
) -> Side {
    let load = |bytes: &Option<Vec<u8>>| match bytes {
        Some(bytes) => parse(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}')),
        None => Some(Value::Object(Map::new())),
    };
    let bytes = graft.source.read(path);
    // What cannot be taken apart may hide runner settings.
    let (Some(source), Some(tests)) = (load(&bytes), load(&graft.tests.read(path))) else {
        return Side::Tests;
    };
    let mut merged = source.clone();
    for key in keys {
        put(&mut merged, key, key.iter().try_fold(&tests, |value, part| value.get(part)));
    }
    match bytes {
        None if merged == source => Side::Source,
        Some(bytes) if merged == source => Side::Mixed(bytes),
        None => Side::Tests,
        Some(_) => print(&merged).map_or(Side::Tests, |text| Side::Mixed(text.into_bytes())),
    }
}

fn put(into: &mut Value, key: &[&str], value: Option<&Value>) {
    let (Some(table), Some((first, rest))) = (into.as_object_mut(), key.split_first()) else {
        return;
    };
    match (rest.is_empty(), value) {
        (true, Some(value)) => drop(table.insert((*first).into(), value.clone())),
        (true, None) => drop(table.remove(*first)),
        (false, None) if !table.contains_key(*first) => {}
        (false, _) => put(table.entry(*first).or_insert_with(|| Map::new().into()), rest, value),
    }
}
