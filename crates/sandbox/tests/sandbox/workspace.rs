//! The workspace behaves as a plain folder, whether it is an overlay or a copy.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use donegate_sandbox::{FileError, Sandbox, Spec, View, owner};

use crate::support::{Project, hand_over, refused, sh, write_files};

async fn both_views(spec: impl Fn() -> Spec) -> [Sandbox; 2] {
    let overlay = Sandbox::start(spec()).await.unwrap();
    let copy = Sandbox::start_on_copy(spec()).await.unwrap();
    assert!(matches!((overlay.view(), copy.view()), (View::Overlay { .. }, View::Copy { .. })));
    [overlay, copy]
}

/// `mv` would hide a refusal by copying.
const RENAME: &str = "rename() { perl -e 'rename $ARGV[0], $ARGV[1] or die \"$!\\n\"' \"$@\"; };";

#[tokio::test]
async fn one_sandboxs_changes_are_a_layer_for_the_next() {
    let project =
        Project::new(&[("kept", "1"), ("gone", "2"), ("folder/old", "3"), ("changed", "4")]);
    let first = project.start().await;
    sh(
        &first,
        "rm -r gone folder; mkdir folder; printf 5 >folder/new; printf 6 >changed; ln -s kept link",
    )
    .await;
    let View::Overlay { upper } = first.view() else { panic!("no overlay") };
    drop(first);
    assert!(upper.join("gone").metadata().unwrap().file_type().is_char_device());

    let modified = project.root.join("base/kept").metadata().unwrap().mtime_nsec();
    let spec = || {
        let mut spec = project.spec();
        spec.lower.insert(0, upper.clone());
        write_files(&spec.scratch, &[("upper/restored", "7"), ("home/.note", "8")]);
        hand_over(&spec.scratch, owner());
        spec
    };
    for sandbox in both_views(spec).await {
        let found = sh(&sandbox, "grep -R . * | sort; cat ~/.note").await;
        assert_eq!(found, "changed:6\nfolder/new:5\nkept:1\nlink:1\nrestored:7\n8");
        assert_eq!(sh(&sandbox, "date -r kept +%N").await, format!("{modified:09}\n"));
    }
}

#[tokio::test]
async fn a_folder_of_the_base_can_be_renamed() {
    let files = [
        ("src/a/b/c.sh", "#!/bin/sh\necho c\n"),
        ("src/d", "d"),
        ("docs/e/f", "f"),
        ("full/g", "g"),
        ("h/i", "i"),
    ];
    let project = Project::new(&files);
    for sandbox in both_views(|| project.spec()).await {
        let before =
            sh(&sandbox, "chmod 750 src/a; echo new >src/new; stat -c '%a %y' src/a src/d").await;
        sh(&sandbox, &format!("{RENAME} rename src/ lib; cd docs; rename $PWD/e ../lib/e")).await;
        assert_eq!(sh(&sandbox, "stat -c '%a %y' lib/a lib/d").await, before);
        assert!(refused(&sandbox, &format!("{RENAME} rename h full")).await.contains("not empty"));
        sh(&sandbox, "git init -q; git add -A; git commit -qm start; git mv full moved").await;
        let found = sh(&sandbox, "lib/a/b/c.sh; rm -rf .git; find * -type f | sort; ls -A").await;
        assert_eq!(
            found,
            "c\nh/i\nlib/a/b/c.sh\nlib/d\nlib/e/f\nlib/new\nmoved/g\ndocs\nh\nlib\nmoved\n"
        );
    }
}

#[tokio::test]
async fn a_read_only_path_refuses_commands_and_file_operations() {
    let project =
        Project::new(&[("AGENTS.md", "rules"), ("src/tests/t.py", "test"), ("src/a.py", "a")]);
    std::os::unix::fs::symlink("src/a.py", project.root.join("base/link")).unwrap();
    let read_only = vec![
        "AGENTS.md".into(),
        project.source().join("src/tests"),
        "absent".into(),
        "link".into(),
    ];
    for sandbox in both_views(|| Spec { read_only: read_only.clone(), ..project.spec() }).await {
        for script in
            ["echo x >AGENTS.md", "rm AGENTS.md", "touch src/tests/new", "mv src/tests gone"]
        {
            refused(&sandbox, script).await;
        }
        assert!(matches!(
            sandbox.write("src/../AGENTS.md".as_ref(), b"x").await,
            Err(FileError::Denied)
        ));
        // Whether this goes through depends on the view. Nothing may be lost either way.
        sh(&sandbox, &format!("{RENAME} if rename src lib; then rename lib src; fi")).await;
        let found =
            sh(&sandbox, "printf b >>src/a.py; cat AGENTS.md src/tests/t.py src/a.py; ls -A").await;
        assert_eq!(found, "rulestestabAGENTS.md\nlink\nsrc\n");
    }
}

#[tokio::test]
async fn any_path_will_do_for_the_workspace_and_its_layers() {
    let project = Project::new(&[]);
    let odd = project.root.join("我的 shop, a:b\\c");
    write_files(&odd, &[("base/a", "odd")]);
    hand_over(&odd, owner());
    let (lower, scratch) = (vec![odd.join("base")], odd.join("scratch"));
    let spec = Spec { workspace: odd.join("source"), lower, scratch, ..project.spec() };
    let sandbox = Sandbox::start(spec).await.unwrap();
    assert!(matches!(sandbox.view(), View::Overlay { .. }));
    assert_eq!(sh(&sandbox, "cat a").await, "odd");
}
