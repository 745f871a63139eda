//! What mise and pre-commit keep under `HOME`.

use std::path::Path;

use toml::{Table, Value};

use crate::ecosystem::CACHE_HOME;
use crate::files::pattern;
use crate::machine::{Machine, Need, name_of};

pub(super) fn for_project(machine: &dyn Machine, project: &Path) -> Vec<Need> {
    let mut needs = Vec::from_iter(pre_commit(machine, project));
    if machine.which("mise").is_some() {
        // mise's trust guards the host, and the project's code runs in the sandbox anyway.
        needs.push(Need::Set("MISE_TRUSTED_CONFIG_PATHS", project.into()));
        needs.extend(mise_versions(machine));
    }
    needs
}

/// The versions that the user has chosen. The same file may set variables to secrets.
fn mise_versions(machine: &dyn Machine) -> Option<Need> {
    let named = machine.tool_folder("MISE_CONFIG_DIR", ("XDG_CONFIG_HOME", ".config"), "mise")?;
    let folder = machine.real_path(&named)?;
    let file = folder.join("config.toml");
    let settings: Table = machine.read(&file)?.parse().ok()?;
    let mut tools = settings.get("tools")?.as_table()?.clone();
    let is_version = |value: &Value| value.as_str().is_some_and(|it| !it.contains("://"));
    tools.retain(|name, value| {
        let versions = value.as_array().map_or(std::slice::from_ref(&*value), Vec::as_slice);
        !name.contains("://") && versions.iter().all(is_version)
    });
    let kept = Table::from_iter([("tools".to_owned(), Value::Table(tools))]).to_string();
    let inside = [Need::File(file, kept), Need::Set("MISE_CONFIG_DIR", folder.clone().into())];
    Some(Need::Scratch(folder, "mise").then(inside))
}

/// The hooks' environments. pre-commit itself may be in the project's, and so not on `PATH`.
fn pre_commit(machine: &dyn Machine, project: &Path) -> Option<Need> {
    let home = machine.tool_folder("PRE_COMMIT_HOME", CACHE_HOME, "pre-commit")?;
    let is_used =
        project.ancestors().any(|it| machine.is_file(&it.join(".pre-commit-config.yaml")));
    // The index holds the address of each clone, and pre-commit cannot work without it.
    let index = machine.read(&home.join("db.db"))?;
    if !is_used || pattern(r"https?://[^/\s]*@").is_match(&index) {
        return None;
    }
    // Beside the clones lie a log, and patches of unstaged work in any repository.
    let is_needed = |name: &str| name.starts_with("repo") || ["db.db", ".lock"].contains(&name);
    let private = machine.entries(&home).into_iter().filter(|it| !is_needed(name_of(it)));
    Some(Need::cache_in("PRE_COMMIT_HOME", home).then(private.map(Need::Hide)))
}
