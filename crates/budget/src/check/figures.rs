//! The figures of the report, each with its factors.

use std::collections::{BTreeMap, BTreeSet};

use super::Analysis;
use super::flow::{Client, Limited};
use crate::report::{Factor, Peak, PoolReport, PoolerReport, ServerReport, ServiceReport, Share};
use crate::{Count, Destination, Fact, Phase, Phases, Pool, Pooler, Scale};

pub(super) fn server(analysis: &Analysis<'_>, index: usize) -> ServerReport {
    let server = &analysis.fleet.servers[index];
    let peak = analysis.load(Limited::Server(index));
    ServerReport {
        name: server.name.clone(),
        usable: server.usable(),
        usable_at_most: server.usable().most().filter(|_| !server.usable().is_certain()),
        peak,
        unbounded: peak.drain.is_unbounded(),
        instances: server.instances,
        vcpus: server.vcpus.as_ref().map(|(vcpus, _)| *vcpus),
        shares: shares(analysis, Destination::Server(index)),
        factors: factors([
            ("max_connections", Some(&server.max_connections)),
            ("reserved", Some(&server.reserved)),
            ("other_clients", server.other_clients.as_ref()),
            ("margin", server.margin.as_ref()),
        ]),
    }
}

pub(super) fn pooler(analysis: &Analysis<'_>, index: usize) -> PoolerReport {
    let fleet = analysis.fleet;
    let pooler = &analysis.fleet.poolers[index];
    let shares = shares(analysis, Destination::Pooler(index));
    let peak = analysis.flows.map(|flow| flow.output(index));
    let clients = match shares.is_empty() {
        true => Phases::from_fn(|_| Count::at_least(0)),
        false => analysis.load(Limited::PoolerClients(index)),
    };
    let servers: BTreeSet<_> = pooler.aliases.iter().filter_map(|alias| fleet.name_of(alias.to)).collect();
    let scale = fleet.scale_of(pooler);
    PoolerReport {
        name: pooler.name.clone(),
        servers: servers.into_iter().map(str::to_owned).collect(),
        instances: scale.pods(),
        max_clients: analysis.flows.steady.capacity(Limited::PoolerClients(index)),
        clients,
        peak,
        per_database: per_database(analysis, index),
        unbounded: peak.drain.is_unbounded() || clients.drain.is_unbounded(),
        pool_that_fits: analysis.fixes.poolers[index].pool.certain(),
        factors: scale_factors("instances", scale)
            .into_iter()
            .chain(pooler_factors(pooler, shares.is_empty()))
            .collect(),
        shares,
    }
}

/// What one more database behind `*` adds, if their number is not known.
pub(super) fn per_database(analysis: &Analysis<'_>, index: usize) -> Option<Peak> {
    let pooler = &analysis.fleet.poolers[index];
    let matters = pooler.databases.is_unknown() && analysis.judged().arrivals(Destination::Pooler(index)).is_empty();
    let wildcard = pooler.aliases.iter().find(|alias| matters && alias.name.is_none())?;
    let users = if wildcard.forced_user.is_some() { Count::ONE } else { pooler.users.count };
    let each = (wildcard.per_user(None) * users).min(wildcard.cap());
    Some(analysis.fleet.scale_of(pooler).pods().map(|instances| *instances * each))
}

fn pooler_factors(pooler: &Pooler, at_ceiling: bool) -> Vec<Factor> {
    let aliases = || pooler.aliases.iter();
    let mut all = factors([
        ("max_client_conn", Some(&pooler.max_clients)),
        ("max_connections_percent", pooler.share_of_server.as_ref()),
        ("max_user_connections", pooler.max_user_connections.as_ref()),
        ("databases", Some(&pooler.databases).filter(|_| at_ceiling && aliases().any(|alias| alias.name.is_none()))),
        ("users", Some(&pooler.users).filter(|_| at_ceiling && aliases().any(|alias| alias.forced_user.is_none()))),
    ]);
    let of_aliases = aliases().flat_map(|alias| {
        factors([
            ("pool_size", Some(&alias.pool)),
            ("reserve_pool_size", alias.reserve.as_ref()),
            ("min_pool_size", alias.min_pool.as_ref()),
            ("max_db_connections", alias.max_db_connections.as_ref()),
        ])
    });
    let of_users = pooler.user_limits.values().flat_map(|user| {
        factors([
            ("pool_size", user.pool.as_ref()),
            ("reserve_pool_size", user.reserve.as_ref()),
            ("max_user_connections", user.max_connections.as_ref()),
        ])
    });
    // Aliases that inherit one global setting show it once.
    let mut seen = BTreeSet::new();
    all.extend(
        of_aliases
            .chain(of_users)
            .filter(|factor| seen.insert((factor.name, factor.source.to_string(), factor.note.clone()))),
    );
    all
}

pub(super) fn service(analysis: &Analysis<'_>, index: usize) -> ServiceReport {
    let fleet = analysis.fleet;
    let service = &analysis.fleet.services[index];
    let fixes = &analysis.fixes.services[index];
    let pods = service.scale.pods();
    let pools = service.pools.iter().map(|pool| PoolReport {
        name: pool.name.clone(),
        server: fleet.server_behind(&pool.route).map(|server| fleet.servers[server].name.clone()),
        pooler: match pool.route.to {
            Destination::Pooler(pooler) => Some(fleet.poolers[pooler].name.clone()),
            _ => None,
        },
        size: pool.per_process(),
        processes: pool.processes.count,
        per_pod: pool.per_pod(),
        peak: pods.map(|pods| *pods * pool.per_pod()),
        unbounded: pool.per_pod().is_unbounded(),
        factors: factors([
            ("processes", Some(&pool.processes)),
            ("pool", Some(&pool.size)),
            ("overflow", pool.overflow.as_ref()),
            ("threads", pool.threads.as_ref()),
        ])
        .into_iter()
        .chain([Factor::text("to", fleet.name_of(pool.route.to).unwrap_or("?").to_owned(), &pool.route_origin)])
        .chain(pool.stays_in_its_pod.then(|| one_pod_is_counted(pool)))
        .collect(),
    });
    let mut own_factors = scale_factors("replicas", &service.scale);
    own_factors.extend(factors([("budget", service.budget.as_ref())]));
    ServiceReport {
        id: service.id.clone(),
        name: service.name.clone(),
        pods,
        per_pod: service.per_pod(),
        peak: pods.map(|pods| *pods * service.per_pod()),
        unbounded: service.per_pod().is_unbounded(),
        budget: service.budget.as_ref().map(|budget| budget.count),
        pool_that_fits: fixes.pool.certain(),
        max_replicas_that_fit: fixes.replicas.certain(),
        pool_fit: fixes.pool,
        replica_fit: fixes.replicas,
        pools: pools.collect(),
        factors: own_factors,
    }
}

fn one_pod_is_counted(pool: &Pool) -> Factor {
    Factor::of("pods counted", &Fact::assumed(1, &pool.route_origin.source, "each pod has a server of its own"))
}

fn factors<const N: usize>(facts: [(&'static str, Option<&Fact>); N]) -> Vec<Factor> {
    facts.into_iter().filter_map(|(name, fact)| Some(Factor::of(name, fact?))).collect()
}

fn scale_factors(name: &'static str, scale: &Scale) -> Vec<Factor> {
    let surge = scale.update.surge().map_or("none".to_owned(), |surge| surge.to_string());
    vec![Factor::of(name, &scale.max), Factor::text("surge", surge, &scale.update_origin)]
}

fn shares(analysis: &Analysis<'_>, at: Destination) -> Vec<Share> {
    let mut by_client: BTreeMap<Client, [Count; 3]> = BTreeMap::new();
    for phase in Phase::ALL {
        let flow = &analysis.flows[phase];
        for arrival in flow.arrivals(at) {
            let total = &mut by_client.entry(arrival.from).or_insert([Count::ZERO; 3])[phase as usize];
            *total = *total + flow.graph.value(arrival.connections);
        }
    }
    let mut shares: Vec<Share> = by_client
        .into_iter()
        .map(|(client, totals)| Share {
            name: match client {
                Client::Service(index) => analysis.fleet.services[index].id.clone(),
                Client::Pooler(index) => analysis.fleet.poolers[index].name.clone(),
            },
            peak: Phases::from_fn(|phase| totals[phase as usize]),
        })
        .collect();
    shares.sort_by_key(|share| {
        let count = share.peak[analysis.fail_on];
        std::cmp::Reverse(count.most().unwrap_or(count.low))
    });
    shares
}
