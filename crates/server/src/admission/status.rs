//! A limit as people and programs see it.

use std::time::{Duration, Instant};

use pgheadroom_ledger::{Ledger, Mode, RENEWAL, Rules, Time};
use serde::Serialize;

const STALE: Duration = Duration::from_secs(10);

/// The answer of `GET /v1/limits/{name}`: add keys, never change one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Status {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) rules: Rules,
    /// A small limit works by leases, whatever its `mode`.
    pub(crate) effective_mode: Mode,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    /// In use, or part of a share.
    pub(crate) granted: u64,
    pub(crate) learning: bool,
    pub(crate) holders: Vec<HolderStatus>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct HolderStatus {
    pub(crate) name: String,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    pub(crate) share: Option<u32>,
    pub(crate) silent_s: u64,
}

impl HolderStatus {
    /// It has missed two reports.
    pub(super) fn is_silent(&self) -> bool {
        self.silent_s > 2 * RENEWAL.as_secs()
    }
}

impl Status {
    pub(super) fn of(name: &str, ledger: &Ledger, now: Time) -> Self {
        let summary = Summary::of(ledger);
        let holder = |account: &pgheadroom_ledger::Account| HolderStatus {
            name: account.name.clone(),
            in_use: account.in_use(),
            waiting: account.waiting(),
            share: summary.rules.max.filter(|_| account.loan.is_none()).map(|_| account.share),
            silent_s: account.silent_for(now).as_secs(),
        };
        let mut holders: Vec<HolderStatus> = ledger.accounts().values().map(holder).collect();
        holders.sort_by(|a, b| a.name.cmp(&b.name));
        let Summary { rules, in_use, waiting, granted, learning, .. } = summary;
        Self {
            name: name.to_owned(),
            rules,
            effective_mode: ledger.mode(),
            in_use,
            waiting,
            granted,
            learning,
            holders,
        }
    }
}

/// What can be had without asking the keeper.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) name: String,
    pub(crate) rules: Rules,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    pub(crate) granted: u64,
    pub(crate) learning: bool,
    /// Over the last few seconds.
    pub(crate) mean_in_use: f64,
    pub(crate) mean_waiting: f64,
    pub(crate) as_of: Option<Instant>,
    pub(crate) commits: u64,
    pub(crate) failures: u64,
}

impl Summary {
    fn of(ledger: &Ledger) -> Self {
        let mut summary = Self::default();
        summary.update(ledger, false);
        summary
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.as_of.is_none_or(|time| time.elapsed() >= STALE)
    }

    pub(super) fn update(&mut self, ledger: &Ledger, is_tick: bool) {
        (self.rules, self.learning, self.as_of) =
            (ledger.head().rules.clone(), ledger.is_learning(), Some(Instant::now()));
        (self.in_use, self.waiting) = (ledger.in_use(), ledger.waiting());
        self.granted = if self.rules.max.is_some() { ledger.counted() } else { self.in_use };
        if is_tick {
            self.mean_in_use += (self.in_use as f64 - self.mean_in_use) / 8.0;
            self.mean_waiting += (self.waiting as f64 - self.mean_waiting) / 8.0;
        }
    }
}
