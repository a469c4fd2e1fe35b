//! How much an unknown can be before it matters.

use std::collections::{BTreeMap, BTreeSet};

use super::fixes::Fixes;
use super::flow::{Flow, Limited};
use super::graph::Node;
use crate::sizing::largest;
use crate::{Count, Destination, Fleet, Pool};

/// A pooler's clients cost little, so teams allow thousands. With room for this many in every process whose pool is
/// not known, which is more than nearly any pool's default, `max_client_conn` is taken to suffice.
const AMPLE_CLIENTS: u64 = 50;

pub(super) struct Room {
    /// For each limit with open-ended pools, the size that all of them together can have. 0 if not even 1 fits.
    sizes: BTreeMap<Limited, u64>,
    /// The limits where a number of pods or processes is open-ended too.
    unknown_multiples: BTreeSet<Limited>,
}

impl Room {
    pub(super) fn new(fleet: &Fleet, flow: &Flow, fixes: &Fixes) -> Self {
        let mut open_ended: BTreeMap<Limited, Vec<(Node, u64)>> = BTreeMap::new();
        let mut unknown_multiples = BTreeSet::new();
        for (index, service) in fleet.services.iter().enumerate() {
            let pools = service.pools.iter().zip(&flow.pools[index]);
            for (pool, leaf) in pools.filter(|(_, leaf)| flow.graph.value(**leaf).most().is_none()) {
                let pods = pool.pods_counted(service.scale.pods()[flow.phase]);
                for on in &fixes.services[index].limits {
                    open_ended.entry(*on).or_default().push((*leaf, known_part(pool, pods)));
                    if (pods * pool.processes.count).most().is_none() {
                        unknown_multiples.insert(*on);
                    }
                }
            }
        }
        let room = |(on, leaves): (Limited, Vec<(Node, u64)>)| {
            let limit = flow.limits[&on];
            let fits = |size: u64| {
                let sized = leaves.iter().map(|(leaf, times)| (*leaf, Count::exactly(times.saturating_mul(size))));
                let value = flow.graph.what_if(sized.collect());
                value(limit.load).certainly_within(value(limit.capacity))
            };
            (on, largest(fits).unwrap_or(u64::MAX))
        };
        Self { sizes: open_ended.into_iter().map(room).collect(), unknown_multiples }
    }

    fn of(&self, on: Limited) -> Option<u64> {
        self.sizes.get(&on).copied()
    }

    /// The limit is a pooler's on clients, and leaves ample room for those whose pools have no known end.
    pub(super) fn is_ample(&self, on: Limited) -> bool {
        matches!(on, Limited::PoolerClients(_) | Limited::ClientCap(..))
            && self.of(on).is_some_and(|room| room >= AMPLE_CLIENTS)
    }
}

/// The product of those of a pool's factors that are known.
fn known_part(pool: &Pool, pods: Count) -> u64 {
    let factors = [pods, pool.processes.count].map(|count| count.least().unwrap_or(1).max(1));
    factors.into_iter().fold(pool.per_process().most().unwrap_or(1), u64::saturating_mul)
}

impl super::Analysis<'_> {
    /// Whatever is not known about the service, every limit on its way holds.
    pub(super) fn is_harmless(&self, index: usize) -> bool {
        let flow = self.judged();
        let placed = self.fleet.services[index].pools.iter().all(|pool| pool.route.to != Destination::Unknown);
        let holds = |on: &Limited| flow.load(*on).certainly_within(flow.capacity(*on)) || self.room.is_ample(*on);
        placed && self.fixes.services[index].limits.iter().all(holds)
    }

    /// The size that each pool without a known end can have, within every limit on the service's way.
    pub(super) fn room_for(&self, index: usize) -> Option<u64> {
        let limits = &self.fixes.services[index].limits;
        let only_sizes = !limits.iter().any(|on| self.room.unknown_multiples.contains(on));
        let least = limits.iter().filter_map(|on| self.room.of(*on)).min();
        least.filter(|room| only_sizes && (1..u64::MAX).contains(room))
    }
}
