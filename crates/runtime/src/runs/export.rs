//! A run's evidence, as a folder that stands on its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_core::run::{Recheck, RunResult, State};
use donegate_core::verdict::code_block;
use donegate_verify::Verifier;
use donegate_workspace::{CheckoutError, StorageError};
use serde_json::{Value, json};

use super::{Result, Runs};
use crate::execution::patch_of;

impl Runs {
    /// Writes the evidence to `folder`, and returns the names of the files.
    pub async fn export(&self, id: &str, folder: &Path) -> Result<Vec<String>> {
        let files = self.evidence(id).await?;
        write_evidence(folder, &files)?;
        Ok(files.into_keys().collect())
    }

    pub async fn evidence(&self, id: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let state = self.store.state(id).await?;
        let result = state.result();
        let (base, changes) = self.files(&state)?;
        let patch = patch_of(&base, &changes)?;
        let pretty = |value: Value| format!("{value:#}\n").into_bytes();
        let settings = pretty(json!(state.settings));
        let hashes = json!({
            "base": state.files.base,
            "tree": state.tree(),
            "judged_tree": state.judged_tree(),
            "settings": Digest::of(&settings),
            "patch": Digest::of(&patch),
        });
        let mut files = BTreeMap::from([
            ("summary.md".to_owned(), summary(&state, &result, &hashes).into_bytes()),
            ("result.json".to_owned(), pretty(json!(result))),
            ("hashes.json".to_owned(), pretty(hashes)),
            ("settings.json".to_owned(), settings),
            ("change.patch".to_owned(), patch),
        ]);
        if let Some(verification) = state.verification() {
            for (name, report) in Verifier::reports(base.blobs(), verification)? {
                files.insert(format!("reports/{name}"), report.into_bytes());
            }
        }
        Ok(files)
    }
}

fn summary(state: &State, result: &RunResult, hashes: &Value) -> String {
    let mut parts = vec![format!("# Run {}: {}", result.run_id, result.status)];
    let mut section = |title: &str, text: String| {
        parts.extend((!text.is_empty()).then(|| format!("## {title}\n\n{}", code_block(&text))));
    };
    section("Goal", result.goal.clone());
    section("The agent's summary, unverified", result.summary.clone().unwrap_or_default());
    let accepted =
        result.acceptance.as_ref().map(|it| format!("By {}, on tree {}", it.by, it.tree));
    section("Accepted", accepted.unwrap_or_default());
    section(
        "Rechecked",
        result.recheck.iter().flat_map(Recheck::account).collect::<Vec<_>>().join("\n"),
    );
    section("Changed files", result.changed_files.join("\n"));
    section("Left to do", result.remaining.join("\n"));
    section("Review", result.review.as_ref().map(ToString::to_string).unwrap_or_default());
    section("SHA-256", format!("{hashes:#}"));
    let verdict = match state.verification() {
        None => "There is no verdict.".into(),
        Some(it) if state.judged_tree() == state.tree() => it.markdown(),
        Some(it) => format!("**The files have changed since this verdict.**\n\n{}", it.markdown()),
    };
    parts.insert(1, verdict);
    parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n"
}

pub fn write_evidence(
    folder: &Path,
    files: &BTreeMap<String, Vec<u8>>,
) -> Result<(), CheckoutError> {
    if fs::read_dir(folder).is_ok_and(|mut names| names.next().is_some()) {
        return Err(CheckoutError::NotEmpty(folder.into()));
    }
    files.iter().try_for_each(|(name, content)| {
        let path = folder.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, content));
        written.map_err(|source| StorageError::io("write", &path, source).into())
    })
}
