//! Follows connections from services, through poolers, to servers, in one phase.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::client_caps::{ClientCap, Counts};
use super::graph::{Graph, Node};
use crate::{Alias, Count, Destination, Fleet, Identifier, Instances, Login, Phase, Pooler, Route};

/// Whoever opens connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Client {
    Service(usize),
    Pooler(usize),
}

/// Whatever has a limit on connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limited {
    Server(usize),
    PoolerClients(usize),
    /// A pooler, and a position in its `client_caps`.
    ClientCap(usize, usize),
    Budget(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) on: Limited,
    pub(super) load: Node,
    pub(super) capacity: Node,
}

#[derive(Clone)]
pub(super) struct Arrival {
    pub(super) from: Client,
    login: Login,
    pub(super) connections: Node,
}

/// A leaf that is so many for each pod or instance.
#[derive(Clone, Copy)]
pub(super) struct PerPod {
    pub(super) node: Node,
    pub(super) each: Count,
}

#[derive(Clone, Default)]
pub(super) struct PoolerFlow {
    /// Every cap and floor, since all grow with the number of instances.
    pub(super) per_instance: Vec<PerPod>,
    /// The pools' caps, with how many pools each stands for.
    pub(super) pool_caps: Vec<PerPod>,
    pub(super) client_caps: Vec<ClientCap>,
    pub(super) outputs: Vec<Node>,
    /// Some of its connections go where they cannot be followed.
    pub(super) lost: bool,
}

pub(super) struct Flow {
    pub(super) graph: Graph,
    pub(super) phase: Phase,
    /// For each service, a leaf for each of its pools.
    pub(super) pools: Vec<Vec<Node>>,
    pub(super) poolers: Vec<PoolerFlow>,
    pub(super) limits: BTreeMap<Limited, Limit>,
    limit_by_load: HashMap<Node, Limit>,
    arrivals: HashMap<Destination, Vec<Arrival>>,
}

/// One of PgBouncer's pools, or several alike whose clients are not known.
struct Group {
    drive: Vec<Node>,
    databases: Count,
    users: Count,
}

/// A group's alias, database and user.
type GroupKey = (usize, Identifier, Identifier);

impl Flow {
    pub(super) fn new(fleet: &Fleet, phase: Phase) -> Self {
        let mut flow = Self {
            graph: Graph::default(),
            phase,
            pools: Vec::new(),
            poolers: vec![PoolerFlow::default(); fleet.poolers.len()],
            limits: BTreeMap::new(),
            limit_by_load: HashMap::new(),
            arrivals: HashMap::new(),
        };
        for index in 0..fleet.services.len() {
            flow.add_service(fleet, index);
        }
        for index in nearest_first(&fleet.poolers) {
            flow.add_pooler(fleet, index);
        }
        for (index, server) in fleet.servers.iter().enumerate() {
            let capacity = flow.graph.leaf(server.usable() * Count::exactly(server.instances));
            let terms = flow.terms(Destination::Server(index));
            flow.add_limit(Limited::Server(index), &terms, capacity);
        }
        flow
    }

    pub(super) fn arrivals(&self, at: Destination) -> &[Arrival] {
        self.arrivals.get(&at).map_or(&[], Vec::as_slice)
    }

    pub(super) fn load(&self, on: Limited) -> Count {
        self.graph.value(self.limits[&on].load)
    }

    pub(super) fn capacity(&self, on: Limited) -> Count {
        self.graph.value(self.limits[&on].capacity)
    }

    pub(super) fn output(&self, pooler: usize) -> Count {
        self.poolers[pooler].outputs.iter().map(|node| self.graph.value(*node)).sum()
    }

    /// The limits whose load depends on `leaves`.
    pub(super) fn limits_reached(&self, leaves: impl IntoIterator<Item = Node>) -> Vec<Limit> {
        self.graph.downstream(leaves).iter().filter_map(|node| self.limit_by_load.get(node).copied()).collect()
    }

    fn terms(&self, at: Destination) -> Vec<Node> {
        self.arrivals(at).iter().map(|arrival| arrival.connections).collect()
    }

    fn add_limit(&mut self, on: Limited, terms: &[Node], capacity: Node) {
        let limit = Limit { on, load: self.graph.sum(terms), capacity };
        self.limits.insert(on, limit);
        self.limit_by_load.insert(limit.load, limit);
    }

    fn arrive(&mut self, from: Client, route: Route, connections: Node) {
        self.arrivals.entry(route.to).or_default().push(Arrival { from, login: route.login, connections });
    }

    fn add_service(&mut self, fleet: &Fleet, index: usize) {
        let service = &fleet.services[index];
        let pods = service.scale.pods()[self.phase];
        let mut leaves = Vec::new();
        let mut budgeted = Vec::new();
        for pool in &service.pools {
            let leaf = self.graph.leaf(pool.pods_counted(pods) * pool.per_pod());
            self.arrive(Client::Service(index), pool.route.clone(), leaf);
            leaves.push(leaf);
            if pool.route.to == service.pools[0].route.to {
                budgeted.push(leaf);
            }
        }
        if let Some(budget) = &service.budget {
            let capacity = self.graph.leaf(budget.count);
            self.add_limit(Limited::Budget(index), &budgeted, capacity);
        }
        self.pools.push(leaves);
    }

    fn per_instance(&mut self, fleet: &Fleet, pooler: usize, each: Count) -> Node {
        let node = self.graph.leaf(each * fleet.instances(&fleet.poolers[pooler], self.phase));
        self.poolers[pooler].per_instance.push(PerPod { node, each });
        node
    }

    /// The room for clients, where each instance has room for `each`.
    fn room_for_clients(&mut self, fleet: &Fleet, index: usize, each: Count) -> Node {
        match &fleet.poolers[index].instances {
            Instances::Sidecar(_) => self.per_instance(fleet, index, each),
            // Its own surge adds no room: clients roll out when it does not.
            Instances::Own(scale) => self.graph.leaf(scale.max.count * each),
        }
    }

    /// Anything from none of `connections` to all of them.
    fn perhaps(&mut self, connections: Node) -> Node {
        let any_number = self.graph.leaf(Count::at_least(0));
        self.graph.min(connections, any_number)
    }

    fn add_client_caps(&mut self, fleet: &Fleet, index: usize, arrivals: &[Arrival]) {
        let caps = ClientCap::all(&fleet.poolers[index], arrivals.iter().map(|arrival| &arrival.login));
        for (at, cap) in caps.iter().enumerate() {
            let term = |arrival: &Arrival| match cap.counts(&arrival.login) {
                Counts::Yes => Some(arrival.connections),
                Counts::Perhaps => Some(self.perhaps(arrival.connections)),
                Counts::No => None,
            };
            let terms: Vec<Node> = arrivals.iter().filter_map(term).collect();
            let capacity = self.room_for_clients(fleet, index, cap.each.count);
            self.add_limit(Limited::ClientCap(index, at), &terms, capacity);
        }
        self.poolers[index].client_caps = caps;
    }

    fn add_pooler(&mut self, fleet: &Fleet, index: usize) {
        let pooler = &fleet.poolers[index];
        let capacity = self.room_for_clients(fleet, index, pooler.max_clients.count);
        self.add_limit(Limited::PoolerClients(index), &self.terms(Destination::Pooler(index)), capacity);

        let arrivals = self.arrivals(Destination::Pooler(index)).to_vec();
        self.add_client_caps(fleet, index, &arrivals);
        let mut together = self.outputs_if_alike(fleet, index, &arrivals);
        for (route, mut output) in self.outputs(fleet, index, &arrivals) {
            if let Some(together) = &mut together {
                output = self.perhaps(output);
                output = together.remove(&route).map_or(output, |least| self.graph.max(least, output));
            }
            if let (Some(percent), Destination::Server(server)) = (&pooler.share_of_server, route.to) {
                let share = self.graph.leaf(fleet.servers[server].share(percent.count));
                output = self.graph.min(output, share);
            }
            self.poolers[index].outputs.push(output);
            match route.to {
                Destination::Unknown => self.poolers[index].lost = true,
                Destination::Pooler(next) if self.limits.contains_key(&Limited::PoolerClients(next)) => {
                    self.poolers[index].lost = true;
                }
                _ => self.arrive(Client::Pooler(index), route, output),
            }
        }
    }

    /// What a pooler opens to each place for these clients.
    fn outputs(&mut self, fleet: &Fleet, index: usize, arrivals: &[Arrival]) -> BTreeMap<Route, Node> {
        let pooler = &fleet.poolers[index];
        let mut by_route: BTreeMap<Route, Vec<(GroupKey, Group)>> = BTreeMap::new();
        for (key, group) in self.groups(pooler, arrivals) {
            let alias = &pooler.aliases[key.0];
            let login = match alias.to {
                Destination::Pooler(_) => {
                    Login { database: alias.database.as_ref().unwrap_or(&key.1).clone(), user: key.2.clone() }
                }
                _ => Login::default(),
            };
            by_route.entry(Route { to: alias.to, login }).or_default().push((key, group));
        }
        by_route.into_iter().map(|(route, groups)| (route, self.add_groups(fleet, index, groups))).collect()
    }

    /// Logins that were not read may all be one, which is the least that the pooler opens. `None` if there are not two.
    fn outputs_if_alike(&mut self, fleet: &Fleet, index: usize, arrivals: &[Arrival]) -> Option<BTreeMap<Route, Node>> {
        let alike = |name: &Identifier| if name.known().is_some() { name.clone() } else { Identifier::default() };
        let merge = |arrival: &Arrival| {
            let login = Login { database: alike(&arrival.login.database), user: alike(&arrival.login.user) };
            Arrival { login, ..*arrival }
        };
        let merged: Vec<Arrival> = arrivals.iter().map(merge).collect();
        let logins = |all: &[Arrival]| all.iter().map(|arrival| &arrival.login).collect::<BTreeSet<_>>().len();
        (logins(&merged) < logins(arrivals)).then(|| self.outputs(fleet, index, &merged))
    }

    /// Sorts a pooler's clients into its pools.
    fn groups(&mut self, pooler: &Pooler, arrivals: &[Arrival]) -> BTreeMap<GroupKey, Group> {
        let key = |index: usize, alias: &Alias, login: &Login| {
            let database = alias.name.clone().map_or_else(|| login.database.clone(), Identifier::Known);
            (index, database, alias.forced_user.as_ref().unwrap_or(&login.user).clone())
        };
        let one_pool = || Group { drive: Vec::new(), databases: Count::ONE, users: Count::ONE };
        let mut groups = BTreeMap::new();
        for (at, alias) in pooler.aliases.iter().enumerate() {
            if arrivals.is_empty() {
                let group = Group {
                    drive: vec![self.graph.leaf(Count::UNBOUNDED)],
                    databases: if alias.name.is_some() { Count::ONE } else { pooler.databases.count },
                    users: if alias.forced_user.is_some() { Count::ONE } else { pooler.users.count },
                };
                groups.insert(key(at, alias, &Login::default()), group);
            } else if alias.name.is_some() && alias.forced_user.is_some() && alias.min_pool.is_some() {
                // With a forced user PgBouncer keeps min_pool_size open even without a client.
                groups.insert(key(at, alias, &Login::default()), one_pool());
            }
        }
        for arrival in arrivals {
            let candidates = pooler.aliases_for(&arrival.login.database);
            let mut connections = arrival.connections;
            if candidates.len() > 1 {
                connections = self.perhaps(connections);
            }
            for at in candidates {
                let key = key(at, &pooler.aliases[at], &arrival.login);
                groups.entry(key).or_insert_with(one_pool).drive.push(connections);
            }
        }
        self.add_pools_for_logins(pooler, &mut groups);
        groups
    }

    /// The pool of an `auth_user` grows with the logins that come at once, as they do in a rollout.
    fn add_pools_for_logins(&mut self, pooler: &Pooler, groups: &mut BTreeMap<GroupKey, Group>) {
        let mut added: BTreeMap<GroupKey, Group> = BTreeMap::new();
        for ((at, database, _), group) in groups.iter() {
            let alias = &pooler.aliases[*at];
            let Some(user) = &alias.auth_user else { continue };
            let shared = alias.auth_database.as_ref().and_then(|name| {
                let at = pooler.aliases_for(name).into_iter().next()?;
                Some((at, name, Count::ONE))
            });
            let (at, database, databases) = shared.unwrap_or((*at, database, group.databases));
            let pool = || Group { drive: Vec::new(), databases, users: Count::ONE };
            let logins = self.graph.sum(&group.drive);
            added.entry((at, database.clone(), user.clone())).or_insert_with(pool).drive.push(self.perhaps(logins));
        }
        for (key, pool) in added {
            groups.entry(key).or_insert(pool);
        }
    }

    /// The connections that some pools open to one place: each pool is capped, then each database and each user.
    fn add_groups(&mut self, fleet: &Fleet, index: usize, groups: Vec<(GroupKey, Group)>) -> Node {
        let pooler = &fleet.poolers[index];
        let mut by_database: BTreeMap<_, (Count, Vec<Node>)> = BTreeMap::new();
        let mut by_user: BTreeMap<_, (Count, Vec<Node>)> = BTreeMap::new();
        for ((at, database, user), group) in groups {
            let alias = &pooler.aliases[at];
            let limits = user.known().and_then(|user| pooler.user_limits.get(user));
            let copies = group.databases * group.users;
            let mut drive = self.graph.sum(&group.drive);
            if let Some(min_pool) = &alias.min_pool {
                let floor = self.per_instance(fleet, index, min_pool.count);
                drive = self.graph.max(drive, floor);
            }
            let cap = self.per_instance(fleet, index, alias.per_user(limits) * copies);
            self.poolers[index].pool_caps.push(PerPod { node: cap, each: copies });
            let open = self.graph.min(drive, cap);

            by_database.entry((at, database)).or_insert((alias.cap() * group.databases, Vec::new())).1.push(open);
            let user_cap = limits.and_then(|limits| limits.max_connections.as_ref());
            let user_cap = user_cap.or(pooler.max_user_connections.as_ref()).map_or(Count::UNBOUNDED, |cap| cap.count);
            by_user.entry(user).or_insert((user_cap * group.users, Vec::new())).1.push(open);
        }
        let by_database = self.sum_of_capped(fleet, index, by_database.into_values());
        let by_user = self.sum_of_capped(fleet, index, by_user.into_values());
        self.graph.min(by_database, by_user)
    }

    fn sum_of_capped(&mut self, fleet: &Fleet, index: usize, sets: impl Iterator<Item = (Count, Vec<Node>)>) -> Node {
        let capped: Vec<Node> = sets
            .map(|(cap, pools)| {
                let total = self.graph.sum(&pools);
                let cap = self.per_instance(fleet, index, cap);
                self.graph.min(total, cap)
            })
            .collect();
        self.graph.sum(&capped)
    }
}

/// Poolers in an order where each comes after those that connect to it. Any that form a loop come last.
fn nearest_first(poolers: &[Pooler]) -> Vec<usize> {
    let next = |index: usize| {
        poolers[index].aliases.iter().filter_map(|alias| match alias.to {
            Destination::Pooler(next) => Some(next),
            _ => None,
        })
    };
    let mut waiting_for = vec![0_usize; poolers.len()];
    for target in (0..poolers.len()).flat_map(next) {
        waiting_for[target] += 1;
    }
    let mut order: Vec<usize> = (0..poolers.len()).filter(|index| waiting_for[*index] == 0).collect();
    let mut done = 0;
    while let Some(index) = order.get(done).copied() {
        for target in next(index) {
            waiting_for[target] -= 1;
            if waiting_for[target] == 0 {
                order.push(target);
            }
        }
        done += 1;
    }
    order.extend((0..poolers.len()).filter(|index| waiting_for[*index] > 0));
    order
}
