use Decision::{Allow, Ask, Deny};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::settings::Decision;

fn try_policy(settings: Value) -> Result<CommandPolicy, RuleError> {
    CommandPolicy::new(&serde_json::from_value(settings).unwrap())
}

fn rules(decision: &str, commands: &[&str]) -> Value {
    commands.iter().map(|command| json!({"command": command, "decision": decision})).collect()
}

fn denying(commands: &[&str]) -> CommandPolicy {
    try_policy(json!({"rules": rules("deny", commands)})).unwrap()
}

fn allowing_only(commands: &[&str]) -> CommandPolicy {
    try_policy(json!({"default_command": "deny", "rules": rules("allow", commands)})).unwrap()
}

#[track_caller]
fn assert_all(policy: &CommandPolicy, decision: Decision, scripts: &[&str]) {
    let others = scripts.iter().filter(|script| policy.judge(script).decision != decision);
    assert_eq!(Vec::from_iter(others), [&""; 0], "these are not {decision:?}");
}

#[test]
fn a_denied_command_is_found_wherever_it_stands() {
    let scripts = [
        "true && git push",
        "echo | git push",
        "sh -c 'git push'",
        "bash -euo pipefail -lc \"cd x; git push $remote\"",
        "env -i X=1 git push",
        "git -C . push",
        "git --no-pager -c a=b push origin",
        "/usr/bin/git push",
        "g\"i\"t pu\\sh",
        "$'\\x67it' push",
        "git \\\n  push",
        "git >log push",
        "echo $(git push)",
        "echo \"`git push`\"",
        "cat <(git push)",
        "x=$(git push)",
        "echo ${x:-`git push`}",
        "cat <<EOF\n`git push`\nEOF",
        "sh <<'EOF'\ngit push\nEOF",
        "echo git push | sh",
        "bash <<< 'git push'",
        "f() { git push; }; f",
        "for r in a b; do git push $r; done",
        "case a in a) git push;; esac",
        "eval 'git push'",
        "trap 'git push' EXIT",
        "timeout -s KILL 5 nice -n 1 git push",
        "sudo -u me git push",
        "echo a | xargs -n 1 git push",
        "find . -exec git push \\;",
        "git push; if (",
        "git push\n\\ (ls",
        "git push\n${ls数",
        "echo 数据\ngit push",
    ];
    assert_all(&denying(&["git push"]), Deny, &scripts);
}

#[test]
fn a_denied_command_as_mere_text_is_allowed() {
    let scripts = [
        "echo git push",
        "git commit -m 'git push'",
        "git stash push",
        "git pushy",
        "grep -r 'git push' . # git push",
        "echo '$(git push)'",
        "cat >notes <<'EOF'\n$(git push)\ngit push\nEOF",
        "command -v git",
    ];
    assert_all(&denying(&["git push"]), Allow, &scripts);
}

#[test]
fn a_denied_option_is_found_in_any_order_or_grouping() {
    let policy = denying(&["rm -rf", "git push --force"]);
    assert_all(&policy, Deny, &["rm -fr a", "rm -r -f a", "rm a -vrf", "git push origin --force"]);
    assert_all(&policy, Allow, &["rm -r a", "git push origin"]);
}

#[test]
fn an_allow_list_lets_everyday_forms_through() {
    let scripts = [
        "RUST_LOG=debug cargo test 2>&1 | tail",
        "cargo test -- \"$name\" >log; tail -n 5 log",
        "timeout 60 env A=1 cargo test",
        "sh -c 'cargo test | tail'",
        "export RUST_LOG=debug && /usr/bin/tail *.log",
        "(cargo test) || tail '数据 1.txt' # see why",
    ];
    assert_all(&allowing_only(&["cargo test", "tail"]), Allow, &scripts);
}

#[test]
fn an_allow_list_refuses_what_it_cannot_see_through() {
    let scripts = [
        "cargo build",
        "cargo test; rm a",
        "PATH=. cargo test",
        "LD_PRELOAD=./a.so cargo test",
        "env PATH=. cargo test",
        "export PATH=.; cargo test",
        "PATH=.; cargo test",
        "for PATH in .; do cargo test; done",
        "./cargo test",
        "cargo +nightly test",
        "NODE_OPTIONS=--require=./a.js cargo test",
        "GIT_SSH_COMMAND=./a cargo test",
        "./timeout 5 cargo test",
        "$program test",
        "cargo $verb",
        "cargo test 'unclosed",
        "tail $(rm a)",
        "tail ${x:-`rm a`}",
        "tail <<EOF\n`rm a`\nEOF",
        "tail $((x))",
        "tail a | sh",
        "sh script.sh",
        "sh -c \"tail $x\"",
        "cargo test\rx",
    ];
    assert_all(&allowing_only(&["cargo test", "tail"]), Deny, &scripts);
}

#[test]
fn the_strictest_match_wins_and_gives_its_reason() {
    let policy = try_policy(json!({"rules": [
        {"command": "git push origin", "decision": "allow"},
        {"command": "git", "decision": "ask"},
        {"command": "git push", "decision": "deny", "reason": "It is delivered for you."},
    ]}));
    let policy = policy.unwrap();
    assert_eq!(policy.judge("ls; git status").decision, Ask);
    let reason = "`git push origin` is denied by the rule `git push`. It is delivered for you.";
    assert_eq!(
        policy.judge("git status; git push origin"),
        Ruling { decision: Deny, reason: reason.into() }
    );
}

#[test]
fn a_refusal_lists_what_is_allowed_and_spells_out_escapes() {
    let reason = allowing_only(&["make", "ls"]).judge("echo '\x1b[2J'").reason;
    let expected =
        "`echo \\u{1b}[2J` is denied, since no rule allows it. Use only these: `make`, `ls`.";
    assert_eq!(reason, expected);
}

#[test]
fn the_strict_preset_runs_only_listed_programs_and_no_shell() {
    let allowed = rules("allow", &["cargo test", "sh", "env"]);
    let policy = try_policy(json!({"strict": true, "rules": allowed})).unwrap();
    let judge =
        |words: &[&str]| policy.judge_argv(&Vec::from_iter(words.iter().map(|w| w.to_string())));
    assert_eq!(judge(&["cargo", "test", "; rm $(a)"]).decision, Allow);
    assert_eq!(policy.judge("cargo test").decision, Deny);
    let denied: [&[&str]; 6] = [
        &[],
        &["ls"],
        &["cargo test"],
        &["sh", "-c", "cargo test"],
        &["env", "ls"],
        &["timeout", "5", "cargo", "test"],
    ];
    denied.iter().for_each(|words| assert_eq!(judge(words).decision, Deny, "{words:?}"));
}

#[test]
fn a_rule_is_checked_against_its_own_examples() {
    let fault = |rule: Value| try_policy(json!({"rules": [rule]})).err().map(|error| error.fault);
    let push = |key: &str, example: &str| {
        fault(json!({"command": "git push", "decision": "deny", key: [example]}))
    };
    assert_eq!(push("matches", "git -C . push"), None);
    assert_eq!(push("matches", "git pull"), Some(RuleFault::Misses("git pull".into())));
    assert_eq!(push("not_matches", "git push"), Some(RuleFault::Catches("git push".into())));
    for command in ["", "git *", "a | b", "A=1 b", "'open"] {
        assert_eq!(
            fault(json!({"command": command, "decision": "deny"})),
            Some(RuleFault::NotPlain)
        );
    }
}

#[test]
fn a_script_past_the_limits_is_refused_whole() {
    let deep = format!("{}ls{}", "$(".repeat(5000), ")".repeat(5000));
    let scripts = [deep, "eval ".repeat(5000), "env ".repeat(5000), "a".repeat(200_000)];
    for script in scripts {
        assert!(denying(&["touch"]).judge(&script).reason.contains("too large to judge"));
    }
}

/// Ways to run the script at `@`, or at `%` as one quoted word.
const WRAPPINGS: &[&str] = &[
    "ls && @",
    "@ || ls",
    "ls | @",
    "@; ls",
    "ls\n@",
    "( @ )",
    "{ @; }",
    "ls $( @ )",
    "ls \"$( @ )\"",
    "if ls; then @; fi",
    "while ls; do @; done",
    "sh -c %",
    "env A=1 bash -ec %",
    "eval %",
    "timeout 5 sh -c % 2>&1",
];

fn wrapped(command: &str, wrappings: &[&str]) -> String {
    wrappings.iter().fold(command.to_owned(), |script, wrapping| match wrapping.contains('@') {
        true => wrapping.replace('@', &script),
        false => wrapping.replace('%', &shlex::try_quote(&script).unwrap()),
    })
}

const PIECES: &[&str] = &[
    "ls", "sh", "-c", "env", "-S", "xargs", "-I", "eval", " ", " ", "\n", "\\", "'", "\"", "`",
    "$", "$(", "${", "$'", "(", ")", "}", "<<", "<<<", "E", ">", "|", "&", ";", "=", "#", "数",
    "\r", "\0",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn wrapping_a_command_never_changes_its_decision(
        wrappings in prop::collection::vec(prop::sample::select(WRAPPINGS), 0..5),
    ) {
        let (pushing, listing) = (wrapped("git push", &wrappings), wrapped("ls push", &wrappings));
        for policy in [denying(&["git push"]), allowing_only(&["ls"])] {
            prop_assert_eq!(policy.judge(&pushing).decision, Deny, "{}", pushing);
            prop_assert_eq!(policy.judge(&listing).reason, "", "{}", listing);
        }
    }

    #[test]
    fn no_text_after_a_denied_command_hides_it_or_causes_a_panic(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..12),
    ) {
        let script = format!("git push\n{}", pieces.concat());
        prop_assert_eq!(denying(&["git push"]).judge(&script).decision, Deny, "{:?}", script);
        prop_assert_eq!(allowing_only(&["ls"]).judge(&script).decision, Deny, "{:?}", script);
    }
}
