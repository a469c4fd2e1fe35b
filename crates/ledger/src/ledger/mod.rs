//! One limit, as the control plane keeps it. After any number of events comes [`Ledger::grant`]. A store only saves the
//! [`Changes`], and puts them in order.

mod accounts;
mod admin;
mod applications;
mod ceilings;
mod contest;
mod granting;
mod line;
mod outages;
mod recovery;
mod reports;
mod terms;
mod timed_permits;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::accounts::Accounts;
pub use self::applications::Application;
use self::ceilings::Ceilings;
use self::line::Shortage;
pub use self::recovery::Loss;
use self::tuning::Window;
use crate::{Account, Caller, Header, Id, Mode, Time, UNLIMITED, Unit, shares};

/// What must be saved before anyone is told of it.
#[derive(Debug, Default)]
pub struct Changes {
    /// The accounts that were opened, changed or closed.
    pub accounts: BTreeSet<Id>,
    pub closed: Vec<Closed>,
    /// Something changed that holders' reports could not restore. A store that keeps nothing else must keep this.
    pub must_persist: bool,
    /// The tuner has taken a step.
    pub is_tuned: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty() && !self.must_persist && !self.is_tuned
    }
}

#[derive(Debug)]
pub struct Closed {
    pub id: Id,
    pub account: Account,
    /// Its holder did not ask for that.
    pub was_reclaimed: bool,
}

#[derive(Debug)]
pub struct Ledger {
    header: Header,
    accounts: Accounts,
    changes: Changes,
    /// When this process first saw the present epoch.
    epoch_seen: Time,
    /// The shares may not suit the holders or the rules.
    unbalanced: bool,
    contended: bool,
    /// A steady flow wants more, or the rules have changed.
    terms_are_due: bool,
    /// Time has passed, so recalls may end.
    has_ticked: bool,
    /// These two are as of when the line was last served.
    shortage: Shortage,
    left_waiting: BTreeSet<Arc<Caller>>,
    window: Option<Window>,
    /// Its coordinator waits for the holders' first reports.
    is_paused: bool,
    ceilings: Ceilings,
    /// Each holder's fair part as of the last tick, if any holder keeps its share.
    parts: BTreeMap<Id, u32>,
}

impl Ledger {
    pub fn new(header: Header, now: Time) -> Self {
        Self {
            header,
            accounts: Accounts::default(),
            changes: Changes::default(),
            epoch_seen: now,
            unbalanced: true,
            contended: false,
            terms_are_due: false,
            has_ticked: false,
            shortage: Shortage::None,
            left_waiting: BTreeSet::new(),
            window: None,
            is_paused: false,
            ceilings: Ceilings::Unused,
            parts: BTreeMap::new(),
        }
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// For once they are saved.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn accounts(&self) -> &BTreeMap<Id, Account> {
        self.accounts.all()
    }

    /// Whether its holder's reports could not restore it, so that it must be stored whole.
    pub fn must_persist(&self, account: &Account) -> bool {
        !account.is_holder() || self.header.rules.unit == Unit::Connections
    }

    /// It grants nothing, since it does not yet know all that is held.
    pub fn is_learning(&self) -> bool {
        self.header.rules.max.is_some() && (self.header.learning || self.accounts.totals().unbounded > 0)
    }

    /// A small limit with many holders works by leases, whatever its rules say.
    pub fn mode(&self) -> Mode {
        shares::mode(&self.header.rules, self.accounts.totals().holders)
    }

    /// As last reported.
    pub fn in_use(&self) -> u64 {
        self.accounts.totals().in_use
    }

    /// In use, kept, part of a share, or withheld for a holder that has not reported.
    pub fn counted(&self) -> u64 {
        let totals = self.accounts.totals();
        totals.counted + totals.withheld
    }

    /// Some holder may have idle leases, which it takes a round trip to recall.
    pub fn has_kept_leases(&self) -> bool {
        self.accounts.totals().keep > 0
    }

    pub fn waiting(&self) -> u64 {
        self.accounts.totals().waiting
    }

    /// The waiters that are meant to wait.
    pub fn held_back(&self) -> u64 {
        self.accounts.totals().held_back
    }

    /// Opens the account if there is none.
    fn edit(&mut self, id: Id, change: impl FnOnce(&mut Account)) {
        let old = self.accounts.remove(id);
        let is_new = old.is_none();
        let mut account = old.unwrap_or_default();
        let counted = account.counted();
        change(&mut account);
        if !self.must_persist(&account) {
            self.changes.must_persist |= self.ceilings.cover(id, &mut account, is_new, self.header.rules.max);
        }
        let connections_changed = self.header.rules.unit == Unit::Connections && account.counted() != counted;
        self.changes.must_persist |= is_new || connections_changed || !account.is_holder();
        self.unbalanced |= is_new;
        self.changes.accounts.insert(id);
        self.accounts.insert(id, account);
    }

    /// On its holder's word.
    fn close(&mut self, id: Id) {
        self.remove(id, false);
    }

    fn reclaim(&mut self, id: Id) {
        self.remove(id, true);
    }

    fn remove(&mut self, id: Id, was_reclaimed: bool) {
        let Some(account) = self.accounts.remove(id) else { return };
        self.header.closed += 1;
        self.unbalanced = true;
        self.changes.must_persist = true;
        self.changes.accounts.insert(id);
        self.changes.closed.push(Closed { id, account, was_reclaimed });
    }

    fn next_place(&mut self) -> u64 {
        self.header.last_place += 1;
        self.header.last_place
    }

    fn exceeds_max(&self, permits: u64) -> bool {
        self.header.rules.max.is_some_and(|max| permits > max.into())
    }

    /// More is known to be held than the limit allows.
    fn is_over(&self) -> bool {
        self.exceeds_max(self.accounts.totals().counted)
    }

    fn free(&self) -> u64 {
        self.free_but_for(0)
    }

    /// `overdraft` is a part of what is counted, for which there are no grants.
    fn free_but_for(&self, overdraft: u64) -> u64 {
        match self.header.rules.max {
            None => UNLIMITED.into(),
            Some(_) if self.is_learning() => 0,
            Some(max) => (u64::from(max) + overdraft).saturating_sub(self.counted()),
        }
    }
}
