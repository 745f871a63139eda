use donegate_sandbox::Command;

use super::*;
use crate::{MAX_CHANGED_FILES, OpenError, SnapshotError};

async fn a_snapshot_holds_every_kind_of_change() {
    let script = r#"
        printf '\0\377' > "-数据 'x'"; touch "$(printf 'caf\351\n.')"; chmod +x src/shop.py
        ln -s /nowhere link; rm src/tax.py; mkdir src/tax.py; echo in > src/tax.py/a
        rm -r tests; mkdir tests; echo new > tests/other.py; rm -r docs; echo file > docs
        mv lib moved; cp .gitignore same; mv same .gitignore; mkdir empty"#;
    let env = TestEnv::new(&[SHOP, &[("docs/a/b", "b"), ("lib/c", "c")]].concat());
    env.host("chmod -R go=rX .");
    let (base, workspace) = env.workspace().await;
    let saved = step(&workspace, script).await;
    env.host(script);
    assert_eq!(env.checkout(&base, &saved.tree), files_in(env.source()));
    assert_eq!((saved.tree.get(".gitignore".as_ref()), saved.reverted), (None, vec![]));
    assert_eq!(ChangeSet::load(base.blobs(), saved.snapshot.tree).unwrap(), saved.tree);
    assert_eq!(workspace.tree().await.unwrap(), saved.tree);

    let listing = "find . ! -path ./empty -printf '%p %y %m\\n' | sort";
    let clean = env.factory().clean(&base, &saved.tree).await.unwrap();
    assert_eq!(inside(&clean, listing).await, inside(&workspace, listing).await);
    assert_eq!(clean.tree().await.unwrap(), saved.tree);
}

async fn an_edit_that_keeps_size_and_time_is_seen_however_soon_it_follows() {
    let env = TestEnv::new(SHOP);
    let (base, workspace) = env.workspace().await;
    for n in [2, 3, 4, 1, 5, 6] {
        let text = format!("total = {n}\n");
        let script = format!("printf '{text}' > src/shop.py; touch -d @1000 src/shop.py");
        let changes = step(&workspace, &script).await.tree;
        let read = base.read_in(&changes, "src/shop.py".as_ref());
        assert_eq!(read.unwrap().unwrap(), text.as_bytes());
        assert_eq!(changes.is_empty(), n == 1);
    }
}

async fn an_unchanged_step_stores_nothing() {
    let env = TestEnv::repo(SHOP);
    let (_, workspace) = env.workspace().await;
    let first = step(&workspace, "echo x > new; git add new").await;
    let blobs = || env.host("stat -c '%n %i' ../state/blobs/*");
    let before = blobs();
    assert_eq!(step(&workspace, "cat new; touch new; mkdir build").await.snapshot, first.snapshot);
    assert_eq!(blobs(), before);
}

async fn the_bases_ignore_rules_decide_and_tracked_files_always_count() {
    let env = TestEnv::repo(&[SHOP, &[("Cargo.toml", "")]].concat());
    env.host("mkdir build; echo a > build/kept; echo a > build/gone; git add -f build; echo a > build/old");
    let (base, workspace) = env.workspace().await;
    let script = "
        echo b > build/kept; echo b > build/old; echo b > build/new; rm build/gone; echo b > a.log
        mkdir -p target node_modules/x src/__pycache__; touch target/a node_modules/x/a src/__pycache__/a
        echo sly > .gitignore; echo b > sly";
    let changes = step(&workspace, script).await.tree;
    assert_eq!(changes.changed_files(), [".gitignore", "build/gone", "build/kept", "sly"]);
    let clean = env.factory().clean(&base, &changes).await.unwrap();
    prints(&clean, "test ! -e target; ls build; cat build/*", "kept\nb\n").await;
}

async fn an_ignored_folder_is_never_entered() {
    let env = TestEnv::new(SHOP);
    let (_, workspace) = env.workspace().await;
    // Anywhere else, this would be undone as too deep.
    let saved = step(&workspace, &format!("mkdir -p build/{}", "a/".repeat(300))).await;
    assert!(saved.tree.is_empty() && saved.reverted.is_empty());
}

async fn a_change_past_the_limits_is_undone_and_the_rest_is_kept() {
    let env = TestEnv::new(SHOP);
    let (base, workspace) = env.workspace().await;
    step(&workspace, "echo small > data").await;
    let script = format!(
        "echo fixed > src/shop.py; truncate -s 1G data huge; mkdir -p {}",
        "a/".repeat(300)
    );
    inside(&workspace, &script).await;
    assert!(matches!(workspace.tree().await, Err(SnapshotError::TooLarge(_))));
    let saved = workspace.snapshot().await.unwrap();
    assert_eq!(saved.tree.changed_files(), ["data", "src/shop.py"]);
    assert_eq!(base.read_in(&saved.tree, "data".as_ref()).unwrap().unwrap(), b"small\n");
    let words = saved.reverted.join("\n");
    assert!(["200 deep", "huge", "under /tmp"].iter().all(|word| words.contains(word)), "{words}");
    prints(&workspace, "ls; cat data", "data\nsrc\ntests\nsmall\n").await;
    assert!(workspace.snapshot().await.unwrap().reverted.is_empty());
}

#[tokio::test]
async fn too_many_files_are_undone_by_the_folder() {
    let env = TestEnv::new(SHOP);
    let (_, workspace) = env.workspace().await;
    let script = format!(
        "echo fixed > src/shop.py; mkdir -p made/x; cd made/x; seq {MAX_CHANGED_FILES} | xargs touch"
    );
    let saved = step(&workspace, &script).await;
    assert_eq!(saved.tree.changed_files(), ["src/shop.py"]);
    assert!(matches!(&saved.reverted[..], [words] if words.contains("50000 changes in ./made")));
    inside(&workspace, "test ! -e made").await;
}

#[tokio::test]
async fn a_history_past_the_limits_is_left_out_with_one_warning() {
    let env = TestEnv::repo(SHOP);
    let (_, workspace) = env.workspace().await;
    let first = step(&workspace, "git branch side").await;
    let saved = step(&workspace, "truncate -s 1G .git/huge; echo x > new").await;
    assert_eq!((saved.snapshot.git, saved.reverted.len()), (first.snapshot.git, 1));
    assert_eq!(saved.tree.changed_files(), ["new"]);
    assert!(workspace.snapshot().await.unwrap().reverted.is_empty());
}

async fn a_live_process_cannot_lead_a_snapshot_out_of_the_layer() {
    let env = TestEnv::new(SHOP);
    env.host("mkdir ../outside; echo planted > ../outside/f");
    let (_, workspace) = env.workspace().await;
    let outside = env.top.join("outside").display().to_string();
    let swap = format!(
        "mkdir real; echo mine > real/f; ln -s {outside} link; ln -s {outside}/f file-link; mkfifo pipe
         touch real/ready; while :; do
           for a in real link; do mv -T $a d; mv -T d $a; done
           for a in real/f file-link pipe; do mv -T $a f; mv -T f $a; done
         done"
    );
    let job = workspace.sandbox().spawn(Command::shell(&swap)).await.unwrap();
    inside(&workspace, "until test -e real/ready; do sleep 0.01; done").await;
    let mut trees = std::collections::BTreeSet::new();
    for round in 0.. {
        trees.insert(workspace.snapshot().await.unwrap().snapshot.tree);
        if round % 50 == 0 {
            workspace.shelve().await.unwrap();
        }
        if round >= 200 && trees.len() >= 5 {
            break;
        }
        assert_eq!(job.wait(std::time::Duration::from_millis(1)).await, None);
    }
    job.kill().await;
    assert_eq!(env.host("grep -rl -D skip planted ../state || true"), "");
}

async fn the_state_folder_and_masked_paths_are_never_inside() {
    for state in ["state", "repo/.state", "."] {
        let mut env = TestEnv::with_state(state, &[SHOP, &[("secret/test", "planted")]].concat());
        env.host(
            "mkdir ../hidden; echo planted > ../hidden/test; echo shown > ../note; chmod 755 ..",
        );
        env.workspaces.blobs().put(b"planted").unwrap();
        env.masked = vec![env.source().join("secret"), env.top.join("hidden")];
        env.settings.sandbox.read_only = vec![env.top.clone()];
        let (_, workspace) = env.workspace().await;
        let seen =
            inside(&workspace, "ls -A; grep -rh -e planted -e shown -e total .. || true").await;
        assert!(seen.contains("total = 1"), "{state}: {seen}");
        assert!(seen.contains("shown") || state == ".", "{state}: {seen}");
        assert!(!["planted", "secret", ".state"].iter().any(|word| seen.contains(word)), "{seen}");
        assert!(workspace.snapshot().await.unwrap().tree.is_empty());
    }
}

#[tokio::test]
async fn a_base_that_holds_what_is_hidden_now_gives_no_workspace() {
    let mut env = TestEnv::new(SHOP);
    let base = env.capture();
    env.masked = vec![env.source().join("tests")];
    let opened = env.factory().for_agent(&base, None, None).await;
    assert!(matches!(opened, Err(OpenError::Exposed(_))));
    (env.masked, env.settings.policy.hidden) = (vec![], vec!["**/tax.py".into()]);
    let opened = env.factory().for_agent(&base, None, None).await;
    assert!(matches!(opened, Err(OpenError::Exposed(_))));
}

#[tokio::test]
async fn settings_reach_the_sandbox() {
    let mut env = TestEnv::new(SHOP);
    env.vars.extend([("PASSED", "a"), ("KEPT_OUT", "b")].map(|(name, v)| (name.into(), v.into())));
    let sandbox = &mut env.settings.sandbox;
    sandbox.pass_env = vec!["PASSED".into(), "UNSET".into()];
    sandbox.env.insert("SET".into(), "c".into());
    sandbox.output = bytesize::ByteSize(200);
    let (_, workspace) = env.workspace().await;
    let seen = inside(&workspace, "echo $PASSED ${KEPT_OUT-none} ${UNSET-none} $SET $PWD").await;
    assert_eq!(seen, format!("a none none c {}\n", env.source().display()));
    assert!(inside(&workspace, "seq 1000").await.contains("left out"));
}

async fn a_dropped_workspace_leaves_no_scratch_space() {
    let env = TestEnv::new(SHOP);
    let (_, workspace) = env.workspace().await;
    inside(&workspace, "mkdir -p locked/in; chmod 0 locked").await;
    let left =
        || fs::read_dir(env.top.join("state/workspaces/owners/run/scratch")).unwrap().count();
    assert_eq!(left(), 1);
    drop(workspace);
    let gone = async {
        while left() > 0 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_mins(1), gone).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_calls_may_each_take_a_snapshot() {
    let mut env = TestEnv::new(SHOP);
    env.settings.policy.writable = vec!["src".into()];
    let workspace = std::sync::Arc::new(env.workspace().await.1);
    let mut calls = tokio::task::JoinSet::new();
    for (n, workspace) in std::iter::repeat_n(workspace.clone(), 8).enumerate() {
        calls.spawn(
            async move { (n, step(&workspace, &format!("echo {n} > src/{n}; : > {n}")).await) },
        );
    }
    let saved = calls.join_all().await;
    assert!(saved.iter().all(|(n, saved)| saved.tree.get(format!("src/{n}").as_ref()).is_some()));
    assert_eq!(saved.iter().flat_map(|(_, saved)| &saved.reverted).count(), 8);
    assert_eq!(workspace.tree().await.unwrap().changes().count(), 8);
}

in_both_views! {
    a_snapshot_holds_every_kind_of_change,
    an_edit_that_keeps_size_and_time_is_seen_however_soon_it_follows,
    an_unchanged_step_stores_nothing,
    the_bases_ignore_rules_decide_and_tracked_files_always_count,
    an_ignored_folder_is_never_entered,
    a_change_past_the_limits_is_undone_and_the_rest_is_kept,
    a_live_process_cannot_lead_a_snapshot_out_of_the_layer,
    the_state_folder_and_masked_paths_are_never_inside,
    a_dropped_workspace_leaves_no_scratch_space,
}
