//! What a repository tells an agent before it starts: its rules, its skills, and where to look.
//!
//! All of it comes from the base, so hidden and ignored files are absent, a link never leads out,
//! and nothing that an agent wrote can become a rule. These functions block.

mod excerpts;
mod map;
mod rank;
mod role;
mod rules;
mod skills;
mod terms;
#[cfg(test)]
mod tests;
mod user_skills;

use std::path::Path;

use donegate_ecosystems::symbols;
use donegate_workspace::{Base, StorageError};

pub(crate) use excerpts::{Clues, excerpts};
pub(crate) use map::MapEntry;
pub(crate) use role::is_written_by_hand;
pub(crate) use rules::{RuleFile, nested_rules};
pub(crate) use skills::{Skill, skill_body};
pub(crate) use user_skills::UserSkills;
pub use user_skills::{SkillFile, SkillFolder, SkillsError};

type Result<T> = std::result::Result<T, StorageError>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Findings {
    /// The rule files at the top of the repository.
    pub rules: Vec<RuleFile>,
    pub skills: Vec<Skill>,
    /// Most relevant first.
    pub map: Vec<MapEntry>,
    /// How many files the repository has.
    pub files: usize,
}

/// `hints` is whatever else bears on the goal, such as criteria and the output of failing tests.
pub(crate) fn survey(base: &Base, goal: &str, hints: &str) -> Result<Findings> {
    Ok(Findings {
        rules: rules::top_rules(base)?,
        skills: skills::skills(base)?,
        map: map::map(base, goal, hints)?,
        files: base.files().count(),
    })
}

/// A file that a person wrote for a model, cut at `limit` bytes with a line that says so.
fn prose(base: &Base, path: &Path, limit: usize) -> Result<Option<String>> {
    let content = match base.reader()?.start_of(path, limit + 1)? {
        None => base.start_of_ignored(path, limit + 1)?,
        counted => counted,
    };
    let Some(mut content) = content else { return Ok(None) };
    let is_cut = content.len() > limit;
    content.truncate(limit);
    let text = encoding_rs::UTF_8.decode(&content).0.replace("\r\n", "\n");
    if !is_cut {
        return Ok(Some(text));
    }
    let kept = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    Ok(Some(format!("{kept}\n[Cut at {} KiB. The rest is in {}.]", limit >> 10, path.display())))
}
