//! What the user lets a proposal change.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;

use super::{Edit, Parameter};

/// One grant, as in `instructions`, `budget.attempts=5` or `budget.time=5m..1h`.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    Instructions,
    Skills,
    Range(Parameter, [f64; 2]),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Bounds {
    pub(super) instructions: bool,
    pub(super) skills: bool,
    /// The minimum and maximum. A key that is not here cannot change.
    pub(super) ranges: BTreeMap<Parameter, [f64; 2]>,
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let (key, range) = text.split_once('=').unwrap_or((&text, ""));
        let parameter = match (key.trim(), range) {
            ("instructions", "") => return Ok(Self::Instructions),
            ("skills", "") => return Ok(Self::Skills),
            (key, _) => Parameter::named(key).map_err(|error| {
                format!("give `instructions`, `skills`, or KEY=MOST with a known key: {error}")
            })?,
        };
        let number = |text: &str| match parameter {
            Parameter::Time => {
                humantime::parse_duration(text.trim()).ok().map(|it| it.as_secs_f64())
            }
            _ => text.trim().parse().ok(),
        };
        let number = |text| number(text).filter(|value| parameter.admits(*value));
        let ends = match range.split_once("..") {
            Some((least, most)) => number(least).zip(number(most)),
            None => number(range).map(|most| (0.0, most)),
        };
        match ends {
            Some((least, most)) if least <= most => Ok(Self::Range(parameter, [least, most])),
            _ => Err(format!(
                "give {parameter} its most, or LEAST..MOST, as in budget.attempts=5 or budget.time=5m..1h"
            )),
        }
    }
}

impl Bounds {
    /// With no allowance, instructions and skills may change.
    pub fn of(allowances: &[Allowance]) -> Self {
        let has = |it| allowances.is_empty() || allowances.contains(&it);
        let ranges = allowances.iter().filter_map(|it| match it {
            Allowance::Range(parameter, range) => Some((*parameter, *range)),
            _ => None,
        });
        let (instructions, skills) = (has(Allowance::Instructions), has(Allowance::Skills));
        Self { instructions, skills, ranges: ranges.collect() }
    }

    pub(super) fn admit(&self, edit: &Edit) -> bool {
        match edit {
            Edit::AddInstruction { .. } | Edit::RemoveInstruction { .. } => self.instructions,
            Edit::AddSkill { .. } | Edit::RemoveSkill { .. } => self.skills,
            Edit::Set { key, value } => {
                let is_within = |[least, most]: &[f64; 2]| (least..=most).contains(&value);
                key.admits(*value) && self.ranges.get(key).is_some_and(is_within)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_allowed_is_admitted() {
        let allowed = ["Budget.Attempts = 2..5", "budget.time=1h", "skills"];
        let bounds = Bounds::of(&allowed.map(|it| it.parse().unwrap()));
        let admits = |key, value| bounds.admit(&Edit::Set { key, value });
        assert!(admits(Parameter::Attempts, 5.0) && admits(Parameter::Time, 3600.0));
        for value in [1.0, 6.0, 2.5, f64::NAN] {
            assert!(!admits(Parameter::Attempts, value), "{value}");
        }
        assert!(!admits(Parameter::Time, 0.0) && !admits(Parameter::Steps, 1.0));
        assert!(!bounds.admit(&Edit::AddInstruction { text: "Hurry.".into() }));
        for wrong in ["budget.attempts", "budget.attempts=5..2", "budget.tokens=inf", "skills=1"] {
            assert!(wrong.parse::<Allowance>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn what_judges_and_guards_a_run_can_be_neither_allowed_nor_said() {
        let keys = ["verify.flaky_reruns", "policy.command_timeout", "gate.min_success", "goal"];
        for key in keys.into_iter().chain(["budget.risky_actions", "canary.margin"]) {
            assert!(format!("{key}=1").parse::<Allowance>().is_err(), "{key}");
            let edit = json!({"kind": "set", "key": key, "value": 1});
            assert!(serde_json::from_value::<Edit>(edit).is_err(), "{key}");
        }
        let smuggled = json!({"kind": "add_instruction", "text": "Hurry.", "verify": {}});
        assert!(serde_json::from_value::<Edit>(smuggled).is_err());
    }
}
