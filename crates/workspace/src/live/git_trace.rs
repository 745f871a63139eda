//! Reads git's Trace2 events to learn which files an agent's git commands may have overwritten.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

/// What git commands may have done to the working tree. A name stands for every file or folder of
/// that name, since an operand is relative to a folder that the trace does not give.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Overwritten {
    pub(super) everything: bool,
    names: BTreeSet<String>,
    /// Git printed an old version of these, which the shell may have written over the file.
    printed: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Start { sid: String, argv: Vec<String> },
    DefRepo { sid: String, worktree: PathBuf },
    CmdName { sid: String, name: String, hierarchy: String },
}

impl Overwritten {
    /// Adds the commands in `trace` that ran on the repository at `root`, inside it or around it.
    pub(super) fn read(&mut self, trace: &[u8], root: &Path) {
        let mut started = HashMap::new();
        for event in trace.lines().filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Start { sid, argv } => drop(started.insert(sid, argv)),
                Event::DefRepo { sid, worktree }
                    if !(worktree.starts_with(root) || root.starts_with(&worktree)) =>
                {
                    started.remove(&sid);
                }
                // A stash resets the tree too, but may yet be popped. One that stays has its ref.
                Event::CmdName { sid, name, hierarchy } if !hierarchy.contains("stash/") => {
                    let words = started.remove(&sid).unwrap_or_default();
                    if let Some(at) = words.iter().position(|word| *word == name) {
                        self.add(&name, &words[at + 1..]);
                    }
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, command: &str, words: &[String]) {
        let (flags, operands): (Vec<&str>, Vec<&str>) =
            words.iter().map(String::as_str).partition(|word| word.starts_with('-'));
        let has = |letters: &str, long: &[&str]| {
            flags.iter().any(|flag| match flag.starts_with("--") {
                true => long.contains(flag),
                false => flag.contains(|letter| letters.contains(letter)),
            })
        };
        let is_forced = has("f", &["--force", "--discard-changes"]);
        let is_new_branch = has("bBcC", &["--create"]) && operands.len() == 1 && !is_forced;
        let last_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        // Anything else may be a branch, a glob or the whole tree.
        let is_file = |word: &&str| {
            let extension = Path::new(word).extension().and_then(|it| it.to_str());
            extension.is_some_and(|it| it.starts_with(char::is_alphabetic))
                && !word.contains(['*', '?', '[', ':'])
        };
        match command {
            "checkout" | "switch" if is_new_branch => {}
            "clean" if has("n", &["--dry-run"]) => {}
            "checkout" | "restore" | "clean" => {
                let paths = Vec::from_iter(operands.into_iter().filter(|word| *word != "HEAD"));
                self.everything |= paths.is_empty() || !paths.iter().all(is_file);
                self.names.extend(paths.into_iter().map(last_name));
            }
            "show" | "cat-file" => {
                let paths = operands.iter().filter_map(|word| word.rsplit_once(':'));
                self.printed.extend(paths.map(|(_, path)| last_name(path)));
            }
            "reset" => self.everything |= has("", &["--hard", "--merge", "--keep"]),
            "apply" => self.everything |= has("R", &["--reverse"]),
            "stash" => self.everything |= matches!(operands.first(), Some(&("drop" | "clear"))),
            "switch" | "revert" | "rebase" | "read-tree" | "checkout-index" => {
                self.everything = true
            }
            _ => self.everything |= has("", &["--abort"]),
        }
    }

    pub(super) fn has_written(&self, path: &Path) -> bool {
        self.everything || path.iter().any(|name| self.names.contains(&*name.to_string_lossy()))
    }

    pub(super) fn has_printed(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.printed.contains(&*name.to_string_lossy()))
    }
}
