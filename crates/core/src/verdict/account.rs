//! A verdict as a reviewer reads it: in a terminal, or as Markdown.

use std::collections::BTreeSet;

use super::strength::first_of;
use super::{Level, LineCounts, Verdict, Verification};
use crate::text::{inert, one_line};

impl Verification {
    /// The evidence as lines for a terminal.
    pub fn account(&self) -> Vec<String> {
        let mut lines = self.overview();
        for (title, items) in self.sections(10) {
            lines.push(format!("{title}:"));
            let item_lines = items.iter().flat_map(|item| item.lines());
            lines.extend(item_lines.map(|line| format!("  {}", inert(line))));
        }
        lines
    }

    /// The evidence for an export or a merge request. All that came from the repository or the
    /// agent is in code blocks, where it cannot become a link, a mention or a command.
    pub fn markdown(&self) -> String {
        let title = match self.verdict {
            Verdict::Pass => "Verified",
            Verdict::Review => "Needs review",
            Verdict::Fail => "Not verified",
            Verdict::CouldNotRun => "Could not be verified",
        };
        let mut page = format!("## {title}\n\n");
        page.extend(self.overview().iter().map(|line| format!("- {line}\n")));
        for (title, items) in self.sections(50) {
            page += &format!("\n### {title}\n\n{}", code_block(&items.join("\n")));
        }
        page
    }

    /// Holds no text from the repository or the agent, so it needs no escaping.
    fn overview(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.proof.iter().map(ToString::to_string).collect();
        if !self.runners.is_empty() {
            lines.push(format!("Tests ({}): {}.", self.runners.join(", "), self.tests));
        } else if let Some(code) = self.exit_code {
            lines.push(format!("The test command exited with {code}."));
        }
        let hidden = self.hidden_tests_passed.map(|ok| if ok { "passed" } else { "failed" });
        lines.extend(hidden.map(|outcome| format!("The hidden tests {outcome}.")));
        let changed = self.changed_lines.filter(|it| *it != LineCounts::default());
        lines.extend(changed.iter().map(ToString::to_string));
        lines.extend(self.mutants.iter().map(ToString::to_string));
        lines
    }

    fn sections(&self, limit: usize) -> Vec<(&'static str, Vec<String>)> {
        let told = |level| {
            let findings = self.findings.iter().filter(|it| it.level == level);
            findings.map(|it| format!("{}: {}", it.kind, it.message)).collect()
        };
        let remedies = BTreeSet::from_iter(self.findings.iter().filter_map(|it| it.remedy.clone()));
        let notes = self.notes.iter().map(|it| format!("{}: {}", it.kind, it.message));
        let flat = |lines: Vec<String>| lines.iter().map(|line| one_line(line, 300)).collect();
        let mut sections = vec![
            ("Findings", told(Level::Fail)),
            ("To review", told(Level::Review)),
            ("Failures", self.failures.lines(limit / 3)),
            ("Failed before, pass now", flat(self.fixed.lines(limit))),
            ("Fail on the old source, pass on the new", flat(self.proving.lines(limit))),
            ("Changes to tests", flat(self.test_changes.lines(usize::MAX))),
            ("New tests", flat(self.added.lines(limit))),
            ("Changed lines that no test ran", first_of(&self.untested, limit)),
            ("Mutants that no test noticed", first_of(&self.survivors, limit)),
            ("Checks", flat(self.checks.iter().map(ToString::to_string).collect())),
            ("Notes", notes.collect()),
            ("Settings that bear on this", remedies.into_iter().collect()),
        ];
        sections.retain(|(_, items)| !items.is_empty());
        sections
    }
}

/// `text` in a fence that nothing in it can close.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", inert(text))
}
