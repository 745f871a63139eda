//! Real projects, on this machine's real toolchains, with no settings.

use std::collections::BTreeMap;
use std::ffi::OsString;

use donegate_sandbox::Sandbox;

use crate::support::{Project, sh, variables};

/// As a CI job has it: `PATH` leads into one home, and `HOME` is another.
async fn start(project: &Project) -> Sandbox {
    let names = ["PATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH"];
    let mut env: BTreeMap<OsString, OsString> =
        names.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect();
    env.insert("HOME".into(), project.root.join("home").into());
    crate::start_with(project, &env).await
}

#[tokio::test]
async fn python_has_pools_terminals_and_loopback_servers() {
    let test = "
import asyncio, getpass, multiprocessing, os, pathlib, pty, socket

def test_pool():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]

def test_terminal():
    assert os.ttyname(pty.openpty()[1]).startswith('/dev/pts/')

def test_server():
    async def talk():
        server = await asyncio.start_server(lambda _, out: out.write(b'hi'), socket.gethostname(), 8000)
        reader, _ = await asyncio.open_connection('localhost', 8000)
        return await reader.readexactly(2)
    assert asyncio.run(talk()) == b'hi'

def test_home():
    (pathlib.Path.home() / '.cache' / getpass.getuser()).mkdir(parents=True)

def test_rename():
    os.rename('data', 'moved')
    assert os.listdir('moved') == ['a']
";
    let project = Project::new(&[("test_all.py", test), ("data/a", "")]);
    assert!(sh(&start(&project).await, "pytest -q").await.contains("5 passed"));
}

#[tokio::test]
async fn a_virtual_environment_in_the_project_finds_its_python() {
    let project = Project::new(&[]);
    for folder in ["source", "base"] {
        let mut make = std::process::Command::new("python3");
        make.args(["-m", "venv", "--without-pip"]).arg(project.root.join(folder).join(".venv"));
        assert!(make.status().unwrap().success());
    }
    // That Python is not on the `PATH` of this sandbox.
    let env = variables(&[("PATH", "/usr/bin:/bin".as_ref())]);
    let script = ".venv/bin/python -c 'import json, sys; print(sys.prefix)'";
    let prefix = sh(&crate::start_with(&project, &env).await, script).await;
    assert_eq!(prefix, format!("{}/.venv\n", project.source().display()));
}

#[tokio::test]
async fn rust_builds_with_a_crate_from_the_cache_and_no_lock_file() {
    let project = Project::new(&[
        (
            "Cargo.toml",
            "[package]\nname = 'shop'\nedition = '2021'\n[dependencies]\ncfg-if = '1'\n",
        ),
        (
            "src/lib.rs",
            "cfg_if::cfg_if! { if #[cfg(test)] { #[test] fn adds() { assert_eq!(1 + 1, 2); } } }",
        ),
    ]);
    assert!(sh(&start(&project).await, "cargo test").await.contains("test adds ... ok"));
}

#[tokio::test]
async fn node_runs_its_tests_through_npm() {
    let project = Project::new(&[
        ("package.json", r#"{"scripts": {"test": "node --test --test-reporter=tap"}}"#),
        (
            "a.test.js",
            "require('node:test')('renames', () => require('fs').promises.rename('data', 'moved'))",
        ),
        ("data/a", ""),
    ]);
    assert!(sh(&start(&project).await, "npm test").await.contains("# pass 1"));
}
