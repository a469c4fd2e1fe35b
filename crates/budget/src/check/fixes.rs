//! The largest value of one setting that fits, with everything else held constant.

use rayon::prelude::*;

use super::flow::{Flow, Limit, Limited};
use super::graph::Node;
use crate::report::Fit;
use crate::sizing::largest;
use crate::{Count, Destination, Fleet, Instances, Pool, Service, Surge};

pub(super) struct ServiceFixes {
    pub(super) pool: Fit,
    pub(super) replicas: Fit,
    pub(super) limits: Vec<Limited>,
}

pub(super) struct PoolerFixes {
    pub(super) pool: Fit,
    pub(super) limits: Vec<Limited>,
}

pub(super) struct Fixes {
    pub(super) services: Vec<ServiceFixes>,
    pub(super) poolers: Vec<PoolerFixes>,
    /// For each service, the poolers in its pods.
    sidecars: Vec<Vec<usize>>,
}

/// A setting of a service that can be turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    /// What `--set NAME.pool` sets.
    Pool,
    /// A pool that [`Setting::Pool`] does not reach, by its index.
    OtherPool(usize),
    Replicas,
    /// Of the main pool's process.
    Processes,
    Threads,
    /// One more than the extra pods of a rollout, since a search starts at 1 and a surge may be 0.
    SurgePlusOne,
}

impl Fixes {
    pub(super) fn new(fleet: &Fleet, flow: &Flow) -> Self {
        let mut sidecars = vec![Vec::new(); fleet.services.len()];
        for (index, pooler) in fleet.poolers.iter().enumerate() {
            if let Instances::Sidecar(service) = pooler.instances {
                sidecars[service].push(index);
            }
        }
        let poolers = (0..fleet.poolers.len()).into_par_iter().map(|index| for_pooler(fleet, flow, index)).collect();
        let mut fixes = Self { services: Vec::new(), poolers, sidecars };
        let for_service = |index| {
            let search = fixes.search_for(fleet, flow, index);
            let limits = flow.limits_reached(flow.pools[index].iter().copied());
            ServiceFixes {
                pool: search.largest(Setting::Pool),
                replicas: search.largest(Setting::Replicas),
                limits: limits.iter().map(|limit| limit.on).collect(),
            }
        };
        fixes.services = (0..fleet.services.len()).into_par_iter().map(for_service).collect();
        fixes
    }

    pub(super) fn search_for<'a>(&'a self, fleet: &'a Fleet, flow: &'a Flow, index: usize) -> Search<'a> {
        Search { flow, service: &fleet.services[index], leaves: &flow.pools[index], sidecars: &self.sidecars[index] }
    }
}

/// Tries out one service's settings.
pub(super) struct Search<'a> {
    flow: &'a Flow,
    service: &'a Service,
    leaves: &'a [Node],
    sidecars: &'a [usize],
}

impl Search<'_> {
    pub(super) fn largest(&self, setting: Setting) -> Fit {
        // A budget is a limit of the service's own, which answers the question even if the server's is not known.
        let has_budget = self.service.budget.is_some();
        let placed = has_budget || self.service.pools.iter().all(|pool| pool.route.to != Destination::Unknown);
        match search(self.flow, has_budget, &|value| self.leaves_with(setting, value)) {
            Fit::UpTo(n) if !placed => Fit::AtBest(n),
            fit => fit,
        }
    }

    /// Whether a change of `setting` changes the load on a limit.
    pub(super) fn reaches(&self, setting: Setting, on: Limited) -> bool {
        let leaves = self.leaves_with(setting, Count::ONE).into_iter().map(|(leaf, _)| leaf);
        self.flow.limits_reached(leaves).iter().any(|limit| limit.on == on)
    }

    fn leaves_with(&self, setting: Setting, value: Count) -> Vec<(Node, Count)> {
        let service = self.service;
        let phase = self.flow.phase;
        let update = service.scale.update;
        let in_main_process = |pool: &Pool| pool.process == service.pools[0].process;
        match setting {
            Setting::Pool => {
                self.per_pod(|at, pool| Some(pool.opens(service.resized(at, value)?) * pool.processes.count))
            }
            Setting::OtherPool(index) => {
                self.per_pod(|at, pool| (at == index).then(|| pool.opens(value) * pool.processes.count))
            }
            Setting::Processes => self.per_pod(|_, pool| in_main_process(pool).then(|| pool.per_process() * value)),
            Setting::Threads => self.per_pod(|_, pool| {
                (in_main_process(pool) && pool.one_per_thread).then(|| pool.limit().min(value) * pool.processes.count)
            }),
            Setting::Replicas => self.with_pods(update.pods(value, phase)),
            Setting::SurgePlusOne => {
                let surge = Surge::Pods(value.low.saturating_sub(1).try_into().unwrap_or(u32::MAX));
                self.with_pods(update.with_surge(surge).pods(service.scale.max.count, phase))
            }
        }
    }

    fn per_pod(&self, changed: impl Fn(usize, &Pool) -> Option<Count>) -> Vec<(Node, Count)> {
        let pods = self.service.scale.update.pods(self.service.scale.max.count, self.flow.phase);
        let pools = self.service.pools.iter().zip(self.leaves).enumerate();
        pools.filter_map(|(at, (pool, leaf))| Some((*leaf, changed(at, pool)? * pool.pods_counted(pods)))).collect()
    }

    fn with_pods(&self, pods: Count) -> Vec<(Node, Count)> {
        let shared = self.service.pools.iter().zip(self.leaves).filter(|(pool, _)| !pool.stays_in_its_pod);
        let own = shared.map(|(pool, leaf)| (*leaf, pool.per_pod() * pods));
        let caps = self.sidecars.iter().flat_map(|pooler| &self.flow.poolers[*pooler].per_instance);
        own.chain(caps.map(|cap| (cap.node, cap.each * pods))).collect()
    }
}

fn for_pooler(fleet: &Fleet, flow: &Flow, index: usize) -> PoolerFixes {
    let caps = &flow.poolers[index].pool_caps;
    let instances = fleet.instances(&fleet.poolers[index], flow.phase);
    PoolerFixes {
        pool: search(flow, false, &|size| caps.iter().map(|cap| (cap.node, size * cap.each * instances)).collect()),
        limits: flow.limits_reached(caps.iter().map(|cap| cap.node)).iter().map(|limit| limit.on).collect(),
    }
}

/// `change` gives the leaves' values for a value of the setting; they must not fall as it rises.
fn search(flow: &Flow, known_limits_suffice: bool, change: &dyn Fn(Count) -> Vec<(Node, Count)>) -> Fit {
    let limits: Vec<Limit> = flow.limits_reached(change(Count::ONE).into_iter().map(|(leaf, _)| leaf));
    let holds = |n: u64, test: &dyn Fn(Count, Count) -> bool| {
        let value = flow.graph.what_if(change(Count::exactly(n)));
        limits.iter().all(|limit| test(value(limit.load), value(limit.capacity)))
    };
    let sure = |load: Count, capacity: Count| {
        load.certainly_within(capacity) || (known_limits_suffice && !capacity.is_certain())
    };
    match largest(|n| holds(n, &|load, capacity| !load.certainly_exceeds(capacity))) {
        None => Fit::Unconstrained,
        Some(0) => Fit::Never,
        Some(n) if holds(n, &sure) => Fit::UpTo(n),
        Some(n) => Fit::AtBest(n),
    }
}
