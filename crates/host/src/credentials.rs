//! Short-lived secrets that a user's command prints, each cached until shortly before it expires.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::settings::{CommandLine, CredentialSettings, Settings};
use donegate_core::text::{one_line, readable};
use donegate_sandbox::awake::timeout;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::environment::{Environment, variable};
use crate::secrets::Secrets;

const TIME_LIMIT: Duration = Duration::from_mins(1);
const MAX_OUTPUT: u64 = 64 << 10;
/// The share of its lifetime for which a secret is reused, so that it never expires during a call.
const USED_FOR: f64 = 0.8;
/// Longer than any run, and short enough that adding it to a time cannot overflow.
const LONGEST_LIFE: Duration = Duration::from_hours(365 * 24);

#[derive(Debug, thiserror::Error)]
#[error("the command of `credentials.{name}` {cause}. Run it by hand to see what it needs")]
pub struct MintError {
    name: String,
    cause: String,
}

/// Fresh secrets by the names of their variables.
#[derive(Clone, Default, PartialEq)]
pub struct Minted(BTreeMap<String, String>);

/// Runs the commands under `[credentials]`. Clones share one cache.
#[derive(Clone)]
pub struct Credentials(Arc<Cache>);

struct Cache {
    sources: BTreeMap<String, (CredentialSettings, Mutex<Option<Secret>>)>,
    env: Environment,
    secrets: Secrets,
}

struct Secret {
    value: String,
    /// By the wall clock, which goes on while the machine sleeps.
    stale_at: SystemTime,
}

impl Credentials {
    /// Every minted value is added to `secrets`, so that it gets redacted.
    pub fn new(settings: &Settings, env: &Environment, secrets: &Secrets) -> Self {
        let sources = settings.credentials.clone().into_iter();
        let sources = sources.map(|(name, source)| (name, (source, Mutex::default()))).collect();
        Self(Arc::new(Cache { sources, env: env.clone(), secrets: secrets.clone() }))
    }

    pub fn mints(&self, name: &str) -> bool {
        self.0.sources.contains_key(name)
    }

    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    /// Values for the `names` that have a command. Concurrent callers share one run of it.
    pub async fn mint(&self, names: Vec<&String>) -> Result<Minted, MintError> {
        let mut minted = Minted::default();
        for name in names {
            let Some((source, kept)) = self.0.sources.get(name) else { continue };
            let mut kept = kept.lock().await;
            let secret = match kept.take().filter(|it| SystemTime::now() < it.stale_at) {
                Some(secret) => secret,
                None => self
                    .run(source)
                    .await
                    .map_err(|cause| MintError { name: name.clone(), cause })?,
            };
            minted.0.insert(name.clone(), kept.insert(secret).value.clone());
        }
        Ok(minted)
    }

    /// The harness's variables, overridden by `minted`.
    pub fn environment(&self, minted: &Minted) -> Environment {
        let minted = minted.0.iter().map(|(name, value)| (name.into(), value.into()));
        self.0.env.clone().into_iter().chain(minted).collect()
    }

    /// Drops cached secrets that a server refused before they were due to expire.
    pub async fn discard(&self, refused: &Minted) {
        for (name, (_, kept)) in &self.0.sources {
            if let Some(value) = refused.0.get(name) {
                kept.lock().await.take_if(|secret| secret.value == *value);
            }
        }
    }

    async fn run(&self, source: &CredentialSettings) -> Result<Secret, String> {
        let asked = SystemTime::now();
        let printed = timeout(TIME_LIMIT, self.output_of(&source.command)).await;
        let printed = printed.map_err(|_| "gave no answer in a minute")??;
        let (value, life) = parse(&String::from_utf8_lossy(&printed), asked)?;
        self.0.secrets.learn([value.as_str().into()]);
        let life = life.unwrap_or(source.lifetime).min(LONGEST_LIFE);
        Ok(Secret { value, stale_at: asked + life.mul_f64(USED_FOR) })
    }

    async fn output_of(&self, line: &CommandLine) -> Result<Vec<u8>, String> {
        let mut command = Command::new("/bin/sh");
        match line {
            CommandLine::Shell(script) => command.args(["-c", script]),
            CommandLine::Argv(words) => {
                command.args(["-c", r#"exec "$@""#, "donegate"]).args(words)
            }
        };
        // Not the repository: an applied patch may have changed the script that a path names.
        let home = variable(&self.0.env, "HOME").map(Path::new).filter(|home| home.is_dir());
        command.current_dir(home.unwrap_or(Path::new("/"))).env_clear().envs(&self.0.env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            command.kill_on_drop(true).spawn().map_err(|it| format!("cannot start: {it}"))?;
        // Read in a task, since a daemon that the command starts may keep standard error open.
        let stderr = tokio::spawn(read_bounded(child.stderr.take()));
        let printed = read_bounded(child.stdout.take()).await;
        if printed.len() as u64 == MAX_OUTPUT {
            return Err("printed too much for a secret".into());
        }
        let status = child.wait().await.map_err(|it| format!("was lost: {it}"))?;
        if status.success() {
            return Ok(printed);
        }
        let stderr = readable(&stderr.await.unwrap_or_default());
        Err(format!("failed ({status}): {}", one_line(&self.0.secrets.redact(&stderr), 300)))
    }
}

async fn read_bounded(pipe: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // After a read error, the bytes so far are still the best answer.
        let _ = pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await;
    }
    bytes
}

/// The secret and its lifetime. Errors never quote the output, which may hold the secret.
fn parse(printed: &str, now: SystemTime) -> Result<(String, Option<Duration>), &'static str> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    if !printed.starts_with('{') {
        let is_one = printed.lines().count() == 1;
        return is_one
            .then(|| (printed.into(), None))
            .ok_or("must print the secret alone, on one line");
    }
    let json: Value = serde_json::from_str(printed).map_err(|_| "printed broken JSON")?;
    let value = ["token", "access_token", "accessToken"].iter().find_map(|key| json[key].as_str());
    let value = value.filter(|value| !value.is_empty()).ok_or("printed JSON with no `token`")?;
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let end = match (json.get("expires_in"), json.get("expires_at").or(json.get("expires_on"))) {
        (None, None) => return Ok((value.into(), None)),
        (Some(life), _) => number(life).and_then(|it| now.checked_add(Duration::from_secs(it))),
        (None, Some(end)) => match number(end) {
            Some(seconds) => SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)),
            None => end.as_str().and_then(|it| it.parse::<jiff::Timestamp>().ok()?.try_into().ok()),
        },
    };
    let end = end.ok_or("printed an expiry that is neither whole seconds nor an RFC 3339 time")?;
    Ok((value.into(), Some(end.duration_since(now).unwrap_or_default())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_comes_bare_or_in_json_with_its_expiry() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(100);
        for (printed, seconds) in [
            ("\u{feff}planted\r\n", None),
            (r#"{"token": "planted"}"#, None),
            (r#"{"access_token": "planted", "expires_in": "60"}"#, Some(60)),
            (r#"{"accessToken": "planted", "expires_on": 130}"#, Some(30)),
            (r#"{"token": "planted", "expires_at": "1970-01-01T01:02:00+01:00"}"#, Some(20)),
            (r#"{"token": "planted", "expires_at": 5}"#, Some(0)),
        ] {
            assert_eq!(
                parse(printed, now),
                Ok(("planted".into(), seconds.map(Duration::from_secs)))
            );
        }
        for printed in
            ["", "Welcome\nplanted", "{planted", "{}", r#"{"token": "a", "expires_at": "soon"}"#]
        {
            assert!(parse(printed, now).is_err(), "{printed}");
        }
    }
}
