//! Writing a repository's first settings file.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_ecosystems::{detect_commands, detect_services};
use donegate_host::toolchains::LocalMachine;

use super::detect::{Detected, NamedService};
use super::error::{ErrorKind, Place, Result};
use super::repo::{self, REPO_FILE};
use super::{Sources, trust};

#[derive(Debug, serde::Serialize)]
pub struct Initialised {
    pub file: PathBuf,
    /// `None` when no test command was given or found, and the file leaves it to the user.
    pub test: Option<Detected>,
    pub services: Vec<Offer>,
}

/// A service that the project names.
#[derive(Debug, serde::Serialize)]
pub struct Offer {
    #[serde(flatten)]
    pub service: NamedService,
    /// Why the file has it only as a comment, if it does.
    pub left_off: Option<&'static str>,
}

/// Writes and trusts a short settings file, with the given test command or the detected one.
/// The set-up and the build are the detected ones in either case.
pub fn init(sources: &Sources, test_command: Option<&str>) -> Result<Initialised> {
    let repo = super::locate(sources)?;
    if repo.starts_with(sources.home.join("clones")) {
        let message = "a repository that is named by its address cannot be written to. Clone it, and run `donegate init` there";
        return Err(Place::Nowhere.error(ErrorKind::Invalid, message));
    }
    let file = repo.join(REPO_FILE);
    let place = Place::file(&file);
    let advice = "exists already, and was left as it is. Edit it, or remove it first";
    let exists = || place.error(ErrorKind::Invalid, advice);
    if repo::read_file(&repo)?.is_some() {
        return Err(exists());
    }
    let machine = LocalMachine(&sources.env);
    let mut test = detect_commands(&machine, &repo);
    if let Some(command) = test_command {
        let found = test.unwrap_or_default();
        test = Some(Detected { command: command.into(), evidence: "--verify".into(), ..found });
    }
    let services = offers(detect_services(&machine, &repo));
    let content = template(test.as_ref(), &services);
    create(&repo, &file, &content).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => exists(),
        _ => place.error(
            ErrorKind::Unwritable,
            format!("cannot be written: {error}. Check the folder's permissions and free space"),
        ),
    })?;
    trust::record(&sources.home, &file, Digest::of(&content), None)?;
    Ok(Initialised { file, test, services })
}

fn create(repo: &Path, file: &Path, content: &str) -> io::Result<()> {
    let mut draft =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(repo)?;
    draft.write_all(content.as_bytes())?;
    draft.persist_noclobber(file).map(drop).map_err(|error| error.error)
}

/// A service that cannot start would stop every run.
fn offers(named: Vec<NamedService>) -> Vec<Offer> {
    let database = named.iter().find(|it| it.is_sql && it.is_installed).map(|it| it.preset);
    let offers = named.into_iter().map(|service| {
        let left_off = if !service.is_installed {
            Some("its server is not installed")
        } else if service.is_sql && database != Some(service.preset) {
            Some("another database is in use")
        } else {
            None
        };
        Offer { service, left_off }
    });
    offers.collect()
}

fn template(test: Option<&Detected>, services: &[Offer]) -> String {
    let verify = test.map_or_else(|| "# command = \"./run-tests\"\n".into(), commands);
    let services = Vec::from_iter(services.iter().map(service)).concat();
    let policy = test.map(registries).unwrap_or_default();
    format!(
        r#"# donegate's settings for this repository. After an edit, run `donegate trust`.

[verify]
# Work is accepted only when this passes, in a sandbox with no network.
{verify}{services}{policy}
[agent]
# model = "NAME"

[budget]
# attempts = 3
# time = "2h"
"#
    )
}

fn commands(found: &Detected) -> String {
    let line = |key: &str, value: &str| format!("{key} = {}\n", toml::Value::from(value));
    let mut text = line("command", &found.command);
    if let Some(setup) = &found.setup {
        text.push_str("# Installs the dependencies, and runs again when a manifest changes.\n");
        text.push_str(&line("setup", setup));
    }
    if !found.setup_network.is_empty() {
        let hosts = toml::Value::from(found.setup_network.clone());
        text.push_str(&format!("setup_network = {hosts}\n"));
    }
    if let Some(build) = &found.build {
        text.push_str("# Runs before the tests, on every tree.\n");
        text.push_str(&line("build", build));
    }
    text
}

/// Only groups, since a host such as GitHub's also takes uploads from anyone.
fn registries(found: &Detected) -> String {
    let groups =
        Vec::from_iter(found.setup_network.iter().copied().filter(|it| it.starts_with('@')));
    if groups.is_empty() {
        return String::new();
    }
    format!(
        "\n[policy]\n# Lets the agent add a package.\nnetwork = {}\n",
        toml::Value::from(groups)
    )
}

fn service(offer: &Offer) -> String {
    let NamedService { preset, user, database, .. } = &offer.service;
    let mut lines = vec![format!("[services.{preset}]"), format!("preset = \"{preset}\"")];
    for (key, value) in [("user", user), ("database", database)] {
        lines.extend(value.as_deref().map(|it| format!("{key} = {}", toml::Value::from(it))));
    }
    match offer.left_off {
        Some(why) => format!("\n# Off, since {why}.\n# {}\n", lines.join("\n# ")),
        None => format!("\n{}\n", lines.join("\n")),
    }
}
