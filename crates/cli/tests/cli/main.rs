//! The real binary, driven as a user would drive it.

#![allow(clippy::unwrap_used)]

mod doctor;
mod settings;
mod network;
mod support;
