//! The folders of `PATH`, and the installations that they belong to.

use std::path::{Path, PathBuf};

use super::personal::{is_personal, is_shown_unasked};
use super::python;
use super::search::{Search, entries, is_program, name_of};

/// An installation with one of these is a toolchain and nothing else: a virtual environment,
/// conda, a JDK, Go, Maven, Homebrew.
pub(super) const MARKS: [&str; 6] =
    ["pyvenv.cfg", "conda-meta", "lib/modules", "pkg/tool", "bin/m2.conf", "Cellar"];

/// Of any other, only these are shown.
const PARTS: [&str; 4] = ["lib", "lib64", "libexec", "include"];

/// Files in a toolchain that may hold a registry's token, or a database's data.
const PRIVATE: [&str; 5] = [".condarc", "pip.conf", "etc/npmrc", "conda-meta/state", "var"];

/// Programs in `/usr/bin` that are often links to an installation elsewhere.
const OFTEN_LINKED: [&str; 8] = ["python", "python3", "node", "npm", "go", "java", "mvn", "gradle"];

/// Files above the project that choose a toolchain's version.
const VERSION_FILES: [&str; 6] = [
    ".python-version",
    ".tool-versions",
    ".node-version",
    ".ruby-version",
    "rust-toolchain",
    "rust-toolchain.toml",
];

pub(super) fn find(search: &mut Search) {
    let mut path = Vec::new();
    for folder in search.path() {
        // A folder of the project may come to exist later, as `.venv/bin` does.
        if !path.contains(&folder)
            && (programs(search, &folder) || folder.starts_with(&search.source))
        {
            path.push(folder);
        }
    }
    search.set("PATH", std::env::join_paths(path).unwrap_or_default());

    for name in ["VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"] {
        if search.folder(name).is_some_and(|prefix| programs(search, &prefix.join("bin"))) {
            search.pass(&[name]);
        }
    }
    let libraries = std::env::split_paths(search.variable("LD_LIBRARY_PATH").unwrap_or_default());
    let libraries: Vec<_> =
        libraries.filter(|folder| folder.is_absolute() && search.show(folder)).collect();
    if !libraries.is_empty() {
        search.set("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap_or_default());
    }
    let source = search.source.clone();
    for file in
        source.ancestors().skip(1).flat_map(|above| VERSION_FILES.map(|name| above.join(name)))
    {
        if file.symlink_metadata().is_ok_and(|status| status.is_file()) {
            search.show(&file);
            search.witness(file);
        }
    }
}

/// Shows a folder of programs with what they need. Returns whether it will be there.
pub(super) fn programs(search: &mut Search, folder: &Path) -> bool {
    let Ok(real) = folder.canonicalize() else { return false };
    let is_distribution =
        ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|it| real == Path::new(it));
    let files = if is_distribution {
        OFTEN_LINKED.map(|name| real.join(name)).into()
    } else {
        entries(&real)
    };
    if !(is_distribution || files.iter().any(|file| is_program(file))) {
        return false;
    } else if is_personal(search, folder, &real) {
        return personal_programs(search, folder, &real, files);
    } else if !search.show(folder) {
        return false;
    }
    // The project's own links must not choose what is shown. Its Python is found apart.
    if real.starts_with(&search.source) || !search.visited.insert(real.clone()) {
        return true;
    }
    match (name_of(&real), real.parent()) {
        // Shims are written anew by every shell that starts, so they witness nothing.
        ("shims", Some(root)) => {
            version_manager(search, root);
            return true;
        }
        ("bin" | "sbin" | "condabin", Some(prefix)) => installation(search, prefix),
        (".bin", Some(modules)) if name_of(modules) == "node_modules" => drop(search.show(modules)),
        _ => {}
    }
    search.witness(real);
    for file in files.into_iter().filter(|file| is_program(file)) {
        if file.is_symlink() {
            linked_program(search, &file);
        }
        search.witness(file);
    }
    true
}

/// Shows a person's own folder file by file, so that a script that is added later stays out too.
fn personal_programs(search: &mut Search, folder: &Path, real: &Path, files: Vec<PathBuf>) -> bool {
    if search.is_too_wide(real) {
        return false;
    }
    search.lead_to(folder);
    if !search.visited.insert(real.into()) {
        return true;
    }
    let mut needs_libraries = false;
    for file in files.into_iter().filter(|file| is_program(file)) {
        if !is_shown_unasked(search, &file) {
            withhold(search, file);
            continue;
        } else if file.is_symlink() {
            linked_program(search, &file);
        } else {
            needs_libraries |= search.show(&file);
        }
        search.witness(file);
    }
    if let Some(prefix) = real.parent().filter(|_| needs_libraries && name_of(real) == "bin") {
        installation(search, prefix);
    }
    true
}

/// Notes a script that a command could name.
fn withhold(search: &mut Search, script: PathBuf) {
    let holds_it = |folder: &PathBuf| folder.canonicalize().ok().as_deref() == script.parent();
    if search.path().iter().any(holds_it) {
        search.host.withheld.push(script);
    }
}

fn installation(search: &mut Search, prefix: &Path) {
    if MARKS.iter().any(|mark| prefix.join(mark).exists())
        && !search.is_system(prefix)
        && search.show(prefix)
    {
        search
            .host
            .masked
            .extend(PRIVATE.iter().map(|name| prefix.join(name)).filter(|path| path.exists()));
    }
    for part in PARTS {
        search.show(&prefix.join(part));
    }
    // Beside `~/bin` or `~/.local/bin`, this holds a person's data.
    if !search.is_too_wide(prefix) {
        search.show(&prefix.join("share"));
    }
    search.witness(prefix.join("lib/node_modules"));
    python::installation(search, prefix);
}

/// pyenv, rbenv, asdf, mise and their kind.
pub(super) fn is_version_manager(root: &Path) -> bool {
    ["versions", "installs"].iter().any(|name| root.join(name).is_dir())
}

fn version_manager(search: &mut Search, root: &Path) {
    if !is_version_manager(root) || !search.show(root) {
        return;
    }
    search.pass(&["PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION"]);
    match name_of(root).trim_start_matches('.') {
        "pyenv" => search.set("PYENV_ROOT", root),
        "asdf" => search.set("ASDF_DATA_DIR", root),
        "mise" => search.set("MISE_DATA_DIR", root),
        _ => {}
    }
    for name in ["version", "versions", "installs"] {
        search.witness(root.join(name));
    }
    for version in entries(root.join("versions")) {
        python::witness_packages(search, &version);
    }
}

/// As pipx, uv and `npm install --global` leave them.
fn linked_program(search: &mut Search, link: &Path) {
    let Ok(real) = link.canonicalize() else { return };
    let leads_home = real.parent().is_some_and(|folder| is_personal(search, folder, folder));
    if leads_home && !is_shown_unasked(search, &real) {
        return withhold(search, link.into());
    }
    let modules: Option<PathBuf> = real
        .ancestors()
        .filter(|above| name_of(above) == "node_modules")
        .last()
        .map(Path::to_owned);
    if let Some(modules) = modules {
        search.show(&modules);
    } else if let Some(folder) = real.parent().filter(|folder| name_of(folder) == "bin") {
        programs(search, folder);
    }
    search.show(link);
}
