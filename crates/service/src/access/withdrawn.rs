//! A run keeps the settings that it began with. This finds what the operator has taken away since.

use std::collections::BTreeMap;

use donegate_core::policy::ToolPolicy;
use donegate_core::settings::{
    ActionSettings, CommandRule, Decision, LeastLevel, ModelSettings, Phases, Settings,
};

/// The key of a denial that `now` has and `run` lacks, among those that no layer can lift.
pub(super) fn missing_denial(run: &Settings, now: &Settings) -> Option<&'static str> {
    let (had, has) = (&run.policy, &now.policy);
    let is_kept = |rule: &CommandRule| {
        had.rules.iter().any(|it| it.command == rule.command && it.decision >= rule.decision)
    };
    let is_too_weak = |least: LeastLevel| !run.sandbox.isolation.meets(least);
    first([
        ("sandbox.require", now.sandbox.required_of(run).is_some_and(is_too_weak)),
        ("policy.hidden", exceeds(&has.hidden, &had.hidden)),
        ("policy.rules", !has.rules.iter().all(|it| it.decision == Decision::Allow || is_kept(it))),
    ])
}

/// A key under which `run` may do more than a new task, which would get `now`.
pub(super) fn lost_right(run: &Settings, now: &Settings) -> Option<&'static str> {
    let (had, has) = (&run.policy, &now.policy);
    let has_an_old_rule = had.rules.iter().any(|old| {
        let is_alike = |it: &&CommandRule| it.command == old.command;
        old.decision < has.default_command.max(Decision::Ask)
            && !has.rules.iter().filter(is_alike).any(|it| it.decision <= old.decision)
    });
    let tools = ToolPolicy::new(had).ok();
    let lacks_a_denial = has.tools.iter().any(|(tool, decision)| {
        // A token's glob takes the place of the entries that it denies.
        let had = had.tools.get(tool).copied().or_else(|| tools.as_ref()?.decision(tool));
        *decision != Decision::Allow && had.is_none_or(|it| it < *decision)
    });
    let has_an_old_tool =
        had.tools.iter().any(|(tool, it)| *it != Decision::Deny && !has.tools.contains_key(tool));
    let has_an_old_model = run.models_in_use().into_iter().any(|name| {
        let both = run.models.get(name).zip(now.models.get(name));
        !both.is_some_and(|(had, has)| has_same_endpoint(had, has))
    });
    let has_an_old_action = (run.actions.iter())
        .any(|(name, had)| !now.actions.get(name).is_some_and(|has| does_no_more(had, has)));
    let (old, new) = (&run.sandbox, &now.sandbox);
    // A token, the goal or the task itself may have raised the run's level.
    let mut raised = new.clone();
    let levels = [LeastLevel::Microvm, LeastLevel::Native];
    raised.raise_to(levels.into_iter().find(|least| old.isolation.meets(*least)));
    let (sent, allowed) = (&run.deliver, &now.deliver);
    let delivers = !sent.to.is_empty();
    missing_denial(run, now).or(first([
        ("policy.read_only", exceeds(&has.read_only, &had.read_only)),
        ("policy.network", exceeds(&had.network, &has.network)),
        ("policy.default_command", had.default_command < has.default_command),
        ("policy.rules", has_an_old_rule),
        ("policy.strict", has.strict && !had.strict),
        ("policy.tools", lacks_a_denial || has_an_old_tool),
        ("workspace.include", exceeds(&run.workspace.include, &now.workspace.include)),
        ("verify.network", exceeds(&run.verify.network, &now.verify.network)),
        ("verify.setup_network", exceeds(&run.verify.setup_network, &now.verify.setup_network)),
        ("sandbox.isolation", old.isolation != raised.isolation || old.runtime != raised.runtime),
        ("sandbox.image", old.image != raised.image),
        ("sandbox.read_only", exceeds(&old.read_only, &new.read_only)),
        ("sandbox.pass_env", exceeds(&old.pass_env, &new.pass_env)),
        ("sandbox.env", has_other(&old.env, &new.env)),
        ("agent.provider_tools", run.agent.provider_tools && !now.agent.provider_tools),
        ("agent.skills", exceeds(&run.agent.skills, &now.agent.skills)),
        ("agent.phases", has_a_wider_phase(&run.agent.phases, &now.agent.phases)),
        ("review", now.review.enabled == Some(true) && run.review.enabled != Some(true)),
        ("models", has_an_old_model),
        ("credentials", has_other(&run.credentials, &now.credentials)),
        ("actions", has_an_old_action),
        ("approvals.notify", is_replaced(&run.approvals.notify, &now.approvals.notify)),
        ("mcp", has_other(&run.mcp, &now.mcp)),
        ("deliver.to", exceeds(&sent.to, &allowed.to)),
        ("deliver.auto_approve", exceeds(&sent.auto_approve, &allowed.auto_approve)),
        ("deliver.remote", delivers && sent.remote != allowed.remote),
        ("deliver.branch", delivers && sent.branch != allowed.branch),
        ("deliver.target", delivers && sent.target != allowed.target),
        ("deliver.include_uncommitted", sent.include_uncommitted && !allowed.include_uncommitted),
        ("forges", delivers && has_other(&run.forges, &now.forges)),
    ]))
}

/// A key under which `run` has a higher limit than a new task would get.
pub(super) fn lowered_limit(run: &Settings, now: &Settings) -> Option<&'static str> {
    let (had, has) = (&run.budget, &now.budget);
    let [had_tokens, has_tokens] = [had, has].map(|it| it.token_cap(run).unwrap_or(u64::MAX));
    let (old, new) = (&run.sandbox, &now.sandbox);
    first([
        ("budget.attempts", had.attempts > has.attempts),
        ("budget.steps", had.steps > has.steps),
        ("budget.time", had.time > has.time),
        ("budget.tokens", had_tokens > has_tokens),
        ("budget.cost_usd", had.cost_cap() > has.cost_cap()),
        ("budget.tool_calls", had.tool_calls > has.tool_calls),
        ("budget.risky_actions", had.risky_actions > has.risky_actions),
        ("agent.max_depth", run.agent.max_depth > now.agent.max_depth),
        ("policy.command_timeout", run.policy.command_timeout > now.policy.command_timeout),
        ("verify.timeout", run.verify.timeout > now.verify.timeout),
        ("sandbox.processes", old.processes > new.processes),
        ("sandbox.memory", old.memory > new.memory),
        (
            "sandbox.processors",
            old.isolation.meets(LeastLevel::Microvm) && old.processors() > new.processors(),
        ),
        ("sandbox.disk", old.disk > new.disk),
    ])
}

fn first<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter().find_map(|(key, is_withdrawn)| is_withdrawn.then_some(key))
}

/// Compares where code is sent and with which keys. Prices and context windows are not rights.
fn has_same_endpoint(had: &ModelSettings, has: &ModelSettings) -> bool {
    (&had.base_url, &had.proxy) == (&has.base_url, &has.proxy)
        && !is_replaced(&had.api_key_env, &has.api_key_env)
        && !has_other(&had.headers_env, &has.headers_env)
}

fn does_no_more(had: &ActionSettings, has: &ActionSettings) -> bool {
    let (description, auto_approve) = (has.description.clone(), has.auto_approve.clone());
    !exceeds(&had.auto_approve, &has.auto_approve)
        && ActionSettings { description, auto_approve, timeout: has.timeout, ..had.clone() } == *has
}

fn has_a_wider_phase(had: &Phases, has: &Phases) -> bool {
    let phases = [
        (&had.unplanned, &has.unplanned),
        (&had.planned, &has.planned),
        (&had.retrying, &has.retrying),
    ];
    phases.into_iter().any(|(had, has)| {
        has.as_ref().is_some_and(|has| had.as_ref().is_none_or(|had| exceeds(had, has)))
    })
}

fn is_replaced<T: PartialEq>(had: &Option<T>, has: &Option<T>) -> bool {
    had.is_some() && had != has
}

fn exceeds<T: PartialEq>(list: &[T], bound: &[T]) -> bool {
    list.iter().any(|it| !bound.contains(it))
}

fn has_other<T: PartialEq>(table: &BTreeMap<String, T>, bound: &BTreeMap<String, T>) -> bool {
    table.iter().any(|(name, it)| bound.get(name) != Some(it))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn compare(run: &Value, now: &Value) -> Option<&'static str> {
        let [run, now]: [Settings; 2] =
            [run, now].map(|it| serde_json::from_value(it.clone()).unwrap());
        lost_right(&run, &now).or(lowered_limit(&run, &now))
    }

    #[test]
    fn taking_something_away_is_found_and_giving_it_is_not() {
        let action = |more: Value| {
            let mut action =
                json!({"description": "", "preview": "p", "commit": "c", "verify": "v"});
            action["auto_approve"] = more;
            json!({"actions": {"publish": action}})
        };
        let rule =
            |decision| json!({"policy": {"rules": [{"command": "rm", "decision": decision}]}});
        let model =
            |key: Value| json!({"agent": {"model": "m"}, "models": {"m": {"api_key_env": key}}});
        let nothing = || json!({});
        for (key, wide, narrow) in [
            ("policy.hidden", nothing(), json!({"policy": {"hidden": ["pay.txt"]}})),
            ("policy.rules", rule("ask"), rule("deny")),
            ("policy.network", json!({"policy": {"network": ["@pypi"]}}), nothing()),
            ("workspace.include", json!({"workspace": {"include": [".env"]}}), nothing()),
            ("verify.network", json!({"verify": {"network": ["@pypi"]}}), nothing()),
            ("sandbox.isolation", nothing(), json!({"sandbox": {"isolation": "microvm"}})),
            (
                "sandbox.require",
                nothing(),
                json!({"sandbox": {"isolation": "microvm", "require": [{"level": "microvm"}]}}),
            ),
            ("sandbox.env", json!({"sandbox": {"env": {"A": "b"}}}), nothing()),
            ("agent.provider_tools", json!({"agent": {"provider_tools": true}}), nothing()),
            ("agent.phases", nothing(), json!({"agent": {"phases": {"planned": ["@read"]}}})),
            ("models", model(json!("KEY")), model(Value::Null)),
            ("actions", action(json!([{}])), action(json!([]))),
            ("approvals.notify", json!({"approvals": {"notify": "mail"}}), nothing()),
            ("deliver.to", json!({"deliver": {"to": ["push"]}}), nothing()),
            ("budget.steps", nothing(), json!({"budget": {"steps": 1}})),
            ("sandbox.memory", nothing(), json!({"sandbox": {"memory": "1 GiB"}})),
        ] {
            assert_eq!((compare(&wide, &narrow), compare(&narrow, &wide)), (Some(key), None));
        }
    }
}
