//! Which lines of a change a finding is about. A finding is only text, so this goes by the paths,
//! line numbers, test names and quoted lines that the text has.

use donegate_core::run::RunResult;
use minijinja::{Value, context};

/// A finding's message.
#[derive(Clone, Copy)]
pub(super) struct Mention<'a>(pub(super) &'a str);

impl<'a> Mention<'a> {
    /// What follows each place at which the whole path is named.
    fn after(self, path: &str) -> Vec<&'a str> {
        let (text, is_in_name) = (self.0, |c: char| c.is_alphanumeric() || "_-/".contains(c));
        let places =
            text.match_indices(path).map(|(at, _)| (&text[..at], &text[at + path.len()..]));
        let whole = places.filter(|(before, after)| {
            !before.trim_end_matches('.').ends_with(is_in_name)
                && !after.trim_start_matches('.').starts_with(is_in_name)
        });
        whole.map(|(_, after)| after).collect()
    }

    pub(super) fn names(self, path: &str) -> bool {
        !self.after(path).is_empty()
    }

    /// As in `shop.py:12`.
    pub(super) fn numbers_in(self, path: &str) -> Vec<u64> {
        let number = |after: &str| -> Option<u64> {
            after.strip_prefix(':')?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        };
        self.after(path).into_iter().filter_map(number).collect()
    }

    /// As in `test_shop.py::TestCart::test_total`.
    pub(super) fn tests_in(self, path: &str) -> Vec<&'a str> {
        let name = |after: &'a str| -> Option<&'a str> {
            let is_in_id = |c: char| c.is_alphanumeric() || "_:".contains(c);
            let id = after.strip_prefix("::")?.split(|c: char| !is_in_id(c)).next()?;
            id.rsplit(':').find(|part| !part.is_empty())
        };
        self.after(path).into_iter().filter_map(name).collect()
    }

    /// The changed lines that it quotes, each with its kind in a diff. A long one was cut, so only
    /// a part of it is left.
    pub(super) fn quotes(self) -> Vec<(&'static str, &'a str)> {
        let quote = |line: &'a str| -> Option<(&'static str, &'a str)> {
            let added = line.strip_prefix("+ ").map(|text| ("added", text));
            let (kind, text) = added.or(line.strip_prefix("- ").map(|text| ("removed", text)))?;
            Some((kind, text.trim())).filter(|(_, text)| !text.is_empty())
        };
        self.0.lines().skip(1).filter_map(quote).collect()
    }
}

/// The findings of the run's last verdict, each with the way to its lines if it has any.
pub(super) fn of(run: &RunResult) -> Vec<Value> {
    let findings = run.final_verification.iter().flat_map(|it| &it.findings);
    let linked = findings.enumerate().map(|(number, finding)| {
        let mention = Mention(&finding.message);
        let has_lines =
            !mention.quotes().is_empty() || run.changed_files.iter().any(|it| mention.names(it));
        let link = format!("/console/runs/{}/diff?finding={number}#found", run.run_id);
        context! { link => has_lines.then_some(link), ..Value::from_serialize(finding) }
    });
    linked.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_path_counts() {
        let mention = Mention("A key at src/数.py:12, a.py.bak, t/b.py::T::test_sum[1] and c.py.");
        let named = ["src/数.py", "数.py", "a.py", "b.py", "c.py"].map(|it| mention.names(it));
        assert_eq!(named, [true, false, false, false, true]);
        assert_eq!(mention.numbers_in("src/数.py"), [12]);
        assert_eq!(mention.tests_in("t/b.py"), ["test_sum"]);
    }
}
