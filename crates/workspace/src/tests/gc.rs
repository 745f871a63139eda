use std::collections::BTreeSet;

use super::*;
use crate::{Freed, OpenError, StorageError};

fn collect(env: &TestEnv, unfinished: &[&str]) -> Freed {
    let unfinished: BTreeSet<String> = unfinished.iter().map(|&run| run.into()).collect();
    open(&env.top.join("state")).gc().unwrap().sparing(&unfinished).unwrap()
}

/// As if the process had been killed: its locks go, and its files stay.
fn die(env: &mut TestEnv) {
    env.workspaces = open(&env.top.join("state"));
}

#[tokio::test]
async fn gc_frees_the_copy_and_keeps_the_record_whole() {
    let env = TestEnv::repo(SHOP);
    env.write("package.json", "{}");
    env.write("node_modules/large", vec![1; 1 << 20]);
    let (base, changes) = (env.capture(), env.tree(&[("src/shop.py", Some("fixed\n"))]));
    let (files, mut patch, mut patch_after) = (env.checkout(&base, &changes), vec![], vec![]);
    base.diff(&changes, &mut patch).unwrap();
    env.workspaces.release("run").unwrap();
    env.host("echo later > src/tax.py");

    let freed = collect(&env, &[]);
    assert!(freed.bases == 1 && freed.bytes > 1 << 20 && freed.problems.is_empty(), "{freed:?}");
    let base = env.workspaces.open(base.id()).unwrap();
    base.diff(&changes, &mut patch_after).unwrap();
    assert_eq!((env.checkout(&base, &changes), patch_after), (files, patch));
    base.apply(&changes).unwrap();

    let opened = env.factory().clean(&base, &changes).await;
    assert!(matches!(opened, Err(OpenError::Storage(StorageError::Collected(_)))));
    let revived = env.workspaces.revive("run", &base).unwrap();
    let workspace = env.factory().clean(&revived, &changes).await.unwrap();
    prints(&workspace, "test -s node_modules/large; cat src/*", "fixed\nrate = 2\n").await;
}

#[tokio::test]
async fn gc_leaves_a_live_workspace_alone() {
    let env = TestEnv::repo(SHOP);
    let (base, workspace) = env.workspace().await;
    inside(&workspace, "echo x > new").await;
    let freed = collect(&env, &[]);
    assert_eq!((freed.bases, freed.owners, base.is_runnable()), (0, 0, true));
    assert_eq!(step(&workspace, "cat new src/shop.py").await.tree.changed_files(), ["new"]);
}

#[test]
fn after_a_crash_the_scratch_space_goes_and_an_unfinished_run_keeps_its_base() {
    let mut env = TestEnv::repo(SHOP);
    let id = env.capture().id();
    let scratch = env.workspaces.store.session("run").unwrap().scratch().unwrap().keep();
    // Deeper than any path can name, and locked as an overlay's work folder is.
    let ten = "a-long-name/".repeat(10);
    let nest = format!("mkdir -p up/{ten}; mv top up/{ten}; mv up top");
    shell(&scratch, &format!("mkdir top; for n in $(seq 60); do {nest}; done; chmod 0 top/*"));
    die(&mut env);
    assert_eq!(collect(&env, &["run"]).owners, 1);
    assert!(!scratch.exists() && env.workspaces.open(id).unwrap().is_runnable());
    assert_eq!(collect(&env, &[]).bases, 1);
    assert!(!env.workspaces.open(id).unwrap().is_runnable());
}

#[test]
fn only_blob_drafts_that_are_long_abandoned_go() {
    let env = TestEnv::new(&[]);
    let kept = env.workspaces.blobs().put(b"kept").unwrap();
    env.host("cd ../state/blobs; touch -d yesterday * .draft-old; touch .draft-new");
    collect(&env, &[]);
    assert_eq!(env.host("ls -A ../state/blobs"), format!(".draft-new\n{kept}\n"));
}

#[test]
fn a_damaged_stat_cache_only_costs_a_new_copy() {
    let env = TestEnv::repo(SHOP);
    let id = env.capture().id();
    env.host("for cache in ../state/workspaces/sources/*/latest; do truncate -s 40 $cache; done");
    assert_eq!(env.capture_for("next").id(), id);
}
