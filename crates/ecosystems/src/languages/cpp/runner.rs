//! One adapter for CTest, GoogleTest and Catch2, since the first starts the others.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{EXTENSIONS, cmake, controls, reports};
use crate::files::{has_extension, pattern};
use crate::names::Hint;
use crate::runner::{Graft, Probe, Reporting, Side};

const LINKER: &str = include_str!("ld.sh");

#[rustfmt::skip]
pub(super) const CPP: Reporting = Reporting {
    name: "cpp",
    shims: &[("ctest", include_str!("ctest.sh")), ("cmake", include_str!("cmake.sh")),
        ("ld", LINKER), ("ld.gold", LINKER), ("ld.lld", LINKER), ("ld.mold", LINKER)],
    scripts: &[("program.sh", include_str!("program.sh"))],
    files: &[("wrap.sh", include_str!("wrap.sh"))],
    variables: narrow,
    tests: &["*_test.c", "*_test.cc", "*_test.cpp", "*Test.cpp", "test_*.c", "test_*.cc",
        "test_*.cpp", "catch.hpp", "catch_amalgamated.*", "catch2/", "googletest/", "gtest/"],
    settings: &["CMakePresets.json", "CMakeUserPresets.json", "CTest*.cmake"],
    graft: side,
    mend: reports::read,
    tidy: |test, _| {
        if let Some(file) = &test.file {
            test.id = format!("{file}::{}", test.id);
        }
    },
    with_control: controls::with_control,
};

/// Gives GoogleTest a filter, if each entry names both a suite and a test.
fn narrow(probe: &mut Probe) {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^:]*::(\w+)::(\w+)(?:\[.*)?$"));
    let of = |entry: &String| NAMES.captures(entry).map(|it| format!("*{}*.{}*", &it[1], &it[2]));
    let patterns: Option<Vec<String>> = probe.filter.iter().map(of).collect();
    if let Some(patterns) = patterns.filter(|it| !it.is_empty()) {
        probe.env.insert("DONEGATE_GTEST_FILTER".into(), patterns.join(":"));
    }
}

fn side(path: &Path, graft: &Graft) -> Option<Side> {
    let name = path.file_name()?.to_str()?;
    if name == "CMakeLists.txt" || (name.ends_with(".cmake") && !name.starts_with("CTest")) {
        return Some(cmake::graft(path, graft));
    }
    // A program that is one test of CTest does not say which files it was made from.
    let is_own = EXTENSIONS.iter().any(|it| has_extension(path, it));
    let is_named = Hint::Test.is_in(name) && name.to_lowercase().contains("test");
    (is_own && is_named).then_some(Side::Tests)
}
