//! One command rule, and what it matches.

use super::script::{Part, parts_of_script};
use super::word::Word;
use crate::settings::{CommandRule, Decision};

/// A rule that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{command}` {fault}")]
pub struct RuleError {
    /// Its place in `policy.rules`.
    pub index: usize,
    pub command: String,
    pub fault: RuleFault,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleFault {
    #[error(
        "is not a program and its leading words. Write it like `git push`, with no `*`, variable, \
         pipe or redirection: it covers any words that follow"
    )]
    NotPlain,
    #[error("does not match its example `{0}`. Correct the rule or the example")]
    Misses(String),
    #[error("matches `{0}`, which is in its `not_matches`. Correct the rule or the example")]
    Catches(String),
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub written: CommandRule,
    program: Word,
    arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    /// It depends on a word that is computed at run time.
    Maybe,
    Yes,
}

impl Rule {
    pub(super) fn new(written: &CommandRule) -> Result<Self, RuleFault> {
        let special = ['*', '$', '`', '|', '&', ';', '<', '>', '(', ')', '\n'];
        let words = shlex::split(&written.command).filter(|_| !written.command.contains(special));
        let Some([program, arguments @ ..]) = words.as_deref() else {
            return Err(RuleFault::NotPlain);
        };
        if program.is_empty() || program.contains('=') {
            return Err(RuleFault::NotPlain);
        }
        let (program, arguments) = (Word::literal(program), arguments.to_vec());
        let rule = Self { written: written.clone(), program, arguments };
        if let Some(example) = written.matches.iter().find(|script| !rule.matches_part_of(script)) {
            return Err(RuleFault::Misses(example.clone()));
        }
        match written.not_matches.iter().find(|script| rule.matches_part_of(script)) {
            Some(example) => Err(RuleFault::Catches(example.clone())),
            None => Ok(rule),
        }
    }

    fn matches_part_of(&self, script: &str) -> bool {
        parts_of_script(script).iter().any(|part| match part {
            Part::Program(words) | Part::Wrapper(words) => self.matches(words) == Match::Yes,
            _ => false,
        })
    }

    /// Doubt counts against the command: an `allow` rule needs the exact words, while `ask` and
    /// `deny` rules ignore the program's folder and skip options.
    pub(super) fn matches(&self, words: &[Word]) -> Match {
        let Some((program, arguments)) = words.split_first() else { return Match::No };
        if self.written.decision == Decision::Allow {
            let named = program.is(&self.program.text)
                || program.installed_name() == Some(&self.program.text);
            let leads = arguments.len() >= self.arguments.len()
                && self.arguments.iter().zip(arguments).all(|(wanted, word)| word.is(wanted));
            return if named && leads { Match::Yes } else { Match::No };
        }
        if program.base_name() != self.program.base_name() {
            return Match::No;
        }
        let (options, operands): (Vec<&str>, Vec<&str>) =
            self.arguments.iter().map(String::as_str).partition(|text| is_option(text));
        let options = options.iter().map(|option| has_option(arguments, option));
        options.fold(leads_with(arguments, &operands), Match::min)
    }
}

/// `+nightly` counts, as in `cargo +nightly publish`.
fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['-', '+'])
}

/// Whether the option is anywhere among the words. `-rf` is also found as `-fr` or `-r -f`.
fn has_option(words: &[Word], option: &str) -> Match {
    let short = |text: &str| text.starts_with('-') && !text.starts_with("--");
    let has_letter = |letter| words.iter().any(|w| short(&w.text) && w.text.contains(letter));
    let named = words.iter().any(|w| w.text == option || w.text.split('=').next() == Some(option));
    if named || (short(option) && option.len() <= 4 && option.chars().all(has_letter)) {
        Match::Yes
    } else if words.iter().any(|word| word.computed) {
        Match::Maybe
    } else {
        Match::No
    }
}

/// Whether the words start with the operands, once options are skipped. Only the program knows
/// which options take a value, so the word after each is tried both ways.
fn leads_with(words: &[Word], operands: &[&str]) -> Match {
    // Each reading of the words so far, as the number of operands that it has found.
    let mut readings = vec![0];
    let (mut may_be_value, mut unsure) = (false, false);
    for word in words {
        if readings.contains(&operands.len()) {
            break;
        }
        unsure |= word.computed && !readings.is_empty();
        let found = readings.iter().filter(|count| word.text == operands[**count]);
        let found: Vec<usize> = found.map(|count| count + 1).collect();
        if !may_be_value && !is_option(&word.text) {
            readings.clear();
        }
        readings.extend(found);
        readings.sort_unstable();
        readings.dedup();
        may_be_value = is_option(&word.text) && !word.text.contains('=');
    }
    match (readings.contains(&operands.len()), unsure) {
        (true, _) => Match::Yes,
        (false, true) => Match::Maybe,
        (false, false) => Match::No,
    }
}
