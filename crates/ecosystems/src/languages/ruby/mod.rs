//! Ruby, with Bundler.

mod grammar;
mod runner;

use std::path::Path;

use crate::ecosystem::{Absence, Detected, Ecosystem, Registry, Toolchain};
use crate::machine::{Machine, Need, Project};
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["rb"],
    // Before npm, which an application may use for its assets alone.
    detectors: &[(35, detect)],
    runners: &[&runner::RUBY],
    examples: &[("cart_spec.rb", Role::Test), ("lib/cart.rb", Role::Source)],
    runner_words: &["rspec"],
    interpreters: &["ruby"],
    task_files: &[("rake", &["Rakefile"]), ("rspec", &[".rspec"])],
    installers: &["bundle"],
    absences: &[Absence::of_package("Bundler::GemNotFound|Could not find .* in locally installed gems",
        "Could not find rack-3.0 in locally installed gems")],
    comment: Some("#"),
    suppressions: &["rubocop:disable", "rubocop:todo"],
    manifests: &["**/Gemfile", "**/Gemfile.lock", "**/*.gemspec"],
    leftovers: &["/.bundle/", "/vendor/bundle/", "/coverage/.resultset.json*", "/coverage/.last_run.json"],
    admitted: &["Gemfile.lock", ".ruby-version"],
    admitted_beside: &[("Gemfile", &["vendor/bundle", "vendor/cache", ".bundle/config"])],
    harmless_lines: &[(".bundle/config", &[
        "---", "BUNDLE_PATH", "BUNDLE_WITH", "BUNDLE_BIN", "BUNDLE_CLEAN", "BUNDLE_CACHE_",
        "BUNDLE_DEPLOYMENT", "BUNDLE_FROZEN", "BUNDLE_JOBS", "BUNDLE_RETRY", "BUNDLE_DISABLE_"])],
    registries: &[Registry::at("rubygems", &["rubygems.org", "index.rubygems.org"])],
    toolchain: Toolchain {
        version_files: &[".ruby-version"],
        version_variables: &["RBENV_VERSION"],
        managed_folders: &["gem", ".gem"],
        for_project: gems,
        ..Toolchain::EMPTY
    },
    grammars: &[grammar::RUBY],
    ..Ecosystem::EMPTY
};

fn detect(project: &Project) -> Option<Detected> {
    let manifest = project.first_of(&["Gemfile"])?;
    let test = if project.has(".rspec") || project.has("spec/spec_helper.rb") {
        "bundle exec rspec"
    } else if project.has("test") && project.has("config/application.rb") {
        "bundle exec rails test"
    } else if project.has("test") && project.has("Rakefile") {
        "bundle exec rake test"
    } else {
        return None;
    };
    // Ruby's own folder of gems is read-only in a sandbox.
    let setup = "bundle check || (bundle config set --local path vendor/bundle && bundle install)";
    Some(Detected::new(test, manifest).with_setup(setup, &["@rubygems"]))
}

/// The gems that are installed outside Ruby's own folder. The key for pushing gems lies beside them.
fn gems(machine: &dyn Machine, _project: &Path) -> Vec<Need> {
    if machine.which("ruby").is_none() {
        return Vec::new();
    }
    let data = machine.folder_or("XDG_DATA_HOME", ".local/share");
    let parents = [machine.in_home(".gem/ruby"), data.map(|it| it.join("gem/ruby"))];
    let own = Vec::from_iter(parents.iter().flatten().flat_map(|it| machine.entries(it)));
    let mut needs = vec![Need::Show("/var/lib/gems".into())];
    if !own.is_empty() {
        // A final colon keeps the usual folders.
        let path = Vec::from_iter(own.iter().map(|it| format!("{}:", it.display())));
        needs.push(Need::Set("GEM_PATH", path.concat().into()));
    }
    needs.extend(own.into_iter().map(Need::Show));
    if let Some(home) = machine.folder("GEM_HOME") {
        needs.extend([Need::Hide(home.join("credentials")), Need::cache_in("GEM_HOME", home)]);
    }
    needs
}
