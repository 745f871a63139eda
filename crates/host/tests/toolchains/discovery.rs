//! What `PATH` brings in, and what it does not, on homes that the tests lay out.

use std::os::unix::fs::symlink;
use std::path::Path;

use donegate_host::toolchains;
use donegate_sandbox::{Host, Sandbox, Spec};

use crate::support::{Project, refused, sh, variables, write_files};

const PROGRAM: &str = "#!/bin/sh\n";

async fn start(project: &Project, path: &[&str]) -> Sandbox {
    let home = project.root.join("home");
    let path =
        path.iter().map(|folder| home.join(folder)).chain(["/usr/bin".into(), "/bin".into()]);
    let path = std::env::join_paths(path).unwrap();
    let env = variables(&[("HOME", &home), ("PATH", path.as_ref())]);
    crate::start_with(project, &env).await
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
    refused(&sandbox, "touch ../home/.local/bin/linter").await;
    assert_nothing_planted_is_seen(&sandbox).await;
}

#[tokio::test]
async fn a_personal_folder_shows_programs_and_installations_and_no_script() {
    let project = Project::new(&[]);
    let home = project.root.join("home");
    let script = "#!/bin/sh\necho planted\n";
    let launcher = "#!/usr/bin/python3\nimport sys\nfrom tool import main\n\
                    if __name__ == '__main__':\n    sys.exit(main())\n";
    write_files(
        &home,
        &[
            ("bin/deploy", script),
            ("bin/notes.txt", "planted"),
            ("bin/old/deploy", script),
            // A wrapper that is left out gives way to the program.
            ("bin/basename", script),
            ("lib/functions.sh", "echo"),
            (".local/bin/tool", launcher),
            (".local/bin/keyed", &launcher.replace("import sys", "import sys\nKEY = 'planted'")),
            ("dotfiles/bin/stowed", script),
            ("dotfiles/bin/beside", script),
            ("dotfiles/lib/token.sh", "planted"),
            ("dotfiles/.git/HEAD", ""),
            ("scripts/backup", script),
            ("apps/gradle/bin/gradle", "#!/bin/sh\necho gradle\n"),
            ("apps/gradle/lib/gradle.jar", ""),
        ],
    );
    std::fs::copy("/usr/bin/dash", home.join("bin/compiled")).unwrap();
    symlink("../dotfiles/bin/stowed", home.join("bin/stowed")).unwrap();
    symlink("../apps/gradle/bin/gradle", home.join("bin/gradle")).unwrap();
    symlink(home.join("scripts/backup"), home.join("apps/gradle/bin/backup")).unwrap();
    let path = ["bin", ".local/bin", "scripts", "dotfiles/bin"].map(|folder| home.join(folder));
    let path = std::env::join_paths(path.into_iter().chain(["/usr/bin".into()])).unwrap();
    let env = variables(&[("HOME", &home), ("PATH", path.as_ref())]);
    let mut hosts = vec![Host::discover(&env, &project.source(), &toolchains::all())];
    // Root may not use Landlock alone.
    if donegate_sandbox::owner().is_none() {
        hosts.push(Host::under_landlock(&env, &project.source(), &toolchains::all()));
    }
    for mut host in hosts {
        let spec = |host: &Host| Spec { host: host.clone(), ..project.spec() };
        let sandbox = Sandbox::start(spec(&host)).await.unwrap();
        let home = home.display();
        let works = format!("compiled -c gradle; cat {home}/.local/bin/tool | wc -l; basename a/b");
        assert_eq!(sh(&sandbox, &works).await, "gradle\n5\nb\n");
        let all = "bin/deploy bin/notes.txt bin/old/deploy bin/stowed .local/bin/keyed \
                   dotfiles/bin/beside dotfiles/lib/token.sh scripts/backup";
        let read = format!("for file in {all}; do cat {home}/$file 2>/dev/null || :; done");
        assert_eq!(sh(&sandbox, &read).await, "");

        host.show_script("stowed");
        host.show_script(&format!("{home}/scripts/backup"));
        let sandbox = Sandbox::start(spec(&host)).await.unwrap();
        assert_eq!(sh(&sandbox, "stowed; backup").await, "planted\nplanted\n");
        refused(&sandbox, "beside").await;
    }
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
    let fingerprint = || Host::discover(&env, &project.source(), &toolchains::all()).fingerprint();
    let change = |folder: &Path, file: &str, text: &str| {
        let before = fingerprint();
        write_files(folder, &[(file, text)]);
        before != fingerprint()
    };
    assert!(!change(&project.source(), "new.py", ""));
    assert!(change(&tools, "bin/tool", "#!/bin/sh\n# newer\n"));
    assert!(change(&tools, "lib/python3.13/site-packages/new.py", ""));
}
