//! What `PATH` brings in, and what it does not, on homes that the tests lay out.

use std::os::unix::fs::symlink;
use std::path::Path;

use donegate_sandbox::{Host, Sandbox};

use crate::support::{Project, refused, sh, variables, write_files};

const PROGRAM: &str = "#!/bin/sh\n";

async fn start(project: &Project, path: &[&str]) -> Sandbox {
    let home = project.root.join("home");
    let path =
        path.iter().map(|folder| home.join(folder)).chain(["/usr/bin".into(), "/bin".into()]);
    let path = std::env::join_paths(path).unwrap();
    let env = variables(&[("HOME", &home), ("PATH", path.as_ref())]);
    Sandbox::start(project.spec_for(&env)).await.unwrap()
}

async fn assert_nothing_planted_is_seen(sandbox: &Sandbox) {
    assert_eq!(refused(sandbox, "grep -rl planted ../home").await, "");
}

#[tokio::test]
async fn toolchains_come_with_their_libraries_and_without_the_rest_of_the_home() {
    let project = Project::new(&[]);
    let home = project.root.join("home");
    let reads =
        |file: &str| format!("#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/{file}\"\n");
    write_files(
        &home,
        &[
            (".nvm/v20/bin/nodelike", &reads("../lib/node_modules/name")),
            (".nvm/v20/lib/node_modules/name", "node "),
            (".nvm/v20/etc/npmrc", "planted"),
            (".local/share/pipx/tool/bin/linter", &reads("../data")),
            (".local/share/pipx/tool/pyvenv.cfg", ""),
            (".local/share/pipx/tool/data", "pipx "),
            (".local/share/keyrings/login", "planted"),
            (".local/bin/other", PROGRAM),
            (".rbenv/shims/rubylike", &reads("../versions/3/name")),
            (".rbenv/versions/3/name", "shim "),
            ("conda/bin/condalike", &reads("../envs/name")),
            ("conda/conda-meta/history", ""),
            ("conda/envs/name", "conda"),
            ("conda/.condarc", "planted"),
            ("script", PROGRAM),
            (".ssh/key", "planted"),
        ],
    );
    symlink("../share/pipx/tool/bin/linter", home.join(".local/bin/linter")).unwrap();
    symlink("../../.ssh/key", home.join(".local/bin/key")).unwrap();
    symlink("v20", home.join(".nvm/current")).unwrap();
    let path =
        [".nvm/current/bin", ".local/bin", ".rbenv/shims", "conda/bin", ".", "..", "missing"];
    let sandbox = start(&project, &path).await;
    assert_eq!(sh(&sandbox, "nodelike; linter; rubylike; condalike").await, "node pipx shim conda");
    refused(&sandbox, "touch ../home/.local/bin/new").await;
    assert_nothing_planted_is_seen(&sandbox).await;
}

#[tokio::test]
async fn a_cache_takes_writes_privately_and_comes_without_credentials() {
    let project = Project::new(&[]);
    let home = project.root.join("home");
    let settings = "[source.crates-io]\nreplace-with = 'mirror'\n[registry]\ntoken = 'planted'\n[registries.a]\ntoken = 'planted'\nindex = 'https://me:planted@a.invalid/'\n[env]\nKEY = 'planted'\n";
    write_files(
        &home,
        &[
            (".cargo/bin/cargo", PROGRAM),
            (".cargo/registry/cache/crate", "cached\n"),
            (".cargo/credentials.toml", "planted"),
            (".cargo/config.toml", settings),
        ],
    );
    for _ in 0..2 {
        let sandbox = start(&project, &[".cargo/bin"]).await;
        let script = "cd $CARGO_HOME; grep -q mirror config.toml; touch .package-cache registry/cache/new; echo mine >>registry/cache/crate; cat registry/cache/crate";
        assert_eq!(sh(&sandbox, script).await, "cached\nmine\n");
        assert_nothing_planted_is_seen(&sandbox).await;
    }
    assert!(!home.join(".cargo/registry/cache/new").exists());
}

#[tokio::test]
async fn a_repository_cannot_choose_what_is_shown() {
    let project = Project::new(&[(".venv/bin/tool", PROGRAM)]);
    let home = project.root.join("home");
    write_files(
        &home,
        &[("private/bin/python", "#!/bin/sh\n# planted\n"), ("private/lib/key", "planted")],
    );
    write_files(
        &project.source(),
        &[(".venv/pyvenv.cfg", &format!("home = {}/private/bin\n", home.display()))],
    );
    symlink(home.join("private/bin/python"), project.source().join(".venv/bin/python")).unwrap();
    let sandbox = start(&project, &["../source/.venv/bin"]).await;
    sh(&sandbox, "tool; test ! -e ../home").await;
}

#[test]
fn the_fingerprint_changes_with_a_toolchain_and_not_with_the_project() {
    let project = Project::new(&[]);
    let tools = project.root.join("tools");
    write_files(&tools, &[("bin/tool", PROGRAM)]);
    let env = variables(&[("PATH", &tools.join("bin"))]);
    let fingerprint = || Host::discover(&env, &project.source()).fingerprint();
    let change = |folder: &Path, file: &str, text: &str| {
        let before = fingerprint();
        write_files(folder, &[(file, text)]);
        before != fingerprint()
    };
    assert!(!change(&project.source(), "new.py", ""));
    assert!(change(&tools, "bin/tool", "#!/bin/sh\n# newer\n"));
    assert!(change(&tools, "lib/python3.13/site-packages/new.py", ""));
}
