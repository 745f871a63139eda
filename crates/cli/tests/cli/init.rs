//! What `init` writes and tries, and what tools find of the user's home.

use serde_json::json;

use crate::support::Machine;

#[test]
fn init_builds_and_tests_in_a_sandbox_and_leaves_only_its_file() {
    let machine = Machine::new();
    let manifest = r#"{"scripts": {"build": "cp a.js built.js", "test": "node --test"}}"#;
    let test = "require('node:test')('loads', () => { require('./built.js'); });";
    machine.repo(&[("package.json", manifest), ("a.js", ""), ("a.test.js", test)]);
    let report = machine.donegate(&["init", "-C", "repo", "--json"]).exits(0).json();
    assert_eq!(report["baseline"]["tests"]["passed"], 1, "{report}");
    let file: toml::Table = machine.read("repo/donegate.toml").parse().unwrap();
    assert_eq!(file["verify"]["build"].as_str(), Some("npm run build"));
    assert_eq!(json!(file["verify"]["setup_network"]), json!(["@npm"]));
    assert_eq!(json!(file["policy"]["network"]), json!(["@npm"]));
    assert_eq!(machine.git(&["status", "--porcelain"]), "?? donegate.toml\n");
}

#[test]
fn a_trial_that_fails_names_what_is_missing_and_keeps_the_file() {
    let machine = Machine::new();
    machine.repo(&[("a.txt", "")]);
    let ended = machine.donegate(&["init", "-C", "repo", "--verify", "absent-runner"]).exits(0);
    let (_, cause) = ended.stdout.split_once("cannot run in the sandbox yet").unwrap();
    assert!(cause.contains("absent-runner"), "{ended:?}");
    assert!(machine.path("repo/donegate.toml").exists());
}

#[test]
fn only_services_that_can_start_are_switched_on() {
    let mut machine = Machine::new();
    let workflow = "services:\n  a:\n    image: 'postgis/postgis:16'\n  b:\n    image: mariadb\n";
    let compose = "services:\n  cache:\n    # image: redis\n    image: redis-commander\n";
    machine.repo(&[(".github/workflows/ci.yml", workflow), ("compose.yaml", compose)]);
    machine.write_program("tools/postgres", "#!/bin/sh\n");
    machine.set("PATH", format!("{}:/usr/bin:/bin", machine.path("tools").display()));
    machine.donegate(&["init", "-C", "repo"]).exits(0);
    let text = machine.read("repo/donegate.toml");
    let file: toml::Table = text.parse().unwrap();
    assert_eq!(json!(file["services"]), json!({"postgres": {"preset": "postgres"}}));
    assert!(text.contains("# [services.mysql]") && !text.contains("redis"), "{text}");
}

#[test]
fn each_language_is_tested_though_the_first_fails() {
    let machine = Machine::new();
    let python = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self) -> None:\n        self.fail()\n";
    machine.repo(&[
        ("setup.py", ""),
        ("runtests.py", &format!("{python}unittest.main()\n")),
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("a.test.js", "require('node:test')('runs', () => {});"),
    ]);
    let report = machine.donegate(&["init", "-C", "repo", "--json"]).exits(0).json();
    let baseline = &report["baseline"];
    assert_eq!(baseline["tests"], json!({"passed": 1, "failed": 1, "skipped": 0}), "{report}");
    assert_eq!(baseline["exit_code"], 1);
}

/// What `init` writes, with these programs installed.
fn written(files: &[(&str, &str)], programs: &[&str]) -> serde_json::Value {
    let mut machine = Machine::new();
    machine.repo(files);
    for program in programs {
        machine.write_program(&format!("tools/{program}"), "#!/bin/sh\n");
    }
    machine.set("PATH", format!("{}:/usr/bin:/bin", machine.path("tools").display()));
    machine.donegate(&["init", "-C", "repo", "--no-trial"]).exits(0);
    let file: toml::Table = machine.read("repo/donegate.toml").parse().unwrap();
    json!(file)
}

#[test]
fn a_database_gets_the_user_and_name_that_the_project_gives_it() {
    let compose = "db:\r\n  image: postgres\r\n  environment:\r\n    # - POSTGRES_USER=old\r\n    \
        - POSTGRES_USER=${DB_USER:-shop}\r\n    - POSTGRES_DB=$NAME\r\n";
    let postgres = json!({"preset": "postgres", "user": "shop", "database": "shop"});
    let file = written(&[("compose.yaml", compose)], &["postgres"]);
    assert_eq!(file["services"], json!({"postgres": postgres}));

    let scripts = r#"{"scripts": {"cache": "redis-cli ping",
        "db": "docker run -e MYSQL_DATABASE=cart -v data:/srv/redis --rm mysql:9.0"}}"#;
    let file = written(&[("package.json", scripts)], &["mysqld", "redis-server"]);
    assert_eq!(file["services"], json!({"mysql": {"preset": "mysql", "database": "cart"}}));
}

#[test]
fn tox_tests_in_the_environment_that_the_user_made() {
    let files = [("tox.ini", "[testenv]"), (".tox/py311-lint/a", ""), (".tox/py312-dj52/a", "")];
    let command = "tox -e py312-dj52 --develop --skip-pkg-install";
    assert_eq!(written(&files, &["tox"])["verify"]["command"], command);
}

#[test]
fn a_remote_has_an_address_inside_but_not_its_own() {
    let machine = Machine::new();
    machine.repo(&[("a.txt", "")]);
    machine.git(&["remote", "add", "origin", "https://example.invalid/planted/shop"]);
    let listed = machine.donegate(&["exec", "-C", "repo", "--", "git", "remote", "-v"]).exits(0);
    assert!(listed.stdout.contains("origin\t/dev/null/no-remote (fetch)"), "{listed:?}");
    assert!(!listed.stdout.contains("planted"));
}

#[test]
fn tools_find_their_downloads_and_not_their_credentials() {
    let mut machine = Machine::new();
    machine.repo(&[(".yarnrc.yml", ""), (".pre-commit-config.yaml", "")]);
    for tool in ["go", "yarn", "pnpm", "node", "dotnet", "mise", "hatch", "java"] {
        machine.write_program(&format!("tools/bin/{tool}"), "#!/bin/sh\n");
    }
    machine.set("PATH", format!("{}:/usr/bin:/bin", machine.path("tools/bin").display()));
    let caches = [
        ("GOMODCACHE", "go/pkg/mod"),
        ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
        ("pnpm_config_store_dir", ".local/share/pnpm/store"),
        ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
        ("NUGET_PACKAGES", ".nuget/packages"),
        ("MISE_DATA_DIR", ".local/share/mise"),
        ("HATCH_DATA_DIR", ".local/share/hatch"),
        ("PRE_COMMIT_HOME", ".cache/pre-commit"),
    ];
    let mut script = String::new();
    for (variable, folder) in caches {
        machine.write(format!("home/{folder}/db.db"), "kept");
        script += &format!("grep -q kept ${variable}/db.db; echo new >${variable}/db.db\n");
    }
    for file in [
        ".yarnrc.yml",
        ".nuget/NuGet/NuGet.Config",
        ".cache/pre-commit/patch1-2",
        ".cache/go-build/00/a-d",
        ".cache/ms-playwright/mcp-chrome-1/Cookies",
    ] {
        machine.write(format!("home/{file}"), "planted");
    }
    machine.write("config/mise/config.toml", "tools.node = '22'\nenv.KEY = 'planted'\n");
    let maven = "<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>https://me:planted@m.invalid</url>\
        </mirror><password>planted</password>";
    machine.write("home/.m2/settings.xml", maven);
    machine.write("home/.m2/repository/a.jar", "");
    script += "grep -q 22 $MISE_CONFIG_DIR/config.toml; grep -q m.invalid ../home/.m2/settings.xml
        grep -rls planted ../home ../config || true";
    let ended = machine.donegate(&["exec", "-C", "repo", "--", "sh", "-euc", &script]).exits(0);
    assert_eq!(ended.stdout, "");
    for (_, folder) in caches {
        assert_eq!(machine.read(format!("home/{folder}/db.db")), "kept");
    }
}

#[test]
fn java_is_pointed_at_the_proxy_when_a_host_is_listed() {
    let machine = Machine::new();
    machine.repo(&[("a.txt", "")]);
    let network = "policy.network=['@maven']";
    let call = ["exec", "-C", "repo", "--set", network, "--", "printenv", "JAVA_TOOL_OPTIONS"];
    let options = machine.donegate(&call).exits(0).stdout;
    assert!(options.contains("-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=31280"), "{options}");
}
