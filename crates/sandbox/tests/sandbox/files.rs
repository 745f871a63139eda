//! File operations from the harness.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use donegate_sandbox::{EntryKind, FileError};

use crate::support::{Project, sh, write_files};

#[tokio::test]
async fn a_write_makes_parents_keeps_the_mode_and_follows_links() {
    let project = Project::new(&[("run.sh", "#!/bin/sh\necho a long old line\n")]);
    let sandbox = project.start().await;
    sh(&sandbox, "ln -s run.sh link; ln -s later/target dangling").await;
    sandbox.write("link".as_ref(), b"#!/bin/sh\necho new\n").await.unwrap();
    sandbox.write("dangling".as_ref(), b"made\n").await.unwrap();
    assert_eq!(
        sh(&sandbox, "test -L link; ./run.sh; cat later/target; echo >>later/target").await,
        "new\nmade\n"
    );

    let odd = Path::new(OsStr::from_bytes(b"deep/er/caf\xe9"));
    sandbox.write(odd, b"0123456789").await.unwrap();
    let part = sandbox.read(&project.source().join(odd), 2, 3).await.unwrap();
    assert_eq!((part.bytes.as_slice(), part.size), (&b"234"[..], 10));
    assert_eq!(sandbox.read(odd, u64::MAX, u64::MAX).await.unwrap().bytes, b"");
}

#[tokio::test]
async fn what_is_no_regular_file_is_refused_without_waiting() {
    let project = Project::new(&[("folder/a", "")]);
    let sandbox = project.start().await;
    sh(&sandbox, "mkfifo pipe; truncate -s 2G sparse; ln -s loop loop").await;
    let read = async |path: &str| sandbox.read(path.as_ref(), 0, u64::MAX).await.unwrap_err();
    assert!(matches!(read("pipe").await, FileError::NotRegular));
    assert!(matches!(read("/dev/zero").await, FileError::NotRegular));
    assert!(matches!(read("folder").await, FileError::IsFolder));
    assert!(matches!(read("missing").await, FileError::NotFound));
    assert!(matches!(read("sparse").await, FileError::Io(_)));
    assert!(matches!(sandbox.resolve("loop".as_ref()).await, Err(FileError::Io(_))));
    assert!(matches!(sandbox.write("pipe".as_ref(), b"x").await, Err(FileError::NotRegular)));
    assert!(matches!(sandbox.write("/usr/x".as_ref(), b"x").await, Err(FileError::Denied)));
}

#[tokio::test]
async fn no_link_leads_a_file_operation_to_the_host_or_into_the_first_process() {
    let project = Project::new(&[("a", "inside")]);
    write_files(&project.root, &[("outside/secret", "planted")]);
    let sandbox = project.start().await;
    let outside = project.root.join("outside");
    sh(&sandbox, &format!("ln -s {} out; ln -s /proc/self me", outside.display())).await;
    assert!(matches!(sandbox.read("out/secret".as_ref(), 0, 99).await, Err(FileError::NotFound)));
    sandbox.write("out/secret".as_ref(), b"changed").await.unwrap();
    assert_eq!(std::fs::read_to_string(outside.join("secret")).unwrap(), "planted");
    for path in ["me/maps", "me/exe", "me/fd/0"] {
        assert!(sandbox.read(path.as_ref(), 0, 99).await.is_err(), "{path}");
    }

    let view = sandbox.host_view();
    assert!(view.open("out/secret".as_ref()).is_err());
    assert!(view.open("../outside/secret".as_ref()).is_err());
    let mut text = String::new();
    view.open("a".as_ref()).unwrap().read_to_string(&mut text).unwrap();
    assert_eq!(text, "inside");
    assert_eq!(std::fs::read_dir(view.root()).unwrap().count(), 3);
}

#[tokio::test]
async fn paths_are_resolved_listed_linked_and_removed() {
    let project = Project::new(&[("src/deep/a.py", "abc"), ("tool", "echo ran")]);
    let sandbox = project.start().await;
    sandbox.symlink("short".as_ref(), "src/deep".as_ref()).await.unwrap();
    let resolved = sandbox.resolve("short/../new/./b.py".as_ref()).await.unwrap();
    assert_eq!(resolved, project.source().join("src/new/b.py"));

    let entries = sandbox.list(".".as_ref()).await.unwrap();
    let entries: Vec<_> =
        entries.iter().map(|entry| (entry.name.to_str().unwrap(), entry.kind)).collect();
    assert_eq!(
        entries,
        [("short", EntryKind::Link), ("src", EntryKind::Folder), ("tool", EntryKind::File)]
    );

    sandbox.set_executable("tool".as_ref(), true).await.unwrap();
    sandbox.remove("short".as_ref()).await.unwrap();
    assert_eq!(sh(&sandbox, "./tool; cat src/deep/a.py").await, "ran\nabc");
    for _ in 0..2 {
        sandbox.remove("src".as_ref()).await.unwrap();
    }
    assert_eq!(sh(&sandbox, "ls").await, "tool\n");
}
