//! As much of a Dockerfile as says which files a task starts with.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_runtime::verify::runners::normal;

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

impl Dockerfile {
    /// Of its last stage.
    pub(super) fn parse(text: &str) -> Self {
        let mut found = Self::default();
        let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ");
        let mut lines = joined.lines();
        while let Some(line) = lines.next() {
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let word = word.to_uppercase();
            let mut words = serde_json::from_str::<Vec<String>>(rest).unwrap_or_else(|_| {
                rest.split_whitespace().map(|it| it.trim_matches(['"', '\'']).into()).collect()
            });
            let heredoc = words
                .iter()
                .find_map(|it| it.strip_prefix("<<"))
                .map(|end| end.trim_start_matches('-').trim_matches(['"', '\'']).to_owned());
            if let Some(end) = heredoc.as_ref().filter(|end| !end.is_empty()) {
                lines.find(|line| line == end);
            }
            let is_foreign = |it: &String| it.starts_with("--from") || it.contains("://");
            let is_plain = heredoc.is_none() && !words.iter().any(is_foreign);
            words.retain(|it| !it.starts_with("--"));
            let place =
                |path: &str| normal(&found.workdir.as_deref().unwrap_or(Path::new("/")).join(path));
            match (word.as_str(), words.as_slice()) {
                ("FROM", [image, ..]) => {
                    found = Self { image: Some(image.clone()), ..Self::default() }
                }
                ("WORKDIR", [folder, ..]) => found.workdir = Some(place(folder)),
                ("COPY" | "ADD", [sources @ .., target]) if is_plain => {
                    let into_folder = sources.len() > 1 || target.ends_with(['/', '.']);
                    let to = place(target);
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
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_copies_of_the_last_stage_count() {
        let parsed = Dockerfile::parse(
            "FROM a AS build\nCOPY old /old\nfrom --platform=x b:1\nWORKDIR /srv\nworkdir app\n\
             RUN cat <<'END' > x\nCOPY inside .\nEND\nCOPY --from=build /old .\n\
             COPY --chown=1 a \\\n# why\n  b ./lib\nADD [\"c d\", \"/srv/app/e\"]\n",
        );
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
        assert_eq!(parsed, expected);
    }
}
