//! The task file and the flags as a request to a server, which lays its own settings below them.

use std::path::{Path, PathBuf};

use donegate_workspace::GitAddress;
use serde_json::{Map, Value, json};

use super::error::{Key, Place, Result, SettingsError};
use super::schema::{Schema, walk};
use super::stack::Stack;
use super::{Sources, repo};

impl Sources {
    /// Only the keys that the task file and the flags set, with absolute paths.
    pub fn as_request(&self) -> Result<Map<String, Value>> {
        let mut stack =
            Stack { value: json!({}), places: Default::default(), untrusted: Default::default() };
        for (layer, trust) in self.layers_above_release()? {
            stack.push(&layer, trust)?;
        }
        Ok(stack.value.as_object().cloned().unwrap_or_default())
    }

    /// As [`Self::as_request`], plus `repo`, which need not exist here. Paths into the project
    /// become relative, since the server may have it elsewhere.
    pub fn as_task(&self) -> Result<Map<String, Value>> {
        let mut task = Value::from(self.as_request()?);
        let named = self.repo.clone().or_else(|| task["repo"].as_str().map(Into::into));
        // An address that holds a password must not leave this machine.
        if let Some(address) = self.repo.as_ref().filter(|it| GitAddress::is_meant(it)) {
            GitAddress::parse(&address.to_string_lossy())
                .map_err(|fault| Place::Flag("-C".into()).invalid(&Key::of("repo"), fault))?;
        }
        let local = match &named {
            Some(named) => self.cwd.join(named).canonicalize().ok(),
            None => Some(self.project_around()?),
        };
        let top = local.clone().map_or_else(|| self.project_around(), Ok)?;
        walk(Schema::root(), &Key::default(), &mut task, &mut |schema, _, value| {
            if schema.has("x-path") {
                make_relative(value, &top);
            }
            Ok::<_, SettingsError>(())
        })?;
        task["repo"] = local.or(named).unwrap_or(top).to_string_lossy().into();
        Ok(task.as_object().cloned().unwrap_or_default())
    }

    /// The project that the working folder is in.
    pub fn project_around(&self) -> Result<PathBuf> {
        repo::around(&self.cwd, self.user_home())
    }
}

fn make_relative(value: &mut Value, top: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| make_relative(item, top)),
        Value::String(path) => {
            if let Ok(inside) = Path::new(path).strip_prefix(top) {
                *path = Path::new(".").join(inside).to_string_lossy().into();
            }
        }
        _ => {}
    }
}
