//! Deleting the bases and blobs that no record leads to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Frozen, Sweeper, in_lanes, with_digest};

use super::error::{Doing, Result};
use super::folder::{self, Folder};
use super::gc::Collection;
use super::inputs::INPUTS;
use super::layers::{FILES, LISTING};
use super::live::shelf_area;
use super::parcel::Parcel;
use super::reach::{Reach, in_text};
use super::rescue::files_in;
use super::shipping::{BASES, parcel, remote_of, send_base};
use super::store::{self, Stack, Store, names};
use super::{GitAddress, WorkspaceStore, clone};

/// Whether a layer keeps `path` in those below it from being seen. `holds` tells whether it has
/// something at a path, and if so whether that is a folder which merges with theirs.
pub(super) fn hides(path: &Path, holds: impl Fn(&Path) -> Option<bool>) -> bool {
    let mut leading = path.ancestors().filter(|above| !above.as_os_str().is_empty());
    leading.any(|above| holds(above).is_some_and(|merges| above == path || !merges))
}

/// For each layer that is never the topmost, the layers above it in each of the stacks.
fn covered<T: Clone + Eq + std::hash::Hash>(stacks: &[Vec<T>]) -> HashMap<T, HashSet<&[T]>> {
    let mut covers = HashMap::<T, HashSet<&[T]>>::new();
    for stack in stacks {
        for (depth, layer) in stack.iter().enumerate() {
            covers.entry(layer.clone()).or_default().insert(&stack[..depth]);
        }
    }
    covers.retain(|_, above| above.iter().all(|layers| !layers.is_empty()));
    covers
}

impl WorkspaceStore {
    /// The runs that have anything in the object store.
    pub fn runs_in_object_store(&self) -> Result<Vec<String>> {
        let Some(remote) = self.blobs().remote() else { return Ok(Vec::new()) };
        Ok(remote.list(INPUTS)?.iter().map(|inputs| inputs.name().to_owned()).collect())
    }
}

impl Collection {
    /// Sweeps the state folder. `reach` has every log as it was after `frozen` began.
    pub fn sweep(&mut self, reach: &mut Reach, frozen: &Frozen) -> Result<()> {
        let store = self.workspaces.store.clone();
        store.pins()?.into_iter().for_each(|(id, _)| reach.add(id));
        reach.follow()?;
        // Each entry only names a blob, which no log does.
        self.freed.discard(&store.home.join("baselines"));
        let dead = Vec::from_iter(store.base_ids()?.into_iter().filter(|id| !reach.has(*id)));
        for id in &dead {
            self.freed.bases += usize::from(store.base(*id).is_ok_and(|it| store.has(&it.stack)));
            let path = store.base_path(*id);
            fs::remove_file(&path).doing("remove", &path)?;
        }
        if !dead.is_empty() {
            store::sync_folder(&store.root.join("bases"))?;
        }
        let held = HashSet::<Digest>::from_iter(in_text(&frozen.held));
        for blob in store.blobs.sizes()?.into_keys() {
            if !reach.has(blob) && !held.contains(&blob) {
                self.freed.discard(&store.blobs.path(blob));
            }
        }
        let folders = store.root.join("folders");
        for name in names(&folders)? {
            if !name.parse().is_ok_and(|tree| reach.has(tree)) {
                self.throw_away(&folders.join(name));
            }
        }
        Ok(())
    }

    /// After a sweep: frees the layers that no base is made of, and empties the files that later
    /// layers hide from every base.
    pub fn scrub_layers(&mut self, reach: &Reach) -> Result<()> {
        let store = self.workspaces.store.clone();
        let entries = store.stacks(&mut Vec::new())?.into_values();
        let stacks = entries.chain(store.pins()?.into_iter().map(|(_, stack)| stack));
        let stacks: Vec<Stack> = stacks.filter(|stack| store.has(stack)).collect();
        self.drop_layers_but(&stacks.iter().flatten().cloned().collect())?;
        covered(&stacks).iter().try_for_each(|(layer, above)| scrub(&store, layer, above, reach))
    }

    /// Frees all that has been fetched from a git address.
    pub fn drop_clones_of(&mut self, repo: &str) -> Result<()> {
        let Ok(address) = GitAddress::parse(repo) else { return Ok(()) };
        let place = clone::place(&self.workspaces.store.home, &address);
        let clones = names(&place)?.into_iter().map(|name| place.join(name));
        clones.filter(|clone| clone.is_dir()).for_each(|clone| self.throw_away(&clone));
        Ok(())
    }

    /// Sweeps the object store, with the inputs and shelves of `runs`.
    pub fn sweep_remote(
        &mut self,
        sweeper: &Sweeper,
        reach: &Reach,
        runs: &[String],
    ) -> Result<()> {
        let store = self.workspaces.store.clone();
        let remote = remote_of(&store.blobs)?;
        let mut dead = Vec::new();
        for run in runs {
            dead.extend(remote.list(&shelf_area(run))?);
        }
        let inputs = remote.list(INPUTS)?.into_iter();
        dead.extend(inputs.filter(|inputs| runs.iter().any(|run| run == inputs.name())));
        let mut live = Vec::new();
        for base in remote.list(BASES)? {
            match base.digest() {
                Some(id) if reach.has(id) => live.push(id),
                Some(_) => dead.push(base),
                None => {}
            }
        }
        let packs = repack(&store, &live)?;
        let is_dead = |blob: Digest| !reach.has(blob) && !packs.contains(&blob);
        dead.extend(remote.list(BLOBS)?.into_iter().filter(|it| it.digest().is_some_and(is_dead)));
        self.freed.remote_bytes += dead.iter().map(|object| object.size).sum::<u64>();
        Ok(sweeper.delete(&Vec::from_iter(dead.into_iter().map(|object| object.key)))?)
    }
}

/// A live sandbox may have the layer, so each file keeps its name and is replaced in one step.
fn scrub(store: &Store, name: &str, above: &HashSet<&[String]>, reach: &Reach) -> Result<()> {
    let holds = |layer: &str, path: &Path| {
        let place = store.layer(layer).join(FILES).join(path);
        let (parent, name) = Folder::beside(&place).ok()?;
        let is_folder = folder::kind(&parent.stat(name).ok()?).is_dir();
        Some(is_folder && !parent.folder(name).and_then(|it| it.is_opaque()).unwrap_or(false))
    };
    let layer = store.layer(name);
    for path in files_in(&layer.join(FILES))? {
        let is_hidden =
            |layers: &&[String]| layers.iter().any(|it| hides(&path, |at| holds(it, at)));
        if !above.iter().all(is_hidden) {
            continue;
        }
        let file = layer.join(FILES).join(&path);
        // A base whose other layers were freed still reads its own files here.
        let digest = File::open(&file).and_then(with_digest).map(|(_, digest)| digest);
        if digest.is_ok_and(|digest| reach.has(digest) || digest == Digest::of("")) {
            continue;
        }
        // No later layer may be built on this one.
        super::remove::all(&layer.join(LISTING))?;
        let empty = tempfile::NamedTempFile::with_prefix_in(".draft-", &layer);
        empty.and_then(|empty| Ok(empty.persist(&file)?)).doing("empty", &file)?;
    }
    Ok(())
}

/// Takes out of the bases' packs what later layers hide from all of them. Gives the blobs that
/// they then consist of.
fn repack(store: &Store, bases: &[Digest]) -> Result<HashSet<Digest>> {
    let (blobs, remote) = (&store.blobs, remote_of(&store.blobs)?);
    let shipped = in_lanes(bases, |id| store.shipped(*id).map(|it| it.map(|it| (*id, it))))?;
    let shipped = Vec::from_iter(shipped.into_iter().flatten());
    let stacks = Vec::from_iter(shipped.iter().map(|(_, base)| base.layers.clone()));
    let all = Vec::from_iter(BTreeSet::from_iter(stacks.iter().flatten().copied()));
    let parcels = in_lanes(&all, |digest| parcel(blobs, *digest).map(|it| (*digest, it)))?;
    let mut parcels = HashMap::<Digest, Parcel>::from_iter(parcels);
    let (mut replaced, mut smaller) = (HashMap::new(), Vec::new());
    for (layer, above) in covered(&stacks) {
        let is_hidden = |path: &Path| {
            above.iter().all(|layers| layers.iter().any(|it| parcels[it].hides(path)))
        };
        if let Some(rest) = parcels[&layer].without(remote, blobs.folder(), is_hidden)? {
            let listed = store::encode(&rest)?;
            let digest = Digest::of(&listed);
            remote.write(&format!("{BLOBS}/{digest}"), &listed)?;
            replaced.insert(layer, digest);
            smaller.push((digest, rest));
        }
    }
    for (id, base) in shipped {
        if base.layers.iter().any(|layer| replaced.contains_key(layer)) {
            let layers = base.layers.iter().map(|it| *replaced.get(it).unwrap_or(it));
            send_base(blobs, id, base.record, layers.collect())?;
        }
    }
    parcels.retain(|digest, _| !replaced.contains_key(digest));
    parcels.extend(smaller);
    Ok(parcels.iter().flat_map(|(digest, it)| it.packs().iter().chain([digest])).copied().collect())
}
