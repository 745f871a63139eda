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
    let hints = format!("{}\n{}", settings.criteria.join("\n"), at.baseline()?.briefing());
    let found =
        async { Result::Ok(blocking(move || survey::survey(&base, &goal, &hints)).await??) };
    let (found, servers) = futures::try_join!(found, executor.tools.servers())?;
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
    }))
}
