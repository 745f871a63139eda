//! The mark phase of gc: finds the bases and blobs that logs and records refer to.
//!
//! Marking is conservative: anything that looks like a digest counts as one. So no field can be
//! overlooked, in this format or a later one, and a damaged record still keeps what it names.

use std::collections::{HashMap, HashSet};
use std::fs;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, parallel_io};

use crate::disk::present;
use crate::error::{IoContext, Result};
use crate::store::{BASES, INPUTS, WorkspaceStore};

/// How a stored change set begins. Its blobs are users' files, so they are not searched.
const CHANGE_SET: &[u8] = br#"{"version":1,"changes":"#;
/// No record is this large. A larger blob is a file whose digest some output happens to show.
const LARGEST_RECORD: u64 = 1 << 30;

pub struct Reachable {
    workspaces: WorkspaceStore,
    named: HashSet<Digest>,
    pending: HashSet<Digest>,
    followed: HashSet<Digest>,
}

struct Names {
    files: Vec<Digest>,
    /// Blobs that may refer to others.
    records: Vec<Digest>,
}

impl Reachable {
    pub fn new(workspaces: &WorkspaceStore) -> Self {
        let (named, pending, followed) = Default::default();
        Self { workspaces: workspaces.clone(), named, pending, followed }
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.named.contains(&digest)
    }

    /// Marks what an event, or any other text, refers to.
    pub fn add_text(&mut self, text: &[u8]) {
        self.pending.extend(in_text(text));
    }

    pub(crate) fn add(&mut self, digest: Digest) {
        self.pending.insert(digest);
    }

    /// Marks the inputs that these runs uploaded to the object store.
    pub fn add_inputs(&mut self, runs: &[String]) -> Result<()> {
        let Some(remote) = self.workspaces.blobs().remote() else { return Ok(()) };
        let inputs = parallel_io(runs, |run| remote.read(&format!("{INPUTS}/{run}")))?;
        self.pending.extend(inputs.iter().flatten().flat_map(|inputs| in_binary(inputs)));
        Ok(())
    }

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
                for names in parallel_io(some, read)? {
                    self.named.extend(names.files);
                    self.pending.extend(names.records);
                }
            }
        }
        Ok(())
    }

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

        let is_change_set = content.starts_with(CHANGE_SET);
        let (files, records) = in_text(&content).partition(|_| is_change_set);
        Ok(Names { files, records })
    }

    /// A base's record and its files. Its packs are left to the sweep, which may rewrite them.
    fn in_base(&self, id: Digest) -> Result<Names> {
        let store = &self.workspaces.store;
        let path = store.base_path(id);
        let entry = present(fs::read(&path)).doing("read", &path)?.unwrap_or_default();
        let uploaded = store.remote_base(id)?.map(|uploaded| uploaded.record);
        let records = HashSet::<Digest>::from_iter(in_binary(&entry).chain(uploaded));
        let mut files = Vec::from_iter(records.iter().copied());
        for record in records {
            files.extend(in_binary(&store.blobs.unchecked(record)?));
        }
        Ok(Names { files, records: Vec::new() })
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
