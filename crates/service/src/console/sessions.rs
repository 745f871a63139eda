//! Sign-in sessions. The database holds their hashes, so all servers on it share them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite};
use donegate_core::digest::Digest;

use crate::{Caller, Kind, Result, Service};

pub(super) const SESSION_COOKIE: &str = "donegate_session";
const LIFETIME: Duration = Duration::from_hours(12);
/// Past this, the token's oldest session ends.
const MAX_SESSIONS_PER_TOKEN: i64 = 100;

/// The value of a session or visitor cookie. Not `Debug`, so that it is never logged.
#[derive(Clone)]
pub(super) struct Secret(String);

impl Secret {
    pub(super) fn new() -> Result<Self> {
        crate::access::random_secret().map(Self)
    }

    pub(super) fn sent(headers: &HeaderMap, name: &str) -> Option<Self> {
        // Another program on this host may have left a cookie that is not ASCII.
        let lines = headers.get_all(header::COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let ours = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        ours.value().parse::<Digest>().is_ok().then(|| Self(ours.value().into()))
    }

    /// The CSRF token for forms. It is a hash, so a page that shows it does not reveal the secret.
    pub(super) fn csrf(&self) -> String {
        Digest::of(format!("csrf {}", self.0)).to_string()
    }

    pub(super) fn cookie(&self, name: &'static str, asked: &HeaderMap) -> Cookie<'static> {
        // The server speaks plain HTTP. Only the browser knows of a proxy with TLS in front.
        let origin = asked.get(header::ORIGIN);
        let has_tls = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
        let cookie = Cookie::build((name, self.0.clone())).path("/console").http_only(true);
        cookie.same_site(SameSite::Strict).secure(has_tls).build()
    }

    fn hash(&self) -> String {
        Digest::of(&self.0).to_string()
    }
}

pub(super) async fn begin(service: &Service, caller: &Caller) -> Result<Secret> {
    let (secret, pool, now) = (Secret::new()?, service.database.pool(), SystemTime::now());
    let insert = sqlx::query("INSERT INTO sessions VALUES ($1, $2, $3)").bind(secret.hash());
    insert.bind(&caller.token_id).bind(millis(now + LIFETIME)).execute(pool).await?;
    let prune = sqlx::query(
        "DELETE FROM sessions WHERE expires <= $1 OR (token = $2 AND hash NOT IN
            (SELECT hash FROM sessions WHERE token = $2 ORDER BY expires DESC LIMIT $3))",
    );
    prune
        .bind(millis(now))
        .bind(&caller.token_id)
        .bind(MAX_SESSIONS_PER_TOKEN)
        .execute(pool)
        .await?;
    Ok(secret)
}

/// `None` once the session has ended, or its token has.
pub(super) async fn holder(service: &Service, secret: &Secret) -> Result<Option<Caller>> {
    let find = sqlx::query_scalar("SELECT token FROM sessions WHERE hash = $1 AND expires > $2");
    let find = find.bind(secret.hash()).bind(millis(SystemTime::now()));
    let token: Option<String> = find.fetch_optional(service.database.pool()).await?;
    let Some(token) = token else { return Ok(None) };
    match service.caller(&token).await {
        Err(error) if error.kind == Kind::Unauthenticated => Ok(None),
        other => other.map(Some),
    }
}

pub(super) async fn end(service: &Service, secret: &Secret) -> Result<()> {
    let delete = sqlx::query("DELETE FROM sessions WHERE hash = $1").bind(secret.hash());
    Ok(delete.execute(service.database.pool()).await.map(drop)?)
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
