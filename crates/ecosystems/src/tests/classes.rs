use donegate_core::policy::Globs;

use super::tree_of;
use crate::Role::{Source, SteersTests, Test};
use crate::{Classifier, Reach, Reason, Suite, facts, found_nothing_to_run, role_by_path};

#[test]
fn every_ecosystem_keeps_its_examples() {
    for (path, role) in facts(|it| it.examples) {
        assert_eq!(role_by_path(path.as_ref()), role, "{path}");
    }
    assert!(facts(|it| it.nothing_to_run).all(|(_, output)| found_nothing_to_run(output)));
}

#[test]
fn the_strongest_evidence_gives_the_role_and_the_reason() {
    let files = tree_of(&[("a.py", "import cases"), ("check.sh", "pytest")]);
    let classifier = Classifier {
        source_files: &Globs::new(&["tests/kit.py".into()]).unwrap(),
        test_files: &Globs::new(&[]).unwrap(),
        suite: &Suite { files: ["a.py".into(), "tests/kit.py".into()].into(), ..Suite::default() },
        adapters: &["python".into()].into(),
        reach: Reach::of("sh check.sh", &files),
        trusts_names: true,
    };
    for (path, class) in [
        ("tests/kit.py", (Source, Reason::Setting)),
        ("a.py", (Test, Reason::Loaded)),
        ("check.sh", (SteersTests, Reason::Command)),
        ("tests/a.txt", (Test, Reason::TestFolder)),
        ("spec/tox.ini", (SteersTests, Reason::Declared)),
        ("test_sum.c", (Test, Reason::Name)),
        ("cases.py", (Test, Reason::UsedOnlyByTests)),
        ("jest.config.js", (Source, Reason::Default)),
    ] {
        assert_eq!(classifier.classify(path.as_ref(), &files), class, "{path}");
    }
}

#[test]
fn a_command_reaches_the_files_that_decide_its_result() {
    let makefile = "test:\n\tfor n in $$(seq 2); do sh $$PWD/ci/go.sh || exit 1; done\n";
    let script = "if true; then\n  sh \"$(dirname \"$0\")/check.sh\"\nfi\n";
    let empty = ["ci/check.sh", "shop.py", "a.txt", "want.txt"].map(|path| (path, ""));
    let files = tree_of(&[&empty[..], &[("Makefile", makefile), ("ci/go.sh", script)]].concat());
    for (command, reached) in [
        ("make test", &["ci/check.sh", "ci/go.sh"][..]),
        ("cd ci && timeout -s KILL 5 env A=1 bash -c 'sh check.sh'", &["ci/check.sh"]),
        ("python -m shop 2>&1", &["shop.py"]),
        ("python shop.py\npython shop.py | sort", &["shop.py"]),
        ("python shop.py | cmp - /dev/fd/3 3< a.txt", &["a.txt"]),
        ("for it in want.txt; do echo 'a; sh ci/check.sh'; done", &["want.txt"]),
        (&format!("{}sh ci/check.sh", "# a long script\n".repeat(9000)), &["ci/check.sh"]),
    ] {
        let found = Reach::of(command, &files).files;
        assert!(
            found.iter().eq(reached.iter().map(std::path::Path::new)),
            "{command:.80}: {found:?}"
        );
    }
}

#[test]
fn a_command_may_pick_the_files_that_it_runs_by_a_pattern() {
    for (command, picks) in [
        ("for name in $CASES; do sh \"cases/$name.sh\" || exit 1; done", true),
        ("for it in cases/*.sh; do bash -e $it; done", true),
        ("for it in cases/*.sh; do sh -n $it; done", false),
        ("for it in cases/*.sh; do . $it; done", false),
        ("python cases/$name.py", false),
    ] {
        let reach = Reach::of(command, &tree_of(&[]));
        assert_eq!(reach.picks("cases/sum.sh".as_ref()), picks, "{command}");
    }
}
