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
mod http;
mod installed;
mod model;
mod parts;
mod podman;

pub use collector::Collector;
pub use damage::spliced;
pub use forge::{Forge, ForgeFault, MergeRequest};
pub use installed::{guest_kernel, installed};
pub use model::ScriptedModel;
pub use model::request::{Received, check_request};
pub use model::turn::Turn;
pub use parts::{Part, Parts};
pub use podman::{IMAGE, Podman};
