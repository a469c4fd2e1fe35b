//! A limit as people and programs see it.

use std::time::Duration;

use pgheadroom_ledger::coordinator::Counts;
use pgheadroom_ledger::tuner::Tuner;
use pgheadroom_ledger::{Account, Application, Ledger, Mode, RENEWAL, Rules, Time};
use serde::Serialize;
use tokio::time::Instant;

const STALE: Duration = Duration::from_secs(10);

/// The answer of `GET /v1/limits/{name}`: add keys, never change one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Status {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) rules: Rules,
    /// Some limits can work in only one way, whatever their `mode`.
    pub(crate) effective_mode: Mode,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    /// In use, kept, part of a share, or withheld for a holder that has not reported.
    pub(crate) granted: u64,
    pub(crate) learning: bool,
    /// Open transactions that have given their permits back. They are no part of `in_use`.
    pub(crate) stalled_transactions: u64,
    /// The part of `in_use` that runs without a permit.
    pub(crate) overdrawn: u64,
    pub(crate) holders: Vec<HolderStatus>,
    pub(crate) applications: Vec<ApplicationStatus>,
    /// Present once a limit with `max: auto` has had a sample.
    pub(crate) search: Option<Search>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ApplicationStatus {
    pub(crate) name: String,
    pub(crate) role: String,
    pub(crate) class: Option<String>,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    pub(crate) stalled: u64,
}

impl From<Application> for ApplicationStatus {
    fn from(Application { caller, class, in_use, waiting, stalled }: Application) -> Self {
        Self { name: caller.application, role: caller.role, class, in_use, waiting, stalled }
    }
}

/// What a limit with `max: auto` has found.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Search {
    /// The smallest limit with full throughput, as far as is known.
    pub(crate) estimate: u32,
    /// Why `max` is what it is just now.
    pub(crate) why: &'static str,
    /// Of the estimate, the latest first.
    pub(crate) changes: Vec<SearchChange>,
    pub(crate) curve: Vec<SearchPoint>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct SearchChange {
    /// In seconds since 1970.
    pub(crate) at: f64,
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) reason: &'static str,
    pub(crate) why: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct SearchPoint {
    pub(crate) max: u32,
    pub(crate) per_s: f64,
}

impl From<&Tuner> for Search {
    fn from(tuner: &Tuner) -> Self {
        let changes = tuner.changes().map(|change| SearchChange {
            at: change.at_us as f64 / 1e6,
            from: change.from,
            to: change.to,
            reason: change.reason.name(),
            why: change.reason.explanation(),
        });
        let curve = tuner.curve().iter().map(|point| SearchPoint { max: point.limit, per_s: point.throughput });
        let why = tuner.phase().explanation();
        Self { estimate: tuner.estimate(), why, changes: changes.collect(), curve: curve.collect() }
    }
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

fn stalled(ledger: &Ledger) -> u64 {
    ledger.accounts().values().map(Account::stalled).sum()
}

impl Status {
    pub(super) fn of(name: &str, ledger: &Ledger, now: Time) -> Self {
        let summary = Summary::of(name, ledger);
        let holder = |account: &Account| HolderStatus {
            name: account.name.clone(),
            in_use: account.in_use(),
            waiting: account.waiting(),
            share: summary.rules.max.filter(|_| account.is_holder()).map(|_| account.share),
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
            stalled_transactions: stalled(ledger),
            overdrawn: ledger.overdrawn(),
            holders,
            applications: ledger.applications().into_iter().map(ApplicationStatus::from).collect(),
            search: ledger.header().tuner.as_ref().map(Search::from),
        }
    }
}

/// What can be had without asking the limit's task.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) name: String,
    pub(crate) rules: Rules,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
    /// Of the same moment as `waiting`, since their difference is taken for a queue.
    pub(crate) held_back: u64,
    pub(crate) granted: u64,
    pub(crate) learning: bool,
    pub(crate) has_kept_leases: bool,
    /// The next two are as of the last tick.
    pub(crate) stalled: u64,
    pub(crate) overdrawn: u64,
    /// Of a limit with `max: auto` that has had a sample.
    pub(crate) estimate: Option<u32>,
    /// Over the last few seconds.
    pub(crate) mean_in_use: f64,
    pub(crate) mean_waiting: f64,
    pub(crate) mean_held_back: f64,
    pub(crate) as_of: Option<Instant>,
    pub(crate) counts: Counts,
}

impl Summary {
    pub(super) fn of(name: &str, ledger: &Ledger) -> Self {
        let mut summary = Self { name: name.to_owned(), ..Self::default() };
        summary.update(ledger);
        summary
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.as_of.is_none_or(|time| time.elapsed() >= STALE)
    }

    pub(super) fn update(&mut self, ledger: &Ledger) {
        self.rules.clone_from(&ledger.header().rules);
        self.rules.max = ledger.max_in_force();
        self.learning = ledger.is_learning();
        self.has_kept_leases = ledger.has_kept_leases();
        self.estimate = ledger.header().tuner.as_ref().map(Tuner::estimate);
        self.in_use = ledger.in_use();
        self.waiting = ledger.waiting();
        self.held_back = ledger.held_back();
        self.granted = if self.rules.max.is_some() { ledger.counted() } else { self.in_use };
        self.as_of = Some(Instant::now());
    }

    /// Takes the means, and the figures that need a pass over every account.
    pub(super) fn tick(&mut self, ledger: &Ledger) {
        self.stalled = stalled(ledger);
        self.overdrawn = ledger.overdrawn();
        self.mean_held_back += (self.held_back as f64 - self.mean_held_back) / 8.0;
        self.mean_in_use += (self.in_use as f64 - self.mean_in_use) / 8.0;
        self.mean_waiting += (self.waiting as f64 - self.mean_waiting) / 8.0;
    }
}
