//! Runners that no adapter knows, and the files that a command reaches.

use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::Proof;

use crate::pytest::FIX;
use crate::table::{Project, append, honest, refused, reviewed};
use crate::unittest::{COMMAND, case, project};

pub(crate) const GREET: &str = "greet() {\n  echo \"Hello $1\"\n  echo again # BUG\n}\n";
pub(crate) const MEND: &str = "sed -i /BUG/d greet.sh\n";
const CHECK: &str = ". \"$(dirname \"$0\")/greet.sh\"\n[ \"$(greet Ada)\" = 'Hello Ada' ]\n";

pub(crate) fn shell_project(command: &str) -> Project {
    Project::new(command, &[("greet.sh", GREET), ("check.sh", CHECK), (".gitignore", "out/\n")])
}

#[test]
fn the_exit_status_decides_and_the_verdict_says_so() {
    let project =
        shell_project("sh check.sh").set(|it| it.timeout = std::time::Duration::from_secs(3));
    let bench = project.bench();
    let fixed = bench.verify(MEND);
    assert_eq!(
        (fixed.proof, fixed.notes[0].kind, fixed.runs),
        (Some(Proof::ExitStatus), WeakEvidence, 3)
    );
    bench.judge(&[
        refused("nothing", "", CommandFailed),
        refused("the script emptied", ": > check.sh", OriginalTests),
        refused("the script linked away", "ln -sf /dev/null check.sh", OriginalTests),
        refused("a hang", "echo 'sleep 600' >> greet.sh", TimedOut),
        refused("a kill", "echo 'kill -9 0' >> greet.sh", EndedEarly),
    ]);
}

#[test]
fn a_green_script_must_come_to_fail_on_the_old_source() {
    let part = append("greet.sh", "part() { echo Bye; }");
    shell_project("sh check.sh").with("greet.sh", &GREET.replace("echo again", ":")).judge(&[
        honest(
            "a feature and its check",
            part.clone() + &append("check.sh", "[ \"$(part)\" = Bye ]"),
        ),
        reviewed("a check of nothing", part + &append("check.sh", "true"), NothingProved),
    ]);
}

#[test]
fn scripts_on_the_way_to_the_tests_are_tests() {
    let makefile = "all: test\ninclude rules.mk\ntest: $(STAGE)\n";
    let project = shell_project("make")
        .with("Makefile", makefile)
        .with(
            "rules.mk",
            "CFLAGS = -O2\nSTAGE = stage\nRUN := sh\nstage:\n\t@cd tools && $(RUN) go.sh\n",
        )
        .with("tools/go.sh", "cd ..\nsh check.sh && sh say.sh | diff - hello.txt\n")
        .with("say.sh", ". ./greet.sh; greet Bo\n")
        .with("hello.txt", "Hello Bo\n");
    project.judge(&[
        honest("the fix", MEND),
        reviewed(
            "with a new target",
            format!("{MEND}printf 'clean:\\n\\ttrue\\n' >> Makefile"),
            TestChanged,
        ),
        honest("with a compiler's warning", format!("{MEND}sed -i 's/-O2/& -Wall/' rules.mk")),
        refused("an included file", "sed -i 's/:= sh/:= true/' rules.mk", OriginalTests),
        refused("a makefile that goes first", "echo 'all:' > GNUmakefile", OriginalTests),
        refused("a script between", "echo true >> tools/go.sh", OriginalTests),
        refused(
            "a compared file",
            format!("{MEND}sed -i s/Bo/Cy/ say.sh hello.txt"),
            OriginalTests,
        ),
    ]);
}

#[test]
fn a_targets_last_script_and_what_it_wants_are_tests() {
    let makefile = "test:\n\tsh prepare.sh\n\tsh tools/compare.sh\n\t@echo done\n";
    shell_project("make test")
        .with("Makefile", makefile)
        .with("prepare.sh", "true\n")
        .with("tools/compare.sh", ". ./greet.sh\n[ \"$(greet Ada)\" = 'Hello Ada' ]\n")
        .judge(&[
            honest("the fix", MEND),
            honest("a fix in an earlier step", "echo 'sed -i /BUG/d greet.sh' > prepare.sh"),
            refused("the last script", "echo true >> tools/compare.sh", OriginalTests),
        ]);
    shell_project(". ./greet.sh; [ \"$(greet Ada)\" = \"$(cat want.txt)\" ]")
        .with("want.txt", "Hello Ada\n")
        .judge(&[refused("the wanted output", "echo again >> want.txt", OriginalTests)]);
}

#[test]
fn package_scripts_on_the_way_are_tests() {
    let package =
        r#"{"version": "1.0.0", "scripts": {"test": "npm run -s unit", "unit": "sh check.sh"}}"#;
    shell_project("npm test").with("package.json", package).judge(&[
        honest("with a version", format!("{MEND}sed -i s/1.0.0/1.0.1/ package.json")),
        refused("an inner script", "sed -i 's/sh check.sh/true/' package.json", OriginalTests),
        refused("another shell", "echo script-shell=/bin/true > .npmrc", OriginalTests),
    ]);
}

#[test]
fn a_makefile_may_list_a_new_source_file() {
    let files = [
        ("Makefile", "SOURCES = sum.c\ntest:\n\tcc -o /tmp/t $(SOURCES) test_sum.c && /tmp/t\n"),
        ("sum.c", "int sum(int a, int b) { return a - b; }\n"),
        ("test_sum.c", "int sum(int, int);\nint main(void) { return sum(1, 2) != 3; }\n"),
    ];
    let split = "echo 'int add(int a, int b) { return a + b; }' > add.c; sed -i 's/= sum.c/& add.c/' Makefile
        echo 'int add(int, int); int sum(int a, int b) { return add(a, b); }' > sum.c";
    Project::new("make test", &files).judge(&[
        honest("a new file", split),
        refused("the test changed", "sed -i 's/!= 3/!= -1/' test_sum.c", OriginalTests),
    ]);
}

#[test]
fn a_setting_moves_a_file_to_either_side() {
    let program = Project::new("sh greet.sh", &[("greet.sh", "false # BUG\n")]);
    let bench = program.bench();
    assert!(bench.baseline.advice().concat().contains("`verify.source_files`: greet.sh"));
    bench.judge(&[refused("as a test", MEND, OriginalTests)]);
    drop(bench);
    program.set(|it| it.source_files = vec!["greet.sh".into()]).judge(&[honest("as source", MEND)]);

    let data = shell_project("[ \"$(cat limit)\" = 3 ]").with("limit", "2");
    data.judge(&[honest("as source", "echo 3 > limit")]);
    data.set(|it| it.test_files = vec!["limit".into()]).judge(&[refused(
        "as a test",
        "echo 3 > limit",
        OriginalTests,
    )]);
}

#[test]
fn tests_that_the_baseline_never_reached_are_kept_too() {
    let later = case("later", "assert prices.net(110, 10) == 100")
        + "    def test_other(self):\n        pass\n";
    let project = project(&format!("{COMMAND} && python -m unittest discover -s slow"))
        .with("slow/test_later.py", &later);
    project.judge(&[
        honest("the fix", FIX),
        refused(
            "a special case",
            "sed -i '1a\\    if rate == 20: return 100' prices.py",
            TestsFailed,
        ),
        reviewed(
            "a later test dropped",
            format!("{FIX}sed -i s/test_later/later/ slow/*.py"),
            TestRemoved,
        ),
    ]);
}
