//! Presets as settings. `real_agents.rs` runs the built-in ones against the real programs.

use std::fs;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, driven_by, on_shop};
use crate::support::{Machine, shop};

/// A machine whose `PATH` leads to no installed agent.
fn bare_machine() -> Machine {
    let mut machine = Machine::with_shop(&[]);
    fs::create_dir(machine.path("bin")).unwrap();
    let path =
        std::env::split_paths(&machine.env[std::ffi::OsStr::new("PATH")]).collect::<Vec<_>>();
    let git = path.iter().map(|folder| folder.join("git")).find(|git| git.is_file()).unwrap();
    std::os::unix::fs::symlink(git, machine.path("bin/git")).unwrap();
    machine.set("PATH", machine.path("bin"));
    machine
}

#[test]
fn what_a_preset_lacks_is_said_before_anything_starts() {
    let (mut machine, model) = (bare_machine(), ScriptedModel::playing([Turn::text("ok")]));
    let run = |machine: &Machine, agent| {
        machine.donegate(&["run", "--task", "task.toml", "--agent", agent]).exits(2)
    };
    machine.task(driven_by(&model, json!({})));
    run(&machine, "codx").says("Did you mean `codex`?");
    run(&machine, "codex").says("npm install --global @openai/codex");
    run(&machine, "gemini").says("speaks gemini, and the model `scripted` has the API openai-chat");
    machine.task(on_shop(json!({})));
    run(&machine, "gemini").says("Set GEMINI_API_KEY");
    // With the vendor's key it has a model, and only the program is missing.
    machine.set("GEMINI_API_KEY", "planted");
    machine.set("GOOGLE_GEMINI_BASE_URL", model.url());
    run(&machine, "gemini").says("npm install --global @google/gemini-cli");
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn a_users_own_preset_gets_its_files_variables_and_arguments_and_resumes() {
    let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing([Turn::text("ok")]));
    let script = format!(
        r#"echo "$(cat ~/.mine/config) $MOOD $1 $DONEGATE_MODEL resume=$DONEGATE_RESUME" >> seen.txt
        [ $DONEGATE_ATTEMPT = 1 ] || curl -s -H "x-api-key: $OPENAI_API_KEY" $OPENAI_BASE_URL/chat/completions \
            -d '{{"model":"scripted","messages":[{{"role":"user","content":"hi"}}]}}'
        [ $DONEGATE_ATTEMPT != 3 ] || {}"#,
        shop::FIX
    );
    let mine = json!({"script": script, "args": ["a b"], "env": {"MOOD": "calm"}, "files": {".mine/config": "set"}});
    machine
        .run(driven_by(&model, json!({"agent": {"preset": "mine"}, "presets": {"mine": mine}})))
        .exits(0);
    // Only an attempt that reached its model has left a conversation.
    let line = "+set calm a b scripted resume=";
    assert_has(&machine.patch(), &format!("{line}\n{line}\n{line}1\n"));
}

#[test]
fn an_override_changes_only_its_own_keys() {
    let (mut machine, model) =
        (Machine::with_shop(&[]), ScriptedModel::playing([Turn::text("ok")]));
    let program = format!("#!/bin/sh\necho \"$MSWEA_CONFIGURED $*\" > seen.txt; {}\n", shop::FIX);
    machine.write_program("tools/bin/mini", &program);
    machine.set("PATH", format!("{}:/usr/bin:/bin", machine.path("tools/bin").display()));
    let task = json!({"agent": {"preset": "mini-swe-agent"}, "presets": {"mini-swe-agent": {"args": ["--more"]}}});
    machine.run(driven_by(&model, task)).exits(0);
    for words in ["+true --yolo", "--model openai/scripted", " --more\n"] {
        assert_has(&machine.patch(), words);
    }
}

#[test]
fn an_untrusted_file_may_choose_a_preset_but_not_spend_on_its_model_or_define_one() {
    let mut machine = bare_machine();
    machine.set("OPENAI_API_KEY", "planted");
    machine.write("repo/donegate.toml", "agent.preset = 'codex'\n");
    machine.run(on_shop(json!({}))).exits(2).says("pass `--model NAME`");
    machine.write("repo/donegate.toml", "presets.codex.script = 'true'\n");
    machine.run(on_shop(json!({}))).exits(2).says("needs your trust");
}
