//! The fleet as the files describe it: services, the poolers they pass through, and servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::connect::ConnectOptions;
use crate::watch::{PoolerWatch, ServerWatch, ServiceWatch, Workload};
use crate::{Basis, Count, Fact, Finding, Identifier, Login, Origin, Phase, Phases, Rank, Source, Surge, Update};

/// Running sessions that one vCPU serves well, unless the configuration says otherwise.
pub const DEFAULT_CONCURRENCY_FACTOR: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub servers: Vec<Server>,
    pub poolers: Vec<Pooler>,
    pub services: Vec<Service>,
    /// What reading the files turned up, apart from the figures.
    pub findings: Vec<Finding>,
    pub passed_over: Vec<PassedOver>,
}

/// Something that runs pods but is not counted, listed so that nobody has to wonder.
#[derive(Clone, Debug)]
pub struct PassedOver {
    pub id: String,
    pub reason: &'static str,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub max_connections: Fact,
    pub reserved: Fact,
    pub other_clients: Option<Fact>,
    pub margin: Option<Fact>,
    pub vcpus: Option<(f64, Source)>,
    pub concurrency_factor: f64,
    /// Identical instances behind one name, as with an operator's read replicas. At least 1.
    pub instances: u64,
    /// Why its limit may not be what the files say. It stands unless the user gives the limit.
    pub caveat: Option<Finding>,
    pub watch: ServerWatch,
}

const DEFAULT_RESERVE: &str = "PostgreSQL's default superuser_reserved_connections";

impl Server {
    /// Nothing has said how many slots it reserves.
    pub fn has_default_reserve(&self) -> bool {
        &*self.reserved.note == DEFAULT_RESERVE
    }

    pub fn new(name: String, max_connections: Fact) -> Self {
        Self {
            name,
            reserved: Fact::assumed(3, &max_connections.source, DEFAULT_RESERVE),
            max_connections,
            other_clients: None,
            margin: None,
            vcpus: None,
            concurrency_factor: DEFAULT_CONCURRENCY_FACTOR,
            instances: 1,
            caveat: None,
            watch: ServerWatch::default(),
        }
    }

    /// Takes the settings of the running server. A provider may keep more slots for itself than those show, so a
    /// declared number of reserved slots stands if it is exact and larger.
    pub fn set_live_limits(&mut self, max_connections: u64, reserved: u64, source: &Source) {
        self.max_connections = Fact::read(max_connections, source, "max_connections").ranked(Rank::User);
        let declared = self.reserved.count.exact().filter(|_| self.reserved.basis == Basis::Read);
        if declared.is_none_or(|declared| declared <= reserved) {
            self.reserved = Fact::read(reserved, source, "the slots that its settings reserve");
        }
    }

    pub fn usable(&self) -> Count {
        self.max_connections.count.less(self.taken())
    }

    /// The `max_connections` with which `load` just fits.
    pub fn max_connections_for(&self, load: u64) -> u64 {
        load.div_ceil(self.instances).saturating_add(self.taken().most().unwrap_or(self.taken().low))
    }

    /// What a pooler opens that may take `percent` of its slots. Where the limit is an estimate, a larger one gives the
    /// pooler more but also leaves more for others, so the low end decides.
    pub(crate) fn share(&self, percent: Count) -> Count {
        if self.max_connections.count.most().is_none() {
            return Count::at_least(0);
        }
        let share = percent.map(|percent| self.max_connections.count.low.saturating_mul(percent) / 100);
        share.min(Count::exactly(self.usable().low))
    }

    fn taken(&self) -> Count {
        self.other_clients.iter().chain(&self.margin).chain([&self.reserved]).map(|fact| fact.count).sum()
    }
}

/// How many pods run, and how they are replaced.
#[derive(Clone, Debug)]
pub struct Scale {
    pub max: Fact,
    /// The setting that a fix would change, such as `maxReplicas`.
    pub setting: &'static str,
    /// The fewest replicas that an autoscaler may leave, where there is one.
    pub min: Option<u64>,
    /// The replicas that its own manifest states, which it runs where nothing else decides.
    pub stated: Option<u64>,
    /// `max` is an autoscaler's or the user's. Otherwise it is only how many run now.
    pub is_ceiling: bool,
    pub update: Update,
    pub update_origin: Origin,
    /// What sets the surge, where the platform lets its users choose that.
    pub surge_setting: Option<&'static str>,
    pub autoscaler: Option<Arc<Autoscaler>>,
}

/// The Kubernetes object that scales a workload.
#[derive(Debug)]
pub struct Autoscaler {
    pub kind: String,
    pub name: String,
}

impl Scale {
    /// Pods that never overlap with their successors.
    pub fn fixed(max: Fact, why: &'static str) -> Self {
        let update_origin = Origin::assumed(&max.source, why);
        let stated = max.count.exact().filter(|_| max.basis == Basis::Read);
        Self {
            max,
            setting: "replicas",
            min: None,
            stated,
            is_ceiling: false,
            update: Update::Replace,
            update_origin,
            surge_setting: None,
            autoscaler: None,
        }
    }

    /// Pods that roll with Kubernetes' default surge.
    pub fn rolling(max: Fact) -> Self {
        Self {
            update: Update::Overlap(Surge::DEFAULT),
            surge_setting: Some("maxSurge"),
            ..Self::fixed(max, "the default maxSurge")
        }
    }

    pub fn updated(self, update: Update, update_origin: Origin) -> Self {
        Self { update, update_origin, ..self }
    }

    /// The replicas that its owners have not given up.
    pub fn fewest(&self) -> Option<u64> {
        self.min.or(self.stated.map(|stated| stated.min(self.max.count.high)))
    }

    pub fn pods(&self) -> Phases<Count> {
        Phases::from_fn(|phase| self.update.pods(self.max.count, phase))
    }
}

#[derive(Clone, Debug)]
pub struct Service {
    /// `namespace/name`, unique in the fleet.
    pub id: String,
    pub name: String,
    pub source: Source,
    /// What to call it in `--set`: its name if that is unique, else its id.
    pub handle: String,
    /// Whether it is a Kubernetes object, on which an annotation can be put.
    pub annotatable: bool,
    pub scale: Scale,
    /// The first is the main pool.
    pub pools: Vec<Pool>,
    pub budget: Option<Fact>,
    /// The smallest pool that the service can work with, where its owners have said.
    pub min_pool: Option<u64>,
    pub watch: ServiceWatch,
}

impl Service {
    /// `None` for `default`, which is also what a manifest gets that leaves the choice to whoever installs it.
    pub fn namespace(&self) -> Option<&str> {
        self.id
            .split_once('/')
            .map(|(namespace, _)| namespace)
            .filter(|namespace| !matches!(*namespace, "" | "default"))
    }

    pub fn workload(&self) -> Workload<'_> {
        let kind = self.watch.kind.as_deref().unwrap_or("Deployment");
        Workload {
            api_version: if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" },
            kind,
            namespace: self.namespace(),
            name: &self.name,
            metrics_port: self.watch.metrics_port,
            metrics_path: self.watch.metrics_path.as_deref(),
        }
    }

    /// Its pods run until they are stopped.
    pub fn is_long_running(&self) -> bool {
        !self.watch.kind.as_ref().is_some_and(|kind| kind.ends_with("Job"))
    }

    pub fn per_pod(&self) -> Count {
        self.pools.iter().map(Pool::per_pod).sum()
    }

    /// Each of its pods uses only a server of its own, so that no number of them exceeds a limit.
    pub fn is_self_contained(&self) -> bool {
        self.pools.iter().all(|pool| pool.stays_in_its_pod)
    }

    /// Whether the pool at `index` shares the main pool's process and destination. "The pool" of a service, in a fix
    /// or in `--set NAME.pool`, is the total of these.
    pub fn is_main(&self, index: usize) -> bool {
        let main = &self.pools[0];
        let pool = &self.pools[index];
        pool.process == main.process && pool.route.to == main.route.to
    }

    /// What the main pools of one process are set to, whether or not its threads can fill them.
    pub fn main_size(&self) -> Count {
        self.pools.iter().enumerate().filter(|(i, _)| self.is_main(*i)).map(|(_, pool)| pool.limit()).sum()
    }

    /// What the pool at `index` becomes when the service's pool is set to `size`; `None` if it stays as it is.
    pub fn resized(&self, index: usize, size: Count) -> Option<Count> {
        match index {
            0 => Some(size),
            _ if self.is_main(index) => Some(Count::ZERO),
            _ => self.pools[index].follows_main.then_some(size),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pool {
    /// The setting that names its database, such as `DATABASE_URL`.
    pub name: String,
    /// Pools with the same number are in the same processes of a pod.
    pub process: usize,
    pub size: Fact,
    pub overflow: Option<Fact>,
    /// The connections that it keeps open when idle, where that is set.
    pub min: Option<u64>,
    /// It has no size of its own, and takes the main pool's.
    pub follows_main: bool,
    pub processes: Fact,
    /// Threads in each process that each want a connection.
    pub threads: Option<Fact>,
    /// Only those threads use it, and each takes one connection at most.
    pub one_per_thread: bool,
    pub route: Route,
    pub route_origin: Origin,
    /// Its server runs in its own pod, where the pools of the other pods do not reach it.
    pub stays_in_its_pod: bool,
    pub connect_options: ConnectOptions,
}

impl Pool {
    /// How many of a service's `pods` share one destination of this pool.
    pub fn pods_counted(&self, pods: Count) -> Count {
        if self.stays_in_its_pod { pods.min(Count::ONE) } else { pods }
    }

    /// Its size with its overflow.
    pub fn limit(&self) -> Count {
        self.size.count + self.overflow.as_ref().map_or(Count::ZERO, |overflow| overflow.count)
    }

    /// What one process opens if the pool allows `limit`.
    pub fn opens(&self, limit: Count) -> Count {
        let threads = self.threads.as_ref().filter(|_| self.one_per_thread);
        threads.map_or(limit, |threads| limit.min(threads.count))
    }

    pub fn per_process(&self) -> Count {
        self.opens(self.limit())
    }

    pub fn per_pod(&self) -> Count {
        self.per_process() * self.processes.count
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub to: Destination,
    pub login: Login,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    Server(usize),
    Pooler(usize),
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Pooler {
    pub name: String,
    pub source: Source,
    pub instances: Instances,
    /// `max_client_conn`, for each instance.
    pub max_clients: Fact,
    pub client_caps: ClientCaps,
    /// The percentage of its server's `max_connections` that it opens at most, as RDS Proxy does.
    pub share_of_server: Option<Fact>,
    pub max_user_connections: Option<Fact>,
    pub user_limits: BTreeMap<Arc<str>, UserLimits>,
    pub aliases: Vec<Alias>,
    /// Databases in use behind the `*` alias, and users of each alias. They count only if no client is known.
    pub databases: Fact,
    pub users: Fact,
    pub watch: PoolerWatch,
}

#[derive(Clone, Debug)]
pub enum Instances {
    Own(Box<Scale>),
    /// One in every pod of the service at this index.
    Sidecar(usize),
}

/// The most clients that one database, and one user, may have on an instance, unless it has a cap of its own.
#[derive(Clone, Debug, Default)]
pub struct ClientCaps {
    pub of_a_database: Option<Fact>,
    pub of_a_user: Option<Fact>,
}

#[derive(Clone, Debug, Default)]
pub struct UserLimits {
    pub pool: Option<Fact>,
    pub reserve: Option<Fact>,
    pub max_connections: Option<Fact>,
    pub max_clients: Option<Fact>,
}

/// An entry of PgBouncer's `[databases]`.
#[derive(Clone, Debug)]
pub struct Alias {
    /// `None` is `*`, which stands for every other database, each with pools and a cap of its own.
    pub name: Option<Arc<str>>,
    pub to: Destination,
    pub database: Option<Identifier>,
    pub forced_user: Option<Identifier>,
    pub pool: Fact,
    pub reserve: Option<Fact>,
    pub min_pool: Option<Fact>,
    pub max_db_connections: Option<Fact>,
    pub max_clients: Option<Fact>,
    /// Who looks up the passwords of its clients, through a pool of its own.
    pub auth_user: Option<Identifier>,
    /// The database of that pool, if it is not each client's own.
    pub auth_database: Option<Identifier>,
}

impl Alias {
    /// Server connections for one user on one instance.
    pub fn per_user(&self, limits: Option<&UserLimits>) -> Count {
        let pool = limits.and_then(|limits| limits.pool.as_ref()).unwrap_or(&self.pool);
        let reserve = limits.and_then(|limits| limits.reserve.as_ref()).or(self.reserve.as_ref());
        pool.count + reserve.map_or(Count::ZERO, |reserve| reserve.count)
    }

    pub(crate) fn cap(&self) -> Count {
        self.max_db_connections.as_ref().map_or(Count::UNBOUNDED, |cap| cap.count)
    }
}

impl Fleet {
    /// By its id, or by its name if that is unique.
    pub fn find_service(&self, name: &str) -> Option<usize> {
        let mut named = (0..self.services.len()).filter(|at| self.services[*at].name == name);
        self.services.iter().position(|service| service.id == name).or(named.next().filter(|_| named.next().is_none()))
    }

    pub fn scale_of<'a>(&'a self, pooler: &'a Pooler) -> &'a Scale {
        match &pooler.instances {
            Instances::Own(scale) => scale,
            Instances::Sidecar(service) => &self.services[*service].scale,
        }
    }

    pub(crate) fn instances(&self, pooler: &Pooler, phase: Phase) -> Count {
        self.scale_of(pooler).pods()[phase]
    }

    pub fn name_of(&self, destination: Destination) -> Option<&str> {
        match destination {
            Destination::Server(index) => Some(&self.servers[index].name),
            Destination::Pooler(index) => Some(&self.poolers[index].name),
            Destination::Unknown => None,
        }
    }

    /// The server at the end of a route, if there is just one.
    pub fn server_behind(&self, route: &Route) -> Option<usize> {
        let mut to = route.to;
        let mut database = &route.login.database;
        // A chain longer than the list of poolers is a loop.
        for _ in 0..=self.poolers.len() {
            let pooler = match to {
                Destination::Server(index) => return Some(index),
                Destination::Pooler(index) => &self.poolers[index],
                Destination::Unknown => return None,
            };
            let candidates = pooler.aliases_for(database);
            let alias = &pooler.aliases[*candidates.first()?];
            if candidates.iter().any(|other| pooler.aliases[*other].to != alias.to) {
                return None;
            }
            to = alias.to;
            database = alias.database.as_ref().unwrap_or(database);
        }
        None
    }
}

impl Pooler {
    /// The aliases that a client of `database` may land on: its own, else `*`, else any.
    pub fn aliases_for(&self, database: &Identifier) -> Vec<usize> {
        let position = |name: Option<&str>| self.aliases.iter().position(|alias| alias.name.as_deref() == name);
        let found = database.known().and_then(|database| position(Some(database)).or_else(|| position(None)));
        found.map_or_else(|| (0..self.aliases.len()).collect(), |index| vec![index])
    }
}
