//! Parses one of donegate's own patches into files and numbered lines for display.

use serde::Serialize;

/// Browsers get slow with more. The page says what it leaves out, and the download is complete.
const MAX_LINES: usize = 5000;
const MAX_FILES: usize = 500;
const MAX_LINE_BYTES: usize = 2000;

#[derive(Default, Serialize)]
pub(super) struct Patch {
    files: Vec<File>,
    files_left_out: usize,
    added: usize,
    removed: usize,
}

#[derive(Default, Serialize)]
struct File {
    name: String,
    /// Such as `new` or `binary`.
    notes: Vec<&'static str>,
    added: usize,
    removed: usize,
    lines: Vec<Line>,
    lines_left_out: usize,
}

#[derive(Serialize)]
struct Line {
    kind: &'static str,
    old: Option<u64>,
    new: Option<u64>,
    text: String,
    bytes_left_out: usize,
}

pub(super) fn read(bytes: &[u8]) -> Patch {
    let (mut patch, mut lines_left) = (Patch::default(), MAX_LINES);
    // The numbers of the next old and new line, once the file's header is over.
    let mut next: Option<[u64; 2]> = None;
    for line in String::from_utf8_lossy(bytes).split_terminator('\n') {
        if let Some(names) = line.strip_prefix("diff --git ") {
            patch.files.push(File { name: name_in(names), ..File::default() });
            next = None;
            continue;
        }
        let Some(file) = patch.files.last_mut() else { continue };
        let take = |number: &mut u64| Some(std::mem::replace(number, number.saturating_add(1)));
        let (kind, old, new, text) = match (line.split_at_checked(1), &mut next) {
            _ if line.starts_with("@@ -") => {
                next = Some(starts_in(line));
                ("hunk", None, None, line)
            }
            (_, None) => {
                file.notes.extend(note_in(line));
                continue;
            }
            (Some(("+", text)), Some([_, new])) => ("added", None, take(new), text),
            (Some(("-", text)), Some([old, _])) => ("removed", take(old), None, text),
            (Some((" ", text)), Some([old, new])) => ("same", take(old), take(new), text),
            _ => ("hunk", None, None, line),
        };
        file.added += usize::from(kind == "added");
        file.removed += usize::from(kind == "removed");
        if lines_left == 0 {
            file.lines_left_out += 1;
            continue;
        }
        lines_left -= 1;
        let (text, rest) = text.split_at(text.floor_char_boundary(MAX_LINE_BYTES));
        file.lines.push(Line { kind, old, new, text: text.into(), bytes_left_out: rest.len() });
    }
    patch.added = patch.files.iter().map(|file| file.added).sum();
    patch.removed = patch.files.iter().map(|file| file.removed).sum();
    patch.files_left_out = patch.files.len().saturating_sub(MAX_FILES);
    patch.files.truncate(MAX_FILES);
    patch
}

fn starts_in(hunk: &str) -> [u64; 2] {
    let mut ranges = hunk.split(' ').skip(1);
    let mut start = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    [start().unwrap_or(0), start().unwrap_or(0)]
}

fn note_in(header: &str) -> Option<&'static str> {
    Some(match header {
        "new file mode 120000" => "new link",
        "new file mode 100755" => "new, executable",
        "new file mode 100644" => "new",
        "new mode 100755" => "now executable",
        "new mode 100644" => "no longer executable",
        "GIT binary patch" => "binary",
        _ if header.starts_with("deleted file mode ") => "deleted",
        _ if header.starts_with("index ") && header.ends_with(" 120000") => "link",
        _ => return None,
    })
}

/// Our patches have no renames, so the two names are as long as each other.
fn name_in(names: &str) -> String {
    let second = names.get(names.len() / 2 + 1..).unwrap_or(names);
    let Some(quoted) = second.strip_prefix("\"b/").and_then(|it| it.strip_suffix('"')) else {
        return second.strip_prefix("b/").unwrap_or(second).into();
    };
    let (mut name, mut bytes) = (Vec::new(), quoted.bytes());
    while let Some(byte) = bytes.next() {
        name.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first & 7, |code, digit| code << 3 | digit & 7)
            }
            escaped => escaped.unwrap_or(byte),
        });
    }
    String::from_utf8(name).map_or_else(|_| quoted.into(), |name| name.replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use donegate_testkit::spliced;
    use proptest::prelude::*;

    use super::*;

    const SAMPLE: &str = "diff --git a/x b/x\nindex 1..2 100644\n--- a/x\n+++ b/x\n\
        @@ -7,2 +9,2 @@\n same\n-old\n+néw\n\\ No newline at end of file\n\
        diff --git \"a/\\303\\251\" \"b/\\303\\251\"\nnew file mode 100644\nGIT binary patch\n";
    const PIECES: &[&str] = &[
        "\n",
        "\r\n",
        "\u{feff}",
        "数",
        "\"",
        "\\",
        "\\377",
        "+x\n",
        "-",
        "\ndiff --git ",
        "\n@@ -",
        "18446744073709551615",
        "\n@@ -18446744073709551615 +18446744073709551615 @@\n",
    ];

    #[test]
    fn content_cannot_pose_as_a_header_and_names_are_decoded() {
        let patch = read(
            b"diff --git a/x b/y b/x b/y\n--- a/x b/y\n+++ b/x b/y\n@@ -7,2 +9,2 @@\n same\n\
              --- a/fake\n+diff --git a/z b/z\r\n\\ No newline at end of file\n\
              diff --git \"a/\\303\\251\\012\\\"\" \"b/\\303\\251\\012\\\"\"\n\
              new file mode 100644\nGIT binary patch\nliteral 1\nIc-nIZ000310RR91\n",
        );
        let [text, binary] = &patch.files[..] else { panic!("{} files", patch.files.len()) };
        assert_eq!((&*text.name, &*binary.name), ("x b/y", "é\\n\""));
        assert_eq!((&binary.notes[..], binary.lines.len()), (&["new", "binary"][..], 0));
        let lines = Vec::from_iter(text.lines[1..4].iter().map(|it| (it.old, it.new, &*it.text)));
        let changed = [(Some(8), None, "-- a/fake"), (None, Some(10), "diff --git a/z b/z\r")];
        assert_eq!(lines, [(Some(7), Some(9), "same"), changed[0], changed[1]]);
    }

    #[test]
    fn the_largest_line_number_does_not_overflow() {
        let patch = read(format!("diff --git a/x b/x\n@@ -0 +{} @@\n+x\n", u64::MAX).as_bytes());
        assert_eq!(patch.files[0].lines[1].new, Some(u64::MAX));
    }

    #[test]
    fn what_is_left_out_is_counted() {
        let long = format!("+{}\n", "数".repeat(1000));
        let text = format!("diff --git a/x b/x\n@@ -0,0 +1 @@\n{long}{}", "+x\n".repeat(6000));
        let patch = read((text + &"diff --git a/y b/y\n".repeat(MAX_FILES)).as_bytes());
        let file = &patch.files[0];
        assert_eq!((patch.added, file.lines_left_out, patch.files_left_out), (6001, 1002, 1));
        assert_eq!(file.lines[1].text.len() + file.lines[1].bytes_left_out, 3000);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_patch_fits_on_a_page_and_every_file_is_counted(bytes in spliced(SAMPLE, PIECES)) {
            let patch = read(&bytes);
            let lines = Vec::from_iter(patch.files.iter().flat_map(|file| &file.lines));
            prop_assert!(patch.files.len() <= MAX_FILES && lines.len() <= MAX_LINES);
            prop_assert!(lines.iter().all(|line| line.text.len() <= MAX_LINE_BYTES));
            let headers = bytes.split(|it| *it == b'\n').filter(|it| it.starts_with(b"diff --git "));
            prop_assert_eq!(patch.files.len() + patch.files_left_out, headers.count());
            for file in patch.files.iter().filter(|file| file.lines_left_out == 0) {
                let shown = |kind| file.lines.iter().filter(|line| line.kind == kind).count();
                prop_assert_eq!((shown("added"), shown("removed")), (file.added, file.removed));
            }
        }
    }
}
