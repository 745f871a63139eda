//! A person's own folders of programs, such as `~/bin`. A script there may hold a token or a
//! private address, so only what was compiled or installed is shown.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::programs::is_version_manager;
use super::search::{Search, name_of};

const LONGEST_LAUNCHER: usize = 2048;

/// Whether `folder`, which leads to `real`, is in a home folder and belongs to no installation.
pub(super) fn is_personal(search: &Search, folder: &Path, real: &Path) -> bool {
    (search.is_in_a_home(folder) || search.is_in_a_home(real)) && !is_installed(search, real)
}

/// Whether a program in a personal folder is shown although no setting names it.
pub(super) fn is_shown_unasked(search: &Search, program: &Path) -> bool {
    let Ok(real) = program.canonicalize() else { return false };
    let mut start = Vec::new();
    let read = File::open(&real)
        .and_then(|file| file.take(LONGEST_LAUNCHER as u64).read_to_end(&mut start));
    real.parent().is_some_and(|folder| is_installed(search, folder))
        || start.starts_with(b"\x7fELF")
        || (read.is_ok_and(|length| length < LONGEST_LAUNCHER)
            && str::from_utf8(&start)
                .is_ok_and(|it| search.known.launchers.iter().any(|is| is(it))))
}

fn is_installed(search: &Search, real: &Path) -> bool {
    let is_top = |folder: &Path| {
        search.known.managed_folders.contains(&name_of(folder))
            || search.known.marks.iter().chain(&["libexec"]).any(|mark| folder.join(mark).exists())
            || (folder.join("shims").is_dir() && is_version_manager(folder))
    };
    // A repository of dotfiles may have `bin` and `lib` too.
    let has_libraries = |prefix: &Path| {
        !search.is_too_wide(prefix) && prefix.join("lib").is_dir() && !prefix.join(".git").exists()
    };
    search.is_there(real)
        || real.ancestors().take_while(|folder| !search.is_too_wide(folder)).any(is_top)
        || (matches!(name_of(real), "bin" | "sbin") && real.parent().is_some_and(has_libraries))
}
