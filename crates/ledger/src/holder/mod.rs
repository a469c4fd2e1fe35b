//! One limit, as one process that takes its permits sees it.
//!
//! A holder admits a caller with no I/O in three ways: within its share, with an idle lease that it may use again, and,
//! if it keeps its share in an outage, within its part. Any other caller waits for a lease.

mod admitting;
mod contact;
mod demand;
mod exchange;
mod fallback;
mod flows;
mod last_leases;
mod overdrafts;
mod permits;
mod waiters;

use std::time::Duration;

use self::contact::Contact;
use self::demand::Demand;
pub use self::demand::Need;
use self::exchange::News;
use self::fallback::Fallback;
use self::flows::Flows;
pub use self::flows::{MOST_FLOWS, Slot};
use self::permits::Permits;
use crate::{Caller, Reply, Report, Time, Unit};

/// For how long a report must go unanswered for that to be an outage.
const OUTAGE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It holds a permit now, which is of the present [`Holder::term`].
    Admitted,
    LineFull,
}

/// `W` is whatever wakes a waiter.
#[derive(Debug)]
pub struct Holder<W> {
    /// Its session, and what else its reports carry on from one to the next.
    state: Report,
    /// The latest that it has believed, without its flows.
    reply: Reply,
    permits: Permits,
    flows: Flows<W>,
    /// How many have ever joined its line, and how many are in it.
    joined: u64,
    waiting: usize,
    demand: Demand,
    contact: Contact,
    news: News,
    /// Zero while it trusts nothing.
    valid_until: Time,
    term: u64,
    fallback: Fallback,
    is_retired: bool,
}

impl<W> Holder<W> {
    /// One that `keeps_share` goes on with its part of the limit in an outage, granted or not. `own` has the default slot.
    pub fn new(keeps_share: bool, own: Caller) -> Self {
        Self {
            state: Report { session: 1, keeps_share, acknowledges: true, ..Report::default() },
            reply: Reply::default(),
            permits: Permits::default(),
            flows: Flows::new(own),
            joined: 0,
            waiting: 0,
            demand: Demand::default(),
            contact: Contact::default(),
            news: News::Urgent,
            valid_until: Time::ZERO,
            term: 0,
            fallback: Fallback::default(),
            is_retired: false,
        }
    }

    /// A holder of connections. Its sessions start at `session`, which must be above those of any predecessor.
    pub fn of_connections(session: u64) -> Self {
        let mut holder = Self::new(false, Caller::default());
        holder.state.unit = Unit::Connections;
        holder.state.session = session;
        holder
    }

    fn new_session(&mut self) {
        self.state.session += 1;
        self.flows.all.iter_mut().for_each(|flow| flow.received = 0);
        self.state.share_version = 0;
        self.note(News::Urgent);
    }

    /// Stops trusting what may by now have been reclaimed.
    fn age(&mut self, now: Time) {
        self.contact.advance(now);
        if now >= self.valid_until && !self.valid_until.is_zero() && self.state.unit == Unit::Transactions {
            self.valid_until = Time::ZERO;
            self.state.share = 0;
            self.permits.expire();
            self.fallback.note_expiry();
            self.term += 1;
            self.new_session();
        }
    }

    /// The flow of such callers. Each opening must be followed by one closing.
    pub fn open_flow(&mut self, caller: Caller) -> Slot {
        self.flows.open(caller)
    }

    pub fn close_flow(&mut self, slot: Slot) {
        self.flows.close(slot);
    }

    pub fn caller(&self, slot: Slot) -> &Caller {
        &self.flows.all[slot.0].caller
    }

    /// For a holder of connections: how many may be open, how many its floor allows, and how many are wanted.
    pub fn set_use(&mut self, held: u32, floor: u32, demand: u32) {
        if (held, floor) != (self.permits.in_use, self.state.floor) || demand > self.state.demand {
            self.note(News::Urgent);
        }
        self.permits.in_use = held;
        self.state.floor = floor;
        self.demand.note(demand);
    }

    /// For a holder of connections: the transactions that have ended just now, and for how long connections were in use.
    pub fn add_work(&mut self, completed: u64, busy: Duration) {
        self.state.completed += completed;
        self.state.completed_us += busy.as_micros() as u64;
        self.state.busy_us += busy.as_micros() as u64;
        // The totals must go out with the time at which they were read.
        if self.reply.probing {
            self.note(News::Urgent);
        }
    }

    /// The limit was measuring closely when it last replied.
    pub fn is_probing(&self) -> bool {
        self.reply.probing
    }

    /// Takes out every waiter, as when the limit has refused this holder.
    pub fn drain(&mut self) -> impl Iterator<Item = W> {
        self.waiting = 0;
        self.flows.all.iter_mut().flat_map(|flow| flow.waiters.drain(0..u64::MAX)).map(|waiter| waiter.waker)
    }

    /// Gives up its share and trusts no earlier reply. Once it holds nothing, its reports close its account.
    pub fn retire(&mut self) {
        self.is_retired = true;
        self.state.share = 0;
        self.fallback = Fallback::default();
        self.new_session();
    }

    /// For when its connection has ended.
    pub fn disconnected(&mut self, now: Time) {
        self.age(now);
        self.contact.interrupted(now);
    }

    pub fn unanswered_for(&mut self, now: Time) -> Duration {
        self.age(now);
        self.contact.unanswered_for(now)
    }

    pub fn is_cut_off(&self, now: Time) -> bool {
        self.contact.unanswered_for(now) >= OUTAGE
    }

    /// Time alone may soon let one of its waiters in.
    pub fn waits_unserved(&self) -> bool {
        self.waiting > 0 && (self.contact.is_asking() || self.contact.is_interrupted())
    }

    /// It rises when the permits that are held expire.
    pub fn term(&mut self, now: Time) -> u64 {
        self.age(now);
        self.term
    }

    /// Whether work that began in `term` may go on. It always may if the holder keeps its share.
    pub fn is_valid(&mut self, term: u64, now: Time) -> bool {
        self.term(now) == term || self.state.keeps_share
    }

    /// When its permits stop being valid, unless a reply comes first.
    pub fn expiry(&self) -> Option<Time> {
        Some(self.valid_until).filter(|time| !time.is_zero() && !self.state.keeps_share)
    }

    pub fn in_use(&self) -> u32 {
        self.permits.in_use
    }

    /// How many of those have no grant.
    pub fn overdrawn(&self) -> u32 {
        self.permits.overdrawn
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Those of them that are meant to wait.
    pub fn held_back(&self) -> usize {
        self.flows.all.iter().filter(|flow| flow.terms.holds_back()).map(|flow| flow.waiters.len()).sum()
    }

    /// Open transactions that have given their permits back.
    pub fn stalled(&self) -> u32 {
        self.flows.all.iter().map(|flow| flow.stalled).sum()
    }

    pub fn share(&self) -> u32 {
        self.state.share
    }

    /// A control plane has counted it at some time.
    pub fn was_ever_counted(&self) -> bool {
        self.reply != Reply::default()
    }

    /// The limit's, as last heard.
    pub fn max(&self) -> Option<u32> {
        self.reply.max
    }

    /// Its `bounds.max`, if it has `max: auto`.
    pub fn tunes_up_to(&self) -> Option<u32> {
        self.reply.tunes_up_to
    }
}
