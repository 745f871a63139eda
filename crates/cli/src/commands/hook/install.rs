//! Puts the hook into an agent's settings, and takes it out again.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_runtime::settings::{self, Sources};
use serde_json::json;

use super::agent::Agent;
use super::entries;
use crate::arguments::RepoArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

const PLUGIN: &str = include_str!("../../../../../packaging/plugins/opencode/donegate.js");
const PLUGIN_MARK: &str = "// Written by `donegate hook install opencode`";
const SKILL: &str =
    include_str!("../../../../../packaging/plugins/gemini/skills/donegate/SKILL.md");
const SKILL_FILE: &str = "skills/donegate/SKILL.md";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The agent whose settings to change
    agent: Agent,
    /// Use your own settings, which hold for every project, instead of this project's
    #[arg(long, conflicts_with = "repo")]
    user: bool,
    #[command(flatten)]
    repo: RepoArgs,
}

/// Where the hook goes, and how it calls donegate.
struct Place {
    agent: Agent,
    folder: PathBuf,
    file: PathBuf,
    program: String,
    command: String,
}

pub(super) fn install(args: Args, invocation: &Invocation) -> Result<Exit> {
    let (agent, for_user, sources) = (args.agent, args.user, args.repo.sources(invocation));
    let place = Place::of(agent, for_user, &sources)?;
    let old = place.read()?;
    let new = match agent {
        Agent::Opencode => {
            let line = format!("const PROGRAM = {};", json!(place.program));
            PLUGIN.replace("const PROGRAM = \"donegate\";", &line)
        }
        _ => entries::with(old.as_deref().unwrap_or_default(), agent, &place.command)
            .map_err(|why| place.refusal(&why))?,
    };
    let changed = old.as_ref() != Some(&new);
    if changed {
        replace(&place.file, &new)?;
    }
    let skill = place.folder.join(SKILL_FILE);
    if agent == Agent::Opencode && !skill.exists() {
        replace(&skill, SKILL)?;
    }
    if !for_user {
        if place.program != "donegate" {
            print::note(
                "This donegate is not on PATH, so the file names it by its path. Before you commit \
                 the file, put it on PATH and run this again.",
            );
        }
        let obstacle = match settings::load(&sources) {
            Ok(it) if settings::require_test_command(&it).is_ok() => None,
            Ok(_) => Some("there is no test command. Run `donegate init`".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        if let Some(why) = obstacle {
            print::note(format_args!("The hook can judge nothing here yet: {why}"));
        }
    }
    let done = if changed { "Added the hook to" } else { "The hook is already in" };
    let text = format!("{done} {}. {}", place.file.display(), agent.next_step());
    invocation.done(&place.document(changed), text)
}

pub(super) fn uninstall(args: Args, invocation: &Invocation) -> Result<Exit> {
    let (agent, for_user, sources) = (args.agent, args.user, args.repo.sources(invocation));
    let place = Place::of(agent, for_user, &sources)?;
    let old = place.read()?.unwrap_or_default();
    let new = match agent {
        _ if old.trim().is_empty() => old.clone(),
        Agent::Opencode => String::new(),
        _ => entries::without(&old, agent, &place.command).map_err(|why| place.refusal(&why))?,
    };
    let changed = new != old;
    let is_left_empty = new.is_empty() || (new.trim() == "{}" && !place.file.is_symlink());
    if changed && is_left_empty {
        place.remove(&place.file)?;
    } else if changed {
        replace(&place.file, &new)?;
    }
    let skill = place.folder.join(SKILL_FILE);
    if agent == Agent::Opencode && fs::read_to_string(&skill).is_ok_and(|it| it == SKILL) {
        place.remove(&skill)?;
    }
    let done = if changed { "Removed the hook from" } else { "There is no hook of donegate's in" };
    invocation.done(&place.document(changed), format!("{done} {}.", place.file.display()))
}

impl Place {
    fn of(agent: Agent, for_user: bool, sources: &Sources) -> Result<Self> {
        let folder = match for_user {
            true => agent.user_folder(&sources.env).ok_or_else(|| {
                Failure::wrong_call("there is no home folder to find your settings in. Set HOME")
            })?,
            false => agent.project_folder(&settings::locate(sources)?),
        };
        let program = program(sources)?;
        let quoted = shlex::try_quote(&program).map_err(Failure::could_not_run)?;
        let command = agent.command(&quoted);
        Ok(Self { agent, file: folder.join(agent.file()), folder, program, command })
    }

    fn read(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.file) {
            Ok(text) if self.agent == Agent::Opencode && !text.starts_with(PLUGIN_MARK) => {
                Err(self.refusal("donegate did not write it"))
            }
            Ok(text) => Ok(Some(text)),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.file.is_symlink() => {
                Ok(None)
            }
            Err(error) => Err(self.refusal(&error.to_string())),
        }
    }

    fn refusal(&self, why: &str) -> Failure {
        let file = self.file.display();
        Failure::wrong_call(format!(
            "{file} was left as it is: {why}. Mend or move it, and try again"
        ))
    }

    /// Also removes the agent's folders that this leaves empty.
    fn remove(&self, file: &Path) -> Result<()> {
        fs::remove_file(file).map_err(|error| cannot("remove", file, &error))?;
        for folder in file.ancestors().skip(1).take_while(|it| it.starts_with(&self.folder)) {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn document(&self, changed: bool) -> serde_json::Value {
        json!({"success": true, "file": self.file.to_string_lossy(), "changed": changed})
    }
}

/// The bare name if PATH leads to this very program, so that the file works for a whole team.
fn program(sources: &Sources) -> Result<String> {
    let own = std::env::current_exe().map_err(Failure::could_not_run)?;
    let path = sources.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    let found = std::env::split_paths(&path).find_map(|it| it.join("donegate").canonicalize().ok());
    match own.to_str() {
        _ if found.as_ref() == Some(&own) => Ok("donegate".into()),
        Some(own) => Ok(own.into()),
        None => Err(Failure::wrong_call("this program's path is not UTF-8. Put it on PATH")),
    }
}

/// Writes all or nothing, through a link and with the old file's mode.
fn replace(file: &Path, text: &str) -> Result<()> {
    let real = file.canonicalize().unwrap_or_else(|_| file.into());
    let folder = real.parent().unwrap_or(&real);
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let usual = Permissions::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(usual).tempfile_in(folder)?;
        if let Ok(old) = real.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(&real)?;
        Ok(())
    };
    write().map_err(|error| cannot("write", file, &error))
}

fn cannot(action: &str, file: &Path, error: &io::Error) -> Failure {
    Failure::could_not_run(format!("cannot {action} {}: {error}", file.display()))
}
