//! A repository's history as a sandbox may see it: what HEAD, the index, the tags, and the local
//! and remote-tracking branches reach.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::digest::Digest;
use donegate_store::blobs;
use serde::{Deserialize, Serialize};

use super::packs::{Tips, files_of};
use super::sandboxed::SETTINGS;
use super::settings::REF_STORAGE;
use super::shadow::{Part, parts};
use super::{Repository, Result, Tracked, entries, read};
use crate::disk::{self, PathMap, paths, remove};
use crate::error::{GitError, IoContext};
use crate::listing::Scan;

/// An empty file beside the cached refs.
const EMPTY: &str = "empty";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Committed {
    /// `None` before the first commit.
    pub(crate) commit: Option<String>,
    /// The objects in the index that are not the commit's.
    pub(crate) staged: PathMap<String>,
}

/// The history that was last prepared for a source.
#[derive(Serialize, Deserialize)]
struct CachedHistory {
    committed: Committed,
    packs: PathMap<()>,
}

impl Repository<'_> {
    /// `None` if the history is withheld. The caller holds the locks of `cache`, which belongs to
    /// the source, and of `shared`, which belongs to all the repository's worktrees. `place` is
    /// where the repository lies in what was scanned.
    pub(super) fn history(
        &self,
        scan: &Scan,
        place: &Path,
        tracked: &Tracked,
        cache: &Path,
        shared: &Path,
    ) -> Result<Option<(Vec<Part>, Committed)>> {
        let source_packs = parts(&self.shared, &["objects/pack/"])?;
        let Some(sought) = self.sought(scan, place, tracked, &source_packs) else {
            return Ok(None);
        };
        let refs = self.copy_refs()?;
        let promised = source_packs.iter().map(|(path, _)| paths::bytes(path));
        let mut promised = Vec::from_iter(promised.filter(|path| path.ends_with(b".promisor")));
        promised.sort_unstable();
        let is_partial = !promised.is_empty();
        let edition = Digest::of(disk::encode(&(read(&self.shared, "shallow").ok(), promised))?);
        let settings =
            self.settings.text(|key| key != REF_STORAGE) + SETTINGS + &self.settings.relations();
        let filters = self.settings.filter_commands();
        let index = Vec::from_iter(tracked.iter().map(|(path, it)| (paths::bytes(path), it)));
        let key = (refs, index, edition, &settings, filters, &scan.hidden, &sought);
        let key = Digest::of(disk::encode(&key)?);

        let (memo, folder) = (cache.join("history"), cache.join("git"));
        let known = match disk::load::<(Digest, Option<CachedHistory>)>(&memo).ok().flatten() {
            Some((asked, known))
                if asked == key
                    && known.iter().flat_map(|it| it.packs.keys()).all(|it| it.exists()) =>
            {
                known
            }
            _ => {
                remove::all(&memo)?;
                remove::all(&folder)?;
                let make = || {
                    let settings = format!("{settings}{}", self.filters_in_use(tracked)?);
                    let (published, tips, commit) = self.write_refs(&folder, &settings)?;
                    if self.holds_hidden(&scan.hidden, place, &sought, &tips)? {
                        return Ok(None);
                    }
                    let packs = self.packs(shared, edition, &published, &tips)?;
                    let (staged, own) = self.pack_staged(commit.as_deref(), tracked, &folder)?;
                    let packs = packs.into_iter().chain(own).map(|file| (file, ())).collect();
                    Ok(Some(CachedHistory { committed: Committed { commit, staged }, packs }))
                };
                match make() {
                    // A history that git cannot read in full may contain a hidden file.
                    Err(GitError::Failed { .. }) if !scan.hidden.is_empty() => return Ok(None),
                    made => {
                        let known = made?;
                        sync_history(cache, &folder, known.as_ref())?;
                        disk::save_unsynced(&memo, &(key, &known))?;
                        known
                    }
                }
            }
        };
        let Some(CachedHistory { committed, packs }) = known else { return Ok(None) };
        let stored =
            |file: &Path| Path::new("objects/pack").join(file.file_name().unwrap_or_default());
        // Git takes an object that a pack lacks for damage, unless an empty file marks that pack.
        let marked = packs.keys().filter(|it| is_partial && paths::bytes(it).ends_with(b".pack"));
        let all = [
            parts(&folder, &["HEAD", "config", "packed-refs", "refs/"])?,
            parts(&self.shared, &["info/exclude", "info/attributes", "shallow"])?,
            self.index_parts()?,
            marked.map(|it| (stored(it).with_extension("promisor"), folder.join(EMPTY))).collect(),
            packs.keys().map(|it| (stored(it), it.clone())).collect(),
        ];
        Ok(Some((all.concat(), committed)))
    }

    /// Returns the tips of the tags and remote-tracking branches, the tips of all refs, and HEAD.
    fn write_refs(&self, folder: &Path, settings: &str) -> Result<(Tips, Tips, Option<String>)> {
        let format = "--format=%(objectname) %(refname) %(symref)";
        let listed =
            self.run(&["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"], b"")?;
        let commit = self.resolve("HEAD").ok();
        let branch = self.run(&["symbolic-ref", "--quiet", "HEAD"], b"").ok();
        let branch = branch.as_deref().map(<[u8]>::trim_ascii_end);
        let line = |words: &[&[u8]]| [&words.concat()[..], b"\n"].concat();
        let head = match branch {
            Some(branch) => line(&[b"ref: ", branch]),
            None => line(&[commit.as_deref().unwrap_or_default().as_bytes()]),
        };
        let mut files: Vec<(&[u8], Vec<u8>)> = vec![(b"HEAD", head), (b"config", settings.into())];
        let (mut published, mut tips) = (Tips::new(), Tips::from_iter(commit.clone()));
        let mut packed = Vec::new();
        for entry in listed.lines() {
            let [object, name, target] = Vec::from_iter(entry.split_str(" "))[..] else { continue };
            match target {
                // Build scripts watch the file of the current branch.
                b"" if Some(name) == branch => files.push((name, line(&[object]))),
                b"" => packed.extend(line(&[object, b" ", name])),
                _ => {
                    files.push((name, line(&[b"ref: ", target])));
                    continue;
                }
            }
            let object = object.to_str_lossy().into_owned();
            published.extend((!name.starts_with(b"refs/heads/")).then(|| object.clone()));
            tips.insert(object);
        }
        files.push((b"packed-refs", packed));
        files.push((EMPTY.as_bytes(), Vec::new()));
        for (name, content) in files {
            let file = folder.join(paths::from_bytes(name));
            disk::make_private(file.parent().unwrap_or(folder))?;
            fs::write(&file, content).doing("write", &file)?;
        }
        Ok((published, tips, commit))
    }

    /// Returns the staged objects by path, and the files of a pack that holds them.
    fn pack_staged(
        &self,
        commit: Option<&str>,
        tracked: &Tracked,
        folder: &Path,
    ) -> Result<(PathMap<String>, Vec<PathBuf>)> {
        let list = |commit| self.run(&["ls-tree", "-r", "-t", "-z", "--full-tree", commit], b"");
        let listed = commit.map(list).transpose()?.unwrap_or_default();
        let committed: HashSet<(&Path, &str)> =
            entries(&listed).map(|([_, _, object], path)| (path, object)).collect();
        let staged = tracked.iter().filter(|(path, it)| !committed.contains(&(path, it)));
        let staged = Vec::from_iter(staged.cloned());
        let mut blobs = String::new();
        if !staged.is_empty() {
            // A submodule's commit is no object of this repository.
            let asked: String = staged.iter().map(|(_, object)| format!("{object}\n")).collect();
            let check = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
            let found = self.run(&check, asked.as_bytes())?;
            let found = found.to_str_lossy();
            blobs.extend(found.split_inclusive('\n').filter_map(|it| it.strip_prefix("blob ")));
        }
        let name = self.write_pack(folder, blobs.as_bytes())?;
        let files = name.iter().flat_map(|name| files_of(folder, name)).collect();
        Ok((staged.into_iter().collect(), files))
    }
}

/// Flushes only these files. Flushing their disk would also wait for a build's output.
fn sync_history(cache: &Path, folder: &Path, history: Option<&CachedHistory>) -> Result<()> {
    let mut written = vec![cache.to_owned()];
    for entry in walkdir::WalkDir::new(folder) {
        written.push(entry.doing("list", folder)?.into_path());
    }
    written.extend(history.iter().flat_map(|it| it.packs.keys().cloned()));
    Ok(blobs::sync(cache, written.iter()).doing("flush", cache)?)
}
