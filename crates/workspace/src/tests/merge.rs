use super::*;

const TEXT: &str = "a\nb\nc\nd\ne\n";

/// Merges `changes` onto the source after `edit`. Writes the result there, and gives the conflicts.
fn merged(edit: &str, changes: &[(&str, Option<&str>)]) -> (TestEnv, Vec<PathBuf>) {
    let env = TestEnv::new(&[("text", TEXT), ("data", "\0old"), ("folder/old", "old\n")]);
    let (old, changes) = (env.capture(), env.tree(changes));
    env.host(edit);
    let now = env.capture();
    let merged = now.merge(&old, &ChangeSet::default(), &changes).unwrap();
    assert_eq!(now.unresolved(&merged.changes).unwrap().len(), merged.conflicts.len(), "{edit}");
    now.apply(&merged.changes).unwrap();
    (env, merged.conflicts)
}

#[test]
fn edits_apart_are_merged_and_a_mode_is_kept() {
    let changes = [("text", Some("a\nb\nc\nd\nE")), ("data", Some("\0new")), ("folder/old", None)];
    let (env, conflicts) = merged("sed -i s/a/A/ text; chmod +x text data; rm -r folder", &changes);
    assert!(conflicts.is_empty(), "{conflicts:?}");
    assert_eq!(env.host("test -x text; test -x data; cat text data"), "A\nb\nc\nd\nE\0new");
}

#[test]
fn a_conflict_keeps_both_sides() {
    let cases = [
        ("sed -i s/c/mine/ text", "text", Some("a\nb\ntheirs\nd\ne\n"), "text"),
        ("printf mine >> text", "text", Some("a\nb\nc\nd\ne\ntheirs"), "text"),
        ("echo mine > new", "new", Some("theirs\n"), "new"),
        ("printf '\\0mine' > data", "data", Some("\0theirs"), "data.donegate-conflict"),
        ("echo mine > new", "new/file", Some("theirs"), "new.donegate-conflict/file"),
        ("mkdir new; echo mine > new/file", "new", Some("theirs"), "new.donegate-conflict"),
        ("echo mine > it; ln -sf it text", "text", Some("theirs"), "text.donegate-conflict"),
    ];
    for (edit, path, content, theirs) in cases {
        let (env, conflicts) = merged(edit, &[(path, content)]);
        assert_eq!(conflicts, [Path::new(path)], "{edit}");
        env.host(&format!("grep -rqa '^.\\?mine$' .; grep -qa '^.\\?theirs$' {theirs}"));
    }
}

#[test]
fn a_file_that_one_side_deleted_is_one_conflict() {
    let (env, conflicts) = merged("echo mine > folder/old", &[("folder/old", None)]);
    assert_eq!(conflicts, [Path::new("folder/old")]);
    assert_eq!(
        env.host("cut -c 1-7 folder/old"),
        "<<<<<<<\nmine\n|||||||\nold\n=======\n>>>>>>>\n"
    );
}

#[test]
fn an_edit_follows_a_rename_by_either_side() {
    let edited = [("text", Some("a\nb\nc\nd\nE\n"))];
    let moved = [("text", None), ("new", Some("a\nb\nc\nd\nE\n"))];
    for (edit, changes, first) in [
        ("mv text new", &edited[..], "a"),
        ("sed s/a/A/ text > new; rm text; seq 5 > other", &edited[..], "A"),
        ("sed -i s/a/A/ text", &moved[..], "A"),
    ] {
        let (env, conflicts) = merged(edit, changes);
        assert!(conflicts.is_empty(), "{edit}: {conflicts:?}");
        assert_eq!(env.host("test -e text || cat new"), format!("{first}\nb\nc\nd\nE\n"), "{edit}");
    }
    assert_eq!(merged("sed s/e/mine/ text > new; rm text", &edited).1, [Path::new("new")]);
    // Nothing says which of two copies is the file, and the third is no copy.
    for edit in ["cp text one; mv text two", "rm text; seq 5 > new"] {
        assert_eq!(merged(edit, &edited).1, [Path::new("text")], "{edit}");
    }
}
