use donegate_core::digest::Digest;
use proptest::prop_assert_eq;

use super::patch::{any_pair, between};
use super::*;

async fn resume(env: &TestEnv, base: &Base, shelf: Option<Digest>, saved: &Saved) -> Workspace {
    env.factory().for_agent(base, shelf, Some(&saved.snapshot)).await.unwrap()
}

#[test]
fn any_tree_comes_back_exactly() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let outcome = property_runner(20).run(&any_pair(), |(old, new)| {
        let (env, base, changes) = between(&old, &new);
        runtime.block_on(async {
            let workspace = env.factory().clean(&base, &changes).await.unwrap();
            prop_assert_eq!(files_in(&workspace.sandbox().host_view().root()), new);
            prop_assert_eq!(inside(&workspace, "find . -mindepth 1 -type d -empty").await, "");
            prop_assert_eq!(workspace.tree().await.unwrap(), changes);
            Ok(())
        })
    });
    outcome.unwrap();
}

async fn commits_branches_and_stashes_come_back_and_stay_out_of_the_patch() {
    let env = TestEnv::repo(SHOP);
    let (base, workspace) = env.workspace().await;
    let script = "git switch -qc side; echo fixed > src/shop.py; git commit -qam mine
                  echo later > src/tax.py; git stash -q; git gc -q; touch .git/index.lock";
    let saved = step(&workspace, script).await;
    assert_eq!(saved.tree.changed_files(), ["src/shop.py"]);

    let workspace = resume(&env, &base, None, &saved).await;
    assert_eq!(workspace.snapshot().await.unwrap().snapshot, saved.snapshot);
    let script =
        "git fsck; git stash pop -q; git branch --show-current; git log --format=%s; cat src/*";
    prints(&workspace, script, "side\nmine\nstart\nfixed\nlater\n").await;
    let clean = env.factory().clean(&base, &saved.tree).await.unwrap();
    prints(&clean, "git branch; git status -s", "* main\n M src/shop.py\n").await;
}

async fn a_repository_that_the_agent_made_comes_back_but_is_no_part_of_the_patch() {
    let env = TestEnv::new(SHOP);
    let (base, workspace) = env.workspace().await;
    let saved = step(&workspace, "git init -q; git init -q sub; touch sub/a").await;
    assert_eq!(saved.tree.changed_files(), ["sub/a"]);
    let workspace = resume(&env, &base, None, &saved).await;
    prints(&workspace, "git status -s >&2; git -C sub status -s", "?? a\n").await;
}

async fn restored_files_are_newer_than_any_build_output() {
    let env = TestEnv::new(&[SHOP, &[(".gitignore", ".eggs\n")]].concat());
    env.host("mkdir .eggs; touch -d @2000 .eggs/out; touch -d @1000 src/*");
    let (base, workspace) = env.workspace().await;
    let saved = step(&workspace, "echo fixed > src/shop.py; touch -d @1000 src/shop.py").await;
    let clean = env.factory().clean(&base, &saved.tree).await.unwrap();
    for workspace in [resume(&env, &base, None, &saved).await, clean] {
        prints(&workspace, "find src -type f -newer .eggs/out", "src/shop.py\n").await;
    }
}

async fn a_shelf_keeps_ignored_files_home_and_times() {
    let env = TestEnv::repo(&[SHOP, &[(".gitignore", ".eggs\n*.so\n")]].concat());
    env.host("mkdir .eggs; touch .eggs/stale old.so");
    let (base, workspace) = env.workspace().await;
    let script =
        "rm -r .eggs old.so tests; mkdir .eggs; echo fixed > src/shop.py; echo out > .eggs/out
                  ln -s out .eggs/link; chmod 700 .eggs/out; echo note > ~/note; touch src/tax.py";
    let saved = step(&workspace, script).await;
    let listing =
        "find . ~/note -name .git -prune -o ! -type d -printf '%p %m %T@ %l\\n' | sort; ls";
    let (before, shelf) = (inside(&workspace, listing).await, workspace.shelve().await.unwrap());
    drop(workspace);
    // The second time is after a crash.
    for _ in 0..2 {
        let workspace = resume(&env, &base, Some(shelf), &saved).await;
        assert_eq!(inside(&workspace, listing).await, before);
        assert_eq!(step(&workspace, "echo more >> .eggs/out").await.snapshot, saved.snapshot);
    }
    env.workspaces.release("run").unwrap();
    let workspace = resume(&env, &base, Some(shelf), &saved).await;
    prints(&workspace, "ls .eggs; cat src/shop.py", "stale\nfixed\n").await;
}

async fn the_snapshot_wins_over_an_older_shelf() {
    let env = TestEnv::new(&[SHOP, &[("docs/a", "a"), ("docs/b", "b")]].concat());
    let (base, workspace) = env.workspace().await;
    let script = "echo first > src/shop.py; touch extra; mv docs /tmp; rm -r tests; mkdir tests build
                  touch tests/x tests/y build/out; touch -d @1000 src/shop.py; touch -d @2000 build/out";
    step(&workspace, script).await;
    let shelf = workspace.shelve().await.unwrap();
    let script = "echo 'total = 1' > src/shop.py; rm extra src/tax.py tests/x; mkdir docs; cp /tmp/docs/a docs";
    let saved = step(&workspace, script).await;
    let listing = "find . | sort; cat src/*; find src/* -newer build/out";
    let resumed = resume(&env, &base, Some(shelf), &saved).await;
    assert_eq!(inside(&resumed, listing).await, inside(&workspace, listing).await);
    assert_eq!(resumed.snapshot().await.unwrap().snapshot, saved.snapshot);
}

async fn what_a_set_up_command_wrote_is_in_every_workspace_and_in_no_patch() {
    let env = TestEnv::repo(SHOP);
    let first = env.capture();
    let workspace = env.factory().clean(&first, &ChangeSet::default()).await.unwrap();
    let set_up =
        "mkdir build; echo dep > build/dep; echo made > made.py; echo 'rate = 3' > src/tax.py
                  rm -r tests; echo tool > ~/tool; git branch set-up";
    inside(&workspace, set_up).await;
    let base = env.workspaces.open(workspace.into_base().await.unwrap().id()).unwrap();
    assert_eq!(names(&base), names(&first));

    let workspace = env.factory().for_agent(&base, None, None).await.unwrap();
    let script =
        "test ! -e tests; git rev-parse set-up >&2; cat build/dep made.py src/tax.py ~/tool";
    prints(&workspace, script, "dep\nmade\nrate = 3\ntool\n").await;
    let saved = step(&workspace, "touch made.py src/tax.py").await;
    assert!(saved.tree.is_empty() && saved.snapshot.git.is_none());

    let changes = step(&workspace, "echo more >> src/tax.py").await.tree;
    let clean = env.factory().clean(&base, &changes).await.unwrap();
    prints(&clean, script, "dep\nmade\nrate = 3\nmore\ntool\n").await;
    let mut patch = Vec::new();
    base.diff(&changes, &mut patch).unwrap();
    assert!(patch.ends_with(b"-rate = 2\n+rate = 3\n+more\n"));
    base.apply(&changes).unwrap();
    assert_eq!(env.host("git status -s"), " M src/tax.py\n");
}

in_both_views! {
    commits_branches_and_stashes_come_back_and_stay_out_of_the_patch,
    a_repository_that_the_agent_made_comes_back_but_is_no_part_of_the_patch,
    restored_files_are_newer_than_any_build_output,
    a_shelf_keeps_ignored_files_home_and_times,
    the_snapshot_wins_over_an_older_shelf,
    what_a_set_up_command_wrote_is_in_every_workspace_and_in_no_patch,
}
