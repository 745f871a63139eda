//! Support for donegate's tests: a mock model, forge and trace collector, real servers, and
//! fuzzing.
//!
//! [`ScriptedModel`] speaks Chat Completions, Responses, Messages and Gemini's API, on plain
//! threads. It refuses what the real APIs refuse, and shares no wire code with the client.
//!
//! ```
//! use donegate_core::settings::Api;
//! use donegate_testkit::{ScriptedModel, Turn};
//!
//! let model = ScriptedModel::playing([Turn::status(429), Turn::sh("make"), Turn::finish()]);
//! assert_eq!(model.settings(Api::Anthropic).base_url, Some(model.url()));
//! ```

mod collector;
pub mod damage;
mod forge;
mod mutation;
mod parts;
mod podman;
mod refusals;
mod server;
mod socket;
mod turn;
mod wire;

pub use collector::Collector;
pub use forge::{Forge, MergeRequest, Mishap};
pub use mutation::{Edit, in_pieces, mutated, spliced};
pub use parts::{Part, Parts};
pub use podman::{IMAGE, Podman};
pub use refusals::{check_request, tokens_in};
pub use server::{Received, ScriptedModel};
pub use turn::Turn;
