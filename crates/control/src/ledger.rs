//! Control's tables, with a format of their own.

use std::time::SystemTime;

use donegate_store::database::Schema;
use serde::de::DeserializeOwned;

use crate::Result;

/// The version covers the JSON in the tables too.
pub(crate) const SCHEMA: Schema = Schema {
    name: "control",
    version: 1,
    tables: "
    CREATE TABLE releases (
        id TEXT PRIMARY KEY, -- the start of the body's digest
        name TEXT NOT NULL, created TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE decisions (
        name TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (name, seq)
    );
    CREATE TABLE evals (
        id TEXT PRIMARY KEY, created TEXT NOT NULL, body TEXT NOT NULL,
        open_plan TEXT -- the body's digest, until every run has been judged
    );
    CREATE TABLE trials (
        eval TEXT NOT NULL, cell BIGINT NOT NULL, run TEXT NOT NULL, outcome TEXT NOT NULL,
        PRIMARY KEY (eval, cell, run)
    );
    CREATE TABLE canary_runs (
        canary TEXT NOT NULL, key TEXT NOT NULL, run TEXT NOT NULL, on_canary BIGINT NOT NULL,
        seen BIGINT, -- the order in which the outcomes became known
        outcome TEXT,
        PRIMARY KEY (canary, key)
    );",
};

pub(crate) fn decode_all<T: DeserializeOwned>(bodies: &[String]) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

/// The time now, as text that sorts chronologically.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
