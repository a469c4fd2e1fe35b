//! PostgreSQL, PgBouncer, Prometheus and `/metrics` pages, turned into readings. A source that fails becomes a gap.
//!
//! Internal to pgheadroom; its interface may change in any release.

mod cluster;
mod control;
mod direct;
mod http;
mod metrics;
mod pages;
mod prometheus;
mod watch;

use std::time::Duration;

pub use crate::cluster::{Autoscaler, Cluster};
pub use crate::control::Control;
pub use crate::direct::postgres::live_slots;
pub use crate::http::{Endpoint, Http};
pub use crate::pages::{Pages, SavedPage};
pub use crate::prometheus::{Prometheus, Scope};
pub use crate::watch::{Sources, Watch};

/// How long a server, a pooler or a pod has to answer.
const TIMEOUT: Duration = Duration::from_secs(3);
