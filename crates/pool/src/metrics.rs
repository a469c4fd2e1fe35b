//! What a pool has counted, and the same in Prometheus' text format under OpenTelemetry's names.

use std::fmt::Write;
use std::time::Duration;

const PREFIX: &str = "db_client_connection_";

/// The buckets' upper bounds, in microseconds.
const BOUNDS: [u64; 17] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 60_000_000,
];

/// How long something took, counted in buckets from 100 µs to 60 s.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    sum: Duration,
    counts: [u64; BOUNDS.len() + 1],
}

impl Histogram {
    pub(crate) fn record(&mut self, time: Duration) {
        let bucket = BOUNDS.iter().position(|bound| time <= Duration::from_micros(*bound));
        self.counts[bucket.unwrap_or(BOUNDS.len())] += 1;
        self.sum = self.sum.saturating_add(time);
    }

    /// How many times were recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// All of them together.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Each bound, with how many times were no longer than it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        BOUNDS.iter().zip(self.counts).scan(0, |total, (bound, count)| {
            *total += count;
            Some((Duration::from_micros(*bound), *total))
        })
    }
}

/// A pool at one instant.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The pool's name.
    pub name: String,
    /// The most connections that it may hold.
    pub size: usize,
    /// Connections that are lent.
    pub in_use: usize,
    /// Connections that are ready to be lent.
    pub idle: usize,
    /// Callers in line.
    pub waiting: usize,
    /// How long the oldest borrow has lasted. In a total stall this grows while the histograms stand still.
    pub oldest_borrow: Duration,
    /// Callers who waited for the whole acquire timeout.
    pub timeouts: u64,
    /// Callers who were refused at once by a full backlog.
    pub refusals: u64,
    /// Borrows that outlasted the leak threshold.
    pub leaks: u64,
    /// Attempts to connect that failed.
    pub connect_failures: u64,
    /// How long callers waited, those who timed out included.
    pub wait_time: Histogram,
    /// How long callers held a connection.
    pub use_time: Histogram,
    /// How long new connections took to open.
    pub create_time: Histogram,
}

/// A metric's name, its help text, and how to read it.
type Family<T> = (&'static str, &'static str, fn(&Snapshot) -> T);

impl Snapshot {
    /// Prometheus' text format, for all the pools that one `/metrics` page shows.
    pub fn exposition(pools: &[Self]) -> String {
        let numbers: [Family<f64>; 7] = [
            ("max", "The most connections that the pool may hold.", |pool| pool.size as f64),
            ("pending_requests", "Callers in line.", |pool| pool.waiting as f64),
            ("oldest_use_seconds", "Age of the oldest borrow.", |pool| pool.oldest_borrow.as_secs_f64()),
            ("timeouts_total", "Callers who waited for the whole acquire timeout.", |pool| pool.timeouts as f64),
            ("refusals_total", "Callers refused by a full backlog.", |pool| pool.refusals as f64),
            ("leaks_total", "Borrows that outlasted the leak threshold.", |pool| pool.leaks as f64),
            ("connect_failures_total", "Attempts to connect that failed.", |pool| pool.connect_failures as f64),
        ];
        let histograms: [Family<Histogram>; 3] = [
            ("wait_time_seconds", "Time waited for a connection.", |pool| pool.wait_time.clone()),
            ("use_time_seconds", "Time for which a connection was held.", |pool| pool.use_time.clone()),
            ("create_time_seconds", "Time to open a connection.", |pool| pool.create_time.clone()),
        ];
        let mut page = MetricsPage::new(PREFIX);
        page.family("count", "Connections, by state.", "gauge");
        for pool in pools {
            page.sample("count", pool, r#",db_client_connection_state="used""#, pool.in_use);
            page.sample("count", pool, r#",db_client_connection_state="idle""#, pool.idle);
        }
        for (name, help, read) in numbers {
            page.family(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
            pools.iter().for_each(|pool| page.sample(name, pool, "", read(pool)));
        }
        for (name, help, read) in histograms {
            page.family(name, help, "histogram");
            pools.iter().for_each(|pool| page.histogram(name, pool, &read(pool)));
        }
        page.text
    }
}

/// Metrics that are labelled with their pool.
#[allow(missing_docs)]
pub struct MetricsPage {
    prefix: &'static str,
    pub text: String,
}

#[allow(missing_docs)]
impl MetricsPage {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, text: String::new() }
    }

    pub fn family(&mut self, name: &str, help: &str, kind: &str) {
        let _ = writeln!(self.text, "# HELP {0}{name} {help}\n# TYPE {0}{name} {kind}", self.prefix);
    }

    pub fn sample(&mut self, name: &str, pool: &Snapshot, labels: &str, value: impl std::fmt::Display) {
        let pool = pool.name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let _ = writeln!(self.text, r#"{}{name}{{{PREFIX}pool_name="{pool}"{labels}}} {value}"#, self.prefix);
    }

    pub fn histogram(&mut self, name: &str, pool: &Snapshot, histogram: &Histogram) {
        let buckets = histogram.buckets().map(|(bound, count)| (bound.as_secs_f64().to_string(), count));
        for (bound, count) in buckets.chain([("+Inf".to_owned(), histogram.count())]) {
            self.sample(&format!("{name}_bucket"), pool, &format!(r#",le="{bound}""#), count);
        }
        self.sample(&format!("{name}_sum"), pool, "", histogram.sum().as_secs_f64());
        self.sample(&format!("{name}_count"), pool, "", histogram.count());
    }
}
