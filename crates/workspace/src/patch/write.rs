//! Writes a change set as a patch for `git apply`.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag};

use super::binary;
use crate::disk::paths;
use crate::error::{IoContext, PatchError, Result};
use crate::git::ObjectFormat;
use crate::{Base, Change, ChangeSet};

/// After this time, the rest of the patch is still correct but may not be minimal.
const SEARCH_TIME: Duration = Duration::from_secs(5);
const CONTEXT_LINES: usize = 3;

impl Base {
    /// Writes `changes` as a patch. As in git's own, paths start at the top of the repository.
    pub fn diff(&self, changes: &ChangeSet, out: &mut dyn Write) -> Result<(), PatchError> {
        changes.check_paths()?;
        let (record, contents) = (self.record(), self.contents()?);
        let deadline = Instant::now() + SEARCH_TIME;
        for (path, new) in changes.0.iter() {
            let old = record.files.at(path);
            // Git has no header for a change of type: it deletes the one and creates the other.
            let steps = match (old, new) {
                _ if old == new => vec![],
                (Change::File { .. }, Change::Link { .. })
                | (Change::Link { .. }, Change::File { .. }) => {
                    vec![(old, &Change::Deleted), (&Change::Deleted, new)]
                }
                _ => vec![(old, new)],
            };
            for (old, new) in steps {
                let side = |held: &Change| {
                    contents.bytes(path, held).map(|bytes| Side { mode: held.git_mode(), bytes })
                };
                let full = record.rules.prefix.join(path);
                let file = FileDiff { path: &full, old: side(old)?, new: side(new)? };
                file.write(record.object_format, deadline, out)
                    .doing("write the patch for", path)?;
            }
        }
        Ok(())
    }
}

struct Side {
    /// `None` where the file does not exist.
    mode: Option<&'static str>,
    bytes: Vec<u8>,
}

struct FileDiff<'a> {
    path: &'a Path,
    old: Side,
    new: Side,
}

impl FileDiff<'_> {
    fn write(&self, format: ObjectFormat, until: Instant, out: &mut dyn Write) -> io::Result<()> {
        let Self { path, old, new } = self;
        writeln!(out, "diff --git {} {}", quoted("a/", path), quoted("b/", path))?;
        let mut same_mode = String::new();
        match (old.mode, new.mode) {
            (None, Some(mode)) => writeln!(out, "new file mode {mode}")?,
            (Some(mode), None) => writeln!(out, "deleted file mode {mode}")?,
            (Some(old), Some(new)) if old != new => {
                writeln!(out, "old mode {old}\nnew mode {new}")?
            }
            (mode, _) => same_mode = format!(" {}", mode.unwrap_or_default()),
        }
        let name = |side: &Side| {
            let name = format.name(&side.bytes);
            if side.mode.is_some() { name } else { "0".repeat(name.len()) }
        };
        if name(old) != name(new) {
            writeln!(out, "index {}..{}{same_mode}", name(old), name(new))?;
        }
        if old.bytes == new.bytes {
            return Ok(());
        }
        if old.bytes.contains(&0) || new.bytes.contains(&0) {
            writeln!(out, "GIT binary patch")?;
            binary::write_literal(&new.bytes, out)?;
            return binary::write_literal(&old.bytes, out);
        }
        // A tab tells `patch` where a name with spaces ends.
        let end = if paths::bytes(path).contains(&b' ') { "\t" } else { "" };
        let label = |side: &Side, prefix| {
            side.mode.map_or("/dev/null".into(), |_| quoted(prefix, path) + end)
        };
        writeln!(out, "--- {}\n+++ {}", label(old, "a/"), label(new, "b/"))?;
        write_hunks(&old.bytes, &new.bytes, until, out)
    }
}

fn write_hunks(old: &[u8], new: &[u8], deadline: Instant, out: &mut dyn Write) -> io::Result<()> {
    // For git only LF ends a line. The library's own splitting would end one at a lone CR too.
    let [old, new] =
        [old, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let edits = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    for hunk in similar::group_diff_ops(edits, CONTEXT_LINES) {
        writeln!(out, "{}", UnifiedHunkHeader::new(&hunk))?;
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            out.write_all(match line.tag() {
                ChangeTag::Equal => b" ",
                ChangeTag::Delete => b"-",
                ChangeTag::Insert => b"+",
            })?;
            out.write_all(line.value())?;
            if !line.value().ends_with(b"\n") {
                out.write_all(b"\n\\ No newline at end of file\n")?;
            }
        }
    }
    Ok(())
}

/// The name as git writes it: in quotes, with octal escapes, unless it is plain ASCII.
fn quoted(prefix: &str, path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = paths::bytes(path).iter().map(escape).collect();
    if name.contains('\\') { format!("\"{prefix}{name}\"") } else { format!("{prefix}{name}") }
}
