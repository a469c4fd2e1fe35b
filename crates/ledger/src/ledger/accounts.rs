//! A limit's accounts, with what follows from them kept up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{self, Unbounded};

use crate::{Account, Id};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) counted: u64,
    pub(super) in_use: u64,
    pub(super) waiting: u64,
    pub(super) held_back: u64,
    pub(super) floors: u64,
    pub(super) holders: u64,
    pub(super) counted_with_grants: u64,
    pub(super) withheld: u64,
    /// Those that have been granted.
    pub(super) timed_permits: u64,
    /// Holders that have not reported and have no ceiling.
    pub(super) unbounded: u64,
    /// Holders that keep their share in an outage.
    pub(super) share_keepers: u64,
    pub(super) keep: u64,
}

impl Totals {
    fn update(&mut self, account: &Account, apply: impl Fn(&mut u64, u64)) {
        apply(&mut self.counted, account.counted());
        apply(&mut self.in_use, account.in_use());
        apply(&mut self.waiting, account.waiting());
        apply(&mut self.held_back, account.held_back());
        apply(&mut self.floors, account.floor.into());
        apply(&mut self.holders, account.is_holder().into());
        apply(&mut self.counted_with_grants, account.counted_with_grants());
        apply(&mut self.timed_permits, if account.is_holder() { 0 } else { account.counted() });
        apply(&mut self.withheld, account.withheld());
        apply(&mut self.unbounded, (account.unheard && account.ceiling.is_none()).into());
        apply(&mut self.share_keepers, account.keeps_share.into());
        apply(&mut self.keep, account.flows.iter().map(|flow| u64::from(flow.terms.keep)).sum());
    }
}

#[derive(Debug, Default)]
pub(super) struct Accounts {
    by_id: BTreeMap<Id, Account>,
    totals: Totals,
    /// The accounts whose share is below its target.
    growing: BTreeSet<Id>,
}

impl Accounts {
    /// There must be none with this id.
    pub(super) fn insert(&mut self, id: Id, account: Account) {
        self.totals.update(&account, |total, part| *total += part);
        if account.share < account.target {
            self.growing.insert(id);
        }
        self.by_id.insert(id, account);
    }

    pub(super) fn remove(&mut self, id: Id) -> Option<Account> {
        let account = self.by_id.remove(&id)?;
        self.totals.update(&account, |total, part| *total -= part);
        self.growing.remove(&id);
        Some(account)
    }

    pub(super) fn get(&self, id: Id) -> Option<&Account> {
        self.by_id.get(&id)
    }

    pub(super) fn all(&self) -> &BTreeMap<Id, Account> {
        &self.by_id
    }

    pub(super) fn ids_where(&self, matches: impl Fn(&Account) -> bool) -> Vec<Id> {
        self.by_id.iter().filter(|(_, account)| matches(account)).map(|(id, _)| *id).collect()
    }

    pub(super) fn totals(&self) -> Totals {
        self.totals
    }

    pub(super) fn next_growing(&self, from: Bound<Id>) -> Option<Id> {
        self.growing.range((from, Unbounded)).next().copied()
    }
}
