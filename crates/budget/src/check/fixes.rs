//! The largest value of one setting that fits, with everything else held constant.

use super::circuit::Node;
use super::flow::{Flow, Limit, Limited};
use crate::report::Fit;
use crate::sizing::largest;
use crate::{Count, Fleet, Instances};

pub(super) struct ServiceFixes {
    pub(super) pool: Fit,
    pub(super) replicas: Fit,
    /// For each pool that the service's pool setting does not reach: its index, and its own size that fits.
    pub(super) other_pools: Vec<(usize, Fit)>,
    pub(super) limits: Vec<Limited>,
}

pub(super) struct PoolerFixes {
    pub(super) pool: Fit,
    pub(super) limits: Vec<Limited>,
}

pub(super) struct Fixes {
    pub(super) services: Vec<ServiceFixes>,
    pub(super) poolers: Vec<PoolerFixes>,
}

impl Fixes {
    pub(super) fn new(fleet: &Fleet, flow: &Flow) -> Self {
        let mut sidecars = vec![Vec::new(); fleet.services.len()];
        for (index, pooler) in fleet.poolers.iter().enumerate() {
            if let Instances::Sidecar(service) = pooler.instances {
                sidecars[service].push(index);
            }
        }
        Self {
            services: sidecars.iter().enumerate().map(|(index, own)| for_service(fleet, flow, index, own)).collect(),
            poolers: (0..fleet.poolers.len()).map(|index| for_pooler(fleet, flow, index)).collect(),
        }
    }
}

fn for_service(fleet: &Fleet, flow: &Flow, index: usize, sidecars: &[usize]) -> ServiceFixes {
    let (service, leaves) = (&fleet.services[index], &flow.pools[index]);
    let pods = service.scale.pods()[flow.phase];
    let pools = || service.pools.iter().zip(leaves.iter().copied()).enumerate();
    let limits = flow.limits_reached(leaves.iter().copied());
    // A budget is a limit of the service's own, which answers the question even if the server's is not known.
    let own = service.budget.as_ref().map(|_| Limited::Budget(index));
    let placed = own.is_some() || service.pools.iter().all(|pool| pool.route.to != crate::Destination::Unknown);
    let search = |change: &dyn Fn(Count) -> Vec<(Node, Count)>| match search(flow, own.is_some(), change) {
        Fit::UpTo(n) if !placed => Fit::AtBest(n),
        fit => fit,
    };

    let pool = search(&|size| {
        pools()
            .filter_map(|(at, (pool, leaf))| Some((leaf, service.resized(at, size)? * pool.processes.count * pods)))
            .collect()
    });
    let replicas = search(&|replicas| {
        let pods = service.scale.update.pods(replicas, flow.phase);
        let caps = sidecars.iter().flat_map(|pooler| &flow.poolers[*pooler].per_instance);
        let own = pools().map(|(_, (pool, leaf))| (leaf, pool.per_pod() * pods));
        own.chain(caps.map(|cap| (cap.node, cap.each * pods))).collect()
    });
    let other_pools = pools()
        .filter(|(at, _)| service.resized(*at, Count::ONE).is_none())
        .map(|(at, (pool, leaf))| (at, search(&|size| vec![(leaf, size * pool.processes.count * pods)])))
        .collect();
    ServiceFixes { pool, replicas, other_pools, limits: limits.iter().map(|limit| limit.on).collect() }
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
        let value = flow.circuit.what_if(change(Count::exactly(n)));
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
