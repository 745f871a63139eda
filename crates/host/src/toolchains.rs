//! Hands a sandbox what the ecosystems know of toolchains, and reads this machine for them.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use donegate_ecosystems::{ECOSYSTEMS, Machine, Need, Toolchain, facts};
use donegate_sandbox::discovery::{self, Search, Stage, Toolchains};

use crate::environment::Environment;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn all() -> Toolchains {
    Toolchains {
        marks: facts(|it| it.toolchain.marks).collect(),
        private: facts(|it| it.toolchain.private).collect(),
        often_linked: facts(|it| it.toolchain.often_linked).collect(),
        managed_folders: facts(|it| it.toolchain.managed_folders).collect(),
        module_folders: facts(|it| it.module_folders).collect(),
        system_settings: facts(|it| it.toolchain.system_settings).collect(),
        launchers: ECOSYSTEMS.iter().map(|it| it.toolchain.is_launcher).collect(),
        extend: Some(|search, stage| {
            ECOSYSTEMS.iter().for_each(|it| extend(search, stage, &it.toolchain, true))
        }),
    }
}

/// For sandboxes in which a cache can only be read.
pub(crate) fn without_layers() -> Toolchains {
    Toolchains {
        extend: Some(|search, stage| {
            ECOSYSTEMS.iter().for_each(|it| extend(search, stage, &it.toolchain, false))
        }),
        ..all()
    }
}

fn extend(search: &mut Search, stage: Stage, toolchain: &Toolchain, has_layers: bool) {
    let machine = LocalMachine(search.env);
    let needs = match stage {
        Stage::BeforePath => {
            toolchain.private_in_system.iter().for_each(|file| search.mask(file.into()));
            (toolchain.homes)(&machine)
        }
        Stage::Installation(prefix) => (toolchain.for_installation)(&machine, prefix),
        Stage::VersionManager(root) => {
            search.pass(toolchain.version_variables);
            let name = discovery::name_of(root).trim_start_matches('.');
            for (_, variable) in toolchain.version_managers.iter().filter(|it| it.0 == name) {
                search.set(variable, root);
            }
            // The manager's folder is shown whole, so its versions need only be watched.
            let versions = machine.entries(&root.join("versions")).into_iter();
            let needs = versions.flat_map(|it| (toolchain.for_installation)(&machine, &it));
            needs.filter(|need| matches!(need, Need::Watch(_))).collect()
        }
        Stage::AfterPath => {
            add_declared(search, &machine, toolchain, has_layers);
            (toolchain.for_project)(&machine, &search.source)
        }
    };
    for need in needs {
        meet(search, need);
    }
}

/// Adds what the toolchain states as plain data.
fn add_declared(
    search: &mut Search,
    machine: &dyn Machine,
    toolchain: &Toolchain,
    has_layers: bool,
) {
    for name in toolchain.prefix_variables {
        if machine.folder(name).is_some_and(|prefix| search.programs(&prefix.join("bin"))) {
            search.pass(&[name]);
        }
    }
    for above in search.source.clone().ancestors().skip(1) {
        for file in toolchain.version_files.iter().map(|name| above.join(name)) {
            if file.symlink_metadata().is_ok_and(|status| status.is_file()) {
                search.show(&file);
                search.watch(file);
            }
        }
    }
    let written = toolchain.written_caches.iter().filter(|_| has_layers);
    for (program, variable, parent, name) in toolchain.caches.iter().chain(written) {
        if machine.which(program).is_some()
            && let Some(cache) = machine.tool_folder(variable, *parent, name)
            && search.cache(&cache)
        {
            toolchain.private_in_caches.iter().for_each(|name| search.mask(cache.join(name)));
            for (_, kept) in facts(|it| it.toolchain.only_in_caches).filter(|it| it.0 == *name) {
                for entry in machine.entries(&cache).into_iter().filter(|it| it.is_dir()) {
                    let name = entry.file_name().unwrap_or_default().to_string_lossy();
                    if !kept.iter().any(|start| name.starts_with(start)) {
                        search.mask(entry.clone());
                    }
                }
            }
            search.set(variable, cache);
        }
    }
    for (_, variable, value) in toolchain.offline.iter().filter(|it| machine.which(it.0).is_some())
    {
        search.set(variable, value);
    }
}

/// Returns whether the need could be met.
fn meet(search: &mut Search, need: Need) -> bool {
    match need {
        Need::Show(path) => return search.show(&path),
        Need::Programs(folder) => return search.programs(&folder),
        Need::Cache(folder) => return search.cache(&folder),
        Need::Scratch(folder, name) => return search.scratch(&folder, name),
        Need::File(path, content) => search.file(path, content),
        Need::Hide(path) => search.mask(path),
        Need::Watch(path) => search.watch(path),
        Need::Set(name, value) => search.set(name, value),
        Need::Pass(name) => search.pass(&[name]),
        Need::Then(first, others) => {
            if !meet(search, *first) {
                return false;
            }
            for need in others {
                meet(search, need);
            }
        }
    }
    true
}

/// This machine's files, with the given variables.
pub struct LocalMachine<'a>(pub &'a Environment);

impl Machine for LocalMachine<'_> {
    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(|value| value.as_os_str()).filter(|it| !it.is_empty())
    }

    fn path(&self) -> Vec<PathBuf> {
        discovery::path_folders(self.0)
    }

    fn which(&self, program: &str) -> Option<PathBuf> {
        self.path().iter().map(|folder| folder.join(program)).find(|it| discovery::is_program(it))
    }

    fn read(&self, file: &Path) -> Option<String> {
        // Opening a pipe would block.
        let (file, mut content) = (file.is_file().then(|| std::fs::File::open(file))?, Vec::new());
        file.and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content)).ok()?;
        Some(encoding_rs::UTF_8.decode(&content).0.into())
    }

    fn entries(&self, folder: &Path) -> Vec<PathBuf> {
        discovery::entries(folder)
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok()
    }

    fn is_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }
}
