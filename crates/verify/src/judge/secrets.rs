//! Credentials that have a recognisable form. Guessing by entropy would refuse hashes and test data.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

const KINDS: &[(&str, &str)] = &[
    (
        "a private key",
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])+[A-Za-z0-9+/]{32,}",
    ),
    ("an AWS access key", r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("a GitHub token", r"\b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,})"),
    ("a GitLab token", r"\bglpat-[\w-]{20,}"),
    ("a model API key", r"\bsk-(?:(?:ant|proj|svcacct|or)-[\w-]{32,}|[A-Za-z0-9]{40,})"),
    ("a Slack token", r"\bxox[abprs]-\d{8,}-[\w-]{16,}"),
    ("a Stripe key", r"\b[sr]k_live_[A-Za-z0-9]{20,}"),
    ("a Google API key", r"\bAIza[\w-]{35}"),
    ("a package registry token", r"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}|hf_[A-Za-z]{34})\b"),
];

/// One capture group for each of `KINDS`, in order.
static ANY: LazyLock<Regex> = LazyLock::new(|| {
    let groups: Vec<String> = KINDS.iter().map(|(_, pattern)| format!("({pattern})")).collect();
    RegexBuilder::new(&groups.join("|")).unicode(false).build().expect("a valid pattern")
});

pub(super) struct Secret {
    pub(super) kind: &'static str,
    pub(super) line: usize,
    pub(super) text: Vec<u8>,
}

pub(super) fn scan(content: &[u8]) -> Vec<Secret> {
    let (mut line, mut counted) = (1, 0);
    let secret = |found: regex::bytes::Captures| {
        let (index, found) =
            found.iter().skip(1).enumerate().find_map(|(at, it)| Some((at, it?)))?;
        line += content[counted..found.start()].find_iter("\n").count();
        counted = found.start();
        let text = found.as_bytes();
        (!is_placeholder(text)).then(|| Secret { kind: KINDS[index].0, line, text: text.into() })
    };
    ANY.captures_iter(content).filter_map(secret).collect()
}

fn is_placeholder(text: &[u8]) -> bool {
    let end: BTreeSet<&u8> = text.iter().rev().take(16).collect();
    let lower = text.to_ascii_lowercase();
    end.len() < 5
        || ["example", "placeholder", "dummy", "xxxxxx"].iter().any(|it| lower.contains_str(it))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(donegate_testkit::damage::seeded())]

    #[test]
    fn a_secret_after_any_damage_is_found_on_its_line(damage in donegate_testkit::damage::damage()) {
        // In halves, or this file would hold one.
        let line = format!("key = \"{}{}\"\n", "AKIA", "0123456789ABCDEF");
        let before = damage.of(format!("é\n{line}{line}"));
        let found = scan(&[&before, &b"\n"[..], line.as_bytes()].concat());
        proptest::prop_assert_eq!(found.last().map(|it| it.line), Some(before.find_iter("\n").count() + 2));
    }
}
