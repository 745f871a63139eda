//! This program, as a container or a microVM starts it.

use std::io;
use std::path::PathBuf;

use super::sys;

/// Where it is mounted there.
pub(super) const OWN_FOLDER: &str = "/.donegate";

/// It brings its own loader and libraries, which an image may lack.
pub(super) struct Program {
    /// Each file's path on the host, and inside.
    pub files: Vec<(PathBuf, PathBuf)>,
    pub command: Vec<String>,
}

impl Program {
    pub(super) fn running() -> io::Result<Self> {
        let program = format!("{OWN_FOLDER}/donegate");
        let mut files = vec![(std::env::current_exe()?, PathBuf::from(&program))];
        let mut command = vec![program];
        for (path, is_loader) in sys::loaded_objects() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let inside = format!("{OWN_FOLDER}/{name}");
            files.push((path.canonicalize()?, PathBuf::from(&inside)));
            if is_loader {
                command.splice(..0, [inside, "--library-path".into(), OWN_FOLDER.into()]);
            }
        }
        Ok(Self { files, command })
    }
}
