//! A run's inputs, uploaded so that any machine can drive it: the base, hidden tests, skills, and
//! the frozen copy that a trusted repository's commands run from.

use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use donegate_store::blobs::with_digest;
use serde::{Deserialize, Serialize};

use crate::base::{Base, Contents, Target, Writer};
use crate::change_set::{Change, ChangeSet};
use crate::disk::{self, PathMap, Scratch, folder};
use crate::error::{CaptureError, CheckoutError, IoContext, Result};
use crate::store::{INPUTS, WorkspaceStore, decoded};

#[derive(Default, Serialize, Deserialize)]
struct Inputs {
    base: Option<Digest>,
    /// The digest of each folder's change set, by the folder's path in the settings.
    folders: PathMap<Digest>,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    HiddenTests,
    Skills,
    Commands,
}

fn key(run: &str) -> String {
    format!("{INPUTS}/{run}")
}

impl WorkspaceStore {
    /// Uploads a run's inputs, if there is an object store. Call it before logging the start.
    pub fn carry(&self, run: &str, settings: &Settings) -> Result<(), CaptureError> {
        if !self.blobs().is_shared() {
            return Ok(());
        }
        // The machine that drives the run pins the base for itself.
        let owner = format!("{run}-inputs");
        let carried = self.capture_for(&owner, settings).and_then(|base| {
            self.share(&owner, &base)?;
            Ok(self.carry_folders(run, settings, Some(base.id()))?)
        });
        self.release(&owner)?;
        carried
    }

    /// For a run that never started, whose inputs would look like another database's.
    pub fn drop_inputs(&self, run: &str) -> Result<()> {
        self.blobs().remote().map_or(Ok(()), |remote| Ok(remote.remove(&[key(run)])?))
    }

    /// As [`WorkspaceStore::carry`], for a run that has its base.
    pub fn carry_folders(
        &self,
        run: &str,
        settings: &Settings,
        base: Option<Digest>,
    ) -> Result<()> {
        if !self.blobs().is_shared() {
            return Ok(());
        }
        let actions = settings.actions.values().map(|action| &action.folder);
        let commands = actions.chain([&settings.approvals.folder]).flatten();
        let frozen = commands.filter_map(|folder| frozen_copy_around(&self.store.home, folder));
        let folders = (frozen.map(|copy| (copy, Content::Commands)))
            .chain(settings.agent.skills.iter().map(|it| (it.clone(), Content::Skills)))
            .chain(settings.verify.hidden.iter().map(|it| (it.clone(), Content::HiddenTests)));
        let mut inputs = Inputs { base, ..Inputs::default() };
        // A missing folder is reported by the code that needs it.
        for (folder, content) in folders.filter(|(folder, _)| folder.is_dir()) {
            if let Entry::Vacant(place) = inputs.folders.entry(folder) {
                let tree = self.tree_of(place.key(), content)?.save(self.blobs())?;
                place.insert(tree);
            }
        }
        self.set_inputs(run, &inputs)
    }

    /// Gives a fork the inputs of the run that it comes from.
    pub fn carry_over(&self, from: &str, to: &str) -> Result<()> {
        self.set_inputs(to, &self.inputs(from)?)
    }

    /// The base that was captured when the run was started, or else a capture now.
    pub fn first_base(&self, run: &str, settings: &Settings) -> Result<Base, CaptureError> {
        if let Some(id) = self.inputs(run)?.base {
            return Ok(self.open(id)?);
        }
        let base = self.capture_for(run, settings)?;
        self.share(run, &base)?;
        Ok(base)
    }

    /// The settings, with each uploaded folder replaced by this machine's copy of it.
    pub fn localise(&self, run: &str, settings: &Settings) -> Result<Settings, CheckoutError> {
        let (inputs, mut local) = (self.inputs(run)?, settings.clone());
        let actions = local.actions.values_mut().map(|action| &mut action.folder);
        let commands = actions.chain([&mut local.approvals.folder]).flatten();
        let commands = commands.map(|path| (Content::Commands, path));
        let paths = (local.agent.skills.iter_mut().map(|path| (Content::Skills, path)))
            .chain(local.verify.hidden.iter_mut().map(|path| (Content::HiddenTests, path)));
        for (content, path) in paths.chain(commands) {
            let depth = if content == Content::Commands { usize::MAX } else { 1 };
            let carried = |above: &Path| Some((above.to_owned(), *inputs.folders.get(above)?));
            let found = path.ancestors().take(depth).find_map(carried);
            if let Some((above, tree)) = found {
                let below = path.iter().skip(above.iter().count()).collect::<PathBuf>();
                *path = self.materialize(tree)?.join(below).components().collect();
            }
        }
        Ok(local)
    }

    fn inputs(&self, run: &str) -> Result<Inputs> {
        let Some(remote) = self.blobs().remote() else { return Ok(Inputs::default()) };
        let memo = self.store.owner_folder(run)?.join("inputs");
        if let Ok(Some(known)) = disk::load(&memo) {
            return Ok(known);
        }
        let Some(bytes) = remote.read(&key(run))? else { return Ok(Inputs::default()) };
        let inputs = decoded(&bytes, &format!("the inputs of run {run}"))?;
        // This is only a cache, so it is harmless if gc has removed the folder.
        let _ = disk::save_unsynced(&memo, &inputs);
        Ok(inputs)
    }

    fn set_inputs(&self, run: &str, inputs: &Inputs) -> Result<()> {
        let Some(remote) = self.blobs().remote() else { return Ok(()) };
        self.blobs().generation()?;
        Ok(remote.write(&key(run), &disk::encode(inputs)?)?)
    }

    pub(super) fn store_files_in(&self, folder: &Path) -> Result<()> {
        self.tree_of(folder, Content::Skills).map(drop)
    }

    /// Stores a folder as its reader will see it: tests and skills are read through symlinks.
    fn tree_of(&self, top: &Path, content: Content) -> Result<ChangeSet> {
        let (mut tree, mut batch) = (ChangeSet::default(), self.blobs().batch());
        // This drops a stale cache, so that a blob found locally is in the object store too.
        self.blobs().generation()?;
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).hidden(content == Content::Skills);
        walk.follow_links(content != Content::Commands);
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
            let entry = entry.map_err(io::Error::other).doing("read", top)?;
            let (path, kind) = (entry.path(), entry.file_type());
            let change = if kind.is_some_and(|kind| kind.is_symlink()) && entry.depth() > 0 {
                Change::Link { target: fs::read_link(path).doing("read", path)? }
            } else if kind.is_some_and(|kind| kind.is_file()) {
                let (file, mut blob) =
                    File::open(path).and_then(with_digest).doing("read", path)?;
                let mode = file.metadata().doing("read", path)?.permissions().mode();
                if self.blobs().open_local(blob).is_err() {
                    blob = batch.put(file)?;
                }
                Change::File { blob, executable: folder::is_executable(mode) }
            } else {
                continue;
            };
            tree.0.insert(path.iter().skip(top.iter().count()).collect(), change);
        }
        batch.commit()?;
        Ok(tree)
    }

    fn materialize(&self, digest: Digest) -> Result<PathBuf, CheckoutError> {
        let parent = self.store.root.join("folders");
        let place = parent.join(digest.to_string());
        if !place.is_dir() {
            let (tree, draft) = (ChangeSet::load(self.blobs(), digest)?, Scratch::within(&parent)?);
            tree.check_paths()?;
            let contents = Contents::new(&self.store, &Vec::new());
            let mut writer = Writer::new(draft.path(), Target::Checkout, &contents);
            tree.changes().try_for_each(|(path, held)| writer.put(path, held))?;
            disk::sync_disk(draft.path())?;
            // A concurrent run may have created the folder first.
            let moved = fs::rename(draft.path(), &place);
            moved
                .or_else(|it| if place.is_dir() { Ok(()) } else { Err(it) })
                .doing("write", &place)?;
        }
        Ok(place)
    }
}

fn frozen_copy_around(home: &Path, folder: &Path) -> Option<PathBuf> {
    let trusted = home.join("trusted");
    let mut names = folder.strip_prefix(&trusted).ok()?.iter();
    Some(trusted.join(names.next()?).join(names.next()?))
}
