//! Talking to models and to MCP servers.
//!
//! | Module | Job |
//! |---|---|
//! | `catalog` | Vendors' endpoints, and models' context windows and prices |
//! | `wire` | The APIs' formats: request bodies out, and replies in |
//! | `client` | Calls to a model over HTTP, which the caller retries |
//! | [`gateway`] | The metered endpoint through which an outside agent calls its model |
//! | [`mcp`] | Tools from MCP servers |

mod catalog;
mod client;
pub mod gateway;
pub mod mcp;
#[cfg(test)]
mod tests;
mod wire;

pub use catalog::{
    base_url, choose_api, complete_settings, follow_variables, has_vendors_key, implied,
    makers_api, usual_key_variable,
};
pub use client::{Client, ModelSetupError, Outcome, RefreshingClient};
