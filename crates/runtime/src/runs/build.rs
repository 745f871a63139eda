//! Identifying a build of the harness.

use donegate_core::agent::built_in_wording;
use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use serde_json::json;

use crate::tools;

/// The version, and a digest of the built-in prompts and tools, as in `0.1.0+3f2a9c1b7e40`.
pub fn harness_version() -> String {
    let wording = json!([built_in_wording(), tools::specs(&Settings::default())]);
    format!("{}+{}", env!("CARGO_PKG_VERSION"), Digest::of_json(wording).short())
}
