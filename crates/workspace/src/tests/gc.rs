use std::collections::BTreeSet;

use super::*;
use crate::{Freed, WorkspaceError};

fn collect(desk: &Desk, unfinished: &[&str]) -> Freed {
    let unfinished: BTreeSet<String> = unfinished.iter().map(|&run| run.into()).collect();
    open(&desk.top.join("state")).gc().unwrap().sparing(&unfinished).unwrap()
}

/// As if the process had been killed: its locks go, and its files stay.
fn die(desk: &mut Desk) {
    desk.workspaces = open(&desk.top.join("state"));
}

#[tokio::test]
async fn gc_frees_the_copy_and_keeps_the_record_whole() {
    let desk = Desk::repo(SHOP);
    desk.write("package.json", "{}");
    desk.write("node_modules/large", vec![1; 1 << 20]);
    let (base, tree) = (desk.capture(), desk.tree(&[("src/shop.py", Some("fixed\n"))]));
    let (files, mut patch, mut patch_after) = (desk.checkout(&base, &tree), vec![], vec![]);
    base.diff(&tree, &mut patch).unwrap();
    desk.workspaces.release("run").unwrap();
    desk.host("echo later > src/tax.py");

    let freed = collect(&desk, &[]);
    assert!(freed.bases == 1 && freed.bytes > 1 << 20 && freed.problems.is_empty(), "{freed:?}");
    let base = desk.workspaces.open(base.id()).unwrap();
    base.diff(&tree, &mut patch_after).unwrap();
    assert_eq!((desk.checkout(&base, &tree), patch_after), (files, patch));
    base.apply(&tree).unwrap();

    assert!(matches!(desk.factory().clean(&base, &tree).await, Err(WorkspaceError::Collected(_))));
    let revived = desk.workspaces.revive("run", &base).unwrap();
    let workspace = desk.factory().clean(&revived, &tree).await.unwrap();
    assert_eq!(
        inside(&workspace, "test -s node_modules/large; cat src/*").await,
        "fixed\nrate = 2\n"
    );
}

#[tokio::test]
async fn gc_leaves_a_live_room_alone() {
    let desk = Desk::repo(SHOP);
    let (base, workspace) = desk.workspace().await;
    inside(&workspace, "echo x > new").await;
    let freed = collect(&desk, &[]);
    assert_eq!((freed.bases, freed.owners, base.is_runnable()), (0, 0, true));
    assert_eq!(step(&workspace, "cat new src/shop.py").await.tree.changed_files(), ["new"]);
}

#[test]
fn after_a_crash_the_scratch_space_goes_and_an_unfinished_run_keeps_its_base() {
    let mut desk = Desk::repo(SHOP);
    let id = desk.capture().id();
    let scratch = desk.workspaces.store.enter("run").unwrap().scratch().unwrap().keep();
    // Deeper than any path can name, and locked as an overlay's work folder is.
    let ten = "a-long-name/".repeat(10);
    let nest = format!("mkdir -p up/{ten}; mv top up/{ten}; mv up top");
    shell(&scratch, &format!("mkdir top; for n in $(seq 60); do {nest}; done; chmod 0 top/*"));
    die(&mut desk);
    assert_eq!(collect(&desk, &["run"]).owners, 1);
    assert!(!scratch.exists() && desk.workspaces.open(id).unwrap().is_runnable());
    assert_eq!(collect(&desk, &[]).bases, 1);
    assert!(!desk.workspaces.open(id).unwrap().is_runnable());
}

#[test]
fn only_blob_drafts_that_are_long_abandoned_go() {
    let desk = Desk::new(&[]);
    let kept = desk.workspaces.blobs().put(b"kept").unwrap();
    desk.host("cd ../state/blobs; touch -d yesterday * .draft-old; touch .draft-new");
    collect(&desk, &[]);
    assert_eq!(desk.host("ls -A ../state/blobs"), format!(".draft-new\n{kept}\n"));
}

#[test]
fn a_damaged_stat_cache_only_costs_a_new_copy() {
    let desk = Desk::repo(SHOP);
    let id = desk.capture().id();
    desk.host("for cache in ../state/workspaces/sources/*/latest; do truncate -s 40 $cache; done");
    assert_eq!(desk.capture_for("next").id(), id);
}
