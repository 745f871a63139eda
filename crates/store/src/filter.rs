//! Which runs a list holds. The query passes over only those that surely do not match, and
//! `Filter::admits` decides the rest, so that every database gives the same answer.

use std::path::Path;
use std::time::SystemTime;

use donegate_core::run::{RunResult, Status};

use super::millis;

/// The most pieces of a search that go into a query.
const MAX_PATTERNS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    /// Only the runs that wait for a worker, or only the others.
    pub queued: Option<bool>,
    /// Repositories, or folders above them. Empty means any.
    pub repos: Vec<String>,
    /// The last parts of a repository's path or address, in any case. `.git` may be left off.
    pub repo_name: Option<String>,
    pub submitter: Option<String>,
    /// Words that the goal has, in any order and case, or the start of the run's id.
    pub goal: Option<String>,
    /// The runs started from this time on.
    pub since: Option<SystemTime>,
    /// The runs started before this time.
    pub until: Option<SystemTime>,
    pub without_evals: bool,
    /// The `next` of the page before.
    pub before: Option<String>,
    pub limit: usize,
}

impl Filter {
    pub(super) fn admits(&self, run: &RunResult) -> bool {
        let has_name = |name: &String| {
            let (repo, name) = (run.repo.to_string_lossy().to_lowercase(), name.to_lowercase());
            // In `git@host:shop`, the name follows a colon.
            let repo = repo.replace(':', "/");
            let forms = [repo.as_str(), repo.trim_end_matches(".git")];
            forms.into_iter().any(|it| Path::new(it).ends_with(&name))
        };
        let has_words = |words: &String| {
            let (goal, words) = (run.goal.to_lowercase(), words.to_lowercase());
            words.split_whitespace().all(|word| goal.contains(word))
                || (words.len() >= 6 && run.run_id.starts_with(&words))
        };
        self.status.is_none_or(|status| status == run.status)
            && !(self.without_evals && run.eval.is_some())
            && self.repo_name.as_ref().is_none_or(has_name)
            && self.goal.as_ref().is_none_or(has_words)
    }

    /// SQL, and the texts to bind to it. `None` if the cursor is not one of ours.
    pub(super) fn conditions(&self, cursor: Option<&str>) -> Option<(String, Vec<String>)> {
        let (mut conditions, mut texts) = (vec!["1 = 1".to_owned()], Vec::new());
        let mut bind = |text: String| {
            // PostgreSQL refuses a NUL, and no stored text has one.
            texts.push(text.replace('\0', "\u{fffd}"));
            format!("${}", texts.len())
        };
        if let Some(status) = self.status {
            let stored = if status == Status::Interrupted { Status::Running } else { status };
            conditions.push(format!("status = {}", bind(stored.to_string())));
        }
        if let Some(submitter) = &self.submitter {
            conditions.push(format!("submitter = {}", bind(submitter.clone())));
        }
        if let Some(cursor) = cursor {
            let (created, id) = cursor.split_once('-')?;
            let created: i64 = created.parse().ok()?;
            conditions.push(format!("(created, id) < ({created}, {})", bind(id.into())));
        }
        conditions.extend(self.queued.map(|it| format!("queued = {}", u8::from(it))));
        conditions.extend(self.since.map(|it| format!("created >= {}", millis(it))));
        conditions.extend(self.until.map(|it| format!("created < {}", millis(it))));
        for pattern in patterns(self.repo_name.as_deref()) {
            conditions.push(format!("lower(repo) LIKE {}", bind(pattern)));
        }
        // A run has a stored result only while it is at rest.
        for pattern in patterns(self.goal.as_deref()) {
            conditions.push(format!("(result IS NULL OR lower(result) LIKE {})", bind(pattern)));
        }
        if self.without_evals {
            conditions.push(r#"(result IS NULL OR result LIKE '%"eval":null%')"#.into());
        }
        let repos = self.repos.iter().map(|repo| {
            // `0` is the character after `/`.
            let repo = repo.trim_end_matches('/');
            let [it, from, to] = ["", "/", "0"].map(|end| bind(format!("{repo}{end}")));
            format!("repo = {it} OR (repo >= {from} AND repo < {to})")
        });
        let repos: Vec<String> = repos.collect();
        if !repos.is_empty() {
            conditions.push(format!("({})", repos.join(" OR ")));
        }
        Some((conditions.join(" AND "), texts))
    }
}

/// A pattern for each run of ASCII letters and digits. Only those are never escaped in JSON, mean
/// nothing to `LIKE`, and have the same lower case in every database.
fn patterns(text: Option<&str>) -> Vec<String> {
    let pieces = text.unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric());
    let pieces = pieces.filter(|piece| !piece.is_empty()).take(MAX_PATTERNS);
    pieces.map(|piece| format!("%{}%", piece.to_ascii_lowercase())).collect()
}
