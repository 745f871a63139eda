//! Python: the interpreter behind a virtual environment, and packages installed for the user.

use std::path::{Path, PathBuf};

use super::programs::programs;
use super::search::{Search, entries, name_of};

pub(super) fn find(search: &mut Search) {
    let on_path = search.path().into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()));
    for folder in entries(&search.source).into_iter().chain(on_path) {
        base_interpreter(search, &folder);
    }
    // Python looks for these under `HOME`, which is another folder inside.
    if let Some(base) = search.folder("PYTHONUSERBASE").or_else(|| search.in_home(".local")) {
        for library in libraries(&base) {
            if search.show(&library) {
                search.set("PYTHONUSERBASE", &base);
            }
        }
        witness_packages(search, &base);
    }
    search.set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
}

/// Adds what the Python in `prefix` needs, if there is one.
pub(super) fn installation(search: &mut Search, prefix: &Path) {
    base_interpreter(search, prefix);
    witness_packages(search, prefix);
}

pub(super) fn witness_packages(search: &mut Search, prefix: &Path) {
    for library in libraries(prefix) {
        search.witness(library.join("site-packages"));
        search.witness(library.join("dist-packages"));
    }
}

fn base_interpreter(search: &mut Search, environment: &Path) {
    let file = environment.join("pyvenv.cfg");
    if !file.metadata().is_ok_and(|status| status.is_file() && status.len() < 1 << 16) {
        return;
    }
    let settings = std::fs::read_to_string(file).unwrap_or_default();
    let home = settings
        .lines()
        .filter_map(|line| line.split_once('='))
        .find(|(key, _)| key.trim() == "home");
    let home = home.map(|(_, folder)| PathBuf::from(folder.trim()));
    // A repository can write anything here, so only a real Python is believed.
    if let Some(home) = home.filter(|home| home.is_absolute() && holds_python(home)) {
        programs(search, &home);
    }
    // The way there may lead through links that `home` does not name.
    let interpreter = environment.join("bin/python");
    if let Ok(real) = interpreter.canonicalize()
        && let Some(folder) = real.parent().filter(|folder| holds_python(folder))
    {
        programs(search, folder);
        search.show(&interpreter);
    }
}

fn holds_python(folder: &Path) -> bool {
    let Ok(real) = folder.canonicalize() else { return false };
    let has_library = |prefix| libraries(prefix).any(|library| library.join("os.py").is_file());
    name_of(&real) == "bin" && real.parent().is_some_and(has_library)
}

fn libraries(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python =
        |path: &PathBuf| ["python", "pypy"].iter().any(|start| name_of(path).starts_with(start));
    entries(prefix.join("lib")).into_iter().filter(is_python)
}
