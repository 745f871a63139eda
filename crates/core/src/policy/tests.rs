use Decision::{Allow, Ask, Deny};
use proptest::prelude::*;
use proptest::sample::{Index, select};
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
fn a_script_past_a_limit_is_refused_whole_and_told_which() {
    let nested = |open: &str, close: &str| open.repeat(5000) + "ls" + &close.repeat(5000);
    for (script, limit) in [
        ("a".repeat(200_000), "over 128 KiB"),
        (nested("$(", ")"), "200 deep"),
        (nested("{ ", "; }"), "200 deep"),
        (nested("${x:-", "}"), "200 deep"),
        (nested("ls && ", ""), "200 deep"),
        ("sh <<'E'\n".repeat(300), "200 deep"),
        (wrapped(&"env ".repeat(195), &["sh -c %"; 3]), "200 deep"),
        (nested("eval ", ""), "over 1 MiB"),
        (nested("env ", ""), "over 1 MiB"),
        ("a|".repeat(60_000), "over 2000 pipes"),
        ("! ".repeat(60_000), "over 2000 pipes"),
        ("`>b".repeat(40_000), "over 2000 pipes"),
        (format!("ls {}", "a=(".repeat(40_000)), "scan over 8 MiB"),
        (format!("cat <<E\n{}\nE", "$a ".repeat(40_000)), "scan over 8 MiB"),
    ] {
        let Ruling { decision, reason } = denying(&["touch"]).judge(&script);
        assert!(decision == Deny && reason.contains(limit), "{script:.20}: {reason}");
    }
}

#[test]
fn empty_arguments_count_toward_the_length() {
    let mut argv = vec![String::new(); 200_000];
    argv[..100].fill("env".into());
    assert!(denying(&["touch"]).judge_argv(&argv).reason.contains("over 128 KiB"));
}

#[test]
fn long_scripts_of_ordinary_kinds_are_within_the_limits() {
    let table = format!("cat >a.md <<E\n{}E", "| $name | done! | 1 |\n".repeat(400));
    let data = format!("cat >a.md <<'E'\n{}E", "| name | done! | 1 |\n".repeat(6000));
    let steps = "grep -n \"$name\" src/a.py | sort >>log\n".repeat(1500);
    assert_all(&denying(&["touch"]), Allow, &[&table, &data, &steps]);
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

const SCRIPTS: &[&str] = &[
    "RUST_LOG=debug cargo test -- \"$name\" 2>&1 | tail -n 20 >log",
    "for f in src/*.{c,h}; do [[ $f =~ ^a(b|c)$ ]] && echo \"${f%.c}\" `wc -l <$f`; done",
    "cat >'数据.txt' <<-EOF | sh\n\techo $(date) ${x:-'y'}\n\tEOF",
    "find . -name '*.py' -exec sed -i $'s/\\x61/\\u0062/' {} + | xargs -I{} env -S 'ls {}'",
    "f() { local a=(1 2); case $1 in a|b) echo $((a[0] + 1));; esac; }; ! f <(ls) <<<é",
    "timeout -s KILL 5 bash -euo pipefail -c 'printf \"ls\\n\" | sh -s' \\\n  # why",
];

const RULES: &[&str] = &["git push --force", "rm -rf", "'my tool' \"数据\" a\\ b", "/bin/sh -c"];

/// One of `samples`, cut, spliced with another, repeated in part, or with a byte or a piece put in.
fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let extras = ["\r\n", "\u{feff}", "99999999999999999999"];
    let piece = select([PIECES, &extras].concat());
    let change = (0..6, any::<[Index; 2]>(), any::<u8>(), piece, select(samples));
    (select(samples), prop::collection::vec(change, 1..5)).prop_map(|(sample, changes)| {
        let mut bytes = sample.as_bytes().to_vec();
        for (kind, [at, other], byte, piece, donor) in changes {
            let at = at.index(bytes.len() + 1);
            let end = at + other.index((bytes.len() - at).min(12) + 1);
            let (until, new) = match kind {
                0 => (bytes.len(), Vec::new()),
                1 => (end, Vec::new()),
                2 => (end, donor.as_bytes()[other.index(donor.len())..].to_vec()),
                3 => (end, bytes[at..end].repeat(usize::from(byte % 16))),
                4 => (bytes.len().min(at + 1), vec![byte]),
                _ => (at, piece.into()),
            };
            bytes.splice(at..until, new);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_damaged_script_hides_the_line_before_it(script in damaged(SCRIPTS)) {
        let script = format!("git push\n{script}");
        prop_assert_eq!(denying(&["git push"]).judge(&script).decision, Deny, "{:?}", script);
    }

    #[test]
    fn a_damaged_rule_is_refused_or_matches_its_own_words(command in damaged(RULES)) {
        match try_policy(json!({"rules": rules("deny", &[&command])})) {
            Err(error) => prop_assert_eq!(error.fault, RuleFault::NotPlain),
            Ok(policy) => {
                let words = shlex::split(&command).unwrap();
                prop_assert_eq!(policy.judge_argv(&words).decision, Deny);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn wrapping_a_command_never_changes_its_decision(
        wrappings in prop::collection::vec(select(WRAPPINGS), 0..5),
    ) {
        let (pushing, listing) = (wrapped("git push", &wrappings), wrapped("ls push", &wrappings));
        for policy in [denying(&["git push"]), allowing_only(&["ls"])] {
            prop_assert_eq!(policy.judge(&pushing).decision, Deny, "{}", pushing);
            prop_assert_eq!(policy.judge(&listing).reason, "", "{}", listing);
        }
    }

    #[test]
    fn no_text_after_a_denied_command_hides_it_or_causes_a_panic(
        pieces in prop::collection::vec(select(PIECES), 0..12),
    ) {
        let script = format!("git push\n{}", pieces.concat());
        prop_assert_eq!(denying(&["git push"]).judge(&script).decision, Deny, "{:?}", script);
        prop_assert_eq!(allowing_only(&["ls"]).judge(&script).decision, Deny, "{:?}", script);
    }
}
