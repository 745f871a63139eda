//! Reads a git repository without trusting it.
//!
//! A `.git` can name programs for git to run, and an agent may have written it. So git never runs
//! there. It runs in a *shadow* repository that has donegate's settings, copies of the index and
//! the refs, and the real repository's objects as data.

mod address;
pub mod clone;
mod commit;
mod filters;
mod history;
mod log;
mod packs;
mod sandboxed;
mod settings;
mod shadow;
mod withheld;

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;
use donegate_core::digest::Digest;
use donegate_host::environment::Environment;
use sha2::Digest as _;

use crate::disk::{Folder, Scratch, paths};
use crate::error::{GitError, IoContext};
use crate::listing::{IgnoreRules, MAX_RULES_BYTES};
pub use address::GitAddress;
pub(crate) use address::{address_in, mount_point};
pub(crate) use commit::Head;
pub(crate) use filters::large_file_named_by;
pub(crate) use history::Committed;
pub use log::{Commit, History};
pub(crate) use sandboxed::Sandboxed;
use settings::{GitConfig, VARIABLES};

type Result<T, E = GitError> = std::result::Result<T, E>;

pub(crate) type Tracked = Vec<(PathBuf, String)>;

/// Git sets these, for another repository, when a hook or an alias starts donegate.
pub const FOREIGN_GIT_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// The host's git, cut off from the user's settings and variables.
pub(crate) struct Git {
    source: PathBuf,
    scratch: Scratch,
    /// The variables that locate the user's git settings, used only to read them.
    user: Environment,
}

impl Git {
    pub(crate) fn new(source: &Path, scratch: Scratch, user: &Environment) -> Self {
        let variable = |name: &str| user.get_key_value(OsStr::new(name));
        let set = VARIABLES.into_iter().filter_map(variable);
        let user =
            set.filter(|(_, it)| !it.is_empty()).map(|(name, it)| (name.clone(), it.clone()));
        Self { source: source.into(), scratch, user: user.collect() }
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Ok(Scratch::within(self.scratch.path())?)
    }

    /// Whether `folder` is or holds the state folder.
    fn works_in(&self, folder: &Path) -> bool {
        self.scratch.path().canonicalize().is_ok_and(|scratch| scratch.starts_with(folder))
    }

    fn command(&self, git_folder: &Path) -> Result<Command> {
        let program = git_program(std::env::var_os("PATH").as_deref(), &self.source);
        let mut command =
            Command::new(program.ok_or_else(|| GitError::NotInstalled(self.source.clone()))?);
        command.env_clear().current_dir(self.scratch.path()).env("GIT_DIR", git_folder).envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        Ok(command)
    }

    fn run(&self, mut command: Command, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut run = || {
            let mut stdin = tempfile::tempfile_in(self.scratch.path())?;
            stdin.write_all(input)?;
            stdin.rewind()?;
            command.args(args).stdin(stdin).output()
        };
        let output = run().doing("run git on", &self.source)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = donegate_core::text::clip(output.stderr.to_str_lossy().trim(), 1000);
        Err(GitError::Failed { command: args.join(" "), repository: self.source.clone(), message })
    }
}

/// The first git on `path` that does not lie in `source`.
pub fn git_program(path: Option<&OsStr>, source: &Path) -> Option<PathBuf> {
    // An activated `.venv` puts a folder on PATH that an agent could have written.
    let trusted = |program: &PathBuf| {
        let runs = |found: fs::Metadata| found.is_file() && found.permissions().mode() & 0o111 != 0;
        let outside = |folder: PathBuf| !folder.starts_with(source);
        program.is_absolute()
            && program.metadata().is_ok_and(runs)
            && program.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(outside))
    };
    let path = path.unwrap_or("/usr/bin:/bin".as_ref());
    std::env::split_paths(path).map(|folder| folder.join("git")).find(trusted)
}

pub(crate) struct Repository<'a> {
    git: &'a Git,
    top: PathBuf,
    /// Holds the index and HEAD.
    own: PathBuf,
    /// Holds the objects and refs. It differs from `own` in a linked worktree.
    shared: PathBuf,
    settings: GitConfig,
    shadow: Scratch,
    /// A digest of the refs, once they have been copied to the shadow repository.
    refs: OnceCell<Digest>,
}

impl<'a> Repository<'a> {
    pub(crate) fn around(git: &'a Git, folder: &Path) -> Result<Option<(Self, PathBuf)>> {
        for top in folder.ancestors() {
            if let Some(repository) = Self::at(git, top)? {
                return Ok(Some((repository, folder.iter().skip(top.iter().count()).collect())));
            }
        }
        Ok(None)
    }

    /// The repository whose working tree starts at `top`. `None` if its `.git` file is dangling.
    pub(crate) fn at(git: &'a Git, top: &Path) -> Result<Option<Self>> {
        let pointer = pointed_to(top, ".git", b"gitdir: ");
        let own = pointer.unwrap_or_else(|| top.join(".git"));
        let shared = pointed_to(&own, "commondir", b"").unwrap_or_else(|| own.clone());
        if !own.join("HEAD").is_file() || !shared.join("objects").is_dir() {
            return Ok(None);
        }
        let (settings, shadow, refs) = (git.settings(&own)?, git.scratch()?, OnceCell::new());
        let repository = Self { git, top: top.into(), own, shared, settings, shadow, refs };
        repository.create_shadow()?;
        Ok(Some(repository))
    }

    pub(crate) fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    pub(crate) fn object_format(&self) -> ObjectFormat {
        match self.settings.get("extensions.objectformat") {
            Some("sha256") => ObjectFormat::Sha256,
            _ => ObjectFormat::Sha1,
        }
    }

    /// A git command in the shadow repository, with `tree` as its working tree.
    fn command(&self, tree: &Path) -> Result<Command> {
        let mut command = self.git.command(&self.shadow.path().join(self.own_name()))?;
        command.env("GIT_WORK_TREE", tree).current_dir(tree);
        command.env("GIT_OBJECT_DIRECTORY", self.shared.join("objects"));
        command.env("XDG_CONFIG_HOME", self.shadow.path());
        Ok(command)
    }

    /// Runs git in the shadow repository, with an empty working tree.
    fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.git.run(self.command(&self.shadow.path().join("tree"))?, args, input)
    }

    fn index(&self, flags: &[&str]) -> Result<Vec<u8>> {
        // Expanding a sparse index would touch the repository's objects.
        let sparse = (self.settings.switch("index.sparse") == Some(true)).then_some("--sparse");
        self.run(&[&["ls-files", "--stage", "-z"], flags, sparse.as_slice()].concat(), b"")
    }

    pub(crate) fn tracked(&self) -> Result<Tracked> {
        let listed = self.index(&[])?;
        Ok(entries(&listed).map(|([_, object, _], path)| (path.into(), object.into())).collect())
    }

    pub(crate) fn outer_rules(&self, prefix: &Path) -> Result<IgnoreRules> {
        let mut rules = IgnoreRules::new(prefix).ignoring_case(self.ignores_case());
        self.excludes()?.iter().for_each(|text| rules.add(Path::new(""), text));
        for folder in prefix.ancestors().skip(1) {
            rules.add(folder, &read(&self.top.join(folder), ".gitignore").unwrap_or_default());
        }
        Ok(rules)
    }
}

/// The lines of `ls-files --stage -z` or `ls-tree -z`: three words and a path.
pub(crate) fn entries(listed: &[u8]) -> impl Iterator<Item = ([&str; 3], &Path)> {
    listed.split_str("\0").filter_map(|line| {
        let (words, path) = line.split_once_str("\t")?;
        let mut words = str::from_utf8(words).ok()?.split(' ');
        Some(([words.next()?, words.next()?, words.next()?], paths::from_bytes(path)))
    })
}

fn nul_separated(paths: impl Iterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    paths.flat_map(|path| [path.as_ref().as_encoded_bytes(), b"\0"].concat()).collect()
}

fn read(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    Folder::open(folder)?.read(name.as_ref(), MAX_RULES_BYTES)
}

fn pointed_to(folder: &Path, name: &str, label: &[u8]) -> Option<PathBuf> {
    let text = read(folder, name).ok()?;
    folder.join(paths::from_bytes(text.strip_prefix(label)?.trim_ascii_end())).canonicalize().ok()
}

/// The hash function of a repository's object ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum ObjectFormat {
    #[default]
    Sha1,
    Sha256,
}

impl ObjectFormat {
    pub(crate) fn name(self, content: &[u8]) -> String {
        let object = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
        match self {
            Self::Sha1 => hex::encode(sha1::Sha1::digest(object)),
            Self::Sha256 => hex::encode(sha2::Sha256::digest(object)),
        }
    }
}
