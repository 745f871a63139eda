//! The service's own tables, beside the store.

use donegate_runtime::runs::Runs;
use donegate_store::database::{Database, Schema};

use crate::{Kind, Result};

const SCHEMA: Schema = Schema {
    name: "service",
    version: 1,
    tables: "
        CREATE TABLE tokens (
            id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL, revoked TEXT
        );
        CREATE TABLE submissions (
            submitter TEXT NOT NULL, key TEXT NOT NULL, task TEXT NOT NULL, run TEXT NOT NULL,
            PRIMARY KEY (submitter, key)
        );
        CREATE TABLE sessions (
            hash TEXT PRIMARY KEY, token TEXT NOT NULL, expires BIGINT NOT NULL
        );",
};

pub(crate) async fn open(runs: &Runs) -> Result<Database> {
    runs.store.database().sibling(&SCHEMA).await.map_err(|error| Kind::Unavailable.error(error))
}
