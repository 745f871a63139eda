//! Keeps the layers under a size limit, by evicting the least recently used.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use donegate_host::environment::{Environment, variable};

use super::rescue::Rescue;
use super::{Collection, TRASH};
use crate::disk::{self, Lock, names};
use crate::error::{IoContext, Result};
use crate::store::{LocalStore, USAGE, WorkspaceStore, inodes, layers};

const VARIABLE: &str = "DONEGATE_CACHE_SIZE";
const USUAL_LIMIT: u64 = 10 << 30;

pub fn cache_size(env: &Environment) -> Result<Option<u64>, String> {
    let parse = |text: &str| match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.0),
        Err(_) => Err(format!("{VARIABLE} is not a size. Write it like `20GiB`")),
    };
    variable(env, VARIABLE).map(parse).transpose()
}

/// What the layers take, with each shared file counted once.
#[derive(Default)]
struct Usage {
    layers: HashMap<String, Vec<u64>>,
    /// The size of each inode, and how many layers have it.
    inodes: HashMap<u64, (u64, usize)>,
}

impl Usage {
    fn measure_new(&mut self, store: &LocalStore) -> Result<()> {
        for name in names(&store.root.join("layers"))? {
            if !self.layers.contains_key(&name) {
                let found = inodes(&store.layer(&name)).map(|(inode, bytes, _)| (inode, bytes));
                let found: HashMap<u64, u64> = found.collect();
                for (inode, bytes) in &found {
                    self.inodes.entry(*inode).or_insert((*bytes, 0)).1 += 1;
                }
                self.layers.insert(name, found.into_keys().collect());
            }
        }
        Ok(())
    }

    /// Returns the layers to evict, and the size that remains. It goes down to three quarters of
    /// the limit, so that the next run does not have to trim again.
    fn choose(
        &self,
        store: &LocalStore,
        limit: u64,
        recent: &[String],
    ) -> Result<(BTreeSet<String>, u64)> {
        let pinned = store.pins()?.into_iter().flat_map(|(_, stack)| stack);
        let spared = HashSet::<String>::from_iter(pinned.chain(recent.iter().cloned()));
        let mut layers = Vec::from_iter(self.layers.iter().filter(|it| !spared.contains(it.0)));
        let last_use = |name: &str| store.last_use(name).filter(|_| !name.starts_with(TRASH));
        layers.sort_by_cached_key(|(name, inodes)| (last_use(name), inodes.len()));
        let (mut inodes, mut evicted) = (self.inodes.clone(), BTreeSet::new());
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
            evicted.insert(name.clone());
        }
        Ok((evicted, size))
    }
}

impl WorkspaceStore {
    fn limit(&self) -> Result<u64> {
        if let Ok(Some(chosen)) = cache_size(&self.user) {
            return Ok(chosen);
        }
        let disk = rustix::fs::statvfs(&self.store.root).doing("measure", &self.store.root)?;
        // Some file systems report a size of zero.
        let quarter = Some(disk.f_blocks.saturating_mul(disk.f_frsize) / 4).filter(|it| *it > 0);
        Ok(quarter.unwrap_or(USUAL_LIMIT).min(USUAL_LIMIT))
    }

    /// Spares the pinned layers, and the `recent` ones, which the next run is likely to need. If
    /// the store is busy it gives up, since the other process will trim when its run ends.
    pub(crate) fn trim(&self, recent: &[String]) -> Result<()> {
        let (store, limit) = (&self.store, self.limit()?);
        if !store.needs_trim(limit) {
            return Ok(());
        }
        let Some(_lock) = Lock::if_free(&store.root.join("trim-lock"))? else { return Ok(()) };
        let (mut usage, mut rescue) = (Usage::default(), Rescue::new(self));
        {
            // The slow parts need only the shared lock, so other runs can go on.
            let _no_gc = Lock::shared(&store.root.join("lock"))?;
            usage.measure_new(store)?;
            let (mut evicted, _) = usage.choose(store, limit, recent)?;
            rescue.all(&store.stacks(&mut Vec::new())?, &mut evicted, &mut Vec::new())?;
        }
        let Some(lock) = soon(&store.root.join("lock"))? else { return Ok(()) };
        let mut collection = self.collection(lock)?;
        collection.clear_scratch(&collection.idle())?;
        usage.measure_new(store)?;
        let (evicted, left) = usage.choose(store, limit, recent)?;
        collection.drop_layers(evicted, &mut rescue)?;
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
        for cache in disk::paths_in(&store.root.join("sources"))? {
            if !layers::bottom_of(&cache).is_some_and(|name| store.layer(&name).is_dir()) {
                self.move_to_trash(&cache);
            }
        }
        Ok(())
    }
}
