//! The last half hour, for the charts and the log of decisions.

use std::collections::{HashMap, VecDeque};

use pgheadroom_policy::Cause;
use pgheadroom_policy::scaling::{Gate, Move};

use super::Now;

/// Seconds between two calls of [`Past::record`].
pub const STEP: u64 = 5;

const MOST_SAMPLES: usize = 360;
const FEWEST_SAMPLES: usize = 24;
const MOST_DECISIONS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Figure {
    Running,
    /// The running sessions at which no headroom is left.
    Capacity,
    LockWaiters,
    SlotsUsed,
    SlotsUsable,
    Demand,
    Asked,
    Allowed,
    Replicas,
    Cap,
    GateClosed,
    InUse,
    Waiting,
    Max,
    Admitted,
    Refused,
}

pub(super) struct Logged {
    pub(super) time: u64,
    pub(super) direction: Move,
    pub(super) reason: String,
    gist: (Option<u64>, Move, Gate, Cause),
}

#[derive(Default)]
pub struct Past {
    /// Each ends with the latest sample.
    samples: HashMap<(String, Figure), VecDeque<Option<f32>>>,
    count: usize,
    /// Each service's latest direction, and since when it has been that.
    directions: HashMap<String, (Move, u64)>,
    decisions: HashMap<String, VecDeque<Logged>>,
}

impl Past {
    /// What `now` no longer has is forgotten.
    pub fn record(&mut self, now: &Now) {
        let mut samples = std::mem::take(&mut self.samples);
        let mut decisions = std::mem::take(&mut self.decisions);
        let directions = std::mem::take(&mut self.directions);
        self.count = MOST_SAMPLES.min(self.count + 1);
        let mut add = |name: &str, figure: Figure, value: Option<f64>| {
            let key = (name.to_owned(), figure);
            let mut values = samples.remove(&key).unwrap_or_default();
            values.drain(..values.len().saturating_sub(MOST_SAMPLES - 1));
            values.push_back(value.map(|value| value as f32));
            self.samples.insert(key, values);
        };
        let float = |count: Option<u64>| count.map(|count| count as f64);
        for server in &now.servers {
            let figures = Some(&server.diagnosis.figures).filter(|_| !server.is_stale);
            add(&server.name, Figure::Running, figures.and_then(|it| it.running));
            add(&server.name, Figure::Capacity, figures.and_then(|it| Some(it.running? + it.headroom?)));
            add(&server.name, Figure::LockWaiters, figures.and_then(|it| it.lock_waiters));
            add(&server.name, Figure::SlotsUsed, float(figures.and_then(|it| it.slots_used)));
            add(&server.name, Figure::SlotsUsable, float(figures.and_then(|it| it.usable)));
        }
        for service in &now.services {
            let id = &service.id;
            let it = &service.decision;
            add(id, Figure::Demand, it.diagnosis.figures.demand);
            add(id, Figure::Asked, float(it.demanded_replicas));
            add(id, Figure::Allowed, float(it.replicas));
            add(id, Figure::Replicas, float(it.current_replicas));
            add(id, Figure::Cap, float(it.cap));
            add(id, Figure::GateClosed, (it.gate == Gate::Closed).then_some(1.0));
            let mut log = decisions.remove(id).unwrap_or_default();
            let gist = (it.replicas, it.direction, it.gate, it.cause);
            if log.front().is_none_or(|last| last.gist != gist) {
                log.truncate(MOST_DECISIONS - 1);
                log.push_front(Logged { time: now.time, direction: it.direction, reason: it.reason.clone(), gist });
            }
            self.decisions.insert(id.clone(), log);
            let unchanged = directions.get(id).filter(|(direction, _)| *direction == it.direction);
            self.directions.insert(id.clone(), unchanged.copied().unwrap_or((it.direction, now.time)));
        }
        for limit in &now.limits {
            let known = |value: u64| float(Some(value).filter(|_| !limit.is_stale));
            add(&limit.name, Figure::InUse, known(limit.in_use));
            add(&limit.name, Figure::Waiting, known(limit.waiting).filter(|_| !limit.counts_connections));
            add(&limit.name, Figure::Max, limit.max.map(f64::from));
            add(&limit.name, Figure::Admitted, Some(limit.outcomes_per_s[0]));
            add(&limit.name, Figure::Refused, Some(limit.outcomes_per_s[1]));
        }
    }

    pub(super) fn asked_since(&self, id: &str, direction: Move) -> Option<u64> {
        self.directions.get(id).filter(|(latest, _)| *latest == direction).map(|(_, since)| *since)
    }

    /// How many seconds each of the [`values`](Self::values) covers in all.
    pub(super) fn span(&self) -> u64 {
        self.count.max(FEWEST_SAMPLES) as u64 * STEP
    }

    pub(super) fn values(&self, name: &str, figure: Figure) -> Vec<Option<f64>> {
        let known = self.samples.get(&(name.to_owned(), figure));
        let before = std::iter::repeat_n(None, self.count.max(FEWEST_SAMPLES) - known.map_or(0, VecDeque::len));
        before.chain(known.into_iter().flatten().map(|value| value.map(f64::from))).collect()
    }

    /// Newest first.
    pub(super) fn decisions(&self, id: &str) -> impl Iterator<Item = &Logged> {
        self.decisions.get(id).into_iter().flatten()
    }
}
