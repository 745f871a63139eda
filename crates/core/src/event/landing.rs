//! What became of a run's change on its way into a source that may have moved.

use serde::{Deserialize, Serialize};

use super::Acceptance;
use crate::digest::Digest;
use crate::verdict::{Finding, Verdict, Verification};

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
}

impl Acceptance {
    /// Whether the verdict asks for review, and of nothing that was not accepted.
    pub(crate) fn covers(&self, verification: &Verification) -> bool {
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
