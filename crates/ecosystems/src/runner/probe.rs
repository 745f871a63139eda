//! What an adapter sends into the sandbox, and what it gets back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::Files;
use crate::reports::ReportLimits;

/// What one adapter adds to one run of the test command. All paths are as the sandbox sees them.
#[derive(Debug, Default)]
pub struct Probe {
    /// The repository, where the command starts.
    pub root: PathBuf,
    /// The adapter's own folder, which holds [`files`](Self::files). Its path needs no quoting.
    pub folder: String,
    /// An empty folder for reports. The files directly in it come back in [`Reports`].
    pub reports: String,
    /// If not empty, only the tests whose ids contain one of these texts are wanted. Running
    /// more is harmless, so narrow only where it is sure to keep them all.
    pub filter: Vec<String>,
    /// The names given to planted controls, for a runner whose own filter would leave them out.
    pub controls: Vec<String>,
    /// The command's variables, with those of earlier adapters. Add to a list such as
    /// `NODE_OPTIONS`, rather than replacing it.
    pub env: BTreeMap<String, String>,
    /// Executable files to write, by paths relative to [`folder`](Self::folder).
    pub files: BTreeMap<String, Vec<u8>>,
    /// POSIX shell scripts, by the name of the program that each stands in for, first on PATH.
    /// One is installed only if that program exists. It starts with `$DONEGATE_REAL` set to the
    /// real program, `$DONEGATE_FOLDER` to `folder` and `$DONEGATE_REPORTS` to `reports`; none
    /// of them is exported. Only one adapter may stand in for a program.
    pub shims: BTreeMap<&'static str, String>,
    /// Shell commands to run in the repository first, for what only the sandbox can see.
    pub before: String,
}

/// What one run left in an adapter's reports folder.
pub struct Reports<'a> {
    /// Contents by file name.
    pub files: &'a BTreeMap<String, Vec<u8>>,
    /// The repository's absolute path inside the sandbox.
    pub root: &'a Path,
    /// The tree that ran, controls included, for runners that do not say where a test is.
    pub tree: &'a dyn Files,
    /// Shared by all the reports of the run.
    pub limits: &'a ReportLimits,
}

impl Reports<'_> {
    /// A path from a report, relative to the repository if it lies inside.
    pub(crate) fn relative(&self, path: &str) -> String {
        let path = Path::new(path);
        path.strip_prefix(self.root).unwrap_or(path).to_string_lossy().into_owned()
    }
}
