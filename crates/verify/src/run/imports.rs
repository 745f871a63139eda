//! What a project imports from outside itself, compiled once for all the bases of its source. That
//! sandbox has no file of the project but its manifests, so no base can run anything there, or
//! leave anything for a later one.

use std::collections::BTreeMap;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_core::settings::CommandLine;
use donegate_core::verdict::{Progress, Stage};
use donegate_ecosystems::{ECOSYSTEMS, facts};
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
        let mut kinds = Vec::from_iter(ECOSYSTEMS.iter().filter_map(|it| it.imports.as_ref()));
        kinds.retain(|it| base.get(it.manifests[0].as_ref()).is_some());
        if kinds.is_empty() {
            return Ok(());
        }
        let manifests = kinds.iter().flat_map(|it| it.manifests);
        let manifests = Vec::from_iter(manifests.map(|name| base.get(name.as_ref())));
        let manifests = Digest::of(format!("{manifests:?}"));
        let (key, earlier) = (self.cache.key_of_source(base, CACHE_KEY), self.imports(base));
        if self.cache.get(key).is_some_and(|it: Compiled| {
            it.manifests == manifests && it.home_of.is_some() == earlier.is_some()
        }) {
            return Ok(());
        }

        listener(Progress::Began(Stage::Compiling));
        let (unchanged, empty) = (ChangeSet::default(), self.factory.emptied(base).await?);
        let project = self.factory.clean(base, &unchanged).await?;
        let workspace = self.factory.clean_with_home(&empty, &unchanged, earlier).await?;
        let command = self.command.to_string();
        // Whatever fails to be listed or compiled is left to the tests.
        for kind in kinds {
            let list = CommandLine::Shell(kind.list.into());
            let listed = self.execute(&project, &list, BTreeMap::new(), &|_| {}).await?;
            workspace.sandbox().write("imports".as_ref(), &listed.stdout.bytes()).await?;
            for name in kind.manifests.iter().map(Path::new) {
                if let Some(content) = base.read(name)? {
                    workspace.sandbox().write(name, &content).await?;
                }
            }
            let words = ["sh", "-c", kind.compile, "sh"].into_iter();
            let words = words.chain(command.split_whitespace()).map(String::from);
            self.execute(&workspace, &CommandLine::Argv(words.collect()), BTreeMap::new(), &|_| {})
                .await?;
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
