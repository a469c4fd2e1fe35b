//! Holders and two replicas over one store, under every fault, and then healed. `PGHEADROOM_SEEDS` sets how many runs.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use pgheadroom_ledger::*;

const STEP: Duration = Duration::from_millis(50);
const STORMY_STEPS: u32 = 1600;
const HEALED_STEPS: u32 = 900;

#[derive(Clone)]
enum Message {
    Report { holder: usize, id: Id, replica: usize, report: Report },
    Reply { holder: usize, id: Id, reply: Reply },
}

/// Clocks differ in their origins, and by up to a tenth in their rates.
struct Clock(Duration, f64);

impl Clock {
    fn new(random: &mut Rng) -> Self {
        Self(Duration::from_secs(random.u64(1..1000)), [0.951, 1.0, 1.049][random.usize(..3)])
    }

    fn at(&self, step: u32) -> Time {
        self.0 + (STEP * step).mul_f64(self.1)
    }
}

struct Process {
    id: Id,
    holder: Holder<()>,
    clock: Clock,
    /// Each permit's term, and the step at which its work ends.
    permits: Vec<(u64, u32)>,
    tickets: Vec<u64>,
    replica: usize,
    paused_until: u32,
    cut_until: u32,
    admitted: u32,
}

#[derive(Clone)]
struct Store {
    head: Head,
    accounts: BTreeMap<Id, Account>,
}

struct World {
    random: Rng,
    step: u32,
    processes: Vec<Process>,
    replicas: Vec<(Ledger, Clock)>,
    store: Store,
    /// What a state file has, and what a lagging standby has.
    file: Store,
    standby: Store,
    network: Vec<(u32, Message)>,
    /// Each loan, and the step until which its borrower trusts it.
    loans: Vec<(Id, u32)>,
    /// The highest limit under which anything that is still valid may have been granted.
    bound: u32,
    lowered_at: u32,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let rules = Rules {
            max: Some(random.u32(1..30)),
            mode: [Mode::Leases, Mode::Quotas][random.usize(..2)],
            max_waiting: 40,
            max_ttl_s: 12,
            ..Rules::default()
        };
        let store = Store { head: Head::new(rules.clone(), 1), accounts: BTreeMap::new() };
        let (file, standby, bound) = (store.clone(), store.clone(), rules.max.unwrap());
        let mut world = Self {
            random,
            step: 0,
            processes: vec![],
            replicas: vec![],
            store,
            file,
            standby,
            network: vec![],
            loans: vec![],
            bound,
            lowered_at: 0,
        };
        world.processes = (0..world.random.usize(1..6)).map(|_| world.process()).collect();
        world.replicas = (0..2).map(|_| world.replica()).collect();
        world
    }

    fn process(&mut self) -> Process {
        let (id, clock) = (self.random.u128(..), Clock::new(&mut self.random));
        Process {
            id,
            holder: Holder::new(false),
            clock,
            permits: vec![],
            tickets: vec![],
            replica: 0,
            paused_until: 0,
            cut_until: 0,
            admitted: 0,
        }
    }

    fn replica(&mut self) -> (Ledger, Clock) {
        let clock = Clock::new(&mut self.random);
        (Ledger::new(self.store.head.clone(), clock.at(self.step)), clock)
    }

    fn is_stormy(&self) -> bool {
        self.step < STORMY_STEPS
    }

    fn one_in(&mut self, steps: u32) -> bool {
        self.is_stormy() && self.random.u32(..steps) == 0
    }

    fn send(&mut self, message: Message) {
        for _ in 0..if self.one_in(10) { 0 } else { 1 + u32::from(self.one_in(10)) } {
            let delay = if self.one_in(25) { self.random.u32(..400) } else { u32::from(self.one_in(2)) };
            self.network.push((self.step + delay, message.clone()));
        }
    }

    /// One transaction of a replica: it reads the store, acts, commits, and only then replies.
    fn commit(&mut self, replica: usize, act: impl FnOnce(&mut Ledger, Time) -> Option<(Id, Reply)>) {
        let fails = self.one_in(30);
        let (ledger, clock) = &mut self.replicas[replica];
        let now = clock.at(self.step);
        let ids: Vec<Id> = ledger.accounts().keys().chain(self.store.accounts.keys()).copied().collect();
        ledger.absorb(
            self.store.head.clone(),
            ids.into_iter().map(|id| (id, self.store.accounts.get(&id).cloned())),
            now,
        );
        let direct = act(ledger, now);
        ledger.settle(now, 0);
        if fails {
            return;
        }
        self.store = Store { head: ledger.head().clone(), accounts: ledger.accounts().clone() };
        let changes = ledger.take_changes();
        if changes.vital {
            self.file = self.store.clone();
        }
        let replies: Vec<_> =
            changes.accounts.iter().filter_map(|id| Some((*id, ledger.reply(*id)?))).chain(direct).collect();
        for id in changes.accounts.iter().filter(|id| self.loans.iter().all(|loan| loan.0 != **id)).collect::<Vec<_>>()
        {
            // Its borrower's clock may be the slowest.
            self.loans.extend(
                ledger
                    .granted_loan(*id)
                    .map(|loan| (*id, self.step + (loan.time_left(now).div_duration_f64(STEP) / 0.951) as u32)),
            );
        }
        for (id, reply) in replies {
            self.processes
                .iter()
                .position(|process| process.id == id)
                .inspect(|holder| self.send(Message::Reply { holder: *holder, id, reply }));
        }
    }

    /// The store goes back to an earlier state, and says so in the same breath.
    fn forget(&mut self, earlier: Store, knows_all_holders: bool) {
        self.replicas = (0..2).map(|_| self.replica()).collect();
        let (mut ledger, now) = (Ledger::new(earlier.head.clone(), Time::ZERO), Time::ZERO);
        ledger.absorb(earlier.head, earlier.accounts.into_iter().map(|(id, account)| (id, Some(account))), now);
        ledger.start_epoch(self.random.u64(1..), knows_all_holders, now);
        self.store = Store { head: ledger.head().clone(), accounts: ledger.accounts().clone() };
        (self.file, self.standby) = (self.store.clone(), self.store.clone());
    }

    fn faults(&mut self) {
        let (at, replica, until) =
            (self.random.usize(..self.processes.len()), self.random.usize(..2), self.step + self.random.u32(..400));
        if self.one_in(150) {
            self.processes[at].paused_until = until;
        }
        if self.one_in(150) {
            self.processes[at].cut_until = until;
        }
        if self.one_in(500) {
            self.processes[at] = self.process();
        }
        if self.one_in(60) {
            let (id, old) = (self.processes[at].id, std::mem::replace(&mut self.processes[at].replica, replica));
            self.commit(old, |ledger, _| (ledger.disconnected(id, old as u64), None).1);
        }
        if self.one_in(400) {
            self.replicas[replica] = self.replica();
        }
        if self.one_in(700) {
            self.forget(self.file.clone(), true);
        }
        if self.one_in(1500) {
            self.forget(self.standby.clone(), false);
        }
        if self.one_in(40) {
            self.standby = self.store.clone();
        }
        if self.one_in(600) {
            let rules = Rules {
                max: Some(self.random.u32(1..30)),
                mode: [Mode::Leases, Mode::Quotas][replica],
                ..self.store.head.rules.clone()
            };
            (self.bound, self.lowered_at) = (self.bound.max(rules.max.unwrap()), self.step);
            self.commit(replica, |ledger, _| (ledger.configure(rules).unwrap(), None).1);
            self.standby = self.store.clone();
        }
        if self.one_in(30) {
            let (id, ttl) = (self.random.u128(..), Duration::from_secs(self.random.u64(1..30)));
            self.commit(replica, |ledger, now| {
                (ledger.borrow(id, "", 0, Loan { ttl, wait: STEP * 20, ..Loan::default() }, now), None).1
            });
        }
        if self.one_in(40) && !self.loans.is_empty() {
            let at = self.random.usize(..self.loans.len());
            let id = self.loans[at].0;
            self.loans[at].1 = 0;
            self.commit(replica, |ledger, _| (ledger.give_back(id), None).1);
        }
    }

    fn work(&mut self, at: usize) {
        let (stormy, step, max) = (self.is_stormy(), self.step, self.store.head.rules.max.unwrap());
        let (process, random) = (&mut self.processes[at], &mut self.random);
        if step < process.paused_until {
            return;
        }
        let (now, holder) = (process.clock.at(step), &mut process.holder);
        process.permits.extract_if(.., |(_, end)| *end <= step).for_each(|_| holder.release());
        let mut admitted = std::iter::from_fn(|| holder.admit_next(now)).count();
        // Once healed, each wants the whole limit, as far as the line has room.
        let callers = if stormy { random.u32(..3) } else { u32::from(holder.waiting() < 6 && holder.held() < max) * 3 };
        for _ in 0..callers {
            if holder.try_admit(now) { admitted += 1 } else { process.tickets.push(holder.join(())) }
        }
        while stormy && process.tickets.len() > 8 {
            holder.leave(process.tickets.remove(random.usize(..process.tickets.len())));
        }
        let message = holder.report(now).map(|report| Message::Report {
            holder: at,
            id: process.id,
            replica: process.replica,
            report,
        });
        self.start_work(at, admitted);
        message.into_iter().for_each(|message| self.send(message));
    }

    fn start_work(&mut self, at: usize, permits: usize) {
        for _ in 0..permits {
            let length = if self.one_in(30) { self.random.u32(..300) } else { self.random.u32(1..40) };
            let process = &mut self.processes[at];
            process.permits.push((process.holder.term(process.clock.at(self.step)), self.step + length));
            process.admitted += 1;
        }
    }

    fn deliver(&mut self) {
        let (step, processes) = (self.step, &self.processes);
        let is_due = |(due, message): &mut (u32, Message)| {
            *due <= step && !matches!(message, Message::Reply { holder, .. } if processes[*holder].paused_until > step)
        };
        let mut due: Vec<Message> = self.network.extract_if(.., is_due).map(|(_, message)| message).collect();
        self.random.shuffle(&mut due);
        for message in due {
            match message {
                Message::Report { holder, .. } | Message::Reply { holder, .. }
                    if self.processes[holder].cut_until > step => {}
                Message::Report { id, replica, report, .. } => {
                    self.commit(replica, |ledger, now| {
                        Some((id, ledger.report(id, "", replica as u64, &report, now).unwrap()?))
                    });
                }
                Message::Reply { holder, id, reply } if self.processes[holder].id == id => {
                    let (process, mut admitted) = (&mut self.processes[holder], 0);
                    process.holder.receive(&reply, process.clock.at(step), |(), verdict| {
                        admitted += usize::from(verdict == Verdict::Admitted)
                    });
                    self.start_work(holder, admitted);
                }
                Message::Reply { .. } => {}
            }
        }
    }

    /// Gives the permits that are valid.
    fn advance(&mut self) -> u32 {
        self.step += 1;
        self.faults();
        (0..self.processes.len()).for_each(|at| self.work(at));
        self.deliver();
        self.deliver();
        if self.step.is_multiple_of(2) {
            self.commit(self.step as usize / 2 % 2, |ledger, now| (ledger.tick(now), None).1);
        }
        let step = self.step;
        let valid = |process: &mut Process| {
            let term = process.holder.term(process.clock.at(step));
            process.permits.iter().filter(|permit| permit.0 == term).count()
        };
        let valid = (self.processes.iter_mut().map(valid).sum::<usize>()
            + self.loans.iter().filter(|loan| loan.1 > step).count()) as u32;
        // By now every older share, loan and piece of work has ended.
        if step > self.lowered_at + 1000 {
            self.bound = self.store.head.rules.max.unwrap();
        }
        valid
    }
}

#[test]
fn no_fault_breaks_the_promise_and_healing_restores_all_capacity() {
    let seeds = std::env::var_os("PGHEADROOM_SEEDS").map_or(150, |seeds| seeds.to_str().unwrap().parse().unwrap());
    for seed in 0..seeds {
        let (mut world, mut peak) = (World::new(seed), 0);
        while world.step < STORMY_STEPS + HEALED_STEPS + 600 {
            let valid = world.advance();
            assert!(valid <= world.bound, "seed {seed}, step {}: {valid} of {}", world.step, world.bound);
            peak = peak.max(valid);
            if world.step == STORMY_STEPS + HEALED_STEPS {
                peak = 0;
                world.processes.iter_mut().for_each(|process| process.admitted = 0);
            }
        }
        assert_eq!(Some(peak), world.store.head.rules.max, "seed {seed}: capacity was lost");
        assert!(world.processes.iter().all(|process| process.admitted > 0), "seed {seed}: a holder starved");
    }
}
