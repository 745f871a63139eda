//! The tables of runs.

use crate::database::Schema;

/// The version of the tables, the events and the blobs that they name.
pub const FORMAT: i64 = 1;

/// Times are milliseconds since 1970.
pub const SCHEMA: Schema = Schema {
    name: "runs",
    version: FORMAT,
    tables: "
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        created BIGINT NOT NULL,
        repo TEXT NOT NULL,
        submitter TEXT,
        epoch BIGINT NOT NULL,  -- rises with each owner, which fences the one before
        lease BIGINT,           -- on PostgreSQL, when the owner counts as dead
        seq BIGINT NOT NULL,    -- of the last event
        status TEXT NOT NULL,   -- `running` also if it is queued, or its owner has died
        due BIGINT,             -- from when it needs a driver
        queued BIGINT NOT NULL, -- 1 if it is due and no driver has taken it yet
        result TEXT             -- derived from the events, while the run is at rest
    );
    CREATE INDEX runs_listed ON runs (created, id, status, submitter, repo);
    CREATE INDEX runs_by_status ON runs (status, created, id);
    CREATE INDEX runs_due ON runs (due) WHERE due IS NOT NULL;
    CREATE TABLE events (
        run TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq)
    );
    CREATE TABLE inbox (
        run TEXT NOT NULL, letter TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, letter)
    );",
};
