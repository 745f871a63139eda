//! Command rules. They steer an agent; the sandbox is what confines it.

use super::rule::{Match, Rule, RuleError};
use super::script::{Opacity, Part, parts_of_argv, parts_of_script};
use super::word::Word;
use crate::settings::{CommandLine, Decision, PolicySettings};
use crate::text::one_line;

const NO_SHELL: &str =
    "The policy is strict, so there is no shell. Give one program and its arguments as a list.";

/// Judges every part of a command. The strictest decision wins.
#[derive(Clone, Debug)]
pub struct CommandPolicy {
    rules: Vec<Rule>,
    default: Decision,
    strict: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub decision: Decision,
    /// For the model: why, and what to do instead. Empty when the command is allowed.
    pub reason: String,
}

impl Ruling {
    const ALLOWED: Self = Self { decision: Decision::Allow, reason: String::new() };

    fn denied(reason: impl Into<String>) -> Self {
        Self { decision: Decision::Deny, reason: reason.into() }
    }

    /// The stricter of the two, and the first of equals.
    fn and(self, other: Self) -> Self {
        if other.decision > self.decision { other } else { self }
    }
}

impl CommandPolicy {
    pub fn new(settings: &PolicySettings) -> Result<Self, RuleError> {
        let rules = settings.rules.iter().enumerate().map(|(index, rule)| {
            let command = rule.command.clone();
            Rule::new(rule).map_err(|fault| RuleError { index, command, fault })
        });
        let default = if settings.strict { Decision::Deny } else { settings.default_command };
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, default, strict: settings.strict })
    }

    pub fn judge_line(&self, line: &CommandLine) -> Ruling {
        match line {
            CommandLine::Shell(script) => self.judge(script),
            CommandLine::Argv(words) => self.judge_argv(words),
        }
    }

    pub(super) fn judge(&self, script: &str) -> Ruling {
        if self.strict {
            return Ruling::denied(NO_SHELL);
        }
        self.judge_parts(|| parts_of_script(script))
    }

    pub(super) fn judge_argv(&self, argv: &[String]) -> Ruling {
        if argv.is_empty() {
            return Ruling::denied("The command is empty. Name a program.");
        }
        self.judge_parts(|| parts_of_argv(argv))
    }

    fn judge_parts(&self, parts: impl FnOnce() -> Vec<Part>) -> Ruling {
        let lenient = |rule: &Rule| rule.written.decision == Decision::Allow;
        if self.default == Decision::Allow && self.rules.iter().all(lenient) {
            return Ruling::ALLOWED;
        }
        let parts = parts();
        // A rule's own reason says more than the default's, so it goes first.
        let by_rule = parts.iter().filter_map(|part| self.by_rule(part));
        let by_default = parts.iter().filter_map(|part| self.by_default(part));
        let mut ruling = Ruling::ALLOWED;
        for next in by_rule.chain(by_default) {
            ruling = ruling.and(next);
            if ruling.decision == Decision::Deny {
                break;
            }
        }
        ruling
    }

    fn by_rule(&self, part: &Part) -> Option<Ruling> {
        let (Part::Program(words) | Part::Wrapper(words)) = part else { return None };
        let matching = self.rules.iter().filter(|rule| rule.matches(words) == Match::Yes);
        let rule = &matching
            .max_by_key(|rule| (rule.written.decision, rule.written.reason.is_some()))?
            .written;
        let advice =
            rule.reason.as_deref().unwrap_or("Do the task without it, or give up and say why.");
        let (command, verb) = (shown(words), verb(rule.decision));
        let reason = format!("`{command}` {verb} by the rule `{}`. {advice}", rule.command);
        Some(Ruling { decision: rule.decision, reason })
    }

    fn by_default(&self, part: &Part) -> Option<Ruling> {
        let words = match part {
            Part::Shell => return self.strict.then(|| Ruling::denied(NO_SHELL)),
            Part::TooLarge(excess) => {
                return Some(Ruling::denied(format!(
                    "The command is too large to judge: {excess}. Split it into smaller commands."
                )));
            }
            Part::Opaque(opacity) => return Some(self.opaque(opacity)),
            Part::Redirection(_) | Part::Operands(_) => return None,
            Part::Wrapper(_) if !self.strict => return None,
            Part::Wrapper(words) | Part::Program(words) => words,
        };
        let any = |wanted| self.rules.iter().any(|rule| rule.matches(words) == wanted);
        if any(Match::Maybe) {
            return Some(self.opaque(&Opacity::Computed));
        }
        (!any(Match::Yes)).then(|| {
            let (command, verb) = (shown(words), verb(self.default));
            let reason = format!("`{command}` {verb}, since no rule allows it. {}", self.allowed());
            Ruling { decision: self.default, reason }
        })
    }

    fn opaque(&self, opacity: &Opacity) -> Ruling {
        let (verb, why) = (verb(self.default), one_line(&opacity.to_string(), 120));
        let reason =
            format!("The command {verb}, since {why}. Write it in plain words. {}", self.allowed());
        Ruling { decision: self.default, reason }
    }

    fn allowed(&self) -> String {
        let rules = self.rules.iter().map(|rule| &rule.written);
        let allowed = rules.filter(|rule| rule.decision == Decision::Allow);
        let commands: Vec<String> = allowed.map(|rule| format!("`{}`", rule.command)).collect();
        if commands.is_empty() {
            return "No command is allowed outright: use the other tools.".into();
        }
        format!("Use only these: {}.", one_line(&commands.join(", "), 1000))
    }
}

fn verb(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow => "is allowed",
        Decision::Ask => "needs a person's approval",
        Decision::Deny => "is denied",
    }
}

fn shown(words: &[Word]) -> String {
    let texts: Vec<&str> = words.iter().take(20).map(|word| word.text.as_str()).collect();
    one_line(&texts.join(" "), 80)
}
