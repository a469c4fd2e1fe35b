//! What a store has counted, beside its pool.

use pgheadroom_pool::raw::MetricsPage;
use pgheadroom_pool::{self as pool, Histogram};

/// A store at one instant.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its pool.
    pub pool: pool::Snapshot,
    /// How long appends waited for locks, in this process and on the server.
    pub lock_wait: Histogram,
    /// Operations that failed as a hot session.
    pub lock_timeouts: u64,
    /// Appends that were refused as stale.
    pub stale: u64,
    /// Whether older events are still being indexed or numbered.
    pub upgrading: bool,
}

impl Snapshot {
    /// Its own figures in Prometheus' text format.
    pub(crate) fn exposition(&self) -> String {
        let mut page = MetricsPage::new("pgheadroom_sessions_");
        page.family("lock_wait_seconds", "Time that appends waited for locks.", "histogram");
        page.histogram("lock_wait_seconds", &self.pool, &self.lock_wait);
        for (name, help, kind, value) in [
            ("lock_timeouts_total", "Operations that failed as a hot session.", "counter", self.lock_timeouts),
            ("stale_total", "Appends refused as stale.", "counter", self.stale),
            ("upgrading", "1 while older events are being indexed or numbered.", "gauge", self.upgrading.into()),
        ] {
            page.family(name, help, kind);
            page.sample(name, &self.pool, "", value);
        }
        page.text
    }
}
