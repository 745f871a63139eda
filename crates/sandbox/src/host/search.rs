//! A search of the host for toolchains, and the bounds on what it may show.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Host, follow_links};
use crate::protocol::Mount;

/// Folders that hold much besides toolchains, whatever `PATH` says.
const TOO_WIDE: [&str; 9] =
    ["/home", "/root", "/tmp", "/var/tmp", "/var/lib", "/opt", "/srv", "/mnt", "/media"];
const TOO_WIDE_IN_HOME: [&str; 5] = [".cache", ".cargo", ".config", ".local/share", ".ssh"];

/// Folders from which no toolchain is taken.
const NEVER: [&str; 5] = ["/dev", "/etc", "/proc", "/run", "/sys"];

/// What the caller knows of toolchains. Paths are relative to an installation.
#[derive(Default)]
pub struct Toolchains {
    /// Paths that mark an installation which holds nothing but a toolchain, and is shown whole.
    pub marks: Vec<&'static str>,
    /// Paths in such an installation that are hidden.
    pub private: Vec<&'static str>,
    /// Programs in `/usr/bin` that are often links to an installation elsewhere.
    pub often_linked: Vec<&'static str>,
    /// Names of folders in which a package manager writes everything.
    pub managed_folders: Vec<&'static str>,
    /// Names of folders that are shown whole for the sake of any program in them.
    pub module_folders: Vec<&'static str>,
    /// Further paths in `/etc`. A final `*` stands for a version.
    pub system_settings: Vec<&'static str>,
    /// Each tells whether a script is only a launcher that a package manager wrote.
    pub launchers: Vec<fn(&str) -> bool>,
    /// Adds whatever else the toolchains need.
    pub extend: Option<fn(&mut Search, Stage)>,
}

/// When [`Toolchains::extend`] is called.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// Before `PATH` is searched.
    BeforePath,
    /// The search has led to the installation in this folder.
    Installation(&'a Path),
    /// It has led to a version manager, whose folder is shown.
    VersionManager(&'a Path),
    /// After `PATH` has been searched.
    AfterPath,
}

/// A search under way.
pub struct Search<'a> {
    /// The project's real path.
    pub source: PathBuf,
    /// The user's variables.
    pub env: &'a BTreeMap<OsString, OsString>,
    pub(super) known: &'a Toolchains,
    pub(super) host: Host,
    /// Folders of programs that have been looked into.
    pub(super) visited: BTreeSet<PathBuf>,
    /// No folder at or above one of these is shown.
    too_wide: Vec<PathBuf>,
    homes: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        env: &'a BTreeMap<OsString, OsString>,
        source: &Path,
        known: &'a Toolchains,
    ) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut search = Self {
            host: Host::default(),
            source: real(source),
            visited: BTreeSet::new(),
            env,
            known,
            too_wide: TOO_WIDE.map(PathBuf::from).into(),
            homes: vec!["/home".into(), "/root".into()],
        };
        let home = search.folder("HOME").filter(|home| home.parent().is_some());
        search.homes.extend(home.into_iter().flat_map(|home| [real(&home), home]));
        // `HOME` may be a scratch folder while `PATH` leads into a real home.
        let on_path = path_folders(env).into_iter().filter_map(|folder| {
            folder
                .ancestors()
                .find(|above| above.parent() == Some(Path::new("/home")))
                .map(Path::to_owned)
        });
        for home in on_path.chain(search.folder("HOME")).chain(["/root".into()]) {
            search.too_wide.extend(TOO_WIDE_IN_HOME.map(|name| real(&home).join(name)));
        }
        search.too_wide.push(search.source.clone());
        search
    }

    pub(super) fn variable(&self, name: &str) -> Option<&'a OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The absolute path in a variable.
    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn extend(&mut self, stage: Stage) {
        if let Some(extend) = self.known.extend {
            extend(self, stage);
        }
    }

    /// Sets a variable inside.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.host.variables.insert(name.into(), value.into());
    }

    /// Lets variables in with their values on the host.
    pub fn pass(&mut self, names: &[&str]) {
        for name in names {
            if let Some(value) = self.variable(name) {
                self.set(name, value);
            }
        }
    }

    /// Shows a toolchain's folder or file. Returns whether it will be there.
    pub fn show(&mut self, path: &Path) -> bool {
        self.mount(path, Mount::Shown)
    }

    /// As [`show`](Self::show), under a private layer that takes the writes.
    pub fn cache(&mut self, folder: &Path) -> bool {
        self.mount(folder, Mount::Cache)
    }

    /// Replaces a folder with an empty, writable one, which is kept under `name`.
    pub fn scratch(&mut self, folder: &Path, name: &str) -> bool {
        self.mount(folder, Mount::Scratch(format!("{}/{name}/upper", crate::CACHES)))
    }

    /// Puts a file with this content at a path without links.
    pub fn file(&mut self, path: PathBuf, content: String) {
        self.host.mounts.insert(path, Mount::File(content));
    }

    /// Hides a path, even under a folder that is shown.
    pub fn mask(&mut self, path: PathBuf) {
        self.host.masked.push(path);
    }

    /// Mounts where `path` leads, if that exists and is narrow enough. Returns whether it did.
    pub(super) fn mount(&mut self, path: &Path, mount: Mount) -> bool {
        let Ok((real, links)) = follow_links(path) else { return false };
        let is_there =
            real.starts_with(&self.source) || (mount == Mount::Shown && self.is_system(&real));
        if !is_there {
            // A stand-in shows nothing of the host, so any width will do.
            if matches!(mount, Mount::Shown | Mount::Cache) && self.is_too_wide(&real) {
                return false;
            }
            self.host.mounts.entry(real).or_insert(mount);
        }
        self.host.mounts.extend(links);
        true
    }

    /// Makes the links on the way to `folder`, and shows nothing of it.
    pub(super) fn lead_to(&mut self, folder: &Path) {
        self.host.mounts.extend(follow_links(folder).into_iter().flat_map(|(_, links)| links));
    }

    pub(super) fn is_in_a_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| path.starts_with(home))
    }

    /// Whether it is part of the project, or of something that is shown already.
    pub(super) fn is_there(&self, real: &Path) -> bool {
        let above = real.ancestors().find_map(|above| self.host.mounts.get(above));
        real.starts_with(&self.source) || matches!(above, Some(Mount::System | Mount::Shown))
    }

    pub(super) fn is_too_wide(&self, real: &Path) -> bool {
        NEVER.iter().any(|folder| real.starts_with(folder))
            || self.too_wide.iter().any(|folder| folder.starts_with(real))
    }

    pub(super) fn is_system(&self, real: &Path) -> bool {
        real.ancestors().find_map(|above| self.host.mounts.get(above)) == Some(&Mount::System)
    }

    /// Makes the fingerprint change when this path does.
    pub fn watch(&mut self, path: PathBuf) {
        // The workspace tracks the project's own files.
        if !path.starts_with(&self.source) && path.exists() {
            self.host.watched.insert(path);
        }
    }
}

/// The absolute folders of `PATH`.
pub fn path_folders(env: &BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
    let path = env.get(OsStr::new("PATH")).filter(|path| !path.is_empty());
    let path = path.map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str);
    // A `..` may pass through a folder that is absent inside.
    let direct = |folder: PathBuf| match folder.iter().any(|name| name == "..") {
        true => folder.canonicalize().ok(),
        false => Some(folder),
    };
    std::env::split_paths(path).filter(|folder| folder.is_absolute()).filter_map(direct).collect()
}

/// The paths in a folder, sorted; none if it cannot be read.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// The last part of a path, or nothing if it is not Unicode.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Whether the path leads to an executable file.
pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
}
