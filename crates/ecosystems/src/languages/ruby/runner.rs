//! RSpec, minitest and test-unit. A script that Ruby loads at its start attaches to each of them.

use crate::runner::{Probe, Reporting};

pub(super) const RUBY: Reporting = Reporting {
    name: "ruby",
    files: &[
        ("start.rb", include_str!("probe/start.rb")),
        ("controls.rb", include_str!("probe/controls.rb")),
        ("journal.rb", include_str!("probe/journal.rb")),
        ("minitest.rb", include_str!("probe/minitest.rb")),
        ("rspec.rb", include_str!("probe/rspec.rb")),
        ("test_unit.rb", include_str!("probe/test_unit.rb")),
        // RubyGems loads this file if there is one, so a command may set `RUBYOPT` itself. A shim
        // would not do, since `ruby -S` and Bundler take the programs on PATH for Ruby scripts.
        ("lib/rubygems/defaults/ruby.rb", "require_relative \"../../../start\"\n"),
    ],
    variables,
    // No pattern for tests: `ab_test.rb` and `api_spec.rb` may be source, and the runners say which.
    settings: &[".rspec", ".rspec-local", ".rspec_parallel", ".simplecov", "Rakefile", "rakelib/"],
    ..Reporting::EMPTY
};

fn variables(probe: &mut Probe) {
    let places = format!("{}\0{}", probe.root.display(), probe.reports);
    probe.files.insert("places".into(), places.into());
    let folder = &probe.folder;
    for (name, separator, own) in [
        ("RUBYOPT", " ", format!("-r{folder}/start.rb")),
        ("RUBYLIB", ":", format!("{folder}/lib")),
    ] {
        let value = probe.env.entry(name.into()).or_default();
        *value = if value.is_empty() { own } else { format!("{own}{separator}{value}") };
    }
}
