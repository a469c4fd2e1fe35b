//! Puts the fixes for a limit into words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Analysis;
use super::flow::{Client, Limited};
use crate::report::Fit;
use crate::{Count, Destination, Phase, Source};

/// How many services' fixes a finding spells out. The JSON report has every service's.
const MOST_FIXES: usize = 3;

pub(super) struct Advisor<'a> {
    analysis: &'a Analysis<'a>,
    /// Who adds to each limit's load, directly or through poolers.
    clients: BTreeMap<Limited, Vec<Client>>,
}

pub(super) struct Advice {
    pub(super) fixes: Vec<String>,
    /// What else would help, when no fix is workable.
    pub(super) levers: Option<String>,
    pub(super) source: Option<Source>,
}

struct Offer {
    text: String,
    /// It keeps the pool and the replicas at or above their minimums.
    workable: bool,
}

impl<'a> Advisor<'a> {
    pub(super) fn new(analysis: &'a Analysis<'a>) -> Self {
        let services =
            analysis.fixes.services.iter().enumerate().map(|(at, fixes)| (Client::Service(at), &fixes.limits));
        let poolers = analysis.fixes.poolers.iter().enumerate().map(|(at, fixes)| (Client::Pooler(at), &fixes.limits));
        let mut clients: BTreeMap<Limited, Vec<Client>> = BTreeMap::new();
        for (client, limits) in poolers.chain(services) {
            for on in limits {
                clients.entry(*on).or_default().push(client);
            }
        }
        Self { analysis, clients }
    }

    pub(super) fn advise(&self, on: Limited) -> Advice {
        let mut clients = self.clients.get(&on).cloned().unwrap_or_default();
        clients.sort_by_key(|client| Reverse(self.size_of(*client).low));
        let mut offers: Vec<Offer> = clients.iter().filter_map(|client| self.offer(*client)).collect();
        offers.sort_by_key(|offer| !offer.workable);
        let source = clients.first().map(|client| match *client {
            Client::Service(index) => self.analysis.fleet.services[index].source.clone(),
            Client::Pooler(index) => self.analysis.fleet.poolers[index].source.clone(),
        });
        Advice {
            levers: (!offers.first().is_some_and(|offer| offer.workable)).then(|| self.levers(on)),
            fixes: offers.into_iter().take(MOST_FIXES).map(|offer| offer.text).collect(),
            source,
        }
    }

    fn size_of(&self, client: Client) -> Count {
        let flow = self.analysis.judged();
        match client {
            Client::Service(index) => flow.pools[index].iter().map(|leaf| flow.circuit.value(*leaf)).sum(),
            Client::Pooler(index) => flow.output(index),
        }
    }

    fn offer(&self, client: Client) -> Option<Offer> {
        let (fleet, fixes) = (self.analysis.fleet, &self.analysis.fixes);
        let mut options = Options::default();
        let name = match client {
            Client::Service(index) => {
                let (service, fixes) = (&fleet.services[index], &fixes.services[index]);
                let main = service.pools.first()?;
                let setting = match (1..service.pools.len()).any(|at| service.is_main(at)) {
                    true => "its pools together",
                    false if main.overflow.is_some() => "pool + overflow",
                    false => "pool",
                };
                let threads = main.threads.as_ref().and_then(|threads| threads.count.exact());
                let floor = service.min_pool.map(|min| (min, "min_pool")).or(threads.map(|n| (n, "thread count")));
                options.add(setting, service.main_size(), fixes.pool, floor);
                for (at, fit) in &fixes.other_pools {
                    let pool = &service.pools[*at];
                    options.add(&format!("the pool of {}", pool.name), pool.per_process(), *fit, None);
                }
                let floor = service.scale.min.map(|min| (min, "minimum"));
                options.add(service.scale.setting, service.scale.max.count, fixes.replicas, floor);
                &service.id
            }
            Client::Pooler(index) => {
                let pooler = &fleet.poolers[index];
                let alias = pooler.aliases.iter().max_by_key(|alias| alias.per_user(None).low)?;
                let setting = if alias.reserve.is_some() { "pool_size + reserve_pool_size" } else { "pool_size" };
                options.add(setting, alias.per_user(None), fixes.poolers[index].pool, None);
                &pooler.name
            }
        };
        let caveat = if options.at_best { ", before counting what is unknown" } else { "" };
        let text = format!("Fix {name}: {}{caveat}.", options.texts.join(", or "));
        (!options.texts.is_empty()).then_some(Offer { text, workable: options.workable })
    }

    fn levers(&self, on: Limited) -> String {
        let (analysis, flow) = (self.analysis, self.analysis.judged());
        let (load, capacity) = (flow.load(on), flow.capacity(on));
        let Some(needed) = load.least() else { return "Give every unlimited pool a size first.".to_owned() };
        let mut levers = Vec::new();
        match on {
            Limited::Server(index) => {
                let server = &analysis.fleet.servers[index];
                let taken = server.max_connections.count.low - server.usable().low;
                let limit = needed.div_ceil(server.instances).saturating_add(taken);
                levers.push(format!("raise max_connections to {limit}"));
                if flow.arrivals(Destination::Server(index)).iter().any(|at| matches!(at.from, Client::Service(_))) {
                    levers.push("put a shared pooler in transaction mode before the server".to_owned());
                }
            }
            Limited::PoolerClients(index) => {
                let pooler = &analysis.fleet.poolers[index];
                let instances = capacity.low.checked_div(pooler.max_clients.count.low).unwrap_or(1).max(1);
                levers.push(format!("raise max_client_conn to {}", needed.div_ceil(instances)));
                levers.push("run more instances of the pooler".to_owned());
            }
            Limited::Budget(_) => {
                levers.push(format!("raise the budget to {needed}"));
                levers.push("connect through a shared pooler in transaction mode".to_owned());
            }
        }
        if analysis.fail_on == Phase::Rollout && analysis.flows.steady.load(on).certainly_within(capacity) {
            levers.push("roll out with maxSurge 0".to_owned());
        }
        let cut = 100 - u128::from(capacity.low) * 100 / u128::from(needed.max(1));
        format!("What else would: {}, or cut pools, processes and replicas together by {cut}%.", levers.join(", "))
    }
}

#[derive(Default)]
struct Options {
    texts: Vec<String>,
    workable: bool,
    at_best: bool,
}

impl Options {
    fn add(&mut self, setting: &str, now: Count, fit: Fit, floor: Option<(u64, &str)>) {
        let Some(fits) = fit.at_best().filter(|fits| *fits < now.low) else { return };
        self.at_best |= fit.certain().is_none();
        self.texts.push(match floor.filter(|(floor, _)| fits < *floor) {
            Some((floor, name)) => format!("{setting} {now} → {fits} (below its {name} of {floor})"),
            None => {
                self.workable = true;
                format!("{setting} {now} → {fits}")
            }
        });
    }
}
