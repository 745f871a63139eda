//! A run keeps the settings that it began with. Putting it to work again must not bring back what
//! the operator has taken away since.

use std::collections::BTreeMap;

use donegate_core::policy::ToolPolicy;
use donegate_core::settings::{Decision, Settings};

/// A key under which `run` may do more than a new task, which would get `now`.
pub(crate) fn withdrawn(run: &Settings, now: &Settings) -> Option<&'static str> {
    let (had, has) = (&run.policy, &now.policy);
    let lacks_a_rule =
        has.rules.iter().any(|it| it.decision != Decision::Allow && !had.rules.contains(it));
    let has_an_old_rule =
        had.rules.iter().any(|it| it.decision == Decision::Allow && !has.rules.contains(it));
    let tools = ToolPolicy::new(had).ok();
    let lacks_a_denial = has.tools.iter().any(|(tool, decision)| {
        // A token's glob takes the place of the entries that it denies.
        let had = had.tools.get(tool).copied().or_else(|| tools.as_ref()?.decision(tool));
        *decision != Decision::Allow && had.is_none_or(|it| it < *decision)
    });
    let has_an_old_tool =
        had.tools.iter().any(|(tool, it)| *it != Decision::Deny && !has.tools.contains_key(tool));
    let (spent, left) = (&run.budget, &now.budget);
    let has_more = spent.attempts > left.attempts
        || spent.steps > left.steps
        || spent.time > left.time
        || spent.tokens > left.tokens
        || spent.cost_cap() > left.cost_cap()
        || spent.tool_calls > left.tool_calls
        || spent.risky_actions > left.risky_actions;
    let keys = [
        ("policy.hidden", exceeds(&has.hidden, &had.hidden)),
        ("policy.read_only", exceeds(&has.read_only, &had.read_only)),
        ("policy.network", exceeds(&had.network, &has.network)),
        ("policy.default_command", had.default_command < has.default_command),
        ("policy.rules", lacks_a_rule || has_an_old_rule),
        ("policy.strict", has.strict && !had.strict),
        ("policy.tools", lacks_a_denial || has_an_old_tool),
        ("sandbox.isolation", run.sandbox.isolation != now.sandbox.isolation),
        ("sandbox.read_only", exceeds(&run.sandbox.read_only, &now.sandbox.read_only)),
        ("sandbox.pass_env", exceeds(&run.sandbox.pass_env, &now.sandbox.pass_env)),
        ("actions", has_other(&run.actions, &now.actions)),
        ("mcp", has_other(&run.mcp, &now.mcp)),
        ("deliver.to", exceeds(&run.deliver.to, &now.deliver.to)),
        ("deliver.auto_approve", exceeds(&run.deliver.auto_approve, &now.deliver.auto_approve)),
        ("budget", has_more),
    ];
    keys.into_iter().find_map(|(key, is_withdrawn)| is_withdrawn.then_some(key))
}

fn exceeds<T: PartialEq>(list: &[T], bound: &[T]) -> bool {
    list.iter().any(|it| !bound.contains(it))
}

fn has_other<T: PartialEq>(table: &BTreeMap<String, T>, bound: &BTreeMap<String, T>) -> bool {
    table.iter().any(|(name, it)| bound.get(name) != Some(it))
}
