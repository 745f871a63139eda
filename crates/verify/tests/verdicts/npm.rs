//! What the JavaScript projects share.

use std::fs;
use std::os::unix::fs::symlink;

use crate::table::{Bench, Project};

pub(crate) const FIX: &str = "sed -i /BUG/d shop.*\n";

/// A module that takes the discount off twice, after `export`.
pub(crate) fn shop(export: &str) -> String {
    format!(
        "{export} = (prices, percent = 0) => {{
  let amount = prices.reduce((a, b) => a + b, 0);
  amount -= (amount * percent) / 100;
  amount -= (amount * percent) / 100; // BUG
  return amount;
}};
"
    )
}

pub(crate) fn manifest(script: &str) -> String {
    format!(
        "{{\n  \"name\": \"shop\",\n  \"version\": \"1.0.0\",\n  \"scripts\": {{ \"test\": \"{script}\" }}\n}}\n"
    )
}

/// A line of script that adds members to `package.json`.
pub(crate) fn add_to_manifest(members: &str) -> String {
    format!("sed -i '2i {members},' package.json\n")
}

/// Links the package that provides `program` into the project, as npm would install it.
pub(crate) fn install(project: Project, program: &str) -> Project {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).find_map(|it| it.join(program).canonicalize().ok());
    let script = found.unwrap_or_else(|| panic!("no {program}: run scripts/install-test-tools"));
    let package = script.ancestors().find(|it| it.join("package.json").exists()).unwrap();
    let modules = project.root().join("node_modules");
    fs::create_dir_all(modules.join(".bin")).unwrap();
    symlink(package, modules.join(package.file_name().unwrap())).unwrap();
    symlink(&script, modules.join(".bin").join(program)).unwrap();
    project.with(".gitignore", "node_modules/\nout/\n")
}

/// How many tests the baseline passed, failed and skipped.
pub(crate) fn counts(bench: &Bench) -> (u64, u64, u64) {
    let tests = bench.baseline.tests;
    (tests.passed, tests.failed, tests.skipped)
}
