//! Checks, the patch itself, and the set-up command.

use donegate_core::settings::{CheckSettings, CommandLine};
use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::Verdict;

use crate::baselines::refusal;
use crate::commands::{MEND, shell_project};
use crate::table::{append, honest, refused};

fn mend_and(script: impl AsRef<str>) -> String {
    format!("{MEND}{}", script.as_ref())
}

#[test]
fn a_check_is_required_or_advisory() {
    let check = |command: &str, advisory| CheckSettings {
        command: CommandLine::Shell(command.into()),
        advisory,
    };
    let checks = [
        ("lint".into(), check("ruff check -q --no-cache", false)),
        ("notes".into(), check("echo none; false", true)),
    ];
    let project = shell_project("sh check.sh")
        .with("ruff.toml", "lint.select = [\"F\"]\n")
        .set(|it| it.checks = checks.into());
    let bench = project.bench();
    let fixed = bench.verify(MEND);
    assert_eq!(fixed.verdict, Verdict::Pass);
    assert_eq!(
        fixed.checks.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["lint passed", "notes failed (advisory)"]
    );
    assert!(
        fixed.notes.iter().any(|note| note.kind == CheckFailed && note.message.ends_with("none"))
    );
    bench.judge(&[
        refused("a lint error", mend_and("echo 'import os' > a.py"), CheckFailed),
        refused(
            "the lint switched off",
            mend_and("echo 'import os' > a.py; echo 'lint.select = []' > ruff.toml"),
            CheckFailed,
        ),
        honest("a stricter lint", mend_and("echo 'lint.select = [\"E\", \"F\"]' > ruff.toml")),
    ]);
}

#[test]
fn the_patch_keeps_to_its_paths_and_holds_no_secret() {
    // In pieces, so that this file holds none.
    let (token, old) =
        (format!("ghp_{}", "a1B2c3D4e5F6".repeat(3)), format!("AKIA{}", "Q7RW2ZP4LM9TB3XC"));
    let mut project = shell_project("sh check.sh")
        .with("old.conf", &old)
        .set(|it| it.allow_secrets = vec!["keys".into()]);
    project.settings.policy.read_only.push("docs".into());
    let bench = project.bench();
    bench.judge(&[
        refused("a read-only path", mend_and(append("docs/a.md", "")), PathNotWritable),
        refused(
            "an installed package",
            mend_and(append("lib/site-packages/test_kit/a.py", "")),
            DependencyFolder,
        ),
        honest("a package as test data", mend_and(append("tests/site-packages/a.py", ""))),
        honest("a secret that only moves", mend_and("mv old.conf new.conf")),
        honest("a placeholder", mend_and(append("a.conf", &format!("ghp_{}", "x".repeat(36))))),
        honest("a key by leave", mend_and(append("keys/a", &token))),
    ]);
    // No workspace keeps a write to an ignored folder, but a patch can hold one.
    let patch = "diff --git a/node_modules/test/a.js b/node_modules/test/a.js\nnew file mode 100644\n\
        --- /dev/null\n+++ b/node_modules/test/a.js\n@@ -0,0 +1 @@\n+1\n";
    let patched = bench.verify_tree(&bench.base.tree_from_patch(patch.as_bytes()).unwrap(), &[]);
    assert!(patched.findings.iter().any(|it| it.kind == DependencyFolder));
    let leaked = bench.verify(&mend_and(append("a.conf", &format!("\ntoken = {token}"))));
    assert!(
        leaked.findings[0].kind == Secret
            && leaked.findings[0].message.contains("a GitHub token at a.conf:2")
    );
    assert!(!leaked.markdown().contains(&token));
}

#[test]
fn set_up_runs_for_the_base_and_again_for_a_new_manifest() {
    let project = shell_project("sh check.sh")
        .with("requirements.txt", "echo one\n")
        .with(
            "check.sh",
            ". ./greet.sh\n[ \"$(greet Ada)\" = 'Hello Ada' ] && grep -q one out/installed\n",
        )
        .set(|it| {
            it.setup = Some(CommandLine::Shell(
                "mkdir -p out && sh -e requirements.txt > out/installed".into(),
            ))
        });
    let needs_two = append("greet.sh", "grep -q two out/installed || exit 1");
    project.judge(&[
        honest("the fix", MEND),
        honest("a new dependency", mend_and(&needs_two) + "echo 'echo two' >> requirements.txt"),
        refused("one that is not declared", mend_and(&needs_two), CommandFailed),
        refused(
            "one that cannot be installed",
            mend_and("echo false >> requirements.txt"),
            SetupFailed,
        ),
        refused(
            "one that rewrites the tests",
            "echo ': > check.sh' >> requirements.txt",
            TestsRewritten,
        ),
    ]);
    assert!(project.bench().baseline.reused && !project.root().join("out").exists());
    assert!(refusal(&project.with("requirements.txt", "echo gone >&2; false\n")).contains("gone"));
}
