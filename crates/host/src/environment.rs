//! The variables that the harness was started with. They are passed around, never read from the
//! process, so that a program or a test decides what the library sees.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub type Environment = BTreeMap<OsString, OsString>;

/// The variable that puts the store in PostgreSQL.
pub const DATABASE_URL: &str = "DONEGATE_DATABASE_URL";
/// The variable that puts blobs in an object store.
pub const BLOBS_URL: &str = "DONEGATE_BLOBS_URL";

/// Where runs are stored: `DONEGATE_HOME`, else the XDG state folder.
pub fn state_folder(env: &Environment) -> Option<PathBuf> {
    let folder = |name: &str| env.get(OsStr::new(name)).filter(|v| !v.is_empty()).map(Path::new);
    if let Some(home) = folder("DONEGATE_HOME") {
        return std::path::absolute(home).ok();
    }
    let state = match folder("XDG_STATE_HOME").filter(|folder| folder.is_absolute()) {
        Some(state) => state.to_owned(),
        None => folder("HOME")?.join(".local/state"),
    };
    Some(state.join("donegate"))
}

/// A variable's value without the white space that a pasted line or a CRLF file leaves around it.
pub fn variable<'a>(env: &'a Environment, name: &str) -> Option<&'a str> {
    env.get(OsStr::new(name))?.to_str().map(str::trim).filter(|value| !value.is_empty())
}

/// The first of these variables that has a value, and its name.
pub fn first_of<'a>(env: &'a Environment, names: &[&'a str]) -> Option<(&'a str, &'a str)> {
    names.iter().find_map(|name| Some((*name, variable(env, name)?)))
}
