//! The user's own git, on the user's own repository.
//!
//! It keeps their identity, remotes and credentials, and runs no hook. New objects go to a scratch
//! folder, so the repository is only read until a branch is written.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_host::environment::Environment;
use donegate_host::process::{CommitLock, Ended, Ending, Process};
use donegate_host::secrets::Secrets;
use donegate_workspace::{FOREIGN_GIT_VARIABLES, git_program, remove};

use super::error::{DeliveryError, Result};
use crate::execution::RunConfig;

const OVERRIDES: [&str; 12] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "index.sparse=false",
    "i18n.commitEncoding=UTF-8",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.writeCommitGraph=false",
    "user.useConfigOnly=true",
];

pub(super) struct Git {
    program: PathBuf,
    env: Environment,
    timeout: Duration,
    pub(super) secrets: Secrets,
    /// The top of the working tree.
    top: PathBuf,
    git_folder: PathBuf,
    /// Where the run's folder lies below the top.
    pub(super) prefix: PathBuf,
    scratch: PathBuf,
}

pub(super) struct GitCommand<'a> {
    git: &'a Git,
    name: String,
    process: Process<'a>,
}

impl Git {
    /// `name` names the scratch folder, so that a later step clears what a crash has left.
    pub(super) async fn open(config: &RunConfig, name: &str) -> Result<Self> {
        let settings = &config.settings;
        let path = config.env.get(OsStr::new("PATH")).map(AsRef::as_ref);
        let mut env = config.env.clone();
        env.retain(|name, _| FOREIGN_GIT_VARIABLES.iter().all(|foreign| name != foreign));
        env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        env.insert("GIT_NO_REPLACE_OBJECTS".into(), "1".into());
        let top = config.workspaces.folder_of(settings)?;
        let mut git = Self {
            program: git_program(path, &top).ok_or(DeliveryError::NoGit)?,
            env,
            timeout: settings.deliver.timeout,
            secrets: config.secrets.clone(),
            top,
            git_folder: PathBuf::new(),
            prefix: PathBuf::new(),
            scratch: config.home.join("actions").join(name),
        };
        remove::all(&git.scratch)?;
        fs::create_dir_all(git.scratch.join("objects/info"))?;
        let folders = ["--show-toplevel", "--git-dir", "--git-path", "objects", "--show-prefix"];
        let ask = [&["rev-parse", "--path-format=absolute"][..], &folders].concat();
        let missing = |cause| DeliveryError::NoRepository { path: settings.repo.clone(), cause };
        let places = git.in_repository(&ask).bytes().await.map_err(|error| match error {
            DeliveryError::Git { account, .. } => missing(account),
            other => other,
        })?;
        let places: Vec<PathBuf> = places.lines().map(path_of).collect();
        let Ok([top, git_folder, objects, prefix]) = <[PathBuf; 4]>::try_from(places) else {
            return Err(missing("Delivery needs git 2.31 or later.".into()));
        };
        fs::write(git.scratch.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        (git.top, git.git_folder, git.prefix) = (top, git_folder, prefix);
        Ok(git)
    }

    /// Sees only the repository's own objects, and writes there.
    pub(super) fn in_repository(&self, args: &[&str]) -> GitCommand<'_> {
        let overrides = OVERRIDES.iter().flat_map(|setting| ["-c", setting]);
        let mut words = vec![self.program.to_string_lossy().into_owned()];
        words.extend(overrides.map(String::from).chain(args.iter().map(|&arg| arg.into())));
        let line = CommandLine::Argv(words);
        let name = format!("`git {}`", args.first().unwrap_or(&""));
        GitCommand {
            git: self,
            name,
            process: Process::new(line, &self.top, &self.env, self.timeout),
        }
    }

    pub(super) fn call(&self, args: &[&str]) -> GitCommand<'_> {
        self.in_repository(args).env("GIT_OBJECT_DIRECTORY", self.scratch.join("objects"))
    }

    /// Uses the scratch index and working tree, and leaves the user's alone.
    pub(super) fn in_scratch(&self, args: &[&str]) -> GitCommand<'_> {
        let call = self.call(args).env("GIT_DIR", &self.git_folder);
        let call = call
            .env("GIT_INDEX_FILE", self.scratch.join("index"))
            .env("GIT_WORK_TREE", self.work());
        GitCommand { process: call.process.folder(self.work()), ..call }
    }

    pub(super) fn work(&self) -> PathBuf {
        self.scratch.join("work")
    }

    /// The commit that `name` stands for, if this repository has it.
    pub(super) async fn commit_named(&self, name: &str) -> Result<Option<String>> {
        let name = format!("{name}^{{commit}}");
        self.call(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).found().await
    }

    /// Also false if the repository does not have `ancestor`.
    pub(super) async fn descends(&self, commit: &str, ancestor: &str) -> Result<bool> {
        let ask = ["merge-base", "--is-ancestor", ancestor, commit];
        Ok(self.commit_named(ancestor).await?.is_some() && self.call(&ask).found().await?.is_some())
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        let _ = remove::all(&self.scratch);
    }
}

impl<'a> GitCommand<'a> {
    pub(super) fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { process: self.process.env(name, value), ..self }
    }

    pub(super) fn input(self, input: &'a [u8]) -> Self {
        Self { process: self.process.input(input), ..self }
    }

    /// Runs a command that writes a ref. If it fails, the error holds all that it printed.
    pub(super) async fn commit(self, lock: Option<&'a CommitLock>) -> Result<()> {
        let (git, name) = (self.git, self.name);
        let ended = self.process.holding(lock).run().await;
        if ended.succeeded() { Ok(()) } else { Err(failure(git, &name, &ended)) }
    }

    pub(super) async fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.output(false).await?.unwrap_or_default())
    }

    pub(super) async fn text(self) -> Result<String> {
        Ok(self.bytes().await?.trim_end().to_str_lossy().into())
    }

    /// For a command that answers "no" with exit status 1.
    pub(super) async fn found(self) -> Result<Option<String>> {
        Ok(self.output(true).await?.map(|found| found.trim_end().to_str_lossy().into()))
    }

    pub(super) async fn output(self, one_means_no: bool) -> Result<Option<Vec<u8>>> {
        let mut file = tempfile::tempfile_in(&self.git.scratch)?;
        let ended = self.process.stdout(file.try_clone()?).run().await;
        match ended.ending {
            Ending::Exited(0) => {}
            Ending::Exited(1) if one_means_no => return Ok(None),
            _ => return Err(failure(self.git, &self.name, &ended)),
        }
        let mut output = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut output)?;
        Ok(Some(output))
    }
}

fn failure(git: &Git, name: &str, ended: &Ended) -> DeliveryError {
    let cut_off = matches!(ended.ending, Ending::TimedOut(_) | Ending::Signalled(_));
    DeliveryError::Git { account: clip(&git.secrets.redact(&ended.account(name)), 2000), cut_off }
}

pub(super) fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The fields of an output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let fields = output.split_inclusive(|byte| *byte == 0);
    fields.map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

pub(super) fn nul_separated(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|it| [it.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}
