//! A server that any number of machines share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use donegate_core::text::one_line;
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, Connection, Executor};
use url::Url;

use super::{Database, Schema, URL_VARIABLE, create, within};
use crate::store::StoreError;

pub(super) const ADVICE: &str =
    "Check that the server is up, and DONEGATE_DATABASE_URL. Every committed step is kept";

/// A process that freezes inside a transaction must not hold a run's row against its successor.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '4s'";

const OPTIONS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

pub(super) async fn open(
    home: &Path,
    url: &OsStr,
    schema: &Schema,
) -> Result<Database, StoreError> {
    let refuse = |cause: &str| StoreError::Address(format!("{URL_VARIABLE} {cause}"));
    if !cfg!(feature = "fleet") {
        return Err(refuse("is set, but this donegate was built without the `fleet` feature"));
    }
    let url = Url::parse(url.to_string_lossy().trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    let url = url.ok_or_else(|| refuse("must look like postgres://USER:PASSWORD@HOST/DATABASE"))?;
    check_options(&url).map_err(|cause| refuse(&cause))?;
    let pool = AnyPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(10))
        .after_connect(|it, _| Box::pin(async { it.execute(SESSION).await.map(drop) }))
        .connect_lazy(url.as_str())
        .map_err(|_| refuse("cannot be read"))?;
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(5432));
    let place = format!("postgres://{host}:{port}{}", url.path()).into();
    let database = Database { home: home.into(), pool, is_shared: true, place };
    // A pool tries again and again, and then reports only that it has timed out.
    let first = within(Duration::from_secs(10), AnyConnection::connect(url.as_str())).await;
    first.map_err(database.failed())?.close().await.map_err(database.failed())?;
    prepare(database, schema).await
}

/// The client ignores what it does not know, and unless told falls back to plain text.
fn check_options(url: &Url) -> Result<(), String> {
    let options: BTreeMap<_, _> = url.query_pairs().collect();
    if let Some(unknown) = options.keys().find(|key| !OPTIONS.contains(&key.as_ref())) {
        let unknown = one_line(unknown, 40);
        return Err(format!("has the unknown option `{unknown}`. Use {}", OPTIONS.join(", ")));
    }
    let mode = options.get("sslmode").map(|mode| mode.to_lowercase());
    if options.contains_key("sslrootcert")
        && !mode.as_ref().is_some_and(|it| it.starts_with("verify-"))
    {
        return Err(
            "has `sslrootcert`, which only `sslmode=verify-full` or `verify-ca` uses".into()
        );
    }
    let host = options.get("host").map_or(url.host_str().unwrap_or_default(), AsRef::as_ref);
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_local = host.to_lowercase().starts_with("%2f")
        || host.starts_with('/')
        || ["", "localhost"].contains(&host)
        || address.is_ok_and(|it| it.is_loopback());
    if !is_local && mode.is_none() {
        return Err("names another machine. Add `?sslmode=verify-full`, or `?sslmode=disable` \
                    to send it everything in the clear"
            .into());
    }
    Ok(())
}

pub(super) async fn prepare(database: Database, schema: &Schema) -> Result<Database, StoreError> {
    if !database.has(schema, "SELECT 1 WHERE to_regclass('formats') IS NOT NULL").await? {
        let mut change = database.begin_write().await.map_err(database.failed())?;
        // `IF NOT EXISTS` fails when two processes create a table at the same moment.
        let alone = "SELECT 1 FROM pg_advisory_xact_lock(hashtext('donegate'))";
        sqlx::query(alone).execute(&mut *change).await.map_err(database.failed())?;
        // Text then sorts as it does in SQLite, whatever the server's locale.
        let tables = schema.tables.replace(" TEXT", " TEXT COLLATE \"C\"");
        create(change, schema, tables).await.map_err(database.failed())?;
    }
    Ok(database)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_to_another_machine_is_never_a_default_or_a_slip() {
        let check = |rest: &str| check_options(&Url::parse(&format!("postgres://{rest}")).unwrap());
        for fine in [
            "u:p@127.0.0.1/d",
            "[::1]:5/d",
            "localhost/d",
            "/d?host=/run/postgresql",
            "db.example/d?sslmode=disable",
            "db.example/d?sslmode=verify-full&sslrootcert=ca.pem",
        ] {
            assert_eq!(check(fine), Ok(()), "{fine}");
        }
        for (wrong, words) in [
            ("db.example/d", "another machine"),
            ("localhost/d?host=db.example", "another machine"),
            ("db.example/d?ssl_mode=require", "`ssl_mode`"),
            ("db.example/d?sslmode=require&sslrootcert=ca.pem", "verify-full"),
            ("localhost/d?sslpassword=planted", "`sslpassword`"),
        ] {
            let cause = check(wrong).unwrap_err();
            assert!(cause.contains(words) && !cause.contains("planted"), "{cause}");
        }
    }
}
