//! Making a base: from a folder as it is, from a commit, or again from its record.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;

use super::base::{Base, Record};
use super::error::{Doing, Excess, Result, WorkspaceError};
use super::folder::{self, Folder};
use super::git::{CommitFiles, Git, Repository};
use super::hidden::Hidden;
use super::ignore::{IgnoreRules, MAX_RULES_BYTES};
use super::lister::Ahead;
use super::listing::{Item, Kind, Listing};
use super::scan::{Scan, Scanner};
use super::store::{self, BaseEntry, Lock, Tenancy};
use super::tree::{Change, Tally, Tree};
use super::{GitAddress, Workspaces, apply, clone, layers, paths};
use crate::blobs::with_digest;

impl Workspaces {
    /// A base of `source` as it is now, pinned for `owner`. `hide` names more host paths to
    /// leave out.
    pub fn capture(
        &self,
        owner: &str,
        source: &Path,
        policy: &PathPolicy,
        hide: &[PathBuf],
    ) -> Result<Base> {
        Self::capture_from(&Source::open(self, owner, source)?, policy, hide)
    }

    /// As [`Workspaces::capture`], of the folder or the address in the settings.
    pub fn capture_for(&self, owner: &str, settings: &Settings) -> Result<Base> {
        let source = Source::open(self, owner, &self.folder_of(settings)?)?;
        let source = Source { shown_at: mount_point(settings), ..source };
        Self::capture_from(
            &source,
            &PathPolicy::new(&settings.policy)?,
            settings.verify.hidden.as_slice(),
        )
    }

    /// The folder with the source. For an address it is a clone, which is fetched if need be.
    pub fn folder_of(&self, settings: &Settings) -> Result<PathBuf> {
        let Some(address) = address_in(settings) else { return Ok(settings.repo.clone()) };
        let revision = settings.revision.as_deref();
        Ok(clone::checkout(&self.store.home, &self.user, &address, revision)?.folder)
    }

    fn capture_from(source: &Source, policy: &PathPolicy, hide: &[PathBuf]) -> Result<Base> {
        let (hidden, root) = (source.hidden(policy, hide)?, &source.root);
        // While git reads its index.
        let (origin, ahead) = std::thread::scope(|scope| {
            let listing = scope.spawn(|| Ahead::of(root, &hidden));
            let origin = Origin::find(source).map(|origin| (origin.tracked_paths(), origin));
            (origin, listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (tracked, origin) = origin?;
        let mut rules = IgnoreRules::new(&origin.prefix);
        if let Some(repository) = &origin.repository {
            rules.add(Path::new(""), &source.git.user_excludes(&source.workspaces.user)?);
            repository.add_outer_rules(&mut rules);
        }
        let scanner = source.scanner(rules, hidden, tracked);
        let scan = Scanner { learns_rules: true, ..scanner }.scan_listed(root, ahead)?;
        source.publish(&origin, scan, None)
    }

    /// A base of the commit at which HEAD left `git_ref`, with the working tree's ignored files,
    /// and the working tree as a change to it. The commit's ignore rules decide which is which.
    pub(crate) fn capture_at(
        &self,
        owner: &str,
        source: &Path,
        git_ref: &str,
        policy: &PathPolicy,
        hide: &[PathBuf],
    ) -> Result<(Base, Tree)> {
        let source = Source::open(self, owner, source)?;
        let found = Repository::around(&source.git, &source.path)?;
        let (repository, prefix) =
            found.ok_or_else(|| WorkspaceError::NoRepository(source.path.clone()))?;
        let tracked = repository.tracked()?;
        let commit = repository.files_at(&repository.fork_point(git_ref)?, &prefix)?;
        let hidden = source.hidden(policy, hide)?;
        let rules = source.rules_of(&commit, &prefix)?;
        let inside = |(path, item): (&PathBuf, &Item)| {
            Some((path.strip_prefix(&prefix).ok()?.to_owned(), item.clone()))
        };
        let files: Listing = commit
            .items
            .iter()
            .filter_map(inside)
            .filter(|(path, _)| !hidden.covers(path))
            .collect();

        let origin = Origin { repository: Some(repository), prefix, tracked };
        let mut tracked = origin.tracked_paths();
        tracked.extend(files.keys().map(OsString::from));
        let scan = source.scanner(rules, hidden, tracked).scan(&source.root)?;
        let working = scan.listing.iter().filter(|(_, item)| item.counts);
        let working = working.map(|(path, item)| (path.clone(), item.clone())).collect();
        let base = source.publish(&origin, scan, Some(&files))?;
        let tree = source.changes(&base, &files, &working)?;
        Ok((base, tree))
    }

    /// A file of `source` as the commit `git_ref` has it, unless that is over `limit` bytes.
    pub(crate) fn file_at(
        &self,
        owner: &str,
        source: &Path,
        git_ref: &str,
        path: &Path,
        limit: usize,
    ) -> Result<Option<Vec<u8>>> {
        let source = Source::open(self, owner, source)?;
        let found = Repository::around(&source.git, &source.path)?;
        let (repository, prefix) =
            found.ok_or_else(|| WorkspaceError::NoRepository(source.path.clone()))?;
        repository.file_at(git_ref, &prefix.join(path), limit)
    }

    /// A base that rooms can be opened on, with the files of `base`, pinned for `owner`. That is
    /// `base` itself unless gc has freed its copy. Then it has another id, and the ignored files
    /// and the history that the source has now; what a set-up command had added is gone.
    pub fn revive(&self, owner: &str, base: &Base) -> Result<Base> {
        self.revive_from(owner, base, || Ok(base.source().into()))
    }

    /// As [`Workspaces::revive`], for a base that [`Workspaces::capture_for`] made.
    pub(crate) fn revive_for(&self, owner: &str, base: &Base, settings: &Settings) -> Result<Base> {
        self.revive_from(owner, base, || self.folder_of(settings))
    }

    fn revive_from(
        &self,
        owner: &str,
        base: &Base,
        folder: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Base> {
        match self.store.enter(owner)?.pin(base.id()) {
            Err(WorkspaceError::Collected(_)) => {}
            pinned => return pinned.map(|_| base.clone()),
        }
        let source = Source {
            shown_at: Some(base.source().into()),
            ..Source::open(self, owner, &folder()?)?
        };
        let origin = Origin::find(&source)?;
        let written = source.tenancy.scratch()?;
        base.checkout(&Tree::default(), written.path())?;
        let item = |path: &Path| {
            Ok((path.into(), Item::at(&written.path().join(path)).doing("read", path)?))
        };
        let files = base.files().map(item).collect::<Result<Listing>>()?;
        let mut tracked = origin.tracked_paths();
        tracked.extend(base.files().map(OsString::from));
        let Record { rules, hidden, .. } = base.record();
        let scan = source.scanner(rules.clone(), hidden.clone(), tracked).scan(&source.root)?;
        source.publish(&origin, scan, Some(&files))
    }
}

fn address_in(settings: &Settings) -> Option<GitAddress> {
    GitAddress::parse(settings.repo.to_str()?).ok()
}

/// Where a sandbox has a source that is named by its address.
pub(super) fn mount_point(settings: &Settings) -> Option<PathBuf> {
    address_in(settings).map(|address| address.mount_point())
}

/// A source while it is being read.
struct Source<'a> {
    workspaces: &'a Workspaces,
    path: PathBuf,
    /// Where a sandbox has it, if not at `path`.
    shown_at: Option<PathBuf>,
    root: Folder,
    git: Git,
    tenancy: Tenancy<'a>,
    _no_apply: Lock,
}

/// What git knows of a source.
#[derive(Default)]
struct Origin<'a> {
    repository: Option<Repository<'a>>,
    prefix: PathBuf,
    tracked: Vec<(PathBuf, String)>,
}

impl<'a> Origin<'a> {
    fn find(source: &'a Source) -> Result<Self> {
        let Some((repository, prefix)) = Repository::around(&source.git, &source.path)? else {
            return Ok(Self::default());
        };
        let tracked = repository.tracked()?;
        // A folder that merely lies inside a repository, such as one of dotfiles, is no part of it.
        let belongs = prefix.as_os_str().is_empty()
            || tracked.iter().any(|(path, _)| path.starts_with(&prefix));
        Ok(Self { repository: belongs.then_some(repository), prefix, tracked })
    }

    fn tracked_paths(&self) -> HashSet<OsString> {
        self.tracked
            .iter()
            .filter_map(|(path, _)| Some(path.strip_prefix(&self.prefix).ok()?.into()))
            .collect()
    }
}

impl<'a> Source<'a> {
    fn open(workspaces: &'a Workspaces, owner: &str, path: &Path) -> Result<Self> {
        let open = path.canonicalize().and_then(|path| Ok((Folder::open(&path)?, path)));
        let (root, path) =
            open.map_err(|source| WorkspaceError::Source { path: path.into(), source })?;
        let tenancy = workspaces.store.enter(owner)?;
        let no_apply = apply::hold_off(&workspaces.store, &path)?;
        let git = Git::new(&path, tenancy.scratch()?);
        Ok(Self { workspaces, path, shown_at: None, root, git, tenancy, _no_apply: no_apply })
    }

    fn hidden(&self, policy: &PathPolicy, hide: &[PathBuf]) -> Result<Hidden> {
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

    fn scanner(
        &self,
        rules: IgnoreRules,
        hidden: Hidden,
        tracked: HashSet<OsString>,
    ) -> Scanner<'_> {
        Scanner { source: &self.path, git: &self.git, rules, learns_rules: false, hidden, tracked }
    }

    fn rules_of(&self, commit: &CommitFiles, prefix: &Path) -> Result<IgnoreRules> {
        let mut rules = IgnoreRules::new(prefix);
        rules.add(Path::new(""), &self.git.user_excludes(&self.workspaces.user)?);
        for (path, item) in commit.items.iter().filter(|(_, item)| item.kind == Kind::File) {
            let content = || {
                let mut text = Vec::new();
                let file = item.open(&self.root, path);
                file.and_then(|file| file.take(MAX_RULES_BYTES).read_to_end(&mut text))
                    .doing("read", path)?;
                Result::<Vec<u8>>::Ok(text)
            };
            match path.strip_prefix(prefix) {
                Ok(inside) => rules.learn(inside, content)?,
                Err(_) => rules.add(path.parent().unwrap_or(path), &content()?),
            }
        }
        Ok(rules)
    }

    /// Copies and records the scan. `instead` takes the place of the files that count in it.
    fn publish(&self, origin: &Origin, mut scan: Scan, instead: Option<&Listing>) -> Result<Base> {
        let store = self.tenancy.store;
        // Copies are shared only among captures that hide the same paths.
        let key = Digest::of(store::encode(&(paths::bytes(&self.path), &scan.hidden))?);
        let cache = store.root.join("sources").join(key.to_string());
        let _building = Lock::exclusive(&cache.join("lock"))?;
        let git = origin
            .repository
            .as_ref()
            .map(|repository| repository.for_sandbox(&scan, &origin.tracked, &cache));
        if let Some(files) = instead {
            replace_counted(&mut scan, files);
        }
        let Scan { mut listing, rules, hidden, notes } = scan;
        if let Some(parts) = git {
            listing.add_git(parts?)?;
        }
        let stack = layers::build(&self.tenancy, &cache, &self.root, &mut listing)?;
        let record = Record {
            source: self.shown_at.as_ref().unwrap_or(&self.path).clone(),
            files: listing.counted(),
            ignored: notes.ignored,
            unreadable: notes.unreadable,
            object_format: origin
                .repository
                .as_ref()
                .map(Repository::object_format)
                .unwrap_or_default(),
            head: origin.repository.as_ref().and_then(Repository::head),
            rules,
            hidden,
            prepared: Default::default(),
            laid: Default::default(),
        };
        let entry = BaseEntry { record: store.blobs.put(&store::encode(&record)?)?, stack };
        let id = identify(entry.record, &listing)?;
        self.tenancy.publish_base(id, &entry)?;
        Ok(Base::new(&self.workspaces.store, id, record))
    }

    /// The files of the working tree against those of a commit, which `base` was made of.
    fn changes(&self, base: &Base, commit: &Listing, working: &Listing) -> Result<Tree> {
        check_evident_changes(commit, working)?;
        let (mut tree, mut tally, mut batch) =
            (Tree::default(), Tally::default(), base.blobs().batch());
        for (path, item) in working.iter() {
            let before = base.record().files.at(path);
            let after = match &item.kind {
                Kind::Link(target) => Change::Link { target: target.clone() },
                _ if commit.get(path).is_some_and(|same| same.stamp == item.stamp) => continue,
                _ => {
                    let executable = folder::is_executable(item.mode);
                    let (file, blob) =
                        self.root.file(path).and_then(with_digest).doing("read", path)?;
                    if *before == (Change::File { blob, executable }) {
                        continue;
                    }
                    tally.add(path, item.stamp.size)?;
                    Change::File { blob: batch.put(file)?, executable }
                }
            };
            if *before != after {
                tree.0.insert(path.clone(), after);
            }
        }
        for path in base.files().filter(|path| !working.contains_key(*path)) {
            tally.add(path, 0)?;
            tree.0.insert(path.into(), Change::Deleted);
        }
        batch.commit()?;
        Ok(tree)
    }
}

/// Holds what is new or has another size to the limits, which takes no reading.
fn check_evident_changes(commit: &Listing, working: &Listing) -> Result<(), Excess> {
    let mut tally = Tally::default();
    let mut evident = working.iter().filter(|(path, item)| {
        commit.get(*path).is_none_or(|old| old.stamp.size != item.stamp.size)
    });
    evident.try_for_each(|(path, item)| tally.add(path, item.stamp.size))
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
