//! What of the host is shown inside.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// The host's system folders, toolchains and package caches, with their variables.
#[derive(Clone, Debug)]
pub struct Host {}

impl Host {
    /// Finds what the `PATH` of `env`, and the project at `source`, lead to.
    pub fn discover(_env: &BTreeMap<OsString, OsString>, _source: &Path) -> Host {
        Host {}
    }
    /// A short text that changes when a toolchain does.
    pub fn fingerprint(&self) -> String {
        String::new()
    }
}
