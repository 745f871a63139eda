use proptest::prop_assert_eq;

use super::patch::{any_pair, between};
use super::*;

async fn resume(desk: &Desk, base: &Base, saved: &Saved) -> Room {
    desk.rooms().for_agent(base, None, Some(&saved.snapshot)).await.unwrap()
}

#[test]
fn any_tree_comes_back_exactly() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let outcome = property_runner(20).run(&any_pair(), |(old, new)| {
        let (desk, base, tree) = between(&old, &new);
        runtime.block_on(async {
            let room = desk.rooms().clean(&base, &tree).await.unwrap();
            prop_assert_eq!(files_in(&room.sandbox().host_view().root()), new);
            prop_assert_eq!(inside(&room, "find . -mindepth 1 -type d -empty").await, "");
            prop_assert_eq!(room.tree().await.unwrap(), tree);
            Ok(())
        })
    });
    outcome.unwrap();
}

async fn commits_branches_and_stashes_come_back_and_stay_out_of_the_patch() {
    let desk = Desk::repo(SHOP);
    let (base, room) = desk.room().await;
    let script = "git switch -qc side; echo fixed > src/shop.py; git commit -qam mine
                  echo later > src/tax.py; git stash -q; git gc -q; touch .git/index.lock";
    let saved = step(&room, script).await;
    assert_eq!(saved.tree.changed_files(), ["src/shop.py"]);

    let room = resume(&desk, &base, &saved).await;
    assert_eq!(room.snapshot().await.unwrap().snapshot, saved.snapshot);
    let script =
        "git fsck; git stash pop -q; git branch --show-current; git log --format=%s; cat src/*";
    assert_eq!(inside(&room, script).await, "side\nmine\nstart\nfixed\nlater\n");
    let clean = desk.rooms().clean(&base, &saved.tree).await.unwrap();
    assert_eq!(inside(&clean, "git branch; git status -s").await, "* main\n M src/shop.py\n");
}

async fn a_repository_that_the_agent_made_comes_back_but_is_no_part_of_the_patch() {
    let desk = Desk::new(SHOP);
    let (base, room) = desk.room().await;
    let saved = step(&room, "git init -q; git init -q sub; touch sub/a").await;
    assert_eq!(saved.tree.changed_files(), ["sub/a"]);
    let room = resume(&desk, &base, &saved).await;
    assert_eq!(inside(&room, "git status -s >&2; git -C sub status -s").await, "?? a\n");
}

async fn restored_files_are_newer_than_any_build_output() {
    let desk = Desk::new(SHOP);
    desk.host("mkdir build; touch -d @2000 build/out; touch -d @1000 src/*");
    let (base, room) = desk.room().await;
    let saved = step(&room, "echo fixed > src/shop.py; touch -d @1000 src/shop.py").await;
    let clean = desk.rooms().clean(&base, &saved.tree).await.unwrap();
    for room in [resume(&desk, &base, &saved).await, clean] {
        assert_eq!(inside(&room, "find src -type f -newer build/out").await, "src/shop.py\n");
    }
}

async fn a_shelf_keeps_ignored_files_home_and_times() {
    let desk = Desk::repo(SHOP);
    desk.host("mkdir build; touch build/stale old.log");
    let (base, room) = desk.room().await;
    let script =
        "rm -r build old.log tests; mkdir build; echo fixed > src/shop.py; echo out > build/out
                  ln -s out build/link; chmod 700 build/out; echo note > ~/note; touch src/tax.py";
    let saved = step(&room, script).await;
    let listing =
        "find . ~/note -name .git -prune -o ! -type d -printf '%p %m %T@ %l\\n' | sort; ls";
    let (before, shelf) = (inside(&room, listing).await, room.shelve().await.unwrap());
    drop(room);
    // The second time is after a crash.
    for _ in 0..2 {
        let room = desk.rooms().for_agent(&base, Some(shelf), Some(&saved.snapshot)).await.unwrap();
        assert_eq!(inside(&room, listing).await, before);
        assert_eq!(step(&room, "echo more >> build/out").await.snapshot, saved.snapshot);
    }
    desk.workspaces.release("run").unwrap();
    let room = desk.rooms().for_agent(&base, Some(shelf), Some(&saved.snapshot)).await.unwrap();
    assert_eq!(inside(&room, "ls build; cat src/shop.py").await, "stale\nfixed\n");
}

async fn the_snapshot_wins_over_an_older_shelf() {
    let desk = Desk::new(&[SHOP, &[("docs/a", "a"), ("docs/b", "b")]].concat());
    let (base, room) = desk.room().await;
    let script = "echo first > src/shop.py; touch extra; mv docs /tmp; rm -r tests; mkdir tests build
                  touch tests/x tests/y build/out; touch -d @1000 src/shop.py; touch -d @2000 build/out";
    step(&room, script).await;
    let shelf = room.shelve().await.unwrap();
    let script = "echo 'total = 1' > src/shop.py; rm extra src/tax.py tests/x; mkdir docs; cp /tmp/docs/a docs";
    let saved = step(&room, script).await;
    let listing = "find . | sort; cat src/*; find src/* -newer build/out";
    let resumed = desk.rooms().for_agent(&base, Some(shelf), Some(&saved.snapshot)).await.unwrap();
    assert_eq!(inside(&resumed, listing).await, inside(&room, listing).await);
    assert_eq!(resumed.snapshot().await.unwrap().snapshot, saved.snapshot);
}

async fn what_a_set_up_command_wrote_is_in_every_room_and_in_no_patch() {
    let desk = Desk::repo(SHOP);
    let first = desk.capture();
    let room = desk.rooms().clean(&first, &Tree::default()).await.unwrap();
    let set_up =
        "mkdir build; echo dep > build/dep; echo made > made.py; echo 'rate = 3' > src/tax.py
                  rm -r tests; echo tool > ~/tool; git branch set-up";
    inside(&room, set_up).await;
    let base = desk.workspaces.open(room.into_base().await.unwrap().id()).unwrap();
    assert_eq!(names(&base), names(&first));

    let room = desk.rooms().for_agent(&base, None, None).await.unwrap();
    let script =
        "test ! -e tests; git rev-parse set-up >&2; cat build/dep made.py src/tax.py ~/tool";
    assert_eq!(inside(&room, script).await, "dep\nmade\nrate = 3\ntool\n");
    let saved = step(&room, "touch made.py src/tax.py").await;
    assert!(saved.tree.is_empty() && saved.snapshot.git.is_none());

    let tree = step(&room, "echo more >> src/tax.py").await.tree;
    let clean = desk.rooms().clean(&base, &tree).await.unwrap();
    assert_eq!(inside(&clean, script).await, "dep\nmade\nrate = 3\nmore\ntool\n");
    let mut patch = Vec::new();
    base.diff(&tree, &mut patch).unwrap();
    assert!(patch.ends_with(b"-rate = 2\n+rate = 3\n+more\n"));
    base.apply(&tree).unwrap();
    assert_eq!(desk.host("git status -s"), " M src/tax.py\n");
}

in_both_views! {
    commits_branches_and_stashes_come_back_and_stay_out_of_the_patch,
    a_repository_that_the_agent_made_comes_back_but_is_no_part_of_the_patch,
    restored_files_are_newer_than_any_build_output,
    a_shelf_keeps_ignored_files_home_and_times,
    the_snapshot_wins_over_an_older_shelf,
    what_a_set_up_command_wrote_is_in_every_room_and_in_no_patch,
}
