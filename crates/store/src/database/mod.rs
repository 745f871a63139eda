//! SQL tables in a SQLite file of the state folder or, with `DONEGATE_DATABASE_URL`, in PostgreSQL.
//!
//! Queries are written once, with `$1` binds and `TEXT` and `BIGINT` columns.

#[cfg(feature = "fleet")]
mod address;
mod blockers;
mod copy;
pub mod lock;
mod pool;
#[cfg(feature = "fleet")]
mod postgres;
mod sqlite;

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use donegate_host::environment::Environment;
use sqlx::AssertSqlSafe;

use crate::{Result, StoreError};
use blockers::Blockers;
pub use copy::{Count, SqliteFiles};
pub use pool::Pool;
use pool::Transaction;

pub const URL_VARIABLE: &str = donegate_host::environment::DATABASE_URL;
const LONGEST_QUERY: Duration = Duration::from_secs(30);

/// Tables that are created, and change their format, together.
pub struct Schema {
    /// On SQLite each schema has its own file, `NAME.db`, so that its writers wait for no others.
    pub name: &'static str,
    pub version: i64,
    pub tables: &'static str,
}

/// What opening a SQLite file does if the disk has no space for the shared WAL index.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFullDisk {
    Fail,
    /// Keeps the index in memory, which locks every other process out. For short commands.
    Exclusive,
}

#[derive(Clone)]
pub struct Database {
    home: PathBuf,
    pool: Pool,
    /// The file or URL for messages, without the password.
    place: Arc<str>,
    full: OnFullDisk,
    _blockers: Arc<Blockers>,
}

impl Database {
    pub async fn open(home: &Path, env: &Environment, schema: &Schema) -> Result<Self> {
        Self::open_or(home, env, schema, OnFullDisk::Fail).await
    }

    pub async fn open_or(
        home: &Path,
        env: &Environment,
        schema: &Schema,
        full: OnFullDisk,
    ) -> Result<Self> {
        let locks = |()| DirBuilder::new().recursive(true).mode(0o700).create(home.join("locks"));
        let made = donegate_host::privacy::make_private(home).and_then(locks);
        made.map_err(|source| StoreError::Folder { path: home.into(), source })?;
        sqlx::any::install_default_drivers();
        match env.get(OsStr::new(URL_VARIABLE)).filter(|url| !url.is_empty()) {
            #[cfg(feature = "fleet")]
            Some(url) => postgres::open(home, url, schema).await,
            #[cfg(not(feature = "fleet"))]
            Some(_) => Err(StoreError::Address(format!(
                "{URL_VARIABLE} is set, but this donegate was built without the `fleet` feature"
            ))),
            None => sqlite::open(home, schema, full).await,
        }
    }

    fn new(home: &Path, pool: Pool, place: &str, full: OnFullDisk) -> Self {
        let _blockers = Arc::new(Blockers::watch(pool.clone(), place.into()));
        Self { home: home.into(), pool, place: place.into(), full, _blockers }
    }

    pub async fn sibling(&self, schema: &Schema) -> Result<Self> {
        match self.pool {
            #[cfg(feature = "fleet")]
            Pool::Postgres(_) => postgres::prepare(self.clone(), schema).await,
            Pool::Sqlite(_) => sqlite::open(&self.home, schema, self.full).await,
        }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn is_shared(&self) -> bool {
        !matches!(self.pool, Pool::Sqlite(_))
    }

    /// PostgreSQL ends a transaction that idles for seconds, so do nothing slow inside one.
    pub(crate) async fn begin_write(&self) -> sqlx::Result<Box<Transaction>> {
        self.pool.begin().await
    }

    /// A server that vanishes without closing its connections would leave a query waiting for ever.
    pub(crate) async fn in_time<T>(
        &self,
        query: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        if self.is_shared() { within(LONGEST_QUERY, query).await } else { query.await }
    }

    pub fn failed(&self) -> impl Fn(sqlx::Error) -> StoreError + use<> {
        let (place, pool) = (self.place.clone(), self.pool.clone());
        move |source| {
            let advice = match pool {
                #[cfg(feature = "fleet")]
                Pool::Postgres(_) => postgres::ADVICE,
                Pool::Sqlite(_) => sqlite::advice(&source),
            };
            StoreError::Database { place: place.to_string(), source, advice }
        }
    }

    /// `has_formats` is the engine's query for whether any table has been made.
    async fn has(&self, schema: &Schema, has_formats: &'static str) -> Result<bool> {
        let any = sqlx::query(has_formats).fetch_optional(&self.pool).await;
        if any.map_err(self.failed())?.is_none() {
            return Ok(false);
        }
        let version = sqlx::query_scalar::<_, i64>("SELECT version FROM formats WHERE name = $1");
        match version.bind(schema.name).fetch_optional(&self.pool).await.map_err(self.failed())? {
            Some(found) if found != schema.version => Err(StoreError::Newer {
                place: self.place.to_string(),
                found,
                known: schema.version,
            }),
            found => Ok(found.is_some()),
        }
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let answer = tokio::time::timeout(limit, work).await;
    answer.unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())))
}

/// Does nothing if another process has created the tables first.
async fn create(mut tx: Transaction, schema: &Schema, tables: String) -> sqlx::Result<()> {
    let formats =
        "CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version BIGINT NOT NULL)";
    sqlx::query(formats).execute(&mut tx).await?;
    let enter = sqlx::query("INSERT INTO formats VALUES ($1, $2) ON CONFLICT DO NOTHING");
    let entered = enter.bind(schema.name).bind(schema.version).execute(&mut tx).await?;
    if entered.rows_affected() == 1 {
        sqlx::Executor::execute(&mut tx, AssertSqlSafe(tables)).await?;
    }
    tx.commit().await
}
