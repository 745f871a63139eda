//! What the harness itself does on this machine, outside any sandbox: variables, secrets, child
//! processes, locks, HTTP clients, and the proxy that lets a sandbox out.

pub mod credentials;
pub mod environment;
pub mod http;
pub mod isolation;
pub mod network;
pub mod parallel;
pub mod privacy;
pub mod process;
pub mod reporter;
pub mod secrets;
pub mod toolchains;
pub mod waiting;
