//! Keeping the copies under a size, by freeing those that have gone unused the longest.
//!
//! Measuring takes a walk over every layer. So each new layer adds its size to a tally, and a run
//! that ends has only that to read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use donegate_host::environment::{Environment, variable};

use super::error::{Doing, Result};
use super::gc::{Collection, TRASH};
use super::rescue::Rescue;
use super::store::{Lock, Store, names};
use super::{WorkspaceStore, layers};

const VARIABLE: &str = "DONEGATE_CACHE_SIZE";
const USUAL_LIMIT: u64 = 10 << 30;
/// Holds the limit and the size at the last measurement, and then the size of each new layer.
pub(super) const USAGE: &str = "usage";

/// The limit that the user has chosen, if any.
pub fn cache_size(env: &Environment) -> Result<Option<u64>, String> {
    let parse = |text: &str| match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.0),
        Err(_) => Err(format!("{VARIABLE} is not a size. Write it like `20GiB`")),
    };
    variable(env, VARIABLE).map(parse).transpose()
}

/// The blocks of each inode below `folder`, and its number of links.
fn inodes(folder: &Path) -> impl Iterator<Item = (u64, u64, u64)> + use<> {
    let all = walkdir::WalkDir::new(folder).into_iter().flatten();
    let all = all.filter_map(|entry| entry.metadata().ok());
    all.map(|it| (it.ino(), it.blocks() * 512, if it.is_dir() { 1 } else { it.nlink() }))
}

impl Store {
    /// Call it before the layer is published. Without a tally, the next trim measures.
    pub(super) fn tally_layer(&self, draft: &Path) {
        let usage = self.root.join(USAGE);
        let is_first = !self.root.join("layers").exists();
        let Ok(mut tally) = File::options().append(true).create(is_first).open(&usage) else {
            return;
        };
        // Git's objects have a second link in a cache.
        let objects = HashSet::<u64>::from_iter(
            inodes(&draft.join(layers::FILES).join(".git/objects")).map(|(inode, ..)| inode),
        );
        let is_new = |(inode, _, links): &(u64, u64, u64)| {
            *links == 1 || (*links == 2 && objects.contains(inode))
        };
        let size: u64 = inodes(draft).filter(is_new).map(|(_, bytes, _)| bytes).sum();
        let lines = format!("{}{size}\n", if is_first { "0\n0\n" } else { "" });
        if tally.write_all(lines.as_bytes()).is_err() {
            let _ = fs::remove_file(usage);
        }
    }

    fn needs_trim(&self, limit: u64) -> bool {
        let tally = fs::read_to_string(self.root.join(USAGE)).unwrap_or_default();
        let numbers = Vec::from_iter(tally.lines().filter_map(|line| line.parse::<u64>().ok()));
        let [last_limit, measured, added @ ..] = &numbers[..] else {
            return self.root.join("layers").exists();
        };
        let added: u64 = added.iter().sum();
        // What could not be freed last time is not measured again for every small edit.
        measured + added > limit
            && (*last_limit != limit || *measured <= limit || added > limit / 8)
    }
}

/// What the layers take, with each shared file counted once.
#[derive(Default)]
struct Usage {
    layers: HashMap<String, Vec<u64>>,
    /// The size of each inode, and how many layers have it.
    inodes: HashMap<u64, (u64, usize)>,
}

impl Usage {
    fn measure_new(&mut self, store: &Store) -> Result<()> {
        for name in names(&store.root.join("layers"))? {
            if !self.layers.contains_key(&name) {
                let found = HashMap::<u64, u64>::from_iter(
                    inodes(&store.layer(&name)).map(|(inode, bytes, _)| (inode, bytes)),
                );
                for (inode, bytes) in &found {
                    self.inodes.entry(*inode).or_insert((*bytes, 0)).1 += 1;
                }
                self.layers.insert(name, found.into_keys().collect());
            }
        }
        Ok(())
    }

    /// The layers to free, and what is left then. It goes down to three quarters of the limit, so
    /// that the next run does not have to trim again.
    fn choose(
        &self,
        store: &Store,
        limit: u64,
        recent: &[String],
    ) -> Result<(BTreeSet<String>, u64)> {
        let pinned = store.pins()?.into_iter().flat_map(|(_, stack)| stack);
        let spared = HashSet::<String>::from_iter(pinned.chain(recent.iter().cloned()));
        let mut layers = Vec::from_iter(self.layers.iter().filter(|it| !spared.contains(it.0)));
        let last_use = |name: &str| store.last_use(name).filter(|_| !name.starts_with(TRASH));
        layers.sort_by_cached_key(|(name, inodes)| (last_use(name), inodes.len()));
        let (mut inodes, mut doomed) = (self.inodes.clone(), BTreeSet::new());
        let mut size: u64 = inodes.values().map(|(bytes, _)| bytes).sum();
        let target = if size > limit { limit / 4 * 3 } else { limit };
        for (name, own) in layers {
            if size <= target {
                break;
            }
            for inode in own {
                if let Some((bytes, users)) = inodes.get_mut(inode) {
                    *users -= 1;
                    size -= if *users == 0 { *bytes } else { 0 };
                }
            }
            doomed.insert(name.clone());
        }
        Ok((doomed, size))
    }
}

impl WorkspaceStore {
    fn limit(&self) -> Result<u64> {
        if let Ok(Some(chosen)) = cache_size(&self.user) {
            return Ok(chosen);
        }
        let disk = rustix::fs::statvfs(&self.store.root).doing("measure", &self.store.root)?;
        // Some file systems tell no size.
        let quarter = Some(disk.f_blocks.saturating_mul(disk.f_frsize) / 4).filter(|it| *it > 0);
        Ok(quarter.unwrap_or(USUAL_LIMIT).min(USUAL_LIMIT))
    }

    /// Spares the pinned layers, and those of the run that has just ended: the next is likely to
    /// need them. It gives way to any other work, which will trim when it ends.
    pub(super) fn trim(&self, recent: &[String]) -> Result<()> {
        let (store, limit) = (&self.store, self.limit()?);
        if !store.needs_trim(limit) {
            return Ok(());
        }
        let Some(_alone) = Lock::if_free(&store.root.join("trim-lock"))? else { return Ok(()) };
        let (mut usage, mut rescue) = (Usage::default(), Rescue::new(self));
        {
            // The slow parts are done while runs go on.
            let _no_gc = Lock::shared(&store.root.join("lock"))?;
            usage.measure_new(store)?;
            let (mut doomed, _) = usage.choose(store, limit, recent)?;
            rescue.all(&store.stacks(&mut Vec::new())?, &mut doomed, &mut Vec::new())?;
        }
        let Some(lock) = soon(&store.root.join("lock"))? else { return Ok(()) };
        let mut collection = self.collection(lock)?;
        collection.clear_scratch(&collection.idle())?;
        usage.measure_new(store)?;
        let (doomed, left) = usage.choose(store, limit, recent)?;
        collection.drop_layers(doomed, &mut rescue)?;
        collection.drop_unused_sources()?;
        let tally = store.root.join(USAGE);
        let _ = fs::write(tally, format!("{limit}\n{left}\n"));
        collection.end().problems.into_iter().next().map_or(Ok(()), Err)
    }
}

fn soon(lock: &Path) -> Result<Option<Lock>> {
    for _ in 0..50 {
        if let Some(lock) = Lock::if_free(lock)? {
            return Ok(Some(lock));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(None)
}

impl Collection {
    /// A source's cache goes with the last layer that it describes.
    fn drop_unused_sources(&mut self) -> Result<()> {
        let store = self.workspaces.store.clone();
        let sources = store.root.join("sources");
        for cache in names(&sources)?.iter().map(|name| sources.join(name)) {
            if !layers::bottom_of(&cache).is_some_and(|name| store.layer(&name).is_dir()) {
                self.throw_away(&cache);
            }
        }
        Ok(())
    }
}
