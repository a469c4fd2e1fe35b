//! How to watch each part of the fleet while it runs. No budget depends on any of it.

use std::fmt;

/// The share of a pool that should be in use, unless the configuration says otherwise.
pub const DEFAULT_TARGET_UTILISATION: f64 = 0.75;

/// Text that may hold a password, and `${VARIABLES}` that are not yet expanded.
#[derive(Clone)]
pub struct Sensitive(pub String);

impl fmt::Debug for Sensitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// The labels that tell some series in Prometheus from all others. Each name is a valid one.
pub type Labels = Vec<(String, String)>;

pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[derive(Clone, Debug, Default)]
pub struct ServerWatch {
    pub url: Option<Sensitive>,
    pub labels: Labels,
    pub cpu_query: Option<String>,
    pub busy_below: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct PoolerWatch {
    pub consoles: Vec<Sensitive>,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default)]
pub struct ServiceWatch {
    pub metrics: Vec<Sensitive>,
    pub labels: Labels,
    /// In cores, for the whole pod.
    pub cpu_request: Option<f64>,
    pub application_name: Option<String>,
    pub target_utilisation: Option<f64>,
    /// Its Kubernetes kind, where that is known.
    pub kind: Option<String>,
}
