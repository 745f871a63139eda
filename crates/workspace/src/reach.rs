//! Which bases and blobs the records lead to.
//!
//! Whatever looks like a digest counts as one. So no field can be overlooked, in this format or a
//! later one, and a damaged record still keeps what it names.

use std::collections::{HashMap, HashSet};
use std::fs;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, in_lanes};

use super::WorkspaceStore;
use super::error::{Doing, Result};
use super::folder::present;
use super::inputs::INPUTS;
use super::shipping::BASES;

/// How a stored tree begins. The blobs that it names are users' files, which name nothing.
const TREE: &[u8] = br#"{"version":1,"changes":"#;
/// No list or report is this large. It is a file whose digest some output happens to show.
const LARGEST_RECORD: u64 = 1 << 30;

pub struct Reach {
    workspaces: WorkspaceStore,
    named: HashSet<Digest>,
    pending: HashSet<Digest>,
    followed: HashSet<Digest>,
}

/// What one record names.
#[derive(Default)]
struct Names {
    files: Vec<Digest>,
    /// These may name more.
    records: Vec<Digest>,
}

impl Reach {
    pub fn new(workspaces: &WorkspaceStore) -> Self {
        let (named, pending, followed) = Default::default();
        Self { workspaces: workspaces.clone(), named, pending, followed }
    }

    pub(super) fn has(&self, digest: Digest) -> bool {
        self.named.contains(&digest)
    }

    /// An event, or any other text that may name blobs and bases.
    pub fn add_text(&mut self, text: &[u8]) {
        self.pending.extend(in_text(text));
    }

    pub(super) fn add(&mut self, digest: Digest) {
        self.pending.insert(digest);
    }

    /// What these runs took from the machines that started them.
    pub fn add_inputs(&mut self, runs: &[String]) -> Result<()> {
        let Some(remote) = self.workspaces.blobs().remote() else { return Ok(()) };
        let inputs = in_lanes(runs, |run| remote.read(&format!("{INPUTS}/{run}")))?;
        self.pending.extend(inputs.iter().flatten().flat_map(|inputs| in_binary(inputs)));
        Ok(())
    }

    /// Follows all that has been added since the last call.
    pub fn follow(&mut self) -> Result<()> {
        let (blobs, bases) = self.stored()?;
        while !self.pending.is_empty() {
            self.named.extend(&self.pending);
            let is_record = |digest: &Digest| {
                bases.contains(digest) || blobs.get(digest).is_some_and(|it| *it < LARGEST_RECORD)
            };
            let due = self.pending.drain().filter(is_record);
            let due = Vec::from_iter(due.filter(|digest| self.followed.insert(*digest)));
            for some in due.chunks(64) {
                let read = |digest: &Digest| match bases.contains(digest) {
                    true => self.in_base(*digest),
                    false => self.in_blob(*digest),
                };
                for names in in_lanes(some, read)? {
                    self.named.extend(names.files);
                    self.pending.extend(names.records);
                }
            }
        }
        Ok(())
    }

    /// The blobs with their sizes, and the bases.
    fn stored(&self) -> Result<(HashMap<Digest, u64>, HashSet<Digest>)> {
        let store = &self.workspaces.store;
        let mut bases = HashSet::from_iter(store.base_ids()?);
        let Some(remote) = store.blobs.remote() else {
            return Ok((store.blobs.sizes()?, bases));
        };
        bases.extend(remote.list(BASES)?.iter().filter_map(|base| base.digest()));
        let blobs = remote.list(BLOBS)?.into_iter();
        Ok((blobs.filter_map(|blob| Some((blob.digest()?, blob.size))).collect(), bases))
    }

    fn in_blob(&self, digest: Digest) -> Result<Names> {
        let content = self.workspaces.blobs().unchecked(digest)?;
        let named = in_text(&content).collect();
        Ok(match content.starts_with(TREE) {
            true => Names { files: named, ..Names::default() },
            false => Names { records: named, ..Names::default() },
        })
    }

    /// Its record and the files in that. Its packs are left to the sweep, which may change them.
    fn in_base(&self, id: Digest) -> Result<Names> {
        let store = &self.workspaces.store;
        let path = store.base_path(id);
        let entry = present(fs::read(&path)).doing("read", &path)?.unwrap_or_default();
        let shipped = store.shipped(id)?.map(|shipped| shipped.record);
        let records = HashSet::<Digest>::from_iter(in_binary(&entry).chain(shipped));
        let mut files = Vec::from_iter(records.iter().copied());
        for record in records {
            files.extend(in_binary(&store.blobs.unchecked(record)?));
        }
        Ok(Names { files, ..Names::default() })
    }
}

pub(super) fn in_text(text: &[u8]) -> impl Iterator<Item = Digest> {
    // An escape such as `\u001b`, or a line that was cut short, may run into a digest.
    let runs = text.split(|byte| !byte.is_ascii_hexdigit());
    runs.filter_map(|run| str::from_utf8(run.last_chunk::<64>()?).ok()?.parse().ok())
}

/// In postcard a digest is its length and then its bytes.
fn in_binary(bytes: &[u8]) -> impl Iterator<Item = Digest> {
    let found = bytes.windows(33).filter(|window| window[0] == 32);
    found.filter_map(|window| window.last_chunk::<32>().copied().map(Digest::from))
}
