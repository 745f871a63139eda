//! A verdict in the forms that GitHub and GitLab show on a pull request.

use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::run::RunResult;
use donegate_core::text::{inert, one_line};
use donegate_core::verdict::{Finding, Level, code_block};
use donegate_runtime::runs::Runs;
use serde_json::{Value, json};

use super::places::{self, Hunk, Place};
use crate::exit::{Failure, Result};

/// A larger file is not compared line by line.
const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// Write the verdict as Markdown, beginning with what was proved
    #[arg(long, value_name = "FILE", conflicts_with = "history")]
    summary: Option<PathBuf>,
    /// Write each finding as a GitHub Actions annotation on its line
    #[arg(long, value_name = "FILE", conflicts_with = "history")]
    github_annotations: Option<PathBuf>,
    /// Write the findings as a GitLab Code Quality report
    #[arg(long, value_name = "FILE", conflicts_with = "history")]
    gitlab_report: Option<PathBuf>,
}

impl ReportArgs {
    pub(super) async fn write(&self, result: &RunResult, runs: &Runs) -> Result<()> {
        if let Some(file) = &self.summary {
            write(file, &summary(result))?;
        }
        if self.github_annotations.is_none() && self.gitlab_report.is_none() {
            return Ok(());
        }
        let findings = Vec::from_iter(result.final_verification.iter().flat_map(|it| &it.findings));
        let hunks = if findings.is_empty() { Vec::new() } else { hunks_of(result, runs).await? };
        // Findings name paths from the project's folder, and forges from the repository's top.
        let top = result.repo.ancestors().find(|it| it.join(".git").exists());
        let prefix =
            top.and_then(|top| result.repo.strip_prefix(top).ok()).unwrap_or(Path::new(""));
        let placed = Vec::from_iter(findings.into_iter().map(|finding| {
            let place = places::place(&finding.message, &hunks);
            let from_top = |it: Place| Place {
                path: prefix.join(&it.path).display().to_string(),
                line: it.line,
            };
            (finding, place.map(from_top))
        }));
        if let Some(file) = &self.github_annotations {
            let lines = placed.iter().map(|(finding, place)| annotation(finding, place.as_ref()));
            write(file, &String::from_iter(lines))?;
        }
        if let Some(file) = &self.gitlab_report {
            let issues = placed.iter().map(|(finding, place)| issue(finding, place.as_ref()));
            write(file, &format!("{:#}\n", Value::from_iter(issues)))?;
        }
        Ok(())
    }
}

fn write(file: &Path, text: &str) -> Result<()> {
    fs::write(file, text).map_err(|error| {
        Failure::could_not_run(format!("cannot write {}: {error}", file.display()))
    })
}

async fn hunks_of(result: &RunResult, runs: &Runs) -> Result<Vec<Hunk>> {
    let (base, changes) = runs.files(&runs.store.state(&result.run_id).await?)?;
    let text = |content: Option<Vec<u8>>| {
        let content = content.filter(|it| it.len() <= MAX_FILE_BYTES && !it.contains(&0));
        String::from_utf8_lossy(&content.unwrap_or_default()).into_owned()
    };
    let mut hunks = Vec::new();
    for (path, _) in changes.changes() {
        let (before, after) = (text(base.read(path)?), text(base.read_in(&changes, path)?));
        hunks.extend(places::hunks(&path.to_string_lossy(), &before, &after));
    }
    Ok(hunks)
}

fn summary(result: &RunResult) -> String {
    match &result.final_verification {
        Some(verification) if verification.proof.is_some() => verification.markdown(),
        Some(verification) => {
            verification.markdown().replacen("\n\n", "\n\n- Nothing was proved.\n", 1)
        }
        None => {
            let cause = code_block(result.stop_message.as_deref().unwrap_or_default());
            format!("## Could not be verified\n\n{cause}")
        }
    }
}

/// One workflow command. Nothing in a finding can end it, or begin another.
fn annotation(finding: &Finding, place: Option<&Place>) -> String {
    let data = |text: &str| inert(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let level = if finding.level == Level::Fail { "error" } else { "warning" };
    let at = place.map(|it| format!("file={},line={},", property(&it.path), it.line));
    let (at, title) = (at.unwrap_or_default(), property(&format!("donegate: {}", finding.kind)));
    format!("::{level} {at}title={title}::{}\n", data(&finding.message))
}

fn issue(finding: &Finding, place: Option<&Place>) -> Value {
    let (path, line) = place.map_or((".", 1), |it| (it.path.as_str(), it.line));
    json!({
        "description": one_line(&finding.message, 1000),
        "check_name": format!("donegate/{}", finding.kind),
        "fingerprint": Digest::of(format!("{path}\n{}", finding.message)).to_string(),
        "severity": if finding.level == Level::Fail { "blocker" } else { "minor" },
        "location": {"path": path, "lines": {"begin": line}},
    })
}

#[test]
fn text_from_a_change_stays_inside_its_annotation() {
    let kind = donegate_core::verdict::FindingKind::RuleFile;
    let place = Place { path: "a,line=9::b\n.md".into(), line: 2 };
    assert_eq!(
        annotation(&Finding::item(kind, "100%\r\n::error::forged"), Some(&place)),
        "::warning file=a%2Cline=9%3A%3Ab%0A.md,line=2,title=donegate%3A rule_file::\
         100%25\\r%0A::error::forged\n"
    );
}
