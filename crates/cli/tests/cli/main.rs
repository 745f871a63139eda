//! The real binary, driven as a user would drive it.

#![allow(clippy::unwrap_used)]

mod ablations;
mod actions;
mod addresses;
mod approvals;
mod check;
mod console;
mod context;
mod crashes;
mod credentials;
mod delegation;
mod delivery;
mod disk;
mod display;
mod doctor;
mod environment;
mod evals;
mod exec;
mod failures;
mod folders;
mod forges;
mod forget;
mod gateway;
mod git_inside;
mod github_action;
mod habits;
mod harbor;
mod improve;
mod init;
mod last;
mod levels;
mod limits;
mod manual;
mod models;
mod network;
mod oversize;
mod personal;
#[cfg(feature = "fleet")]
mod pooler;
mod presets;
mod private_files;
mod real_agents;
mod releases;
mod remote;
mod remote_guards;
mod review;
mod rollout;
mod run;
mod servers;
mod service;
mod service_access;
mod service_releases;
mod service_rights;
mod service_strangers;
mod settings;
mod steering;
#[cfg(feature = "fleet")]
mod storage;
mod store;
mod support;
mod tasks;
mod telemetry;
mod tools;
mod uncommitted;
