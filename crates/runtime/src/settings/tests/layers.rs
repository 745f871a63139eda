use donegate_core::settings::Api;

use super::*;

#[test]
fn each_layer_is_over_the_one_before() {
    let fixture = Fixture::new()
        .file(USER_FILE, "[budget]\nattempts = 9\nsteps = 9\ntokens = 9\ntool_calls = 9")
        .repo_file("[budget]\nsteps = 8\ntokens = 8\ntool_calls = 8")
        .task("[budget]\ntokens = 70\ntool_calls = 70")
        .set("budget.tool_calls=600");
    let budget = fixture.settings().budget;
    assert_eq!(
        (budget.attempts, budget.steps, budget.tokens, budget.tool_calls),
        (9, 8, Some(70), 600)
    );
}

#[test]
fn denials_add_up_and_other_lists_are_replaced() {
    let policy = |name: &str| {
        format!(
            "[policy]\nhidden = ['{name}']\nread_only = ['{name}']\nrules = [{{command = '{name}', decision = 'deny'}}]"
        )
    };
    let policy = Fixture::new().file(USER_FILE, policy("a")).task(policy("b")).settings().policy;
    assert_eq!((policy.hidden.concat(), policy.read_only.concat()), ("ab".into(), "b".into()));
    assert_eq!(policy.rules.len(), 2);
}

#[test]
fn choosing_an_agent_replaces_the_earlier_choice() {
    let fixture = Fixture::new().file(USER_FILE, format!("agent.model = 'local'\n{LOCAL_MODEL}"));
    let fixture = fixture.task("agent.command = 'true'");
    assert_eq!(fixture.settings().agent.model, None);
    assert_eq!(fixture.set("agent.model=local").settings().agent.command, None);
}

#[test]
fn a_path_is_relative_to_the_file_that_holds_it() {
    let task =
        "repo = '../repo'\nsandbox.read_only = ['data', '~/tools']\nmodels.m.ca_file = 'ca.pem'";
    let fixture = Fixture::new().task(task);
    let settings = fixture.settings();
    assert_eq!(settings.repo, fixture.path("repo"));
    assert_eq!(
        settings.sandbox.read_only,
        [fixture.path("tasks/data"), fixture.path("home/tools")]
    );
    assert_eq!(settings.models["m"].ca_file, Some(fixture.path("tasks/ca.pem")));
}

#[test]
fn the_repository_is_found_from_a_folder_inside_it() {
    let mut fixture = Fixture::new().file("repo/crates/a/Cargo.toml", "");
    fixture.sources.cwd = fixture.path("repo/crates/a");
    assert_eq!(fixture.settings().repo, fixture.path("repo"));
    fixture.sources.repo = Some(".".into());
    assert_eq!(fixture.settings().repo, fixture.path("repo/crates/a"));

    let mut fixture = fixture.file("home/.git/HEAD", "").file("home/shop/a.py", "");
    (fixture.sources.cwd, fixture.sources.repo) = (fixture.path("home/shop"), None);
    assert_eq!(fixture.settings().repo, fixture.path("home/shop"), "a home in git is no project");
}

#[test]
fn a_flag_needs_no_quotes_for_text() {
    for (assignment, pointer, value) in [
        ("goal=42", "/goal", json!("42")),
        ("goal=a = b", "/goal", json!("a = b")),
        ("budget.time=90s", "/budget/time", json!("1m 30s")),
        ("budget.cost_usd=2", "/budget/cost_usd", json!(2.0)),
        ("verify.command=true", "/verify/command", json!("true")),
        ("verify.command=['a', 'b']", "/verify/command", json!(["a", "b"])),
        ("policy.tools.\"db__*\"=deny", "/policy/tools/db__*", json!("deny")),
    ] {
        assert_eq!(Fixture::new().set(assignment).json().pointer(pointer), Some(&value));
    }
    assert!(Flag::parse("budget.attempts").unwrap_err().message.contains("KEY=VALUE"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "repo = '../repo'\ngoal = '''\n折扣\ntwice'''\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for content in [clean.as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(Fixture::new().task(content).settings().goal, "折扣\ntwice");
    }
}

#[test]
fn a_vendors_key_and_a_name_are_enough() {
    for (variable, name, api) in [
        ("ANTHROPIC_API_KEY", "claude-haiku-4-5", Api::Anthropic),
        ("OPENAI_API_KEY", "gpt-4o", Api::OpenaiResponses),
    ] {
        let fixture = Fixture::new().variable(variable).set(&format!("agent.model={name}"));
        let model = fixture.settings().models.remove(name).unwrap();
        assert_eq!((model.api, model.api_key_env.as_deref()), (api, Some(variable)));
        assert!(model.price.is_some() && model.context_window.is_some());
        assert!(!fixture.json().to_string().contains("planted"));
        donegate_model::Client::new(&model, &fixture.sources.env).unwrap();
    }
}

#[test]
fn a_slip_in_a_local_models_name_does_not_reach_a_vendor() {
    let fixture = Fixture::new().variable("OPENAI_API_KEY").file(USER_FILE, LOCAL_MODEL);
    assert!(fixture.set("agent.model=locl").error().message.contains("Did you mean `local`?"));
}

#[test]
fn a_new_model_is_no_slip_for_its_sibling_at_the_same_vendor() {
    let fixture = Fixture::new().variable("ANTHROPIC_API_KEY");
    let fixture = fixture.file(USER_FILE, "[models.claude-sonnet-9-8]\nreasoning_effort = 'low'");
    let models = fixture.set("agent.model=claude-sonnet-9-9").settings().models;
    assert_eq!(models["claude-sonnet-9-9"].api, Api::Anthropic);
}

#[test]
fn recorded_settings_take_flags_but_keep_their_repository() {
    let settings = Fixture::new().task("goal = 'a'\nsandbox.memory = '1500 MB'").settings();
    assert_eq!(settings.sandbox.memory.0, 1_500_000_000);
    let amended = |text| amend(&settings, &[Flag::parse(text).unwrap()], &Env::new());
    let mut expected = settings.clone();
    expected.budget.steps = 7;
    assert_eq!(amended("budget.steps=7").unwrap(), expected);
    assert_eq!(amended("repo=/").unwrap_err().key.as_deref(), Some("repo"));
}

#[test]
fn the_examples_of_the_manual_load() {
    for page in ["settings", "policy", "models", "mcp"] {
        let path = format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
        let text = fs::read_to_string(path).unwrap();
        let examples = Vec::from_iter(text.split("```toml\n").skip(1));
        assert!(!examples.is_empty(), "{page}");
        for rest in examples {
            let (example, _) = rest.split_once("```").unwrap();
            Fixture::new().variable("ANTHROPIC_API_KEY").task(example).settings();
        }
    }
}
