use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::WorkspaceError;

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

fn any_held() -> impl Strategy<Value = Held> {
    let content = prop::collection::vec(select(PIECES), 0..6).prop_map(|pieces| pieces.concat());
    prop_oneof![
        5 => (content, any::<bool>()).prop_map(|(content, mode)| Held::File(content, mode)),
        1 => select(&["a", "../out", "/nowhere", "a b"][..]).prop_map(|to| Held::Link(to.into())),
    ]
}

fn any_path() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(select(NAMES), 1..3)
        .prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn place(files: &mut Files, path: PathBuf, held: Option<Held>) {
    files.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    files.extend(held.map(|held| (path, held)));
}

/// Files, and the same after edits, deletions, additions and changes of type.
pub(super) fn any_pair() -> impl Strategy<Value = (Files, Files)> {
    let entries = |most| prop::collection::vec((any_path(), any_held()), 0..most);
    let edits = prop::collection::vec((0..4, any_held()), 10);
    (entries(10), edits, entries(5)).prop_map(|(first, edits, added)| {
        let mut old = Files::new();
        first.into_iter().for_each(|(path, held)| place(&mut old, path, Some(held)));
        let mut new = old.clone();
        for ((path, held), (edit, other)) in old.iter().zip(edits) {
            let edited = match (edit, held, other) {
                (0, ..) => None,
                (1, Held::File(content, _), Held::File(more, mode)) => {
                    Some(Held::File([content.as_slice(), &more].concat(), mode))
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

/// A source that holds `old`, and the tree that makes `new` of it.
pub(super) fn between(old: &Files, new: &Files) -> (Desk, Base, ChangeSet) {
    let desk = Desk::new(&[]);
    old.iter().for_each(|(path, held)| held.write(&desk.source().join(path)));
    let (base, mut tree) = (desk.capture(), ChangeSet::default());
    for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
        tree.set(path.clone(), new.get(path).map_or(Change::Deleted, |held| held.stored(&desk)));
    }
    (desk, base, tree)
}

fn patch_of(base: &Base, tree: &ChangeSet) -> Vec<u8> {
    let mut patch = Vec::new();
    base.diff(tree, &mut patch).unwrap();
    patch
}

#[test]
fn any_change_survives_storing_checkout_our_patch_reader_and_git_apply() {
    let outcome = property_runner(60).run(&any_pair(), |(old, new)| {
        let (desk, base, tree) = between(&old, &new);
        let blobs = desk.workspaces.blobs();
        prop_assert_eq!(&ChangeSet::load(blobs, tree.save(blobs).unwrap()).unwrap(), &tree);
        prop_assert_eq!(&desk.checkout(&base, &tree), &new);
        let patch = patch_of(&base, &tree);
        prop_assert_eq!(&base.tree_from_patch(&patch).unwrap(), &tree);
        fs::write(desk.top.join("patch"), &patch).unwrap();
        desk.host("git apply --allow-empty ../patch");
        prop_assert_eq!(files_in(desk.source()), new);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_patch_of_gits_own_is_read() {
    let outcome = property_runner(40).run(&any_pair(), |(old, new)| {
        let (desk, base, tree) = between(&old, &new);
        base.checkout(&tree, &desk.top.join("new")).unwrap();
        desk.host(
            "export GIT_DIR=$PWD/../git; git init -q --bare; git --work-tree=. add -A; old=$(git write-tree)
             cd ../new; git --work-tree=. add -A; git diff --binary -M -C $old $(git write-tree) > ../patch",
        );
        let patch = fs::read(desk.top.join("patch")).unwrap();
        prop_assert_eq!(base.tree_from_patch(&patch).unwrap(), tree);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_patch_for_a_sub_folder_applies_from_the_top_of_its_repository() {
    let mut desk = Desk::repo(SHOP);
    desk.settings.repo.push("src");
    let (base, tree) = (desk.capture(), desk.tree(&[("shop.py", Some("fixed\n"))]));
    let patch = patch_of(&base, &tree);
    assert_eq!(base.tree_from_patch(&patch).unwrap(), tree);
    fs::write(desk.top.join("patch"), patch).unwrap();
    assert_eq!(desk.host("cd ..; git apply --index ../patch; git status -s"), "M  src/shop.py\n");
}

#[test]
fn a_patch_is_read_as_editors_and_other_tools_save_it() {
    let desk = Desk::new(SHOP);
    let (base, tree) = (desk.capture(), desk.tree(&[("src/shop.py", Some("total = 2\n"))]));
    let ours = String::from_utf8(patch_of(&base, &tree)).unwrap();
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
        assert_eq!(base.tree_from_patch(form.as_bytes()).unwrap(), tree, "{form}");
    }
}

#[test]
fn a_patch_that_does_not_fit_or_leads_outside_is_refused() {
    let desk = Desk::new(&[SHOP, &[(".env", "K=1")]].concat());
    desk.host("ln -s .. up");
    let base = desk.capture();
    let create = |path: &str| {
        let header = format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n");
        base.tree_from_patch(format!("{header}+++ b/{path}\n@@ -0,0 +1 @@\n+x\n").as_bytes())
    };
    assert_eq!(create("fine").unwrap().changed_files(), ["fine"]);
    for path in ["../out", "/out", ".git/hooks/pre-commit", "src/.GIT/config"] {
        assert!(matches!(create(path), Err(WorkspaceError::ForbiddenPath(_))), "{path}");
    }
    assert!(matches!(create(".env"), Err(WorkspaceError::HiddenPath(_))));
    for path in ["up/out", "src", "src/shop.py"] {
        assert!(matches!(create(path), Err(WorkspaceError::BadPatch(_))), "{path}");
    }
    let stale = "--- a/src/shop.py\n+++ b/src/shop.py\n@@ -1 +1 @@\n-other\n+x\n";
    for patch in [stale, "only words\n"] {
        let read = base.tree_from_patch(patch.as_bytes());
        assert!(matches!(read, Err(WorkspaceError::BadPatch(_))), "{patch}: {read:?}");
    }
}
