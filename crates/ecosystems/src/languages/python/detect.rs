//! Guessing a Python project's test command.

use crate::ecosystem::{Detected, detected};
use crate::machine::{Project, name_of};

pub(super) fn configured_pytest(project: &Project) -> Option<Detected> {
    let own = project.first_of(&["pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"]);
    let shared =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let mentions = || shared.into_iter().find(|name| project.text(name).contains("pytest"));
    detected(pytest(project), own.or_else(mentions)?)
}

pub(super) fn package(project: &Project) -> Option<Detected> {
    project.first_of(&["pyproject.toml", "setup.py"]).and_then(|_| test_files(project))
}

pub(super) fn test_files(project: &Project) -> Option<Detected> {
    let (folder, files) = ["tests", "test", "."].into_iter().find_map(|folder| {
        let entries = project.machine.entries(&project.root.join(folder));
        let tests = entries.iter().map(|path| name_of(path)).filter(|name| {
            name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
        });
        let files: Vec<String> = tests.map(|name| format!("{folder}/{name}")).collect();
        (!files.is_empty()).then_some((folder, files))
    })?;
    // pytest can run unittest's tests, but a project that has only those may not have pytest.
    let only_unittest = files.iter().take(20).all(|file| {
        let text = project.text(file);
        let plain =
            text.contains("TestCase") && !text.contains("pytest") && !text.contains("\ndef test");
        plain && !file.ends_with("_test.py")
    });
    let is_package = project.machine.is_file(&project.root.join(folder).join("__init__.py"));
    let command = match (only_unittest, is_package || folder == ".") {
        (false, _) => pytest(project),
        (true, true) => format!("{} -m unittest", python(project)),
        (true, false) => format!("{} -m unittest discover -s {folder}", python(project)),
    };
    detected(command, files[0].trim_start_matches("./"))
}

fn python(project: &Project) -> &'static str {
    let environments = [".venv/bin/python", "venv/bin/python", "env/bin/python"];
    project.first_of(&environments).unwrap_or("python3")
}

fn pytest(project: &Project) -> String {
    // Without a virtual environment, nothing has put a `src` layout on the import path.
    let has_src = project.machine.is_folder(&project.root.join("src"));
    let path = if python(project) == "python3" && has_src { "PYTHONPATH=src " } else { "" };
    format!("{path}{} -m pytest -q", python(project))
}
