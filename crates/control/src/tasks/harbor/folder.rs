//! Reading a Harbor task's folder, which may come from anyone.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_workspace::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};

use crate::tasks::{Reason, TaskResult};

/// The limit for a file that is parsed, and not only copied.
const LARGEST_TEXT: usize = 1 << 20;

pub(super) struct File {
    pub(super) content: Vec<u8>,
    pub(super) executable: bool,
}

/// A task's files, by their paths in its folder.
pub(super) struct Folder(BTreeMap<PathBuf, File>);

/// The total size of a task's files, or of the copies that its Dockerfile makes.
#[derive(Default)]
pub(super) struct Size {
    files: usize,
    bytes: u64,
}

impl Size {
    pub(super) fn add(&mut self, bytes: u64) -> TaskResult<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(bytes));
        if self.bytes > MAX_CHANGED_BYTES || self.files > MAX_CHANGED_FILES {
            return Err(Reason::Unsupported.because(format!(
                "It holds or copies more than {} MiB or {MAX_CHANGED_FILES} files. Have \
                 `verify.setup` fetch or make the large ones",
                MAX_CHANGED_BYTES >> 20
            )));
        }
        Ok(())
    }
}

impl Folder {
    /// A link could lead to any file of the user's, so none is followed.
    pub(super) fn read(top: &Path) -> TaskResult<Self> {
        let unreadable = |error: &dyn ToString| Reason::Unsupported.because(error.to_string());
        let (mut files, mut size) = (BTreeMap::new(), Size::default());
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).filter_entry(|entry| {
            donegate_ecosystems::facts(|it| it.bytecode).all(|it| entry.file_name() != it.0)
        });
        for entry in walk.build() {
            let entry = entry.map_err(|error| unreadable(&error))?;
            let about = entry.metadata().map_err(|error| unreadable(&error))?;
            let path = entry.path().strip_prefix(top).unwrap_or(entry.path());
            if about.is_dir() {
                continue;
            } else if !about.is_file() {
                let why = format!("{} is no regular file. Put a copy in its place", path.display());
                return Err(unreadable(&why));
            } else if path.iter().any(|name| name == ".git") {
                return Err(unreadable(&"It holds a git repository, which a task's files cannot"));
            }
            size.add(about.len())?;
            let content = fs::read(entry.path()).map_err(|error| unreadable(&error))?;
            let executable = about.permissions().mode() & 0o100 != 0;
            files.insert(path.into(), File { content, executable });
        }
        Ok(Self(files))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.0.contains_key(Path::new(path))
    }

    /// Reads a text file, without its byte order mark and with LF line endings.
    pub(super) fn text(&self, path: &str) -> TaskResult<String> {
        let wrong = |what: &str| Reason::Unsupported.because(format!("{path} {what}"));
        let file = self.0.get(Path::new(path)).ok_or_else(|| wrong("is missing"))?;
        if file.content.len() > LARGEST_TEXT {
            let most = LARGEST_TEXT >> 20;
            return Err(wrong(&format!("is over {most} MiB. Move its data to other files")));
        }
        let text =
            str::from_utf8(&file.content).map_err(|_| wrong("is not UTF-8. Save it as that"));
        Ok(plain(text?))
    }

    /// The files in one of its folders, by their paths in that.
    pub(super) fn under(&self, folder: &str) -> impl Iterator<Item = (&Path, &File)> {
        self.0.iter().filter_map(move |(path, file)| Some((path.strip_prefix(folder).ok()?, file)))
    }
}

impl File {
    /// With each absolute path of `moves` replaced, if it is text.
    pub(super) fn moved(&self, path: &Path, moves: &[(&str, &str)]) -> Vec<u8> {
        match str::from_utf8(&self.content) {
            Ok(text) if path.extension().is_some_and(|it| it == "sh") => {
                moved(&plain(text), moves).into()
            }
            Ok(text) if !text.contains('\0') => moved(text, moves).into(),
            _ => self.content.clone(),
        }
    }
}

fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Replaces only whole paths and their beginnings: `/app/x`, but not `/apple` or `src/app`.
pub(super) fn moved(text: &str, moves: &[(&str, &str)]) -> String {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let (mut result, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices('/') {
        let (before, rest) = text.split_at(at);
        let goes_on = |c: char| in_name(c) || matches!(c, '.' | '/' | '}' | ')' | '~' | '*' | '<');
        // In `${DIR:-/app}` the dash belongs to the shell.
        if at < copied || (before.ends_with(goes_on) && !before.ends_with(":-")) {
            continue;
        }
        let is_whole = |after: &str| !after.strip_prefix('.').unwrap_or(after).starts_with(in_name);
        let fits = |(from, _): &&(&str, &str)| rest.strip_prefix(from).is_some_and(is_whole);
        if let Some((from, to)) = moves.iter().find(fits) {
            result.extend([&text[copied..at], to]);
            copied = at + from.len();
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::TaskError;

    #[test]
    fn only_whole_paths_move() {
        let moves = [("/app", "W"), ("/tests", "T")];
        let text = "cd /app; é'/app/tests/a' /tests ${D:-/app} in /app.";
        assert_eq!(moved(text, &moves), "cd W; é'W/tests/a' T ${D:-W} in W.");
        let others = "/apple src/app ./app /app.py /app-2 http://app $(pwd)/tests </app>";
        assert_eq!(moved(others, &moves), others);
    }

    #[test]
    fn a_folder_or_a_text_that_is_too_large_is_refused() {
        let top = tempfile::tempdir().unwrap();
        for (length, words) in [
            (LARGEST_TEXT as u64 + 1, "task.toml is over 1 MiB"),
            (MAX_CHANGED_BYTES + 1, "more than 256 MiB"),
        ] {
            fs::File::create(top.path().join("task.toml")).unwrap().set_len(length).unwrap();
            let text = Folder::read(top.path()).and_then(|folder| folder.text("task.toml"));
            assert!(matches!(text, Err(TaskError::Skip(_, why)) if why.contains(words)), "{words}");
        }
        let mut size = Size::default();
        assert_eq!((0..).take_while(|_| size.add(0).is_ok()).count(), MAX_CHANGED_FILES);
    }
}
