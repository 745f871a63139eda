//! What the baseline compiled, kept for the later sandboxes on its base. No change has run there,
//! and the tools check these caches against the source. What a later sandbox adds is lost with it.

use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_ecosystems::{ECOSYSTEMS, facts, is_native_source};
use donegate_workspace::{Base, ChangeSet, Workspace};

use crate::Verifier;
use crate::error::Result;

const CACHE_KEY: &str = "built";

impl Verifier {
    /// A new sandbox with `patch` on the base.
    pub(crate) async fn clean_room(&self, base: &Base, patch: &ChangeSet) -> Result<Workspace> {
        let is_foreign = patch.changes().any(|(path, _)| may_go_unnoticed(path));
        let built = if is_foreign { None } else { self.built(base) };
        Ok(self.factory.clean(built.as_ref().unwrap_or(base), patch).await?)
    }

    /// `workspace` must have run nothing but the untouched base.
    pub(crate) async fn keep_build(&self, base: &Base, workspace: Workspace) -> Result<()> {
        let caches = build_caches(base);
        if caches.is_empty() || self.built(base).is_some() {
            return Ok(());
        }
        let built = workspace.into_built(caches).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "each run will compile afresh");
            None
        });
        self.cache.put(self.cache.key(base, CACHE_KEY), &built.map(|it| it.id()), true)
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
        let built = self.workspaces.open(self.kept(base)??).ok()?;
        self.factory.pin(&built).then_some(built)
    }
}

fn build_caches(base: &Base) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (manifest, caches) in facts(|it| it.build_caches) {
        let manifests = base.files().filter(|path| path.ends_with(manifest));
        for folder in manifests.filter_map(Path::parent) {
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

/// Neither cgo nor a cargo build script is sure to notice a change to, say, a C header.
fn may_go_unnoticed(path: &Path) -> bool {
    let compiled = ECOSYSTEMS.iter().filter(|it| !it.build_caches.is_empty());
    let mut own = compiled.flat_map(|it| it.extensions);
    is_native_source(path) && !own.any(|it| path.extension().is_some_and(|ending| ending == *it))
}
