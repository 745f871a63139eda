use std::collections::BTreeSet;
use std::time::Duration;

use super::*;
use crate::capture::source::Source;
use crate::store::{FILES, USAGE, measure_draft};
use crate::{CaptureError, GitError};

const SHOP_NAMES: [&str; 4] = [".gitignore", "src/shop.py", "src/tax.py", "tests/test_shop.py"];

#[tokio::test]
async fn a_dirty_tree_is_the_base_and_the_source_is_untouched() {
    let env = TestEnv::repo(SHOP);
    env.host("echo a > staged; git add staged; echo b > untracked; echo c >> src/tax.py");
    let status = env.host("git status --short");
    let before = files_in(env.source());
    let (base, workspace) = env.workspace().await;
    assert_eq!(base.read("src/tax.py".as_ref()).unwrap().unwrap(), b"rate = 2\nc\n");
    assert_eq!(inside(&workspace, "git status --short").await, status);
    let saved = step(&workspace, "echo d >> src/shop.py; git add -A").await;
    assert_eq!(saved.tree.changed_files(), ["src/shop.py"]);
    assert_eq!(files_in(env.source()), before);
}

#[tokio::test]
async fn every_shape_of_repository_gives_a_git_of_its_own() {
    let commit = "git init -qb main; git add -A; git commit -qm start";
    let shapes = [
        ("git init -qb main".to_owned(), "0"),
        (format!("{commit}; git commit -qm more --allow-empty; git checkout -q HEAD~"), "1"),
        (format!("{commit}; git pack-refs --all; git repack -adq"), "1"),
        (format!("{commit}; cd ..; mv repo main; git -C main worktree add -qb side ../repo"), "1"),
        (format!("{commit}; cd ..; mv repo main; git clone -q --shared main repo"), "1"),
        (commit.replace("init", "init --object-format=sha256"), "1"),
        (commit.replace("init", "init --separate-git-dir=../apart"), "1"),
        (format!("cd ..; echo state > .gitignore; touch neighbour; {commit}"), "1"),
    ];
    for (shape, commits) in shapes {
        let env = TestEnv::new(SHOP);
        env.host(&shape);
        let (base, workspace) = env.workspace().await;
        assert_eq!(names(&base), SHOP_NAMES, "{shape}");
        let count = "test -d .git; git log --oneline 2>/dev/null | wc -l";
        assert_eq!(inside(&workspace, count).await.trim(), commits, "{shape}");
        let saved = step(&workspace, "echo x > new; git add -A; git commit -qm mine").await;
        assert_eq!(saved.tree.changed_files(), ["new"], "{shape}");
        assert!(!inside(&workspace, "git log --stat").await.contains("neighbour"));
    }
}

#[tokio::test]
async fn a_folder_without_git_follows_its_ignore_files() {
    let env = TestEnv::new(SHOP);
    for path in
        ["build/out", "a.log", "node_modules/x/index.js", "src/__pycache__/a.cpython-311.pyc"]
    {
        env.write(path, "made");
    }
    let (base, workspace) = env.workspace().await;
    assert_eq!(names(&base), SHOP_NAMES);
    prints(&workspace, "test ! -e .git -a ! -e build; cat node_modules/x/*", "made").await;
}

#[tokio::test]
async fn a_submodule_has_a_git_of_its_own_and_its_files_are_in_the_patch() {
    let env = TestEnv::repo(SHOP);
    env.host(
        "git init -q ../lib; (cd ../lib; echo x > kept.log; git add -A; git commit -qm lib)
         git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm sub",
    );
    let (base, workspace) = env.workspace().await;
    let saved = step(&workspace, "test -d lib/.git; git status -s; echo y > lib/kept.log").await;
    assert_eq!(saved.tree.changed_files(), ["lib/kept.log"]);
    let without = step(&workspace, "rm -rf lib/.git").await.snapshot;
    let resumed = env.factory().for_agent(&base, None, Some(&without)).await.unwrap();
    prints(&resumed, "test ! -e lib/.git; cat lib/kept.log", "y\n").await;
    base.apply(&saved.tree).unwrap();
    assert_eq!(env.host("git -C lib status --short"), " M kept.log\n");
}

#[tokio::test]
async fn the_repositorys_programs_and_credentials_stay_behind() {
    let mut env = TestEnv::repo(SHOP);
    env.host(
        r#"trap=$(dirname $PWD)/trap; printf '#!/bin/sh\ntouch %s.sprung\n' $trap > $trap; chmod +x $trap
         for hook in post-index-change reference-transaction post-checkout pre-commit; do
           mkdir -p .git/hooks; cp $trap .git/hooks/$hook
         done
         for key in core.fsmonitor diff.external gpg.program filter.f.smudge filter.f.clean core.pager; do
           git config $key $trap
         done
         git config commit.gpgsign true; git remote add origin https://me:planted@example.invalid/r
         echo '* filter=f' > .gitattributes; echo edited > src/shop.py"#,
    );
    let (_, workspace) = env.workspace().await;
    inside(
        &workspace,
        "if grep -rq -e planted -e trap .git; then exit 1; fi; git commit -qam mine",
    )
    .await;
    // Hiding a tracked file makes the harness build a repository, and a ref makes it check one out.
    env.settings.policy.hidden = vec!["src/tax.py".into()];
    let (base, changes) =
        env.workspaces.capture_at("run", &env.settings, crate::Span::Since("main")).unwrap();
    base.diff(&changes, &mut Vec::new()).unwrap();
    assert!(!env.top.join("trap.sprung").exists());
    env.host("git status --short; test -e ../trap.sprung");
}

#[tokio::test]
async fn hidden_files_are_in_neither_the_view_nor_the_history() {
    let mut env =
        TestEnv::repo(&[SHOP, &[("keys/old", "planted-1"), (".env.example", "K=")]].concat());
    env.host("git rm -rq keys; git commit -qm gone; echo K=planted-2 > .env");
    let everything = "git cat-file --batch-all-objects --batch; cat .env* keys/* || true";
    let seen = inside(&env.workspace().await.1, everything).await;
    assert!(seen.contains("planted-1") && !seen.contains("planted-2"));

    env.settings.policy.hidden = vec!["keys".into()];
    let (base, workspace) = env.workspace().await;
    let seen = inside(&workspace, everything).await;
    assert!(seen.contains("total = 1") && !seen.contains("planted"));
    assert!(names(&base).contains(&".env.example".into()));
}

#[tokio::test]
async fn a_secret_that_was_once_staged_is_not_in_the_history() {
    let env = TestEnv::repo(SHOP);
    env.host("echo K=planted > .env; git add .env; git rm -q --cached .env");
    let seen = inside(&env.workspace().await.1, "git cat-file --batch-all-objects --batch").await;
    assert!(seen.contains("total = 1") && !seen.contains("planted"));
}

#[tokio::test]
async fn a_later_capture_sees_every_change_and_leaves_live_workspaces_alone() {
    let env = TestEnv::repo(SHOP);
    (0..30).for_each(|n| env.write(format!("many/{n}"), "same"));
    let (first, live) = env.workspace().await;
    env.host("git status -s; touch src/tax.py");
    assert_eq!(env.capture_for("second").id(), first.id());

    // The edit keeps the size and the time.
    env.host(
        "cp -p src/shop.py ../old; echo 'total = 7' > src/shop.py; touch -r ../old src/shop.py
         rm -r tests src/tax.py; echo file > tests; mkdir src/tax.py; echo in > src/tax.py/a",
    );
    let (later, workspace) = env.workspace().await;
    assert_ne!(later.id(), first.id());
    assert_eq!(env.workspaces.store.base(later.id()).unwrap().stack.len(), 2);
    prints(&workspace, "cat src/shop.py tests src/tax.py/a", "total = 7\nfile\nin\n").await;
    prints(&live, "cat src/shop.py tests/*", "total = 1\nassert total\n").await;
}

#[test]
fn twenty_captures_at_once_share_one_copy() {
    let env = TestEnv::repo(SHOP);
    let policy = PathPolicy::new(&env.settings.policy).unwrap();
    let capture = |n: usize| {
        let own = open(&env.top.join("state"));
        own.capture(&format!("run-{n}"), env.source(), &policy, &[]).unwrap().id()
    };
    let ids: BTreeSet<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..20).map(|n| scope.spawn(move || capture(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 1);
    assert_eq!(fs::read_dir(env.top.join("state/workspaces/layers")).unwrap().count(), 1);
    assert_eq!(names(&env.workspaces.open(*ids.first().unwrap()).unwrap()), SHOP_NAMES);
}

#[test]
fn a_working_tree_is_a_change_to_a_commit_without_what_it_ignores() {
    let env = TestEnv::repo(SHOP);
    env.host(
        "git checkout -qb work; git rm -q src/tax.py; git commit -qm less
         echo mine >> .gitignore; echo x > mine; echo x > a.log; mkdir node_modules
         git update-index --assume-unchanged src/shop.py; echo 'total = 2' > src/shop.py",
    );
    let at = |name| env.workspaces.capture_at("run", &env.settings, crate::Span::Since(name));
    let (base, changes) = at("main").unwrap();
    assert_eq!(names(&base), SHOP_NAMES);
    assert_eq!(base.read("src/shop.py".as_ref()).unwrap().unwrap(), b"total = 1\n");
    assert_eq!(changes.changed_files(), [".gitignore", "src/shop.py", "src/tax.py"]);
    assert_eq!(base.ignored().collect::<Vec<_>>(), [Path::new("node_modules")]);
    assert!(matches!(at("--help"), Err(CaptureError::Git(GitError::UnknownRef(_)))));
}

#[test]
fn a_commit_keeps_the_bytecode_of_installed_packages_and_not_its_own() {
    let env = TestEnv::repo(SHOP);
    env.host(
        "echo .venv >> .gitignore; mkdir -p .venv/lib/__pycache__ src/__pycache__
         touch .venv/pyvenv.cfg .venv/lib/tax.py
         touch .venv/lib/__pycache__/tax.cpython-311.pyc src/__pycache__/tax.cpython-311.pyc",
    );
    let has_bytecode = |base: &Base| {
        [".venv/lib", "src"].map(|folder| {
            let path = Path::new(folder).join("__pycache__/tax.cpython-311.pyc");
            base.contents().unwrap().stat(&path).is_some()
        })
    };
    let at_commit = env.workspaces.capture_at("run", &env.settings, crate::Span::Since("main"));
    assert_eq!(has_bytecode(&at_commit.unwrap().0), [true, false]);
    assert_eq!(has_bytecode(&env.capture()), [true, true]);
}

#[test]
fn ignore_files_are_read_as_editors_save_them() {
    let env = TestEnv::new(&[
        (".gitignore", "\u{feff}out/\r\n*.tmp\r\n!keep.tmp\r\n数据\r\n"),
        ("out/a", ""),
        ("a.tmp", ""),
        ("keep.tmp", ""),
        ("数据", ""),
        ("sub/.gitignore", "/here"),
        ("sub/here", ""),
        ("here", ""),
    ]);
    assert_eq!(names(&env.capture()), [".gitignore", "here", "keep.tmp", "sub/.gitignore"]);
}

#[test]
fn reading_follows_links_only_to_files_that_count() {
    let env = TestEnv::new(SHOP);
    env.host(
        "echo planted > ../outside; echo planted > .env; mkfifo pipe
         ln -s src in; ln -s ../outside out; ln -s .env secret; ln -s loop loop",
    );
    let base = env.capture();
    let read = |path: &str| base.read(path.as_ref()).unwrap();
    assert_eq!(read("in/../in/shop.py").unwrap(), b"total = 1\n");
    for path in ["out", "../outside", "secret", "loop", "pipe", "src"] {
        assert_eq!(read(path), None, "{path}");
    }
}

#[test]
fn a_source_that_cannot_be_used_is_named() {
    let env = TestEnv::new(SHOP);
    let policy = PathPolicy::new(&env.settings.policy).unwrap();
    let capture = |path: &str| env.workspaces.capture("run", &env.top.join(path), &policy, &[]);
    assert!(matches!(capture("missing"), Err(CaptureError::Source { .. })));
    assert!(matches!(capture("repo/src/shop.py"), Err(CaptureError::Source { .. })));
    assert!(matches!(capture("state"), Err(CaptureError::SourceIsHome(_))));
}

#[test]
fn a_source_that_changes_while_it_is_copied_is_copied_again() {
    let env = TestEnv::repo(SHOP);
    let source = Source::open(&env.workspaces, "run", env.source()).unwrap();
    let hidden = source.hidden(&PathPolicy::new(&env.settings.policy).unwrap(), &[]).unwrap();
    let copy_during = |saves: usize| {
        let mut tries = 0;
        source.when_stable(&hidden, &[], |repo, scan| {
            let base = source.publish(repo, scan, None);
            tries += 1;
            if tries <= saves {
                env.host(&format!("echo {tries} >> src/shop.py"));
            }
            base
        })
    };
    let copied = copy_during(2).unwrap().read("src/shop.py".as_ref()).unwrap();
    assert_eq!(copied.unwrap(), b"total = 1\n1\n2\n");
    env.host("echo 3 >> src/shop.py");
    assert!(matches!(copy_during(usize::MAX), Err(CaptureError::KeepsChanging(_))));
}

#[test]
fn a_source_that_is_as_it_was_is_scanned_once_and_a_later_edit_is_seen() {
    let env = TestEnv::new(SHOP);
    // A stamp proves nothing of a file that has only just been written.
    std::thread::sleep(Duration::from_millis(50));
    let first = env.capture();
    std::thread::sleep(Duration::from_millis(50));
    let source = Source::open(&env.workspaces, "run", env.source()).unwrap();
    let hidden = source.hidden(&PathPolicy::new(&env.settings.policy).unwrap(), &[]).unwrap();
    let second = source.when_stable(&hidden, &[], |repo, scan| {
        let base = source.publish(repo, scan, None);
        env.host("echo later >> src/shop.py");
        base
    });
    assert_eq!(second.unwrap().id(), first.id());
    let edited = env.capture().read("src/shop.py".as_ref()).unwrap();
    assert_eq!(edited.unwrap(), b"total = 1\nlater\n");
}

#[test]
fn a_copy_that_another_capture_made_during_a_save_is_not_reused() {
    let env = TestEnv::new(SHOP);
    std::thread::sleep(Duration::from_millis(50));
    let source = Source::open(&env.workspaces, "run", env.source()).unwrap();
    let hidden = source.hidden(&PathPolicy::new(&env.settings.policy).unwrap(), &[]).unwrap();
    let mut is_first = true;
    let base = source.when_stable(&hidden, &[], |repo, scan| {
        if std::mem::take(&mut is_first) {
            env.host("printf half > src/shop.py");
            source.publish(repo, scan.clone(), None).unwrap();
            env.host("printf whole > src/shop.py");
        }
        source.publish(repo, scan, None)
    });
    assert_eq!(base.unwrap().read("src/shop.py".as_ref()).unwrap().unwrap(), b"whole");
}

#[test]
fn a_copy_keeps_modes_and_times_shares_no_inode_and_is_tallied() {
    let env = TestEnv::repo(SHOP);
    (0..300).for_each(|n| env.write(format!("many/{}/{}/{n}", n % 3, n % 7), n.to_string()));
    env.host(
        "seq 100000 > large; chmod 777 large; chmod 444 src/tax.py; mkdir -m 770 empty
         ln -s large link; touch -h -d @1000000000.5 large link empty many/1 many/1/1/1",
    );
    let base = env.capture();
    let store = &env.workspaces.store;
    let layer = store.layer(&store.base(base.id()).unwrap().stack[0]);
    let describe = r"find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %T@ %l\n' | sort
        find . -name .git -prune -o -type f -print | sort | xargs cksum";
    assert_eq!(shell(&layer.join(FILES), describe), env.host(describe));

    let large = fs::read(env.source().join("large")).unwrap();
    env.host("printf changed | dd of=large conv=notrunc status=none");
    assert_eq!(base.read("large".as_ref()).unwrap().unwrap(), large);

    let tally = fs::read_to_string(store.root.join(USAGE)).unwrap();
    let tallied: u64 = tally.lines().last().unwrap().parse().unwrap();
    let measured = measure_draft(&layer);
    assert!(tallied.abs_diff(measured) < measured / 10, "{tallied} against {measured}");
}
