//! The `.git` that a sandbox gets: the repository's history where that is safe, else one commit.

use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;

use super::parts::{Part, parts};
use super::{Repository, nul_separated};
use crate::workspace::error::{Doing, Result};
use crate::workspace::folder::present;
use crate::workspace::listing::{Item, Listing};
use crate::workspace::scan::Scan;
use crate::workspace::store::{self, Durability};
use crate::workspace::{paths, remove};

/// A copy keeps sizes and times but not inodes, and repacking would copy all of history.
const SETTINGS: &str = "\
[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\
[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n\
[user]\n\tname = donegate\n\temail = agent@donegate.invalid\n";

impl Repository<'_> {
    /// The parts of a `.git` for the scanned source. The caller holds the lock of `cache`.
    pub(in crate::workspace) fn for_sandbox(
        &self,
        scan: &Scan,
        tracked: &[(PathBuf, String)],
        cache: &Path,
    ) -> Result<Vec<Part>> {
        // A sub-folder's history holds its neighbours, and two reftables cannot be made one.
        let apart = !scan.rules.prefix.as_os_str().is_empty()
            || (self.is_linked() && self.has_setting("extensions.refstorage", "reftable"));
        // Refs are listed first, so that a commit made meanwhile finds its objects.
        let mut history = [self.head_parts()?, self.shared_parts()?, self.index_parts()?].concat();
        let objects = if apart { Vec::new() } else { self.object_parts()? };
        if apart || self.may_hold_hidden(scan, tracked, &objects, cache)? {
            return self.one_commit(&scan.listing, cache);
        }
        let (settings, text) = (cache.join("config"), self.settings_text() + SETTINGS);
        if !fs::read(&settings).is_ok_and(|known| known == text.as_bytes()) {
            fs::write(&settings, text).doing("write", &settings)?;
        }
        history.extend(objects.into_iter().chain([("config".into(), settings)]));
        Ok(history)
    }

    /// A new repository of the files that count, made again only when one of them has changed.
    fn one_commit(&self, listing: &Listing, cache: &Path) -> Result<Vec<Part>> {
        let counted = || listing.iter().filter(|(_, item)| item.counts);
        let stamps: Vec<_> =
            counted().map(|(path, item)| (paths::bytes(path), item.stamp)).collect();
        let wanted = Digest::of(store::encode(&stamps)?);
        let (folder, memory) = (cache.join("one-commit"), cache.join("one-commit-of"));
        if store::load(&memory).ok().flatten() != Some(wanted) {
            remove::all(&memory)?;
            remove::all(&folder)?;
            self.commit_into(&folder, &nul_separated(counted().map(|(path, _)| path)))?;
            store::save(&memory, &wanted, Durability::PowerLoss)?;
        }
        parts(&folder, &["/"])
    }

    fn commit_into(&self, folder: &Path, files: &[u8]) -> Result<()> {
        let make = || {
            fs::create_dir_all(folder.join("objects"))?;
            fs::create_dir_all(folder.join("refs"))?;
            fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
            fs::write(folder.join("config"), SETTINGS)
        };
        make().doing("write", folder)?;
        let run = |args: &[&str], input: &[u8]| {
            let mut command = self.git.command(folder)?;
            command.env("GIT_WORK_TREE", &self.git.source).current_dir(&self.git.source);
            // Fixed dates give equal files an equal commit, and so an equal base.
            command.envs(
                ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "946684800 +0000")),
            );
            // With every file taken for a big one, git writes one pack and not a file for each.
            for setting in
                ["core.bigFileThreshold=1", "core.compression=1", "core.logAllRefUpdates=false"]
            {
                command.args(["-c", setting]);
            }
            let output = self.git.run(command, args, input)?;
            Result::<String>::Ok(String::from_utf8_lossy(&output).trim().into())
        };
        run(&["update-index", "--add", "--remove", "-z", "--stdin"], files)?;
        let tree = run(&["write-tree"], b"")?;
        let commit = run(&["commit-tree", "-m", "The files as they were given", &tree], b"")?;
        run(&["update-ref", "HEAD", &commit], b"")?;
        let written = parts(folder, &["/"])?;
        crate::blobs::sync(folder, written.iter().map(|(_, origin)| origin)).doing("flush", folder)
    }
}

impl Listing {
    pub(in crate::workspace) fn add_git(&mut self, parts: Vec<Part>) -> Result<()> {
        let git = Path::new(".git");
        for (path, origin) in parts {
            if let Some(item) = present(Item::at(&origin)).doing("read", &origin)? {
                self.place(git.join(path), item);
            }
        }
        // Git knows a repository by these two, even while they are empty.
        for folder in ["objects", "refs"] {
            self.entry(git.join(folder)).or_insert_with(Item::folder);
        }
        Ok(())
    }
}
