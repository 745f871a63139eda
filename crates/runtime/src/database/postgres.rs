//! A server that any number of machines share.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, Connection, Executor};
use url::Url;

use super::{Database, Schema, URL_VARIABLE, create};
use crate::store::StoreError;

pub(super) const ADVICE: &str =
    "Check that the server is up, and DONEGATE_DATABASE_URL. Every committed step is kept";

/// A process that freezes inside a transaction must not hold a run's row against its successor.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '4s'";

pub(super) async fn open(
    home: &Path,
    url: &OsStr,
    schema: &Schema,
) -> Result<Database, StoreError> {
    let refuse = |cause| StoreError::Address(format!("{URL_VARIABLE} {cause}"));
    if !cfg!(feature = "fleet") {
        return Err(refuse("is set, but this donegate was built without the `fleet` feature"));
    }
    let url = Url::parse(url.to_string_lossy().trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    let url = url.ok_or_else(|| refuse("must look like postgres://USER:PASSWORD@HOST/DATABASE"))?;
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
    let first = tokio::time::timeout(Duration::from_secs(10), AnyConnection::connect(url.as_str()));
    let first = first.await.unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())));
    first.map_err(database.failed())?.close().await.map_err(database.failed())?;
    prepare(database, schema).await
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
