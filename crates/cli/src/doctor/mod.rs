//! `pgheadroom doctor`.

mod replay;
mod text;

use std::time::Duration;

use clap::Args;
use pgheadroom_budget::watch::ServerWatch;
use pgheadroom_budget::{Fleet, Phase};
use pgheadroom_observe::{Scope, Sources};
use pgheadroom_policy::attribution::{Attribution, attribute};
use pgheadroom_policy::promql::Selector;
use pgheadroom_policy::readings::Readings;
use pgheadroom_policy::{Capacity, Cause, Diagnosis, ServicePlan, diagnose};
use serde::Serialize;

use crate::ConfigFile;
use crate::input::{self, Input};
use crate::outcome::{Failure, Outcome, Status};
use crate::sources::{self, MetricSources};
use crate::values::{self, Format};

#[derive(Args)]
#[command(after_help = "Examples:
  pgheadroom doctor --url \"$MONITOR_URL\" --vcpus 16 --metrics http://10.0.3.7:8081/metrics
  pgheadroom doctor --prometheus http://localhost:9090 --service orders/api --vcpus 16 --since 2h")]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The service to look at [default: the only one, or the one that waits the most]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// The CPU that one of its pods requests, such as 500m
    #[arg(long, value_name = "CORES", value_parser = values::cores)]
    cpu_request: Option<f64>,
    /// Replay this much of the past from Prometheus, such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration, conflicts_with_all = ["url", "pgbouncer", "metrics"])]
    since: Option<Duration>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// PostgreSQL, as a role with pg_monitor. It takes what psql takes
    #[arg(long, value_name = "URL", help_heading = "The server")]
    url: Option<String>,
    /// Its CPU cores
    #[arg(long, value_name = "N", value_parser = values::positive, help_heading = "The server")]
    vcpus: Option<f64>,
    /// Which server of the input it is [default: the service's, or the only one]
    #[arg(long, value_name = "NAME", help_heading = "The server")]
    server: Option<String>,
    /// A label of its postgres_exporter in Prometheus. Repeat it for each
    #[arg(long = "server-label", value_name = "NAME=VALUE", value_parser = values::label, help_heading = "The server")]
    server_labels: Vec<(String, String)>,
    /// PromQL for its CPU, from 0 to 1
    #[arg(long, value_name = "PROMQL", help_heading = "The server")]
    cpu_query: Option<String>,
    /// PgBouncer's admin console. Repeat it for each instance
    #[arg(long, value_name = "URL", help_heading = "The server")]
    pgbouncer: Vec<String>,

    #[command(flatten)]
    sources: MetricSources,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    diagnosis: Diagnosis,
    /// Declared against observed, where there are manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    sessions: Option<Attribution>,
}

pub(crate) fn run(arguments: &Arguments, config: &ConfigFile) -> Result<Outcome, Failure> {
    let (config, fleet) = arguments.input.read(config)?.unwrap_or_default();
    let report = pgheadroom_budget::check(&fleet, Phase::Rollout);
    let (service, server) = choose(arguments, &fleet)?;
    let mut plan = service.map(|index| ServicePlan::of(&fleet, &report, index)).unwrap_or_default();
    let mut capacity = server.map(|index| Capacity::of(&fleet.servers[index])).unwrap_or_default();
    plan.cpu_request = arguments.cpu_request.or(plan.cpu_request);
    capacity.vcpus = arguments.vcpus.or(capacity.vcpus);

    let watch = server.map(|index| fleet.servers[index].watch.clone()).unwrap_or_default();
    let prometheus = arguments.sources.prometheus.open(&config)?;
    let mut scope = scope(arguments, &fleet, service, &plan, &watch);
    if let Some(since) = arguments.since {
        let prometheus = prometheus.ok_or_else(|| Failure::usage("--since needs --prometheus"))?;
        return replay::run(&prometheus, &scope, since, capacity, &plan, arguments.format);
    }
    if prometheus.is_none() && arguments.cpu_query.is_some() {
        return Err(Failure::usage("--cpu-query needs --prometheus"));
    }
    let consoles = plan.pooler.map_or(&[][..], |pooler| &fleet.poolers[pooler].watch.consoles);
    let consoles = sources::all_given_or(&arguments.pgbouncer, consoles)?;
    let postgres = sources::given_or(&arguments.url, watch.url.as_ref())?;
    let pages = arguments.sources.pages(service.map_or(&[], |index| &fleet.services[index].watch.metrics))?;
    if postgres.is_none() && consoles.is_empty() && pages.is_none() && prometheus.is_none() {
        return Err(Failure::usage("give something to look at: --url, --metrics, --prometheus or --pgbouncer"));
    }
    // What is read directly is not asked of Prometheus too.
    scope.server.take_if(|_| postgres.is_some());
    scope.pooler.take_if(|_| !consoles.is_empty());
    scope.pods.take_if(|_| pages.is_some());
    let readings = arguments.sources.sample(Sources {
        postgres: postgres.as_deref().map(sources::target).transpose()?,
        pgbouncers: consoles.iter().map(|url| sources::target(url)).collect::<Result<_, _>>()?,
        pages,
        prometheus: prometheus.map(|prometheus| (prometheus, scope)),
    })?;

    let clients = readings
        .server
        .as_ref()
        .map(|server| &server.clients)
        .filter(|clients| clients.iter().any(|it| !it.client.user.is_empty()));
    let sessions = server
        .zip(clients)
        .filter(|_| !fleet.services.is_empty())
        .map(|(server, clients)| attribute(&fleet, &report, server, clients));
    let answer = Answer { diagnosis: diagnose(&readings, capacity, &plan_for(&readings, plan)), sessions };
    let status = status(answer.diagnosis.lead.cause);
    match arguments.format {
        Format::Text => Outcome::text(text::render(&answer.diagnosis, answer.sessions.as_ref()), status),
        Format::Json => Outcome::json(&answer, status),
    }
}

fn status(cause: Cause) -> Status {
    match cause {
        Cause::Healthy => Status::Fine,
        Cause::CannotTell => Status::CannotTell,
        _ => Status::Problem,
    }
}

/// The positions of the service and the server, as far as the input has them.
fn choose(arguments: &Arguments, fleet: &Fleet) -> Result<(Option<usize>, Option<usize>), Failure> {
    let named = arguments.server.as_ref().map(|name| input::server(fleet, name)).transpose()?;
    let server_of = |service: usize| fleet.server_behind(&fleet.services[service].pools[0].route);
    let service = match &arguments.service {
        // Without files, the name only chooses series in Prometheus.
        Some(_) if fleet.services.is_empty() => None,
        Some(name) => Some(input::service(fleet, name)?),
        None => {
            let fits = |at: &usize| {
                fleet.services[*at].is_long_running() && named.is_none_or(|named| server_of(*at) == Some(named))
            };
            let mut candidates = (0..fleet.services.len()).filter(fits);
            candidates.next().filter(|_| candidates.next().is_none())
        }
    };
    match (named.or(service.and_then(server_of)), fleet.servers.len()) {
        (None, 2..) => Err(input::which("server", fleet.servers.iter().map(|server| &server.name))),
        (server, count) => Ok((service, server.or((count == 1).then_some(0)))),
    }
}

fn scope(
    arguments: &Arguments,
    fleet: &Fleet,
    service: Option<usize>,
    plan: &ServicePlan,
    server: &ServerWatch,
) -> Scope {
    let service = service.map(|index| &fleet.services[index]);
    let pods = match (&arguments.service, service) {
        _ if !arguments.sources.labels.is_empty() => Selector::of(&arguments.sources.labels),
        (Some(_), Some(service)) => Selector::of_service(service),
        (None, Some(service)) => Selector::of(&service.watch.labels),
        (Some(id), None) => id
            .split_once('/')
            .map_or(Selector::of_pods(None, id), |(namespace, name)| Selector::of_pods(Some(namespace), name)),
        (None, None) => Selector::default(),
    };
    let pooler = match plan.pooler {
        Some(pooler) => Some(Selector::of(&fleet.poolers[pooler].watch.labels)),
        // Another server's PgBouncer must not take the blame.
        None => (service.is_none() && arguments.server_labels.is_empty() && server.labels.is_empty())
            .then(Selector::default),
    };
    Scope {
        pods: Some(pods),
        server: Some(Selector::of(if arguments.server_labels.is_empty() {
            &server.labels
        } else {
            &arguments.server_labels
        })),
        pooler,
        cpu_query: arguments.cpu_query.clone().or(server.cpu_query.clone()),
    }
}

/// The pods that wait the most need not be those of the input's only service.
fn plan_for(readings: &Readings, plan: ServicePlan) -> ServicePlan {
    let found = readings.pods.as_ref().and_then(|pods| pods.service.as_ref()?.split_once('/'));
    match found.zip(plan.id.split_once('/')) {
        Some(((_, found), (_, planned))) if found != planned => ServicePlan::default(),
        _ => plan,
    }
}
