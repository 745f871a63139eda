use super::*;

fn trust(fixture: &Fixture) {
    Review::of(&fixture.sources).unwrap().trust(&fixture.sources.home).unwrap();
}

#[test]
fn an_untrusted_file_may_choose_the_work_and_tighten_limits() {
    let file = "goal = 'a'\nagent.model = 'local'\nverify.command = 'b'\nbudget.time = '1m'\n\
        sandbox.memory = '1 GiB'\n[policy]\nwritable = ['src']\nread_only = ['tests']\n\
        default_command = 'ask'\nrules = [{command = 'rm', decision = 'deny'}]\ntools.a = 'deny'";
    let fixture = Fixture::new().file(USER_FILE, LOCAL_MODEL).repo_file(file);
    let read_only = fixture.settings().policy.read_only;
    assert!(read_only.contains(&"tests".into()) && read_only.contains(&"donegate.toml".into()));
}

#[test]
fn all_else_needs_trust() {
    let user = format!(
        "[policy]\nwritable = ['src']\nstrict = true\ndefault_command = 'ask'\n{LOCAL_MODEL}"
    );
    for line in [
        "models.local.base_url = 'http://127.0.0.1:2'",
        "models.local.headers_env.A = 'OPENAI_API_KEY'",
        "models.new = {}",
        "agent.model = 'gpt-x'",
        "mcp.db.command = 'sh'",
        "sandbox.pass_env = ['OPENAI_API_KEY']",
        "sandbox.env.A = 'b'",
        "sandbox.read_only = ['/']",
        "sandbox.memory = '1 TiB'",
        "budget.attempts = 4",
        "budget.time = '3h'",
        "budget.tokens = 2_000_001",
        "budget.cost_usd = 6",
        "policy.writable = ['**']",
        "policy.writable = ['src*']",
        "policy.strict = false",
        "policy.default_command = 'allow'",
        "policy.rules = [{command = 'sh', decision = 'allow'}]",
        "policy.tools.a = 'allow'",
    ] {
        let fixture =
            Fixture::new().variable("OPENAI_API_KEY").file(USER_FILE, &user).repo_file(line);
        let error = fixture.error();
        assert_eq!(error.kind, ErrorKind::Untrusted, "{line}: {error}");
        assert!(error.to_string().contains("donegate.toml:1: "));
        assert!(error.message.contains("donegate trust"));
        assert!(!Review::of(&fixture.sources).unwrap().grants.is_empty(), "{line}");
        trust(&fixture);
        fixture.settings();
    }
}

#[test]
fn trust_is_for_one_content_in_one_place() {
    let (first, second) = ("budget.attempts = 5", "budget.attempts = 6");
    let fixture = Fixture::new().repo_file(first).file("other/donegate.toml", first);
    trust(&fixture);
    let fixture = fixture.repo_file(second);
    assert_eq!(fixture.error().kind, ErrorKind::Untrusted);
    let mut fixture = fixture.repo_file(first);
    assert_eq!(fixture.settings().budget.attempts, 5);

    fixture.sources.repo = Some("../other".into());
    assert_eq!(fixture.error().kind, ErrorKind::Untrusted);
    fixture.sources.repo = None;
    revoke_trust(&fixture.sources).unwrap();
    assert_eq!(fixture.error().kind, ErrorKind::Untrusted);
}

#[test]
fn what_was_reviewed_is_what_is_trusted() {
    let fixture = Fixture::new().repo_file("budget.attempts = 5");
    let review = Review::of(&fixture.sources).unwrap();
    let fixture = fixture.repo_file("mcp.db.command = 'sh'");
    review.trust(&fixture.sources.home).unwrap();
    assert_eq!(fixture.error().kind, ErrorKind::Untrusted);
}

#[test]
fn a_repositorys_file_never_chooses_another_folder() {
    assert_eq!(Fixture::new().repo_file("repo = '..'").error().key.as_deref(), Some("repo"));
    let fixture = Fixture::new().repo_file("repo = '.'");
    assert_eq!(fixture.settings().repo, fixture.path("repo"));
}

#[test]
fn naming_the_file_as_the_task_trusts_it_once() {
    let mut fixture = Fixture::new().repo_file("budget.attempts = 5");
    fixture.sources.task = Some(REPO_FILE.into());
    assert_eq!(fixture.settings().budget.attempts, 5);
    fixture.sources.task = None;
    assert_eq!(fixture.error().kind, ErrorKind::Untrusted);
}
