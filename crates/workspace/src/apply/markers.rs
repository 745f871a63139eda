//! Merges the lines of one file, and marks its conflicts.

use bstr::ByteSlice;
use diffy::{IncompleteHunkStyle, MergeOptions};

/// Git's markers, with labels that no project has of its own, so that one left behind is known.
const OURS: &str = "<<<<<<< the repository now (donegate)";
const ORIGINAL: &str = "||||||| before either change (donegate)";
const MIDDLE: &str = "=======";
const THEIRS: &str = ">>>>>>> this run (donegate)";
/// The time that a merge takes is quadratic in the size of the edits.
const MOST_MERGED_BYTES: usize = 4 << 20;

pub(super) enum Text {
    Clean(Vec<u8>),
    Marked(Vec<u8>),
}

/// `None` if both sides changed a file that is no text, or is too large.
pub(super) fn merge(old: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Text> {
    if ours == old {
        return Some(Text::Clean(theirs.into()));
    } else if theirs == old || theirs == ours {
        return Some(Text::Clean(ours.into()));
    }
    let sides = [old, ours, theirs];
    let newline = newline_of(sides)?;
    // Longer than any line's own, such as the rule under a heading, so that each can be relabelled.
    let signs = |line: &[u8]| line.iter().take_while(|&byte| b"<|=>".contains(byte)).count();
    let length = 1 + sides.iter().flat_map(|side| side.lines()).map(signs).max().unwrap_or(0);
    let mut options = MergeOptions::new();
    options.set_conflict_marker_length(length).set_incomplete_hunk_style(IncompleteHunkStyle::Git);
    let raw = match options.merge_bytes(old, ours, theirs) {
        Ok(merged) => return Some(Text::Clean(merged)),
        Err(raw) => raw,
    };
    let mut marked = Vec::new();
    for line in raw.lines_with_terminator() {
        let is_this = |marker: &&str| marker.as_bytes().first() == line.first();
        match [OURS, ORIGINAL, MIDDLE, THEIRS].into_iter().find(is_this) {
            Some(marker) if signs(line) == length => {
                marked.extend([marker, newline].concat().bytes())
            }
            _ => marked.extend_from_slice(line),
        }
    }
    Some(Text::Marked(marked))
}

/// The whole file as one conflict, for one that a side has deleted. `None` as for [`merge`].
pub(super) fn whole(old: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Text> {
    let (newline, mut marked) = (newline_of([old, ours, theirs])?, Vec::new());
    for (marker, side) in [(OURS, ours), (ORIGINAL, old), (MIDDLE, theirs), (THEIRS, &[][..])] {
        marked.extend([marker, newline].concat().bytes());
        marked.extend_from_slice(side);
        if !marked.ends_with(b"\n") {
            marked.extend(newline.bytes());
        }
    }
    Some(Text::Marked(marked))
}

/// How many of these markers the text has.
pub(super) fn count(text: &[u8]) -> usize {
    let is_marker =
        |line: &&[u8]| [OURS, ORIGINAL, THEIRS].iter().any(|it| line.starts_with_str(it));
    text.lines().filter(is_marker).count()
}

/// The line ending for markers. `None` unless every side is text of a size to merge.
fn newline_of(sides: [&[u8]; 3]) -> Option<&'static str> {
    let is_text = sides.iter().all(|side| side.len() <= MOST_MERGED_BYTES && !side.contains(&0));
    let has_crlf = sides.iter().any(|side| side.contains_str("\r\n"));
    is_text.then_some(if has_crlf { "\r\n" } else { "\n" })
}
