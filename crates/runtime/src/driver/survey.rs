//! Gathering what the built-in agent starts from.

use std::sync::Arc;

use donegate_core::agent::{Access, ToolSpec};
use donegate_core::context::{Piece, Survey};
use donegate_core::run::Input;
use donegate_core::text::one_line;

use super::Executor;
use crate::execution::{Checkpoint, ExecutionError, Result, blocking};
use crate::{survey, tools};

const MAX_SYMBOLS: usize = 12;

pub(super) async fn gather(executor: Arc<Executor>, at: Checkpoint) -> Result<Input> {
    let settings = &executor.config.settings;
    let (base, goal) = (executor.files.base(at.base).await?, settings.goal.clone());
    let (baseline, secrets) = (at.baseline()?, executor.config.secrets.clone());
    let hints = format!("{}\n{}", settings.criteria.join("\n"), baseline.briefing());
    let failures = baseline.targets.first.clone();
    let is_only_clue = failures.is_empty() && baseline.exit_code != Some(0);
    let command = settings.verify.command.as_ref().filter(|_| is_only_clue);
    let command = command.map(ToString::to_string).unwrap_or_default();
    let look = move || -> Result<_> {
        let found = survey::survey(&base, &goal, &hints)?;
        let clues = survey::Clues {
            goal: &goal,
            hints: &hints,
            failures: &failures,
            command: &command,
            map: &found.map,
        };
        let excerpts = survey::excerpts(&base, &clues, &secrets)?;
        Ok((found, excerpts))
    };
    let found = async { blocking(look).await? };
    let ((found, excerpts), servers) = futures::try_join!(found, executor.tools.servers())?;
    let mut tools = tools::specs(settings);
    tools.extend(servers.tools().into_iter().map(|tool| ToolSpec {
        definition: tool.definition,
        access: if tool.harmless { Access::Lookup } else { Access::Risky },
    }));
    let taken = tools.iter().map(ToolSpec::name);
    if let Some(name) = taken.into_iter().find(|name| settings.actions.contains_key(*name)) {
        let advice = format!("`{name}` names both a tool and an action. Rename the action");
        return Err(ExecutionError::Agent(advice));
    }
    let own = executor.workspace.skills.by_name();
    let theirs = found.skills.iter().filter(|it| !own.contains_key(&it.name.to_lowercase()));
    let skill = |it: &survey::Skill| one_line(&format!("{}: {}", it.name, it.description), 1100);
    let file = |it: &survey::MapEntry| {
        let symbols = it.symbols[..it.symbols.len().min(MAX_SYMBOLS)].join(", ");
        let colon = if symbols.is_empty() { "" } else { ": " };
        one_line(&format!("{}{colon}{symbols}", it.path), 400)
    };
    Ok(Input::Surveyed(Survey {
        tools,
        rules: found.rules.iter().map(|rules| Piece::rules(&rules.path, &rules.text)).collect(),
        skills: own.values().map(|(it, _)| it).chain(theirs).map(skill).collect(),
        map: found.map.iter().map(file).collect(),
        files: found.files,
        excerpts,
    }))
}
