//! What the verifier is doing, for a person who waits. It is never stored.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Began(Stage),
    /// The latest line that the running command printed. Hidden tests give none.
    Printed(String),
    /// A run of the tests is under way, and has printed `line` last.
    Running {
        stage: Stage,
        done: usize,
        /// How many tests it is expected to have.
        of: Option<usize>,
        line: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// What the project imports from outside itself.
    Compiling,
    SetUp,
    Baseline,
    Targets,
    Delivered,
    OriginalTests,
    OldSource,
    /// On marked source, where the change has any.
    NewTestsAlone,
    /// The new tests, on source that has the change's names or text and not its behaviour.
    Blanked,
    BrokenTest,
    /// Source with a mark before each changed statement.
    Marked,
    Mutant,
    /// The untouched base, after the change has passed.
    BaseNow,
    Rerun,
    Check(String),
    CheckOnBase(String),
    Hidden,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compiling => "compiling the dependencies",
            Self::SetUp => "running the set-up command",
            Self::Baseline => "running the tests before any change",
            Self::Targets => "running the targets first",
            Self::Delivered => "running the tests on the change",
            Self::OriginalTests => "running the original tests on the new source",
            Self::OldSource => "running the new tests on the old source",
            Self::NewTestsAlone => "running the new tests alone on the change",
            Self::Blanked => "seeing that the new tests depend on what the change does",
            Self::BrokenTest => "seeing that the command notices a broken test",
            Self::Marked => "seeing which changed lines the tests run",
            Self::Mutant => "seeing whether the tests notice a mutant",
            Self::BaseNow => "confirming that the tests still fail without the change",
            Self::Rerun => "running the tests again, to see what varies",
            Self::Check(name) => {
                return write!(f, "running the check {}", crate::text::inert(name));
            }
            Self::CheckOnBase(name) => {
                return write!(
                    f,
                    "running the check {} without the change",
                    crate::text::inert(name)
                );
            }
            Self::Hidden => "running the hidden tests",
        })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began(stage) => stage.fmt(f),
            Self::Printed(line) => f.write_str(line),
            Self::Running { stage, done, of, line } => {
                match (*done, of) {
                    (0, _) => {}
                    (_, Some(of)) => write!(f, "{done} of {of} done · ")?,
                    (_, None) => write!(f, "{done} done · ")?,
                }
                if line.is_empty() { stage.fmt(f) } else { write!(f, "{stage} · {line}") }
            }
        }
    }
}
