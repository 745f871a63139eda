//! Releases: immutable records, named by their content, of all that decides how an agent behaves.

mod diff;
mod skills;

use donegate_core::digest::Digest;
use donegate_core::text::one_line;
use donegate_runtime::runs::harness_version;
use donegate_runtime::settings::{Pinned, Pins, Sources};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ledger::now;
use crate::{Control, ControlError, Result};
pub use diff::Difference;
pub use skills::SkillListing;

const MAX_NAME: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub id: String,
    pub created_at: String,
    #[serde(flatten)]
    pub content: Content,
}

/// All that the id rests on. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    /// The name that this release is a version of. One release of a name serves at a time.
    pub name: String,
    /// The harness version that made the release, with a digest of its prompts and tools.
    pub harness: String,
    #[serde(flatten)]
    pub pins: Pins,
    /// Replaces `agent.skills`. The state folder has copies of these files.
    pub skills: Vec<SkillListing>,
    /// The digest of the content of `gate.suite`.
    pub suite: Option<Digest>,
}

impl Release {
    /// The harness version that made the release, if it differs from this one.
    pub fn other_harness(&self) -> Option<&str> {
        Some(self.content.harness.as_str()).filter(|made_by| *made_by != harness_version())
    }
}

impl Control {
    /// Pins the task file and the flags of `sources`, on top of their release if they have one.
    pub async fn create(&self, name: &str, sources: &Sources) -> Result<Release> {
        let name = checked_name(name)?;
        let mut pins = Pins::of(sources)?;
        let settings = pins.read()?;
        let suite = settings.gate.suite.map(|folder| self.suite(&folder)).transpose()?;
        let skills = settings.agent.skills.iter().map(|it| skills::keep(&self.runs, it));
        let skills = skills.collect::<Result<_>>()?;
        pins.settings["agent"]["skills"] = json!([]);
        let suite = suite.map(|suite| suite.content);
        self.record(Content { name, harness: harness_version(), pins, skills, suite }).await
    }

    pub(crate) async fn record(&self, content: Content) -> Result<Release> {
        let mut body = json!(content);
        body.sort_all_objects();
        let body = body.to_string();
        let id = Digest::of(&body).short();
        let insert = "INSERT INTO releases VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let insert = sqlx::query(insert).bind(&id).bind(content.name).bind(now()).bind(body);
        insert.execute(self.ledger.pool()).await?;
        self.release(&id).await
    }

    /// Newest first.
    pub async fn releases(&self) -> Result<Vec<Release>> {
        let all =
            sqlx::query_as("SELECT id, created, body FROM releases ORDER BY created DESC, id");
        all.fetch_all(self.ledger.pool()).await?.into_iter().map(read).collect()
    }

    /// The release with this id, or the start of one, or the one that this name serves.
    pub async fn release(&self, wanted: &str) -> Result<Release> {
        let id = match self.known_name(wanted).await? {
            Some(name) => self.rollout(&name).await?.serving_or_advice()?.to_owned(),
            None => wanted.trim().to_lowercase(),
        };
        let alike = "SELECT id, created, body FROM releases WHERE $1 <> '' AND substr(id, 1, length($1)) = $1";
        let alike = sqlx::query_as(alike).bind(id);
        let mut found = alike.fetch_all(self.ledger.pool()).await?;
        let wanted = one_line(wanted, 80);
        match found.len() {
            1 => read(found.remove(0)),
            0 => Err(ControlError::WrongCall(format!(
                "there is no release `{wanted}`. `donegate release list` shows the releases"
            ))),
            _ => Err(ControlError::WrongCall(format!(
                "more than one release begins with `{wanted}`. Give more of the id"
            ))),
        }
    }

    /// `wanted` in its stored form, if some release has it as its name.
    pub async fn known_name(&self, wanted: &str) -> Result<Option<String>> {
        let known = sqlx::query_scalar("SELECT name FROM releases WHERE name = $1 LIMIT 1");
        let known = known.bind(wanted.trim().to_lowercase());
        Ok(known.fetch_optional(self.ledger.pool()).await?)
    }

    pub async fn name(&self, wanted: &str) -> Result<String> {
        self.known_name(wanted).await?.ok_or_else(|| {
            ControlError::WrongCall(format!(
                "no release has the name `{}`. `donegate release list` shows the names",
                one_line(wanted, 80)
            ))
        })
    }

    /// The release as the settings of a run.
    pub fn pin(&self, release: &Release) -> Result<Pinned> {
        let mut pins = release.content.pins.clone();
        let copies = release.content.skills.iter().map(|it| skills::copy_of(&self.runs, it));
        pins.settings["agent"]["skills"] = json!(copies.collect::<Result<Vec<_>>>()?);
        let harness = release.other_harness().map(Into::into);
        Ok(Pinned { id: release.id.clone(), harness, pins })
    }
}

fn read((id, created_at, body): (String, String, String)) -> Result<Release> {
    if Digest::of(&body).short() != id {
        return Err(ControlError::Damaged(format!("release {id}")));
    }
    Ok(Release { id, created_at, content: serde_json::from_str(&body)? })
}

fn checked_name(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase();
    let is_word = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let looks_like_id = name.len() == 12 && name.chars().all(|c| c.is_ascii_hexdigit());
    if !is_word || looks_like_id || name.chars().count() > MAX_NAME {
        return Err(ControlError::WrongCall(format!(
            "`{}` cannot name a release. Use up to {MAX_NAME} letters, digits, hyphens, underscores \
             and dots, unlike an id",
            one_line(&name, 80)
        )));
    }
    Ok(name)
}
