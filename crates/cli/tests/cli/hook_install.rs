//! Putting the hook into each agent's settings, and the plugins that do the same.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::Value;

use crate::support::runs::assert_has;
use crate::support::{Ended, Machine};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn packaged(file: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join("packaging").join(file)).unwrap()
}

#[test]
fn each_agent_gets_what_its_plugin_has_and_loses_it_again() {
    let (mut machine, binary) =
        (Machine::with_shop(&[]), Path::new(env!("CARGO_BIN_EXE_donegate")));
    machine.set("PATH", format!("{}:/usr/bin:/bin", binary.parent().unwrap().display()));
    let read = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    for (agent, file, plugin) in [
        ("claude", ".claude/settings.json", "claude-and-codex/claude-hooks.json"),
        ("codex", ".codex/hooks.json", "claude-and-codex/codex-hooks.json"),
        ("gemini", ".gemini/settings.json", "gemini/hooks/hooks.json"),
        ("opencode", ".opencode/plugins/donegate.js", "opencode/donegate.js"),
    ] {
        let changes =
            |verb: &str| machine.json(&["hook", verb, agent, "-C", "repo"])["changed"] == true;
        assert!(changes("install") && !changes("install"), "{agent}");
        let expected = read(packaged(&format!("plugins/{plugin}")));
        assert_eq!(read(machine.read(format!("repo/{file}"))), expected);
        assert!(changes("uninstall") && !changes("uninstall"), "{agent}");
        assert!(!machine.path(format!("repo/.{agent}")).exists(), "{agent}");
    }
}

/// Gemini CLI sends the agent back for any status above 1.
#[test]
fn a_missing_program_does_not_trap_gemini() {
    let plugin: Value = serde_json::from_str(&packaged("plugins/gemini/hooks/hooks.json")).unwrap();
    let line = plugin["hooks"]["AfterAgent"][0]["hooks"][0]["command"].as_str().unwrap();
    let machine = Machine::new();
    Ended::of(machine.program("/bin/sh").args(["-c", line]).env("PATH", "/nowhere")).exits(1);
}

#[test]
fn the_users_file_keeps_its_content_link_and_mode() {
    let mut machine = Machine::new();
    let text = "{\r\n    \"model\": \"größer\",\r\n    \"env\": { \"A\": \"1\" }\r\n}\r\n";
    let real = machine.write("dotfiles/claude.json", text);
    fs::set_permissions(&real, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&real, machine.path("config/settings.json")).unwrap();
    machine.set("CLAUDE_CONFIG_DIR", machine.path("config"));
    machine.set("PATH", "/nowhere");
    machine.donegate(&["hook", "install", "claude", "--user"]).exits(0);
    assert_has(&machine.read("dotfiles/claude.json"), "/donegate hook claude\",\r\n");
    machine.donegate(&["hook", "uninstall", "claude", "--user"]).exits(0);
    assert_eq!(machine.read("dotfiles/claude.json"), text);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    for (agent, file) in
        [("codex", "home/.codex/hooks.json"), ("opencode", "config/opencode/plugins/donegate.js")]
    {
        machine.write(file, "{ mine");
        machine.donegate(&["hook", "install", agent, "--user"]).exits(2).says("left as it is");
        assert_eq!(machine.read(file), "{ mine");
    }
}

#[test]
fn the_plugins_have_one_skill_and_this_version() {
    let skill = |plugin: &str| packaged(&format!("plugins/{plugin}/skills/donegate/SKILL.md"));
    assert_eq!(skill("claude-and-codex"), skill("gemini"));
    for manifest in [
        "plugins/claude-and-codex/.claude-plugin/plugin.json",
        "plugins/claude-and-codex/.codex-plugin/plugin.json",
        "plugins/gemini/gemini-extension.json",
        "devcontainer/devcontainer-feature.json",
    ] {
        let fields: Value = serde_json::from_str(&packaged(manifest)).unwrap();
        assert_eq!(fields["version"], env!("CARGO_PKG_VERSION"), "{manifest}");
    }
}
