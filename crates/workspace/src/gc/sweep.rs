//! The sweep phase of gc: deletes the bases and blobs that were not marked.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Frozen, Sweeper, parallel_io, with_digest};

use super::mark::in_text;
use super::rescue::files_in;
use super::{Collection, Reachable};
use crate::disk::{self, Folder, folder, names, remove};
use crate::error::{IoContext, Result};
use crate::git::{GitAddress, clone};
use crate::store::{
    Archive, BASES, FILES, INPUTS, LISTING, LocalStore, Stack, WorkspaceStore, hides, load_archive,
    remote_of, send_base, shelf_area,
};

type Above<'a, T> = HashSet<&'a [T]>;

/// For each layer that is never the topmost, the layers above it in each of the stacks.
fn covered<T: Clone + Eq + std::hash::Hash>(stacks: &[Vec<T>]) -> HashMap<T, Above<'_, T>> {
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
    pub fn runs_in_object_store(&self) -> Result<Vec<String>> {
        let Some(remote) = self.blobs().remote() else { return Ok(Vec::new()) };
        Ok(remote.list(INPUTS)?.iter().map(|inputs| inputs.name().to_owned()).collect())
    }
}

impl Collection {
    /// Sweeps the state folder. `marked` must cover every log as it was after `frozen` began.
    pub fn sweep(&mut self, marked: &mut Reachable, frozen: &Frozen) -> Result<()> {
        let store = self.workspaces.store.clone();
        store.pins()?.into_iter().for_each(|(id, _)| marked.add(id));
        marked.follow()?;
        // The baseline cache refers to blobs that no log names, which are about to go.
        self.freed.discard(&store.home.join("baselines"));
        let dead = Vec::from_iter(store.base_ids()?.into_iter().filter(|id| !marked.has(*id)));
        for id in &dead {
            self.freed.bases += usize::from(store.base(*id).is_ok_and(|it| store.has(&it.stack)));
            let path = store.base_path(*id);
            fs::remove_file(&path).doing("remove", &path)?;
        }
        if !dead.is_empty() {
            disk::sync_folder(&store.root.join("bases"))?;
        }
        let held = HashSet::<Digest>::from_iter(in_text(&frozen.held));
        for blob in store.blobs.sizes()?.into_keys() {
            if !marked.has(blob) && !held.contains(&blob) {
                self.freed.discard(&store.blobs.path(blob));
            }
        }
        let folders = store.root.join("folders");
        for name in names(&folders)? {
            if !name.parse().is_ok_and(|changes| marked.has(changes)) {
                self.move_to_trash(&folders.join(name));
            }
        }
        Ok(())
    }

    /// After a sweep: frees the layers that no base is made of, and empties the files that later
    /// layers hide from every base.
    pub fn scrub_layers(&mut self, marked: &Reachable) -> Result<()> {
        let store = self.workspaces.store.clone();
        let entries = store.stacks(&mut Vec::new())?.into_values();
        let stacks = entries.chain(store.pins()?.into_iter().map(|(_, stack)| stack));
        let stacks: Vec<Stack> = stacks.filter(|stack| store.has(stack)).collect();
        self.drop_layers_but(&stacks.iter().flatten().cloned().collect())?;
        covered(&stacks).iter().try_for_each(|(layer, above)| scrub(&store, layer, above, marked))
    }

    pub fn drop_clones_of(&mut self, repo: &str) -> Result<()> {
        let Ok(address) = GitAddress::parse(repo) else { return Ok(()) };
        let place = clone::place(&self.workspaces.store.home, &address);
        let clones = disk::paths_in(&place)?.into_iter();
        clones.filter(|clone| clone.is_dir()).for_each(|clone| self.move_to_trash(&clone));
        Ok(())
    }

    /// Sweeps the object store, with the inputs and shelves of `runs`.
    pub fn sweep_remote(
        &mut self,
        sweeper: &Sweeper,
        marked: &Reachable,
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
                Some(id) if marked.has(id) => live.push(id),
                Some(_) => dead.push(base),
                None => {}
            }
        }
        let packs = repack(&store, &live)?;
        let is_dead = |blob: Digest| !marked.has(blob) && !packs.contains(&blob);
        dead.extend(remote.list(BLOBS)?.into_iter().filter(|it| it.digest().is_some_and(is_dead)));
        self.freed.remote_bytes += dead.iter().map(|object| object.size).sum::<u64>();
        Ok(sweeper.delete(&Vec::from_iter(dead.into_iter().map(|object| object.key)))?)
    }
}

/// A live sandbox may have the layer mounted, so each file is replaced atomically, not removed.
fn scrub(store: &LocalStore, name: &str, above: &Above<String>, marked: &Reachable) -> Result<()> {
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
        if digest.is_ok_and(|digest| marked.has(digest) || digest == Digest::of("")) {
            continue;
        }
        // Without its listing, no later layer is built on this one.
        remove::all(&layer.join(LISTING))?;
        let empty = tempfile::NamedTempFile::with_prefix_in(".draft-", &layer);
        empty.and_then(|empty| Ok(empty.persist(&file)?)).doing("empty", &file)?;
    }
    Ok(())
}

/// Drops from the bases' packs the files that higher layers hide. Returns the blobs still in use.
fn repack(store: &LocalStore, bases: &[Digest]) -> Result<HashSet<Digest>> {
    let (blobs, remote) = (&store.blobs, remote_of(&store.blobs)?);
    let uploaded =
        parallel_io(bases, |id| store.remote_base(*id).map(|it| it.map(|it| (*id, it))))?;
    let uploaded = Vec::from_iter(uploaded.into_iter().flatten());
    let stacks = Vec::from_iter(uploaded.iter().map(|(_, base)| base.layers.clone()));
    let all = Vec::from_iter(BTreeSet::from_iter(stacks.iter().flatten().copied()));
    let archives =
        parallel_io(&all, |digest| load_archive(blobs, *digest).map(|it| (*digest, it)))?;
    let mut archives = HashMap::<Digest, Archive>::from_iter(archives);
    let (mut replaced, mut smaller) = (HashMap::new(), Vec::new());
    for (layer, above) in covered(&stacks) {
        let is_hidden = |path: &Path| {
            above.iter().all(|layers| layers.iter().any(|it| archives[it].hides(path)))
        };
        if let Some(rest) = archives[&layer].without(remote, blobs.folder(), is_hidden)? {
            let listed = disk::encode(&rest)?;
            let digest = Digest::of(&listed);
            remote.write(&format!("{BLOBS}/{digest}"), &listed)?;
            replaced.insert(layer, digest);
            smaller.push((digest, rest));
        }
    }
    for (id, base) in uploaded {
        if base.layers.iter().any(|layer| replaced.contains_key(layer)) {
            let layers = base.layers.iter().map(|it| *replaced.get(it).unwrap_or(it));
            send_base(blobs, id, base.record, layers.collect())?;
        }
    }
    archives.retain(|digest, _| !replaced.contains_key(digest));
    archives.extend(smaller);
    let packs = archives.values().flat_map(Archive::packs);
    Ok(packs.chain(archives.keys()).copied().collect())
}
