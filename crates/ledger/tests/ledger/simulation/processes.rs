//! Holders, and the callers that they admit.

use std::time::Duration;

use fastrand::Rng;
use pgheadroom_ledger::*;

use super::world::{Clock, Message, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Strict,
    KeepsShare,
    /// It sends and reads only the fields that the first release had.
    FirstRelease,
}

struct Work {
    slot: Slot,
    /// `None` if it was taken whatever the limit said.
    term: Option<u64>,
    started_at: Duration,
    ends_at: Duration,
}

pub(super) struct Process {
    pub(super) id: Id,
    pub(super) kind: Kind,
    /// A waiter is its flow.
    holder: Holder<Slot>,
    slots: Vec<Slot>,
    clock: Clock,
    /// In how many steps of a hundred callers come. It changes, so that ceilings and shares move.
    pub(super) load: u32,
    work: Vec<Work>,
    tickets: Vec<(Slot, u64)>,
    pub(super) replica: usize,
    pub(super) frozen_until: Duration,
    pub(super) cut_until: Duration,
    pub(super) last_granted_at: Duration,
}

impl Process {
    pub(super) fn new(random: &mut Rng) -> Self {
        let kind = [Kind::Strict, Kind::Strict, Kind::KeepsShare, Kind::FirstRelease][random.usize(..4)];
        let mut holder = Holder::new(kind == Kind::KeepsShare, Caller::default());
        let mut slots = vec![Slot::default()];
        if kind != Kind::FirstRelease {
            slots
                .extend(["a", "b"][..random.usize(..3)].iter().map(|name| holder.open_flow(Caller::new(name, "", ""))));
        }
        Self {
            slots,
            id: random.u128(..),
            kind,
            holder,
            clock: Clock::new(random),
            load: Self::random_load(random),
            work: vec![],
            tickets: vec![],
            replica: 0,
            frozen_until: Duration::ZERO,
            cut_until: Duration::ZERO,
            last_granted_at: Duration::ZERO,
        }
    }

    pub(super) fn random_load(random: &mut Rng) -> u32 {
        [0, 10, 50, 100][random.usize(..4)]
    }

    pub(super) fn disconnected(&mut self, now: Duration) {
        self.holder.disconnected(self.clock.at(now));
        self.holder.hurry();
    }

    /// What a holder that keeps its share has overdrawn is outside the promise. It reports that, so it must know it.
    pub(super) fn valid_permits(&mut self, now: Duration) -> u32 {
        let time = self.clock.at(now);
        let terms = self.work.iter().filter_map(|work| work.term);
        let valid = terms.filter(|term| self.holder.is_valid(*term, time)).count() as u32;
        if self.kind == Kind::KeepsShare { valid - self.holder.overdrawn() } else { valid }
    }

    pub(super) fn granted_work_since(&self, time: Duration) -> u32 {
        let started = self.work.iter().filter(|work| work.started_at > time).count() as u32;
        started.saturating_sub(self.holder.overdrawn())
    }
}

impl World {
    pub(super) fn work(&mut self, at: usize) {
        let now = self.now;
        if now < self.processes[at].frozen_until {
            return;
        }
        let overdraws = self.one_in(40);
        let does_not_wait = self.one_in(50);
        let process = &mut self.processes[at];
        let time = process.clock.at(now);
        let holder = &mut process.holder;
        process
            .work
            .extract_if(.., |work| work.ends_at <= now)
            .for_each(|work| holder.release(work.slot, process.clock.at(work.started_at), time));
        let mut admitted = Vec::new();
        holder.admit_waiters(time, |slot| admitted.push(slot));
        holder.shed(time);
        let callers = match self.healed_at {
            None if self.random.u32(..100) < process.load => self.random.u32(1..4),
            None => 0,
            // Each wants the whole limit, as far as the line has room.
            Some(_) => 8_u32.saturating_sub(holder.waiting() as u32),
        };
        let mut any_slot = || process.slots[self.random.usize(..process.slots.len())];
        for slot in std::iter::repeat_with(&mut any_slot).take(callers as usize) {
            match holder.try_admit(slot, time) {
                true => admitted.push(slot),
                false => process.tickets.push((slot, holder.join(slot, slot, time, time + TTL))),
            }
        }
        let slot = any_slot();
        admitted.extend((does_not_wait && holder.admit_or_order(slot, Need::CannotWait, time)).then_some(slot));
        while self.healed_at.is_none() && process.tickets.len() > 8 {
            let (slot, ticket) = process.tickets.swap_remove(self.random.usize(..process.tickets.len()));
            holder.leave(slot, ticket);
        }
        // A transaction stalls, and goes on when others may have had its permit.
        if overdraws
            && process.kind == Kind::Strict
            && let Some(work) = process.work.last_mut()
        {
            holder.stall(work.slot, time);
            holder.admit_waiters(time, |slot| admitted.push(slot));
            holder.resume(work.slot, time);
            work.term = None;
        }
        let report = holder.report(time).map(|mut report| {
            if process.kind == Kind::FirstRelease {
                report.flows.iter_mut().for_each(|flow| flow.steady = false);
                report = Report { idle: 0, overdrawn: 0, acknowledges: false, ..report };
            }
            report
        });
        let message =
            report.map(|report| Message::Report { holder: at, id: process.id, replica: process.replica, report });
        self.start_work(at, admitted);
        message.into_iter().for_each(|message| self.send(message));
    }

    pub(super) fn receive(&mut self, at: usize, reply: Reply) {
        let process = &mut self.processes[at];
        let reply = match process.kind {
            Kind::FirstRelease => Reply { withholding: false, ..reply },
            _ => reply,
        };
        let mut admitted = Vec::new();
        let time = process.clock.at(self.now);
        process
            .holder
            .receive(&reply, time, |slot, verdict| admitted.extend((verdict == Verdict::Admitted).then_some(slot)));
        self.start_work(at, admitted);
    }

    fn start_work(&mut self, at: usize, admitted: Vec<Slot>) {
        for slot in admitted {
            let longest = if self.one_in(30) { 70 } else { 12 };
            let ends_at = self.within(longest) + self.step;
            let process = &mut self.processes[at];
            let term = process.holder.term(process.clock.at(self.now));
            process.work.push(Work { slot, term: Some(term), started_at: self.now, ends_at });
            if process.holder.overdrawn() == 0 {
                process.last_granted_at = self.now;
            }
        }
    }
}
