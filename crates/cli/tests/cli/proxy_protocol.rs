//! The proxy as a command, with `serve`, message by message. Its limit is 1. The workers crate tests its rules.

use pgheadroom_testkit::raw_client::*;
use pgheadroom_testkit::{PgBouncer, Postgres, PostgresOptions, Signal, free_port, http, require, wait_for};

use crate::admission::{ORDERS, limited};
use crate::load::*;
use crate::proxy::{ONE_HELD, serve_with};
use crate::serving::Serve;
use crate::support::*;
use crate::workers::Worker;

const INSERT: &str = "INSERT INTO t VALUES (2)";
const WAITING: &str = "db_client_connection_pending_requests";

/// It asks for no password.
pub(crate) fn open_pgbouncer(server: &Postgres, mode: &str) -> PgBouncer {
    let port = free_port();
    let ini = format!(
        "[databases]\napp = host=127.0.0.1 port={} user=app\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = userlist.txt\n\
         admin_users = app\npool_mode = {mode}",
        server.port
    );
    PgBouncer::of_file(&ini, port)
}

struct Fixture {
    proxy: Worker,
    serve: Serve,
    server: Postgres,
    folder: Folder,
}

impl Fixture {
    /// Its server does not notice by itself that a client has left.
    fn new(flags: &str) -> Self {
        let hba = Some("host all all 127.0.0.1/32 trust");
        let settings = "client_connection_check_interval = 0";
        let server = monitored_with(&PostgresOptions { hba, settings, ..Default::default() });
        let folder = limited("max: 1");
        let serve = serve_with(&folder, ONE_HELD);
        let proxy = Worker::proxy(&folder, &serve, server.port, &format!("--allow-trust {flags}"));
        Self { proxy, serve, server, folder }
    }

    fn client(&self) -> RawClient {
        RawClient::new(self.proxy.port)
    }

    #[track_caller]
    fn until_in_use(&self, count: u64) {
        self.serve.until(ORDERS, |limit| limit["in_use"] == count);
    }

    fn rows(&self) -> String {
        self.server.sql("SELECT count(*) FROM t")
    }
}

#[test]
fn its_flags_say_who_is_exempt_how_long_to_wait_and_how_many_may_connect() {
    require!("initdb");
    let mut fixture =
        Fixture::new("--max-wait 100ms --exempt-role plain --exempt-application flyway --max-clients 4 --drain 100ms");
    let port = fixture.proxy.port;
    let mut holder = fixture.client();
    wait_for("a permit", || holder.ask("ROLLBACK; BEGIN").ends_with("ZT"));
    let mut client = fixture.client();
    assert_eq!(client.ask(INSERT), "E53000 ZI");
    assert!(client.error.contains("100.0ms (--max-wait)"), "{}", client.error);
    fixture.proxy.until_logged("refused a transaction");
    assert!(!fixture.proxy.daemon.log().contains("INSERT"));
    let _exempt = ["user\0plain\0database\0app\0", "application_name\0flyway\0"].map(|parameters| {
        let mut client = RawClient::start_up(port, 0, parameters);
        assert_eq!([client.receive(), client.ask("TABLE pg_am LIMIT 1")], ["R K ZI", "T D C ZI"]);
        client
    });
    assert_eq!(RawClient::start_up(port, 0, "").receive(), "E53300 .");
    assert_eq!(fixture.proxy.daemon.end(Signal::TERM), Some(0));
    assert_eq!(holder.receive(), "E57P01 .");
    assert!(holder.error.contains("--drain"), "{}", holder.error);
}

#[test]
fn the_write_of_a_client_that_leaves_is_committed_before_its_permit_moves_on() {
    require!("initdb", "pgbouncer");
    let fixture = Fixture::new("");
    fixture.server.sql("ALTER ROLE app SET client_connection_check_interval = 10");
    let pgbouncer = open_pgbouncer(&fixture.server, "transaction");
    let pooled = Worker::proxy(&fixture.folder, &fixture.serve, pgbouncer.port, "--allow-trust");
    let mut owner = RawClient::new(fixture.server.port);
    for port in [fixture.proxy.port, pooled.port] {
        owner.ask("BEGIN; LOCK t");
        RawClient::new(port).send(&[&query(INSERT), &message(b'X', b"")]);
        until_sessions(&fixture.server, 1, "wait_event_type = 'Lock'");
        let mut next = fixture.client();
        next.send(&[&query("DELETE FROM t WHERE n = 2 RETURNING n")]);
        fixture.proxy.until(WAITING, 1.0);
        assert_eq!(fixture.server.sessions("wait_event_type = 'Lock'"), 1);
        assert_eq!([owner.ask("COMMIT"), next.receive()], ["C ZI", "T D C ZI"]);
    }

    let observer = Worker::proxy(&fixture.folder, &fixture.serve, fixture.server.port, "--allow-trust --observe");
    RawClient::new(observer.port).send(&[&query("INSERT INTO t SELECT 2 FROM pg_sleep(0.1)")]);
    wait_for("the row", || fixture.rows() == "2");
}

#[test]
fn work_that_a_client_has_left_keeps_its_place_and_only_so_much_of_it_stays_in_line() {
    require!("initdb");
    let fixture = Fixture::new("--max-wait 3s");
    let mut holder = fixture.client();
    wait_for("a permit", || holder.ask("ROLLBACK; BEGIN; TABLE t").ends_with("ZT"));
    let clients = (10..22).map(|n| {
        let mut client = fixture.client();
        client.send(&[&query(&format!("INSERT INTO t VALUES ({n})"))]);
        client
    });
    let clients: Vec<RawClient> = clients.collect();
    fixture.proxy.until(WAITING, 12.0);
    // They have waited by the time that this has had its answer.
    holder.ask("SELECT pg_sleep(0.15)");
    drop(clients);
    fixture.proxy.until("pgheadroom_proxy_abandoned_total", 4.0);

    // Their wait ends before that of this one, which is refused.
    assert_eq!(fixture.client().ask(INSERT), "E53000 ZI");
    let mut later = fixture.client();
    later.send(&[&query("DELETE FROM t WHERE n >= 10 RETURNING n")]);
    fixture.proxy.until(WAITING, 9.0);
    holder.ask("COMMIT");
    assert_eq!(later.receive(), "T D D D D D D D D C ZI");
}

#[test]
fn a_client_in_line_with_the_poolers_last_backend_does_not_stall_the_holder_of_the_permit() {
    require!("initdb", "pgbouncer");
    let fixture = Fixture::new("");
    let pgbouncer = open_pgbouncer(&fixture.server, "transaction\ndefault_pool_size = 1");
    let pooled =
        Worker::proxy(&fixture.folder, &fixture.serve, pgbouncer.port, "--allow-trust --connection-check=false");
    let [mut prepared, mut holder] = [(); 2].map(|()| RawClient::new(pooled.port));
    assert_eq!(prepared.send(&[&parse(INSERT), FLUSH]).receive_until('1'), "1");
    holder.send(&[&query("TABLE t")]);
    pooled.until("pgheadroom_proxy_transactions_total", 2.0);
    assert_eq!(prepared.send(&[&message(b'B', &[0; 8]), &message(b'E', &[0; 5]), SYNC]).receive(), "2 C ZI");
    assert_eq!(holder.receive(), "T D D C ZI");
}

#[test]
fn it_ends_idle_transactions_if_asked_and_drains_on_sigterm() {
    require!("initdb");
    let mut fixture = Fixture::new("--idle-in-transaction 300ms");
    let mut resting = fixture.client();
    let mut working = fixture.client();
    assert_eq!(fixture.client().send(&[&query(&format!("BEGIN; {INSERT}"))]).receive_until('.'), "C C ZT E25P03 .");
    fixture.until_in_use(0);

    let mut owner = RawClient::new(fixture.server.port);
    owner.ask("BEGIN; LOCK t");
    working.send(&[&query(INSERT)]);
    until_sessions(&fixture.server, 1, "wait_event_type = 'Lock'");
    fixture.proxy.daemon.signal(Signal::TERM);
    assert_eq!([resting.receive(), RawClient::start_up(fixture.proxy.port, 0, "").receive()], ["E57P01 .", "E57P03 ."]);
    assert_eq!(http::get(fixture.proxy.metrics, "/readyz").unwrap().0, 503);
    drop(owner);
    assert_eq!([working.receive_until('.'), fixture.rows()], ["C ZI E57P01 .", "2"]);
    assert_eq!(fixture.proxy.daemon.end(Signal::TERM), Some(0));
    fixture.serve.until(ORDERS, |limit| limit["holders"] == serde_json::json!([]));
}

#[test]
fn it_can_observe_and_doctor_understands_its_metrics() {
    require!("initdb");
    let fixture = Fixture::new("--max-wait 60s");
    let observer = Worker::proxy(&fixture.folder, &fixture.serve, fixture.server.port, "--allow-trust --observe");
    let mut observed = [(); 3].map(|()| RawClient::new(observer.port));
    observed.iter_mut().for_each(|client| assert_eq!(client.ask("BEGIN"), "C ZT"));
    assert_eq!(observer.metric("pgheadroom_proxy_most_in_use"), Some(3.0));
    drop(observed);

    let mut clients = [(); 3].map(|()| RawClient::start_up(fixture.proxy.port, 0, "application_name\0export\0"));
    clients.iter_mut().for_each(|client| _ = client.send(&[&query(SLEEP)]));
    until_sessions(&fixture.server, 1, "wait_event = 'PgSleep'");
    fixture.proxy.until(WAITING, 2.0);
    let url = fixture.server.url_as("monitor");
    let port = fixture.proxy.metrics;
    doctor(&format!("--url {url} --vcpus 8 --metrics http://127.0.0.1:{port}/metrics"))
        .is("limit_reached", "from 1 to 3");
    fixture.server.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    fixture.serve.until("/v1/history?label=export", |history| history["outcomes"]["admitted"].as_u64() >= Some(1));

    let proxy = format!("proxy --listen 127.0.0.1:0 --upstream 127.0.0.1:1 --control {} --limit", fixture.serve.url());
    fixture.folder.run(&format!("{proxy} missing")).is_refused("missing");
    fixture.serve.command("limits set pooled --max 4 --unit connections").file();
    fixture.folder.run(&format!("{proxy} pooled")).is_refused("connections");
}
