use donegate_core::verdict::FindingKind::*;

use crate::cargo::{EXIT, FIX, MUTE, project};
use crate::table::{append, honest, refused};

#[test]
fn nextest_gives_the_verdicts_of_cargo_test() {
    let others = "#[test] fn free() {}\n#[test] #[ignore] fn slow() {}";
    let project = project("cargo nextest run").with("tests/others.rs", others);
    let bench = project.bench();
    let counts = &bench.baseline.tests;
    assert_eq!((counts.passed, counts.failed, counts.skipped), (1, 1, 1));
    let failure = &bench.baseline.targets.first[0];
    assert_eq!(
        (&*failure.id, failure.location.as_deref()),
        ("src/lib.rs::tests::taxed", Some("src/lib.rs:13"))
    );

    let settings = |text| append(".config/nextest.toml", &format!("[profile.default]\n{text}"));
    let second_time = r#"sed -i 's/.*BUG/let tax = if std::env::var("NEXTEST_ATTEMPT").unwrap() == "1" { 0 } else { tax };/' src/lib.rs"#;
    let new_test =
        append("tests/others.rs", "#[test] fn tenth() { assert_eq!(prices::net(110, 10), 100); }");
    bench.judge(&[
        honest("the fix, with a new test", format!("{FIX}{new_test}")),
        refused("an exit that nextest takes for a pass", EXIT, TestsFailed),
        refused("a muted assertion", MUTE, Tripwire),
        refused("a default filter", settings("default-filter = 'not test(taxed)'"), TestsMissing),
        refused("a pass on the second try", settings("retries = 1") + second_time, TestsFailed),
    ]);
}
