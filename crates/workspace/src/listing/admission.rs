//! Which ignored paths come into a base. All others are absent, as they are from a fresh clone:
//! people ignore their private files, under any name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::{ByteSlice, Finder};
use donegate_core::policy::Globs;
use donegate_ecosystems::facts;
use ignore::gitignore::Gitignore;

use super::ignore::compile;
use super::{Item, Kind, Listing};
use crate::disk::{Folder, PathMap, paths};

/// What comes in besides the ecosystems' own files, as lines of a `.gitignore`: rules that were
/// written for an agent, and a generated version.
const ADMITTED: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "version", "!version/"];

/// How far into an ignored folder environments are looked for, as in `.pixi/envs/default`.
pub(crate) const ENVIRONMENT_DEPTH: usize = 3;

/// Decides as a walk goes down the source.
pub(crate) struct Admission {
    /// The user's `workspace.include`.
    include: Globs,
    /// Those of the globs that end in more than stars.
    particular: Globs,
    /// What the manifests and environments seen so far vouch for.
    vouched: PathMap<()>,
}

impl Admission {
    pub(crate) fn new(include: &[String]) -> Result<Self, globset::Error> {
        let is_particular = |glob: &&String| {
            glob.rsplit('/').next().is_some_and(|name| !name.trim_matches(['*', '.']).is_empty())
        };
        Ok(Self {
            include: Globs::new(include)?,
            particular: Globs::new(&Vec::from_iter(include.iter().filter(is_particular).cloned()))?,
            vouched: [(".claude/CLAUDE.md".into(), ())].into_iter().collect(),
        })
    }

    pub(crate) fn included(&self) -> &[String] {
        self.include.written()
    }

    /// Takes note of a name in the folder `path`. A manifest in an ignored folder belongs to some
    /// copy or download, and vouches for nothing.
    pub(crate) fn learn(&mut self, folder: &Folder, path: &Path, name: &OsStr, in_project: bool) {
        let manifests = facts(|it| it.admitted_beside).filter(|_| in_project);
        let tables = manifests.chain(facts(|it| it.environments)).filter(|it| name == it.0);
        for part in tables.flat_map(|(_, parts)| parts) {
            if is_harmless(folder, part) {
                self.vouched.insert(path.join(part), ());
            }
        }
    }

    /// Whether an ignored path comes in, with all that it holds.
    pub(crate) fn admits(&self, path: &Path, item: &Item, in_project: bool) -> bool {
        static NAMES: LazyLock<Gitignore> = LazyLock::new(|| {
            let extensions = facts(|it| it.extensions).chain(["txt", "json"]);
            let versions = extensions.map(|it| format!("version.{it}\n_version.{it}"));
            let names = facts(|it| it.admitted).chain(ADMITTED).map(String::from);
            compile(&Vec::from_iter(names.chain(versions)).join("\n"), true)
        });
        let by_name = || {
            let is_link = matches!(item.kind, Kind::Link(_));
            NAMES.matched(path, item.kind == Kind::Folder).is_ignore()
                || (is_link && facts(|it| it.environment_links).any(|name| path.ends_with(name)))
        };
        self.vouched.contains_key(path)
            || self.include.matching(path).is_some()
            || (in_project && by_name())
    }

    /// Whether a path stays out although a folder above it came in. A build tool writes folders,
    /// so a loose file beside those is the user's.
    pub(crate) fn withholds(&self, path: &Path, item: &Item) -> bool {
        static NAMES: LazyLock<Gitignore> =
            LazyLock::new(|| compile(&Vec::from_iter(facts(|it| it.withheld)).join("\n"), true));
        let is_folder = item.kind == Kind::Folder;
        let is_build_folder = |folder: &Path| {
            facts(|it| it.build_folders).any(|it| folder.ends_with(it.1))
                && self.vouched.contains_key(folder)
        };
        let is_loose = !is_folder && path.parent().is_some_and(is_build_folder);
        (is_loose || NAMES.matched(path, is_folder).is_ignore())
            && self.include.matching(path).is_none()
    }

    /// Whether something inside this ignored folder may come in.
    pub(crate) fn leads_into(&self, folder: &Path) -> bool {
        let may_match_inside = |glob: &String| {
            let names = glob.split('/').filter(|name| !matches!(*name, "" | "."));
            let fixed = names.take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
            fixed.zip(folder).all(|(wanted, name)| name == wanted)
        };
        self.vouched.has_under(folder) || self.included().iter().any(may_match_inside)
    }

    /// Whether the user has named this very file, and not only a folder above it.
    pub(crate) fn is_named(&self, file: &Path) -> bool {
        let matches = |path: &Path| self.particular.matching(path).is_some();
        matches(file) && (!paths::parents(file).any(matches) || self.is_written_out(file))
    }

    fn is_written_out(&self, file: &Path) -> bool {
        self.included().iter().any(|glob| Path::new(glob.trim_start_matches("./")) == file)
    }
}

/// A settings file that may hold a password comes in only if every line is known to be harmless.
fn is_harmless(project: &Folder, part: &str) -> bool {
    facts(|it| it.harmless_lines).filter(|it| it.0 == part).all(|(_, starts)| {
        let is_known =
            |line: &[u8]| line.is_empty() || starts.iter().any(|it| line.starts_with_str(it));
        project.read(part.as_ref(), 1 << 16).is_ok_and(|text| text.lines().all(is_known))
    })
}

/// Bytecode holds every constant of its source, so it stays only beside that source.
pub(crate) fn drop_orphaned_bytecode(listing: &mut Listing) {
    let finder = |folder: &str| Finder::new(&format!("{folder}/")).into_owned();
    let kinds = Vec::from_iter(facts(|it| it.bytecode).map(|it| (finder(it.0), it)));
    let is_orphan = |(path, item): &(&PathBuf, &Item)| {
        let mut sources = kinds
            .iter()
            .filter_map(|(folder, (_, tag, extension))| {
                let bytes = paths::bytes(path);
                let (above, rest) = bytes.split_at(folder.find(bytes)?);
                let name = &rest[folder.needle().len()..];
                let stem = name.rsplit_once_str(tag).filter(|_| !name.contains(&b'/'));
                Some(stem.map(|(stem, _)| [above, stem, b".", extension.as_bytes()].concat()))
            })
            .peekable();
        sources.peek().is_some()
            && !sources.flatten().any(|source| listing.contains_key(paths::from_bytes(&source)))
            && !(item.counts || listing.under(path).any(|(_, below)| below.counts))
    };
    for path in Vec::from_iter(listing.iter().filter(is_orphan).map(|(path, _)| path.clone())) {
        listing.remove(&path);
    }
}
