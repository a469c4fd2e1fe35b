//! Reads a team's files into the fleet model, each fact with its source.
//!
//! Internal to pgheadroom; its interface may change in any release.

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}

mod app;
mod compose;
pub mod config;
mod error;
mod files;
mod inventory;
mod kubernetes;
mod link;
pub mod load_curve;
mod postgres;
mod syntax;
mod value;
mod workload;

use std::path::PathBuf;

use pgheadroom_budget::Fleet;

pub use crate::error::Error;
pub use crate::files::read_text;

use crate::config::{Config, Overrides};

/// Reads files, folders and `-` (standard input), and applies the configuration and the command line's overrides.
pub fn read(paths: &[PathBuf], config: &Config, overrides: &Overrides) -> Result<Fleet, Error> {
    link::fleet(inventory::take(paths)?, config, overrides)
}
