//! What became of a run's change on its way into a source that may have moved.

use serde::{Deserialize, Serialize};

use super::Acceptance;
use crate::digest::Digest;
use crate::text::one_line;
use crate::verdict::{Baseline, Failure, Finding, FindingKind, Verdict, Verification};

/// The change was written to a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Application {
    pub to: String,
    /// The run's own tree, before any merge.
    pub tree: Digest,
    pub by: String,
}

/// The verdict on the change as it is merged onto newer files. The run's own verdict stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeVerdict {
    /// The base that holds those files.
    pub onto: Digest,
    pub tree: Digest,
    pub verification: Box<Verification>,
}

impl MergeVerdict {
    /// Why the merged tree may not land, one reason a line. `None` if it may.
    pub fn objections(&self, accepted: Option<&Acceptance>) -> Option<Vec<String>> {
        let verification = &*self.verification;
        if verification.verdict == Verdict::Pass
            || accepted.is_some_and(|it| it.covers(verification))
        {
            return None;
        }
        let is_new = |found: &&Finding| !accepted.is_some_and(|it| it.has(found));
        Some(verification.findings.iter().filter(is_new).map(|it| it.headline().into()).collect())
    }

    /// Whether tests fail, and each is none of the change's business: it fails in the same way
    /// `before` the merge, and the run's `own` verdict did not count it as fixed.
    pub fn fails_only_as(&self, before: &Baseline, own: &Verification) -> bool {
        let Verification { failures, findings, .. } = &*self.verification;
        let is_unrelated = |failure: &Failure| {
            let is_same = |old: &Failure| old.id == failure.id && words(old).eq(words(failure));
            // A failure's id is cut shorter than one in `fixed`.
            let is_own = |id: &String| one_line(id, 150) == one_line(&failure.id, 150);
            before.targets.first.iter().any(is_same) && !own.fixed.first.iter().any(is_own)
        };
        !failures.is_empty()
            && failures.total == failures.first.len()
            && own.fixed.total == own.fixed.first.len()
            // A file that does not load can keep every other test from running.
            && findings.iter().all(|it| it.kind != FindingKind::LoadFailed)
            && failures.first.iter().all(is_unrelated)
    }
}

/// Without addresses, which differ from run to run.
fn words(failure: &Failure) -> impl Iterator<Item = &str> {
    failure.message.split_whitespace().filter(|word| !word.contains("0x"))
}

impl Acceptance {
    /// Whether the verdict asks for review, and of nothing that was not accepted.
    pub fn covers(&self, verification: &Verification) -> bool {
        verification.verdict == Verdict::Review
            && verification.findings.iter().all(|found| self.has(found))
    }

    fn has(&self, found: &Finding) -> bool {
        let is_same = |item: &Finding| {
            (item.kind, item.level) == (found.kind, found.level) && gist(item) == gist(found)
        };
        self.items.iter().any(is_same)
    }
}

/// An item's lines, without what an edit nearby would alter: line numbers, and a diff's context.
fn gist(item: &Finding) -> Vec<String> {
    let without_numbers = |line: &str| -> String {
        line.split(':').filter(|part| part.parse::<u32>().is_err()).collect()
    };
    let lines = item.message.lines();
    let is_diff = lines.clone().any(|line| line.starts_with(['+', '-']));
    lines
        .filter(|line| !(is_diff && line.starts_with(' ')))
        .map(|line| if line.starts_with(['+', '-']) { line.into() } else { without_numbers(line) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::FindingKind::TestChanged;
    use crate::verdict::Shortlist;

    #[test]
    fn a_failure_is_unrelated_only_if_the_change_makes_no_difference_and_never_fixed_it() {
        let failures = |all: &[(&str, &str)]| {
            let all = all.iter().map(|&(id, message)| Failure {
                id: id.into(),
                message: message.into(),
                location: None,
            });
            Shortlist::<Failure>::new(all, Failure::LISTED)
        };
        let targets = failures(&[("draft", "81 at 0x1f"), ("own", "no")]);
        let before = Baseline { targets, ..Baseline::default() };
        let own = Verification { fixed: Shortlist::new(["own"], 1), ..Verification::default() };
        for (failed, is_unrelated) in [
            (&[("draft", "81 at 0x2e")][..], true),
            (&[("draft", "90 at 0x1f")][..], false),
            (&[("draft", "81 at 0x1f"), ("new", "no")][..], false),
            (&[("own", "no")][..], false),
            (&[][..], false),
        ] {
            let verification =
                Verification { failures: failures(failed), ..Verification::default() }.into();
            let verdict = MergeVerdict { onto: Digest::of(""), tree: Digest::of(""), verification };
            assert_eq!(verdict.fails_only_as(&before, &own), is_unrelated, "{failed:?}");
        }
    }

    #[test]
    fn an_item_stays_accepted_when_only_its_surroundings_have_moved() {
        let item = |message: &str| Finding::item(TestChanged, message);
        let items =
            vec![item("t changed\n  a\n- x[:1:2]\n+ x[:2:2]"), item("Silenced\nf.py:3: no")];
        let accepted = Acceptance { by: "a".into(), tree: String::new(), items };
        for (found, is_accepted) in [
            (item("t changed\n  b\n- x[:1:2]\n+ x[:2:2]"), true),
            (item("Silenced\nf.py:14: no"), true),
            (item("t changed\n  a\n- x[:1:2]\n+ x[:3:2]"), false),
            (item("Silenced\ng.py:3: no"), false),
            (Finding::new(TestChanged, "Silenced\nf.py:3: no"), false),
        ] {
            assert_eq!(accepted.has(&found), is_accepted, "{}", found.message);
        }
    }
}
