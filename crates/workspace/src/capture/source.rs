//! A source that is being captured: scans it, and copies the scan into a base.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_host::parallel::parallel_map;

use super::Result;
use super::around::{self, Outlook};
use super::lister::Prelisted;
use super::scan::Scanner;
use crate::apply;
use crate::base::{Base, Origin, Record};
use crate::disk::{self, Folder, Lock, Stamp, paths};
use crate::error::CaptureError;
use crate::git::{Git, Repository, Tracked};
use crate::listing::{AROUND, Admission, Hidden, IgnoreRules, Item, Kind, Listing, Scan};
use crate::store::{BaseEntry, HISTORIES, Session, WorkspaceStore, layers};

/// How often a source is copied before a file that keeps changing is an error.
const MOST_TRIES: u32 = 6;
/// For files that do not count, which may never stop changing: build output, swap files.
const MOST_TRIES_FOR_THE_REST: u32 = 2;
const PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Source<'a> {
    workspaces: &'a WorkspaceStore,
    pub(crate) path: PathBuf,
    /// The path at which a sandbox mounts the source, if not `path`.
    pub(super) shown_at: Option<PathBuf>,
    pub(super) outlook: Option<Outlook>,
    /// Whether this is the repository around the folder that a run was given.
    is_around: bool,
    /// Whether the last base was that of an earlier capture, as the scan's stamps alone showed.
    is_recalled: AtomicBool,
    /// Before any scan.
    opened: SystemTime,
    pub(crate) root: Folder,
    pub(crate) git: Git,
    pub(crate) session: Session<'a>,
    _no_apply: Lock,
}

#[derive(Default)]
pub(crate) struct SourceRepo<'a> {
    pub(crate) repository: Option<Repository<'a>>,
    pub(crate) prefix: PathBuf,
    tracked: Tracked,
}

/// Each path's stamp at the time of the scan, and whether it is a file that counts.
#[derive(Default)]
pub(crate) struct Stamps(Vec<(PathBuf, Stamp, bool)>);

impl<'a> SourceRepo<'a> {
    pub(crate) fn find(source: &'a Source) -> Result<Self> {
        let Some((repository, prefix)) = Repository::around(&source.git, &source.path)? else {
            return Ok(Self::default());
        };
        let tracked = repository.tracked()?;
        // An untracked folder inside a repository, such as a home with dotfiles, is not part of it.
        let belongs = prefix.as_os_str().is_empty()
            || tracked.iter().any(|(path, _)| path.starts_with(&prefix));
        Ok(Self { repository: belongs.then_some(repository), prefix, tracked })
    }

    pub(super) fn tracked_paths(&self) -> HashSet<OsString> {
        if self.prefix.as_os_str().is_empty() {
            return self.tracked.iter().map(|it| it.0.as_os_str().to_owned()).collect();
        }
        let inside = self.tracked.iter().filter_map(|it| it.0.strip_prefix(&self.prefix).ok());
        inside.map(Into::into).collect()
    }
}

impl<'a> Source<'a> {
    pub(crate) fn open(workspaces: &'a WorkspaceStore, owner: &str, path: &Path) -> Result<Self> {
        let open = path.canonicalize().and_then(|path| Ok((Folder::open(&path)?, path)));
        let (root, path) =
            open.map_err(|source| CaptureError::Source { path: path.into(), source })?;
        let session = workspaces.store.session(owner)?;
        let no_apply = apply::block_applies(&workspaces.store, &path)?;
        let git = Git::new(&path, session.scratch()?, &workspaces.user);
        Ok(Self {
            workspaces,
            path,
            shown_at: None,
            outlook: None,
            is_around: false,
            is_recalled: AtomicBool::new(false),
            opened: SystemTime::now(),
            root,
            git,
            session,
            _no_apply: no_apply,
        })
    }

    pub(super) fn capture(
        &self,
        policy: &PathPolicy,
        hide: &[PathBuf],
        include: &[String],
    ) -> Result<Base> {
        let hidden = self.hidden(policy, hide)?;
        self.when_stable(&hidden, include, |repo, scan| self.publish(repo, scan, None))
    }

    pub(crate) fn hidden(&self, policy: &PathPolicy, hide: &[PathBuf]) -> Result<Hidden> {
        self.also_hiding(Hidden::new(policy.hidden().clone()), hide)
    }

    /// Adds the host paths in `hide`, and the state folder.
    fn also_hiding(&self, mut hidden: Hidden, hide: &[PathBuf]) -> Result<Hidden> {
        let store = self.session.store;
        if store.home.canonicalize().is_ok_and(|home| home == self.path) {
            return Err(CaptureError::SourceIsHome(self.path.clone()));
        }
        let own = store.blobs.folders().chain([&*store.home]);
        for path in hide.iter().map(PathBuf::as_path).chain(own) {
            let real = path.canonicalize().unwrap_or_else(|_| path.into());
            let inside = real.strip_prefix(&self.path).ok().filter(|it| paths::stays_inside(it));
            inside.into_iter().for_each(|inside| hidden.add(inside.into()));
        }
        Ok(hidden)
    }

    /// Scans the source and calls `take`, again if the source has changed meanwhile. A copy made
    /// during a checkout or a save would hold a state that never existed.
    pub(crate) fn when_stable<T>(
        &self,
        hidden: &Hidden,
        include: &[String],
        mut take: impl FnMut(&SourceRepo, Scan) -> Result<T>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            let mut stamps = Stamps::default();
            stamps.add(&self.root, ".".into());
            let (repo, scan) = self.scan(hidden, include)?;
            repo.repository.iter().for_each(|it| stamps.add(&self.root, it.index_file()));
            stamps.0.extend(scan.listing.iter().map(|(at, it)| (at.clone(), it.stamp, it.counts)));
            self.is_recalled.store(false, Ordering::Relaxed);
            let taken = take(&repo, scan);
            // The scans before and after that copy agree, so a third adds nothing.
            if self.is_recalled.load(Ordering::Relaxed) {
                return taken;
            }
            match stamps.changed(&self.root) {
                Some((path, true)) if tries == MOST_TRIES => {
                    return Err(CaptureError::KeepsChanging(path.into()));
                }
                Some((_, true)) => std::thread::sleep(PAUSE * (tries - 1)),
                Some(_) if tries < MOST_TRIES_FOR_THE_REST => {}
                _ => return taken,
            }
        }
    }

    fn scan(&self, hidden: &Hidden, include: &[String]) -> Result<(SourceRepo<'_>, Scan)> {
        let root = &self.root;
        // The source is listed on another thread while git reads its index.
        let (repo, prelisted) = std::thread::scope(|scope| {
            let listing = scope.spawn(|| Prelisted::of(root, hidden));
            let repo = SourceRepo::find(self).map(|it| (it.tracked_paths(), it));
            (repo, result_of(listing))
        });
        let (tracked, repo) = repo?;
        let rules = match &repo.repository {
            Some(repository) => repository.outer_rules(&repo.prefix)?,
            None => IgnoreRules::new(&repo.prefix),
        };
        let scanner = self.scanner(rules, hidden.clone(), include, tracked)?;
        let mut scan = Scanner { learns_rules: true, ..scanner }.scan_listed(root, prelisted)?;
        if repo.repository.is_some() {
            around::hide_from_above(&mut scan, &self.path, &repo.prefix)?;
        }
        Ok((repo, scan))
    }

    pub(super) fn scanner(
        &self,
        rules: IgnoreRules,
        hidden: Hidden,
        include: &[String],
        tracked: HashSet<OsString>,
    ) -> Result<Scanner<'_>> {
        let (source, git, admission) = (&self.path, &self.git, Admission::new(include)?);
        Ok(Scanner {
            source,
            git,
            rules,
            learns_rules: false,
            hidden,
            learns_hidden: self.is_around,
            admission,
            tracked,
        })
    }

    /// Copies the scanned files and records the base. `instead` replaces the files that count.
    pub(crate) fn publish(
        &self,
        repo: &SourceRepo,
        scan: Scan,
        instead: Option<&Listing>,
    ) -> Result<Base> {
        let top = around::top_of(&self.path, &repo.prefix, &self.workspaces.user);
        let (Some(outlook), Some(top), Some(_)) = (&self.outlook, top, &repo.repository) else {
            return self.copy(repo, scan, instead, None);
        };
        let mut outer = Source::open(self.workspaces, &self.session.owner(), top)?;
        outer.is_around = true;
        let hidden = outer.also_hiding(scan.hidden.around(&repo.prefix)?, &outlook.hide)?;
        outer.when_stable(&hidden, &[], |whole_repo, whole| {
            let at = outlook.commit.as_ref().zip(whole_repo.repository.as_ref());
            let commit = at.map(|(name, it)| it.files_at(name, Path::new(""))).transpose()?;
            let mut shown = whole.clone();
            if let Some(commit) = &commit {
                let files = commit.items.iter().filter(|(path, _)| !whole.hidden.covers(path));
                replace_counted(
                    &mut shown,
                    &files.map(|(path, item)| (path.clone(), item.clone())).collect(),
                );
            }
            self.copy(repo, scan.clone(), instead, Some((top, whole_repo, &whole, &shown.listing)))
        })
    }

    /// `whole` is the top, the git, the scan and the files to show of the repository around a package.
    fn copy(
        &self,
        repo: &SourceRepo,
        mut scan: Scan,
        instead: Option<&Listing>,
        whole: Option<(&Path, &SourceRepo, &Scan, &Listing)>,
    ) -> Result<Base> {
        let (store, repository) = (self.session.store, repo.repository.as_ref());
        // Copies are shared only among captures that hide the same paths.
        let hidden_around = whole.map(|(_, _, it, _)| &it.hidden);
        let key =
            Digest::of(disk::encode(&(paths::bytes(&self.path), &scan.hidden, hidden_around))?);
        let cache = store.root.join("sources").join(key.to_string());
        let histories = store.root.join(HISTORIES);
        let _building = Lock::exclusive(&cache.join("lock"))?;
        let git_of = |repo: &SourceRepo, scan: &Scan| {
            let repository = repo.repository.as_ref();
            repository.map(|it| it.for_sandbox(scan, &repo.tracked, &cache, &histories)).transpose()
        };
        let (git, latest) = std::thread::scope(|scope| {
            let latest = scope.spawn(|| layers::latest_in(&cache));
            let git = match whole {
                Some((_, whole_repo, whole, _)) => git_of(whole_repo, whole),
                None => git_of(repo, &scan),
            };
            (git, result_of(latest))
        });
        let mut git = git?;
        if let Some(files) = instead {
            replace_counted(&mut scan, files);
        }
        let Scan { mut listing, rules, hidden, included, notes } = scan;
        if let Some(git) = &mut git {
            if let Some((top, _, _, shown)) = whole {
                around::surround(&mut listing, (top, repo.prefix.as_path()), shown, git, &cache)?;
            }
            listing.add_git(Path::new(""), &git.parts)?;
            for submodule in &git.submodules {
                listing.add_git(&submodule.place, &submodule.parts)?;
            }
        }
        let layers::Built { stack, is_recalled } =
            layers::build(&self.session, &cache, latest, &self.root, &mut listing)?;
        // With other files in their place, the scan's own were not compared. And a copy that ended
        // after this scan began may hold half of an edit that neither scan saw.
        let is_proved = instead.is_none() && layers::was_copied_by(&cache, self.opened);
        self.is_recalled.store(is_recalled && is_proved, Ordering::Relaxed);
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
            initial: Default::default(),
        };
        let entry = BaseEntry { record: store.blobs.put(&disk::encode(&record)?)?, stack };
        let id = identify(entry.record, &listing)?;
        self.session.publish_base(id, &entry)?;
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

fn result_of<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn replace_counted(scan: &mut Scan, files: &Listing) {
    // Bytecode is validated by time and size alone, and that of the project came from other source
    // files. That of installed packages has its own source still beside it.
    let source_folder = |path: &'_ Path| -> Option<PathBuf> {
        let is_bytecode =
            |name| donegate_ecosystems::facts(|it| it.bytecode).any(|it| name == it.0);
        path.iter().position(is_bytecode).map(|depth| path.iter().take(depth).collect())
    };
    scan.notes.ignored.retain(|path, ()| source_folder(path).is_none());
    let is_stale = |path: &Path| source_folder(path).is_some_and(|it| files.has_under(&it));
    let ignored = &scan.notes.ignored;
    scan.listing.retain(|path, item| {
        let is_ignored = || path.ancestors().any(|above| ignored.contains_key(above));
        let leads_on =
            item.kind == Kind::Folder && (ignored.has_under(path) || files.has_under(path));
        leads_on || (!item.counts && is_ignored() && !is_stale(path))
    });
    for (path, item) in files.iter() {
        scan.listing.place(path.clone(), Item { counts: true, ..item.clone() });
    }
}

/// Hashes all that a test could tell apart. Times, git's index and the packing of its objects
/// are left out, so that `touch`, `git status` and `git gc` cost no new baseline.
fn identify(record: Digest, listing: &Listing) -> Result<Digest> {
    let incidental = [".git/objects", ".git/index", ".git/sharedindex"];
    let matters = |path: &[u8]| !incidental.iter().any(|it| path.contains_str(it));
    let all = listing.iter().map(|(path, item)| (paths::bytes(path), item));
    let all = all.filter(|(path, item)| item.counts || matters(path));
    let rest = Vec::from_iter(all.map(|(path, item)| {
        let is_in_record = item.counts && !path.starts_with(AROUND.as_bytes());
        (item.mode, (!is_in_record).then_some((path, &item.kind, item.digest)))
    }));
    Ok(Digest::of(disk::encode(&(record, rest))?))
}
