//! Two holders that need no change to an application: [`proxy`] limits transactions, and [`agent`] connections.
//!
//! Internal to pgheadroom. Their flags and metrics are stable; this crate's interface may change.

pub mod agent;
mod probes;
pub mod proxy;
