//! Telling a project's test command from its files. Nothing is run.

use std::path::Path;

use super::layer;

/// A test command, and the file that suggests it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Detected {
    pub command: String,
    pub evidence: String,
}

/// Make comes after the runners that it usually calls, and a folder of Python files last.
const DETECTORS: [fn(&Project) -> Option<Detected>; 9] =
    [cargo, go, configured_pytest, node, maven, gradle, python_project, make, python_tests];

pub(crate) fn detect_test_command(repo: &Path) -> Option<Detected> {
    DETECTORS.iter().find_map(|detect| detect(&Project(repo)))
}

/// Whether the folder has the manifest of a project.
pub(super) fn has_manifest(folder: &Path) -> bool {
    let manifests = [
        "Cargo.toml",
        "go.mod",
        "package.json",
        "pyproject.toml",
        "setup.py",
        "pom.xml",
        "gradlew",
    ];
    Project(folder).first_of(&manifests).is_some()
}

struct Project<'a>(&'a Path);

impl Project<'_> {
    fn first_of<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.0.join(name).is_file())
    }

    /// Empty where there is no such file.
    fn text(&self, name: &str) -> String {
        let content = self.first_of(&[name]).and_then(|name| layer::read(&self.0.join(name)).ok());
        encoding_rs::UTF_8.decode(&content.unwrap_or_default()).0.into()
    }

    fn python(&self) -> &'static str {
        self.first_of(&[".venv/bin/python", "venv/bin/python", "env/bin/python"])
            .unwrap_or("python3")
    }

    fn pytest(&self) -> String {
        // With no environment of its own, nothing has put a `src` layout on the import path.
        let uninstalled = self.python() == "python3" && self.0.join("src").is_dir();
        let path = if uninstalled { "PYTHONPATH=src " } else { "" };
        format!("{path}{} -m pytest -q", self.python())
    }
}

fn found(command: impl Into<String>, evidence: &str) -> Option<Detected> {
    Some(Detected { command: command.into(), evidence: evidence.into() })
}

fn cargo(project: &Project) -> Option<Detected> {
    let manifest = project.first_of(&["Cargo.toml"])?;
    let workspace = project.text(manifest).lines().any(|line| line.trim() == "[workspace]");
    found(if workspace { "cargo test --workspace" } else { "cargo test" }, manifest)
}

fn go(project: &Project) -> Option<Detected> {
    found("go test ./...", project.first_of(&["go.mod"])?)
}

fn node(project: &Project) -> Option<Detected> {
    let manifest: serde_json::Value = serde_json::from_str(&project.text("package.json")).ok()?;
    // `npm init` writes a script that only fails.
    manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    let declared = manifest["packageManager"].as_str().and_then(|text| text.split('@').next());
    let tool = match (declared, project.first_of(&["pnpm-lock.yaml", "yarn.lock"])) {
        (Some("pnpm"), _) | (None, Some("pnpm-lock.yaml")) => "pnpm",
        (Some("yarn"), _) | (None, Some("yarn.lock")) => "yarn",
        _ => "npm",
    };
    found(format!("{tool} test"), "package.json")
}

fn maven(project: &Project) -> Option<Detected> {
    let tool = project.first_of(&["mvnw"]).map_or("mvn", |_| "./mvnw");
    found(format!("{tool} --offline test"), project.first_of(&["pom.xml"])?)
}

fn gradle(project: &Project) -> Option<Detected> {
    let files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    let tool = project.first_of(&["gradlew"]).map_or("gradle", |_| "./gradlew");
    found(format!("{tool} --offline test"), project.first_of(&files)?)
}

fn make(project: &Project) -> Option<Detected> {
    let file = project.first_of(&["GNUmakefile", "makefile", "Makefile"])?;
    let text = project.text(file);
    let rules = text
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let target = ["test", "tests", "check"].into_iter().find(|target| targets.contains(target))?;
    found(format!("make {target}"), file)
}

fn configured_pytest(project: &Project) -> Option<Detected> {
    let own = project.first_of(&["pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"]);
    let shared =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let mentions = || shared.into_iter().find(|name| project.text(name).contains("pytest"));
    found(project.pytest(), own.or_else(mentions)?)
}

fn python_project(project: &Project) -> Option<Detected> {
    project.first_of(&["pyproject.toml", "setup.py"]).and_then(|_| python_tests(project))
}

fn python_tests(project: &Project) -> Option<Detected> {
    let (folder, files) = ["tests", "test", "."].into_iter().find_map(|folder| {
        let entries = std::fs::read_dir(project.0.join(folder)).ok()?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let tests = names.filter(|name| {
            name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
        });
        let mut files: Vec<String> = tests.map(|name| format!("{folder}/{name}")).collect();
        files.sort();
        (!files.is_empty()).then_some((folder, files))
    })?;
    // pytest runs unittest's tests too, but need not be installed where they are all there is.
    let only_unittest = files.iter().take(20).all(|file| {
        let text = project.text(file);
        let plain =
            text.contains("TestCase") && !text.contains("pytest") && !text.contains("\ndef test");
        plain && !file.ends_with("_test.py")
    });
    let is_package = folder == "." || project.0.join(folder).join("__init__.py").is_file();
    let command = match (only_unittest, is_package) {
        (false, _) => project.pytest(),
        (true, true) => format!("{} -m unittest", project.python()),
        (true, false) => format!("{} -m unittest discover -s {folder}", project.python()),
    };
    found(command, files[0].trim_start_matches("./"))
}
