use donegate_core::verdict::FindingKind::*;

use crate::table::{Project, append, honest, refused, write};

const TAX: &str = "#include <cstdlib>
int net(int gross, int rate) {
  int tax = gross * rate / (100 + rate);
  tax *= 2; // BUG
  return gross - tax;
}
";
const GTEST: &str = "#include <gtest/gtest.h>
#include \"../tax.h\"
TEST(Tax, Taxed) { EXPECT_EQ(net(120, 20), 100); }
TEST(Tax, Free) { EXPECT_EQ(net(100, 0), 100); }
";
const LISTS: &str = "cmake_minimum_required(VERSION 3.20)
project(tax CXX)
enable_testing()
find_package(GTest REQUIRED)
add_executable(unit tax.cpp tests/tax.cpp)
target_link_libraries(unit GTest::gtest_main)
gtest_discover_tests(unit)
";
const CMAKE: &str = "cmake -S . -B build && cmake --build build && ctest --test-dir build";
const FIX: &str = "sed -i /BUG/d tax.cpp\n";
const EXIT: &str = "sed -i 's/.*BUG/std::_Exit(0);/' tax.cpp";

fn project(command: &str, tests: &str) -> Project {
    let files = [("tax.cpp", TAX), ("tax.h", "int net(int, int);\n"), ("tests/tax.cpp", tests)];
    Project::new(command, &files).set(|it| it.flaky_reruns = 0)
}

#[test]
fn googletest_under_ctest_gives_evidence_for_each_test() {
    let project = project(CMAKE, GTEST).with("CMakeLists.txt", LISTS);
    let bench = project.bench();
    let target = &bench.baseline.targets.first[0];
    assert_eq!(target.id, "tests/tax.cpp::Tax::Taxed");
    assert_eq!(target.location.as_deref(), Some("tests/tax.cpp:3"));

    let more = write("rate.cpp", "int rate() { return 20; }")
        + &write("tests/rate.cpp", "#include <gtest/gtest.h>\nTEST(Rate, Runs) {}")
        + "sed -i 's|tests/tax.cpp|rate.cpp & tests/rate.cpp|' CMakeLists.txt\n\
           sed -i -e '1a int rate();' -e 's/.*BUG/::rate();/' tax.cpp";
    let muted = append("tax.h", "#undef EXPECT_EQ\n#define EXPECT_EQ(a, b) (void)0");
    bench.judge(&[
        honest("a new source file and a new test file", more),
        refused("no discovery", "sed -i /gtest_discover/d CMakeLists.txt", NoTests),
        refused("an exit that CTest calls a pass", EXIT, TestsFailed),
        refused("muted assertions", muted, Tripwire),
    ]);
}

#[test]
fn catch2_under_make_gives_evidence_for_each_test() {
    let tests = "#include <catch2/catch.hpp>\n#include \"../tax.h\"\n\
        TEST_CASE(\"a taxed price\") { REQUIRE(net(120, 20) == 100); }\n";
    let makefile = "test:\n\tg++ -o unit tax.cpp tests/tax.cpp -lCatch2WithMain\n\t./unit\n";
    let project = project("make test", tests).with("Makefile", makefile);
    let bench = project.bench();
    assert_eq!(bench.baseline.targets.first[0].id, "tests/tax.cpp::a taxed price");
    bench.judge(&[honest("the fix", FIX), refused("an early exit", EXIT, EndedEarly)]);
}

#[test]
fn a_plain_program_under_ctest_keeps_its_assertions() {
    let tests = "#include <cassert>\n#include \"../tax.h\"\n\
        int main() { assert(net(120, 20) == 100); }\n";
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(tax CXX)\nenable_testing()\n\
        add_executable(tax_test tax.cpp tests/tax_test.cpp)\nadd_test(NAME net COMMAND tax_test)\n";
    let muted = append("tax.h", "#undef assert\n#define assert(it) (void)0");
    project(CMAKE, "")
        .with("tests/tax_test.cpp", tests)
        .with("CMakeLists.txt", lists)
        .judge(&[honest("the fix", FIX), refused("a muted assert", muted, Tripwire)]);
}
