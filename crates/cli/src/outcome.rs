//! How a command ends: what it prints, and its exit code.

use std::io::{ErrorKind, Write};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Fine = 0,
    Problem = 1,
    BadInput = 2,
    CannotTell = 3,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Input(#[from] pgheadroom_manifests::Error),
    #[error("{0}")]
    Usage(String),
    /// There is nothing to print, though the usage was right.
    #[error("{1}")]
    Ended(Status, String),
    #[error("cannot write the output: {0}")]
    Output(#[from] std::io::Error),
}

impl Failure {
    pub(crate) fn usage(message: &str) -> Self {
        Self::Usage(message.to_owned())
    }

    pub(crate) fn status(&self) -> Status {
        if let Self::Ended(status, _) = self { *status } else { Status::BadInput }
    }
}

pub(crate) struct Outcome {
    output: String,
    status: Status,
}

impl Outcome {
    pub(crate) fn text(output: String, status: Status) -> Result<Self, Failure> {
        Ok(Self { output, status })
    }

    pub(crate) fn json(value: &impl Serialize, status: Status) -> Result<Self, Failure> {
        Self::text(serde_json::to_string_pretty(value).map_err(std::io::Error::from)? + "\n", status)
    }

    pub(crate) fn print(self) -> Result<Status, Failure> {
        match anstream::stdout().lock().write_all(self.output.as_bytes()) {
            // A reader such as `head` that has seen enough does not change the verdict.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(self.status),
        }
    }
}
