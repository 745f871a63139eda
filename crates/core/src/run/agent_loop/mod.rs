//! The decisions of the built-in agent's loop. Start at `step`.

mod compaction;
mod decide;
mod delegate;
mod gate;
mod interrupt;
mod models;
mod moves;
mod opening;
mod request;
mod review;
mod step;
