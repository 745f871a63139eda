//! The `.git` that a sandbox gets: the repository's history where that is safe, else one commit.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs;

use super::shadow::{Part, parts};
use super::{Committed, Repository, Result, Tracked, nul_separated};
use crate::disk::{self, Lock, paths, present, remove};
use crate::error::IoContext;
use crate::listing::{Item, Kind, Listing, Scan};
use crate::store::MIN_LINKED_BYTES;

/// A new repository gets one pack of small files per this many bytes, up to [`MOST_PACKS`]. Layers
/// can then share the packs that an edit leaves unchanged.
const PACK_BYTES: u64 = 1 << 20;
const MOST_PACKS: u64 = 32;

/// A copy keeps sizes and times but not inodes, and repacking would copy all of history.
pub(super) const SETTINGS: &str = "\
[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\
[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n\
[user]\n\tname = donegate\n\temail = agent@donegate.invalid\n";

pub(crate) struct Sandboxed {
    pub(crate) parts: Vec<Part>,
    pub(crate) submodules: Vec<Submodule>,
    /// `None` for the single commit, which includes the user's uncommitted work.
    pub(crate) committed: Option<Committed>,
    /// Keeps the parts where they are until they have been copied.
    _lock: Lock,
}

/// A submodule gets a `.git` folder of its own, and never a pointer to one.
pub(crate) struct Submodule {
    pub(crate) place: PathBuf,
    pub(crate) parts: Vec<Part>,
    _lock: Lock,
}

impl Repository<'_> {
    fn history_in(&self, histories: &Path) -> PathBuf {
        histories.join(Digest::of(paths::bytes(&self.shared)).to_string())
    }

    /// A `.git` for the scanned source. The caller holds the lock of `cache`.
    pub(crate) fn for_sandbox(
        &self,
        scan: &Scan,
        tracked: &Tracked,
        cache: &Path,
        histories: &Path,
    ) -> Result<Sandboxed> {
        let shared = self.history_in(histories);
        let _lock = Lock::exclusive(&shared.join("lock"))?;
        // The history of a sub-folder that is captured alone would reveal the folders beside it.
        let is_whole = scan.rules.prefix.as_os_str().is_empty();
        let history = if is_whole {
            self.history(scan, Path::new(""), tracked, cache, &shared)?
        } else {
            None
        };
        let (parts, committed) = history.unzip();
        let parts = parts.map_or_else(|| self.one_commit(&scan.listing, cache), Ok)?;
        // The single commit holds the submodules' files as its own.
        let submodules = match committed {
            Some(_) => self.submodules(scan, tracked, cache, histories)?,
            None => Vec::new(),
        };
        Ok(Sandboxed { parts, submodules, committed, _lock })
    }

    /// The submodules at any depth that are checked out, unless their history is withheld.
    fn submodules(
        &self,
        scan: &Scan,
        tracked: &Tracked,
        cache: &Path,
        histories: &Path,
    ) -> Result<Vec<Submodule>> {
        let folders = scan.listing.iter().filter(|(_, item)| item.kind == Kind::Folder);
        let folders: HashSet<&OsStr> = folders.map(|(path, _)| path.as_os_str()).collect();
        let places = |above: &Path, tracked: &Tracked| {
            let all = tracked.iter().map(|(path, _)| above.join(path));
            Vec::from_iter(all.filter(|path| folders.contains(path.as_os_str())))
        };
        let (mut due, mut found) = (places(Path::new(""), tracked), Vec::new());
        let mut locked = vec![self.history_in(histories)];
        while let Some(place) = due.pop() {
            let Some(nested) = Repository::at(self.git, &self.top.join(&place))? else { continue };
            let shared = nested.history_in(histories);
            // A worktree that was added as a submodule would wait for its own repository's lock.
            if locked.contains(&shared) {
                continue;
            }
            let _lock = Lock::exclusive(&shared.join("lock"))?;
            let tracked = nested.tracked()?;
            let own = cache.join("submodules").join(Digest::of(paths::bytes(&place)).to_string());
            disk::make_private(&own)?;
            if let Some((parts, _)) = nested.history(scan, &place, &tracked, &own, &shared)? {
                due.extend(places(&place, &tracked));
                locked.push(shared);
                found.push(Submodule { place, parts, _lock });
            }
        }
        Ok(found)
    }

    /// A new repository of the files that count, made again only when one of them has changed.
    fn one_commit(&self, listing: &Listing, cache: &Path) -> Result<Vec<Part>> {
        let counted = || listing.iter().filter(|(_, item)| item.counts);
        let stamps: Vec<_> =
            counted().map(|(path, item)| (paths::bytes(path), item.stamp)).collect();
        let wanted = Digest::of(disk::encode(&stamps)?);
        let (folder, memo) = (cache.join("one-commit"), cache.join("one-commit-of"));
        if disk::load(&memo).ok().flatten() != Some(wanted) {
            remove::all(&memo)?;
            remove::all(&folder)?;
            self.commit_into(&folder, listing)?;
            disk::save(&memo, &wanted)?;
        }
        parts(&folder, &["/"])
    }

    fn commit_into(&self, folder: &Path, listing: &Listing) -> Result<()> {
        let make = || {
            fs::create_dir_all(folder.join("objects"))?;
            fs::create_dir_all(folder.join("refs"))?;
            fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
            // Without a version, git ignores `core.worktree`.
            fs::write(
                folder.join("config"),
                format!("[core]\n\trepositoryformatversion = 0\n{SETTINGS}"),
            )
        };
        make().doing("write", folder)?;
        let run = |args: &[&str], input: &[u8]| {
            let mut command = self.git.command(folder)?;
            command.env("GIT_WORK_TREE", &self.git.source).current_dir(&self.git.source);
            // Fixed dates give equal files an equal commit, and so an equal base.
            let date = "946684800 +0000";
            command.env("GIT_AUTHOR_DATE", date).env("GIT_COMMITTER_DATE", date);
            command.args(["-c", "core.compression=1", "-c", "core.logAllRefUpdates=false"]);
            let output = self.git.run(command, args, input)?;
            Result::<String>::Ok(String::from_utf8_lossy(&output).trim().into())
        };
        let counted = listing.iter().filter(|(_, item)| item.counts);
        let (small, large): (Vec<_>, Vec<_>) =
            counted.partition(|(_, it)| it.stamp.size < MIN_LINKED_BYTES);
        let bytes: u64 = small.iter().map(|(_, item)| item.stamp.size).sum();
        let count = (bytes / PACK_BYTES).next_power_of_two().min(MOST_PACKS) as usize;
        let mut packs = vec![Vec::new(); count];
        for (path, _) in small {
            let bytes = paths::bytes(path).iter();
            let hash = bytes.fold(0, |sum, byte| (sum * 31 + usize::from(*byte)) % 65_521);
            packs[hash % count].push(path);
        }
        // Each call puts the files over the threshold into one pack, and leaves the rest loose.
        let packed = packs.into_iter().map(|files| (files, "core.bigFileThreshold=1"));
        let loose =
            (Vec::from_iter(large.into_iter().map(|(path, _)| path)), "core.bigFileThreshold=512m");
        for (files, setting) in packed.chain([loose]).filter(|(files, _)| !files.is_empty()) {
            let add = ["-c", setting, "update-index", "--add", "--remove", "-z", "--stdin"];
            run(&add, &nul_separated(files.into_iter()))?;
        }
        let tree = run(&["write-tree"], b"")?;
        let commit = run(&["commit-tree", "-m", "The files as they were given", &tree], b"")?;
        run(&["update-ref", "HEAD", &commit], b"")?;
        let written = parts(folder, &["/"])?;
        Ok(blobs::sync(folder, written.iter().map(|(_, origin)| origin)).doing("flush", folder)?)
    }
}

impl Listing {
    fn has_folder(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|item| item.kind == Kind::Folder)
    }

    /// Gives the folder `place` a `.git`. An older commit's files may lack that folder.
    pub(crate) fn add_git(&mut self, place: &Path, parts: &[Part]) -> Result<()> {
        if !(place.as_os_str().is_empty() || self.has_folder(place)) {
            return Ok(());
        }
        let git = place.join(".git");
        for (path, origin) in parts {
            if let Some(item) = present(Item::at(origin)).doing("read", origin)? {
                self.place(git.join(path), item);
            }
        }
        // Git requires these two folders, even if they are empty.
        for folder in ["objects", "refs"] {
            self.entry(git.join(folder)).or_insert_with(Item::folder);
        }
        Ok(())
    }
}
