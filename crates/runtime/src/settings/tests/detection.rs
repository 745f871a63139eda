use super::*;
use crate::settings::detect::detect_test_command;

type Files<'a> = &'a [(&'a str, &'a str)];

#[test]
fn each_kind_of_project_gives_its_test_command() {
    let npm = r#"{"scripts": {"test": "jest"}}"#;
    let cases: &[(Files, Option<&str>)] = &[
        (&[("Cargo.toml", "[package]"), ("Makefile", "test:")], Some("cargo test")),
        (&[("Cargo.toml", "\u{feff}[workspace]\r\n")], Some("cargo test --workspace")),
        (&[("package.json", npm)], Some("npm test")),
        (&[("package.json", npm), ("pnpm-lock.yaml", "")], Some("pnpm test")),
        (&[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#)], None),
        (&[("pytest.ini", ""), ("src/a.py", "")], Some("PYTHONPATH=src python3 -m pytest -q")),
        (
            &[("test_a.py", "def test_a(): 0"), (".venv/bin/python", "")],
            Some(".venv/bin/python -m pytest -q"),
        ),
        (
            &[("tests/test_a.py", "class A(TestCase): 0")],
            Some("python3 -m unittest discover -s tests"),
        ),
        (&[("pom.xml", ""), ("mvnw", "")], Some("./mvnw --offline test")),
        (&[("Makefile", "test := 1\nall check: a\n")], Some("make check")),
        (&[("README.md", "")], None),
    ];
    for (files, command) in cases {
        let add = |fixture: Fixture, (name, text): &(&str, &str)| {
            fixture.file(&format!("repo/{name}"), text)
        };
        let fixture = files.iter().fold(Fixture::new(), add);
        let found = detect_test_command(&fixture.path("repo"));
        assert_eq!(found.as_ref().map(|found| found.command.as_str()), *command, "{files:?}");
    }
}
