//! make, and C and C++, which it usually builds.

pub(crate) mod makefile;

use crate::ecosystem::{Detected, Ecosystem, detected};
use crate::machine::Project;
use crate::runner::Role;

/// In the order in which make looks for them.
pub(crate) const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["c", "h", "cc", "cpp", "cxx", "hpp"],
    // After the runners that a makefile usually calls.
    detectors: &[(80, detect)],
    examples: &[("test_sum.c", Role::Test), ("sum.c", Role::Source)],
    runner_words: &["ctest"],
    nothing_to_run: &[(r"^make.*(No rule to make target [^,]*Stop|no makefile found)",
        "make: *** No rule to make target 'test'.  Stop.")],
    native_extensions: &["c", "h", "cc", "cpp", "cxx", "hpp"],
    comment: Some("//"),
    suppressions: &["// NOLINT", "diagnostic ignored"],
    admitted: &["*.so", "*.so.[0-9]*"],
    ..Ecosystem::EMPTY
};

fn detect(project: &Project) -> Option<Detected> {
    let file = project.first_of(&MAKEFILES)?;
    let text = project.text(file);
    let lines = text.lines().filter(|line| !line.starts_with(['\t', '#']));
    let rules = lines.filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let target = ["test", "tests", "check"].into_iter().find(|target| targets.contains(target))?;
    detected(format!("make {target}"), file)
}
