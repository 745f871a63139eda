//! Packs the objects that some refs reach. A `.git` also holds stashes, dropped commits and
//! whatever was once staged, so its own object files are never copied.
//!
//! All worktrees of a repository share one chain of packs, each with what its tips add to those
//! before it. A new commit costs one small pack. A pack whose tips are no longer reachable is
//! dropped with all that follow it, so the oldest history comes first.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::digest::Digest;
use serde::{Deserialize, Serialize};

use super::{Repository, Result};
use crate::disk;
use crate::error::IoContext;

pub(super) type Tips = BTreeSet<String>;

/// Git searches every pack for each object. A longer chain is cut back to its start.
const LONGEST_CHAIN: usize = 16;
/// Commits that lie this far behind HEAD are seldom rewritten.
const SETTLED: &str = "--skip=100";

#[derive(Serialize, Deserialize)]
struct Pack {
    name: String,
    tips: Tips,
}

impl Repository<'_> {
    /// The pack files, in `folder`, with exactly what `tips` reach. `published` are those that
    /// change least. `edition` differs when a shallow or partial clone has fetched more.
    pub(super) fn packs(
        &self,
        folder: &Path,
        edition: Digest,
        published: &Tips,
        tips: &Tips,
    ) -> Result<Vec<PathBuf>> {
        let (list, files) = (folder.join("chain"), folder.join("packs"));
        let known = disk::load::<(Digest, Vec<Pack>)>(&list).ok().flatten();
        let mut chain = known.filter(|(of, _)| *of == edition).map_or(Vec::new(), |(_, it)| it);
        let is_sound = |pack: &&Pack| {
            files_of(&files, &pack.name).iter().all(|file| file.exists())
                && self.reach(tips, &pack.tips)
        };
        let longest = if chain.len() < LONGEST_CHAIN { chain.len() } else { 2 };
        chain.truncate(chain.iter().take(longest).take_while(is_sound).count());

        let mut settled = Tips::new();
        if chain.is_empty() {
            let args = ["rev-list", "--ignore-missing", "--first-parent", "-1", SETTLED, "--stdin"];
            let head = Tips::from_iter(self.resolve("HEAD").ok());
            let found = self.run(&args, &revisions(&head, &Tips::new()))?;
            settled.extend(found.to_str_lossy().lines().map(String::from));
        }
        for wanted in [&settled, published, tips] {
            let packed: Tips = chain.iter().flat_map(|pack| pack.tips.clone()).collect();
            let new = wanted - &packed;
            if let Some(name) = self.write_pack(&files, &self.objects(&new, &packed)?)? {
                chain.push(Pack { name, tips: new });
            }
        }
        disk::save(&list, &(edition, &chain))?;
        let kept = Vec::from_iter(chain.iter().flat_map(|pack| files_of(&files, &pack.name)));
        for file in disk::paths_in(&files)? {
            if !kept.contains(&file) {
                fs::remove_file(&file).doing("remove", &file)?;
            }
        }
        Ok(kept)
    }

    fn reach(&self, tips: &Tips, others: &Tips) -> bool {
        let args = ["rev-list", "--objects", "--missing=allow-any", "-1", "--stdin"];
        others.is_subset(tips)
            || self.run(&args, &revisions(&(others - tips), tips)).is_ok_and(|it| it.is_empty())
    }

    /// The objects that `tips` reach and `known` do not, one a line. A partial clone lacks some.
    pub(super) fn objects(&self, tips: &Tips, known: &Tips) -> Result<Vec<u8>> {
        if tips.is_empty() {
            return Ok(Vec::new());
        }
        let lenient = ["--missing=allow-any", "--ignore-missing"];
        let args = [&["rev-list", "--objects", "--no-object-names"][..], &lenient, &["--stdin"]];
        self.run(&args.concat(), &revisions(tips, known))
    }

    /// Returns the pack's name, or `None` if there are no objects.
    pub(super) fn write_pack(&self, folder: &Path, objects: &[u8]) -> Result<Option<String>> {
        if objects.is_empty() {
            return Ok(None);
        }
        // Git writes temporary files in the object folder, so the user's is only an alternate.
        let draft = self.git.scratch()?;
        let borrow_objects = || {
            fs::create_dir(draft.path().join("info"))?;
            symlink(self.shared.join("objects"), draft.path().join("borrowed"))?;
            fs::write(draft.path().join("info/alternates"), "borrowed\n")
        };
        borrow_objects().doing("write", draft.path())?;
        disk::make_private(folder)?;
        let mut command = self.command(&self.shadow.path().join("tree"))?;
        command.env("GIT_OBJECT_DIRECTORY", draft.path()).current_dir(folder);
        // `--window=0` reuses the existing deltas and searches for no new ones.
        let args =
            ["pack-objects", "-q", "--window=0", "--compression=1", "--delta-base-offset", "pack"];
        let name = self.git.run(command, &args, objects)?;
        disk::sync_folder(folder)?;
        Ok(Some(name.trim().to_str_lossy().into()))
    }
}

pub(super) fn files_of(folder: &Path, name: &str) -> [PathBuf; 2] {
    ["pack", "idx"].map(|ending| folder.join(format!("pack-{name}.{ending}")))
}

pub(super) fn revisions(tips: &Tips, known: &Tips) -> Vec<u8> {
    let wanted = tips.iter().map(|tip| format!("{tip}\n"));
    wanted.chain(known.iter().map(|tip| format!("^{tip}\n"))).collect::<String>().into_bytes()
}
