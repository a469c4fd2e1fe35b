//! Fixes are found by changing a few nodes of a graph. Here each is checked by changing the fleet and starting over.

use pgheadroom_budget::report::{Report, Verdict};
use pgheadroom_budget::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn fact(n: u64) -> Fact {
    Fact::read(n, &Source::named("test"), "test")
}

fn scale() -> impl Strategy<Value = Scale> {
    let update = prop_oneof![
        Just(Update::Replace),
        Just(Update::Linger(Surge::DEFAULT)),
        (0..4u32).prop_map(|pods| Update::Overlap(Surge::Pods(pods))),
        (0..120u32).prop_map(|percent| Update::Overlap(Surge::Percent(percent))),
    ];
    (1..9u64, update).prop_map(|(replicas, update)| Scale { update, ..Scale::rolling(fact(replicas)) })
}

/// Pooler 0 leads to pooler 1, and that to server 0.
fn pool() -> impl Strategy<Value = Pool> {
    let to = prop_oneof![(0..2usize).prop_map(Destination::Server), (0..2usize).prop_map(Destination::Pooler)];
    let login =
        ("[ab]", "[uv]").prop_map(|(database, user)| Login { database: (*database).into(), user: (*user).into() });
    (1..15u64, prop::option::of(0..6u64), 1..4u64, any::<bool>(), to, login, prop::option::weighted(0.2, 1..12u64))
        .prop_map(|(size, overflow, processes, follows_main, to, login, threads)| Pool {
            name: "pool".into(),
            process: 0,
            min: None,
            size: fact(size),
            overflow: overflow.map(fact),
            follows_main,
            processes: fact(processes),
            one_per_thread: threads.is_some(),
            stays_in_its_pod: false,
            threads: threads.map(fact),
            route: Route { to, login },
            connect_options: Default::default(),
            route_origin: Origin::read(&Source::named("test"), "test"),
        })
}

fn service() -> impl Strategy<Value = Service> {
    (scale(), prop::collection::vec(pool(), 1..3), prop::option::of(20..400u64)).prop_map(|(scale, pools, budget)| {
        Service {
            id: String::new(),
            name: String::new(),
            source: Source::named("test"),
            handle: String::new(),
            annotatable: false,
            scale,
            pools,
            budget: budget.map(fact),
            watch: Default::default(),
            min_pool: None,
        }
    })
}

fn pooler(to: Destination) -> impl Strategy<Value = Pooler> {
    let instances =
        prop_oneof![3 => scale().prop_map(|it| Instances::Own(it.into())), 1 => Just(Instances::Sidecar(0))];
    let cap = || prop::option::of((5..60u64).prop_map(fact));
    (instances, 20..300u64, 1..30u64, cap(), cap(), cap()).prop_map(
        move |(instances, clients, pool, reserve, db, user)| Pooler {
            name: format!("to {to:?}"),
            source: Source::named("test"),
            instances,
            max_clients: fact(clients),
            client_caps: Default::default(),
            share_of_server: None,
            max_user_connections: user,
            user_limits: Default::default(),
            aliases: vec![Alias {
                name: None,
                to,
                database: None,
                forced_user: None,
                pool: fact(pool),
                reserve,
                min_pool: None,
                max_db_connections: db,
                max_clients: None,
                auth_user: None,
                auth_database: None,
            }],
            databases: fact(1),
            users: fact(1),
            watch: Default::default(),
        },
    )
}

fn fleet() -> impl Strategy<Value = Fleet> {
    let poolers = (pooler(Destination::Pooler(1)), pooler(Destination::Server(0)));
    (prop::collection::vec(service(), 1..4), poolers, [50..900u64, 50..900u64]).prop_map(
        |(mut services, poolers, limits)| {
            services.iter_mut().enumerate().for_each(|(at, service)| service.id = format!("service {at}"));
            let mut poolers = vec![poolers.0, poolers.1];
            // A sidecar has no clients but its own pod's.
            for (at, pooler) in poolers.iter_mut().enumerate() {
                let uses =
                    |service: &Service| service.pools.iter().any(|pool| pool.route.to == Destination::Pooler(at));
                if matches!(pooler.instances, Instances::Sidecar(_))
                    && (at == 1 || !uses(&services[0]) || services[1..].iter().any(uses))
                {
                    pooler.instances = Instances::Own(Scale::rolling(fact(2)).into());
                }
            }
            let servers = limits
                .iter()
                .enumerate()
                .map(|(at, limit)| Server::new(format!("server {at}"), fact(*limit)))
                .collect();
            Fleet { servers, poolers, services, ..Fleet::default() }
        },
    )
}

/// Whether a limit on the way from `starts` is passed, or the budget of `service`.
fn over(fleet: &Fleet, starts: Vec<Destination>, service: &str, phase: Phase) -> bool {
    let next = |to: &Destination| match to {
        Destination::Pooler(at) => Some(fleet.poolers[*at].aliases[0].to),
        _ => None,
    };
    let way = starts.into_iter().flat_map(|to| std::iter::successors(Some(to), next));
    let names: Vec<&str> = way.filter_map(|to| fleet.name_of(to)).chain([service]).collect();
    check(fleet, phase).findings.iter().any(|it| it.severity == Severity::Error && names.contains(&&*it.subject))
}

fn assert_largest(fits: Option<u64>, over_with: impl Fn(u64) -> bool, offered: &std::cell::Cell<u32>) {
    match fits {
        Some(n) => {
            offered.set(offered.get() + 1);
            assert!(!over_with(n), "{n} was offered but does not fit");
            assert!(over_with(n + 1), "{n} was offered but {} fits too", n + 1);
        }
        None => assert!(over_with(1) || !over_with(1_000_000), "nothing was offered, but 1 fits"),
    }
}

#[test]
fn every_fix_fits_and_the_next_size_up_does_not() {
    let offered = std::cell::Cell::new(0);
    let when_over = std::cell::Cell::new(0);
    let config = Config { cases: 600, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(fleet(), prop::sample::select(&Phase::ALL[..])), |(fleet, phase)| {
        let report: Report = check(&fleet, phase);
        let offered = if report.verdict == Verdict::Over { &when_over } else { &offered };
        for (at, (service, figures)) in fleet.services.iter().zip(&report.services).enumerate() {
            let resized = |size| (0..service.pools.len()).map(move |pool| service.resized(pool, Count::exactly(size)));
            let with_pool = |size| {
                let mut changed = fleet.clone();
                let mut starts = Vec::new();
                for (pool, size) in changed.services[at].pools.iter_mut().zip(resized(size)) {
                    if let Some(size) = size {
                        pool.size.count = size;
                        pool.overflow = None;
                        starts.push(pool.route.to);
                    }
                }
                over(&changed, starts, &service.id, phase)
            };
            assert_largest(figures.pool_that_fits, with_pool, offered);
            let with_replicas = |replicas| {
                let mut changed = fleet.clone();
                changed.services[at].scale.max = fact(replicas);
                over(&changed, service.pools.iter().map(|pool| pool.route.to).collect(), &service.id, phase)
            };
            assert_largest(figures.max_replicas_that_fit, with_replicas, offered);
        }
        for (at, figures) in report.poolers.iter().enumerate() {
            let with_pool = |size| {
                let mut changed = fleet.clone();
                let alias = &mut changed.poolers[at].aliases[0];
                alias.pool = fact(size);
                alias.reserve = None;
                over(&changed, vec![fleet.poolers[at].aliases[0].to], "", phase)
            };
            assert_largest(figures.pool_that_fits, with_pool, offered);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(offered.get() > 200 && when_over.get() > 200, "too few fixes were tried: {offered:?}, {when_over:?}");
}
