//! Copies every table of every SQLite file in a state folder into PostgreSQL.

use std::collections::BTreeMap;
use std::path::Path;

use donegate_core::digest::Digest;
use futures::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use url::Url;

use super::{Database, Schema, Transaction, sqlite};
use crate::{Result, StoreError};

/// Digests of the tables already copied, so that later edits in PostgreSQL are no conflict.
const COPIES: Schema =
    Schema { name: "copies", version: 1, tables: "CREATE TABLE copies (digest TEXT PRIMARY KEY)" };
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, serde::Serialize)]
pub struct Count {
    /// How many the source has, all of which were found in the target.
    pub total: u64,
    /// How many the target lacked.
    pub new: u64,
}

/// The SQLite files, locked against other writers while this lives.
pub struct SqliteFiles(Vec<SqliteFile>);

struct SqliteFile {
    place: String,
    connection: AnyConnection,
    schema: Schema,
    tables: Vec<String>,
}

impl SqliteFiles {
    pub async fn hold(home: &Path) -> Result<Self> {
        let unusable = |source| StoreError::Folder { path: home.into(), source };
        let mut files = Vec::new();
        for entry in home.canonicalize().and_then(std::fs::read_dir).map_err(unusable)? {
            let path = entry.map_err(unusable)?.path();
            if path.extension().is_some_and(|ending| ending == "db") {
                files.push(
                    SqliteFile::hold(&path).await.map_err(failed_in(&path.to_string_lossy()))?,
                );
            }
        }
        Ok(Self(files))
    }

    /// Copies all or nothing, and tells how many rows each table has.
    pub async fn copy_to(mut self, to: &Database) -> Result<BTreeMap<String, Count>> {
        for schema in self.0.iter().map(|file| &file.schema).chain([&COPIES]) {
            to.sibling(schema).await?;
        }
        let mut tx = to.begin_write().await.map_err(to.failed())?;
        let no_timeout = "SET LOCAL idle_in_transaction_session_timeout = 0";
        tx.execute(no_timeout).await.map_err(to.failed())?;
        let mut counts = BTreeMap::new();
        for file in &mut self.0 {
            for table in file.tables.clone() {
                let (digest, total) = file.stage(&table, &mut tx, to).await?;
                let merged = merge(&mut tx, &table, digest).await.map_err(to.failed())?;
                let refuse = |cause| Err(StoreError::Copy { table: table.clone(), cause });
                match merged {
                    Merged { staged, .. } if staged != total => {
                        return refuse(format!("{staged} of its {total} rows arrived. Try again"));
                    }
                    Merged { conflict: Some(key), .. } => {
                        return refuse(format!(
                            "PostgreSQL has another row for {key:?}, since one side has changed after an earlier copy, or the two stores share a name. Copy into an empty database"
                        ));
                    }
                    Merged { new, .. } => counts.insert(table, Count { total, new }),
                };
            }
        }
        tx.commit().await.map_err(to.failed())?;
        Ok(counts)
    }
}

fn failed_in(place: &str) -> impl Fn(sqlx::Error) -> StoreError + use<> {
    let place = place.to_owned();
    move |source| {
        let advice = sqlite::advice(&source);
        StoreError::Database { place: place.clone(), advice, source }
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn staging(table: &str) -> String {
    quoted(&format!("copy_of_{table}"))
}

impl SqliteFile {
    async fn hold(path: &Path) -> sqlx::Result<Self> {
        let url = Url::from_file_path(path).expect("a canonical path is absolute");
        let mut connection = AnyConnection::connect(&format!("sqlite://{}", url.path())).await?;
        connection.execute("BEGIN IMMEDIATE").await?;
        let format = sqlx::query_as::<_, (String, i64)>("SELECT name, version FROM formats");
        let (name, version) = format.fetch_one(&mut connection).await?;
        let parts = "SELECT type, name, sql FROM sqlite_master
            WHERE sql IS NOT NULL AND name <> 'formats' AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
        let parts: Vec<(String, String, String)> =
            sqlx::query_as(parts).fetch_all(&mut connection).await?;
        let tables: String = parts.iter().map(|(_, _, sql)| format!("{sql}\n;")).collect();
        // This leaks a few hundred bytes, in a command that then exits.
        let schema = Schema { name: name.leak(), version, tables: tables.leak() };
        let tables =
            parts.into_iter().filter(|(kind, ..)| kind == "table").map(|it| it.1).collect();
        Ok(Self { place: path.to_string_lossy().into(), connection, schema, tables })
    }

    /// Fills the table's temporary copy, and returns the digest and the number of its rows. The
    /// rows are sent as JSON, so that no column's type need be known here.
    async fn stage(
        &mut self,
        table: &str,
        tx: &mut Transaction,
        to: &Database,
    ) -> Result<(Digest, u64)> {
        let (failed, name, staging) = (failed_in(&self.place), quoted(table), staging(table));
        let columns = sqlx::query_scalar::<_, String>("SELECT name FROM pragma_table_info($1)");
        let columns = columns.bind(table).fetch_all(&mut self.connection).await.map_err(&failed)?;
        let field = |it: &String| format!("'{}', {}", it.replace('\'', "''"), quoted(it));
        let fields = Vec::from_iter(columns.iter().map(field)).join(", ");
        let create = format!("CREATE TEMP TABLE {staging} (LIKE {name}) ON COMMIT DROP");
        tx.execute(AssertSqlSafe(create)).await.map_err(to.failed())?;

        let read = AssertSqlSafe(format!("SELECT json_object({fields}) FROM {name}"));
        let mut rows = sqlx::query_scalar::<_, String>(read).fetch(&mut self.connection);
        let insert = format!(
            "INSERT INTO {staging} SELECT * FROM json_populate_recordset(NULL::{staging}, $1::text::json)"
        );
        let (mut digest, mut total) = (Digest::of(table), 0);
        loop {
            let mut batch = String::new();
            while batch.len() < BATCH_BYTES
                && let Some(row) = rows.try_next().await.map_err(&failed)?
            {
                batch.extend([if batch.is_empty() { "" } else { "," }, &row]);
                total += 1;
            }
            digest = Digest::of(format!("{digest}{batch}"));
            let is_last = batch.len() < BATCH_BYTES;
            let insert = sqlx::query(AssertSqlSafe(insert.clone())).bind(format!("[{batch}]"));
            insert.execute(&mut *tx).await.map_err(to.failed())?;
            if is_last {
                return Ok((digest, total));
            }
        }
    }
}

struct Merged {
    staged: u64,
    new: u64,
    /// The first column of a row that could not be added, because another has its key.
    conflict: Option<String>,
}

async fn merge(tx: &mut Transaction, table: &str, digest: Digest) -> sqlx::Result<Merged> {
    let (name, staging) = (quoted(table), staging(table));
    let count = AssertSqlSafe(format!("SELECT count(*) FROM {staging}"));
    let staged = sqlx::query_scalar::<_, i64>(count).fetch_one(&mut *tx).await?.unsigned_abs();
    let enter = sqlx::query("INSERT INTO copies VALUES ($1) ON CONFLICT DO NOTHING");
    if enter.bind(digest.to_string()).execute(&mut *tx).await?.rows_affected() == 0 {
        return Ok(Merged { staged, new: 0, conflict: None });
    }
    let lacking = format!("(TABLE {staging} EXCEPT ALL TABLE {name}) AS lacking (first)");
    let add = format!("INSERT INTO {name} SELECT * FROM {lacking} ON CONFLICT DO NOTHING");
    let new = tx.execute(AssertSqlSafe(add)).await?.rows_affected();
    let left = AssertSqlSafe(format!("SELECT coalesce(first::text, '') FROM {lacking} LIMIT 1"));
    Ok(Merged { staged, new, conflict: sqlx::query_scalar(left).fetch_optional(tx).await? })
}
