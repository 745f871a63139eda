use super::*;
use crate::settings::detect::detect_test_command;

type Files<'a> = &'a [(&'a str, &'a str)];

#[test]
fn each_kind_of_project_gives_its_test_command() {
    let npm = r#"{"scripts": {"test": "jest"}}"#;
    let cmake = ("CMakeLists.txt", "if(TESTS)\r\n  enable_testing()\r\nendif()\r\n");
    let ctest = "ctest --test-dir .cmake-build --output-on-failure --no-tests=error";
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
        (&[("setup.py", ""), ("runtests.py", "")], Some("python3 runtests.py")),
        (
            &[("shop/tests/__init__.py", ""), ("shop/tests/test_a.py", "def test_a(): 0")],
            Some("python3 -m pytest -q"),
        ),
        (&[cmake, ("Makefile", "test:\n\t./smoke\n")], Some(ctest)),
        (&[cmake, ("Makefile", "test:\n\tctest --preset all\n")], Some("make test")),
        (&[("CMakeLists.txt", "# enable_testing()"), ("Makefile", "test:")], Some("make test")),
        (&[("package.json", "{}"), ("bun.lock", "")], Some("bun test")),
        (&[("package.json", "{}"), ("bun.lock", ""), ("go.mod", "")], Some("go test ./...")),
        (&[("README.md", "")], None),
    ];
    for (files, command) in cases {
        let found = detect_test_command(&fixture_of(files).path("repo"));
        assert_eq!(found.as_ref().map(|found| found.command.as_str()), *command, "{files:?}");
    }
}

fn fixture_of(files: Files) -> Fixture {
    let add =
        |fixture: Fixture, (name, text): &(&str, &str)| fixture.file(&format!("repo/{name}"), text);
    files.iter().fold(Fixture::new(), add)
}

#[test]
fn each_tool_gives_its_set_up_and_build() {
    let node = ("package.json", r#"{"scripts": {"test": "jest", "build": "tsc"}}"#);
    let workspace = ("package.json", r#"{"workspaces": ["libs/*"]}"#);
    let python = "[project]\noptional-dependencies = { test = ['pytest'], docs = ['sphinx'] }";
    let (python, lock) = (("pyproject.toml", python), "name = \"pytest\"");
    let php = r#"{"require-dev": {"phpunit/phpunit": "*"}, "autoload": {"classmap": []}}"#;
    // How the set-up, the build and the test command end.
    #[rustfmt::skip]
    let cases: &[(Files, [&str; 3])] = &[
        (&[python, ("uv.lock", lock)], ["--offline 2>/dev/null || uv sync --extra test", "", "--no-sync python -m pytest -q"]),
        (&[python, ("poetry.lock", lock)], ["poetry sync --extras test", "", "run python -m pytest -q"]),
        (&[python], ["-e '.[test]' pytest", "", ".venv/bin/python -m pytest -q"]),
        (&[("manage.py", "django"), ("requirements.txt", "")], ["-r requirements.txt", "", "manage.py test"]),
        (&[node], ["--no-audit --no-fund", "npm run build", "npm test"]),
        (&[node, ("yarn.lock", "\n__metadata:")], ["yarn install", "yarn run build", "yarn test"]),
        (&[node, ("yarn.lock", "")], ["--non-interactive", "yarn run build", "yarn test"]),
        (&[node, ("bun.lock", "")], ["bun install --no-save", "bun run build", "bun run test"]),
        (&[workspace, ("libs/a/package.json", node.1), ("pnpm-lock.yaml", "")],
            ["Purge=false", "-r run --if-present build", "-r run --if-present test"]),
        (&[("build.gradle", "")], ["test || true", "", "cleanTest test"]),
        (&[("Gemfile", ""), (".rspec", "")], ["bundle install)", "", "bundle exec rspec"]),
        (&[("Gemfile", ""), (".rspec", ""), node],
            ["--no-fund )", "( npm run build )", "rspec || code=$?; npm test || code=$?; exit $code"]),
        (&[("composer.json", php)], ["--no-progress", "dump-autoload", "vendor/bin/phpunit tests"]),
        (&[("CMakeLists.txt", "")], ["", "\"$(nproc)\"", "--no-tests=error"]),
    ];
    for (files, endings) in cases {
        let found = detect_test_command(&fixture_of(files).path("repo")).unwrap();
        let commands = [found.setup, found.build, Some(found.command)];
        for (command, ending) in commands.into_iter().zip(*endings) {
            assert_eq!(command.is_none(), ending.is_empty(), "{files:?}");
            assert!(command.as_ref().is_none_or(|it| it.ends_with(ending)), "{command:?}");
        }
    }
}

#[test]
fn a_package_is_set_up_and_built_at_the_top_of_its_workspace() {
    let top = r#"{"workspaces": ["libs/*"], "scripts": {"build": "tsc -b"}}"#;
    let own = r#"{"scripts": {"test": "jest"}}"#;
    let files = [(".git/HEAD", ""), ("package.json", top), ("libs/a/package.json", own)];
    let found = detect_test_command(&fixture_of(&files).path("repo/libs/a")).unwrap();
    assert_eq!(found.build.as_deref(), Some("cd ../../ && npm run build"));
}
