//! The log of a command that keeps running. It goes to standard error.

use std::io::IsTerminal;

use clap::Args;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::values::Format;

#[derive(Args, Clone)]
pub(crate) struct Logs {
    /// [default: text on a terminal, else json]
    #[arg(long, value_enum, value_name = "FORMAT")]
    log_format: Option<Format>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl Logs {
    pub(crate) fn start(&self) {
        // Only our own: a driver's log has the text of queries.
        let registry = tracing_subscriber::registry().with(Targets::new().with_target("pgheadroom", self.log_level));
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        match self.log_format.unwrap_or(if std::io::stderr().is_terminal() { Format::Text } else { Format::Json }) {
            Format::Text => registry.with(lines).init(),
            Format::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
    }
}
