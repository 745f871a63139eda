//! The folders of `PATH`, and the installations that they belong to.

use std::path::{Path, PathBuf};

use super::personal::{is_personal, is_shown_unasked};
use super::search::{Search, Stage, entries, is_program, name_of, path_folders};

/// What is shown of an installation that may hold more than a toolchain.
const PARTS: [&str; 4] = ["lib", "lib64", "libexec", "include"];

impl Search<'_> {
    /// Shows a folder of programs with what they need. Returns whether it will be there.
    pub fn programs(&mut self, folder: &Path) -> bool {
        programs(self, folder)
    }
}

pub(super) fn find(search: &mut Search) {
    let mut path = Vec::new();
    for folder in path_folders(search.env) {
        // A folder of the project may come to exist later, as `.venv/bin` does.
        if !path.contains(&folder)
            && (programs(search, &folder) || folder.starts_with(&search.source))
        {
            path.push(folder);
        }
    }
    search.set("PATH", std::env::join_paths(path).unwrap_or_default());

    let libraries = std::env::split_paths(search.variable("LD_LIBRARY_PATH").unwrap_or_default());
    let libraries: Vec<_> =
        libraries.filter(|folder| folder.is_absolute() && search.show(folder)).collect();
    if !libraries.is_empty() {
        search.set("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap_or_default());
    }
}

fn programs(search: &mut Search, folder: &Path) -> bool {
    let Ok(real) = folder.canonicalize() else { return false };
    let is_distribution =
        ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|it| real == Path::new(it));
    let files = if is_distribution {
        search.known.often_linked.iter().map(|name| real.join(name)).collect()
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
    // The project's own links must not choose what is shown.
    if real.starts_with(&search.source) || !search.visited.insert(real.clone()) {
        return true;
    }
    match (name_of(&real), real.parent()) {
        // Shims are written anew by every shell that starts, so their times mean nothing.
        ("shims", Some(root)) => {
            version_manager(search, root);
            return true;
        }
        ("bin" | "sbin" | "condabin", Some(prefix)) => installation(search, prefix),
        (".bin", Some(modules)) if is_modules(search, modules) => drop(search.show(modules)),
        _ => {}
    }
    search.watch(real);
    for file in files.into_iter().filter(|file| is_program(file)) {
        if file.is_symlink() {
            linked_program(search, &file);
        }
        search.watch(file);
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
        search.watch(file);
    }
    if let Some(prefix) = real.parent().filter(|_| needs_libraries && name_of(real) == "bin") {
        installation(search, prefix);
    }
    true
}

/// Notes a script that a command could name.
fn withhold(search: &mut Search, script: PathBuf) {
    let holds_it = |folder: &PathBuf| folder.canonicalize().ok().as_deref() == script.parent();
    if path_folders(search.env).iter().any(holds_it) {
        search.host.withheld.push(script);
    }
}

fn installation(search: &mut Search, prefix: &Path) {
    if search.known.marks.iter().any(|mark| prefix.join(mark).exists())
        && !search.is_system(prefix)
        && search.show(prefix)
    {
        let private = search.known.private.iter().map(|name| prefix.join(name));
        search.host.masked.extend(private.filter(|path| path.exists()));
    }
    for part in PARTS {
        search.show(&prefix.join(part));
    }
    // Beside `~/bin` or `~/.local/bin`, this holds a person's data.
    if !search.is_too_wide(prefix) {
        search.show(&prefix.join("share"));
    }
    for name in &search.known.module_folders {
        search.watch(prefix.join("lib").join(name));
    }
    search.extend(Stage::Installation(prefix));
}

fn is_modules(search: &Search, folder: &Path) -> bool {
    search.known.module_folders.contains(&name_of(folder))
}

/// Whether the folder holds several versions of a toolchain, as that of asdf or mise does.
pub(super) fn is_version_manager(root: &Path) -> bool {
    ["versions", "installs"].iter().any(|name| root.join(name).is_dir())
}

fn version_manager(search: &mut Search, root: &Path) {
    if !is_version_manager(root) || !search.show(root) {
        return;
    }
    for name in ["version", "versions", "installs"] {
        search.watch(root.join(name));
    }
    search.extend(Stage::VersionManager(root));
}

/// Package managers link their programs into a folder on `PATH`.
fn linked_program(search: &mut Search, link: &Path) {
    let Ok(real) = link.canonicalize() else { return };
    let leads_home = real.parent().is_some_and(|folder| is_personal(search, folder, folder));
    if leads_home && !is_shown_unasked(search, &real) {
        return withhold(search, link.into());
    }
    if let Some(modules) = real.ancestors().filter(|above| is_modules(search, above)).last() {
        search.show(modules);
    } else if let Some(folder) = real.parent().filter(|folder| name_of(folder) == "bin") {
        programs(search, folder);
    }
    search.show(link);
}
