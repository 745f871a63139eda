//! Gathering what the built-in agent starts from.

use std::sync::Arc;

use donegate_core::agent::{Access, ToolSpec};
use donegate_core::context::{Piece, Survey};
use donegate_core::run::Input;
use donegate_core::text::one_line;

use super::{Bench, Facts};
use crate::runs::{Result, RunError, blocking};
use crate::{survey, tools};

const MOST_SYMBOLS: usize = 12;

pub(super) async fn gather(bench: Arc<Bench>, facts: Facts) -> Result<Input> {
    let (base, goal) = (bench.base(facts.base).await?, bench.settings.goal.clone());
    let hints = format!("{}\n{}", bench.settings.criteria.join("\n"), facts.baseline()?.briefing());
    let found = blocking(move || survey::survey(&base, &goal, &hints));
    let (found, servers) = futures::try_join!(found, bench.servers())?;
    let mut tools = tools::specs(&bench.settings);
    tools.extend(servers.tools().into_iter().map(|tool| ToolSpec {
        definition: tool.definition,
        access: if tool.harmless { Access::Lookup } else { Access::Risky },
    }));
    let taken = tools.iter().map(ToolSpec::name);
    if let Some(name) = taken.into_iter().find(|name| bench.settings.actions.contains_key(*name)) {
        return Err(RunError::Agent(format!(
            "`{name}` names both a tool and an action. Rename the action"
        )));
    }
    let own = bench.skills.by_name();
    let theirs = found.skills.iter().filter(|it| !own.contains_key(&it.name.to_lowercase()));
    let skill = |it: &survey::Skill| one_line(&format!("{}: {}", it.name, it.description), 1100);
    let file = |it: &survey::MapEntry| {
        let symbols = it.symbols[..it.symbols.len().min(MOST_SYMBOLS)].join(", ");
        one_line(
            &if symbols.is_empty() { it.path.clone() } else { format!("{}: {symbols}", it.path) },
            400,
        )
    };
    Ok(Input::Surveyed(Survey {
        tools,
        rules: found.rules.iter().map(|rules| Piece::rules(&rules.path, &rules.text)).collect(),
        skills: own.values().map(|(it, _)| it).chain(theirs).map(skill).collect(),
        map: found.map.iter().map(file).collect(),
        files: found.files,
    }))
}
