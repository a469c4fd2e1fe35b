//! Admitting callers, keeping them in line, and taking their permits back.

use std::cmp::Reverse;

use super::contact::Standing;
use super::demand::StandingOrder;
use super::exchange::News;
use super::flows::{Flow, Waiter};
use super::permits::Permits;
use super::{Holder, Need, Slot};
use crate::{Order, Time};

impl<W> Holder<W> {
    /// Whether one more caller of this flow can be admitted with no I/O.
    fn has_room(&self, flow: &Flow<W>, now: Time) -> bool {
        let Permits { in_use, idle, .. } = self.permits;
        let standing = self.contact.standing(now);
        if self.is_retired || self.fallback.must_come_down(in_use, self.valid_until, now) {
            return false;
        }
        let is_on_its_own = standing > Standing::Served && flow.terms.cap.is_none_or(|cap| flow.in_use < cap);
        let may_reuse = is_on_its_own && idle > 0 || flow.in_use < flow.terms.keep && self.has_idle_lease_for(flow);
        let may_overdraw = is_on_its_own && standing == Standing::FallingBack && self.fallback.may_overdraw(in_use);
        in_use < self.state.share || may_reuse || may_overdraw
    }

    /// For a permit that has been added to those in use.
    pub(super) fn start_work(&mut self, slot: Slot, now: Time) {
        let flow = self.flows.activate(slot, now);
        flow.count_use(now);
        flow.in_use += 1;
        flow.has_last_lease = false;
        flow.demand.note_admission();
        flow.note_demand();
        self.note_demand();
    }

    fn take_permit(&mut self, slot: Slot, now: Time) {
        self.permits.take(self.state.share);
        self.start_work(slot, now);
    }

    pub(super) fn note_demand(&mut self) {
        self.demand.note(self.permits.in_use.saturating_add(self.waiting as u32));
    }

    /// Takes a permit if that needs no I/O, and nobody of its flow waits.
    pub fn try_admit(&mut self, slot: Slot, now: Time) -> bool {
        self.age(now);
        let flow = &self.flows.all[slot.0];
        let admitted = flow.waiters.is_empty() && self.has_room(flow, now);
        if admitted {
            self.take_permit(slot, now);
        }
        admitted
    }

    /// The same, and without a share it asks for leases to keep for the next caller.
    pub fn admit_or_order(&mut self, slot: Slot, need: Need, now: Time) -> bool {
        let admitted = self.try_admit(slot, now);
        if self.state.share == 0 {
            let flow = self.flows.activate(slot, now);
            let leases = if need == Need::CannotWait { flow.in_use + u32::from(!admitted) } else { 1 };
            flow.demand.note_standing_order(StandingOrder { leases, need, placed_at: now });
            if !admitted && flow.waiters.hold_a_place() {
                self.note(News::Routine);
            }
        }
        admitted
    }

    /// For a waiter that wakes with a permit of an earlier term, which another holder may have by now. It gives that
    /// up, and takes a new one ahead of the line if that needs no I/O.
    pub fn readmit(&mut self, slot: Slot, now: Time) -> bool {
        self.age(now);
        self.end_work(slot, now);
        let admitted = self.has_room(&self.flows.all[slot.0], now);
        if admitted {
            self.take_permit(slot, now);
        }
        admitted
    }

    /// Gives the waiter's ticket. It will leave by itself at `deadline`.
    pub fn join(&mut self, slot: Slot, waker: W, now: Time, deadline: Time) -> u64 {
        self.joined += 1;
        self.waiting += 1;
        let ticket =
            self.flows.activate(slot, now).join(Waiter { waker, serial: self.joined, since: now, deadline }, now);
        self.note(News::Routine);
        self.note_demand();
        ticket
    }

    /// `None` if it has had its verdict.
    pub fn leave(&mut self, slot: Slot, ticket: u64) -> Option<W> {
        let waiter = self.flows.all[slot.0].waiters.leave(ticket)?;
        self.waiting -= 1;
        self.note(News::Routine);
        Some(waiter.waker)
    }

    /// After this, and after time has passed, [`admit_waiters`](Self::admit_waiters) may have someone.
    pub fn release(&mut self, slot: Slot, admitted: Time, now: Time) {
        self.state.completed += 1;
        self.state.completed_us += now.saturating_sub(admitted).as_micros() as u64;
        self.end_work(slot, now);
    }

    pub(super) fn end_work(&mut self, slot: Slot, now: Time) {
        let mut owed_by_others = 0;
        if self.permits.overdrawn > 0 {
            self.note(News::Minor);
            let flow = &mut self.flows.all[slot.0];
            flow.owed = flow.owed.saturating_sub(1);
            let others = self.flows.all.iter().enumerate().filter(|(at, _)| *at != slot.0);
            owed_by_others = others.map(|(_, flow)| flow.owed).sum();
        }
        let idle = self.permits.idle;
        self.permits.release(owed_by_others);
        let flow = self.flows.activate(slot, now);
        flow.count_use(now);
        flow.in_use = flow.in_use.saturating_sub(1);
        flow.has_last_lease = flow.in_use == 0 && self.permits.idle > idle;
    }

    /// Admits waiters as far as that needs no I/O. Leases that are left over are due to be given back.
    pub fn admit_waiters(&mut self, now: Time, mut admit: impl FnMut(W)) {
        self.age(now);
        if self.waiting > 0 && self.contact.standing(now) == Standing::FallingBack {
            let oldest =
                self.flows.all.iter().filter_map(|flow| flow.waiters.oldest()).map(|waiter| waiter.since).min();
            self.fallback.note_longest_wait(now.saturating_sub(oldest.unwrap_or(now)));
        }
        while self.waiting > 0
            && let Some(slot) = self.next_to_admit(now)
            && let Some(waiter) = self.flows.all[slot.0].pop_oldest(now)
        {
            self.waiting -= 1;
            self.take_permit(slot, now);
            self.note(News::Routine);
            admit(waiter);
        }
        if self.permits.held() > self.state.share && self.surplus(now) > 0 {
            self.note(News::Urgent);
        }
    }

    /// Its own waiters go in the ledger's order, as far as it can know that.
    fn next_to_admit(&self, now: Time) -> Option<Slot> {
        let rank = |flow: &Flow<W>| {
            let oldest = flow.waiters.oldest().filter(|_| self.has_room(flow, now))?;
            let usage = (self.reply.order == Order::Fair).then(|| (flow.in_use, flow.recent_use()));
            Some((flow.in_use >= flow.terms.keep, Reverse(flow.terms.priority), usage, oldest.serial))
        };
        let ranked = self.flows.all.iter().enumerate().filter_map(|(at, flow)| Some((rank(flow)?, at)));
        ranked.min().map(|(_, at)| Slot(at))
    }

    /// Takes out the waiters of the lowest class that would wait in vain. It is due a few times a second.
    pub fn shed(&mut self, now: Time) -> Vec<W> {
        if self.waiting == 0 || self.contact.standing(now) > Standing::Served {
            return Vec::new();
        }
        let shed: Vec<W> = self.flows.all.iter_mut().flat_map(|flow| flow.shed(now)).collect();
        if !shed.is_empty() {
            self.waiting -= shed.len();
            self.note(News::Routine);
        }
        shed
    }

    /// The idle leases that it has to give back.
    pub(super) fn surplus(&self, now: Time) -> u32 {
        let idle = self.permits.idle;
        if self.is_retired || idle == 0 {
            return idle;
        }
        if self.contact.standing(now) > Standing::Served {
            return 0;
        }
        let keeping = || self.flows.all.iter().filter(|flow| flow.keeps_idle_leases());
        let wanted =
            keeping().fold(0, |sum: u32, flow| sum.saturating_add(flow.terms.keep.saturating_sub(flow.in_use)));
        let least = u32::from(keeping().any(|flow| flow.demand.has_callers_that_cannot_wait()));
        let kept = wanted.min(self.reply.most_idle.max(least));
        idle.saturating_sub(kept).max(self.last_leases_to_give_back().min(idle))
    }
}
