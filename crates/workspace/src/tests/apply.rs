use proptest::prop_assert_eq;

use super::patch::{any_pair, between};
use super::*;
use crate::WorkspaceError;

fn fix(desk: &Desk) -> ChangeSet {
    desk.tree(&[("new/file", Some("new")), ("src/shop.py", Some("fixed")), ("src/tax.py", None)])
}

#[test]
fn any_change_applies_once_and_a_crash_at_any_step_is_undone() {
    let outcome = property_runner(25).run(&(any_pair(), 0..8usize), |((old, new), crash)| {
        let (desk, base, tree) = between(&old, &new);
        let (lock, journal, _) = base.begin_apply(&tree).unwrap();
        (0..journal.len().min(crash)).for_each(|step| journal.perform(step).unwrap());
        drop((lock, journal));
        base.apply(&ChangeSet::default()).unwrap();
        prop_assert_eq!(files_in(desk.source()), old);

        prop_assert_eq!(base.apply(&tree).unwrap().changed.len(), tree.changes().count());
        prop_assert_eq!(&files_in(desk.source()), &new);
        prop_assert_eq!(desk.host("find . -mindepth 1 -type d -empty"), "");
        prop_assert_eq!(base.apply(&tree).unwrap().already.len(), tree.changes().count());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_source_that_is_half_applied_is_not_captured() {
    let desk = Desk::new(SHOP);
    let (base, tree) = (desk.capture(), fix(&desk));
    let (lock, journal, _) = base.begin_apply(&tree).unwrap();
    journal.perform(0).unwrap();
    drop((lock, journal));
    let policy = PathPolicy::new(&desk.settings.policy).unwrap();
    let captured = desk.workspaces.capture("run", desk.source(), &policy, &[]);
    assert!(matches!(captured, Err(WorkspaceError::ApplyCutOff(_))));
    base.apply(&tree).unwrap();
    assert_eq!(desk.checkout(&desk.capture(), &ChangeSet::default()), desk.checkout(&base, &tree));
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
        let desk = Desk::new(SHOP);
        let base = desk.capture();
        desk.host(edit);
        let before = files_in(desk.source());
        let applied = base.apply(&fix(&desk));
        assert!(
            matches!(&applied, Err(WorkspaceError::Conflict { paths }) if paths == &[Path::new(conflict)]),
            "{edit}: {applied:?}"
        );
        assert_eq!(files_in(desk.source()), before, "{edit}");
        assert!(!desk.top.join("outside/file").exists());
    }
}

#[test]
fn an_edit_in_the_middle_of_an_apply_is_kept() {
    let desk = Desk::new(SHOP);
    let (base, mut expected) = (desk.capture(), files_in(desk.source()));
    let (lock, journal, _) = base.begin_apply(&fix(&desk)).unwrap();
    desk.write("src/shop.py", "mine");
    let outcome = (0..journal.len()).try_for_each(|step| journal.perform(step));
    assert!(matches!(outcome, Err(WorkspaceError::Conflict { .. })));
    drop((lock, journal));
    base.apply(&ChangeSet::default()).unwrap();
    expected.insert("src/shop.py".into(), Held::File("mine".into(), false));
    assert_eq!(files_in(desk.source()), expected);
}

#[test]
fn the_index_other_edits_and_permissions_stay() {
    let desk = Desk::repo(SHOP);
    desk.host("echo a > staged; git add staged");
    let base = desk.capture();
    desk.host("echo later >> tests/test_shop.py; chmod 750 src/shop.py");
    let index = fs::read(desk.source().join(".git/index")).unwrap();
    base.apply(&fix(&desk)).unwrap();
    assert_eq!(fs::read(desk.source().join(".git/index")).unwrap(), index);
    let found = desk.host("stat -c %a src/shop.py; cat tests/* src/*");
    assert_eq!(found, "750\nassert total\nlater\nfixed");
}

#[test]
fn no_tree_writes_outside_or_into_git_or_over_a_secret() {
    let desk = Desk::repo(SHOP);
    desk.write(".env", "K=1");
    let (base, before) = (desk.capture(), files_in(desk.source()));
    for path in ["../out", "src/../../out", ".git/hooks/pre-commit", ".env"] {
        let tree = desk.tree(&[(path, Some("x"))]);
        assert!(base.apply(&tree).is_err(), "{path}");
        assert_eq!(base.checkout(&tree, &desk.top.join("to")).is_err(), path != ".env");
    }
    assert_eq!(files_in(desk.source()), before);
    assert!(!desk.top.join("out").exists());
    let used = base.checkout(&ChangeSet::default(), desk.source());
    assert!(matches!(used, Err(WorkspaceError::NotEmpty(_))));
}
