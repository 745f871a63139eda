use super::*;

#[test]
fn a_mistake_is_named_with_its_file_line_key_and_fix() {
    let cases = [
        ("[budget]\natempts = 1", "`budget.atempts` is not a setting. Did you mean `attempts`?"),
        ("[budget]\nAttempts = 1", "Did you mean `attempts`?"),
        ("[policy]\nread-only = []", "Did you mean `read_only`?"),
        ("[budget]\ngoal = 'a'", "Put it at the top of the file, before any table"),
        ("\nattempts = 1", "under [budget]"),
        ("[budget]\nattempts = '3'", "`budget.attempts` must be a whole number, without quotes"),
        ("[budget]\nattempts = 0", "`budget.attempts` must be above zero"),
        ("[budget]\nsteps = 5000000000", "must be at most 4294967295"),
        ("[budget]\ncost_usd = nan", "is not a finite number"),
        ("[budget]\ntime = 30", "must be a time with its unit"),
        ("[budget]\ntime = '500 years'", "must be a year at most"),
        ("[sandbox]\nmemory = '512'", "must be a size with its unit"),
        ("[models.m]\napi = 'Anthropic'", "Did you mean `anthropic`?"),
        ("[models.m]\ncontext_window = 0", "must be above zero"),
        (
            "[models.m]\nprice = {input = -1, output = 1}",
            "`models.m.price.input` must be at least 0",
        ),
        ("[models.m]\nprice = {input = 1}", "missing field `output`"),
        ("[models.m]\napi_key_env = 'sk-planted'", "takes only names of variables"),
        ("[agent]\nmodel = 'none'", "names the unknown model `none`"),
        ("[policy]\nhidden = 'secrets'", "must be a list"),
        ("[policy]\nhidden = ['../a']", "leads outside the repository"),
        ("[policy]\nhidden = ['secrets\\a']", "Separate folders with `/`"),
        ("[policy]\nhidden = ['a[']", "is not a glob"),
        (
            "policy.rules = [\n{command = 'git *', decision = 'deny'}]",
            "`policy.rules[0]` is not valid",
        ),
        ("\n[mcp.db]", "needs either a `command` or a `url`"),
        ("\n[mcp.a__b]\ncommand = 'a'", "cannot start the name of a tool"),
        ("\n[mcp.db]\nurl = 'a'\npass_env = ['A']", "Use `headers` or `headers_env`"),
        ("[mcp.db]\nheaders_env = {A = 'Bearer planted'}", "takes only names of variables"),
        ("\ngoal = “planted”", "Replace the curly quotes"),
        ("\n```toml", "Remove the lines of backticks"),
        ("goal = 'a'\ngoal = 'b'", "Write each setting once"),
        ("\nrepo = 'absent'", "Name the project's folder"),
        ("\n\"\\u001b[2J\" = 1", "is not a setting"),
    ];
    for (content, words) in cases {
        let message = Fixture::new().task(content).error().to_string();
        assert!(message.contains("task.toml:2: ") && message.contains(words), "{message}");
        assert!(!message.contains("planted") && !message.contains('\x1b'), "{message}");
    }
}

#[test]
fn a_later_layer_does_not_hide_an_earlier_ones_mistake() {
    let fixture = Fixture::new().file(USER_FILE, "budget.steps = -1").set("budget.steps=5");
    assert_eq!(fixture.error().place, Place::File { path: fixture.path(USER_FILE), line: Some(1) });
    assert_eq!(Fixture::new().set("budget.step=5").error().place, Place::Flag("--set".into()));
}

#[test]
fn what_is_too_large_or_no_text_is_refused() {
    let message = |content: &[u8]| Fixture::new().task(content).error().to_string();
    assert!(message(&vec![b'#'; 2 << 20]).contains("limit of 1 MiB"));
    assert!(message(format!("goal = '{}'", "a".repeat(70_000)).as_bytes()).contains("64 KiB"));
    assert!(message(b"\n# caf\xe9").contains("task.toml:2: is not UTF-8"));
    let mut endless = Fixture::new();
    endless.sources.task = Some("/dev/zero".into());
    assert_eq!(endless.error().kind, ErrorKind::Unreadable);
}

#[test]
fn the_shape_of_a_file_a_flag_and_a_request_is_bounded() {
    let schema = |dots| format!("actions.a.arguments.{}a = 1", "a.".repeat(dots));
    let both =
        format!("a = {}1{}", format!("{{{}a = ", "a.".repeat(60)).repeat(60), "}".repeat(60));
    for (content, words) in [
        (format!("\ngoal = {}", "[".repeat(100_000)), "task.toml:2: the settings nest past"),
        (schema(100_000), "limit of 64 levels"),
        (format!("[{0}a]\n{0}a = 1", "a.".repeat(40)), "limit of 64 levels"),
        (both, "limit of 64 levels"),
        (format!("criteria = [{}]", "'',".repeat(20_000)), "limit of 20000 values"),
        (format!("{} = 1", "a".repeat(1025)), "limit of 1024 bytes"),
    ] {
        let message = Fixture::new().task(content.as_bytes()).error().to_string();
        assert!(message.contains(words), "{message}");
    }
    let flag = Fixture::new().set(&schema(70).replace(' ', "")).error();
    assert!(flag.message.contains("limit of 64 levels"), "{flag}");
    let mut request = Fixture::new();
    request.sources.sent = Some([("a".repeat(1025), 1.into())].into_iter().collect());
    assert!(request.error().message.contains("limit of 1024 bytes"));
}

#[test]
fn dots_and_brackets_in_text_or_side_by_side_are_no_nesting() {
    let wide =
        format!("goal = '{0}' # {0}\na = [{1}]\n", "[.".repeat(99), "{b.c = 1.5},".repeat(99));
    let long = wide + &"[d.e]\nf.g = 1\n".repeat(99);
    assert_eq!(crate::settings::shape::too_deep_at(&long), None);
}

#[test]
fn a_repositorys_file_in_another_letter_case_is_not_passed_over() {
    assert!(
        Fixture::new().file("repo/Donegate.TOML", "").error().message.contains("in lower case")
    );
}

#[test]
fn a_cost_budget_needs_a_price() {
    let fixture = Fixture::new().file(USER_FILE, LOCAL_MODEL).set("agent.model=local");
    assert_eq!(fixture.settings().models["local"].price, None);
    let fixture = fixture.set("budget.cost_usd=1");
    assert_eq!(fixture.error().key.as_deref(), Some("budget.cost_usd"));
    let fixture = fixture.set("models.local.price={input = 0, output = 0}");
    assert_eq!(fixture.settings().budget.cost_usd, Some(1.0));
}

#[test]
fn all_that_a_run_lacks_is_named_at_once() {
    let fixture = Fixture::new().file("repo/go.mod", "");
    let message = ready_to_run(&fixture.settings()).unwrap_err().message;
    for words in ["no goal", "--model NAME", "--verify 'go test ./...'"] {
        assert!(message.contains(words), "{message}");
    }
    ready_to_run(&fixture.task("goal = 'a'\nagent.command = 'b'\nverify.command = 'c'").settings())
        .unwrap();
}
