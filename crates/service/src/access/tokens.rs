//! Tokens. Only the SHA-256 of a secret is stored: it is too long to guess, so it needs no salt.

use std::time::{Duration, SystemTime};

use donegate_core::digest::Digest;
use donegate_core::text::one_line;
use donegate_runtime::runs::Runs;
use donegate_store::Store;
use donegate_store::database::Database;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Grant, Role};
use crate::{Kind, Result, tables};

const MIN_SECRET_BYTES: usize = 16;
const MAX_NAME_CHARS: usize = 64;
const MAX_LIFETIME: Duration = Duration::from_hours(24 * 3660);

// This is a stored format. A doc comment would show in the OpenAPI document.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub grant: Grant,
    pub created_at: String,
    pub created_by: String,
    pub expires_at: Option<String>,
    pub revoked_at: Option<String>,
    /// It came from `DONEGATE_TOKEN`, and works only on a server that still has it there.
    pub from_environment: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    #[serde(flatten)]
    pub grant: Grant,
    /// A time such as `90d`.
    #[serde(default)]
    pub expires_in: Option<String>,
}

/// Not `Debug`, since it holds the secret.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Minted {
    /// Shown this once.
    pub secret: String,
    #[serde(flatten)]
    pub token: Token,
}

pub struct Tokens {
    database: Database,
    /// The hash of this process's `DONEGATE_TOKEN`.
    first: Option<String>,
}

type Row = (String, String, Option<String>);

impl Token {
    pub fn has_expired(&self) -> bool {
        self.expires_at.as_ref().is_some_and(|expiry| *expiry <= timestamp(SystemTime::now()))
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.revoked_at.is_none() && !self.has_expired()
    }

    fn new(name: String, grant: Grant, by: &str) -> Self {
        let (id, created_at, created_by) =
            (Store::new_id(), timestamp(SystemTime::now()), by.into());
        let (expires_at, revoked_at, from_environment) = (None, None, false);
        Self { id, name, grant, created_at, created_by, expires_at, revoked_at, from_environment }
    }

    fn of((_, body, revoked_at): &Row) -> Result<Self> {
        Ok(Self { revoked_at: revoked_at.clone(), ..serde_json::from_str(body)? })
    }
}

impl Tokens {
    /// Opens the tokens for a process that can write the store, and so needs no token itself.
    pub async fn open(runs: &Runs) -> Result<Self> {
        Ok(Self { database: tables::open(runs).await?, first: None })
    }

    pub(crate) async fn for_server(database: Database, secret: Option<String>) -> Result<Self> {
        let secret = secret.as_deref().map(str::trim);
        let tokens = Self { database, first: secret.map(hash) };
        if let Some(secret) = secret {
            if secret.len() < MIN_SECRET_BYTES || !secret.bytes().all(|it| it.is_ascii_graphic()) {
                return Err(Kind::Invalid.error(format!(
                    "DONEGATE_TOKEN must have at least {MIN_SECRET_BYTES} ASCII characters, and no \
                     spaces. Make one with `openssl rand -hex 32`"
                )));
            }
            let grant = Grant { roles: [Role::Admin].into(), ..Grant::default() };
            let token = Token::new("admin".into(), grant, "DONEGATE_TOKEN");
            tokens.insert(&Token { from_environment: true, ..token }, secret).await?;
        }
        if !tokens.rows().await?.iter().any(|row| tokens.holder_of(Some(row)).is_ok()) {
            return Err(Kind::Invalid.error(
                "nobody could call this server, since it has no valid token. Set DONEGATE_TOKEN to \
                 a new secret, or run `donegate token create NAME --role admin`",
            ));
        }
        Ok(tokens)
    }

    pub async fn create(&self, new: NewToken, by: &str) -> Result<Minted> {
        let mut token = Token::new(checked_name(&new.name)?, new.grant.checked()?, by);
        token.expires_at = new.expires_in.as_deref().map(expiry).transpose()?;
        let secret = format!("dg_{}", random_secret()?);
        self.insert(&token, &secret).await?;
        tracing::info!(token = token.id, name = token.name, by, "a token was created");
        Ok(Minted { secret, token })
    }

    /// Newest first, with the revoked ones.
    pub async fn list(&self) -> Result<Vec<Token>> {
        let mut all = self.rows().await?.iter().map(Token::of).collect::<Result<Vec<_>>>()?;
        all.sort_by(|a, b| b.created_at.cmp(&a.created_at));
        Ok(all)
    }

    /// Revokes the token with this id, or all tokens with this name.
    pub async fn revoke(&self, wanted: &str, by: &str) -> Result<Vec<Token>> {
        let wanted = wanted.trim().to_lowercase();
        let mut found = self.list().await?;
        found.retain(|token| token.id == wanted || token.name == wanted);
        if found.is_empty() {
            return Err(Kind::NotFound.error(format!(
                "there is no token `{}`. `donegate token list` shows the tokens",
                one_line(&wanted, 80)
            )));
        }
        for token in found.iter_mut().filter(|token| token.revoked_at.is_none()) {
            let now = token.revoked_at.insert(timestamp(SystemTime::now())).clone();
            let revoke = sqlx::query("UPDATE tokens SET revoked = $1 WHERE id = $2");
            revoke.bind(now).bind(&token.id).execute(self.database.pool()).await?;
            tracing::info!(token = token.id, name = token.name, by, "a token was revoked");
        }
        Ok(found)
    }

    pub(crate) async fn holder(&self, secret: &str) -> Result<Caller> {
        let row = sqlx::query_as("SELECT hash, body, revoked FROM tokens WHERE hash = $1");
        let row = row.bind(hash(secret.trim())).fetch_optional(self.database.pool()).await?;
        self.holder_of(row.as_ref())
    }

    pub(crate) async fn holder_by_id(&self, id: &str) -> Result<Caller> {
        let row = sqlx::query_as("SELECT hash, body, revoked FROM tokens WHERE id = $1");
        self.holder_of(row.bind(id).fetch_optional(self.database.pool()).await?.as_ref())
    }

    /// The grants of the valid tokens with this name, including other servers' `DONEGATE_TOKEN`.
    pub(crate) async fn grants_of(&self, name: &str) -> Result<Vec<Grant>> {
        let own = self.list().await?.into_iter().filter(|it| it.name == name && it.is_valid());
        Ok(own.map(|token| token.grant).collect())
    }

    fn holder_of(&self, row: Option<&Row>) -> Result<Caller> {
        let cause = match row.map(Token::of).transpose()? {
            None => "is not known here",
            Some(token) if token.revoked_at.is_some() => "was revoked",
            Some(token) if token.has_expired() => "has expired",
            Some(token) if token.from_environment && self.first.as_ref() != row.map(|it| &it.0) => {
                "is no longer the server's DONEGATE_TOKEN"
            }
            Some(Token { id, name, grant, .. }) => return Ok(Caller { token_id: id, name, grant }),
        };
        Err(Kind::Unauthenticated.error(format!("the token {cause}. Ask an admin for a new one")))
    }

    async fn rows(&self) -> Result<Vec<Row>> {
        let all = sqlx::query_as("SELECT hash, body, revoked FROM tokens");
        Ok(all.fetch_all(self.database.pool()).await?)
    }

    /// An existing secret's row is left alone, so a revoked secret stays revoked.
    async fn insert(&self, token: &Token, secret: &str) -> Result<()> {
        let insert = "INSERT INTO tokens VALUES ($1, $2, $3, NULL) ON CONFLICT (hash) DO NOTHING";
        let insert = sqlx::query(insert).bind(&token.id).bind(hash(secret));
        insert.bind(serde_json::to_string(token)?).execute(self.database.pool()).await?;
        Ok(())
    }
}

pub(crate) fn random_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| Kind::Unavailable.error(error))?;
    Ok(hex::encode(random))
}

fn hash(secret: &str) -> String {
    Digest::of(secret).to_string()
}

/// Formats the time as text that sorts chronologically.
fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

fn expiry(life: &str) -> Result<String> {
    let life = humantime::parse_duration(life).ok().filter(|life| *life <= MAX_LIFETIME);
    let advice = "a token's life must be a time such as `90d`, of ten years at most";
    Ok(timestamp(SystemTime::now() + life.ok_or_else(|| Kind::Invalid.error(advice))?))
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_.@+".contains(c))
}

/// Lower-cases the name, so that `Ci` and `ci` are one submitter.
fn checked_name(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase();
    let looks_like_id = name.len() == 12 && name.chars().all(|c| c.is_ascii_hexdigit());
    if !is_name(&name) || looks_like_id || name.chars().count() > MAX_NAME_CHARS {
        return Err(Kind::Invalid.error(format!(
            "`{}` cannot name a token. Use up to {MAX_NAME_CHARS} letters, digits and `-_.@+`, unlike \
             an id",
            one_line(&name, 80)
        )));
    }
    Ok(name)
}
