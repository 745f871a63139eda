//! Files that a tool writes, and that a reviewer seldom reads.

use std::path::Path;

use crate::languages::{facts, has_fact};

/// How the names of lock files and source maps end, in any ecosystem.
const ENDINGS: [&str; 6] = [".lock", ".lockb", ".lockfile", ".sum", ".css.map", ".js.map"];

/// Goes by the name alone, since anyone can write "generated" at the top of a file.
pub fn is_generated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    has_fact(|it| it.lock_files, &*name)
        || facts(|it| it.generated).chain(ENDINGS).any(|ending| name.ends_with(ending))
}
