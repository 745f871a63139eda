//! A cache of baselines and set-up results, so that work on a base is not done twice.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use donegate_store::blobs::Blobs;
use donegate_workspace::Base;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::error::Result;

/// Raise it when an adapter reports other ids, or a cached value changes shape.
const FORMAT: u32 = 1;

/// Each entry is a file that names a blob. A lost or damaged entry only costs a run.
pub(super) struct Cache {
    /// Absent if runs depend on something that no key can cover.
    folder: Option<PathBuf>,
    blobs: Blobs,
    conditions: Digest,
    own: Mutex<HashMap<Digest, Digest>>,
}

impl Cache {
    pub(super) fn new(home: &Path, blobs: Blobs, settings: &Settings, toolchain: &str) -> Self {
        let (verify, sandbox) = (&settings.verify, &settings.sandbox);
        let conditions = Digest::of_json(json!([
            FORMAT,
            env!("CARGO_PKG_VERSION"),
            toolchain,
            sandbox,
            settings.policy,
            verify.command,
            verify.setup,
            verify.build,
            settings.services,
            verify.setup_network,
            verify.reports,
            verify.timeout,
            verify.network,
            verify.test_files,
            verify.source_files,
            verify.flaky_reruns,
        ]));
        let closed = sandbox.pass_env.is_empty()
            && sandbox.read_only.is_empty()
            && verify.network.is_empty();
        let folder = closed.then(|| home.join("baselines"));
        Self { folder, blobs, conditions, own: Mutex::default() }
    }

    pub(super) fn key(&self, base: &Base, what: &str) -> Digest {
        Digest::of(format!("{} {} {what}", self.conditions, base.id()))
    }

    /// As [`key`](Self::key), for what every base of one source shares.
    pub(super) fn key_of_source(&self, base: &Base, what: &str) -> Digest {
        Digest::of(format!("{} {:?} {what}", self.conditions, base.source()))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let own = self.own.lock().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
        let stored = || fs::read_to_string(self.path(key)?).ok()?.parse().ok();
        self.blobs.get_json(own.or_else(stored)?).ok()
    }

    /// Unless the value is `persistent`, it is cached for this process only.
    pub(super) fn put(&self, key: Digest, value: &impl Serialize, persistent: bool) -> Result<()> {
        let blob = self.blobs.put_json(value)?;
        self.own.lock().unwrap_or_else(PoisonError::into_inner).insert(key, blob);
        if let (Some(folder), Some(path), true) = (&self.folder, self.path(key), persistent) {
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(path, blob.to_string()));
        }
        Ok(())
    }

    pub(super) fn remove(&self, key: Digest) {
        self.own.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
        if let Some(path) = self.path(key) {
            let _ = fs::remove_file(path);
        }
    }

    fn path(&self, key: Digest) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(key.to_string()))
    }
}
