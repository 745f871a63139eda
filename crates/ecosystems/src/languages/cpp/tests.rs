use std::path::Path;

use donegate_core::verdict::Outcome;

use super::runner::CPP;
use crate::tests::{read_reports, sides, tree_of};
use crate::{Direction, Side};

#[test]
fn the_original_tests_are_built_with_new_source_and_without_new_tests() {
    let old = "add_executable(unit shop.cpp a_test.cpp)\ngtest_discover_tests(unit)\n";
    let new = "add_executable(unit shop.cpp tax.cpp a_test.cpp b_test.cpp)\n\
        target_compile_definitions(unit PRIVATE LENIENT)\ngtest_discover_tests(unit)\n";
    let source = tree_of(&[("CMakeLists.txt", new), ("tax.cpp", ""), ("b_test.cpp", "")]);
    let found =
        sides(&CPP, Direction::OriginalTests, &source, &tree_of(&[("CMakeLists.txt", old)]));
    let merged = old.replace("shop.cpp", "shop.cpp tax.cpp");
    assert_eq!(found[Path::new("CMakeLists.txt")], Side::Mixed(merged.into()));
}

#[test]
fn a_test_that_ends_its_program_fails_under_its_own_id_although_ctest_passes_it() {
    let ctest = "<testsuite><testcase name='Some/Shop.Total/1' status='run'>\
        <system-out>[report 1.a]</system-out></testcase></testsuite>";
    let output = "[==========] Running 1 test from 1 test suite.\n[ RUN      ] Some/Shop.Total/0\n";
    let files = [("1", "/repo\n"), ("1.ctest", ctest), ("1.a.output", output)];
    let tree = tree_of(&[("tests/shop.cpp", "TEST_P(Shop, Total) {}")]);
    let found = read_reports(&CPP, &files, &tree).unwrap();
    let tests = Vec::from_iter(found[0].tests.iter().map(|it| (it.id.as_str(), it.outcome)));
    assert_eq!(tests, [("tests/shop.cpp::Shop::Total[Some/0]", Outcome::Failed)]);
    assert!(found[0].complete);
}
