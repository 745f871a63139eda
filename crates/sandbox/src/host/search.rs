//! The state of a search of the host, and the bounds on what it may show.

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

/// Folders in which no toolchain is taken from.
const NEVER: [&str; 5] = ["/dev", "/etc", "/proc", "/run", "/sys"];

pub(super) struct Search<'a> {
    pub host: Host,
    pub source: PathBuf,
    /// Folders of programs that have been looked into.
    pub visited: BTreeSet<PathBuf>,
    env: &'a BTreeMap<OsString, OsString>,
    /// No folder at or above one of these is shown.
    too_wide: Vec<PathBuf>,
    homes: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub(super) fn new(env: &'a BTreeMap<OsString, OsString>, source: &Path) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut search = Self {
            host: Host::default(),
            source: real(source),
            visited: BTreeSet::new(),
            env,
            too_wide: TOO_WIDE.map(PathBuf::from).into(),
            homes: vec!["/home".into(), "/root".into()],
        };
        let home = search.folder("HOME").filter(|home| home.parent().is_some());
        search.homes.extend(home.into_iter().flat_map(|home| [real(&home), home]));
        // `HOME` may be a scratch folder while `PATH` leads into a real home.
        let on_path = search.path().into_iter().filter_map(|folder| {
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
    pub(super) fn folder(&self, name: &str) -> Option<PathBuf> {
        self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.folder("HOME")?.join(path))
    }

    /// The absolute folders of `PATH`.
    pub(super) fn path(&self) -> Vec<PathBuf> {
        let path = self.variable("PATH").unwrap_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"));
        // A `..` may pass through a folder that is absent inside.
        let direct = |folder: PathBuf| match folder.iter().any(|name| name == "..") {
            true => folder.canonicalize().ok(),
            false => Some(folder),
        };
        std::env::split_paths(path)
            .filter(|folder| folder.is_absolute())
            .filter_map(direct)
            .collect()
    }

    pub(super) fn which(&self, program: &str) -> Option<PathBuf> {
        self.path().into_iter().map(|folder| folder.join(program)).find(|file| is_program(file))
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.host.variables.insert(name.into(), value.into());
    }

    /// Lets variables in with their values on the host.
    pub(super) fn pass(&mut self, names: &[&str]) {
        for name in names {
            if let Some(value) = self.variable(name) {
                self.set(name, value);
            }
        }
    }

    /// Shows a toolchain's folder or file. Returns whether it will be there.
    pub(super) fn show(&mut self, path: &Path) -> bool {
        self.mount(path, Mount::Shown)
    }

    /// Puts `mount` where `path` leads, if that exists and is narrow enough. Returns whether it will be there.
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

    pub(super) fn witness(&mut self, path: PathBuf) {
        // What is in the project is the workspace's to track.
        if !path.starts_with(&self.source) && path.exists() {
            self.host.witnesses.insert(path);
        }
    }
}

/// The paths in a folder, sorted; none if it cannot be read.
pub(super) fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub(super) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
}
