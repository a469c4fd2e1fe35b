//! Taking and releasing permits: the paths that every admission takes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pgheadroom_ledger::{Caller, Need, Slot, Time};
use pgheadroom_rpc::admission::Outcome;
use tokio::sync::oneshot;

use crate::core::{Core, Owner};
use crate::state::{SharedLimit, State};
use crate::{Error, ErrorKind, Snapshot};

/// One fleet-wide limit. Clones share it.
#[derive(Clone)]
pub struct Limit(Arc<Handle>);

struct Handle {
    /// Keeps the client open.
    owner: Arc<Owner>,
    shared: Arc<SharedLimit>,
    label: u32,
    /// Its callers' flow, which it has opened unless that is the default.
    slot: Slot,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.slot != Slot::default() {
            self.shared.state.lock().holder.close_flow(self.slot);
        }
    }
}

/// One unit of a limit, which is released when it is dropped.
#[must_use = "it is released at once unless it is kept"]
pub struct Permit {
    limit: Limit,
    term: u64,
    asked: Time,
    admitted: Time,
    is_stalled: bool,
}

/// A place in line, which is given up when dropped.
struct Place<'a> {
    limit: &'a Limit,
    asked: Time,
    /// Absent once its verdict is taken.
    ticket: Option<u64>,
    verdict: oneshot::Receiver<Result<u64, Error>>,
    /// Set if its work has gone on without this permit. Its leaving then has no outcome, since it has not given up.
    is_needless: &'a AtomicBool,
}

impl Limit {
    pub(crate) fn new(owner: Arc<Owner>, shared: Arc<SharedLimit>) -> Self {
        Self(Arc::new(Handle { owner, shared, label: 0, slot: Slot::default() }))
    }

    /// Another handle, for other callers or with another label.
    fn derived(&self, change: impl FnOnce(&Caller) -> Caller, label: Option<&str>) -> Self {
        let mut state = self.0.shared.state.lock();
        let caller = change(state.holder.caller(self.0.slot));
        let slot = state.holder.open_flow(caller);
        let label = label.map_or(self.0.label, |label| state.history.label(label));
        Self(Arc::new(Handle { owner: self.0.owner.clone(), shared: self.0.shared.clone(), label, slot }))
    }

    fn permit(&self, term: u64, asked: Time, admitted: Time) -> Permit {
        Permit { limit: self.clone(), term, asked, admitted, is_stalled: false }
    }

    fn core(&self) -> &Core {
        &self.0.owner.core
    }

    /// The same limit, whose admissions have this label in the history, such as a route or a job's kind. Never give
    /// it a query's text. Labels are cut to 128 bytes, and beyond 1,000 on one limit they are empty.
    #[must_use]
    pub fn labelled(&self, label: &str) -> Self {
        self.derived(Caller::clone, Some(label))
    }

    /// The same limit, for callers of this one of its `classes`. A name that it does not have counts as none.
    #[must_use]
    pub fn in_class(&self, class: &str) -> Self {
        self.derived(|caller| Caller::new(&caller.application, &caller.role, class), None)
    }

    /// The same limit, for callers of another application than the client's.
    #[must_use]
    pub fn for_application(&self, application: &str) -> Self {
        self.derived(|caller| Caller::new(application, &caller.role, &caller.class), None)
    }

    /// The same limit, for a session of the proxy. Its application is also its label.
    #[doc(hidden)]
    #[must_use]
    pub fn for_session(&self, application: &str, role: &str) -> Self {
        self.derived(|_| Caller::new(application, role, ""), Some(application))
    }

    /// Whether the limit has `stalled: release`, as last heard.
    #[doc(hidden)]
    pub fn releases_stalled(&self) -> bool {
        self.0.shared.state.lock().holder.releases_stalled()
    }

    /// Waits for a permit, for up to the client's `max_wait`. An application's callers are served in order.
    pub fn acquire(&self) -> impl Future<Output = Result<Permit, Error>> + Send + '_ {
        self.acquire_within(self.core().settings.max_wait)
    }

    /// Like [`acquire`](Self::acquire), with a wait of its own. A lease may take a round trip even when the limit is free.
    pub async fn acquire_within(&self, wait: Duration) -> Result<Permit, Error> {
        self.wait_in_line(wait, || false, &AtomicBool::new(false)).await
    }

    /// Like [`acquire_within`](Self::acquire_within). Dropped once it `is_needless`, it does not count as given up.
    #[doc(hidden)]
    pub async fn acquire_while_needed(&self, wait: Duration, is_needless: &AtomicBool) -> Result<Permit, Error> {
        self.wait_in_line(wait, || false, is_needless).await
    }

    /// Like [`acquire`](Self::acquire). If it `stays` when its wait ends, it keeps its place until its turn comes.
    #[doc(hidden)]
    pub async fn acquire_or_stay(&self, stays: impl Fn() -> bool, is_needless: &AtomicBool) -> Result<Permit, Error> {
        self.wait_in_line(self.core().settings.max_wait, stays, is_needless).await
    }

    async fn wait_in_line(
        &self,
        wait: Duration,
        stays: impl Fn() -> bool,
        is_needless: &AtomicBool,
    ) -> Result<Permit, Error> {
        // Without this, a task that is always admitted at once would never let others run.
        tokio::task::coop::consume_budget().await;
        let asked = self.core().now();
        let deadline = asked.saturating_add(wait);
        let mut now = asked;
        loop {
            let mut place = {
                let mut state = self.0.shared.state.lock();
                if state.holder.try_admit(self.0.slot, now) {
                    let term = state.holder.term(now);
                    return Ok(self.permit(term, asked, now));
                }
                if state.closed {
                    return Err(Error::closed());
                }
                let (waiter, verdict) = oneshot::channel();
                let ticket = state.holder.join(self.0.slot, waiter, now, deadline);
                Place { limit: self, asked, ticket: Some(ticket), verdict, is_needless }
            };
            self.core().report_waker.wake();
            let verdict = match tokio::time::timeout(deadline.saturating_sub(now), &mut place.verdict).await {
                Err(_) if stays() => Ok((&mut place.verdict).await),
                verdict => verdict,
            };
            let Ok(Ok(verdict)) = verdict else {
                place.leave(Outcome::TimedOut);
                return Err(self.timeout(wait));
            };
            place.ticket = None;
            let mut state = self.0.shared.state.lock();
            now = self.core().now();
            if verdict.as_ref().is_err_and(|error| error.kind() == ErrorKind::LineFull) {
                self.count(&mut state, Outcome::LineFull, asked, now, now);
            }
            let admitted_in = verdict?;
            let term = state.holder.term(now);
            // The permit may have expired before this task could run, as when the process was frozen.
            if admitted_in == term || state.holder.readmit(self.0.slot, now) {
                return Ok(self.permit(term, asked, now));
            }
            self.pass_on(&mut state, now);
        }
    }

    /// A permit if this holder has one at hand. It never waits.
    ///
    /// Under leases, a call that finds none asks for one, which is then kept for later calls while nobody else waits.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.take_at_hand(Need::CannotWait)
    }

    /// The same for a caller that waits next if there is none. At most one lease is kept for it.
    #[doc(hidden)]
    pub fn try_before_waiting(&self) -> Option<Permit> {
        self.take_at_hand(Need::Convenience)
    }

    fn take_at_hand(&self, need: Need) -> Option<Permit> {
        let now = self.core().now();
        let mut state = self.0.shared.state.lock();
        if state.holder.admit_or_order(self.0.slot, need, now) {
            return Some(self.permit(state.holder.term(now), now, now));
        }
        if state.holder.has_news() {
            self.core().report_waker.wake();
        }
        None
    }

    /// A permit at once, even beyond the limit, for work that is running already. The fleet is granted that much less.
    #[doc(hidden)]
    pub fn overdraw(&self) -> Permit {
        let now = self.core().now();
        let mut state = self.0.shared.state.lock();
        state.holder.overdraw(self.0.slot, now);
        self.core().report_waker.wake();
        self.permit(state.holder.term(now), now, now)
    }

    /// This holder's figures at this instant.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.0.shared, self.core())
    }

    #[doc(hidden)]
    pub fn registration(&self) -> Option<Result<(), Error>> {
        self.0.shared.state.lock().registration()
    }

    #[cold]
    fn timeout(&self, wait: Duration) -> Error {
        let Snapshot { limit, max, in_use, waiting, connected, .. } = self.snapshot();
        let start = format!("limit {limit:?} had no permit after {wait:.1?} (max_wait)");
        match (self.0.shared.state.lock().refusal.clone(), max) {
            (Some(refusal), _) => refusal,
            (_, Some(max)) if connected => Error::new(
                ErrorKind::Timeout,
                format!("{start}: max {max}; this holder has {in_use} in use and {waiting} waiting"),
            ),
            _ => match self.core().outage_cause() {
                Some(failure) if failure.is_about_token() => Error::wrong_token(&limit, failure),
                Some(failure) => Error::new(
                    ErrorKind::Unreachable,
                    format!("{start}: the control plane cannot be reached: {failure}"),
                )
                .caused_by(failure),
                None => Error::new(ErrorKind::Unreachable, format!("{start}: the control plane has not answered")),
            },
        }
    }

    fn count(&self, state: &mut State, outcome: Outcome, asked: Time, admitted: Time, ended: Time) {
        let waited = admitted.saturating_sub(asked);
        state.outcomes[outcome as usize] += 1;
        state.denials += u64::from(outcome.is_refusal(waited));
        state.waited += waited;
        if self.core().settings.history
            && state.history.push(outcome, self.0.label, asked, waited, ended.saturating_sub(admitted))
        {
            self.core().history_waker.notify_one();
        }
    }

    fn release(&self, state: &mut State, admitted: Time, now: Time) {
        state.holder.release(self.0.slot, admitted, now);
        self.pass_on(state, now);
    }

    /// For after a permit has come free.
    fn pass_on(&self, state: &mut State, now: Time) {
        state.admit(now);
        if state.holder.has_news() {
            self.core().report_waker.wake();
        }
    }
}

impl Place<'_> {
    fn leave(&mut self, outcome: Outcome) {
        let Some(ticket) = self.ticket.take() else { return };
        let now = self.limit.core().now();
        let mut state = self.limit.0.shared.state.lock();
        // Verdicts are sent under the lock, so one that is not in line has its own.
        if state.holder.leave(self.limit.0.slot, ticket).is_none() && matches!(self.verdict.try_recv(), Ok(Ok(_))) {
            self.limit.release(&mut state, now, now);
        }
        if !self.is_needless.load(Relaxed) {
            self.limit.count(&mut state, outcome, self.asked, now, now);
        }
        self.limit.core().report_waker.wake();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.leave(Outcome::Cancelled);
    }
}

impl Permit {
    /// False once this holder has been out of touch for 10 s, after which the permit may be given to another.
    pub fn is_valid(&self) -> bool {
        self.limit.0.shared.state.lock().holder.is_valid(self.term, self.limit.core().now())
    }

    /// Gives the permit back while its work is idle, if the limit has `stalled: release`. True if it has done so.
    #[doc(hidden)]
    pub fn stall(&mut self) -> bool {
        let now = self.limit.core().now();
        let mut state = self.limit.0.shared.state.lock();
        if !self.is_stalled && state.holder.releases_stalled() {
            self.is_stalled = true;
            state.holder.stall(self.limit.0.slot, now);
            self.limit.pass_on(&mut state, now);
        }
        self.is_stalled
    }

    /// Stalled work goes on at once. If no permit is at hand it passes the limit, and new work waits for that much longer.
    #[doc(hidden)]
    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_stalled) {
            let now = self.limit.core().now();
            self.limit.0.shared.state.lock().holder.resume(self.limit.0.slot, now);
            self.limit.core().report_waker.wake();
        }
    }

    /// Ends when the permit stops being valid. Race long work against it.
    pub async fn expired(&self) {
        while self.is_valid() {
            let expiry = self.limit.0.shared.state.lock().holder.expiry();
            tokio::time::sleep(
                expiry.map_or(pgheadroom_ledger::TTL, |expiry| expiry.saturating_sub(self.limit.core().now())),
            )
            .await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let now = self.limit.core().now();
        let mut state = self.limit.0.shared.state.lock();
        let outcome = if state.holder.is_valid(self.term, now) { Outcome::Admitted } else { Outcome::Expired };
        self.limit.count(&mut state, outcome, self.asked, self.admitted, now);
        if self.is_stalled {
            state.holder.abandon(self.limit.0.slot);
            self.limit.core().report_waker.wake();
        } else {
            self.limit.release(&mut state, self.admitted, now);
        }
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limit").field(&self.0.shared.name).finish()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.limit.0.shared.name).finish()
    }
}
