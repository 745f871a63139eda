//! Detects, from a file's versions, whether a change drops the user's uncommitted work.

use std::collections::HashMap;

use bstr::ByteSlice;

use super::Base;
use crate::change_set::{Change, ChangeSet};
use crate::error::Result;

/// The time that a merge takes is quadratic in the file's size.
const MOST_MERGED_BYTES: usize = 1 << 20;
const MOST_COMPARED: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) enum Recovery {
    /// The user's edits and the later ones, together.
    Merged(Vec<u8>),
    /// The user's edits and the later ones touch the same lines.
    Conflict,
    /// The user's lines were replaced, which may have been done to either version.
    Unclear,
}

/// `None` unless `now` was made from the version that git holds, and so lacks the user's edits.
pub(crate) fn recover(in_git: &[u8], users: &[u8], now: &[u8]) -> Option<Recovery> {
    if in_git == users || now == users {
        return None;
    } else if now == in_git {
        return Some(Recovery::Merged(users.into()));
    }
    let (from_git, from_users) = (distance(in_git, now), distance(users, now));
    if from_git > from_users {
        return None;
    }
    let is_small = [in_git, users, now].iter().all(|it| it.len() <= MOST_MERGED_BYTES);
    match is_small.then(|| diffy::merge_bytes(in_git, users, now).ok()).flatten() {
        Some(merged) => (merged != now).then_some(Recovery::Merged(merged)),
        None if from_git < from_users => Some(Recovery::Conflict),
        None => Some(Recovery::Unclear),
    }
}

/// The number of lines that only one of the two has.
pub(crate) fn distance(one: &[u8], other: &[u8]) -> usize {
    let mut balance = HashMap::<&[u8], isize>::new();
    for (text, weight) in [(one, 1), (other, -1)] {
        text.lines().for_each(|line| *balance.entry(line).or_default() += weight);
    }
    balance.values().map(|count| count.unsigned_abs()).sum()
}

impl Base {
    /// Whether `changes` adds a file with most of `content`, as a rename does.
    pub(crate) fn is_moved(&self, content: &[u8], changes: &ChangeSet) -> Result<bool> {
        let added = changes.0.iter().filter(|(path, _)| self.get(path).is_none());
        for (_, held) in added.take(MOST_COMPARED) {
            if let Change::File { blob, .. } = held
                && distance(content, &self.blobs().get(*blob)?) < content.lines().count()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_made_from_gits_version_is_recovered() {
        let lines = |text: &str| text.replace(' ', "\n").into_bytes();
        let merged = |text: &str| Some(Recovery::Merged(lines(text)));
        let cases = [
            ("a b c ", "a b c mine ", "a b c ", merged("a b c mine ")),
            ("a b c ", "a b c mine ", "fix b c ", merged("fix b c mine ")),
            ("a b c ", "a b c mine ", "fix b c mine ", None),
            ("a b c ", "a mine c ", "a fix c ", Some(Recovery::Unclear)),
            ("a b c ", "a b c mine ", "a b fix ", Some(Recovery::Conflict)),
            ("a b c ", "a b c ", "fix ", None),
        ];
        for (in_git, users, now, expected) in cases {
            assert_eq!(recover(&lines(in_git), &lines(users), &lines(now)), expected, "{now}");
        }
    }
}
