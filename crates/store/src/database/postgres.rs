//! The PostgreSQL backend, shared by any number of machines, perhaps behind a pooler.
//!
//! A pooler in transaction mode gives each transaction another session. So nothing here outlives a
//! transaction: no setting, no lock and no prepared statement. Even a lone statement gets one, since
//! the client parses it and binds it in two exchanges.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use sqlx::any::AnyRow;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions};
use sqlx::{Any, ConnectOptions, Connection, Either, Execute, Executor, PgConnection};

use super::address::Address;
use super::pool::Step;
use super::{Database, OnFullDisk, Pool, Schema, URL_VARIABLE, create, within};
use crate::{Result, StoreError};

pub(super) const ADVICE: &str =
    "Check that the server is up, and DONEGATE_DATABASE_URL. Every committed step is kept";
const ADVICE_ON_BINDING: &str = "Check that the server is up, and DONEGATE_DATABASE_URL. For its \
    `channel_binding=require`, donegate verifies the server's certificate and name. If a private \
    authority signed that, add `sslrootcert=FILE`";

/// The timeout keeps a frozen process from locking a run's row against its successor.
pub(super) const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '4s'";

pub(super) async fn open(home: &Path, url: &OsStr, schema: &Schema) -> Result<Database> {
    let refuse = |cause: &str| StoreError::Address(format!("{URL_VARIABLE} {cause}"));
    let Address { url, replaces_binding } =
        Address::parse(&url.to_string_lossy()).map_err(|cause| refuse(&cause))?;
    let options = PgConnectOptions::from_url(&url).map_err(|_| refuse("cannot be read"))?;
    // PgBouncer refuses a client that sets `extra_float_digits`, and no column holds a float.
    let options = options.extra_float_digits(None).statement_cache_capacity(0);
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(5432));
    let place = format!("postgres://{host}:{port}{}", url.path());
    // A pool would retry and then report only a timeout, so connect once to get the cause.
    let first = within(Duration::from_secs(10), options.connect().and_then(Connection::close));
    if let Err(source) = first.await {
        let advice = if replaces_binding { ADVICE_ON_BINDING } else { ADVICE };
        return Err(StoreError::Database { place, source, advice });
    }
    let pool = PgPoolOptions::new().max_connections(10).acquire_timeout(Duration::from_secs(10));
    let pool = Pool::Postgres(pool.connect_lazy_with(options));
    prepare(Database::new(home, pool, &place, OnFullDisk::Fail), schema).await
}

pub(super) async fn prepare(database: Database, schema: &Schema) -> Result<Database> {
    if !database.has(schema, "SELECT 1 WHERE to_regclass('formats') IS NOT NULL").await? {
        let mut tx = database.begin_write().await.map_err(database.failed())?;
        // `IF NOT EXISTS` fails when two processes create a table at the same moment.
        let alone = "SELECT 1 FROM pg_advisory_xact_lock(hashtext('donegate'))";
        sqlx::query(alone).execute(&mut *tx).await.map_err(database.failed())?;
        // Text then sorts as it does in SQLite, whatever the server's locale.
        let tables = schema.tables.replace(" TEXT", " TEXT COLLATE \"C\"");
        create(*tx, schema, tables).await.map_err(database.failed())?;
    }
    Ok(database)
}

/// Collects all rows, so that no transaction waits for a slow reader. sqlx's `Any` driver would do
/// this conversion, but accepts only the options that fit in a URL.
pub(super) async fn perform<'q>(
    transaction: &mut PgConnection,
    mut query: impl Execute<'q, Any>,
) -> sqlx::Result<Vec<Step>> {
    let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
    let arguments = arguments.map(|it| it.convert_into::<PgArguments>()).transpose();
    let steps = transaction.fetch_many((query.sql(), arguments.map_err(sqlx::Error::Encode)?));
    let steps = steps.map(|step| match step? {
        Either::Left(done) => Ok(Either::Left(done.into())),
        Either::Right(row) => AnyRow::try_from(&row).map(Either::Right),
    });
    steps.try_collect().await
}

pub(super) fn one_by_one<'e>(
    steps: impl Future<Output = sqlx::Result<Vec<Step>>> + Send + 'e,
) -> BoxStream<'e, sqlx::Result<Step>> {
    steps.map_ok(|steps| futures::stream::iter(steps).map(Ok)).try_flatten_stream().boxed()
}
