//! What the baseline compiled, kept for the later sandboxes on its base. No change has run there,
//! and a tree gets it only if the tools would notice all that differs. What a later sandbox adds is
//! lost with it.

use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_ecosystems::{ECOSYSTEMS, Ecosystem, facts, is_documentation, is_native_source};
use donegate_sandbox::Command;
use donegate_workspace::{Base, Change, ChangeSet, Workspace};

use crate::Verifier;
use crate::error::Result;

const CACHE_KEY: &str = "built";

impl Verifier {
    /// A new sandbox with `patch` on the base.
    pub(crate) async fn clean_room(&self, base: &Base, patch: &ChangeSet) -> Result<Workspace> {
        let built =
            self.built(base).filter(|_| ECOSYSTEMS.iter().all(|it| notices(it, base, patch)));
        let imports = if built.is_none() { self.imports(base) } else { None };
        Ok(self.factory.clean_with_home(built.as_ref().unwrap_or(base), patch, imports).await?)
    }

    /// Whether the baseline would compile what later runs need too.
    pub(crate) fn starts_cold(&self, base: &Base) -> bool {
        let caches = build_caches(base);
        let is_inherited = |cache: &PathBuf| base.ignored().any(|it| cache.starts_with(it));
        !(caches.is_empty() || caches.iter().any(is_inherited) || self.imports(base).is_some())
    }

    /// `workspace` must have run nothing but the untouched base.
    pub(crate) async fn keep_build(&self, base: &Base, workspace: Workspace) -> Result<()> {
        let caches = build_caches(base);
        if caches.is_empty() || self.built(base).is_some() {
            return Ok(());
        }
        let expire = Vec::from_iter(facts(|it| it.expiring_results)).join(" && ");
        let has_expired = workspace.sandbox().run(Command::shell(&expire)).await?.ending.success();
        let caches = if has_expired { caches } else { Vec::new() };
        let built = self.keep(workspace, caches).await;
        self.cache.put(self.cache.key(base, CACHE_KEY), &built, true)
    }

    /// The id of a base that has these `caches` of `workspace`.
    pub(super) async fn keep(&self, workspace: Workspace, caches: Vec<PathBuf>) -> Option<Digest> {
        let built = workspace.into_built(caches).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "each run will compile afresh");
            None
        });
        built.map(|it| it.id())
    }

    /// Whether a build of `base` would be kept, and none is, as after `gc`.
    pub(crate) fn lacks_build(&self, base: &Base) -> bool {
        self.kept(base) != Some(None)
            && self.built(base).is_none()
            && !build_caches(base).is_empty()
    }

    /// `Some(None)` if the baseline left nothing to keep.
    fn kept(&self, base: &Base) -> Option<Option<Digest>> {
        self.cache.get(self.cache.key(base, CACHE_KEY))
    }

    fn built(&self, base: &Base) -> Option<Base> {
        self.pinned(self.kept(base)??)
    }

    /// `None` once `gc` has freed it.
    pub(super) fn pinned(&self, id: Digest) -> Option<Base> {
        let built = self.workspaces.open(id).ok()?;
        self.factory.pin(&built).then_some(built)
    }
}

fn build_caches(base: &Base) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (manifest, caches) in facts(|it| it.build_caches) {
        for folder in named(base, manifest).filter_map(Path::parent) {
            for cache in caches {
                found.push(if cache.starts_with('~') { cache.into() } else { folder.join(cache) });
            }
        }
    }
    found.retain(|cache| base.files_in(cache).next().is_none());
    found.sort();
    found.dedup();
    found
}

fn named<'a>(base: &'a Base, name: &'a str) -> impl Iterator<Item = &'a Path> {
    // Bytes compare much sooner than components.
    let may_be = move |path: &&Path| path.as_os_str().as_encoded_bytes().ends_with(name.as_bytes());
    base.files().filter(may_be).filter(move |path| path.ends_with(name))
}

/// Whether the build tool of `language` would rebuild all that `patch` outdates.
fn notices(language: &Ecosystem, base: &Base, patch: &ChangeSet) -> bool {
    let mut used = Vec::from_iter(language.build_caches);
    used.retain(|(manifest, _)| named(base, manifest).next().is_some());
    // A cache in the home folder serves every project, so it goes by content.
    let by_content = used.iter().flat_map(|it| it.1).all(|cache| cache.starts_with('~'));
    let is_noticed = |(path, change): (&Path, &Change)| {
        let is_own = language.extensions.iter().any(|it| path.extension() == Some(it.as_ref()));
        if by_content {
            // It misses a C header outside the package.
            return is_own || !is_native_source(path);
        }
        // The others go by the times of the files that the compiler read. A script or a macro may
        // read any other, a link has its target's time, and output outlives a deleted file.
        matches!(change, Change::File { .. })
            && (is_own || (is_documentation(path) && base.get(path).is_some()))
    };
    used.is_empty() || patch.changes().all(is_noticed)
}
