//! Replacing text in a file's bytes. Line endings do not matter to the search, and every byte
//! outside the match stays.

use std::ops::Range;

use bstr::ByteSlice;
use donegate_core::context::has_payload_mark;
use donegate_core::text::clip;

use crate::execution::MAX_FILE_BYTES;

const MAX_SHOWN: usize = 8;
/// Lines are compared and shown by their start, which keeps a miss in a huge line quick.
const LINE_BYTES: usize = 200;

/// Why an edit was not made, and the lines that help the agent to correct it.
#[derive(Debug)]
pub(super) struct EditError {
    pub(super) reason: &'static str,
    pub(super) lines: String,
}

pub(super) fn splice(
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<Vec<u8>, EditError> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if let Some(reason) = mistake(content, &old, &new) {
        return Err(EditError { reason, lines: String::new() });
    }
    let places = find(content, &old, all);
    if places.is_empty() {
        let reason = "`old` does not occur. Copy it exactly. The nearest lines:";
        return Err(EditError { reason, lines: nearest(content, &old) });
    } else if places.len() > 1 && !all {
        let reason =
            "`old` occurs more than once. Add lines around it, or set `all`. It occurs at:";
        let line = |place: &Range<usize>| content[..place.start].find_iter("\n").count();
        return Err(EditError { reason, lines: shown(content, places.iter().map(line)) });
    }
    let (mut edited, mut done) = (Vec::with_capacity(content.len()), 0);
    let (mut next_line, mut ending) = (0, "");
    for place in places {
        // Only once per line, since a minified file has all its matches on one.
        if place.start >= next_line {
            (next_line, ending) = line_at(content, place.start);
        }
        edited.extend(&content[done..place.start]);
        edited.extend(new.replace('\n', ending).bytes());
        done = place.end;
        if edited.len() as u64 > MAX_FILE_BYTES {
            let reason = "the file would grow past the 16 MiB that file tools take. Use a command.";
            return Err(EditError { reason, lines: String::new() });
        }
    }
    edited.extend(&content[done..]);
    Ok(edited)
}

/// Why the edit cannot be made, wherever `old` may be.
fn mistake(content: &[u8], old: &str, new: &str) -> Option<&'static str> {
    // What `old` has too is in the file as UTF-8 already, or else nothing will match.
    let adds_utf_8 = new.chars().any(|c| !c.is_ascii() && !old.contains(c));
    if old.is_empty() {
        Some("`old` is empty. Give the text to replace, or use write_file.")
    } else if has_payload_mark(old) || has_payload_mark(new) {
        Some("the mark that stands for base64 is not in the file. Edit the text beside it.")
    } else if adds_utf_8 && str::from_utf8(content).is_err() {
        Some(
            "`new` would mix encodings, since the file is not UTF-8. Write only ASCII, or use a command that keeps the file's encoding.",
        )
    } else {
        None
    }
}

/// With `all`, every match. Otherwise the first few, overlapping ones too.
fn find(content: &[u8], old: &str, all: bool) -> Vec<Range<usize>> {
    let plain = content.replace("\r\n", "\n");
    // Where each line feed that had a carriage return lies in `plain`.
    let folded: Vec<usize> =
        content.find_iter("\r\n").enumerate().map(|(before, at)| at - before).collect();
    let in_content = |at: usize| at + folded.partition_point(|feed| *feed < at);
    let (mut places, mut from) = (Vec::new(), 0);
    while let Some(at) = plain[from..].find(old).map(|found| from + found) {
        places.push(in_content(at)..in_content(at + old.len()));
        from = at + if all { old.len() } else { 1 };
        if !all && places.len() == MAX_SHOWN {
            break;
        }
    }
    places
}

/// The end of the line at `place`, and its line ending (the previous line's, if it has none).
fn line_at(content: &[u8], place: usize) -> (usize, &'static str) {
    let own = content[place..].find_byte(b'\n').map(|at| place + at);
    let feed = own.or_else(|| content.rfind_byte(b'\n'));
    let ending = if feed.is_some_and(|at| content[..at].ends_with(b"\r")) { "\r\n" } else { "\n" };
    (own.map_or(content.len(), |at| at + 1), ending)
}

fn nearest(content: &[u8], old: &str) -> String {
    let wanted = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len());
    let (before, wanted) = wanted.unwrap_or_default();
    let wanted = start_of(wanted.as_bytes());
    let likeness = |line: &[u8]| strsim::sorensen_dice(&wanted, &start_of(line));
    let scored = content.lines().take(50_000).map(likeness).enumerate();
    let best = scored.reduce(|best, next| if next.1 > best.1 { next } else { best });
    let first = best.map_or(0, |(line, _)| line.saturating_sub(before.min(MAX_SHOWN / 2) + 1));
    shown(content, first..first + (old.lines().count() + 2).min(MAX_SHOWN))
}

fn start_of(line: &[u8]) -> String {
    line[..line.len().min(LINE_BYTES)].to_str_lossy().trim().to_owned()
}

fn shown(content: &[u8], lines: impl Iterator<Item = usize>) -> String {
    let show = |index: usize| {
        let line = content.lines().nth(index)?.to_str_lossy();
        Some(format!("{}: {}\n", index + 1, clip(&line, LINE_BYTES)))
    };
    lines.filter_map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_lines_take_the_ending_around_them_and_other_bytes_stay() {
        let cases: &[(&[u8], &str, &str, &[u8])] = &[
            (b"\xef\xbb\xbfa\r\nb\r\nend", "a\nb", "a\nb\nc", b"\xef\xbb\xbfa\r\nb\r\nc\r\nend"),
            (b"a\r\nb\nc\r\n", "b", "x\r\ny", b"a\r\nx\ny\nc\r\n"),
            (b"a\r\nb\r\n", "\nb\n", "\n", b"a\r\n"),
            (b"a\r\nend", "end", "x\ny", b"a\r\nx\r\ny"),
            (b"all:\n\tx=1 # caf\xe9", "x=1", "x=2", b"all:\n\tx=2 # caf\xe9"),
        ];
        for (content, old, new, edited) in cases {
            assert_eq!(splice(content, old, new, false).unwrap().as_bstr(), edited.as_bstr());
        }
    }

    #[test]
    fn each_of_many_matches_takes_its_own_lines_ending_and_growth_has_a_limit() {
        let edited = splice(b"aa\r\na\na", "a", "b\n", true).unwrap();
        assert_eq!(edited.as_bstr(), b"b\r\nb\r\n\r\nb\n\nb\n".as_bstr());
        let error = splice(&[b'a'; 10_000], "a", &"b".repeat(1 << 20), true).unwrap_err();
        assert!(error.reason.contains(&format!("{} MiB", MAX_FILE_BYTES >> 20)), "{error:?}");
    }

    #[test]
    fn text_that_occurs_twice_or_never_is_refused_with_its_lines() {
        let content = b"total = 1\nother\ntotal = 1\naaa\n";
        assert_eq!(
            splice(content, "total = 1", "", false).unwrap_err().lines,
            "1: total = 1\n3: total = 1\n"
        );
        assert!(splice(content, "aa", "", false).unwrap_err().reason.contains("more than once"));
        assert!(splice(content, "others", "", false).unwrap_err().lines.contains("2: other\n"));
        assert_eq!(splice(content, "total = 1\n", "", true).unwrap(), b"other\naaa\n");
    }
}
