//! Why are pools waiting? Serialised, a diagnosis is the JSON of `doctor`: add keys, never change one.

mod clients;
mod held;
pub mod limits;
mod remedy;
mod server;

use pgheadroom_budget::sizing::Headroom;
use serde::Serialize;

use crate::readings::{Gap, PoolTotal, Readings};
use crate::words::count;
use crate::{Capacity, ServicePlan};

/// Where several hold, the first leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    SlotsExhausted,
    LockContention,
    IdleInTransaction,
    DatabaseBusy,
    LimitReached,
    PoolerQueue,
    TooFewPods,
    PoolTooSmall,
    CannotTell,
    Healthy,
}

impl Cause {
    pub const ALL: [Self; 10] = [
        Self::SlotsExhausted,
        Self::LockContention,
        Self::IdleInTransaction,
        Self::DatabaseBusy,
        Self::LimitReached,
        Self::PoolerQueue,
        Self::TooFewPods,
        Self::PoolTooSmall,
        Self::CannotTell,
        Self::Healthy,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SlotsExhausted => "slots_exhausted",
            Self::LockContention => "lock_contention",
            Self::IdleInTransaction => "idle_in_transaction",
            Self::DatabaseBusy => "database_busy",
            Self::LimitReached => "limit_reached",
            Self::PoolerQueue => "pooler_queue",
            Self::TooFewPods => "too_few_pods",
            Self::PoolTooSmall => "pool_too_small",
            Self::CannotTell => "cannot_tell",
            Self::Healthy => "healthy",
        }
    }

    /// More connections make it worse.
    pub fn is_the_database(self) -> bool {
        self <= Self::DatabaseBusy
    }

    pub fn is_problem(self) -> bool {
        self < Self::CannotTell
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub summary: String,
    pub action: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub lead: Finding,
    pub evidence: Vec<Evidence>,
    /// The other causes that hold.
    pub also: Vec<Finding>,
    pub unseen: Vec<Gap>,
    pub figures: Figures,
    /// Nothing that was asked for, or that the answer needs, is missing.
    pub complete: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    /// `slots`, `running`, `locks`, `transactions`, `cpu`, `limit`, `pooler`, `pools` or `pods`.
    pub about: &'static str,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    pub usable: Option<u64>,
    pub slots_used: Option<u64>,
    pub running: Option<f64>,
    pub headroom: Option<f64>,
    pub lock_waiters: Option<f64>,
    pub idle_in_transaction: Option<f64>,
    pub blocker_pid: Option<u32>,
    pub server_cpu: Option<f64>,
    pub pooler_waiting: Option<f64>,
    pub pods: Option<u64>,
    /// Over the pods that were seen, as are `waiting` and `demand`.
    pub in_use: Option<f64>,
    pub waiting: Option<f64>,
    pub demand: Option<f64>,
    pub pod_cpu: Option<f64>,
    /// What demand asks for, before any bound.
    pub wanted_replicas: Option<u64>,
    /// What the action advises.
    pub replicas: Option<u64>,
    pub pool: Option<u64>,
    pub pools: Vec<PoolTotal>,
}

/// A diagnosis in the making.
struct Case<'a> {
    readings: &'a Readings,
    capacity: Capacity,
    service: &'a ServicePlan,
    findings: Vec<Finding>,
    evidence: Vec<Evidence>,
    /// Gaps that rule out "healthy".
    doubts: Vec<Gap>,
    /// Gaps that only narrow the answer.
    notes: Vec<Gap>,
    figures: Figures,
}

impl Case<'_> {
    fn show(&mut self, about: &'static str, text: String) {
        self.evidence.push(Evidence { about, text });
    }

    fn find(&mut self, cause: Cause, summary: String, action: String) {
        self.findings.push(Finding { cause, summary, action });
    }

    fn headroom(&self) -> Option<Headroom> {
        self.capacity.headroom(self.figures.running?)
    }
}

pub fn diagnose(readings: &Readings, capacity: Capacity, service: &ServicePlan) -> Diagnosis {
    let mut case = Case {
        readings,
        capacity,
        service,
        findings: Vec::new(),
        evidence: Vec::new(),
        doubts: readings.gaps.clone(),
        notes: Vec::new(),
        figures: Figures::default(),
    };
    let queues = clients::examine(&mut case);
    let seen_in_front = std::mem::take(&mut case.evidence);
    let has_headroom = server::examine(&mut case, &queues);
    case.evidence.extend(seen_in_front);
    remedy::advise(&mut case, &queues, has_headroom);

    let Case { mut findings, evidence, mut doubts, notes, figures, .. } = case;
    findings.sort_by_key(|finding| finding.cause);
    if findings.is_empty() {
        findings.push(match doubts.first() {
            Some(gap) => Finding { cause: Cause::CannotTell, summary: gap.problem.clone(), action: gap.fix.clone() },
            None => healthy(&figures),
        });
    }
    let complete = doubts.is_empty();
    doubts.extend(notes);
    Diagnosis { lead: findings.remove(0), evidence, also: findings, unseen: doubts, figures, complete }
}

fn healthy(figures: &Figures) -> Finding {
    let server =
        figures.running.map(|running| format!("The server has headroom, with {} running.", count(running, "session")));
    let pools = figures.waiting.map(|_| "No pool is waiting.".to_owned());
    let pooler = figures.pooler_waiting.map(|_| "No client queues in PgBouncer.".to_owned());
    let summary: Vec<String> = [server, pools, pooler].into_iter().flatten().collect();
    let action = match figures.slots_used.zip(figures.usable) {
        Some((used, usable)) if used as f64 >= usable as f64 * limits::SLOTS_NEARLY_FULL => {
            format!(
                "Nothing waits now, but {used} of {usable} slots are taken. Run `pgheadroom check` before the next rollout."
            )
        }
        _ => "Nothing to do.".to_owned(),
    };
    Finding { cause: Cause::Healthy, summary: summary.join(" "), action }
}
