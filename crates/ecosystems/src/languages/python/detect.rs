//! Guessing a Python project's commands.

use super::install::{self, Install};
use crate::ecosystem::Detected;
use crate::files::pattern;
use crate::machine::{Project, name_of};

const PYTEST: &str = "-m pytest -q";
const PYPI: &[&str] = &["@pypi"];

/// Whether the user has this tool for making environments, and has not made one in another way.
fn is_managed_by(project: &Project, tool: &str) -> bool {
    project.machine.which(tool).is_some()
        && install::environment(project).is_none()
        && project.first_of(&["uv.lock", "poetry.lock"]).is_none()
}

pub(super) fn hatch(project: &Project) -> Option<Detected> {
    let file = project.first_of(&["hatch.toml", "pyproject.toml"])?;
    let settings = project.toml(file);
    let all = if file == "hatch.toml" { &settings } else { &settings["tool"]["hatch"] };
    let all = all["envs"].as_object().filter(|_| is_managed_by(project, "hatch"))?;
    let has_script =
        |name: &str, script: &str| all.get(name).is_some_and(|it| !it["scripts"][script].is_null());
    let scripts = [("default", "test"), ("test", "test"), ("test", "run")];
    // Hatch brings an environment up to date before it runs anything there.
    let (test, setup) = match scripts.into_iter().find(|(name, script)| has_script(name, script)) {
        Some((name, script)) => {
            (format!("hatch run {name}:{script}"), format!("hatch run {name}:python --version"))
        }
        None if all.contains_key("hatch-test") => {
            ("hatch test".into(), "hatch test -- --version".into())
        }
        None => {
            let name = if all.contains_key("test") { "test" } else { "default" };
            all.get(name).filter(|it| it.to_string().contains("pytest"))?;
            (format!("hatch run {name}:pytest -q"), format!("hatch run {name}:python --version"))
        }
    };
    Some(Detected::new(test, file).with_setup(setup, PYPI))
}

pub(super) fn tox(project: &Project) -> Option<Detected> {
    let signs = [("tox.ini", "[testenv"), ("tox.toml", ""), ("pyproject.toml", "[tool.tox")];
    let (file, _) = signs
        .into_iter()
        .find(|(file, sign)| project.has(file) && project.text(file).contains(sign))?;
    // An editable install follows the source, so the tests need no build and no network.
    let tox = format!("tox -e {} --develop", tox_environment(project));
    let found = Detected::new(format!("{tox} --skip-pkg-install"), file);
    is_managed_by(project, "tox").then(|| found.with_setup(format!("{tox} --notest"), PYPI))
}

/// The one that the user tests in, since its name may choose dependencies, as `py312-dj52` does.
fn tox_environment(project: &Project) -> String {
    let for_python = pattern(r"^(py[0-9]*|[0-9]\.[0-9]+)(-[A-Za-z0-9_.]+)*$");
    let for_checks = pattern("lint|doc|typ|mypy|flake|format");
    let made = project.machine.entries(&project.root.join(".tox"));
    let mut names = made.iter().map(|folder| name_of(folder));
    names.find(|it| for_python.is_match(it) && !for_checks.is_match(it)).unwrap_or("py").into()
}

/// A script that prepares what the tests need, and may be all that can find them.
pub(super) fn own_runner(project: &Project) -> Option<Detected> {
    project.first_of(&["pyproject.toml", "setup.py"])?;
    let file = project.first_of(&["runtests.py", "run_tests.py", "tests/runtests.py"])?;
    Some(under_python(project, file, file))
}

pub(super) fn django(project: &Project) -> Option<Detected> {
    let file = project.first_of(&["manage.py"]).filter(|it| project.text(it).contains("django"))?;
    Some(under_python(project, "manage.py test", file))
}

pub(super) fn configured_pytest(project: &Project) -> Option<Detected> {
    let own = project.first_of(&["pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"]);
    let shared =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let mentions = || shared.into_iter().find(|name| project.text(name).contains("pytest"));
    Some(under_python(project, PYTEST, own.or_else(mentions)?))
}

pub(super) fn package(project: &Project) -> Option<Detected> {
    project.first_of(&["pyproject.toml", "setup.py"]).and_then(|_| test_files(project))
}

pub(super) fn test_files(project: &Project) -> Option<Detected> {
    let at_top = project.machine.entries(project.root);
    let in_packages = at_top.iter().map(|it| format!("{}/tests", name_of(it)));
    let in_packages =
        Vec::from_iter(in_packages.filter(|it| project.has(&format!("{it}/__init__.py"))));
    let mut folders =
        ["tests", "test", "."].into_iter().chain(in_packages.iter().map(String::as_str));
    let (folder, files) = folders.find_map(|folder| {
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
    let arguments = match (only_unittest, is_package || folder == ".") {
        (false, _) => PYTEST.to_owned(),
        (true, true) => "-m unittest".into(),
        (true, false) => format!("-m unittest discover -s {folder}"),
    };
    Some(under_python(project, &arguments, files[0].trim_start_matches("./")))
}

fn under_python(project: &Project, arguments: &str, evidence: &str) -> Detected {
    let Install { python, setup } = install::of(project, arguments == PYTEST);
    let found = Detected::new(format!("{python} {arguments}"), evidence);
    match setup {
        Some(setup) => found.with_setup(setup, PYPI),
        None => found,
    }
}
