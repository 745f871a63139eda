//! Reading a repository without trusting it.
//!
//! A `.git` can name programs for git to run, and an agent may have written it. So git never
//! runs there: it runs in a stand-in that has our settings, copies of the index and the refs,
//! and the repository's objects as data.

mod commit;
mod filters;
mod history;
mod packs;
mod parts;
pub(super) mod past;
mod sandboxed;
mod settings;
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

use super::error::{Doing, Result, WorkspaceError};
use super::folder::Folder;
use super::ignore::{IgnoreRules, MAX_RULES_BYTES};
use super::paths;
use super::store::Scratch;
pub(super) use filters::large_file_named_by;
pub(super) use history::Committed;

/// The paths in an index, each with its object's name.
pub(super) type Tracked = Vec<(PathBuf, String)>;

/// Set when donegate itself is started from a hook or an alias, for another repository.
pub const FOREIGN: [&str; 7] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// The host's git, cut off from the user's settings and variables.
pub(super) struct Git {
    source: PathBuf,
    scratch: Scratch,
    /// Only for reading those settings.
    user: Environment,
}

impl Git {
    pub(super) fn new(source: &Path, scratch: Scratch, user: &Environment) -> Self {
        let variable = |name: &str| user.get_key_value(OsStr::new(name));
        let set = settings::VARIABLES.into_iter().filter_map(variable);
        let user =
            set.filter(|(_, it)| !it.is_empty()).map(|(name, it)| (name.clone(), it.clone()));
        Self { source: source.into(), scratch, user: user.collect() }
    }

    pub(super) fn scratch(&self) -> Result<Scratch> {
        Scratch::within(self.scratch.path())
    }

    /// Whether `folder` is or holds the state folder.
    fn works_in(&self, folder: &Path) -> bool {
        self.scratch.path().canonicalize().is_ok_and(|scratch| scratch.starts_with(folder))
    }

    fn command(&self, git_folder: &Path) -> Result<Command> {
        let program = program(std::env::var_os("PATH").as_deref(), &self.source);
        let mut command =
            Command::new(program.ok_or_else(|| WorkspaceError::GitMissing(self.source.clone()))?);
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
        Err(WorkspaceError::Git {
            command: args.join(" "),
            repository: self.source.clone(),
            message,
        })
    }
}

/// The first git on `path` that does not lie in `source`.
pub fn program(path: Option<&OsStr>, source: &Path) -> Option<PathBuf> {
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

pub(super) struct Repository<'a> {
    git: &'a Git,
    /// The top of its working tree.
    top: PathBuf,
    /// Holds the index and HEAD.
    own: PathBuf,
    /// Holds the objects and refs. It differs from `own` in a linked worktree.
    shared: PathBuf,
    settings: settings::Settings,
    stand_in: Scratch,
    /// Of the refs, once the stand-in has them.
    refs: OnceCell<Digest>,
}

impl<'a> Repository<'a> {
    /// The repository that holds `folder`, and the folder's path in it.
    pub(super) fn around(git: &'a Git, folder: &Path) -> Result<Option<(Self, PathBuf)>> {
        for top in folder.ancestors() {
            if let Some(repository) = Self::at(git, top)? {
                return Ok(Some((repository, folder.iter().skip(top.iter().count()).collect())));
            }
        }
        Ok(None)
    }

    /// The repository whose working tree starts at `top`. A dangling pointer is none.
    pub(super) fn at(git: &'a Git, top: &Path) -> Result<Option<Self>> {
        let pointer = pointed_to(top, ".git", b"gitdir: ");
        let own = pointer.unwrap_or_else(|| top.join(".git"));
        let shared = pointed_to(&own, "commondir", b"").unwrap_or_else(|| own.clone());
        if !own.join("HEAD").is_file() || !shared.join("objects").is_dir() {
            return Ok(None);
        }
        let (settings, stand_in, refs) = (git.settings(&own)?, git.scratch()?, OnceCell::new());
        let repository = Self { git, top: top.into(), own, shared, settings, stand_in, refs };
        repository.furnish()?;
        Ok(Some(repository))
    }

    /// The file that git rewrites when anything is staged or committed.
    pub(super) fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    pub(super) fn object_format(&self) -> ObjectFormat {
        if self.settings.get("extensions.objectformat") == Some("sha256") {
            ObjectFormat::Sha256
        } else {
            ObjectFormat::Sha1
        }
    }

    /// Git in the stand-in, for the files in `tree`.
    fn command(&self, tree: &Path) -> Result<Command> {
        let mut command = self.git.command(&self.stand_in.path().join(self.own_name()))?;
        command.env("GIT_WORK_TREE", tree).current_dir(tree);
        command.env("GIT_OBJECT_DIRECTORY", self.shared.join("objects"));
        command.env("XDG_CONFIG_HOME", self.stand_in.path());
        Ok(command)
    }

    /// Runs git in the stand-in, whose working tree is its own empty `tree`.
    fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.git.run(self.command(&self.stand_in.path().join("tree"))?, args, input)
    }

    pub(super) fn tracked(&self) -> Result<Tracked> {
        // Expanding a sparse index would touch the repository's objects.
        let sparse = (self.settings.switch("index.sparse") == Some(true)).then_some("--sparse");
        let args: Vec<&str> = ["ls-files", "--stage", "-z"].into_iter().chain(sparse).collect();
        let listed = self.run(&args, b"")?;
        Ok(entries(&listed).map(|([_, object, _], path)| (path.into(), object.into())).collect())
    }

    /// The rules that git applies from outside the folder `prefix`.
    pub(super) fn outer_rules(&self, prefix: &Path) -> Result<IgnoreRules> {
        let mut rules = IgnoreRules::new(prefix).ignoring_case(self.ignores_case());
        self.excludes()?.iter().for_each(|text| rules.add(Path::new(""), text));
        for folder in prefix.ancestors().skip(1) {
            rules.add(folder, &read(&self.top.join(folder), ".gitignore").unwrap_or_default());
        }
        Ok(rules)
    }
}

/// The lines of `ls-files --stage -z` or `ls-tree -z`: three words and a path.
pub(super) fn entries(listed: &[u8]) -> impl Iterator<Item = ([&str; 3], &Path)> {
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

/// The folder that the file `name` points to.
fn pointed_to(folder: &Path, name: &str, label: &[u8]) -> Option<PathBuf> {
    let text = read(folder, name).ok()?;
    folder.join(paths::from_bytes(text.strip_prefix(label)?.trim_ascii_end())).canonicalize().ok()
}

/// How a repository names its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum ObjectFormat {
    #[default]
    Sha1,
    Sha256,
}

impl ObjectFormat {
    /// Git's name for a file of this content.
    pub(super) fn name(self, content: &[u8]) -> String {
        let header = format!("blob {}\0", content.len());
        match self {
            Self::Sha1 => {
                hex::encode(sha1::Sha1::new_with_prefix(header).chain_update(content).finalize())
            }
            Self::Sha256 => {
                hex::encode(sha2::Sha256::new_with_prefix(header).chain_update(content).finalize())
            }
        }
    }
}
