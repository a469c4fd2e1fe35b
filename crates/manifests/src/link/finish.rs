//! Turns the draft and its routes into a fleet, with final names and positions.

use std::collections::{BTreeMap, BTreeSet};

use pgheadroom_budget::{
    Code, Destination, Fact, Finding, Fleet, Instances, Pool, Pooler, Route, Scale, Server, Service, Severity, Source,
};

use super::draft::{Client, ClientPool, Draft};
use super::{apply, names, own_server, routes};
use crate::pool::PoolDraft;
use crate::workload::{Platform, Workload};

pub(super) fn finish(mut draft: Draft, routes: routes::Routes) -> Fleet {
    own_server::mark_pools(&mut draft, &routes);
    let (pooler_positions, poolers) = keep(draft.poolers, |_, pooler| !pooler.is_replaced);
    let used: BTreeSet<Destination> = (routes.iter().flatten().map(|(route, _)| route.to))
        .chain(poolers.iter().flat_map(|draft| draft.pooler.aliases.iter().map(|alias| alias.to)))
        .collect();
    let (server_positions, servers) =
        keep(draft.servers, |at, server| !server.replica || used.contains(&Destination::Server(at)));
    let mut clients = draft.clients;
    let client_positions: Vec<usize> = (0..clients.len()).filter(|at| !clients[*at].pools.is_empty()).collect();
    clients.retain(|client| !client.pools.is_empty());
    let position = |positions: &[usize], old: usize| positions.binary_search(&old).ok();
    let renumbered = |to: Destination| {
        match to {
            Destination::Server(at) => position(&server_positions, at).map(Destination::Server),
            Destination::Pooler(at) => position(&pooler_positions, at).map(Destination::Pooler),
            Destination::Unknown => None,
        }
        .unwrap_or(Destination::Unknown)
    };

    let mut fleet = Fleet { findings: draft.findings, passed_over: draft.passed_over, ..Fleet::default() };
    fleet.findings.extend(unread_variables(&clients));
    for (name, draft) in names::shortest(servers.iter().map(|server| &server.name)).into_iter().zip(servers) {
        fleet.servers.push(Server { name, ..draft.server });
    }
    for (name, mut draft) in names::shortest(poolers.iter().map(|pooler| &pooler.name)).into_iter().zip(poolers) {
        draft.pooler.aliases.iter_mut().for_each(|alias| alias.to = renumbered(alias.to));
        if let Instances::Sidecar(client) = draft.pooler.instances {
            let unknown = || {
                Instances::Own(
                    Scale::rolling(Fact::unknown(1, &draft.pooler.source, "its pod has no client of it")).into(),
                )
            };
            draft.pooler.instances = position(&client_positions, client).map_or_else(unknown, Instances::Sidecar);
        }
        fleet.poolers.push(Pooler { name, ..draft.pooler });
    }
    let handles =
        names::shortest(clients.iter().map(|client| &client.workload.name).chain(&draft.hosts.other_workloads));
    fleet.services.reserve_exact(clients.len());
    for ((client, routes), handle) in
        clients.into_iter().zip(routes.into_iter().filter(|routes| !routes.is_empty())).zip(handles)
    {
        let pools = client.pools.into_iter().zip(routes).map(|(pool, (route, route_origin))| {
            let ClientPool { found, process, processes, threads, stays_in_its_pod, .. } = pool;
            let connect_options = found.address.connect_options();
            let PoolDraft { name, size, overflow, min, follows_main, per_thread, .. } = found;
            let route = Route { to: renumbered(route.to), ..route };
            let one_per_thread = per_thread && threads.is_some();
            Pool {
                name,
                process,
                size,
                overflow,
                min,
                follows_main,
                processes,
                threads,
                one_per_thread,
                route,
                route_origin,
                stays_in_its_pod,
                connect_options,
            }
        });
        fleet.services.push(service(client.workload, handle, pools.collect()));
    }
    fleet
}

/// Drops some of a list, and gives the old positions of the rest.
fn keep<T>(all: Vec<T>, wanted: impl Fn(usize, &T) -> bool) -> (Vec<usize>, Vec<T>) {
    all.into_iter().enumerate().filter(|(at, item)| wanted(*at, item)).unzip()
}

fn service(workload: Workload, handle: String, pools: Vec<Pool>) -> Service {
    let mut service = Service {
        watch: apply::watch(&workload),
        id: workload.name.id(),
        name: workload.name.name.to_string(),
        source: workload.source,
        handle,
        annotatable: workload.platform == Platform::Kubernetes,
        scale: workload.scale,
        pools,
        budget: workload.config.budget.as_ref().map(|budget| budget.fact("budget")),
        min_pool: workload.config.min_pool.as_ref().map(|min| min.value.into()),
    };
    apply::pool_size(&mut service, &workload.config);
    service
}

/// One warning for all the ConfigMaps and Secrets that could override what was read.
fn unread_variables(clients: &[Client]) -> Option<Finding> {
    const MOST_NAMED: usize = 4;
    let sized_from_files =
        |client: &&Client| client.workload.config.pool.is_none() && !client.pools[0].found.size.is_unknown();
    let unread: BTreeMap<(bool, &str), &Source> = (clients.iter().filter(sized_from_files))
        .flat_map(|client| &client.unread)
        .map(|unread| ((!unread.secret, &*unread.what), &unread.source))
        .collect();
    let names: Vec<&str> = unread.keys().take(MOST_NAMED).map(|(_, what)| *what).collect();
    let more = unread
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"))
        .unwrap_or_default();
    let message =
        format!("Variables that are not in the input could override those that were read: {}{more}.", names.join(", "));
    Some(Finding::new(Severity::Warning, Code::UnreadInput, "variables", unread.values().next()?, message))
}
