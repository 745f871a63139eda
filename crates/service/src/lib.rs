//! The server: one [`Service`] whose methods are the use cases, and HTTP on top.
//!
//! Each method in `cases` takes a `Caller` and does its own access check, so the REST API and
//! the console only translate. It serves the `donegate` binary and is no promised Rust API.

pub mod access;
mod api;
pub mod cases;
mod console;
mod error;
mod metrics;
mod observe;
mod pool;
mod server;
mod service;
mod state;
mod sweep;
mod tables;
mod thread;

use access::Caller;
pub use api::MAX_BODY_BYTES;
pub use error::{Error, Kind, Result};
pub use service::{Config, Service, Workers};
