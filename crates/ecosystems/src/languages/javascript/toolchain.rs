//! Where Yarn and pnpm keep packages. Their credentials are in other folders.

use std::path::{Path, PathBuf};

use super::detect::Tool;
use crate::ecosystem::DATA_HOME;
use crate::machine::{Machine, Need, Project, name_of};

/// pnpm's home holds the versions of pnpm that projects pin, and is often on `PATH`.
pub(super) fn homes(machine: &dyn Machine) -> Vec<Need> {
    Vec::from_iter(
        pnpm_home(machine)
            .filter(|home| is_pnpms_own(home))
            .map(|home| Need::cache_in("PNPM_HOME", home)),
    )
}

/// `PNPM_HOME` may also name a folder such as `~/bin`, which holds the user's own scripts.
fn is_pnpms_own(home: &Path) -> bool {
    name_of(home).contains("pnpm")
}

fn pnpm_home(machine: &dyn Machine) -> Option<PathBuf> {
    machine.which("pnpm")?;
    machine.tool_folder("PNPM_HOME", DATA_HOME, "pnpm")
}

pub(super) fn for_project(machine: &dyn Machine, root: &Path) -> Vec<Need> {
    let project = Project { machine, root };
    pnpm_store(project).into_iter().chain(yarn(project)).collect()
}

/// pnpm wants to install everything again unless its store is where `node_modules` says it is.
fn pnpm_store(project: Project) -> Option<Need> {
    let machine = project.machine;
    let home = pnpm_home(machine)?;
    let names = ["pnpm_config_store_dir", "npm_config_store_dir"];
    let recorded = project.and_above().iter().find_map(recorded_store);
    let chosen = recorded.or_else(|| names.iter().find_map(|name| machine.folder(name)));
    let store = chosen.unwrap_or_else(|| home.join("store"));
    let variables = names.map(|name| Need::Set(name, store.clone().into()));
    // A store inside the home needs no layer of its own.
    let is_shown = is_pnpms_own(&home) && store.starts_with(&home);
    Some(Need::Cache(if is_shown { home } else { store }).then(variables))
}

fn recorded_store(project: &Project) -> Option<PathBuf> {
    let text = project.text("node_modules/.modules.yaml");
    let line = text.lines().find(|line| line.contains("storeDir"))?;
    let version = Path::new(line.split_once(':')?.1.trim().trim_matches([',', '"', '\'']));
    let store = version.parent().filter(|it| it.is_absolute())?;
    // A repository can write any path here, so it counts only if it leads to a real store.
    let real = project.machine.real_path(store)?;
    let is_named = real.ends_with("pnpm/store") || real.ends_with(".pnpm-store");
    (is_named && project.machine.is_folder(&version.join("files"))).then(|| store.to_owned())
}

fn yarn(project: Project) -> Option<Need> {
    let machine = project.machine;
    machine.which("yarn")?;
    // Later versions would take Yarn 1's variable for the project's own cache.
    let is_modern = project.and_above().iter().any(|it| Tool::of(it) == Tool::Yarn);
    let (variable, usual) = match (is_modern, machine.folder("XDG_DATA_HOME")) {
        (true, Some(data)) => ("YARN_GLOBAL_FOLDER", data.join("yarn/berry")),
        (true, None) => ("YARN_GLOBAL_FOLDER", machine.in_home(".yarn/berry")?),
        _ => ("YARN_CACHE_FOLDER", machine.folder_or("XDG_CACHE_HOME", ".cache")?.join("yarn")),
    };
    Some(Need::cache_in(variable, machine.folder(variable).unwrap_or(usual)))
}
