//! PHPUnit. PHP runs a script of ours before any other, however PHPUnit is started.

use std::path::Path;

use serde_json::Value;

use crate::arguments::{operands, value_of, within};
use crate::ecosystem::Script;
use crate::files::{Files, text};
use crate::runner::{Graft, Probe, Reporting, Side, graft_json};

pub(super) const PHPUNIT: Reporting = Reporting {
    name: "phpunit",
    files: &[
        ("start.php", include_str!("probe/start.php")),
        ("command.php", include_str!("probe/command.php")),
        ("journal.php", include_str!("probe/journal.php")),
        ("results.php", include_str!("probe/results.php")),
    ],
    variables,
    settings: &["phpunit*.xml", "phpunit*.xml.dist"],
    graft,
    ..Reporting::EMPTY
};

fn variables(probe: &mut Probe) {
    let places = format!("{}\0{}", probe.root.display(), probe.reports);
    probe.files.insert("places".into(), places.into());
    let settings = format!("auto_prepend_file = \"{}/start.php\"\n", probe.folder);
    probe.files.insert("donegate.ini".into(), settings.into());
    // An empty entry stands for PHP's own folder of settings.
    let folders = probe.env.entry("PHP_INI_SCAN_DIR".into()).or_default();
    *folders = format!("{folders}:{}", probe.folder);
}

fn graft(path: &Path, graft: &Graft) -> Option<Side> {
    let keys: &[&[&str]] = &[&["scripts"], &["autoload-dev"]];
    path.ends_with("composer.json").then(|| graft_json(path, graft, keys))
}

/// The scripts of `composer.json` that a command runs.
pub(super) fn scripts(program: &str, words: &[&str], cwd: &Path, files: &dyn Files) -> Vec<Script> {
    const FOLDER_OPTIONS: &[&str] = &["-d", "--working-dir"];
    if !matches!(program, "composer" | "composer.phar") {
        return Vec::new();
    }
    let folder = value_of(words, FOLDER_OPTIONS).and_then(|it| within(cwd, it));
    let manifest = folder.as_deref().unwrap_or(cwd).join("composer.json");
    let json = text(files, &manifest).and_then(|it| serde_json::from_str::<Value>(&it).ok());
    let json = json.unwrap_or_default();
    let script = |name: &str| {
        let defined = &json["scripts"][name];
        let steps = defined.as_array().map_or(std::slice::from_ref(defined), Vec::as_slice);
        let lines = Vec::from_iter(steps.iter().filter_map(Value::as_str).map(as_shell));
        let command = (!lines.is_empty()).then(|| lines.join("\n"));
        Script { manifest: manifest.clone(), name: name.into(), command }
    };
    operands(words, FOLDER_OPTIONS).into_iter().map(script).collect()
}

/// `@php` and `@composer` are those programs, and any other `@name` is another script.
fn as_shell(step: &str) -> String {
    match step.strip_prefix('@') {
        Some(rest) if rest.starts_with("php ") || rest.starts_with("composer ") => rest.into(),
        Some(rest) => format!("composer {rest}"),
        None => step.into(),
    }
}
