//! The parts of a release that an edit can change, and the release that results from an edit.

use std::collections::BTreeMap;

use donegate_core::settings::Settings;
use donegate_runtime::runs::harness_version;
use serde::Serialize;
use serde_json::json;

use super::{Edit, Parameter};
use crate::release::{Release, SkillListing};
use crate::{Control, Result};

const LONGEST_INSTRUCTION: usize = 600;
const LONGEST_DESCRIPTION: usize = 300;
const LONGEST_SKILL: usize = 4000;

#[derive(Debug, Serialize)]
pub(super) struct Tunables {
    /// One entry for each paragraph.
    pub instructions: Vec<String>,
    pub skills: Vec<String>,
    pub values: BTreeMap<Parameter, f64>,
}

impl Tunables {
    pub(super) fn of(release: &Release) -> Result<Self> {
        let settings = release.content.pins.read()?;
        let budget = &settings.budget;
        let mut values = BTreeMap::from([
            (Parameter::Attempts, budget.attempts.into()),
            (Parameter::Steps, budget.steps.into()),
            (Parameter::ToolCalls, budget.tool_calls.into()),
            (Parameter::CostUsd, budget.cost_cap()),
            (Parameter::Time, budget.time.as_secs_f64()),
            (Parameter::MaxDepth, settings.agent.max_depth.into()),
        ]);
        values.extend(budget.token_cap(&settings).map(|cap| (Parameter::Tokens, cap as f64)));
        if let Some(model) = own_model(&settings).and_then(|name| settings.models.get(name)) {
            values.insert(Parameter::ContextWindow, model.window() as f64);
            values.insert(Parameter::MaxOutputTokens, model.output_room() as f64);
        }
        // A limit on cost cannot be set for a model that has no price.
        if settings.models.values().any(|model| model.price.is_none()) {
            values.remove(&Parameter::CostUsd);
        }
        let skills = release.content.skills.iter().flat_map(SkillListing::names).collect();
        Ok(Self { instructions: paragraphs(&settings.agent.instructions), skills, values })
    }

    /// Why the edit is not one small, valid change to the release. The proposer reads this.
    pub(super) fn objection(&self, edit: &Edit) -> Option<String> {
        let has = |text: &str| self.instructions.iter().any(|it| it.trim() == text.trim());
        let fits = |text: &str, most| (1..=most).contains(&text.trim().chars().count());
        let is_name = |name: &str| {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            (1..=64).contains(&name.len()) && name.chars().all(is_plain)
        };
        Some(match edit {
            Edit::AddInstruction { text } if has(text) => "it has that instruction already".into(),
            Edit::AddInstruction { text }
                if !fits(text, LONGEST_INSTRUCTION) || paragraphs(text).len() > 1 =>
            {
                format!("an instruction is one paragraph of 1 to {LONGEST_INSTRUCTION} characters")
            }
            Edit::RemoveInstruction { text } if !has(text) => {
                "no instruction reads exactly so".into()
            }
            Edit::AddSkill { name, .. }
                if !is_name(name) || self.skills.iter().any(|it| it.eq_ignore_ascii_case(name)) =>
            {
                "a skill needs a new name of up to 64 small letters, digits and hyphens".into()
            }
            Edit::AddSkill { description, text, .. }
                if !fits(description, LONGEST_DESCRIPTION) || !fits(text, LONGEST_SKILL) =>
            {
                format!(
                    "a skill has a description of 1 to {LONGEST_DESCRIPTION} characters, and a text \
                     of 1 to {LONGEST_SKILL}"
                )
            }
            Edit::RemoveSkill { name } if !self.skills.contains(name) => {
                "no skill has that name".into()
            }
            Edit::Set { key, value } if self.values.get(key).is_none_or(|now| now == value) => {
                format!("{key} has that value already, or cannot change in this release")
            }
            _ => return None,
        })
    }
}

/// The agent's model, unless it reviews too: a change to it would then reach the verdict.
fn own_model(settings: &Settings) -> Option<&str> {
    let reviews = |name: &&str| settings.reviewer() == Some(*name);
    settings.agent.model.as_deref().filter(|name| !reviews(name))
}

fn paragraphs(text: &str) -> Vec<String> {
    let lines = Vec::from_iter(text.lines());
    let blocks = lines.split(|line| line.trim().is_empty()).filter(|block| !block.is_empty());
    blocks.map(|block| block.join("\n")).collect()
}

impl Control {
    /// A copy of the parent's content with one place changed. No file of settings is read, so
    /// nothing else can differ.
    pub(super) async fn edited(&self, parent: &Release, edit: &Edit) -> Result<Release> {
        let (mut content, runs) = (parent.content.clone(), &self.runs);
        let (before, settings) = (content.pins.read()?, &mut content.pins.settings);
        let mut instructions = paragraphs(&before.agent.instructions);
        match edit {
            Edit::AddInstruction { text } => {
                instructions.push(text.trim().into());
                settings["agent"]["instructions"] = json!(instructions.join("\n\n"));
            }
            Edit::RemoveInstruction { text } => {
                instructions.retain(|it| it.trim() != text.trim());
                settings["agent"]["instructions"] = json!(instructions.join("\n\n"));
            }
            Edit::AddSkill { name, description, text } => {
                let description = json!(description.trim());
                let file = format!("---\nname: {name}\ndescription: {description}\n---\n{text}\n");
                content.skills.push(SkillListing::keep_one(runs, name, file)?);
            }
            Edit::RemoveSkill { name } => {
                let rest =
                    content.skills.iter().filter_map(|it| it.without(runs, name).transpose());
                content.skills = rest.collect::<Result<_>>()?;
            }
            Edit::Set { key, value } => {
                let (path, model) = (key.to_string(), own_model(&before).unwrap_or_default());
                let place = match path.split_once('.') {
                    Some((section, name)) => &mut settings[section][name],
                    None => &mut settings["models"][model][&path],
                };
                *place = match key {
                    Parameter::CostUsd => json!(value),
                    Parameter::Time => json!(format!("{value}s")),
                    _ => json!(*value as u64),
                };
            }
        }
        content.harness = harness_version();
        self.record(content).await
    }
}
