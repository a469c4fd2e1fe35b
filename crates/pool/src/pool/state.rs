//! Who has which connection, and who waits. All of it is under one lock, which is never held across I/O or a callback.

use std::collections::VecDeque;
use std::panic::Location;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task;

use super::connection::Connection;
use super::slot::Slot;
use crate::{Error, Snapshot};

pub(super) type Site = &'static Location<'static>;

#[derive(Clone, Copy)]
pub(super) struct Borrower {
    pub(super) site: Site,
    pub(super) task: Option<task::Id>,
}

pub(super) struct Loan {
    pub(super) borrower: Borrower,
    pub(super) since: Instant,
    pub(super) reported: bool,
}

pub(super) struct Waiter {
    pub(super) ticket: u64,
    pub(super) borrower: Borrower,
    pub(super) since: Instant,
    pub(super) hand: oneshot::Sender<Connection>,
}

#[derive(Default)]
pub(super) struct State {
    /// 0 once the pool is closed.
    pub(super) size: usize,
    /// Connections that are opening, idle, lent or being checked. One is lent or made idle only while this is within
    /// `size`. Those that are closing have left this count, but still hold their seat.
    pub(super) live: usize,
    pub(super) opening: usize,
    /// The most recently used is last, and is lent first: its backend's caches are warm. While anyone waits, none of
    /// these may be lent without a check.
    pub(super) idle: VecDeque<Box<Slot>>,
    /// In order of ticket.
    pub(super) line: VecDeque<Waiter>,
    next_ticket: u64,
    loans: Vec<Option<Loan>>,
    free_loans: Vec<usize>,
    pub(super) failing: Option<Failing>,
    /// Only its counters and histograms are kept up to date.
    pub(super) counted: Snapshot,
}

/// The last attempt to connect failed.
pub(super) struct Failing {
    pub(super) error: Error,
    pub(super) pause: Duration,
    pub(super) retry_at: Instant,
}

impl State {
    pub(super) fn in_use(&self) -> usize {
        self.loans.len() - self.free_loans.len()
    }

    pub(super) fn start_loan(&mut self, borrower: Borrower, asked: Instant, now: Instant) -> usize {
        self.counted.wait_time.record(now.saturating_duration_since(asked));
        let index = self.free_loans.pop().unwrap_or(self.loans.len());
        if index == self.loans.len() {
            self.loans.push(None);
        }
        self.loans[index] = Some(Loan { borrower, since: now, reported: false });
        index
    }

    pub(super) fn end_loan(&mut self, index: usize, now: Instant) -> Option<Loan> {
        let loan = self.loans[index].take()?;
        self.free_loans.push(index);
        self.counted.use_time.record(now.saturating_duration_since(loan.since));
        Some(loan)
    }

    pub(super) fn loans_mut(&mut self) -> impl Iterator<Item = &mut Loan> {
        self.loans.iter_mut().flatten()
    }

    pub(super) fn oldest_loan(&self) -> Option<&Loan> {
        self.loans.iter().flatten().min_by_key(|loan| loan.since)
    }

    /// Where the borrower's task took a connection that it has not returned.
    pub(super) fn held_by(&self, borrower: Borrower) -> Option<Site> {
        let task = Some(borrower.task?);
        self.loans.iter().flatten().find(|loan| loan.borrower.task == task).map(|loan| loan.borrower.site)
    }

    pub(super) fn join_line(&mut self, borrower: Borrower, since: Instant) -> (u64, oneshot::Receiver<Connection>) {
        let (hand, receiver) = oneshot::channel();
        self.next_ticket += 1;
        self.line.push_back(Waiter { ticket: self.next_ticket, borrower, since, hand });
        (self.next_ticket, receiver)
    }

    /// `None` if its turn has come already.
    pub(super) fn leave_line(&mut self, ticket: u64) -> Option<Waiter> {
        self.line.remove(self.line.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()?)
    }
}
