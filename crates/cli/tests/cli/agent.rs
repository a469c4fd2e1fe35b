//! The agent beside real PgBouncers.

use pgheadroom_testkit::programs::{command, output};
use pgheadroom_testkit::{
    Daemon, Kubernetes, NewerConsole, PgBouncer, Postgres, Signal, free_port, http, require, wait_for,
};
use serde_json::{Value, json};

use crate::admission::{ORDERS, limited};
use crate::load::*;
use crate::proxy::pgbench;
use crate::serving::Serve;
use crate::support::*;
use crate::workers::Worker;

const FLOOR: &str = "max_db_connections = 2\ndefault_pool_size = 2\nmax_client_conn = 200";
const OPEN: &str = "pgheadroom_agent_open";

/// Each transaction notes how many connections the server has from PgBouncers.
const COUNT: &str = "INSERT INTO t SELECT count(*) FROM pg_stat_activity, pg_sleep(0.05) \
                     WHERE datname = 'app' AND application_name <> 'psql' AND usename IS NOT NULL;";

fn limit(max: u32) -> Folder {
    let folder = limited(&format!("max: {max}, unit: connections"));
    folder.write("count.sql", COUNT.as_bytes());
    folder
}

/// 30 clients, until it is stopped.
struct Pgbench(Daemon);

impl Pgbench {
    fn new(folder: &Folder, url: &str) -> Self {
        let log = folder.path().join(format!("pgbench-{}.log", free_port()));
        Self(Daemon::start(&mut pgbench(folder, url, "-c 30 -T 300 -f count.sql"), log))
    }

    /// pgbench takes the alarm for the end of its time.
    #[track_caller]
    fn stop_without_failures(mut self) {
        assert_eq!(self.0.end(Signal::ALARM), Some(0), "{}", self.0.log());
    }
}

fn until_open(agent: &Worker, at_least: f64) {
    wait_for("it has grown", || agent.metric(OPEN) >= Some(at_least));
}

fn most_seen(server: &Postgres) -> u32 {
    server.sql("SELECT max(n) FROM t").parse().unwrap()
}

fn share(limit: &Value, name: &str) -> Option<u64> {
    limit["holders"].as_array()?.iter().find(|holder| holder["name"] == name)?["share"].as_u64()
}

#[test]
fn three_pgbouncers_stay_within_one_limit_while_the_load_moves() {
    require!("initdb", "pgbouncer", "pgbench");
    let server = monitored("");
    let folder = limit(24);
    let serve = Serve::start(&folder, "");
    let pgbouncers = [(); 3].map(|()| PgBouncer::start(&server, FLOOR));
    let agents = pgbouncers.each_ref().map(|it| Worker::agent(&folder, &serve, &it.admin_url(), ""));
    for (pgbouncer, agent) in pgbouncers.iter().zip(&agents) {
        let load = Pgbench::new(&folder, &pgbouncer.url());
        // Less the others' floors, and room for one more.
        until_open(agent, 18.0);
        load.stop_without_failures();
    }
    let loads = pgbouncers.each_ref().map(|it| Pgbench::new(&folder, &it.url()));
    wait_for("it is even", || agents.iter().all(|agent| matches!(agent.metric(OPEN), Some(7.0 | 8.0))));
    pgbouncers[0].admin("RELOAD");
    wait_for("it notices", || agents[0].daemon.log().matches("the settings of its file").count() == 2);
    wait_for("it has its share again", || agents[0].metric("pgheadroom_agent_cap") >= Some(7.0));
    loads.into_iter().for_each(Pgbench::stop_without_failures);
    assert!((21..=24).contains(&most_seen(&server)));
    agents[0].until_logged("the server ends the queries of killed clients");
}

/// Only a PgBouncer from 1.23 on waits for its clients, so the log must show that the agent leaves.
#[test]
fn an_agent_that_is_the_last_client_lets_pgbouncer_end() {
    require!("initdb", "pgbouncer");
    let server = monitored("");
    let folder = limit(6);
    let serve = Serve::start(&folder, "");
    let mut pgbouncer = PgBouncer::start(&server, FLOOR);
    let agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    let is_of_leaving = |line: &str| line.contains("pgbouncer/postgres@") && line.contains("closing because: client");
    wait_for("it leaves the console", || pgbouncer.daemon.log().lines().any(is_of_leaving));
    wait_for("it is back", || pgbouncer.admin("SHOW CLIENTS").lines().count() == 2);
    assert!(!agent.daemon.log().contains("cannot read or resize"), "{}", agent.daemon.log());
    assert!(pgbouncer.daemon.end(Signal::TERM).is_some());
    agent.until("pgheadroom_agent_up", 0.0);
}

#[test]
fn serve_and_an_agent_on_one_console_let_pgbouncer_end() {
    require!("initdb", "pgbouncer");
    let server = monitored("");
    let folder = limit(6);
    let serve = Serve::start(&folder, "");
    let mut pgbouncer = PgBouncer::start(&server, FLOOR);
    let config = json!({
        "servers": { "orders": { "url": server.url_as("monitor"), "vcpus": 2, "max_connections": 100 } },
        "poolers": { "pooler": { "server": "orders", "max_clients": 200, "pool": 2, "consoles": [pgbouncer.admin_url()] } },
        "services": { "api": { "server": "pooler", "pool": 2, "replicas": 2 } },
    });
    let _monitor = Serve::start(&Folder::new(&[("pgheadroom.yaml", &config.to_string())]), "--interval 1s");
    let _agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    let is_of_leaving = |line: &&str| line.contains("pgbouncer/postgres@") && line.contains("closing because: client");
    wait_for("both leave the console", || pgbouncer.daemon.log().lines().filter(is_of_leaving).count() >= 2);
    assert!(pgbouncer.daemon.end(Signal::TERM).is_some());
}

#[test]
fn it_warns_of_a_user_that_has_a_size_of_its_own() {
    let folder = limit(24);
    let serve = Serve::start(&folder, "");
    let (_console, url) = NewerConsole { user_pool_size: 2, ..NewerConsole::default() }.start();
    Worker::agent(&folder, &serve, &url, "").until_logged("the user app has a size of its own");
}

#[test]
fn with_max_auto_the_pool_grows_by_itself_for_transactions_that_only_wait() {
    require!("initdb", "pgbouncer", "pgbench");
    let server = monitored("");
    let folder = limit(6);
    let serve = Serve::start(&folder, "");
    let pgbouncer = PgBouncer::start(&server, FLOOR);
    let agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    let load = Pgbench::new(&folder, &pgbouncer.url());
    agent.until(OPEN, 4.0);
    let token = folder.path().join(format!(".local/state/pgheadroom/admin-token-{}", serve.port));
    let bearer = format!("Authorization: Bearer {}", std::fs::read_to_string(token).unwrap().trim());
    let auto = r#"{"max": "auto", "bounds": {"max": 20}}"#;
    let (status, answer) = http::request(serve.port, &format!("PUT {ORDERS}"), &[&bearer], auto).unwrap();
    assert_eq!(status, 200, "{answer}");
    let has_helped = |change: &Value| change["reason"] == "more_helped";
    serve.until(ORDERS, |limit| limit["search"]["changes"].as_array().is_some_and(|all| all.iter().any(has_helped)));
    until_open(&agent, 12.0);
    load.stop_without_failures();
    assert!(most_seen(&server) <= 20);
}

#[test]
fn aliases_and_users_divide_one_share_which_outlasts_the_control_plane() {
    require!("initdb", "pgbouncer", "pgbench");
    let server = monitored("");
    let folder = limit(20);
    let mut serve = Serve::start(&folder, "");
    let pgbouncer = PgBouncer::with_aliases(&server, &["a", "b"], FLOOR);
    let agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    let first = Pgbench::new(&folder, &pgbouncer.url_for("app", "a"));
    until_open(&agent, 8.0);
    let others =
        [("postgres", "a"), ("app", "b")].map(|(user, alias)| Pgbench::new(&folder, &pgbouncer.url_for(user, alias)));
    until_sessions(&server, 4, "usename = 'postgres' AND application_name = 'pgbench'");

    serve.daemon.end(Signal::KILL);
    agent.until("pgheadroom_holder_connected", 0.0);
    pgbouncer.admin("RELOAD");
    wait_for("it notices", || agent.daemon.log().matches("the settings of its file").count() == 2);
    agent.until("pgheadroom_agent_cap", 16.0);
    others.into_iter().chain([first]).for_each(Pgbench::stop_without_failures);
    assert!(most_seen(&server) <= 20);
}

#[test]
fn a_dead_agents_share_counts_until_it_returns_says_goodbye_or_is_evicted() {
    require!("initdb", "pgbouncer", "pgbench");
    let server = monitored("");
    let folder = limit(14);
    let mut serve = Serve::start(&folder, "");
    let [mut a, b] = [(); 2].map(|()| PgBouncer::start(&server, FLOOR));
    let agent = |serve: &Serve, of: &PgBouncer, name: &str| {
        Worker::agent(&folder, serve, &of.admin_url(), &format!("--name {name}"))
    };
    let mut first = agent(&serve, &a, "a");
    let mut second = agent(&serve, &b, "b");
    let load = Pgbench::new(&folder, &a.url());
    until_open(&first, 10.0);
    first.daemon.end(Signal::KILL);
    let other_load = Pgbench::new(&folder, &b.url());
    // A restart of the control plane does not forget it either.
    serve.daemon.end(Signal::KILL);
    serve = Serve::with(&folder, serve.port, "", &[]);
    let is_long_silent = |limit: &Value| limit["holders"][0]["silent_s"].as_u64() > Some(13);
    assert_eq!(share(&serve.until(ORDERS, is_long_silent), "a"), Some(10));
    assert_eq!(second.metric("pgheadroom_agent_cap"), Some(2.0));

    first = agent(&serve, &a, "a");
    second.until(OPEN, 6.0);
    assert_eq!(first.daemon.end(Signal::TERM), Some(0));
    second.until(OPEN, 10.0);
    assert_eq!(share(&serve.get(ORDERS), "a"), Some(2));
    load.stop_without_failures();
    a.daemon.end(Signal::KILL);
    serve.command("limits evict orders a").file();
    second.until(OPEN, 12.0);
    other_load.stop_without_failures();
    assert!(most_seen(&server) <= 14);

    let mut b = b;
    b.daemon.end(Signal::KILL);
    second.until("pgheadroom_agent_up", 0.0);
    let ini = std::fs::read_to_string(b.folder.path().join("pgbouncer.ini")).unwrap();
    b = PgBouncer::of_file(&ini, b.port);
    let load = Pgbench::new(&folder, &b.url());
    second.until(OPEN, 12.0);
    load.stop_without_failures();
    b.daemon.end(Signal::KILL);
    assert_eq!(second.daemon.end(Signal::TERM), Some(0));
    serve.until(ORDERS, |limit| limit["holders"] == json!([]));
}

#[test]
fn a_cut_during_slow_logins_fails_nothing_and_a_floor_that_does_not_fit_is_undone() {
    require!("initdb", "pgbouncer", "pgbench");
    let server = monitored("pre_auth_delay = 1");
    let folder = limit(30);
    let serve = Serve::start(&folder, "");
    let pgbouncer = PgBouncer::start(&server, FLOOR);
    let agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    let load = Pgbench::new(&folder, &pgbouncer.url());
    until_open(&agent, 7.0);
    serve.command("limits set orders --max 6").file();
    agent.until("pgheadroom_agent_reconnects_total", 1.0);
    agent.until("pgheadroom_agent_in_use", 4.0);
    load.stop_without_failures();

    pgbouncer.admin("SET max_db_connections = 50");
    agent.until_logged("floors would add up to 50");
    agent.until("pgheadroom_agent_cap", 4.0);
}

/// Each query notes how many of these run on the server as it starts, and then outlasts the test.
fn long_queries(url: &str, count: usize) -> Load {
    let note = "BEGIN; INSERT INTO t SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'; COMMIT";
    Load::new().sessions(url, "long", count, &format!("{note}; {SLEEP}"))
}

const ASLEEP: &str = "wait_event = 'PgSleep'";

#[test]
fn the_backends_of_a_killed_pgbouncer_count_until_they_have_ended() {
    require!("initdb", "pgbouncer");
    let server = monitored("client_connection_check_interval = 2s");
    let folder = limit(16);
    let serve = Serve::start(&folder, "");
    let [mut a, mut b] = [(); 2].map(|()| PgBouncer::start(&server, FLOOR));
    let _agents = [&a, &b].map(|it| Worker::agent(&folder, &serve, &it.admin_url(), ""));
    let _first = long_queries(&a.url(), 20);
    until_sessions(&server, 12, ASLEEP);
    let _second = long_queries(&b.url(), 20);
    until_sessions(&server, 14, ASLEEP);
    let until_replaced = |by: usize| {
        until_sessions(&server, by, &format!("{ASLEEP} AND pid NOT IN (SELECT pid FROM earlier)"));
        server.sql("DROP TABLE earlier");
    };

    server.sql(&format!("CREATE TABLE earlier AS SELECT pid FROM pg_stat_activity WHERE {ASLEEP}"));
    a.daemon.end(Signal::KILL);
    until_replaced(10);
    assert!(most_seen(&server) <= 16, "{}", most_seen(&server));

    // One that is started again at once has the same agent, and the same share.
    server.sql(&format!("CREATE TABLE earlier AS SELECT pid FROM pg_stat_activity WHERE {ASLEEP}"));
    let ini = std::fs::read_to_string(b.folder.path().join("pgbouncer.ini")).unwrap();
    b.daemon.end(Signal::KILL);
    b = PgBouncer::of_file(&ini, b.port);
    let _third = long_queries(&b.url(), 20);
    until_replaced(12);
    assert!(most_seen(&server) <= 16, "{}", most_seen(&server));
}

#[test]
fn with_the_line_that_it_asks_for_the_queries_of_killed_clients_end() {
    require!("initdb", "pgbouncer");
    let server = monitored("client_connection_check_interval = 0");
    let folder = limit(6);
    let serve = Serve::start(&folder, "");
    let pgbouncer = PgBouncer::start(&server, FLOOR);
    // This connection is older than the line.
    output(command("psql").args([&pgbouncer.url(), "-c", "SELECT 1"]));
    let run =
        folder.run(&format!("agent --pgbouncer {} --control {} --limit orders", pgbouncer.admin_url(), serve.url()));
    run.is_refused("Run there: ");
    server.sql(run.stderr.rsplit("Run there: ").next().unwrap());

    let agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    agent.until("pgheadroom_agent_unchecked_aliases", 0.0);
    for _ in 0..3 {
        let clients = long_queries(&pgbouncer.url(), 4);
        until_sessions(&server, 4, ASLEEP);
        drop(clients);
        until_sessions(&server, 0, ASLEEP);
    }
}

#[test]
fn a_server_that_is_down_does_not_stop_the_start_and_is_asked_once_it_is_back() {
    require!("initdb", "pgbouncer");
    let mut server = monitored("client_connection_check_interval = 0");
    let folder = limit(6);
    let serve = Serve::start(&folder, "");
    server.stop();
    let pgbouncer = PgBouncer::start(&server, &format!("{FLOOR}\nserver_login_retry = 1"));
    let mut agent = Worker::agent(&folder, &serve, &pgbouncer.admin_url(), "");
    agent.until("pgheadroom_agent_cap", 4.0);
    assert_eq!(agent.metric("pgheadroom_agent_unchecked_aliases"), Some(1.0));
    server.resume();
    agent.until_logged("behind the alias app");
    // It is ending by itself, and takes this as no more than a request to stop.
    assert_eq!(agent.daemon.end(Signal::TERM), Some(2));
    assert!(pgbouncer.admin("SHOW CONFIG").contains("max_db_connections|2|"));
}

#[test]
fn of_two_agents_with_one_name_the_earlier_gives_up_its_share() {
    require!("initdb", "pgbouncer");
    let server = monitored("");
    let folder = limit(14);
    let serve = Serve::start(&folder, "");
    let [a, b] = [(); 2].map(|()| PgBouncer::start(&server, FLOOR));
    let mut first = Worker::agent(&folder, &serve, &a.admin_url(), "--name same");
    first.until("pgheadroom_agent_cap", 12.0);
    let _second = Worker::agent(&folder, &serve, &b.admin_url(), "--name same");
    first.until_logged("a later agent has the same --name");
    assert_eq!(first.daemon.end(Signal::TERM), Some(2));
    assert!(a.admin("SHOW CONFIG").contains("max_db_connections|2|"));
}

#[test]
fn a_dead_agent_is_evicted_once_its_pod_is_gone() {
    require!("initdb", "pgbouncer", Kubernetes::PROGRAMS[0], Kubernetes::PROGRAMS[1]);
    let server = monitored("");
    let folder = limit(12);
    let cluster = Kubernetes::start();
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "here", "namespace": "default" },
        "spec": { "containers": [{ "name": "pgbouncer", "image": "pgbouncer" }] }
    });
    wait_for("it takes pods", || cluster.try_apply(&pod.to_string()).is_ok());
    let serve = Serve::with(&folder, free_port(), "--kubernetes", &[("KUBECONFIG", &cluster.kubeconfig)]);
    let _pgbouncers = ["here", "gone"].map(|pod| {
        let pgbouncer = PgBouncer::start(&server, FLOOR);
        Worker::agent(&folder, &serve, &pgbouncer.admin_url(), &format!("--pod default/{pod}"));
        pgbouncer
    });
    let limit = serve.until(ORDERS, |limit| share(limit, "pod/default/gone").is_none());
    assert!(share(&limit, "pod/default/here").is_some(), "{limit}");
}

#[test]
fn a_refusal_ends_it_with_the_reason_and_an_observer_holds_nothing() {
    require!("initdb", "pgbouncer");
    let server = monitored("");
    let folder = limit(3);
    let serve = Serve::start(&folder, "");
    let run = |url: &str, limit: &str| {
        folder.run(&format!("agent --pgbouncer {url} --control {} --limit {limit}", serve.url()))
    };
    let fitting = PgBouncer::start(&server, FLOOR);
    let _agent = Worker::agent(&folder, &serve, &fitting.admin_url(), "");
    run(&PgBouncer::start(&server, FLOOR).admin_url(), "orders").is_refused("floor");
    run(&PgBouncer::start(&server, "").admin_url(), "orders").is_refused("max_db_connections = 2");
    let other = PgBouncer::start(&server, &format!("{FLOOR}\nstats_users = app"));

    serve.command("limits set other --max 9").file();
    run(&other.admin_url(), "other").is_refused("transactions");

    let observer = Worker::agent(&folder, &serve, &other.url_for("app", "pgbouncer"), "--observe");
    output(command("psql").args([&other.url(), "-c", "SELECT 1"]));
    wait_for("it counts", || observer.metric(OPEN) >= Some(1.0));
    assert_eq!(serve.get(ORDERS)["holders"].as_array().unwrap().len(), 1);
}
