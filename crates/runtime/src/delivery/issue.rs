//! A goal from an issue on a forge.

use donegate_core::settings::Settings;
use donegate_host::environment::Environment;
use reqwest::Url;

use super::error::{DeliveryError, Result};
use super::forge::Forge;
use crate::settings::Flag;

/// The settings that make the issue at `address` a run's goal. Only its title and its description
/// are read, since anyone can add a comment.
pub async fn issue_flags(
    address: &str,
    settings: &Settings,
    env: &Environment,
) -> Result<Vec<Flag>> {
    let wrong = || DeliveryError::NotAnIssue(address.into());
    let url = Url::parse(address.trim()).map_err(|_| wrong())?;
    let forge = Forge::at(url.host_str().ok_or_else(wrong)?, settings, env)?;
    let names = forge.names_in(url.path()).ok_or_else(wrong)?;
    let (project, number) = match names[..] {
        [ref project @ .., "-", "issues" | "work_items", number]
        | [ref project @ .., "issues", number] => (project, number),
        _ => return Err(wrong()),
    };
    let number = number.parse().ok().filter(|_| project.len() >= 2).ok_or_else(wrong)?;
    let goal = forge.issue(&project.join("/"), number).await?;
    let flag = |key, value: serde_json::Value| Flag::new("--issue", key, value);
    Ok(vec![
        flag("goal", goal.replace("\r\n", "\n").replace('\0', "").into()),
        flag("goal_is_outside_text", true.into()),
        flag("deliver.closes", forge.page(&names.join("/")).into()),
    ])
}
