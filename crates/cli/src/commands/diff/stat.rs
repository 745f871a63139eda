//! The size of a patch, file by file. It is read from the patch, which is all that a server sends.

use console::{Alignment, measure_text_width, pad_str};
use donegate_core::text::inert;
use serde::Serialize;

use crate::render::counted;

const LONGEST_BAR: u32 = 40;

#[derive(Default, Serialize)]
pub(super) struct FileStat {
    path: String,
    added: u32,
    removed: u32,
    binary: bool,
}

pub(super) fn of(patch: &[u8]) -> Vec<FileStat> {
    let (mut files, mut in_hunks) = (Vec::<FileStat>::new(), false);
    for line in patch.split(|byte| *byte == b'\n') {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            let path = path_in(names);
            // A file that becomes a link is deleted and then created.
            if files.last().is_none_or(|last| last.path != path) {
                files.push(FileStat { path, ..FileStat::default() });
            }
            in_hunks = false;
        } else if let Some(file) = files.last_mut() {
            file.added += u32::from(in_hunks && line.starts_with(b"+"));
            file.removed += u32::from(in_hunks && line.starts_with(b"-"));
            file.binary |= line.starts_with(b"GIT binary patch");
            in_hunks |= line.starts_with(b"@@ ");
        }
    }
    files
}

/// `names` is `a/PATH b/PATH`, each perhaps in quotes with git's escapes. Nothing is ever renamed.
fn path_in(names: &[u8]) -> String {
    let name = &names[..names.len() / 2];
    let name = name.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(name);
    let (mut rest, mut path) = (name.get(2..).unwrap_or_default(), Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&path).into(),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        path.push(byte);
        rest = &rest[length..];
    }
}

/// In the manner of `git diff --stat`.
pub(super) fn lines(files: &[FileStat]) -> Vec<String> {
    let name = |file: &FileStat| inert(&file.path).replace('\n', "\\n").replace('\t', "\\t");
    let width = files.iter().map(|file| measure_text_width(&name(file))).max().unwrap_or_default();
    let most = files.iter().map(|file| file.added + file.removed).max().unwrap_or_default();
    let digits = most.to_string().len();
    let scale = most.div_ceil(LONGEST_BAR).max(1);
    let bar = |sign: &str, lines: u32| sign.repeat(lines.div_ceil(scale) as usize);
    let row = |file: &FileStat| {
        let (signs, count) =
            (bar("+", file.added) + &bar("-", file.removed), file.added + file.removed);
        let size =
            if file.binary { "binary".to_owned() } else { format!("{count:>digits$} {signs}") };
        format!(" {} | {}", pad_str(&name(file), width, Alignment::Left, None), size.trim_end())
    };
    let total = format!(
        " {} changed, {}(+), {}(-)",
        counted(files.len() as u32, "file"),
        counted(files.iter().map(|file| file.added).sum(), "insertion"),
        counted(files.iter().map(|file| file.removed).sum(), "deletion")
    );
    files.iter().map(row).chain([total]).collect()
}
