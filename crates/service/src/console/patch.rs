//! Parses one of donegate's own patches into files and numbered lines for display.

use serde::Serialize;

const MAX_LINE_BYTES: usize = 2000;
const FILE_HEADER: &str = "diff --git ";

/// One file's part of a patch.
#[derive(Serialize)]
pub(super) struct Section<'a> {
    pub(super) name: String,
    /// Such as `new` or `binary`.
    notes: Vec<&'static str>,
    pub(super) added: usize,
    pub(super) removed: usize,
    /// The number of its [`Self::lines`].
    pub(super) length: usize,
    #[serde(skip)]
    hunks: &'a str,
}

#[derive(Serialize)]
pub(super) struct Line<'a> {
    pub(super) kind: &'static str,
    old: Option<u64>,
    pub(super) new: Option<u64>,
    pub(super) text: &'a str,
    bytes_left_out: usize,
}

pub(super) fn sections(patch: &str) -> Vec<Section<'_>> {
    let places = patch.match_indices(FILE_HEADER).map(|(at, _)| at);
    let starts = places.filter(|at| *at == 0 || patch[..*at].ends_with('\n'));
    let bounds = Vec::from_iter(starts.chain([patch.len()]));
    bounds.windows(2).map(|it| Section::read(&patch[it[0] + FILE_HEADER.len()..it[1]])).collect()
}

impl<'a> Section<'a> {
    fn read(text: &'a str) -> Self {
        let (head, hunks) = text.split_at(text.find("\n@@ -").map_or(text.len(), |at| at + 1));
        let mut head = head.split_terminator('\n');
        let name = name_in(head.next().unwrap_or_default());
        let notes = head.filter_map(note_in).collect();
        let mut section = Self { name, notes, added: 0, removed: 0, length: 0, hunks };
        for line in numbered(hunks) {
            section.added += usize::from(line.kind == "added");
            section.removed += usize::from(line.kind == "removed");
            section.length += 1;
        }
        section
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Line<'a>> + use<'a> {
        numbered(self.hunks)
    }
}

fn numbered(hunks: &str) -> impl Iterator<Item = Line<'_>> {
    // The numbers of the next old and new line.
    let mut next = [0_u64; 2];
    hunks.split_terminator('\n').map(move |line| {
        let take = |number: &mut u64| Some(std::mem::replace(number, number.saturating_add(1)));
        if line.starts_with("@@ -") {
            next = starts_in(line);
        }
        let [old, new] = &mut next;
        let (kind, old, new, text) = match line.split_at_checked(1) {
            Some(("+", text)) => ("added", None, take(new), text),
            Some(("-", text)) => ("removed", take(old), None, text),
            Some((" ", text)) => ("same", take(old), take(new), text),
            _ => ("hunk", None, None, line),
        };
        let (text, rest) = text.split_at(text.floor_char_boundary(MAX_LINE_BYTES));
        Line { kind, old, new, text, bytes_left_out: rest.len() }
    })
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
        let files = sections(
            "diff --git a/x b/y b/x b/y\n--- a/x b/y\n+++ b/x b/y\n@@ -7,2 +9,2 @@\n same\n\
              --- a/fake\n+diff --git a/z b/z\r\n\\ No newline at end of file\n\
              diff --git \"a/\\303\\251\\012\\\"\" \"b/\\303\\251\\012\\\"\"\n\
              new file mode 100644\nGIT binary patch\nliteral 1\nIc-nIZ000310RR91\n",
        );
        let [text, binary] = &files[..] else { panic!("{} files", files.len()) };
        assert_eq!((&*text.name, &*binary.name), ("x b/y", "é\\n\""));
        assert_eq!((&binary.notes[..], binary.length), (&["new", "binary"][..], 0));
        let lines =
            Vec::from_iter(text.lines().skip(1).take(3).map(|it| (it.old, it.new, it.text)));
        let changed = [(Some(8), None, "-- a/fake"), (None, Some(10), "diff --git a/z b/z\r")];
        assert_eq!(lines, [(Some(7), Some(9), "same"), changed[0], changed[1]]);
    }

    #[test]
    fn the_largest_line_number_does_not_overflow() {
        let patch = format!("diff --git a/x b/x\n@@ -0 +{} @@\n+x\n", u64::MAX);
        assert_eq!(sections(&patch)[0].lines().nth(1).unwrap().new, Some(u64::MAX));
    }

    #[test]
    fn what_is_left_out_is_counted() {
        let patch = format!("diff --git a/x b/x\n@@ -0,0 +1 @@\n+{}\n", "数".repeat(1000));
        let line = sections(&patch)[0].lines().nth(1).unwrap();
        assert_eq!((line.text.len(), line.bytes_left_out), (1998, 1002));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_patch_is_read_and_every_file_is_counted(bytes in spliced(SAMPLE, PIECES)) {
            let patch = String::from_utf8_lossy(&bytes);
            let files = sections(&patch);
            let headers = bytes.split(|it| *it == b'\n').filter(|it| it.starts_with(b"diff --git "));
            prop_assert_eq!(files.len(), headers.count());
            for line in files.iter().flat_map(Section::lines) {
                prop_assert!(line.text.len() <= MAX_LINE_BYTES);
            }
        }
    }
}
