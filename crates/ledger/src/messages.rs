//! What a holder and the control plane say to each other about one limit.

use std::ops::Range;
use std::sync::Arc;

use crate::{Caller, Order, Stalled, Unit};

/// No two flows of a holder ever have the same. 0 is the only flow of one that does not tell its callers apart.
pub type FlowId = u64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The ledger's, as far as the holder knows.
    pub epoch: u64,
    /// It rises whenever the holder stops believing earlier replies. The counts of grants then start again.
    pub session: u64,
    /// It rises with each report.
    pub number: u64,
    /// By the holder's own clock, in microseconds. The ledger only hands it back.
    pub sent_at: u64,
    /// Permits that must be counted for it, whether they are in use or not, and granted or not.
    pub held: u32,
    /// Those of them that nobody uses.
    pub idle: u32,
    /// Those of them without a valid grant.
    pub overdrawn: u32,
    pub share: u32,
    pub share_version: u64,
    /// The most that was held and waited for at once, lately.
    pub demand: u32,
    /// Running totals: the permits that have been released, the time for which those were held, and the time for which
    /// all have been held so far.
    pub completed: u64,
    pub completed_us: u64,
    pub busy_us: u64,
    /// The applications that have asked lately. A grant to one that is left out is no longer believed.
    pub flows: Vec<FlowReport>,
    pub unit: Unit,
    /// What it may use whatever its share.
    pub floor: u32,
    /// It will take nothing more. Only a holder of connections says so while it holds any.
    pub leaving: bool,
    /// In an outage it goes on with its part, granted or not.
    pub keeps_share: bool,
    /// While it has waiters, it reports as soon as a grant arrives.
    pub acknowledges: bool,
}

/// One application in one holder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlowReport {
    pub id: FlowId,
    pub caller: Arc<Caller>,
    pub in_use: u32,
    /// Open transactions that have given their permits back.
    pub stalled: u32,
    /// The most that was in use and waited for at once, lately.
    pub demand: u32,
    /// It admits so often that it would soon ask again for a lease that it gave back.
    pub steady: bool,
    /// The time for which it has held permits, of which the last two seconds count most.
    pub recent_use_ms: u32,
    /// Leases that have arrived in this session.
    pub received: u64,
    /// The tickets of its waiters, rising.
    pub waiting: Vec<Range<u64>>,
}

impl Report {
    /// It closes the holder's account.
    pub(crate) fn is_the_last(&self) -> bool {
        self.leaving && self.held == 0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub epoch: u64,
    /// These two are those of the latest report.
    pub session: u64,
    pub sent_at: u64,
    pub flows: Vec<FlowReply>,
    pub share: u32,
    pub share_version: u64,
    pub max: Option<u32>,
    /// Its `bounds.max`, if it has `max: auto`.
    pub tunes_up_to: Option<u32>,
    /// Someone wants more than it has.
    pub contended: bool,
    /// The most leases that it may keep with nobody using them.
    pub most_idle: u32,
    pub order: Order,
    pub stalled: Stalled,
    /// A tuner is measuring, and needs frequent reports.
    pub probing: bool,
    /// What a holder that keeps its share may use in an outage. `None` leaves that as it was.
    pub part: Option<u32>,
    /// Nothing can be granted for now, so nobody would gain by what the holder gave back.
    pub withholding: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlowReply {
    pub id: FlowId,
    /// Leases that have been granted in this session.
    pub granted: u64,
    /// The line had no room for this ticket, or any later one in the report.
    pub turned_away: Option<Range<u64>>,
    pub terms: Terms,
}

/// What a flow may do by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// While it uses fewer than this, it may pass a lease from one caller to the next.
    pub keep: u32,
    /// Someone waits, so it must give back a lease that no caller takes at once.
    pub recalled: bool,
    pub priority: i32,
    /// Its portion of its class's cap, for an outage.
    pub cap: Option<u32>,
    /// It is of the lowest class, so a caller that is going to wait in vain is refused early.
    pub sheds: bool,
}

impl Terms {
    /// Its class has a `max` or a priority below 0, so its callers are meant to wait.
    pub fn holds_back(self) -> bool {
        self.priority < 0 || self.cap.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The limit's unit is this other one.
    #[error("its `unit` is {}: agents need `unit: connections`, and all other holders need `unit: transactions`", .0.name())]
    Unit(Unit),
    #[error("its `unit` stays {} while it has holders: stop them, and evict those that `limits show` still lists", .0.name())]
    UnitInUse(Unit),
    #[error("it has {0} holders, which is the most")]
    Holders(usize),
    #[error("its line is full, with {0} waiting (max_waiting)")]
    Line(u32),
    #[error("this class is the lowest, and its line moves too slowly for this wait")]
    Shed,
    /// Only a holder of connections is known by its name.
    #[error("another holder, which started later, has its name")]
    Superseded,
    #[error("its holders' floors would add up to {floors}, and its `max` is {max}")]
    Floors { floors: u64, max: u32 },
}

impl Refusal {
    /// The limit is full, so the same request may succeed later.
    pub fn is_overload(self) -> bool {
        matches!(self, Self::Line(_) | Self::Shed)
    }
}
