//! A source while it is being read: scanning it, and copying the scan into a base.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_host::parallel::parallel_map;

use super::admission::Admission;
use super::base::{Base, Origin, Record};
use super::error::{Result, WorkspaceError};
use super::folder::{Folder, Stamp};
use super::git::{Git, Repository, Tracked};
use super::hidden::Hidden;
use super::ignore::IgnoreRules;
use super::lister::Ahead;
use super::listing::{Item, Kind, Listing};
use super::scan::{Scan, Scanner};
use super::store::{self, BaseEntry, Lock, Tenancy};
use super::{WorkspaceStore, apply, layers, paths};

/// How often a source is copied before a file that keeps changing is an error.
const MOST_TRIES: u32 = 6;
/// Anything else may never come to rest: a build's output, an editor's swap files.
const MOST_TRIES_FOR_THE_REST: u32 = 2;
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Source<'a> {
    workspaces: &'a WorkspaceStore,
    pub(super) path: PathBuf,
    /// Where a sandbox has it, if not at `path`.
    pub(super) shown_at: Option<PathBuf>,
    pub(super) root: Folder,
    pub(super) git: Git,
    pub(super) tenancy: Tenancy<'a>,
    _no_apply: Lock,
}

/// What git knows of a source.
#[derive(Default)]
pub(super) struct Checkout<'a> {
    pub(super) repository: Option<Repository<'a>>,
    pub(super) prefix: PathBuf,
    tracked: Tracked,
}

/// How the paths of a source stood when it was scanned, and whether each is a file that counts.
#[derive(Default)]
pub(super) struct Stamps(Vec<(PathBuf, Stamp, bool)>);

impl<'a> Checkout<'a> {
    pub(super) fn find(source: &'a Source) -> Result<Self> {
        let Some((repository, prefix)) = Repository::around(&source.git, &source.path)? else {
            return Ok(Self::default());
        };
        let tracked = repository.tracked()?;
        // A folder that merely lies inside a repository, such as one of dotfiles, is no part of it.
        let belongs = prefix.as_os_str().is_empty()
            || tracked.iter().any(|(path, _)| path.starts_with(&prefix));
        Ok(Self { repository: belongs.then_some(repository), prefix, tracked })
    }

    pub(super) fn tracked_paths(&self) -> HashSet<OsString> {
        self.tracked
            .iter()
            .filter_map(|(path, _)| Some(path.strip_prefix(&self.prefix).ok()?.into()))
            .collect()
    }
}

impl<'a> Source<'a> {
    pub(super) fn open(workspaces: &'a WorkspaceStore, owner: &str, path: &Path) -> Result<Self> {
        let open = path.canonicalize().and_then(|path| Ok((Folder::open(&path)?, path)));
        let (root, path) =
            open.map_err(|source| WorkspaceError::Source { path: path.into(), source })?;
        let tenancy = workspaces.store.enter(owner)?;
        let no_apply = apply::hold_off(&workspaces.store, &path)?;
        let git = Git::new(&path, tenancy.scratch()?, &workspaces.user);
        Ok(Self { workspaces, path, shown_at: None, root, git, tenancy, _no_apply: no_apply })
    }

    pub(super) fn hidden(&self, policy: &PathPolicy, hide: &[PathBuf]) -> Result<Hidden> {
        let store = self.tenancy.store;
        if store.home.canonicalize().is_ok_and(|home| home == self.path) {
            return Err(WorkspaceError::SourceIsHome(self.path.clone()));
        }
        let mut hidden = Hidden::new(policy.hidden().clone());
        for path in
            hide.iter().map(PathBuf::as_path).chain([&*store.home]).chain(store.blobs.folders())
        {
            let real = path.canonicalize().unwrap_or_else(|_| path.into());
            let inside =
                real.strip_prefix(&self.path).ok().filter(|inside| paths::stays_inside(inside));
            inside.into_iter().for_each(|inside| hidden.add(inside.into()));
        }
        Ok(hidden)
    }

    /// Scans the source and calls `take`, again if the source has changed meanwhile. A copy made
    /// during a checkout or a save would hold a state that never existed.
    pub(super) fn at_rest<T>(
        &self,
        hidden: &Hidden,
        include: &[String],
        mut take: impl FnMut(&Checkout, Scan) -> Result<T>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            let mut stamps = Stamps::default();
            stamps.add(&self.root, ".".into());
            let (checkout, scan) = self.scan(hidden, include)?;
            checkout.repository.iter().for_each(|it| stamps.add(&self.root, it.index_file()));
            stamps.0.extend(scan.listing.iter().map(|(at, it)| (at.clone(), it.stamp, it.counts)));
            let taken = take(&checkout, scan);
            match stamps.changed(&self.root) {
                Some((path, true)) if tries == MOST_TRIES => {
                    return Err(WorkspaceError::Restless(path.into()));
                }
                Some((_, true)) => std::thread::sleep(PAUSE * (tries - 1)),
                Some(_) if tries < MOST_TRIES_FOR_THE_REST => {}
                _ => return taken,
            }
        }
    }

    fn scan(&self, hidden: &Hidden, include: &[String]) -> Result<(Checkout<'_>, Scan)> {
        let root = &self.root;
        // While git reads its index.
        let (checkout, ahead) = std::thread::scope(|scope| {
            let listing = scope.spawn(|| Ahead::of(root, hidden));
            let checkout = Checkout::find(self).map(|it| (it.tracked_paths(), it));
            (checkout, listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (tracked, checkout) = checkout?;
        let rules = match &checkout.repository {
            Some(repository) => repository.outer_rules(&checkout.prefix)?,
            None => IgnoreRules::new(&checkout.prefix),
        };
        let scanner = self.scanner(rules, hidden.clone(), include, tracked)?;
        Ok((checkout, Scanner { learns_rules: true, ..scanner }.scan_listed(root, ahead)?))
    }

    pub(super) fn scanner(
        &self,
        rules: IgnoreRules,
        hidden: Hidden,
        include: &[String],
        tracked: HashSet<OsString>,
    ) -> Result<Scanner<'_>> {
        let (source, git, admission) = (&self.path, &self.git, Admission::new(include)?);
        Ok(Scanner { source, git, rules, learns_rules: false, hidden, admission, tracked })
    }

    /// Copies and records the scan. `instead` takes the place of the files that count in it.
    pub(super) fn publish(
        &self,
        checkout: &Checkout,
        mut scan: Scan,
        instead: Option<&Listing>,
    ) -> Result<Base> {
        let (store, repository) = (self.tenancy.store, checkout.repository.as_ref());
        // Copies are shared only among captures that hide the same paths.
        let key = Digest::of(store::encode(&(paths::bytes(&self.path), &scan.hidden))?);
        let (cache, histories) =
            (store.root.join("sources").join(key.to_string()), store.root.join("histories"));
        let _building = Lock::exclusive(&cache.join("lock"))?;
        let git = repository.map(|it| it.for_sandbox(&scan, &checkout.tracked, &cache, &histories));
        let git = git.transpose()?;
        if let Some(files) = instead {
            replace_counted(&mut scan, files);
        }
        let Scan { mut listing, rules, hidden, included, notes } = scan;
        if let Some(git) = &git {
            listing.add_git(&git.parts)?;
        }
        let stack = layers::build(&self.tenancy, &cache, &self.root, &mut listing)?;
        let left_out = notes.left_out.into_iter().map(|path| (path, ())).collect();
        let record = Record {
            source: self.shown_at.as_ref().unwrap_or(&self.path).clone(),
            files: listing.counted(),
            ignored: notes.ignored,
            unreadable: notes.unreadable,
            object_format: repository.map(Repository::object_format).unwrap_or_default(),
            head: repository.and_then(Repository::head),
            rules,
            hidden,
            prepared: Default::default(),
            origin: Some(Origin { included, left_out, committed: git.and_then(|it| it.committed) }),
            laid: Default::default(),
        };
        let entry = BaseEntry { record: store.blobs.put(&store::encode(&record)?)?, stack };
        let id = identify(entry.record, &listing)?;
        self.tenancy.publish_base(id, &entry)?;
        Ok(Base::new(&self.workspaces.store, id, record))
    }
}

impl Stamps {
    fn add(&mut self, root: &Folder, path: PathBuf) {
        self.0.extend(root.stat(&path).ok().map(|stat| (path, Stamp::of(&stat), false)));
    }

    /// A path that has changed since, and whether it counts. One that counts is preferred.
    fn changed(&self, root: &Folder) -> Option<(&Path, bool)> {
        let is_same = parallel_map(&self.0, |(path, stamp, _)| {
            root.stat(path).is_ok_and(|stat| Stamp::of(&stat) == *stamp)
        });
        let changed = self.0.iter().zip(is_same).filter(|(_, is_same)| !is_same);
        changed.map(|((path, _, counts), _)| (path.as_path(), *counts)).max_by_key(|it| it.1)
    }
}

fn replace_counted(scan: &mut Scan, files: &Listing) {
    // Python trusts compiled files by time and size alone, and these came from other sources.
    let is_compiled = |path: &Path| path.iter().any(|name| name == "__pycache__");
    scan.notes.ignored.retain(|path, ()| !is_compiled(path));
    let ignored = &scan.notes.ignored;
    scan.listing.retain(|path, item| {
        let is_ignored = || path.ancestors().any(|above| ignored.contains_key(above));
        let leads_on =
            item.kind == Kind::Folder && (ignored.has_under(path) || files.has_under(path));
        leads_on || (!item.counts && !is_compiled(path) && is_ignored())
    });
    for (path, item) in files.iter() {
        scan.listing.place(path.clone(), Item { counts: true, ..item.clone() });
    }
}

/// Hashes all that a test could tell apart. Times, git's index and the packing of its objects
/// are left out, so that `touch`, `git status` and `git gc` cost no new baseline.
fn identify(record: Digest, listing: &Listing) -> Result<Digest> {
    let incidental = |path: &[u8]| {
        [".git/objects", ".git/index", ".git/sharedindex"]
            .iter()
            .any(|part| path.starts_with(part.as_bytes()))
    };
    let rest = listing
        .iter()
        .map(|(path, item)| (paths::bytes(path), item))
        .filter(|(path, _)| !incidental(path));
    let rest: Vec<_> = rest
        .map(|(path, item)| (item.mode, (!item.counts).then_some((path, &item.kind, item.digest))))
        .collect();
    Ok(Digest::of(store::encode(&(record, rest))?))
}
