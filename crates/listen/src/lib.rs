//! What `serve`, `proxy` and `agent` all need in order to be reached.
//!
//! Internal to pgheadroom; its interface may change in any release.

mod exposition;
pub mod listener;
pub mod tls;

pub use crate::exposition::{Exposition, Family, Labels, flag};
