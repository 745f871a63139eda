//! Which files stay out of a patch. The rules are fixed when the base is made.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use donegate_ecosystems::facts;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::disk::{Folder, PathMap, folder, raw};

/// The most that is read of one file of rules.
pub(crate) const MAX_RULES_BYTES: u64 = 1 << 20;

/// What tools of any language leave behind. Coverage reports count elsewhere than at the top,
/// where they may be fixtures.
const LEFTOVERS: [&str; 3] = [".DS_Store", "/coverage.json", "/lcov.info"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct IgnoreRules {
    /// Where the workspace lies in its repository.
    #[serde(with = "raw")]
    pub(crate) prefix: PathBuf,
    /// By folder, from the top of the repository.
    texts: PathMap<String>,
    /// The workspace's folders to which a build tool writes.
    targets: PathMap<()>,
    /// Only the scan needs it: a sandbox's file system tells the cases apart.
    #[serde(skip)]
    ignores_case: bool,
    #[serde(skip)]
    matchers: OnceLock<HashMap<PathBuf, Gitignore>>,
}

impl IgnoreRules {
    pub(crate) fn new(prefix: &Path) -> Self {
        Self { prefix: prefix.into(), matchers: HashMap::new().into(), ..Self::default() }
    }

    pub(crate) fn ignoring_case(self, ignores_case: bool) -> Self {
        Self { ignores_case, ..self }
    }

    /// Adds rules for a folder that is given from the top of the repository. Later ones win.
    pub(crate) fn add(&mut self, folder: &Path, rules: &[u8]) {
        let text = self.texts.entry(folder.into()).or_default();
        text.push_str(String::from_utf8_lossy(rules).trim_start_matches('\u{feff}'));
        text.push('\n');
        if let Some(matchers) = self.matchers.get_mut() {
            matchers.insert(folder.into(), compile(text, self.ignores_case));
        }
    }

    /// Takes note of what a file of the base means for the rules.
    pub(crate) fn learn<E>(
        &mut self,
        file: &Path,
        content: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(()) };
        if name == ".gitignore" {
            self.add(&self.prefix.join(folder), &content()?);
        } else if let Some((_, output)) = facts(|it| it.build_folders).find(|it| name == it.0) {
            self.targets.insert(folder.join(output), ());
        }
        Ok(())
    }

    pub(crate) fn learns_from(name: &std::ffi::OsStr) -> bool {
        name == ".gitignore" || facts(|it| it.build_folders).any(|it| name == it.0)
    }

    /// Whether the rules name this path. What lies in an ignored folder is the caller's to know.
    pub(crate) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let matchers = self.matchers.get_or_init(|| {
            self.texts.iter().map(|(folder, text)| (folder.clone(), compile(text, false))).collect()
        });
        // The rules were decoded in the same way.
        let full = PathBuf::from(&*self.prefix.join(path).to_string_lossy());
        for folder in full.ancestors().skip(1) {
            let Some(matcher) = matchers.get(folder) else { continue };
            match matcher.matched(full.strip_prefix(folder).unwrap_or(&full), is_folder) {
                Match::None => {}
                decided => return decided.is_ignore(),
            }
        }
        self.is_cache(path, is_folder)
    }

    /// Whether tools leave such a path behind, so that it is not worth a warning.
    pub(crate) fn is_cache(&self, path: &Path, is_folder: bool) -> bool {
        static USUAL: LazyLock<Gitignore> = LazyLock::new(|| {
            compile(&Vec::from_iter(facts(|it| it.leftovers).chain(LEFTOVERS)).join("\n"), false)
        });
        (is_folder && self.targets.contains_key(path)) || USUAL.matched(path, is_folder).is_ignore()
    }
}

/// Whether the folder `name` shows by its content that a tool made it, whatever it is called: an
/// environment, a linked worktree or a tagged cache.
pub(crate) fn is_scratch(above: &Folder, name: &Path) -> bool {
    let Ok(inside) = above.folder(name) else { return false };
    let kind = |name: &str| inside.stat(Path::new(name)).ok().map(|stat| folder::kind(&stat));
    let is_file = |name: &str| kind(name).is_some_and(|it| it.is_file());
    let is_environment =
        kind("bin").is_some() && facts(|it| it.environments).any(|it| kind(it.0).is_some());
    is_environment || is_file(".git") || is_file("CACHEDIR.TAG")
}

pub(crate) fn compile(text: &str, ignores_case: bool) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    let _ = builder.case_insensitive(ignores_case);
    for line in text.lines() {
        // As in git, braces are plain characters, and an invalid pattern matches nothing.
        let plain =
            |line: String, it| line.replace(&format!("\\{it}"), it).replace(it, &format!("\\{it}"));
        let _ = builder.add_line(None, &["{", "}"].into_iter().fold(line.into(), plain));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
