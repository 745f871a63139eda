//! What an ecosystem may ask about the user's computer, and what it may ask of a sandbox.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// A read-only view of the user's variables and files.
pub trait Machine {
    /// `None` if the variable is unset or empty.
    fn variable(&self, name: &str) -> Option<&OsStr>;
    /// The absolute folders of `PATH`.
    fn path(&self) -> Vec<PathBuf>;
    fn which(&self, program: &str) -> Option<PathBuf>;
    /// The text of a regular file, without a byte-order mark. A huge file is cut short.
    fn read(&self, file: &Path) -> Option<String>;
    /// The paths in a folder, sorted. A folder that cannot be read has none.
    fn entries(&self, folder: &Path) -> Vec<PathBuf>;
    /// The path with every link resolved, if it exists.
    fn real_path(&self, path: &Path) -> Option<PathBuf>;
    fn is_file(&self, path: &Path) -> bool;
    fn is_folder(&self, path: &Path) -> bool;

    /// The absolute path in a variable.
    fn folder(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.folder("HOME")?.join(path))
    }

    /// The folder that a variable names, or else its default under `HOME`.
    fn folder_or(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        self.folder(variable).or_else(|| self.in_home(in_home))
    }

    /// The folder that a tool's own variable names, or else `name` in a [shared one](Self::folder_or).
    fn tool_folder(&self, variable: &str, shared: (&str, &str), name: &str) -> Option<PathBuf> {
        self.folder(variable).or_else(|| Some(self.folder_or(shared.0, shared.1)?.join(name)))
    }
}

/// Something that a toolchain needs inside a sandbox. The caller refuses a path that is absent, or
/// that holds much besides a toolchain.
pub enum Need {
    /// A file or folder, read-only.
    Show(PathBuf),
    /// A folder of programs, with the installations that they belong to.
    Programs(PathBuf),
    /// A folder, under a private layer that takes the writes.
    Cache(PathBuf),
    /// An empty, writable folder at this path. The name tells it from other such folders.
    Scratch(PathBuf, &'static str),
    /// A file with this content.
    File(PathBuf, String),
    /// A path that is hidden, even inside a folder that is shown.
    Hide(PathBuf),
    /// A path whose modification means that the toolchain has changed.
    Watch(PathBuf),
    Set(&'static str, OsString),
    /// A variable, with the value that it has outside.
    Pass(&'static str),
    /// A need, and others that apply only if it is met.
    Then(Box<Need>, Vec<Need>),
}

impl Need {
    pub(crate) fn then(self, others: impl IntoIterator<Item = Self>) -> Self {
        Self::Then(Box::new(self), others.into_iter().collect())
    }

    /// A cache, and the variable that leads a tool to it.
    pub(crate) fn cache_in(variable: &'static str, folder: PathBuf) -> Self {
        Self::Cache(folder.clone()).then([Self::Set(variable, folder.into())])
    }
}

/// A project's top folder on the machine.
#[derive(Clone, Copy)]
pub(crate) struct Project<'a> {
    pub machine: &'a dyn Machine,
    pub root: &'a Path,
}

impl<'a> Project<'a> {
    /// Whether it holds this file or folder.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.machine.real_path(&self.root.join(name)).is_some()
    }

    /// This folder, and those above it in the same git repository.
    pub(crate) fn and_above(self) -> Vec<Self> {
        let at = |root: &'a Path| Project { machine: self.machine, root };
        let mut all = Vec::from_iter(self.root.ancestors().map(at));
        all.truncate(all.iter().position(|it| it.has(".git")).unwrap_or(0) + 1);
        all
    }

    /// Null if the file is absent or invalid.
    pub(crate) fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    /// As JSON, which can be indexed by keys that it lacks. Null if the file is absent or invalid.
    pub(crate) fn toml(&self, name: &str) -> serde_json::Value {
        let table = self.text(name).parse::<toml::Table>().ok();
        table.and_then(|it| serde_json::to_value(it).ok()).unwrap_or_default()
    }

    pub(crate) fn first_of<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.machine.is_file(&self.root.join(name)))
    }

    /// Empty if there is no such file.
    pub(crate) fn text(&self, name: &str) -> String {
        self.machine.read(&self.root.join(name)).unwrap_or_default()
    }
}

/// The last value of a key in an INI file, whatever its section.
pub(crate) fn ini_value(machine: &dyn Machine, file: &Path, key: &str) -> Option<String> {
    let text = machine.read(file)?;
    let pairs = text.lines().filter_map(|line| line.split_once(['=', ':']));
    let mut values =
        pairs.filter(|(name, _)| name.trim().replace('_', "-").eq_ignore_ascii_case(key));
    values.next_back().map(|(_, value)| value.trim().trim_matches('"').to_owned())
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
