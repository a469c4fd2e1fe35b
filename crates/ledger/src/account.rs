//! What a ledger knows of one holder.

use std::time::Duration;

use crate::flow::Flow;
use crate::{Now, Report, TTL, Time};

/// A digest of a secret that only its holder knows.
pub type Id = u128;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub name: String,
    /// The connection on which it last reported. The ledger only compares it.
    pub link: u64,
    /// As last reported.
    pub held: u32,
    pub demand: u32,
    pub floor: u32,
    pub(crate) idle: u32,
    pub(crate) overdrawn: u32,
    pub(crate) completed: u64,
    pub(crate) busy_us: u64,
    pub(crate) completed_us: u64,
    pub(crate) keeps_share: bool,
    pub(crate) acknowledges: bool,
    /// What it was last told.
    pub share: u32,
    /// The most that it is granted before the store is written again. `None` is no bound.
    pub ceiling: Option<u32>,
    /// It has not reported in this epoch, so it may hold anything up to its ceiling.
    pub unheard: bool,
    /// A holder of connections that has left or fallen silent. What it has stays counted, and it is given no more.
    pub absent: bool,
    /// Present if it is no holder's, but stands for this one permit.
    pub timed_permit: Option<TimedPermit>,
    pub(crate) session: u64,
    pub(crate) number: u64,
    pub(crate) sent_at: u64,
    /// The highest share that it may still believe in. Never below `share`.
    pub(crate) believed: u32,
    pub(crate) share_version: u64,
    /// The share that it is to have once others have given theirs up. Never below `share`.
    pub(crate) target: u32,
    pub(crate) flows: Vec<Flow>,
    /// It rises whenever its time starts again.
    pub(crate) renewals: u64,
    /// When this process first saw the present `renewals`.
    pub(crate) seen: Time,
    /// When this process last granted it a lease.
    pub(crate) granted_at: Time,
}

/// One permit for a caller that cannot report, and that keeps it for a time of its own choosing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimedPermit {
    pub ttl: Duration,
    /// The longest that it may stand in line.
    pub wait: Duration,
    /// What its history is written from. The ledger only keeps these.
    pub label: String,
    pub asked_at_us: u64,
    pub waited_us: u64,
}

impl Account {
    pub fn is_holder(&self) -> bool {
        self.timed_permit.is_none()
    }

    /// Leases that are on their way to the holder.
    pub(crate) fn unacknowledged(&self) -> u64 {
        self.flows.iter().map(Flow::unacknowledged).sum()
    }

    pub fn in_use(&self) -> u64 {
        u64::from(self.held.saturating_sub(self.idle)) + self.unacknowledged()
    }

    /// The most that it can be using, once it has reported.
    pub fn counted(&self) -> u64 {
        self.counted_as_share() + self.unacknowledged()
    }

    /// The part of that for which it has grants.
    pub(crate) fn counted_with_grants(&self) -> u64 {
        let held = self.held.saturating_sub(self.overdrawn);
        u64::from(held.max(self.believed).max(self.floor)) + self.unacknowledged()
    }

    /// The rest.
    pub(crate) fn counted_without_grants(&self) -> u64 {
        self.counted() - self.counted_with_grants()
    }

    /// What it may have beyond what is counted, since it has not reported yet.
    pub(crate) fn withheld(&self) -> u64 {
        let ceiling = self.ceiling.filter(|_| self.unheard).unwrap_or(0);
        u64::from(ceiling).saturating_sub(self.counted())
    }

    /// A share of this size costs the limit nothing more.
    fn counted_as_share(&self) -> u64 {
        self.held.max(self.believed).max(self.floor).into()
    }

    pub fn waiting(&self) -> u64 {
        self.flows.iter().map(Flow::waiting).sum()
    }

    /// The waiters that are meant to wait.
    pub(crate) fn held_back(&self) -> u64 {
        self.flows.iter().filter(|flow| flow.terms.holds_back()).map(Flow::waiting).sum()
    }

    /// Open transactions that have given their permits back.
    pub fn stalled(&self) -> u64 {
        self.flows.iter().map(|flow| u64::from(flow.stalled)).sum()
    }

    pub fn silent_for(&self, now: Time) -> Duration {
        now.saturating_sub(self.seen)
    }

    /// For how long its holder trusts what it has, or stands in line.
    pub(crate) fn ttl(&self) -> Duration {
        match &self.timed_permit {
            Some(permit) if self.waiting() == 0 => permit.ttl,
            Some(permit) => permit.wait + Duration::from_secs(1),
            None => TTL,
        }
    }

    pub(crate) fn renew(&mut self, now: Time) {
        self.renewals += 1;
        self.seen = now;
    }

    /// Neither has had its time started again since the other.
    pub(crate) fn has_the_time_of(&self, other: &Self) -> bool {
        self.renewals == other.renewals && self.sent_at == other.sent_at && self.link == other.link
    }

    pub(crate) fn set_share(&mut self, share: u32) {
        if share != self.share {
            self.share = share;
            self.believed = self.believed.max(share);
            self.share_version += 1;
        }
    }

    /// Toward its target, at a cost of up to `free`.
    pub(crate) fn grow_share(&mut self, free: u64) {
        self.set_share((self.counted_as_share() + free).min(self.target.into()) as u32);
    }

    /// Grants up to `most` permits to the oldest tickets of one of its flows, and gives their number.
    pub(crate) fn grant_to_oldest(&mut self, flow: usize, most: u64, now: Now) -> u64 {
        self.granted_at = now.time;
        if let Some(permit) = &mut self.timed_permit {
            permit.waited_us = now.wall_clock_us.saturating_sub(permit.asked_at_us);
            self.renew(now.time);
        }
        self.flows[flow].grant_to_oldest(most)
    }

    /// Whatever was on its way to the holder will not be believed.
    fn start_session(&mut self, report: &Report) {
        self.session = report.session;
        self.unheard = false;
        self.share = report.share;
        self.believed = report.share;
        self.target = report.share;
        self.share_version = report.share_version;
        self.flows.clear();
    }

    /// Takes a newer report, apart from its new tickets. Its flows are then in the report's order.
    pub(crate) fn take(&mut self, report: &Report) {
        if report.session != self.session || self.unheard {
            self.start_session(report);
        }
        self.number = report.number;
        self.sent_at = report.sent_at;
        self.held = report.held;
        self.idle = report.idle;
        self.overdrawn = report.overdrawn;
        self.completed = report.completed;
        self.busy_us = report.busy_us;
        self.completed_us = report.completed_us;
        self.keeps_share = report.keeps_share;
        self.acknowledges = report.acknowledges;
        self.demand = report.demand;
        self.floor = report.floor;
        self.absent = report.leaving;
        if report.share_version == self.share_version {
            self.believed = self.share;
        }
        let mut known = std::mem::take(&mut self.flows);
        for report in &report.flows {
            let at = known.iter().position(|flow| flow.id == report.id);
            let mut flow = at.map_or_else(|| Flow::new(report), |at| known.swap_remove(at));
            flow.take(report);
            self.flows.push(flow);
        }
    }

    /// Its next report puts its waiters back.
    pub(crate) fn leave_line(&mut self) {
        self.flows.iter_mut().for_each(Flow::leave_line);
    }

    /// Whether a report of its session shows a lease that this has not granted.
    pub(crate) fn has_missed_leases(&self, report: &Report) -> bool {
        let granted = |id| self.flows.iter().find(|flow| flow.id == id).map_or(0, |flow| flow.granted);
        report.number > self.number && report.flows.iter().any(|flow| flow.received > granted(flow.id))
    }
}
