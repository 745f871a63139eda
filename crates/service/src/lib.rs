//! donegate for a team: one [`Service`] whose methods are the use cases, and HTTP on top.
//!
//! Each method in `cases` takes a `Caller` and does its own access check, so the REST API and
//! the console only translate. It serves the `donegate` binary and is no promised Rust API.

pub mod access;
mod api;
pub mod cases;
mod console;
mod error;
mod metrics;
mod pool;
mod review;
mod server;
mod service;
mod sweep;
mod tables;

use access::Caller;
pub use api::LARGEST_BODY;
pub use error::{Error, Kind, Result};
pub use service::{Config, Fleet, Service};
