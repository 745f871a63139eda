//! Writing a repository's first settings file.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;

use super::detect::{Detected, detect_test_command};
use super::error::{ErrorKind, Place, Result};
use super::repo::{self, REPO_FILE};
use super::{Sources, trust};

#[derive(Debug, serde::Serialize)]
pub struct Initialised {
    pub file: PathBuf,
    /// `None` when no test command was given or found, and the file leaves it to the user.
    pub test: Option<Detected>,
}

/// Writes and trusts a short settings file, with the given test command or the detected one.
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
    let given = test_command
        .map(|command| Detected { command: command.into(), evidence: "--verify".into() });
    let test = given.or_else(|| detect_test_command(&repo));
    let content = template(test.as_ref());
    create(&repo, &file, &content).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => exists(),
        _ => place.error(
            ErrorKind::Unwritable,
            format!("cannot be written: {error}. Check the folder's permissions and free space"),
        ),
    })?;
    trust::record(&sources.home, &file, Digest::of(&content), None)?;
    Ok(Initialised { file, test })
}

fn create(repo: &Path, file: &Path, content: &str) -> io::Result<()> {
    let mut draft =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(repo)?;
    draft.write_all(content.as_bytes())?;
    draft.persist_noclobber(file).map(drop).map_err(|error| error.error)
}

fn template(test: Option<&Detected>) -> String {
    let command = match test {
        Some(test) => format!("command = {}", toml::Value::from(test.command.as_str())),
        None => r#"# command = "./run-tests""#.into(),
    };
    format!(
        r#"# donegate's settings for this repository.

[verify]
# Work is accepted only when this passes, in a sandbox with no network.
{command}

[agent]
# model = "NAME"

[budget]
# attempts = 3
# time = "2h"
"#
    )
}
