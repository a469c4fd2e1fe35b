//! The built binary, run on files as a user would run it.
#![allow(clippy::unwrap_used)]

mod support;

mod applications;
mod bad_input;
mod ci;
mod compose;
mod configuration;
mod docs;
mod incidents;
mod kubernetes;
mod never_fine;
mod poolers;
mod pools;
mod servers;
mod size;
