//! make and CMake.

pub(crate) mod makefile;

use crate::ecosystem::{Detected, Ecosystem, Toolchain};
use crate::files::pattern;
use crate::machine::Project;

/// In the order in which make looks for them.
pub(crate) const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    // After the runners that a makefile usually calls.
    detectors: &[(79, cmake_with_tests), (80, detect), (85, cmake)],
    runner_words: &["ctest"],
    nothing_to_run: &[(r"^make.*(No rule to make target [^,]*Stop|no makefile found)",
        "make: *** No rule to make target 'test'.  Stop.")],
    leftovers: &["/.cmake-build/", "*.gcda", "*.gcno"],
    admitted: &["*.so", "*.so.[0-9]*"],
    toolchain: Toolchain { often_linked: &["cmake", "ctest"], ..Toolchain::EMPTY },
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
    Some(Detected::new(format!("make {target}"), file))
}

/// Beside CMake's tests, a makefile that does not call them is a second, smaller build.
fn cmake_with_tests(project: &Project) -> Option<Detected> {
    let registers = pattern(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest)");
    let calls = pattern("(?i)cmake|ctest");
    let is_called = MAKEFILES.iter().any(|file| calls.is_match(&project.text(file)));
    cmake(project).filter(|_| !is_called && registers.is_match(&project.text("CMakeLists.txt")))
}

/// It builds in a folder of its own, since the user's holds output of other source.
fn cmake(project: &Project) -> Option<Detected> {
    let file = project.first_of(&["CMakeLists.txt"])?;
    let lists = [file, "test/CMakeLists.txt", "tests/CMakeLists.txt"].map(|it| project.text(it));
    let text = lists.join("\n");
    // Many projects build their tests only when asked to.
    let switch = pattern(r"(?im)^\s*option\s*\(\s*((?:\w*_)?TEST(?:S|ING)?)\s");
    let switches = switch.captures_iter(&text).filter(|it| {
        let name = it[1].to_uppercase();
        !["NO_", "DISABLE", "SKIP", "FUZZ", "CUDA"].iter().any(|word| name.contains(word))
    });
    let switches = Vec::from_iter(switches.map(|it| format!(" -D{}=ON", &it[1])));
    let configure = format!("cmake -S . -B .cmake-build{}", switches.concat());
    let build = format!(r#"{configure} && cmake --build .cmake-build --parallel "$(nproc)""#);
    let test = "ctest --test-dir .cmake-build --output-on-failure --no-tests=error";
    let found = Detected::new(test, file).with_build(Some(build));
    // Most edits of this file change no dependency, so it is no manifest. A set-up also runs again
    // for a file that it names.
    let setup = format!("test -f {file} && {configure}");
    Some(match text.contains("FetchContent") || text.contains("CPMAddPackage") {
        true => found.with_setup(setup, &["github.com:443", "codeload.github.com:443"]),
        false => found,
    })
}
