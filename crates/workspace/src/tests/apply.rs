use proptest::prop_assert_eq;

use super::patch::{any_pair, between};
use super::*;
use crate::{ApplyError, CaptureError, CheckoutError};

fn fix(env: &TestEnv) -> ChangeSet {
    env.tree(&[("new/file", Some("new")), ("src/shop.py", Some("fixed")), ("src/tax.py", None)])
}

#[test]
fn any_change_applies_once_and_a_crash_at_any_step_is_undone() {
    let outcome = property_runner(25).run(&(any_pair(), 0..8usize), |((old, new), crash)| {
        let (env, base, changes) = between(&old, &new);
        let (lock, journal, _) = base.begin_apply(&changes).unwrap();
        (0..journal.len().min(crash)).for_each(|step| journal.perform(step).unwrap());
        drop((lock, journal));
        base.apply(&ChangeSet::default()).unwrap();
        prop_assert_eq!(files_in(env.source()), old);

        prop_assert_eq!(base.apply(&changes).unwrap().changed.len(), changes.changes().count());
        prop_assert_eq!(&files_in(env.source()), &new);
        prop_assert_eq!(env.host("find . -mindepth 1 -type d -empty"), "");
        prop_assert_eq!(base.apply(&changes).unwrap().already.len(), changes.changes().count());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_source_that_is_half_applied_is_not_captured() {
    let env = TestEnv::new(SHOP);
    let (base, changes) = (env.capture(), fix(&env));
    let (lock, journal, _) = base.begin_apply(&changes).unwrap();
    journal.perform(0).unwrap();
    drop((lock, journal));
    let policy = PathPolicy::new(&env.settings.policy).unwrap();
    let captured = env.workspaces.capture("run", env.source(), &policy, &[]);
    assert!(matches!(captured, Err(CaptureError::ApplyCutOff(_))));
    base.apply(&changes).unwrap();
    assert_eq!(env.checkout(&env.capture(), &ChangeSet::default()), env.checkout(&base, &changes));
}

#[test]
fn a_later_edit_of_a_changed_path_stops_all_of_it() {
    let edits = [
        ("echo mine >> src/shop.py", "src/shop.py"),
        ("rm src/shop.py", "src/shop.py"),
        ("echo mine >> src/tax.py", "src/tax.py"),
        ("mkdir new; echo mine > new/file", "new/file"),
        ("mkdir -p new/file; echo mine > new/file/inside", "new/file"),
        ("mkdir ../outside; ln -s ../outside new", "new/file"),
    ];
    for (edit, conflict) in edits {
        let env = TestEnv::new(SHOP);
        let base = env.capture();
        env.host(edit);
        let before = files_in(env.source());
        let applied = base.apply(&fix(&env));
        assert!(
            matches!(&applied, Err(ApplyError::Conflict { paths }) if paths == &[Path::new(conflict)]),
            "{edit}: {applied:?}"
        );
        assert_eq!(files_in(env.source()), before, "{edit}");
        assert!(!env.top.join("outside/file").exists());
    }
}

#[test]
fn an_edit_in_the_middle_of_an_apply_is_kept() {
    let env = TestEnv::new(SHOP);
    let (base, mut expected) = (env.capture(), files_in(env.source()));
    let (lock, journal, _) = base.begin_apply(&fix(&env)).unwrap();
    env.write("src/shop.py", "mine");
    let outcome = (0..journal.len()).try_for_each(|step| journal.perform(step));
    assert!(matches!(outcome, Err(ApplyError::Conflict { .. })));
    drop((lock, journal));
    base.apply(&ChangeSet::default()).unwrap();
    expected.insert("src/shop.py".into(), Entry::File("mine".into(), false));
    assert_eq!(files_in(env.source()), expected);
}

#[test]
fn the_index_other_edits_and_permissions_stay() {
    let env = TestEnv::repo(SHOP);
    env.host("echo a > staged; git add staged");
    let base = env.capture();
    env.host("echo later >> tests/test_shop.py; chmod 750 src/shop.py");
    let index = fs::read(env.source().join(".git/index")).unwrap();
    base.apply(&fix(&env)).unwrap();
    assert_eq!(fs::read(env.source().join(".git/index")).unwrap(), index);
    let found = env.host("stat -c %a src/shop.py; cat tests/* src/*");
    assert_eq!(found, "750\nassert total\nlater\nfixed");
}

#[test]
fn no_tree_writes_outside_or_into_git_or_over_a_secret() {
    let env = TestEnv::repo(SHOP);
    env.write(".env", "K=1");
    let (base, before) = (env.capture(), files_in(env.source()));
    for path in ["../out", "src/../../out", ".git/hooks/pre-commit", ".env"] {
        let changes = env.tree(&[(path, Some("x"))]);
        assert!(base.apply(&changes).is_err(), "{path}");
        assert_eq!(base.checkout(&changes, &env.top.join("to")).is_err(), path != ".env");
    }
    assert_eq!(files_in(env.source()), before);
    assert!(!env.top.join("out").exists());
    let used = base.checkout(&ChangeSet::default(), env.source());
    assert!(matches!(used, Err(CheckoutError::NotEmpty(_))));
}
