//! Why there is no permit.

use std::fmt;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL or a setting is wrong.
    Config,
    /// No permit came free within the wait.
    Timeout,
    /// The wait ended while the control plane could not be reached.
    Unreachable,
    /// The limit's line is full.
    LineFull,
    /// The control plane will give this holder nothing: the limit or the token is not known, or the unit differs.
    Refused,
    /// The client is closed.
    Closed,
}

/// Why there is no permit. It never holds a token.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
