//! What a project imports from outside itself, compiled once for all the bases of its source. None
//! of the project's code runs there, so no base can leave anything behind for a later one.

use std::collections::BTreeMap;

use donegate_core::digest::Digest;
use donegate_core::settings::CommandLine;
use donegate_core::verdict::{Progress, Stage};
use donegate_ecosystems::facts;
use donegate_workspace::{Base, ChangeSet};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{Listener, Verifier};

const CACHE_KEY: &str = "imports";

#[derive(Serialize, Deserialize)]
struct Compiled {
    manifests: Digest,
    /// The base whose home folder has the caches, unless nothing was written.
    home_of: Option<Digest>,
}

impl Verifier {
    /// Does nothing while the manifests stay the same. After that it adds to the earlier work.
    pub(crate) async fn compile_imports(&self, base: &Base, listener: Listener<'_>) -> Result<()> {
        let mut scripts = Vec::from_iter(facts(|it| it.compiling_imports));
        scripts.retain(|(manifest, _)| base.get(manifest.as_ref()).is_some());
        if scripts.is_empty() {
            return Ok(());
        }
        let manifests = base.files().filter(|path| self.manifests.matching(path).is_some());
        let manifests = Vec::from_iter(manifests.map(|path| base.get(path)));
        let manifests = Digest::of(format!("{manifests:?}"));
        let (key, earlier) = (self.cache.key_of_source(base, CACHE_KEY), self.imports(base));
        if self.cache.get(key).is_some_and(|it: Compiled| {
            it.manifests == manifests && it.home_of.is_some() == earlier.is_some()
        }) {
            return Ok(());
        }

        listener(Progress::Began(Stage::Compiling));
        let workspace = self.factory.clean_with_home(base, &ChangeSet::default(), earlier).await?;
        let command = self.command.to_string();
        for (_, script) in &scripts {
            let words = ["sh", "-c", script, "sh"].into_iter().chain(command.split_whitespace());
            let line = CommandLine::Argv(words.map(String::from).collect());
            // Whatever it fails to compile is left to the tests.
            self.execute(&workspace, &line, BTreeMap::new(), &|_| {}).await?;
        }
        let caches = facts(|it| it.build_caches).flat_map(|it| it.1);
        let caches = caches.filter(|it| it.starts_with('~')).map(Into::into).collect();
        let home_of = self.keep(workspace, caches).await;
        self.cache.put(key, &Compiled { manifests, home_of }, true)
    }

    /// The base whose home folder has the compiled imports.
    pub(super) fn imports(&self, base: &Base) -> Option<Base> {
        let compiled: Compiled = self.cache.get(self.cache.key_of_source(base, CACHE_KEY))?;
        self.pinned(compiled.home_of?)
    }
}
