//! Reading a repository without trusting it.
//!
//! A `.git` can name programs for git to run, and an agent may have written it. So git never
//! runs there: it runs in a stand-in that has our settings, copies of the index and the refs,
//! and the repository's objects as data.

mod commit;
mod excludes;
mod history;
mod parts;
pub(super) mod past;
mod sandboxed;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;
use sha2::Digest as _;

use super::error::{Doing, Result, WorkspaceError};
use super::folder::Folder;
use super::ignore::{IgnoreRules, MAX_RULES_BYTES};
use super::paths;
use super::store::Scratch;

pub(super) use commit::CommitFiles;

/// The settings that say how to read a repository's data. None of them runs a program or holds
/// a credential.
const KEPT_SETTINGS: [&str; 10] = [
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "index.sparse",
];

/// Set when donegate itself is started from a hook or an alias, for another repository.
pub(crate) const FOREIGN: [&str; 7] = [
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
}

impl Git {
    pub(super) fn new(source: &Path, scratch: Scratch) -> Self {
        Self { source: source.into(), scratch }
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
pub(crate) fn program(path: Option<&OsStr>, source: &Path) -> Option<PathBuf> {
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
    settings: Vec<(&'static str, String)>,
    stand_in: Scratch,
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
        let mut repository = Self {
            git,
            top: top.into(),
            own,
            shared,
            settings: Vec::new(),
            stand_in: git.scratch()?,
        };
        repository.read_settings()?;
        repository.furnish()?;
        Ok(Some(repository))
    }

    fn read_settings(&mut self) -> Result<()> {
        let texts = [(&self.shared, "config"), (&self.own, "config.worktree")];
        let texts = texts.map(|(folder, name)| read(folder, name).unwrap_or_default());
        let list = ["config", "--file", "-", "--no-includes", "--list", "-z"];
        let listed =
            self.git.run(self.git.command(self.stand_in.path())?, &list, &texts.join(&b'\n'))?;
        for entry in listed.to_str_lossy().split('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let kept = KEPT_SETTINGS.iter().find(|kept| **kept == key);
            if let Some(key) =
                kept.filter(|_| value.bytes().all(|byte| byte.is_ascii_alphanumeric()))
            {
                self.settings.push((key, value.into()));
            }
        }
        Ok(())
    }

    fn has_setting(&self, key: &str, value: &str) -> bool {
        self.settings.iter().rfind(|(kept, _)| *kept == key).is_some_and(|(_, kept)| kept == value)
    }

    pub(super) fn object_format(&self) -> ObjectFormat {
        if self.has_setting("extensions.objectformat", "sha256") {
            ObjectFormat::Sha256
        } else {
            ObjectFormat::Sha1
        }
    }

    /// Runs git in the stand-in, whose working tree is its own empty `tree`.
    fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.git.command(&self.stand_in.path().join(self.own_name()))?;
        let tree = self.stand_in.path().join("tree");
        command.env("GIT_WORK_TREE", &tree).current_dir(&tree);
        command.env("GIT_OBJECT_DIRECTORY", self.shared.join("objects"));
        self.git.run(command, args, input)
    }

    /// The paths in the index, each with its object's name.
    pub(super) fn tracked(&self) -> Result<Vec<(PathBuf, String)>> {
        // Expanding a sparse index would touch the repository's objects.
        let sparse = self.has_setting("index.sparse", "true").then_some("--sparse");
        let args: Vec<&str> = ["ls-files", "--stage", "-z"].into_iter().chain(sparse).collect();
        let listed = self.run(&args, b"")?;
        Ok(entries(&listed).map(|([_, object, _], path)| (path.into(), object.into())).collect())
    }

    /// Adds the rules that git applies from outside the workspace.
    pub(super) fn add_outer_rules(&self, rules: &mut IgnoreRules) {
        rules.add(Path::new(""), &read(&self.shared, "info/exclude").unwrap_or_default());
        for folder in rules.prefix.clone().ancestors().skip(1) {
            rules.add(folder, &read(&self.top.join(folder), ".gitignore").unwrap_or_default());
        }
    }
}

/// The lines of `ls-files --stage -z` or `ls-tree -z`: three words and a path.
fn entries(listed: &[u8]) -> impl Iterator<Item = ([&str; 3], &Path)> {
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
