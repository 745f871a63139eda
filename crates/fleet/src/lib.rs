//! Runs on many machines, scheduled by Temporal.
