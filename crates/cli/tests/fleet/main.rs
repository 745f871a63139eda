//! The real binary on real PostgreSQL, Temporal and MinIO. Only the model is scripted.

#![allow(clippy::unwrap_used)]

mod cluster;
mod faults;
mod publisher;
mod working;
