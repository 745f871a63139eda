use super::*;

const FILES: &[(&str, &str)] = &[
    ("src/shop.py", "total = 1\n"),
    ("src/api/AGENTS.md", "Rules\n"),
    ("src/api/view.py", "view\n"),
    ("tests/test_shop.py", "assert total\n"),
    ("docs/guide/page.md", "page\n"),
    ("run.sh", "true\n"),
    (".gitignore", "build\n"),
    (".env", "K=planted\n"),
];
const LISTING: &str = "find . -name build -prune -o ! -type d -printf '%p %y %m %l ' -exec cksum {} + | tr ' ' '\\n' | sort";

fn with_policy() -> TestEnv {
    let mut env = TestEnv::new(FILES);
    env.host("chmod 755 run.sh; ln -s run.sh start");
    let policy = &mut env.settings.policy;
    (policy.writable, policy.hidden) = (vec!["src/**".into()], vec!["src/keys".into()]);
    policy.read_only.extend(["tests/**", "src/*.lock"].map(Into::into));
    env
}

async fn every_way_round_policy_is_undone_in_the_live_sandbox() {
    let env = with_policy();
    let (_, workspace) = env.workspace().await;
    let allowed = step(&workspace, "echo fixed > src/shop.py").await.tree;
    let before = inside(&workspace, LISTING).await;
    let ways = [
        (
            "echo x >> run.sh",
            "An edit was undone: run.sh is not writable. Change only what matches: src/**",
        ),
        ("chmod -x run.sh", "run.sh"),
        ("rm run.sh; mkdir run.sh; touch run.sh/in", "run.sh"),
        ("rm run.sh; mkfifo run.sh", "A deleted file was put back: run.sh"),
        ("ln -sf .gitignore start", "start"),
        ("cd src; echo x > ../docs/guide/page.md", "docs/guide/page.md"),
        ("ln -s ../docs src/way; echo x > src/way/guide/page.md; rm src/way", "docs/guide/page.md"),
        ("ln run.sh src/twin; echo x > src/twin; rm src/twin", "run.sh"),
        ("mv docs gone", "A new file was removed: gone/guide/page.md"),
        ("rm -r docs; ln -s src docs", "docs/guide/page.md"),
        ("rm -r docs; mkdir docs", "docs/guide/page.md"),
        ("echo x > docs/guide/page.md; chmod 0 docs/guide/page.md docs/guide docs", "page.md"),
        ("mkdir -p out/in; touch out/in/a; chmod 500 out/in", "out/in/a"),
        ("touch src/new.lock", "read-only (`src/*.lock`). Make the change elsewhere"),
        ("mkdir src/keys; touch src/keys/a", "hidden by policy (`src/keys`)"),
        ("echo K=mine > .env", ".env is hidden"),
    ];
    for (way, words) in ways {
        let saved = step(&workspace, way).await;
        assert_eq!(saved.tree, allowed, "{way}");
        let notes = &saved.reverted;
        assert!(notes.iter().any(|note| note.contains(words)), "{way}: {notes:?}");
        assert_eq!(inside(&workspace, LISTING).await, before, "{way}");
        assert_eq!(workspace.snapshot().await.unwrap().reverted, [""; 0], "{way}");
    }
    inside(&workspace, "test ! -e gone; test ! -e src/keys").await;
}

async fn a_read_only_path_that_exists_refuses_at_once_but_only_the_agent() {
    let env = with_policy();
    let (base, workspace) = env.workspace().await;
    let tries = "for file in tests/test_shop.py tests/new src/api/AGENTS.md; do
                   (echo x > $file) 2>/dev/null && echo written || echo refused
                 done | uniq";
    prints(&workspace, tries, "refused\n").await;
    let clean = env.factory().clean(&base, &ChangeSet::default()).await.unwrap();
    prints(&clean, tries, "written\n").await;
    assert_eq!(clean.tree().await.unwrap().changes().count(), 3);
}

async fn moving_the_parent_of_a_read_only_file_leaves_it_in_place() {
    let env = with_policy();
    let (_, workspace) = env.workspace().await;
    for way in [
        "mv src/api src/moved || true",
        "mv src/api src/next || true; ln -sT moved src/api || true",
    ] {
        let saved = step(&workspace, way).await;
        let changed = saved.tree.changed_files();
        let is_guarded = |path: &String| path == "src/api" || path == "src/api/AGENTS.md";
        assert!(!changed.iter().any(is_guarded), "{changed:?}");
        prints(&workspace, "test ! -L src/api; cat src/api/AGENTS.md", "Rules\n").await;
    }
}

async fn a_file_is_put_back_past_an_allowed_or_ignored_link() {
    let mut env =
        TestEnv::new(&[("a/fixed", "kept\n"), ("b/fixed", "kept\n"), (".gitignore", "/b\n!/b/\n")]);
    env.settings.policy.writable = vec!["a".into(), "b".into()];
    env.settings.policy.read_only =
        (0..70).map(|n| n.to_string()).chain(["*/fixed".into()]).collect();
    // These take up all the mounts, so that only the snapshot guards the two files.
    (0..70).for_each(|n| env.write(n.to_string(), ""));
    let (_, workspace) = env.workspace().await;
    let saved = step(&workspace, "rm -r a b; ln -s /tmp a; ln -s /tmp b").await;
    assert!(saved.tree.is_empty(), "{:?}", saved.tree);
    assert!(saved.reverted.contains(&"a was removed to make way for that".into()));
    prints(&workspace, "test ! -e /tmp/fixed; cat a/fixed b/fixed", "kept\nkept\n").await;
}

async fn build_output_is_free_and_a_flood_of_refusals_is_summed_up() {
    let env = with_policy();
    let (_, workspace) = env.workspace().await;
    let saved =
        step(&workspace, "mkdir build out; touch build/a; cd out; seq 100 | xargs touch").await;
    assert_eq!(saved.reverted.len(), 11);
    assert!(saved.reverted[10].starts_with("90 more"));
    inside(&workspace, "test -e build/a; test ! -e out").await;
}

#[tokio::test]
async fn a_name_cannot_steer_a_terminal_through_an_explanation() {
    let env = with_policy();
    let saved = step(&env.workspace().await.1, r#"touch "$(printf 'a\033[2J')""#).await;
    assert!(saved.reverted[0].contains(r"a\u{1b}[2J"), "{:?}", saved.reverted);
}

async fn git_goes_on_after_a_read_only_file_was_put_back() {
    let env = TestEnv::repo(&[("AGENTS.md", "old\n"), ("shop.py", "1\n")]);
    env.host("echo new > AGENTS.md; git commit -qam rules");
    let (_, workspace) = env.workspace().await;
    assert!(step(&workspace, "git checkout -q HEAD~").await.tree.is_empty());
    prints(&workspace, "git checkout -q main; git status -s; cat AGENTS.md", "new\n").await;

    env.host("echo mine > AGENTS.md");
    let (_, workspace) = env.workspace().await;
    assert!(step(&workspace, "echo 2 > shop.py; git stash -q").await.tree.is_empty());
    assert_eq!(step(&workspace, "git stash pop -q").await.tree.changed_files(), ["shop.py"]);
}

in_both_views! {
    git_goes_on_after_a_read_only_file_was_put_back,
    every_way_round_policy_is_undone_in_the_live_sandbox,
    a_read_only_path_that_exists_refuses_at_once_but_only_the_agent,
    moving_the_parent_of_a_read_only_file_leaves_it_in_place,
    a_file_is_put_back_past_an_allowed_or_ignored_link,
    build_output_is_free_and_a_flood_of_refusals_is_summed_up,
}
