//! What a ledger knows of one holder.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Report, TTL, Time};

/// A digest of a secret that only its holder knows.
pub type Id = u128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub name: String,
    /// The connection on which it last reported. The ledger only compares it.
    pub link: u64,
    /// As last reported.
    pub held: u32,
    pub demand: u32,
    pub floor: u32,
    /// What it was last told.
    pub share: u32,
    /// It has not reported in this epoch, so it may hold anything.
    pub unheard: bool,
    /// A holder of connections that has left or fallen silent. What it has stays counted, and it is given no more.
    pub absent: bool,
    pub loan: Option<Loan>,
    pub(crate) session: u64,
    pub(crate) number: u64,
    pub(crate) sent_at: u64,
    /// Never below `received`. The difference is on its way to the holder.
    pub(crate) granted: u64,
    pub(crate) received: u64,
    /// The highest share that it may still believe in. Never below `share`.
    pub(crate) believed: u32,
    pub(crate) share_version: u64,
    /// The share that it is to have once others have given theirs up. Never below `share`.
    pub(crate) target: u32,
    /// Tickets from here on have not been in the line.
    pub(crate) next_ticket: u64,
    /// Its part of the line, in order.
    pub(crate) line: VecDeque<Run>,
    pub(crate) turned_away: Option<Range<u64>>,
    /// It rises whenever its time starts again.
    pub(crate) renewals: u64,
    /// When this process first saw the present `renewals`.
    #[serde(skip)]
    pub(crate) seen: Time,
}

/// One permit for a caller that cannot report, and that keeps it for a time of its own choosing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loan {
    pub ttl: Duration,
    /// The longest that it may stand in line.
    pub wait: Duration,
    /// What its history is written from. The ledger only keeps these.
    pub label: String,
    pub asked_at_us: u64,
    pub waited_us: u64,
}

/// Tickets that joined the line together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) place: u64,
    pub(crate) tickets: Range<u64>,
}

impl Account {
    pub fn in_use(&self) -> u64 {
        u64::from(self.held) + (self.granted - self.received)
    }

    /// The most that it can be using.
    pub fn counted(&self) -> u64 {
        u64::from(self.held.max(self.believed).max(self.floor)) + (self.granted - self.received)
    }

    pub fn waiting(&self) -> u64 {
        self.line.iter().map(|run| run.tickets.end - run.tickets.start).sum()
    }

    pub fn silent_for(&self, now: Time) -> Duration {
        now.saturating_sub(self.seen)
    }

    /// For how much longer its holder may trust what it has.
    pub fn time_left(&self, now: Time) -> Duration {
        self.ttl().saturating_sub(self.silent_for(now))
    }

    pub(crate) fn ttl(&self) -> Duration {
        match &self.loan {
            Some(loan) if self.line.is_empty() => loan.ttl,
            Some(loan) => loan.wait + Duration::from_secs(1),
            None => TTL,
        }
    }

    pub(crate) fn renew(&mut self, now: Time) {
        (self.renewals, self.seen) = (self.renewals + 1, now);
    }

    pub(crate) fn set_share(&mut self, share: u32) {
        if share != self.share {
            (self.share, self.believed, self.share_version) = (share, self.believed.max(share), self.share_version + 1);
        }
    }

    /// Takes a newer report, apart from its new tickets.
    pub(crate) fn take(&mut self, report: &Report) {
        if report.session != self.session || self.unheard {
            // Whatever was on its way will not be believed.
            (self.session, self.unheard, self.granted, self.received) =
                (report.session, false, report.received, report.received);
            (self.share, self.believed, self.target, self.share_version) =
                (report.share, report.share, report.share, report.share_version);
            self.leave_line();
        }
        (self.number, self.sent_at, self.held, self.demand, self.floor) =
            (report.number, report.sent_at, report.held, report.demand, report.floor);
        self.absent = report.leaving;
        self.received = report.received.clamp(self.received, self.granted);
        if report.share_version == self.share_version {
            self.believed = self.share;
        }
        let still_waiting = |run: &Run| {
            let (Run { place, tickets }, first) =
                (run.clone(), report.waiting.partition_point(|waiting| waiting.end <= run.tickets.start));
            let overlapping = report.waiting[first..].iter().take_while(move |waiting| waiting.start < tickets.end);
            overlapping.map(move |waiting| Run {
                place,
                tickets: waiting.start.max(tickets.start)..waiting.end.min(tickets.end),
            })
        };
        self.line = self.line.iter().flat_map(still_waiting).collect();
    }

    /// Its next report puts its waiters back.
    pub(crate) fn leave_line(&mut self) {
        self.line.clear();
        (self.next_ticket, self.turned_away) = (0, None);
    }
}
