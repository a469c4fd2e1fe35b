//! The pools of one workload, over all its containers.

use std::collections::HashSet;

use pgheadroom_budget::{Fact, Rank};
use pgheadroom_syntax::address::Address;
use pgheadroom_syntax::error::Result;

use super::draft::ClientPool;
use super::hosts::looks_like_a_pooler;
use crate::claims::{self, Context};
use crate::images::Role;
use crate::pool::{PoolDraft, ProcessPools};
use crate::settings;
use crate::workload::{Container, Name, Platform, Workload};

/// The workloads that are servers, and those that are poolers.
#[derive(Default)]
pub(super) struct Databases {
    pub(super) servers: HashSet<Name>,
    pub(super) poolers: HashSet<Name>,
}

impl Databases {
    /// The one that a workload waits for. A pooler stands before the server that it also waits for.
    fn awaited_by<'a>(&self, workload: &'a Workload) -> Option<&'a Name> {
        let among =
            |all: &HashSet<Name>| workload.depends_on.iter().filter(|other| all.contains(other)).collect::<Vec<_>>();
        match (&among(&self.poolers)[..], &among(&self.servers)[..]) {
            ([only], _) | ([], [only]) => Some(only),
            _ => None,
        }
    }
}

/// The main pool comes first.
pub(super) fn pools_of(
    workload: &Workload,
    roles: &[Role],
    context: Context<'_>,
    databases: &Databases,
) -> Result<Vec<ClientPool>> {
    let mut groups: Vec<(usize, ProcessPools)> = Vec::new();
    let application = roles.iter().position(|role| *role == Role::Application);
    for (index, (container, role)) in workload.containers.iter().zip(roles).enumerate() {
        let main = application.filter(|main| *main < index).map(|main| &workload.containers[main]);
        match role {
            Role::Application if main.is_some_and(|main| only_shares_variables(container, main, context)) => {}
            Role::Application => {
                groups.extend(claims::pools_of(workload, container, context)?.into_iter().map(|it| (index, it)))
            }
            Role::Tool => groups.push((index, single(container, claims::tool(container)))),
            _ => {}
        }
    }
    let awaited = databases.awaited_by(workload);
    if groups.iter().all(|(_, group)| group.pools.is_empty()) && must_be_a_client(workload, roles, context) {
        let size = Fact::unknown(1, &workload.source, "it may be set in source code").ranked(Rank::Guess);
        let pool = PoolDraft::new("its pool", &workload.source, Address::default(), size);
        match groups.first_mut() {
            Some((_, group)) => group.pools.push(pool),
            None => groups.push((0, single(&workload.containers[0], pool))),
        }
    }

    let mut pools = Vec::new();
    for (process, (container, ProcessPools { processes, threads, pools: own })) in groups.into_iter().enumerate() {
        for mut found in own.into_iter().filter(|pool| !roles.contains(&Role::Postgres) || !pool.is_only_possible()) {
            if let Some(awaited) = awaited.filter(|_| found.address.host.is_none() && !found.replica) {
                found.address.host = Some(awaited.name.to_lowercase());
            }
            if found.address.host.is_none() && !found.replica {
                found.address.host.clone_from(&workload.attached_server);
            }
            pools.push(ClientPool {
                found,
                container,
                process,
                processes: processes.clone(),
                threads: threads.clone(),
                server: None,
                stays_in_its_pod: false,
            });
        }
    }
    // The main pool is that of an application, and one that is certainly there.
    pools.sort_by_key(|pool| (roles[pool.container] == Role::Tool, pool.found.is_only_possible()));
    pools.shrink_to_fit();
    Ok(pools)
}

fn single(container: &Container, pool: PoolDraft) -> ProcessPools {
    ProcessPools { processes: Fact::assumed(1, &container.source, "one process"), threads: None, pools: vec![pool] }
}

/// A sidecar of another image that is handed the application's own ConfigMap or Secret does not use its database.
fn only_shares_variables(sidecar: &Container, main: &Container, context: Context<'_>) -> bool {
    if sidecar.image == main.image || sidecar.built.is_some() || context.images.knows(&sidecar.image) {
        return false;
    }
    let mut own = sidecar.clone();
    own.env.vars.retain(|name, value| main.env.vars.get(name).is_none_or(|theirs| theirs.source != value.source));
    // Two definitions on one line are not one definition.
    let from_elsewhere = |source: &pgheadroom_budget::Source| *source != sidecar.source;
    let shares_variables =
        sidecar.env.vars.iter().any(|(name, value)| !own.env.vars.contains_key(name) && from_elsewhere(&value.source));
    let is_shared = |unread: &crate::workload::Unread| main.env.unread.iter().any(|theirs| theirs.what == unread.what);
    let shares = shares_variables || !sidecar.env.unread.is_empty();
    shares && sidecar.env.unread.iter().all(is_shared) && !settings::names_a_database(&own)
}

/// No setting shows a pool, but something else shows that there is one.
fn must_be_a_client(workload: &Workload, roles: &[Role], context: Context<'_>) -> bool {
    let config = &workload.config;
    let is_declared = workload.declared
        || config.pool.is_some()
        || config.pools.is_some()
        || config.server.is_some()
        || config.budget.is_some()
        || config.processes.is_some();
    let may_connect = |(container, role): (&Container, &Role)| {
        *role == Role::Application && container.built.as_ref().is_none_or(|built| !built.is_seen_to_be_no_client())
    };
    let has_application =
        workload.platform != Platform::Operator && workload.containers.iter().zip(roles).any(may_connect);
    // An application beside a pooler is there to use it, and so is one that waits for a database to start.
    let is_beside_pooler = roles.contains(&Role::PgBouncer) && !looks_like_a_pooler(&workload.name);
    let awaits = context.is_awaited_by(workload) || workload.attached_server.is_some();
    has_application && (is_beside_pooler || awaits) || is_declared && !roles.iter().any(|role| role.serves())
}
