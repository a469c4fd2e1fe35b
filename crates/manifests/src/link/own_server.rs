//! Pods that each run a PostgreSQL of their own, which the other pods' pools do not reach.

use pgheadroom_budget::{Destination, Fact, Instances, Route, Scale};

use super::draft::{Client, ClientPool, Draft};
use super::routes::Routes;
use crate::database::PoolerDraft;

/// Marks the pools whose server is in their pod. Of a pooler on the way there, one instance is counted.
pub(super) fn mark_pools(draft: &mut Draft, routes: &Routes) {
    for (client, routes) in draft.clients.iter_mut().zip(routes) {
        for (at, (route, _)) in routes.iter().enumerate() {
            if !stays_in_its_pod(client, &client.pools[at], route, &draft.poolers) {
                continue;
            }
            client.pools[at].stays_in_its_pod = true;
            if let Destination::Pooler(pooler) = route.to {
                count_one_instance(&mut draft.poolers[pooler]);
            }
        }
    }
}

fn count_one_instance(draft: &mut PoolerDraft) {
    const WHY: &str = "each pod has a pooler and a server of its own";
    let one = Fact::assumed(1, &draft.pooler.source, WHY);
    draft.pooler.instances = Instances::Own(Scale::fixed(one, WHY).into());
}

fn stays_in_its_pod(client: &Client, pool: &ClientPool, route: &Route, poolers: &[PoolerDraft]) -> bool {
    let own_server = client.local.server.map(Destination::Server);
    let ends_there = match route.to {
        Destination::Pooler(at) if client.local.pooler == Some(at) => {
            poolers[at].pooler.aliases.iter().all(|alias| Some(alias.to) == own_server)
        }
        to => Some(to) == own_server,
    };
    own_server.is_some() && pool.found.address.is_local() && ends_there
}
