//! Judging the work of an agent that runs on the user's own machine, each time that it stops.
//!
//! A session is no run: it has no log, and leaves nothing in the store's list.

mod folder;
mod judge;

use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use donegate_core::verdict::{Verdict, Verification};
use donegate_store::Store;
use donegate_workspace::{Glance, Watch, WorkspaceStore};
use serde::{Deserialize, Serialize};

use crate::error::{Result, RunError};
use crate::execution::blocking;
use crate::settings::{self, REPO_FILE, Sources};
pub(crate) use folder::live_records;
use folder::{Folder, PIN, PROGRESS};
use judge::Judge;

/// The sessions in one state folder, as seen from the working folder of `sources`.
pub struct Sessions {
    sources: Sources,
    workspaces: WorkspaceStore,
    /// Pins copies against `gc` until this is dropped.
    owner: String,
}

/// What to do about an agent that wants to stop. Only `SentBack` keeps it working.
pub enum Outcome {
    /// Nothing has changed, or the person knows this verdict already.
    Quiet,
    SentBack {
        verification: Box<Verification>,
        attempt: u32,
        attempts: u32,
    },
    /// A pass, a matter for review, a failure with no attempt left, or tests that could not run.
    Judged(Box<Verification>),
    /// The tree is one that was let go with a failure.
    StillFails,
    /// The tree is one whose tests could not run.
    StillNotJudged,
    /// The session could not be pinned, for this reason.
    Off(String),
    /// Its start in this project was not seen, so it has been pinned only now. Holds what
    /// [`Sessions::take_baseline`] needs.
    PinnedLate(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Pin {
    repo: PathBuf,
    /// A session that starts without usable settings stays off, or its agent could choose them.
    gate: Result<Gate, String>,
}

#[derive(Serialize, Deserialize)]
struct Gate {
    base: Digest,
    settings: Settings,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The tree of the last stop, unless nothing had changed.
    tree: Option<Digest>,
    /// How many stops in a row were refused. The agent's own flag for that is not reliable: Gemini
    /// CLI clears it at each tool call.
    sent_back: u32,
    /// The last stop was let through with a failure.
    gave_up: bool,
    said_off: bool,
}

impl Sessions {
    pub fn new(sources: Sources, workspaces: WorkspaceStore) -> Self {
        Self { sources, workspaces, owner: Store::new_id() }
    }

    /// Pins the base and the settings, unless the session has them already, as when it is resumed
    /// or compacted. For a new base, returns what [`Sessions::take_baseline`] needs.
    pub async fn start(&self, session: &str) -> Result<Option<PathBuf>> {
        folder::remove_expired(&self.sources.home);
        let here = settings::locate(&self.sources)?;
        if let Some((folder, _)) = holding(&self.pins(session)?, &here) {
            folder.mark_used();
            return Ok(None);
        }
        let (folder, pin) = self.pin(session, here).await?;
        Ok(pin.gate.is_ok().then_some(folder.0))
    }

    /// Does now what the first verdict would otherwise have to wait for.
    pub async fn take_baseline(&self, folder: PathBuf) -> Result<()> {
        let folder = Folder(folder);
        if let Some(Pin { gate: Ok(gate), .. }) = folder.read(PIN)? {
            Judge::new(self, &folder, &gate)?.baseline().await?;
        }
        Ok(())
    }

    /// `is_continued` says that a hook, and not the person, last set the agent going.
    pub async fn stop(&self, session: &str, is_continued: bool) -> Result<Outcome> {
        let (here, pins) = (settings::locate(&self.sources)?, self.pins(session)?);
        if let Some((folder, pin)) = holding(&pins, &here) {
            return self.stop_in(folder, pin, is_continued).await;
        }
        // The agent has left its project, which must not spare it the verdict.
        if let Some((folder, pin)) = pins.first() {
            let outcome = self.stop_in(folder, pin, is_continued).await?;
            let is_news = matches!(outcome, Outcome::SentBack { .. } | Outcome::Judged(_));
            if is_news || !here.join(REPO_FILE).exists() {
                return Ok(outcome);
            }
        }
        let (folder, pin) = self.pin(session, here).await?;
        match pin.gate.is_ok() {
            true => Ok(Outcome::PinnedLate(folder.0)),
            false => self.stop_in(&folder, &pin, is_continued).await,
        }
    }

    /// The verdict of the last stop at which a session had changed this project.
    pub fn last_verdict(&self) -> Result<Option<Verification>> {
        let here = settings::locate(&self.sources)?;
        for folder in Folder::all(&self.sources.home, None) {
            // Another session's damaged record must not hide this one's verdict.
            if let Ok(Some(Pin { repo, .. })) = folder.read(PIN)
                && repo == here
                && let Some(Progress { tree: Some(tree), .. }) = folder.read(PROGRESS)?
            {
                return folder.read(&tree.to_string());
            }
        }
        Ok(None)
    }

    fn pins(&self, session: &str) -> Result<Vec<(Folder, Pin)>> {
        let mut pins = Vec::new();
        for folder in Folder::all(&self.sources.home, Some(session)) {
            if let Some(pin) = folder.read::<Pin>(PIN)? {
                pins.push((folder, pin));
            }
        }
        Ok(pins)
    }

    async fn pin(&self, session: &str, repo: PathBuf) -> Result<(Folder, Pin)> {
        let folder = Folder::create(&self.sources.home, session, &repo)?;
        // A hook that is installed twice gets each event twice, at the same time.
        let _pinning = folder.lock(PIN).await?;
        if let Some(pin) = folder.read::<Pin>(PIN)? {
            return Ok((folder, pin));
        }
        let gate = self.capture(&folder).await.map_err(|error| error.to_string());
        let pin = Pin { repo, gate };
        folder.write(PIN, &pin)?;
        Ok((folder, pin))
    }

    async fn capture(&self, folder: &Folder) -> Result<Gate> {
        let settings = settings::load(&self.sources)?;
        if settings::require_test_command(&settings).is_err() {
            // That error's own advice is a flag, which the hook does not take.
            return Err(RunError::WrongCall("there is no test command (`verify.command`).".into()));
        }
        settings::require_folders(&settings, &self.sources.env)?;
        let (watch, workspaces) = (Watch(folder.0.clone()), self.workspaces.clone());
        let (owner, used) = (self.owner.clone(), settings.clone());
        let base = blocking(move || watch.begin(&workspaces, &owner, &used)).await??;
        Ok(Gate { base: base.id(), settings })
    }

    async fn stop_in(&self, folder: &Folder, pin: &Pin, is_continued: bool) -> Result<Outcome> {
        let _stopping = folder.lock(PROGRESS).await?;
        folder.mark_used();
        let before: Progress = folder.read(PROGRESS)?.unwrap_or_default();
        let (outcome, after) = match &pin.gate {
            // A hook that is installed for the user also sees folders that were never set up.
            Err(_) if before.said_off && !pin.repo.join(REPO_FILE).exists() => {
                (Outcome::Quiet, before)
            }
            Err(why) => (Outcome::Off(why.clone()), Progress { said_off: true, ..before }),
            Ok(gate) => match self.judge(folder, gate).await? {
                Some((tree, verdict)) => {
                    // Only the person gives an agent new attempts. If another hook could, or a
                    // second copy of this one, the two would keep it going for ever.
                    let is_spent = before.gave_up && is_continued;
                    let attempts = if is_spent { 0 } else { gate.settings.budget.attempts };
                    before.after(tree, verdict, attempts)
                }
                None => (Outcome::Quiet, Progress::default()),
            },
        };
        // Before the answer, so that an agent is never sent back without it being counted.
        if after != before {
            folder.write(PROGRESS, &after)?;
        }
        Ok(outcome)
    }

    /// The project's tree and the verdict on it, unless nothing has changed.
    async fn judge(&self, folder: &Folder, gate: &Gate) -> Result<Option<(Digest, Verification)>> {
        let known = |tree: Digest| folder.read::<Verification>(&tree.to_string());
        let watch = Watch(folder.0.clone());
        let glance = watch.glance(&gate.settings.repo);
        if glance == Glance::Unchanged {
            return Ok(None);
        } else if let Glance::Tree(tree) = glance
            && let Some(verdict) = known(tree)?
        {
            return Ok(Some((tree, verdict)));
        }
        let (workspaces, owner) = (self.workspaces.clone(), self.owner.clone());
        let base = workspaces.open(gate.base)?;
        let Some(tree) = blocking(move || watch.look(&workspaces, &owner, &base)).await?? else {
            return Ok(None);
        };
        if let Some(verdict) = known(tree)? {
            return Ok(Some((tree, verdict)));
        }
        let verdict = Judge::new(self, folder, gate)?.verdict(tree).await?;
        folder.write(&tree.to_string(), &verdict)?;
        Ok(Some((tree, verdict)))
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        // `gc` frees whatever this leaves.
        let _ = self.workspaces.release(&self.owner);
    }
}

impl Progress {
    fn after(self, tree: Digest, verification: Verification, attempts: u32) -> (Outcome, Self) {
        let was_let_go = self.tree == Some(tree) && self.sent_back == 0;
        let (fails, attempt) = (verification.verdict == Verdict::Fail, self.sent_back + 1);
        let could_not_run = verification.verdict == Verdict::CouldNotRun;
        let verification = Box::new(verification);
        let (outcome, sent_back) = match (was_let_go, fails) {
            (true, false) if could_not_run => (Outcome::StillNotJudged, 0),
            (true, true) => (Outcome::StillFails, 0),
            (true, false) => (Outcome::Quiet, 0),
            (false, true) if attempt < attempts => {
                (Outcome::SentBack { verification, attempt, attempts }, attempt)
            }
            (false, _) => (Outcome::Judged(verification), 0),
        };
        let gave_up = fails && sent_back == 0;
        (outcome, Self { tree: Some(tree), sent_back, gave_up, ..self })
    }
}

/// The pin of the project `here`, or of one that it is a package of. A worktree inside a project is
/// a project of its own.
fn holding<'a>(pins: &'a [(Folder, Pin)], here: &Path) -> Option<&'a (Folder, Pin)> {
    for folder in here.ancestors() {
        let found = pins.iter().find(|(_, pin)| pin.repo == folder);
        if found.is_some() || folder.join(".git").exists() {
            return found;
        }
    }
    None
}
