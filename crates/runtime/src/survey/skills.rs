//! Agent Skills: a name and a description first, and the body on use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::text::one_line;
use donegate_workspace::Base;

use super::{Result, prose};

/// If two skills have one name, the one in the earlier folder wins.
const FOLDERS: [&str; 3] = [".agents/skills", ".claude/skills", ".github/skills"];
pub(super) const FILE: &str = "SKILL.md";
const MAX_SKILLS: usize = 200;
const MAX_BYTES: usize = 64 << 10;
/// The limits of the specification, in characters.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Skill {
    pub name: String,
    pub description: String,
    /// The path of its `SKILL.md`. The paths in the body are relative to that file.
    pub path: String,
}

pub(super) fn skills(base: &Base) -> Result<Vec<Skill>> {
    Ok(load(base)?.into_values().map(|(skill, _)| skill).collect())
}

/// A skill's instructions, without its front matter.
pub(crate) fn skill_body(base: &Base, name: &str) -> Result<Option<String>> {
    Ok(load(base)?.remove(&name.trim().to_lowercase()).map(|(_, body)| body))
}

/// Each skill and its body, by its name in lower case.
fn load(base: &Base) -> Result<BTreeMap<String, (Skill, String)>> {
    let mut found = BTreeMap::new();
    for path in FOLDERS.iter().flat_map(|folder| files_in(base, Path::new(folder))) {
        if found.len() == MAX_SKILLS {
            break;
        }
        if let Some((skill, body)) = prose(base, &path, MAX_BYTES)?.and_then(|t| parse(&path, &t)) {
            found.entry(skill.name.to_lowercase()).or_insert((skill, body));
        }
    }
    Ok(found)
}

/// Where skills may be. The folder, or a skill's own, may be a link to another in the repository.
fn files_in(base: &Base, folder: &Path) -> BTreeSet<PathBuf> {
    let Some(real) = base.follow(folder) else { return BTreeSet::new() };
    let inside = base.files_in(&real).filter_map(|path| path.strip_prefix(&real).ok());
    let files = inside.filter_map(|rest| match Vec::from_iter(rest)[..] {
        [link] => Some(real.join(link).join(FILE)),
        [_, file] if file.eq_ignore_ascii_case(FILE) => Some(real.join(rest)),
        _ => None,
    });
    files.collect()
}

/// A missing name is the folder's, and a missing description the first line of the body.
pub(super) fn parse(path: &Path, text: &str) -> Option<(Skill, String)> {
    let lines = Vec::from_iter(text.trim_start().lines());
    let is_fence = |line: &&str| line.trim_end() == "---";
    let end =
        lines.first().filter(|line| is_fence(line)).and(lines.iter().skip(1).position(is_fence));
    let (matter, body) =
        end.map_or((&[][..], &lines[..]), |end| (&lines[1..=end], &lines[end + 2..]));
    let body = body.join("\n").trim().to_owned();
    let folder = path.parent()?.file_name()?.to_string_lossy();
    let name = field(matter, "name").unwrap_or_else(|| folder.into());
    let heading = || Some(body.lines().next()?.trim_start_matches('#').to_owned());
    let skill = Skill {
        name: one_line(&name, LONGEST_NAME),
        description: one_line(&field(matter, "description").or_else(heading)?, LONGEST_DESCRIPTION),
        path: path.to_string_lossy().into(),
    };
    Some((skill, body))
}

/// A scalar at the top of YAML front matter, on one line. A YAML parser would refuse the
/// unquoted colons that real files have.
fn field(matter: &[&str], key: &str) -> Option<String> {
    let (at, first) = matter.iter().enumerate().find_map(|(at, line)| {
        let (name, value) = line.split_once(':')?;
        name.trim_end().eq_ignore_ascii_case(key).then_some((at, value.trim()))
    })?;
    let is_block = first.starts_with(['>', '|']) && first.len() <= 3;
    let more = matter[at + 1..].iter().take_while(|l| l.is_empty() || l.starts_with([' ', '\t']));
    let lines = [first].into_iter().skip(is_block.into()).chain(more.map(|line| line.trim()));
    let joined = Vec::from_iter(lines).join(" ");
    let joined = joined.trim();
    let between = |quote| joined.strip_prefix(quote)?.strip_suffix(quote).filter(|_| !is_block);
    let value = match (between('"'), between('\'')) {
        (Some(inner), _) => serde_json::from_str(joined).unwrap_or_else(|_| inner.to_owned()),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => joined.to_owned(),
    };
    (!value.is_empty()).then_some(value)
}
