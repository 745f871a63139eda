//! Run a coding agent in a sandbox, and accept its work only on evidence.

// The hidden modules serve the `donegate` binary and are no part of the promised API.

#[doc(hidden)]
pub mod blobs;
#[doc(hidden)]
pub mod environment;
#[doc(hidden)]
pub mod mcp;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod network;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod survey;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod workspace;
