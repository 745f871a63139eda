//! The parts of the host that a sandbox shows, which are only those that builds and tests need.

mod image;
mod kernel;
mod microvm;
mod personal;
mod programs;
pub mod search;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::protocol::Mount;
use crate::{Container, Isolation, links};
use search::{Search, Stage, Toolchains};

pub(crate) type Mounts = BTreeMap<PathBuf, Mount>;

/// The host's system folders, toolchains and package caches, with their variables.
#[derive(Clone, Debug, Default)]
pub struct Host {
    mounts: Mounts,
    variables: BTreeMap<OsString, OsString>,
    /// Files inside toolchains that may hold credentials.
    masked: Vec<PathBuf>,
    /// Paths whose status changes when a toolchain does.
    watched: BTreeSet<PathBuf>,
    /// The scripts on `PATH` that are a person's own, and are not shown.
    withheld: Vec<PathBuf>,
    isolation: Isolation,
}

impl Host {
    /// Finds what the `PATH` of `env`, and the project at `source`, lead to. It runs no program.
    pub fn discover(env: &BTreeMap<OsString, OsString>, source: &Path, known: &Toolchains) -> Host {
        let mut search = Search::new(env, source, known);
        system::find(&mut search);
        search.extend(Stage::BeforePath);
        programs::find(&mut search);
        search.extend(Stage::AfterPath);
        search.host
    }

    /// As [`Host::discover`], for sandboxes that have Landlock and no namespace.
    pub fn under_landlock(
        env: &BTreeMap<OsString, OsString>,
        source: &Path,
        known: &Toolchains,
    ) -> Host {
        Host { isolation: Isolation::Landlock, ..Self::discover(env, source, known) }
    }

    /// Shows the person's own script that `program`, a name or a path, stands for, if there is one.
    pub fn show_script(&mut self, program: &str) {
        let path = Path::new(program);
        let folder = path.parent().filter(|_| path.is_absolute()).map(Path::canonicalize);
        let is_meant = |script: &mut PathBuf| match &folder {
            Some(Ok(folder)) => {
                script.parent() == Some(folder.as_path()) && script.file_name() == path.file_name()
            }
            _ => script.file_name() == Some(path.as_os_str()),
        };
        for script in self.withheld.extract_if(.., is_meant) {
            if let Ok((real, links)) = follow_links(&script) {
                self.mounts.extend(links);
                self.mounts.insert(real, Mount::Shown);
                self.watched.insert(script);
            }
        }
    }

    /// The scripts in a person's own folders on `PATH` that are not shown.
    pub fn withheld(&self) -> &[PathBuf] {
        &self.withheld
    }

    /// How its sandboxes are kept apart from the machine.
    pub fn isolation(&self) -> &Isolation {
        &self.isolation
    }

    /// The digest of its image, if it has one.
    pub fn image_id(&self) -> Option<&str> {
        let Isolation::Container(container) = &self.isolation else { return None };
        Some(&container.image_id)
    }

    /// A short text that changes when a toolchain, the image or the isolation does.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        match &self.isolation {
            Isolation::Native => {}
            Isolation::Container(Container { engine, image_id, runtime, .. }) => {
                hash.update(format!("{} {image_id} {runtime:?}\0", engine.program()));
            }
            Isolation::Landlock => hash.update("landlock\0"),
            Isolation::Microvm(it) => hash.update(format!("microvm {}\0", it.emulate)),
        }
        for (name, value) in &self.variables {
            hash.update([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        }
        for path in &self.watched {
            let status = path.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()));
            hash.update(path.as_os_str().as_bytes());
            hash.update(format!("\0{status:?}\0"));
        }
        hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The paths that are shown read-only, beyond the system's own.
    pub fn toolchains(&self) -> Vec<&Path> {
        let is_shown = |path: &Path| self.mounts.get(path) == Some(&Mount::Shown);
        let outermost = |path: &&Path| is_shown(path) && !path.ancestors().skip(1).any(is_shown);
        self.mounts.keys().map(PathBuf::as_path).filter(outermost).collect()
    }

    /// The package caches, which are shown under a private layer.
    pub fn caches(&self) -> Vec<&Path> {
        let caches = self.mounts.iter().filter(|(_, mount)| **mount == Mount::Cache);
        caches.map(|(path, _)| path.as_path()).collect()
    }

    pub(crate) fn mounts(&self) -> &Mounts {
        &self.mounts
    }

    pub(crate) fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.variables
    }

    pub(crate) fn masked(&self) -> &[PathBuf] {
        &self.masked
    }
}

/// The real path of something that exists, and the links that make `path` lead there.
pub(crate) fn follow_links(path: &Path) -> io::Result<(PathBuf, Mounts)> {
    path.metadata()?;
    let followed = links::follow(path)?;
    let links = followed.links.into_iter().map(|(at, target)| (at, Mount::Link(target.into())));
    Ok((followed.real, links.collect()))
}
