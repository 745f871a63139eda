//! The sandbox, tested with real namespaces, mounts and toolchains.

#![allow(clippy::unwrap_used)]

mod commands;
mod support;
