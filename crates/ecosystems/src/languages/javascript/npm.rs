//! The commands and settings of npm and its relatives.

use std::path::Path;

use crate::arguments::{operands, value_of, within};
use crate::ecosystem::Script;
use crate::files::{Files, text};
use crate::machine::{Machine, ini_value};

const PROGRAMS: &[&str] = &["npm", "yarn", "pnpm", "bun", "run-s", "run-p", "npm-run-all"];
const FOLDER_OPTIONS: &[&str] = &["--prefix", "-C", "--cwd", "--dir", "-w", "--workspace"];
const WORKSPACE_WORDS: &[&str] =
    &["--workspaces", "-ws", "-r", "--recursive", "workspaces", "workspace", "--filter"];

pub(super) fn scripts(program: &str, words: &[&str], cwd: &Path, files: &dyn Files) -> Vec<Script> {
    if !PROGRAMS.contains(&program) {
        return Vec::new();
    }
    let folder = value_of(words, FOLDER_OPTIONS).and_then(|it| within(cwd, it));
    let mut manifests = vec![folder.as_deref().unwrap_or(cwd).join("package.json")];
    if words.iter().any(|it| WORKSPACE_WORDS.contains(it)) {
        manifests.extend(files.paths().into_iter().filter(|it| it.ends_with("package.json")));
    }
    let asked =
        operands(words, FOLDER_OPTIONS).into_iter().map(|it| if it == "t" { "test" } else { it });
    let asked: Vec<String> =
        asked.flat_map(|name| ["pre", "", "post"].map(|it| format!("{it}{name}"))).collect();
    let globs = || asked.iter().filter_map(|it| it.split_once('*'));
    let mut scripts = Vec::new();
    for manifest in manifests {
        let json = text(files, &manifest).and_then(|it| serde_json::from_str(&it).ok());
        let json: serde_json::Value = json.unwrap_or_default();
        let defined = json["scripts"].as_object().into_iter().flat_map(|all| all.keys());
        let globbed = defined.filter(|name| globs().any(|(start, _)| name.starts_with(start)));
        for name in asked.iter().chain(globbed) {
            let command = json["scripts"][name].as_str().map(Into::into);
            scripts.push(Script { manifest: manifest.clone(), name: name.clone(), command });
        }
    }
    scripts
}

pub(super) fn setting(machine: &dyn Machine, key: &str) -> Option<String> {
    ini_value(machine, &machine.in_home(".npmrc")?, key)
}
