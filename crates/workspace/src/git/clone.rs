//! Clones a repository into the state folder.
//!
//! ```text
//! clones/KEY/mirror  all that has been fetched from one address
//! clones/KEY/COMMIT  one commit's files, and no history but its own
//! ```

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use donegate_core::digest::Digest;
use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_host::environment::Environment;
use donegate_host::process::Process;
use donegate_host::secrets::Secrets;
use donegate_store::blobs::block_in_place;

use super::{FOREIGN_GIT_VARIABLES, GitAddress, Result, git_program};
use crate::disk::{self, Lock, Scratch, remove};
use crate::error::{GitError, IoContext, StorageError};

const FETCH_LIMIT: Duration = Duration::from_mins(10);
/// How long gc keeps a clone after its last use.
const LIFE: Duration = Duration::from_hours(24);
/// A redirect would lead away from the address that was allowed.
const OVERRIDES: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "http.followRedirects=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

pub struct Checkout {
    pub folder: PathBuf,
    pub commit: String,
}

/// Whether git can read `text` only as a branch, a tag or a commit.
fn is_revision(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with(['-', '+'])
        && text.chars().all(|c| c.is_alphanumeric() || "/._-+@#".contains(c))
}

pub(crate) fn place(home: &Path, address: &GitAddress) -> PathBuf {
    home.join("clones").join(&Digest::of(address.to_string()).to_string()[..32])
}

/// Fetches from the server, unless `revision` is a commit that was fetched before. It blocks.
pub fn checkout(
    home: &Path,
    env: &Environment,
    address: &GitAddress,
    revision: Option<&str>,
) -> Result<Checkout> {
    let place = place(home, address);
    let cloning = Cloning { env, address, place, revision: revision.unwrap_or("HEAD") };
    // The caller may be inside a Tokio runtime, where a second one cannot be started.
    block_in_place(|| std::thread::scope(|scope| scope.spawn(|| cloning.checkout()).join()))
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Cloning<'a> {
    env: &'a Environment,
    address: &'a GitAddress,
    place: PathBuf,
    revision: &'a str,
}

impl Cloning<'_> {
    fn checkout(&self) -> Result<Checkout> {
        if !is_revision(self.revision) {
            return Err(self.failed("that is no branch, tag or commit"));
        }
        let is_commit =
            self.revision.len() == 40 && self.revision.bytes().all(|it| it.is_ascii_hexdigit());
        if let Some(known) = is_commit.then(|| self.existing(self.revision)).flatten() {
            return Ok(known);
        }
        let _lock = Lock::exclusive(&self.place.join("lock"))?;
        let (mirror, address) = (self.place.join("mirror"), self.address.to_string());
        let commit = self.fetch(&mirror, &address)?;
        if let Some(known) = self.existing(&commit) {
            return Ok(known);
        }
        let draft = Scratch::within(&self.place)?;
        let git = |args: &[&str]| self.git(draft.path(), false, args);
        git(&["init", "-q", "--template="])?;
        // The mirror may have later commits, and with them the answer to the task.
        git(&["fetch", "-q", "--no-tags", "--update-shallow", "--", "../mirror", &commit])?;
        git(&["checkout", "-q", "--detach", &commit])?;
        git(&["config", "remote.origin.url", &address])?;
        disk::sync_disk(draft.path())?;
        let folder = self.place.join(&commit);
        fs::rename(draft.path(), &folder).doing("publish", draft.path())?;
        Ok(Checkout { folder, commit })
    }

    fn existing(&self, commit: &str) -> Option<Checkout> {
        let folder = self.place.join(commit);
        mark_used(&folder).then(|| Checkout { folder, commit: commit.into() })
    }

    /// Returns the id of the fetched commit.
    fn fetch(&self, mirror: &Path, address: &str) -> Result<String> {
        if !mark_used(mirror) {
            let draft = Scratch::within(&self.place)?;
            self.git(draft.path(), false, &["init", "-q", "--bare", "--template="])?;
            fs::rename(draft.path(), mirror).doing("publish", draft.path())?;
        }
        // A ref keeps the commit's history from being sent again.
        let name = format!("refs/fetched/{}", Digest::of(self.revision).short());
        // A lock file left by a killed fetch would stop all later fetches.
        remove::all(&mirror.join(format!("{name}.lock")))?;
        let wanted = format!("+{}:{name}", self.revision);
        let only_this = ["-q", "--no-tags", "--update-shallow", "--recurse-submodules=no"];
        let fetch = [&["--git-dir=.", "fetch"][..], &only_this, &["--", address, &wanted]].concat();
        self.git(mirror, true, &fetch)?;
        let commit = format!("{name}^{{commit}}");
        self.git(mirror, false, &["--git-dir=.", "rev-parse", "--verify", "-q", &commit])
    }

    /// Only the call that `reaches_out` gets the user's git settings, for the credentials. In the
    /// others, the repository's attributes could make git run one of the user's filters.
    fn git(&self, folder: &Path, reaches_out: bool, args: &[&str]) -> Result<String> {
        let path = self.env.get(OsStr::new("PATH"));
        let program = git_program(path.map(AsRef::as_ref), &self.place);
        let program = program.ok_or_else(|| self.failed("git is not on PATH"))?;
        let mut env = self.env.clone();
        env.retain(|name, _| match reaches_out {
            true => FOREIGN_GIT_VARIABLES.iter().all(|foreign| name != foreign),
            false => name == "PATH",
        });
        let overrides = OVERRIDES.iter().flat_map(|setting| ["-c", setting]);
        let words = overrides.chain(args.iter().copied()).map(String::from);
        let line = [program.to_string_lossy().into_owned()].into_iter().chain(words).collect();
        let process = Process::new(CommandLine::Argv(line), folder, &env, FETCH_LIMIT)
            .env("GIT_TERMINAL_PROMPT", "0");
        let protocols = format!("https:ssh:{}", self.address.scheme());
        let process = match reaches_out {
            true => process.env("GIT_ALLOW_PROTOCOL", protocols),
            false => process.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ALLOW_PROTOCOL", "file"),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let ended = runtime.doing("run git in", folder)?.block_on(process.run());
        let account = ended.account("git");
        if ended.succeeded() { Ok(account) } else { Err(self.failed(&account)) }
    }

    fn failed(&self, cause: &str) -> GitError {
        let cause = clip(&Secrets::among(self.env).redact(cause), 1000);
        GitError::Fetch { address: self.address.to_string(), revision: self.revision.into(), cause }
    }
}

/// False if the folder is not there.
fn mark_used(folder: &Path) -> bool {
    File::open(folder).and_then(|open| open.set_modified(SystemTime::now())).is_ok()
}

/// The mirrors and checkouts that no run has asked for lately. Any can be fetched again.
pub(crate) fn unused(home: &Path) -> Result<Vec<PathBuf>, StorageError> {
    let is_unused = |folder: &PathBuf| {
        let age = || folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        folder.is_dir() && age() > Some(LIFE)
    };
    let mut unused = Vec::new();
    for place in disk::paths_in(&home.join("clones"))? {
        unused.extend(disk::paths_in(&place)?.into_iter().filter(is_unused));
    }
    Ok(unused)
}
