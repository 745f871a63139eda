//! Ruby, with Bundler.

use crate::ecosystem::{Ecosystem, Toolchain};
use crate::installed::Absence;
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["rb"],
    examples: &[("cart_spec.rb", Role::Test), ("lib/cart.rb", Role::Source)],
    runner_words: &["rspec"],
    interpreters: &["ruby"],
    task_files: &[("rake", &["Rakefile"]), ("rspec", &[".rspec"])],
    absences: &[Absence::of_package("Bundler::GemNotFound|Could not find .* in locally installed gems",
        "Could not find rack-3.0 in locally installed gems")],
    comment: Some("#"),
    suppressions: &["rubocop:disable", "rubocop:todo"],
    admitted: &["Gemfile.lock", ".ruby-version"],
    admitted_beside: &[("Gemfile", &["vendor/bundle", "vendor/cache", ".bundle/config"])],
    harmless_lines: &[(".bundle/config", &[
        "---", "BUNDLE_PATH", "BUNDLE_WITH", "BUNDLE_BIN", "BUNDLE_CLEAN", "BUNDLE_CACHE_",
        "BUNDLE_DEPLOYMENT", "BUNDLE_FROZEN", "BUNDLE_JOBS", "BUNDLE_RETRY", "BUNDLE_DISABLE_"])],
    toolchain: Toolchain {
        version_files: &[".ruby-version"],
        version_variables: &["RBENV_VERSION"],
        managed_folders: &["gem", ".gem"],
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};
