//! As much of a Dockerfile as says which files a task starts with.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use donegate_ecosystems::normal;

const MAX_COPIES: usize = 1000;
/// Linux's `PATH_MAX`.
const LONGEST_PATH: usize = 4096;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Dockerfile {
    pub(super) image: Option<String>,
    pub(super) workdir: Option<PathBuf>,
    pub(super) copies: Vec<Copy>,
    /// The instructions that shape the image, and that nothing here carries out.
    pub(super) left_out: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Copy {
    /// A path or a glob in the build's context.
    pub(super) from: String,
    /// Absolute.
    pub(super) to: PathBuf,
    pub(super) into_folder: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum TooLarge {
    #[error("Its Dockerfile copies more than {MAX_COPIES} paths. Copy their folder instead")]
    Copies,
    #[error("It names a path of more than {LONGEST_PATH} bytes. Shorten that")]
    Path,
}

impl Dockerfile {
    /// Describes the last build stage.
    pub(super) fn parse(text: &str) -> Result<Self, TooLarge> {
        let mut found = Self::default();
        let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ");
        let mut lines = joined.lines();
        while let Some(line) = lines.next() {
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let (word, mut words) = (word.to_uppercase(), arguments(rest));
            // `<<<` is a shell here-string, and has no lines of its own.
            let heredoc = words
                .iter()
                .find_map(|it| it.strip_prefix("<<").filter(|end| !end.starts_with('<')))
                .map(|end| end.trim_start_matches('-').trim_matches(['"', '\'']).to_owned());
            if let Some(end) = heredoc.as_ref().filter(|end| !end.is_empty()) {
                lines.find(|line| line == end);
            }
            let is_foreign = |it: &String| it.starts_with("--from") || it.contains("://");
            let is_plain = heredoc.is_none() && !words.iter().any(is_foreign);
            words.retain(|it| !it.starts_with("--"));
            let place = |path: &str| absolute(found.workdir.as_deref(), path);
            match (word.as_str(), words.as_slice()) {
                ("FROM", [image, ..]) => {
                    found = Self { image: Some(image.clone()), ..Self::default() }
                }
                ("WORKDIR", [folder, ..]) => found.workdir = Some(place(folder)?),
                ("COPY" | "ADD", [sources @ .., target]) if is_plain => {
                    if found.copies.len() + sources.len() > MAX_COPIES {
                        return Err(TooLarge::Copies);
                    }
                    let into_folder = sources.len() > 1 || target.ends_with(['/', '.']);
                    let to = place(target)?;
                    let copy =
                        |from: &String| Copy { from: from.clone(), to: to.clone(), into_folder };
                    found.copies.extend(sources.iter().map(copy));
                }
                ("COPY" | "ADD" | "RUN" | "ENV" | "ENTRYPOINT", _) => {
                    found.left_out.insert(word);
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

/// Words, or flags and then a list in JSON.
fn arguments(text: &str) -> Vec<String> {
    let words = |text: &str| {
        Vec::from_iter(text.split_whitespace().map(|it| it.trim_matches(['"', '\'']).to_owned()))
    };
    let (flags, list) = text.split_at(text.find('[').unwrap_or(text.len()));
    match serde_json::from_str(list) {
        Ok(list) if flags.split_whitespace().all(|it| it.starts_with("--")) => {
            [words(flags), list].concat()
        }
        _ => words(text),
    }
}

/// A path in the image, where nothing is above the root. It has no `..`, which would lead out of
/// the task's folder once the path is put below that.
pub(super) fn absolute(workdir: Option<&Path>, path: &str) -> Result<PathBuf, TooLarge> {
    let path = normal(&workdir.unwrap_or(Path::new("/")).join(path));
    let path = PathBuf::from_iter(path.components().filter(|it| *it != Component::ParentDir));
    if path.as_os_str().len() > LONGEST_PATH { Err(TooLarge::Path) } else { Ok(path) }
}

#[cfg(test)]
mod tests {
    use donegate_testkit::damage::{seeded, spliced};
    use proptest::prelude::*;

    use super::*;

    const SAMPLE: &str = "FROM a AS build\nCOPY old /old\nfrom --platform=x b:1\nWORKDIR /srv\n\
        workdir app\nRUN cat <<'END' > x\nCOPY inside .\nEND\nCOPY --from=build /old .\n\
        COPY --chown=1 a \\\n# why\n  b ./lib\nADD [\"c d\", \"/srv/app/e\"]\n";
    const PIECES: &[&str] = &[
        "\n",
        "\\\n",
        "\u{feff}",
        "é",
        " ",
        "a ",
        "a/",
        "../",
        "/..",
        "[",
        "\"",
        "<<",
        "--",
        "\0",
        "\nWORKDIR ",
        "\nWORKDIR a\n",
        "\nCOPY ",
    ];

    #[test]
    fn only_the_plain_copies_of_the_last_stage_count() {
        let parsed = Dockerfile::parse(SAMPLE);
        let copy = |from: &str, to: &str, into_folder| Copy {
            from: from.into(),
            to: to.into(),
            into_folder,
        };
        let expected = Dockerfile {
            image: Some("b:1".into()),
            workdir: Some("/srv/app".into()),
            copies: vec![
                copy("a", "/srv/app/lib", true),
                copy("b", "/srv/app/lib", true),
                copy("c d", "/srv/app/e", false),
            ],
            left_out: ["COPY".into(), "RUN".into()].into(),
        };
        assert_eq!(parsed, Ok(expected));
    }

    #[test]
    fn nothing_is_above_the_root() {
        let parsed = Dockerfile::parse("WORKDIR /../a\nCOPY x ../../../b").unwrap();
        assert_eq!((parsed.workdir, &*parsed.copies[0].to), (Some("/a".into()), Path::new("/b")));
    }

    #[test]
    fn a_list_may_follow_flags_and_a_here_string_hides_no_line() {
        let parsed = Dockerfile::parse("RUN cat <<<x\nCOPY --chown=1 [\"a b\", \"/c\"]").unwrap();
        let copy = Copy { from: "a b".into(), to: "/c".into(), into_folder: false };
        assert_eq!(parsed.copies, [copy]);
    }

    #[test]
    fn too_many_copies_and_too_long_a_path_are_refused() {
        let copies = |count| Dockerfile::parse(&format!("COPY {}/", "a ".repeat(count))).map(drop);
        assert_eq!([MAX_COPIES, MAX_COPIES + 1].map(copies), [Ok(()), Err(TooLarge::Copies)]);
        let deeper = format!("WORKDIR {}\n", "a".repeat(100));
        assert_eq!(Dockerfile::parse(&deeper.repeat(41)), Err(TooLarge::Path));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_dockerfile_gives_plain_absolute_paths_whatever_its_line_ends(bytes in spliced(SAMPLE, PIECES)) {
            let text = String::from_utf8_lossy(&bytes);
            let parsed = Dockerfile::parse(&text);
            prop_assert_eq!(&parsed, &Dockerfile::parse(&text.replace('\n', "\r\n")));
            let Ok(parsed) = parsed else { return Ok(()) };
            prop_assert!(parsed.copies.len() <= MAX_COPIES);
            for path in parsed.copies.iter().map(|it| &it.to).chain(&parsed.workdir) {
                prop_assert!(path.is_absolute() && path.iter().all(|it| it != ".."), "{path:?}");
            }
        }
    }
}
