//! What a change is said to do, and whether it counts as worse.

use pgheadroom_budget::compare::{Comparison, Earlier, compare};
use pgheadroom_budget::environments::EnvironmentReport;
use pgheadroom_budget::report::Verdict;
use pgheadroom_budget::*;

fn source() -> Source {
    Source::named("test")
}

fn fact(n: u64) -> Fact {
    Fact::read(n, &source(), "test")
}

fn service(name: &str, replicas: u64, size: u64) -> Service {
    let login = Login { database: "shop".into(), user: "app".into() };
    let pool = Pool {
        name: "main".into(),
        process: 0,
        min: None,
        size: fact(size),
        overflow: None,
        follows_main: false,
        processes: fact(1),
        one_per_thread: false,
        stays_in_its_pod: false,
        threads: None,
        route: Route { to: Destination::Server(0), login },
        connect_options: Default::default(),
        route_origin: Origin::read(&source(), "test"),
    };
    Service {
        id: format!("shop/{name}"),
        name: name.into(),
        source: source(),
        handle: name.into(),
        annotatable: false,
        scale: Scale::rolling(fact(replicas)),
        pools: vec![pool],
        budget: None,
        watch: Default::default(),
        min_pool: None,
    }
}

/// In a rollout, `api` opens 120 connections and `worker` 60, of 197.
fn shop() -> Fleet {
    let services = vec![service("api", 9, 10), service("worker", 4, 12)];
    Fleet { servers: vec![Server::new("db".to_owned(), fact(200))], services, ..Fleet::default() }
}

/// The same, behind a pooler that opens 20 connections and takes 1,000 clients.
fn pooled() -> Fleet {
    let alias = Alias {
        name: None,
        to: Destination::Server(0),
        database: None,
        forced_user: None,
        pool: fact(20),
        reserve: None,
        min_pool: None,
        max_db_connections: None,
        max_clients: None,
        auth_user: None,
        auth_database: None,
    };
    let pooler = Pooler {
        name: "bouncer".into(),
        source: source(),
        instances: Instances::Own(Scale { update: Update::Replace, ..Scale::rolling(fact(1)) }.into()),
        max_clients: fact(1000),
        client_caps: Default::default(),
        share_of_server: None,
        max_user_connections: None,
        user_limits: Default::default(),
        aliases: vec![alias],
        databases: fact(1),
        users: fact(1),
        watch: Default::default(),
    };
    let mut fleet = Fleet { poolers: vec![pooler], ..shop() };
    fleet.services.iter_mut().for_each(|service| service.pools[0].route.to = Destination::Pooler(0));
    fleet
}

fn environment(name: &str, path: &str, fleet: &Fleet) -> EnvironmentReport {
    EnvironmentReport { name: name.into(), paths: vec![path.into()], report: check(fleet, Phase::Rollout) }
}

fn compared(environments: Vec<EnvironmentReport>, now: &mut [EnvironmentReport]) -> Comparison {
    compare(Earlier { reference: "main".into(), commit: "abc".into(), unreadable: None, environments }, now)
}

type Alteration = fn(&mut Fleet);

/// The sentences and their details, a line each.
fn altered(mut fleet: Fleet, alter: Alteration) -> String {
    let before = environment("production", ".", &fleet);
    alter(&mut fleet);
    let mut now = [environment("production", ".", &fleet)];
    let changes = compared(vec![before], &mut now).changes;
    let lines = changes.iter().flat_map(|change| std::iter::once(change.sentence()).chain(change.details()));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_change_is_told_with_its_effect_on_the_server() {
    let cases: &[(Alteration, &str)] = &[
        (|_| {}, ""),
        (|it| it.services[0].pools[0].size.source = Source::named("moved"), ""),
        (|it| it.services[0].pools[0].size = fact(20), "api: pool 10 → 20 takes the rollout from 180 to 300, of 197"),
        (|it| it.services[0].scale.max = fact(4), "api: replicas 9 → 4 takes the rollout from 180 to 110, of 197"),
        (
            |it| it.services[0].pools[0].processes = fact(2),
            "api: processes 1 → 2 takes the rollout from 180 to 300, of 197",
        ),
        (
            |it| it.services[0] = service("api", 4, 24),
            "api: replicas 9 → 4 and pool 10 → 24 leave the rollout at 180, of 197",
        ),
        (
            |it| it.services[0].scale.update = Update::Linger(Surge::DEFAULT),
            "api: pods 9 / 12 / 18 → 9 / 18 / 18 takes the rollout from 180 to 240, of 197",
        ),
        (
            |it| it.services[0].pools[0].size = fact(0).zero_is_unbounded(),
            "api: pool 10 → unlimited takes the rollout from 180 to unlimited, of 197",
        ),
        (
            |it| it.services[0].pools[0].size = Fact::unknown(1, &source(), "test"),
            "api: pool 10 → 1+? takes the rollout from 180 to at least 72, of 197",
        ),
        (
            |it| it.services[0].pools.push(Pool { name: "jobs".into(), ..service("", 0, 1).pools.remove(0) }),
            "api: pool of jobs none → 1 takes the rollout from 180 to 192, of 197",
        ),
        (
            |it| it.services.push(service("mail", 1, 5)),
            "mail: adding the service takes the rollout from 180 to 190, of 197",
        ),
        (|it| it.services.truncate(1), "worker: removing the service takes the rollout from 180 to 120, of 197"),
        (
            |it| it.servers[0].max_connections = fact(100),
            "db: max_connections 200 → 100 leaves the rollout at 180, of 97 (was 197)",
        ),
        (
            |it| it.services = vec![service("api", 9, 11)],
            "2 changes take the rollout from 180 to 132, of 197\n\
             worker: removing the service (60 → 0 connections)\n\
             api: pool 10 → 11 (120 → 132 connections)",
        ),
        (
            |it| {
                it.servers.push(Server::new("other".to_owned(), fact(100)));
                it.services[1].pools[0].route.to = Destination::Server(1);
            },
            "worker: destination db → other takes the rollout from 180 to 120, of 197 on db\n\
             worker: destination db → other takes the rollout from 0 to 60, of 97 on other",
        ),
        (
            |it| it.services[0].budget = Some(fact(100)),
            "api: budget none → 100 leaves the rollout at 120, of 100 in its budget",
        ),
    ];
    for (alter, expected) in cases {
        assert_eq!(altered(shop(), *alter), *expected);
    }
}

#[test]
fn behind_a_pooler_a_change_is_told_where_it_has_an_effect() {
    let clients = altered(pooled(), |it| it.services[0].pools[0].size = fact(20));
    assert_eq!(clients, "api: pool 10 → 20 takes the rollout from 180 to 300, of 1000 at the pooler bouncer");
    let server = altered(pooled(), |it| it.poolers[0].aliases[0].pool = fact(50));
    assert_eq!(server, "bouncer: pool_size 20 → 50 takes the rollout from 20 to 50, of 197");
}

#[test]
fn a_warning_that_becomes_an_error_is_worse() {
    let mut fleet = pooled();
    fleet.services[0].pools[0].size = fact(0).zero_is_unbounded();
    let mut before = environment("production", ".", &fleet);
    assert!(before.report.findings.iter().any(|it| it.code == Code::UnboundedPool && it.severity == Severity::Warning));
    let mut now = [before.clone()];
    before.report.findings.retain(|it| it.code == Code::UnboundedPool);
    now[0].report.findings = vec![Finding { severity: Severity::Error, ..before.report.findings[0].clone() }];
    compared(vec![before], &mut now);
    assert_eq!(now[0].report.outcome(), Verdict::Over);
}

#[test]
fn an_environment_is_known_by_its_name_or_its_files_and_a_new_one_has_no_excuse() {
    let over = Fleet { services: vec![service("api", 9, 30)], ..shop() };
    let before =
        vec![environment("live", "a", &over), environment("default", "b", &over), environment("old", "c", &over)];
    let mut now = [environment("live", "z", &over), environment("renamed", "b", &over), environment("new", "d", &over)];
    let comparison = compared(before, &mut now);
    assert_eq!(now.map(|it| it.report.outcome()), [Verdict::Fits, Verdict::Fits, Verdict::Over]);
    assert_eq!(comparison.removed_environments, ["old"]);
    assert_eq!(comparison.changes.iter().map(|it| &it.environment).collect::<Vec<_>>(), ["new"]);
}
