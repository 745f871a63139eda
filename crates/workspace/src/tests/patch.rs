use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::PatchError;
use crate::error::PathError;

const NAMES: &[&[u8]] = &[
    b"a",
    b"b",
    b"a b",
    b"-rf",
    "数据 1".as_bytes(),
    b"\"it's\"",
    b"caf\xe9",
    b"line\nbreak\t",
    b"back\\slash",
    b" b",
];
const PIECES: &[&[u8]] = &[
    b"one\n",
    b"two\n",
    b"a\nb\nc\nd\ne\nf\ng\nh\n",
    b"crlf\r\n",
    b"lone\r",
    b"\n",
    b"\ttab \n",
    b"no end",
    b"\xef\xbb\xbf",
    b"caf\xe9\n",
    b"-- a/x\n++ b/x\n",
    b"diff --git a/x b/x\n",
    b"\\ No newline at end of file\n",
    b"\0\x01\xff",
];

fn any_entry() -> impl Strategy<Value = Entry> {
    let content = prop::collection::vec(select(PIECES), 0..6).prop_map(|pieces| pieces.concat());
    prop_oneof![
        5 => (content, any::<bool>()).prop_map(|(content, mode)| Entry::File(content, mode)),
        1 => select(&["a", "../out", "/nowhere", "a b"][..]).prop_map(|to| Entry::Link(to.into())),
    ]
}

fn any_path() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(select(NAMES), 1..3)
        .prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn place(files: &mut Files, path: PathBuf, held: Option<Entry>) {
    files.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    files.extend(held.map(|held| (path, held)));
}

/// Files, and the same after edits, deletions, additions and changes of type.
pub(super) fn any_pair() -> impl Strategy<Value = (Files, Files)> {
    let entries = |most| prop::collection::vec((any_path(), any_entry()), 0..most);
    let edits = prop::collection::vec((0..4, any_entry()), 10);
    (entries(10), edits, entries(5)).prop_map(|(first, edits, added)| {
        let mut old = Files::new();
        first.into_iter().for_each(|(path, held)| place(&mut old, path, Some(held)));
        let mut new = old.clone();
        for ((path, held), (edit, other)) in old.iter().zip(edits) {
            let edited = match (edit, held, other) {
                (0, ..) => None,
                (1, Entry::File(content, _), Entry::File(more, mode)) => {
                    Some(Entry::File([content.as_slice(), &more].concat(), mode))
                }
                (2, _, other) => Some(other),
                _ => Some(held.clone()),
            };
            place(&mut new, path.clone(), edited);
        }
        added.into_iter().for_each(|(path, held)| place(&mut new, path, Some(held)));
        (old, new)
    })
}

/// A source that holds `old`, and the change set that turns it into `new`.
pub(super) fn between(old: &Files, new: &Files) -> (TestEnv, Base, ChangeSet) {
    let env = TestEnv::new(&[]);
    old.iter().for_each(|(path, held)| held.write(&env.source().join(path)));
    let (base, mut changes) = (env.capture(), ChangeSet::default());
    for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
        changes.set(path.clone(), new.get(path).map_or(Change::Deleted, |held| held.stored(&env)));
    }
    (env, base, changes)
}

fn patch_of(base: &Base, changes: &ChangeSet) -> Vec<u8> {
    let mut patch = Vec::new();
    base.diff(changes, &mut patch).unwrap();
    patch
}

#[test]
fn any_change_survives_storing_checkout_our_patch_reader_and_git_apply() {
    let outcome = property_runner(60).run(&any_pair(), |(old, new)| {
        let (env, base, changes) = between(&old, &new);
        let blobs = env.workspaces.blobs();
        prop_assert_eq!(&ChangeSet::load(blobs, changes.save(blobs).unwrap()).unwrap(), &changes);
        prop_assert_eq!(&env.checkout(&base, &changes), &new);
        let patch = patch_of(&base, &changes);
        prop_assert_eq!(&base.tree_from_patch(&patch).unwrap(), &changes);
        fs::write(env.top.join("patch"), &patch).unwrap();
        env.host("git apply --allow-empty ../patch");
        prop_assert_eq!(files_in(env.source()), new);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_patch_of_gits_own_is_read() {
    let outcome = property_runner(40).run(&any_pair(), |(old, new)| {
        let (env, base, changes) = between(&old, &new);
        base.checkout(&changes, &env.top.join("new")).unwrap();
        env.host(
            "export GIT_DIR=$PWD/../git; git init -q --bare; git --work-tree=. add -A; old=$(git write-tree)
             cd ../new; git --work-tree=. add -A; git diff --binary -M -C $old $(git write-tree) > ../patch",
        );
        let patch = fs::read(env.top.join("patch")).unwrap();
        prop_assert_eq!(base.tree_from_patch(&patch).unwrap(), changes);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_patch_for_a_sub_folder_applies_from_the_top_of_its_repository() {
    let mut env = TestEnv::repo(SHOP);
    env.settings.repo.push("src");
    let (base, changes) = (env.capture(), env.tree(&[("shop.py", Some("fixed\n"))]));
    let patch = patch_of(&base, &changes);
    assert_eq!(base.tree_from_patch(&patch).unwrap(), changes);
    fs::write(env.top.join("patch"), patch).unwrap();
    assert_eq!(env.host("cd ..; git apply --index ../patch; git status -s"), "M  src/shop.py\n");
}

#[test]
fn a_patch_is_read_as_editors_and_other_tools_save_it() {
    let env = TestEnv::new(SHOP);
    let (base, changes) = (env.capture(), env.tree(&[("src/shop.py", Some("total = 2\n"))]));
    let ours = String::from_utf8(patch_of(&base, &changes)).unwrap();
    let hunk = "@@ -1 +1 @@\n-total = 1\n+total = 2\n";
    let forms = [
        format!("\u{feff}{}", ours.replace('\n', "\r\n")),
        format!(
            "From 1234\nSubject: [PATCH] Fix\n\n---\n src/shop.py | 2 +-\n\n{ours}-- \n2.47.3\n\n"
        ),
        format!(
            "--- src/shop.py.orig\t2024-01-01 00:00:00\n+++ src/shop.py\t2024-01-01 00:00:01\n{hunk}"
        ),
        format!("--- old/src/shop.py\n+++ new/src/shop.py\n{hunk}"),
    ];
    for form in forms {
        assert_eq!(base.tree_from_patch(form.as_bytes()).unwrap(), changes, "{form}");
    }
}

#[test]
fn a_patch_that_does_not_fit_or_leads_outside_is_refused() {
    let env = TestEnv::new(&[SHOP, &[(".env", "K=1")]].concat());
    env.host("ln -s .. up");
    let base = env.capture();
    let create = |path: &str| {
        let header = format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n");
        base.tree_from_patch(format!("{header}+++ b/{path}\n@@ -0,0 +1 @@\n+x\n").as_bytes())
    };
    assert_eq!(create("fine").unwrap().changed_files(), ["fine"]);
    for path in ["../out", "/out", ".git/hooks/pre-commit", "src/.GIT/config"] {
        assert!(matches!(create(path), Err(PatchError::Path(PathError::Forbidden(_)))), "{path}");
    }
    assert!(matches!(create(".env"), Err(PatchError::Path(PathError::Hidden(_)))));
    for path in ["up/out", "src", "src/shop.py"] {
        assert!(matches!(create(path), Err(PatchError::Invalid(_))), "{path}");
    }
    let stale = "--- a/src/shop.py\n+++ b/src/shop.py\n@@ -1 +1 @@\n-other\n+x\n";
    for patch in [stale, "only words\n"] {
        let read = base.tree_from_patch(patch.as_bytes());
        assert!(matches!(read, Err(PatchError::Invalid(_))), "{patch}: {read:?}");
    }
}
