//! Shells, tools that serve any language, and languages of which too little is known for a folder.

mod grammar;
mod toolchain;

use crate::ecosystem::{Absence, DATA_HOME, Ecosystem, Toolchain};
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["swift", "m", "pl", "lua", "r", "jl", "dart", "ex", "exs", "erl",
        "hs", "ml", "zig", "sh", "bash", "ps1", "sql", "css", "scss", "html", "proto", "tf"],
    generated: &[".min.css"],
    examples: &[("t/cart.pl", Role::Test), ("inspect.sh", Role::Source)],
    runner_words: &["bats", "prove"],
    interpreters: &["sh", "bash", "dash", "zsh", "ksh", ".", "source", "perl", "lua",
        "Rscript", "awk", "expect", "run"],
    task_files: &[("just", &["justfile", "Justfile", ".justfile"]),
        ("task", &["Taskfile.yml", "Taskfile.yaml"])],
    nothing_to_run: &[(r"^(/\S*/)?(ba|da)?sh: (\d+: )?(cannot open|[Cc]an't open|can't cd to) ",
        "/bin/sh: 0: cannot open check.sh: No such file")],
    linter_settings: &["shellcheckrc"],
    package_folders: &["vendor"],
    absences: &[
        Absence { pattern: r"(?i)(?:refused|ECONNREFUSED|can't connect|error 111).*\b(?:5432|3306|6379)\b|\b(?:5432|3306|6379)\b.*(?:refused|No such file)",
            example: "connection to server at \"localhost\", port 5432 failed: Connection refused",
            remedy: "No server runs in the sandbox unless `[services.NAME]` starts one, as with `preset = \"postgres\"`" },
        Absence { pattern: r#"FATAL: +(?:role|database) "[^"]+" does not exist"#,
            example: "FATAL:  role \"shop\" does not exist",
            remedy: "Set `user` and `database` under [services.NAME] to what the tests connect with" }],
    suppressions: &["shellcheck disable"],
    admitted: &["pubspec.lock", ".tool-versions"],
    admitted_beside: &[("mix.exs", &["deps"]),
        ("pubspec.yaml", &[".dart_tool"]),
        ("Package.swift", &[".build/checkouts", ".build/repositories", ".build/workspace-state.json"])],
    toolchain: Toolchain {
        // Homebrew, whose `var` holds the data of its databases.
        marks: &["Cellar"],
        private: &["var"],
        version_files: &[".tool-versions"],
        version_managers: &[("asdf", "ASDF_DATA_DIR"), ("mise", "MISE_DATA_DIR")],
        managed_folders: &["shims", "vendor"],
        system_settings: &["perl"],
        caches: &[("mise", "MISE_DATA_DIR", DATA_HOME, "mise")],
        for_project: toolchain::for_project,
        ..Toolchain::EMPTY
    },
    grammars: &[grammar::SHELL],
    ..Ecosystem::EMPTY
};
