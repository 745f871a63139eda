//! The tasks of a batch: from a folder of task files, a list of goals, or a forge's issues.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use donegate_core::text::one_line;
use donegate_store::Store;

use crate::delivery::{issue_flags, labelled_issues};
use crate::runs::{Result, RunError, Runs};
use crate::settings::{self, Flag, MAX_FILE_BYTES, Sources};

pub struct Backlog {
    pub(super) origin: Origin,
    pub tasks: Vec<Task>,
}

/// Where the tasks come from. The same origin resumes the same batch.
pub(super) enum Origin {
    Files(PathBuf),
    List(PathBuf),
    Label(String),
}

pub struct Task {
    /// For a person: the file's name, or the start of the goal.
    pub name: String,
    pub sources: Sources,
    /// A task with other content is another task, and gets a run of its own.
    pub(super) content: Digest,
}

impl Backlog {
    /// `path` is a folder of task files, one task file, or a list of goals.
    pub fn read(path: &Path, sources: &Sources) -> Result<Self> {
        let path = sources.cwd.join(path);
        // A pipe has no canonical name.
        let path = path.canonicalize().unwrap_or(path);
        let of_file = |file: &PathBuf| Task::of_file(file, path.is_dir(), sources);
        let (origin, tasks) = if path.is_dir() {
            let tasks = settings::task_files(&path)?.iter().map(of_file).collect::<Result<_>>()?;
            (Origin::Files(path.clone()), tasks)
        } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            (Origin::Files(path.clone()), vec![of_file(&path)?])
        } else {
            let goals = goals_in(&text_of(&path)?).into_iter();
            (Origin::List(path.clone()), goals.map(|goal| Task::of_goal(goal, sources)).collect())
        };
        let backlog = Self { origin, tasks };
        if backlog.tasks.is_empty() {
            return Err(RunError::WrongCall(format!(
                "{} holds no task. Name a folder of *.toml task files, or a file with one goal a line",
                path.display()
            )));
        }
        Ok(backlog)
    }

    /// The open issues with the label, oldest first. Each is a task as `run --issue` makes it.
    pub async fn labelled(runs: &Runs, label: &str, sources: &Sources) -> Result<Self> {
        let (settings, mut tasks) = (settings::load(sources)?, Vec::new());
        for address in runs.labelled_issues(label, &settings).await? {
            let flags = issue_flags(&address, &settings, &runs.env).await?;
            let goal = settings::amend(&settings, &flags, &runs.env)?.goal;
            let number = address.rsplit('/').next().unwrap_or_default();
            let name = name_of(&format!("#{number} {goal}"));
            let mut sources = sources.clone();
            sources.flags.extend(flags);
            // Anyone who can edit an issue must not be able to buy it another run.
            tasks.push(Task { name, sources, content: Digest::of(&address) });
        }
        Ok(Self { origin: Origin::Label(label.trim().to_lowercase()), tasks })
    }

    pub fn is_of_issues(&self) -> bool {
        matches!(self.origin, Origin::Label(_))
    }
}

impl Runs {
    /// The addresses of the open issues with the label, in the project of `deliver.remote`.
    pub async fn labelled_issues(&self, label: &str, settings: &Settings) -> Result<Vec<String>> {
        // Both forges read a comma as the start of another label, and no label as every issue.
        if label.trim().is_empty() || label.contains(',') {
            return Err(RunError::WrongCall(format!("{label:?} is not one label. Name one")));
        }
        let config = self.config(&Store::new_id(), settings);
        Ok(Box::pin(labelled_issues(&config, label.trim())).await?)
    }
}

impl Task {
    /// A file that the user names is trusted, as with `--task`. A folder may gain files that they
    /// never saw, from a pull or an applied patch, so it has the rights of a suite.
    fn of_file(file: &Path, task_is_in_suite: bool, sources: &Sources) -> Result<Self> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self {
            name: one_line(&name, 60),
            content: Digest::of(format!("{name}/{}", text_of(file)?)),
            sources: Sources { task: Some(file.into()), task_is_in_suite, ..sources.clone() },
        })
    }

    fn of_goal(goal: String, sources: &Sources) -> Self {
        let (name, content, mut sources) = (name_of(&goal), Digest::of(&goal), sources.clone());
        sources.flags.push(Flag::new("the list", "goal", goal));
        Self { name, sources, content }
    }
}

fn name_of(goal: &str) -> String {
    one_line(goal.lines().next().unwrap_or_default(), 60)
}

fn text_of(path: &Path) -> Result<String> {
    let refuse = |why: &str| RunError::WrongCall(format!("{} {why}", path.display()));
    let mut content = Vec::new();
    let file = File::open(path).map(|file| file.take(MAX_FILE_BYTES as u64 + 1));
    file.and_then(|mut file| file.read_to_end(&mut content))
        .map_err(|error| refuse(&format!("cannot be read: {error}. Check the path")))?;
    // A byte-order mark chooses the encoding, and is removed.
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&content);
    if content.len() > MAX_FILE_BYTES {
        return Err(refuse("is over the limit of 1 MiB. Split it"));
    } else if is_damaged || text.contains('\0') {
        return Err(refuse("is not UTF-8 text. Save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n"))
}

/// One goal a line, plain or as a Markdown list. A line that is indented further belongs to the
/// goal above it. Headings, comments and ticked items are left out.
fn goals_in(text: &str) -> Vec<String> {
    // The indentation of each item, and its text unless it is ticked.
    let mut items: Vec<(usize, Option<String>)> = Vec::new();
    for line in text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()) {
        let (indent, words) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((_, goal)) = items.last_mut().filter(|(above, _)| indent > *above) {
            if let Some(goal) = goal {
                goal.push('\n');
                goal.push_str(line.trim_end());
            }
        } else if is_comment(words) {
            items.push((usize::MAX, None));
        } else {
            let words = without_bullet(words);
            let is_ticked = words.starts_with("[x]") || words.starts_with("[X]");
            let goal = words.strip_prefix("[ ]").unwrap_or(words).trim();
            items.push((indent, (!is_ticked && !goal.is_empty()).then(|| goal.to_owned())));
        }
    }
    items.into_iter().filter_map(|(_, goal)| goal).collect()
}

/// `#12 is back` is a goal, and `---` is a rule.
fn is_comment(words: &str) -> bool {
    let rest = words.strip_prefix('#');
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        || words.chars().all(|c| c.is_ascii_punctuation())
}

fn without_bullet(words: &str) -> &str {
    let is_number = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
    let is_bullet = |it: &str| {
        matches!(it, "-" | "*" | "+" | "•") || it.strip_suffix(['.', ')']).is_some_and(is_number)
    };
    match words.split_once(char::is_whitespace) {
        Some((first, rest)) if is_bullet(first) => rest.trim_start(),
        _ => words,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_be_plain_or_markdown() {
        let list = "# Tonight\n\n  One.\n- [ ] Two:\n  - in detail\n- [x] Done.\n  long ago\n\
                    12) 三\n---\n#7 is back\n-1 is refused\n- [ ]\n";
        let goals = ["One.", "Two:\n  - in detail", "三", "#7 is back", "-1 is refused"];
        assert_eq!(goals_in(list), goals);
    }
}
