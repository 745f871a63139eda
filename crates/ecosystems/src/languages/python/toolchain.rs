//! The interpreter behind a virtual environment, packages installed for the user, and pip.

use std::path::{Path, PathBuf};

use crate::ecosystem::{CACHE_HOME, DATA_HOME};
use crate::machine::{Machine, Need, ini_value, name_of};

pub(super) fn for_project(machine: &dyn Machine, project: &Path) -> Vec<Need> {
    let on_path = machine.path().into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()));
    let folders = machine.entries(project).into_iter().chain(on_path);
    let mut needs: Vec<Need> = folders.flat_map(|it| base_interpreter(machine, &it)).collect();
    // Python looks for the user's packages under `HOME`, which is another folder in a sandbox.
    if let Some(base) = machine.folder_or("PYTHONUSERBASE", ".local") {
        let variable = || [Need::Set("PYTHONUSERBASE", base.clone().into())];
        needs.extend(libraries(machine, &base).map(|it| Need::Show(it).then(variable())));
        needs.extend(watch_packages(machine, &base));
    }
    // Poetry and Hatch keep environments outside the project, where no base records them.
    let inside =
        |folders: Vec<PathBuf>| folders.iter().flat_map(|it| machine.entries(it)).collect();
    let poetry = machine
        .tool_folder("POETRY_CACHE_DIR", CACHE_HOME, "pypoetry")
        .map(|it| it.join("virtualenvs"));
    let hatch =
        machine.tool_folder("HATCH_DATA_DIR", DATA_HOME, "hatch").map(|it| it.join("env/virtual"));
    let hatch: Vec<PathBuf> = inside(inside(Vec::from_iter(hatch)));
    for environment in inside(poetry.into_iter().chain(hatch).collect()) {
        needs.extend(watch_packages(machine, &environment));
    }
    needs.push(Need::Set("PIP_DISABLE_PIP_VERSION_CHECK", "1".into()));
    needs
}

pub(super) fn for_installation(machine: &dyn Machine, prefix: &Path) -> Vec<Need> {
    base_interpreter(machine, prefix).into_iter().chain(watch_packages(machine, prefix)).collect()
}

fn watch_packages(machine: &dyn Machine, prefix: &Path) -> impl Iterator<Item = Need> {
    let names = ["site-packages", "dist-packages"];
    libraries(machine, prefix).flat_map(move |it| names.map(|name| Need::Watch(it.join(name))))
}

fn base_interpreter(machine: &dyn Machine, environment: &Path) -> Vec<Need> {
    let Some(settings) = machine.read(&environment.join("pyvenv.cfg")) else { return Vec::new() };
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let home = pairs.find(|(key, _)| key.trim() == "home").map(|(_, it)| PathBuf::from(it.trim()));
    // A repository can write any path here, so it counts only if it leads to a real Python.
    let home = home.filter(|home| home.is_absolute() && holds_python(machine, home));
    let mut needs = Vec::from_iter(home.map(Need::Programs));
    // The interpreter may be reached through links that `home` does not name.
    let interpreter = environment.join("bin/python");
    if let Some(real) = machine.real_path(&interpreter)
        && let Some(folder) = real.parent().filter(|folder| holds_python(machine, folder))
    {
        needs.extend([Need::Programs(folder.into()), Need::Show(interpreter)]);
    }
    needs
}

fn holds_python(machine: &dyn Machine, folder: &Path) -> bool {
    let Some(real) = machine.real_path(folder) else { return false };
    let is_standard = |library: PathBuf| machine.is_file(&library.join("os.py"));
    name_of(&real) == "bin" && libraries(machine, &real.with_file_name("")).any(is_standard)
}

fn libraries(machine: &dyn Machine, prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python =
        |path: &PathBuf| ["python", "pypy"].iter().any(|start| name_of(path).starts_with(start));
    machine.entries(&prefix.join("lib")).into_iter().filter(is_python)
}

/// pip and uv write a script for an entry point that only imports a function and calls it.
pub(super) fn is_launcher(text: &str) -> bool {
    #[rustfmt::skip]
    let starts = ["#!", "# -*- coding", "'''exec' ", "' '''", "import ", "from ", "if __name__ ==",
        "if sys.argv[0].endswith(", "elif sys.argv[0].endswith(", "sys.argv[0] = "];
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let called = lines.next_back().and_then(|it| it.strip_prefix("sys.exit(")?.strip_suffix("())"));
    called.is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || "._".contains(c)))
        && lines.all(|line| starts.iter().any(|start| line.starts_with(start)))
}

pub(super) fn pip_setting(machine: &dyn Machine, key: &str) -> Option<String> {
    let files = [
        machine.variable("PIP_CONFIG_FILE").map(PathBuf::from),
        machine.folder_or("XDG_CONFIG_HOME", ".config").map(|config| config.join("pip/pip.conf")),
        machine.in_home(".pip/pip.conf"),
        Some("/etc/pip.conf".into()),
    ];
    files.into_iter().flatten().find_map(|file| ini_value(machine, &file, key))
}
