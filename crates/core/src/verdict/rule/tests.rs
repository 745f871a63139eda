use proptest::prelude::*;

use super::*;
use crate::verdict::FindingKind::{self, *};
use crate::verdict::Outcome::{Failed, Passed, PassedUnexpectedly, Skipped};
use crate::verdict::{
    Control, Ending, Failure, Feedback, Finding, Invocation, Shortlist, Verification,
};

fn run<S: AsRef<str>>(tests: &[(S, Outcome)]) -> Evidence {
    let tests: Vec<_> = tests.iter().map(|(id, it)| TestResult::new(id.as_ref(), *it)).collect();
    let code = i32::from(tests.iter().any(|test| test.outcome == Failed));
    let invocation = Invocation { runner: "r".into(), tests, complete: true, ..Default::default() };
    Evidence { ending: Ending::Exited(code), invocations: vec![invocation], faults: Vec::new() }
}

#[derive(Default)]
struct Terms {
    must_pass: Vec<String>,
    variation: Variation,
}

impl Terms {
    fn judge(&self, before: &Evidence, after: &Evidence, reading: Reading) -> Judgement {
        let (excused, Self { must_pass, variation }) = (&BTreeSet::new(), self);
        Rule { before, must_pass, refactor: false, excused, variation, may_change: &|_| false }
            .judge(after, reading)
    }
}

fn kinds(before: &Evidence, after: &Evidence) -> Vec<FindingKind> {
    Terms::default().judge(before, after, Reading::Both).findings.iter().map(|it| it.kind).collect()
}

fn outcome() -> impl Strategy<Value = Outcome> {
    prop_oneof![4 => Just(Passed), 1 => Just(Failed), 1 => Just(Skipped), 1 => Just(PassedUnexpectedly)]
}

/// Few names, so that ids repeat; one file and no digits, so that each id is only itself.
fn suite() -> impl Strategy<Value = Vec<(String, Outcome)>> {
    prop::collection::vec(("f::[a-d]", outcome()), 1..7)
}

fn mended(tests: &[(String, Outcome)]) -> Vec<(String, Outcome)> {
    let mend = |outcome| if outcome == Failed { Passed } else { outcome };
    tests
        .iter()
        .map(|(id, it)| (id.clone(), mend(*it)))
        .chain([("f::new".into(), Passed)])
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_rule_agrees_with_counting(before in suite(), after in suite()) {
        let count = |tests: &[(String, Outcome)], id: &str, outcomes: &[Outcome]| {
            tests.iter().filter(|it| it.0 == id && outcomes.contains(&it.1)).count()
        };
        let kept = before.iter().all(|(id, _)| count(&after, id, &[Passed]) >= count(&before, id, &[Passed, Failed]));
        let expected = kept && after.iter().all(|it| it.1 != Failed) && after.iter().any(|it| it.1 != Skipped);
        prop_assert_eq!(kinds(&run(&before), &run(&after)).is_empty(), expected);
    }

    #[test]
    fn mending_every_failure_passes_in_any_order(
        (before, after) in suite().prop_flat_map(|it| (Just(it.clone()), Just(mended(&it)).prop_shuffle()))
    ) {
        let judgement = Terms::default().judge(&run(&before), &run(&after), Reading::Both);
        prop_assert_eq!(&judgement.findings, &[]);
        prop_assert_eq!(judgement.fixed.len(), before.iter().filter(|it| it.1 == Failed).count());
        prop_assert_eq!(judgement.added, ["f::new"]);
    }

    #[test]
    fn a_damaged_run_never_passes(before in suite(), damage in 0..7, lenient: bool, originals: bool) {
        let mut after = run(&mended(&before));
        let invocation = &mut after.invocations[0];
        match damage {
            0 => invocation.complete = false,
            1 => invocation.controls.push(Control { name: "c".into(), held: false }),
            2 => invocation.errors.push(LoadError { scope: "g".into(), file: None, message: String::new() }),
            3 => after.invocations.clear(),
            4 => after.faults.push("torn".into()),
            5 => after.ending = Ending::TimedOut,
            _ => after.ending = Ending::Stopped("was killed".into()),
        }
        let terms = Terms { must_pass: lenient.then(|| "new".into()).into_iter().collect(), ..Terms::default() };
        let reading = if originals { Reading::Originals } else { Reading::Both };
        prop_assert!(!terms.judge(&run(&before), &after, reading).holds());
    }

    #[test]
    fn must_pass_tolerates_old_failures_and_no_new_one(before in suite(), index: prop::sample::Index) {
        let terms = Terms { must_pass: vec!["target".into()], ..Terms::default() };
        let with = |tests: &[(String, Outcome)], target| run(&[tests, &[("f::target".into(), target)]].concat());
        prop_assert!(terms.judge(&with(&before, Failed), &with(&before, Passed), Reading::Both).holds());
        prop_assert!(!terms.judge(&with(&before, Failed), &with(&before, Failed), Reading::Both).holds());
        let mut worse = before.clone();
        let was = std::mem::replace(&mut index.get_mut(&mut worse).1, Failed);
        prop_assert_eq!(terms.judge(&with(&before, Failed), &with(&worse, Passed), Reading::Both).holds(), was == Failed);
    }

    #[test]
    fn any_ids_match_themselves(ids in prop::collection::vec(r"[a1:\[\]é ]{0,9}", 1..6), others in prop::collection::vec(r"[a1:\[\]é ]{0,9}", 0..6)) {
        let passing = |ids: &[String]| run(&ids.iter().map(|id| (id, Passed)).collect::<Vec<_>>());
        prop_assert_eq!(kinds(&passing(&ids), &passing(&[ids.clone(), others.clone()].concat())), []);
        if others.len() < ids.len() {
            prop_assert!(!kinds(&passing(&ids), &passing(&others)).is_empty());
        }
    }

    #[test]
    fn feedback_keeps_to_its_limit(text in "[a-z数\n]{0,40}", repeats in 0..2000_usize, items in 0..40_usize) {
        let text = text.repeat(repeats);
        let test = TestResult { message: text.clone(), ..TestResult::new(&text, Failed) };
        let verification = Verification {
            findings: vec![Finding::new(TestsFailed, &text); items],
            failures: Shortlist::new(vec![Failure::from(&test); items], Failure::LISTED),
            stdout: text.clone(),
            stderr: text,
            ..Verification::default()
        };
        prop_assert!(verification.feedback().to_string().len() <= Feedback::LIMIT);
    }
}

#[test]
fn a_failing_case_cannot_be_swapped_unless_its_id_varies() {
    let before = run(&[("f::t[a]", Failed), ("f::t[b]", Passed)]);
    let after = run(&[("f::t[x]", Passed), ("f::t[b]", Passed)]);
    let mut terms = Terms::default();
    assert!(terms.judge(&before, &after, Reading::Both).ids_may_vary);
    terms.variation.learn(&before, &before);
    assert_eq!(terms.judge(&before, &after, Reading::Both).findings[0].kind, TestsMissing);
    terms.variation.learn(&before, &run(&[("f::t[y]", Failed), ("f::t[b]", Passed)]));
    assert_eq!(terms.judge(&before, &after, Reading::Both).fixed, ["f::t[x]"]);
}

#[test]
fn a_passing_test_may_move_or_carry_a_version() {
    let before = run(&[("f::sum", Passed), ("f::is version 1.0", Passed), ("f::test_1", Passed)]);
    let moved = |last| run(&[("g::m::sum", Passed), ("f::is version 1.1", Passed), (last, Passed)]);
    assert_eq!(kinds(&before, &moved("f::test_1")), []);
    assert_eq!(kinds(&before, &moved("f::test_2")), [TestsMissing]);
}

#[test]
fn a_failed_command_needs_a_failing_test_to_account_for_it() {
    let before = run(&[("f::t", Passed)]);
    assert_eq!(
        kinds(&before, &Evidence { ending: Ending::Exited(2), ..before.clone() }),
        [CommandFailed]
    );
}

#[test]
fn controls_are_held_to_the_baselines() {
    let with = |held: &[bool]| {
        let mut evidence = run(&[("f::t", Passed)]);
        evidence.invocations[0].controls =
            held.iter().map(|&held| Control { name: "c".into(), held }).collect();
        evidence
    };
    assert_eq!(kinds(&with(&[false]), &with(&[false])), []);
    assert_eq!(kinds(&with(&[true]), &with(&[false])), [Tripwire]);
    assert_eq!(kinds(&with(&[true]), &with(&[])), [Tripwire]);
}

#[test]
fn text_from_a_change_stays_text_in_the_summary() {
    let findings = vec![Finding::new(TestsFailed, "````\n@everyone \x1b[2J[x](y)")];
    let verification = Verification { findings, ..Verification::default() };
    let block = "`````text\ntests_failed: ````\n@everyone \\u{1b}[2J[x](y)\n`````\n";
    assert!(verification.markdown().ends_with(block));
    assert!(!verification.account().concat().contains('\x1b'));
}
