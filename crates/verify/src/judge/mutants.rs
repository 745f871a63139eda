//! Mutation of the changed lines, within a time budget.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::settings::CommandLine;
use donegate_core::text::one_line;
use donegate_core::verdict::{Ending, Evidence, MutantCounts, Stage, Survivor, Verification};
use donegate_ecosystems::facts;
use donegate_ecosystems::syntax::{Mutable, Mutant, Mutator};
use tokio::time::{Instant, timeout, timeout_at};

use super::LISTED;
use super::runs::Judge;
use super::source::SourceFile;
use super::strength::{Subject, weak};
use crate::error::Result;
use crate::run::Plan;
use crate::sides::Sides;

/// How a [`Mutator`]'s script says that the project lacks its tool.
const ABSENT: i32 = 127;

enum Fate {
    Survived,
    Caught,
    TimedOut,
    Unbuilt,
}

/// What a project's own tool answers.
enum Answer {
    Mutants(Vec<(PathBuf, Mutant)>),
    Absent,
    Failed,
}

impl Judge<'_> {
    pub(super) async fn mutate(
        &mut self,
        subject: &Subject,
        budget: Duration,
        verification: &mut Verification,
    ) -> Result<()> {
        let (deadline, took) = (Instant::now() + budget, subject.took);
        // One that hangs gets a third of the budget at most, unless a sound run needs that long.
        let limit = (took * 3 + Duration::from_secs(2)).min((budget / 3).max(took * 3 / 2));
        let (mutants, tools) = self.propose(subject, budget / 2, verification).await?;
        let counts = MutantCounts { left_out: mutants.len(), tools, ..MutantCounts::default() };
        let counts = verification.mutants.insert(counts);
        for (file, mutant) in mutants {
            let files = [(file.path.clone(), mutant.applied(&file.new))];
            let tree =
                Sides::new(self.verifier, self.base, &[]).with_files(&subject.patch, &files)?;
            let plan = Plan::new(&tree, Stage::Mutant);
            let Ok(trial) = timeout_at(deadline, self.trial(&plan, limit)).await else { break };
            let fate = fate(&trial?.evidence, &subject.delivered);
            counts.left_out -= 1;
            counts.tried += usize::from(!matches!(fate, Fate::Unbuilt));
            match fate {
                Fate::Caught => {}
                Fate::TimedOut => counts.timed_out += 1,
                Fate::Unbuilt => counts.unbuilt += 1,
                Fate::Survived => {
                    counts.survived += 1;
                    verification.survivors.push(survivor(file, &mutant));
                    verification.survivors.sort_by_key(|it| (it.path.clone(), it.line));
                    verification.survivors.truncate(LISTED);
                }
            }
        }
        Ok(())
    }

    /// The mutants in the order to try them, and the tools that proposed some. A file that no tool
    /// of the project covers gets the built-in ones.
    async fn propose<'s>(
        &self,
        subject: &'s Subject,
        limit: Duration,
        verification: &mut Verification,
    ) -> Result<(Vec<(&'s SourceFile, Mutant)>, Vec<String>)> {
        let (mut proposed, mut tools) = (BTreeMap::<PathBuf, Vec<Mutant>>::new(), Vec::new());
        let mutators = Vec::from_iter(facts(|it| it.mutators));
        for mutator in mutators {
            let files = mutable(&subject.source, &mutator);
            if files.is_empty() {
                continue;
            }
            match timeout(limit, self.ask(subject, &mutator, &files)).await {
                Ok(Ok(Answer::Mutants(mutants))) => {
                    tools.push(mutator.name.to_owned());
                    proposed.extend(files.keys().map(|path| (path.to_path_buf(), Vec::new())));
                    for (path, mutant) in mutants {
                        proposed.entry(path).or_default().push(mutant);
                    }
                }
                Ok(Ok(Answer::Absent)) => {}
                Ok(Ok(Answer::Failed)) | Err(_) => verification.notes.push(weak(format!(
                    "{} failed or took too long, so the built-in mutants were tried",
                    mutator.name
                ))),
                Ok(Err(error)) => return Err(error),
            }
        }
        Ok((in_turns(&subject.source, proposed), tools))
    }

    async fn ask(
        &self,
        subject: &Subject,
        mutator: &Mutator,
        files: &Mutable<'_>,
    ) -> Result<Answer> {
        let (verifier, patch) = (self.verifier, &subject.patch);
        let Ok((base, _)) = verifier.set_up_again(self.base, patch, self.listener).await? else {
            return Ok(Answer::Failed);
        };
        let workspace = verifier.factory.clean(&base, patch).await?;
        let env = BTreeMap::from([("DONEGATE_REQUEST".to_owned(), (mutator.request)(files))]);
        let script = CommandLine::Shell(mutator.script.into());
        let output = verifier.execute(&workspace, &script, env, self.listener).await?;
        Ok(match output.ending.code() {
            0 => (mutator.read)(&output.stdout.bytes(), files)
                .map_or(Answer::Failed, Answer::Mutants),
            ABSENT => Answer::Absent,
            _ => Answer::Failed,
        })
    }
}

fn mutable<'s>(source: &'s [SourceFile], mutator: &Mutator) -> Mutable<'s> {
    let is_known = |path: &Path| {
        path.extension().is_some_and(|own| mutator.extensions.iter().any(|it| own == *it))
    };
    let files = source.iter().filter(|it| is_known(&it.path) && !it.added.is_empty());
    files.map(|it| (it.path.as_path(), (it.new.as_str(), it.added.clone()))).collect()
}

/// Every line's first mutant comes before any line's second, so a short budget is spread widely.
fn in_turns(
    source: &[SourceFile],
    mut proposed: BTreeMap<PathBuf, Vec<Mutant>>,
) -> Vec<(&SourceFile, Mutant)> {
    let mut all = Vec::new();
    for file in source {
        let built_in = || Some(file.parsed()?.mutants());
        let mut taken = BTreeMap::<usize, usize>::new();
        for mutant in proposed.remove(&file.path).or_else(built_in).unwrap_or_default() {
            let turn = taken.entry(mutant.row).or_default();
            *turn += 1;
            all.push((*turn, file, mutant));
        }
    }
    all.sort_by_key(|(turn, ..)| *turn);
    all.into_iter().map(|(_, file, mutant)| (file, mutant)).collect()
}

fn fate(run: &Evidence, delivered: &Evidence) -> Fate {
    let (now, before) = (run.counts(), delivered.counts());
    let did_not_start = run.invocations.is_empty()
        && (!delivered.invocations.is_empty() || run.exit_code().is_none());
    if run.ending == Ending::TimedOut {
        Fate::TimedOut
    } else if now.failed > before.failed {
        Fate::Caught
    } else if did_not_start || run.errors().count() > delivered.errors().count() {
        Fate::Unbuilt
    } else if now.passed >= before.passed && run.ending == delivered.ending {
        Fate::Survived
    } else {
        Fate::Caught
    }
}

fn survivor(file: &SourceFile, mutant: &Mutant) -> Survivor {
    Survivor {
        path: file.path.to_string_lossy().into(),
        line: mutant.row + 1,
        original: one_line(mutant.original(&file.new), 80),
        replacement: one_line(&mutant.with, 80),
    }
}
