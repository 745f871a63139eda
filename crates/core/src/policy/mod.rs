//! What an agent may touch and run, decided outside the model.

mod paths;

pub use paths::{Globs, PathPolicy, PathRefusal};
