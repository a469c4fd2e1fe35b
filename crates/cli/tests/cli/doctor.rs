//! Each cause, produced for real.

use pgheadroom_testkit::{
    NewerConsole, PASSWORD, PgBouncer, Postgres, PostgresOptions, Relay, free_port, require, wait_for,
};
use serde_json::json;

use crate::load::*;
use crate::support::*;

fn url(server: &Postgres) -> String {
    format!("--url {}", server.url_as("monitor"))
}

fn every_cause_in_the_server(set: Option<&str>) {
    let server =
        monitored_with(&PostgresOptions { set, settings: "max_connections = 20", ..PostgresOptions::default() });
    let app = server.url();
    let flags = format!("{} --vcpus 4", url(&server));
    let end = |load: Load| {
        drop(load);
        until_sessions(&server, 0, "usename = 'app'");
    };
    doctor(&url(&server)).is("healthy", "").mentions("unseen", "pools were not seen");

    let load = Load::new().sessions(&app, "api", 5, SLEEP);
    until_sessions(&server, 5, "wait_event = 'PgSleep'");
    assert_eq!(doctor(&flags).is("healthy", "").figure("headroom").round(), 3.0);
    doctor(&url(&server)).is("cannot_tell", "--vcpus");
    doctor(&format!("--url {} --vcpus 1", server.url_as("plain"))).is("cannot_tell", "GRANT pg_monitor TO plain;");
    // The cores are shared with the server's other databases.
    let load = load.sessions(&app.replace("/app", "/postgres").replace("//postgres", "//app"), "report", 2, SLEEP);
    until_sessions(&server, 7, "wait_event = 'PgSleep'");
    doctor(&flags).is("database_busy", "read replicas").mentions("evidence", r#"2 in \"postgres\""#);
    end(load);

    let load = Load::new().sessions(&app, "api", 7, &format!("INSERT INTO t VALUES (2); {SLEEP}"));
    until_sessions(&server, 7, "wait_event = 'PgSleep'");
    doctor(&flags).is("database_busy", "larger instance");
    end(load);

    let load = Load::new().sessions(&app, "migration", 1, "BEGIN; UPDATE t SET n = 3 /* 4111-1111 */");
    until_sessions(&server, 1, "state = 'idle in transaction'");
    let load = load.sessions(&app, "api", 9, "UPDATE t SET n = 4");
    until_sessions(&server, 9, "wait_event_type = 'Lock'");
    let pid = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'migration'");
    let locked = doctor(&flags);
    locked.is("lock_contention", &format!("pid {pid} (application \"migration\""));
    assert_eq!((locked.figure("running"), &locked.json["also"]), (0.0, &json!([])));
    assert!(!locked.json.to_string().contains("4111"));
    end(load);

    let load = Load::new().sessions(&app, "checkout", 6, "BEGIN; SELECT 1");
    until_sessions(&server, 6, "state = 'idle in transaction' AND state_change < now() - interval '1s'");
    doctor(&flags).is("idle_in_transaction", "application \"checkout\"");
    end(load);

    let load = Load::new().sessions(&app, "hog", 13, "").sessions(&app, "api", 3, "");
    doctor(&flags).is("slots_exhausted", "13 by application \"hog\"");
    until_sessions(&server, 0, "usename = 'monitor'");
    let _load = load.sessions(&app, "api", 1, "");
    doctor(&flags).is("slots_exhausted", "pg_use_reserved_connections").mentions("evidence", "53300");
}

#[test]
fn every_cause_in_the_systems_postgresql() {
    require!("initdb");
    every_cause_in_the_server(None);
}

#[test]
fn every_cause_in_postgresql_14() {
    require!("postgresql-14/initdb");
    every_cause_in_the_server(Some("postgresql-14"));
}

#[test]
fn every_cause_in_postgresql_18() {
    require!("postgresql-18/initdb");
    every_cause_in_the_server(Some("postgresql-18"));
}

#[test]
fn waiting_pools_need_pods_or_a_larger_pool_by_their_cpu() {
    require!("initdb");
    let server = monitored("");
    let load = Load::new();
    let pods = [load.pod(&server.url(), 4, 9), load.pod(&server.url(), 4, 9)];
    let metrics = format!("--metrics {} --metrics {}", pods[0].url(), pods[1].url());
    let flags = format!("{} --vcpus 8 {metrics}", url(&server));
    doctor(&flags).is("too_few_pods", "Add 4 pods, from 2 to 6.");
    doctor(&format!("{flags} --cpu-request 500m")).is("pool_too_small", "from 4 to 12");
    doctor(&metrics).is("cannot_tell", "--url");
    let budgeted =
        Folder::new(&[("pgheadroom.yaml", "services: { api: { pool: 4, replicas: 2, surge: 1, budget: 20 } }")]);
    budgeted.doctor(&flags).is("too_few_pods", "from 2 to 4. Demand asks for 6, but no more fit the connection budget");

    let sized = budgeted.run(&format!("size pool {metrics} --for 2s --format json")).checked().json;
    assert!((3.0..=4.2).contains(&sized["mean_busy"].as_f64().unwrap()), "{sized:#}");
}

#[test]
fn a_queue_in_pgbouncer_is_its_fault_only_while_the_server_has_headroom() {
    require!("initdb", "pgbouncer");
    let server = monitored("");
    let pgbouncer = PgBouncer::start(&server, "default_pool_size = 2");
    let flags = format!("{} --pgbouncer {}", url(&server), pgbouncer.admin_url());
    doctor(&flags).is("healthy", "").mentions("unseen", "no application pools");
    let _load = Load::new().sessions(&pgbouncer.url(), "api", 1, "").sessions(&pgbouncer.url(), "api", 6, SLEEP);
    wait_for("clients queue", || pgbouncer.admin("SHOW CLIENTS").matches("|waiting|").count() == 4);
    until_sessions(&server, 2, "wait_event = 'PgSleep'");
    doctor(&format!("{flags} --vcpus 8")).is("pooler_queue", "raise pool_size for \"app\" from 2 to 6");
    doctor(&format!("{flags} --vcpus 1")).is("database_busy", "");
    doctor(&format!("{} --vcpus 8 --pgbouncer {}", url(&server), pgbouncer.url())).is("cannot_tell", "stats_users");
}

#[test]
fn a_users_own_pool_size_and_the_limits_on_clients_are_read() {
    require!("initdb");
    let server = monitored("");
    let diagnose = |console: NewerConsole| {
        let (_console, console_url) = console.start();
        doctor(&format!("{} --vcpus 8 --pgbouncer {console_url}", url(&server)))
    };
    let queue = NewerConsole { user_pool_size: 2, waiting: 4, ..NewerConsole::default() };
    diagnose(queue).is("pooler_queue", "from 2 to 6");
    diagnose(NewerConsole { max_db_client_connections: 6, ..queue }).is("slots_exhausted", "max_db_client_connections");
    diagnose(NewerConsole { max_user_client_connections: 6, ..queue })
        .is("slots_exhausted", "max_user_client_connections");
}

#[test]
#[ignore = "it needs PgBouncer 1.24 or later on PATH, which no package registry has"]
fn they_are_read_from_a_real_pgbouncer_too() {
    require!("initdb", "pgbouncer");
    assert!(PgBouncer::is_at_least(24));
    let server = monitored("");
    let pgbouncer = PgBouncer::start(&server, "default_pool_size = 20\n[users]\napp = pool_size=2");
    let flags = format!("{} --vcpus 8 --pgbouncer {}", url(&server), pgbouncer.admin_url());
    let _load = Load::new().sessions(&pgbouncer.url(), "api", 1, "").sessions(&pgbouncer.url(), "api", 6, SLEEP);
    wait_for("clients queue", || pgbouncer.admin("SHOW CLIENTS").matches("|waiting|").count() == 4);
    doctor(&flags).is("pooler_queue", "from 2 to 6");
    for setting in ["max_db_client_connections", "max_user_client_connections"] {
        pgbouncer.admin(&format!("SET {setting} = 7"));
        doctor(&flags).is("slots_exhausted", setting);
        pgbouncer.admin(&format!("SET {setting} = 0"));
    }
}

#[test]
fn the_slots_that_rds_reserves_are_not_usable() {
    require!("initdb");
    let server =
        monitored("max_connections = 50\nrds.rds_superuser_reserved_connections = 2\nrds.rds_reserved_connections = 4");
    doctor(&url(&server)).mentions("evidence", "of 41 usable");
}

#[test]
fn parallel_workers_run_without_a_slot_and_walsenders_do_neither() {
    require!("initdb", "pg_recvlogical");
    let settings =
        "wal_level = logical\nparallel_setup_cost = 0\nparallel_tuple_cost = 0\nmin_parallel_table_scan_size = 0";
    let server = monitored(settings);
    server.sql(
        "CREATE TABLE big AS SELECT generate_series(1, 50000) AS n; GRANT SELECT ON big TO app; CREATE PUBLICATION p",
    );
    server.sql("SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    let mut receiver = pgheadroom_testkit::programs::command("pg_recvlogical");
    receiver.args([
        "-d",
        &server.url_as("postgres"),
        "-S",
        "s",
        "--start",
        "-f",
        "-",
        "-o",
        "proto_version=1",
        "-o",
        "publication_names=p",
    ]);
    let _receiver = pgheadroom_testkit::Daemon::start(&mut receiver, server.folder.path().join("receiver.log"));
    let _load = Load::new().sessions(
        &server.url(),
        "report",
        1,
        "SELECT count(*) FROM big WHERE pg_sleep(n * 0 + 0.05) IS NULL",
    );
    until_sessions(&server, 2, "backend_type = 'parallel worker' AND state = 'active'");
    until_sessions(&server, 1, "backend_type = 'walsender' AND state = 'active'");
    let seen = doctor(&format!("{} --vcpus 8", url(&server)));
    assert_eq!((seen.figure("running").round(), seen.figure("slots_used")), (3.0, 2.0));
}

#[test]
fn declared_sessions_stand_beside_observed_ones_and_names_stay_text() {
    require!("initdb");
    let server = monitored("max_connections = 30");
    server.sql(&format!("CREATE ROLE \"odd\u{1b}[2J\" LOGIN PASSWORD '{PASSWORD}'"));
    let env = "DATABASE_URL=postgres://app@db/app | DB_POOL_SIZE=4";
    let folder = Folder::new(&[("fleet.yaml", &(deployment("orders", 2, env) + &deployment("orders-api", 4, env)))]);
    let _load =
        (Load::new().sessions(&server.url(), "orders", 9, "").sessions(&server.url(), "orders-api-5d9f", 3, ""))
            .sessions(&server.url_as("odd%1B%5B2J"), "metabase", 2, "");
    let sessions = &folder.doctor(&format!(". {}", url(&server))).json["sessions"];
    let of = |at: usize| (sessions["services"][at]["planned"].clone(), sessions["services"][at]["actual"].clone());
    assert_eq!([of(0), of(1)], [(json!(8), json!(9)), (json!(16), json!(3))]);
    assert_eq!(
        (&sessions["unexplained"][0]["application"], &sessions["unexplained"][1]),
        (&json!("metabase"), &json!(null))
    );
    let text = folder.run(&format!("doctor . --for 200ms {}", url(&server))).stdout;
    assert!(text.contains("more than planned") && text.contains("odd\u{fffd}[2J"), "{text}");

    let checked = folder.check(&format!("--url {}", server.url_as("plain")));
    assert_eq!(checked.exits(1).json["servers"][0]["usable"], 27);
}

#[test]
fn a_source_that_fails_is_named_without_its_password() {
    require!("initdb");
    let server = monitored("");
    let closed = free_port();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().port();
    let seen = doctor(&format!(
        "{} --metrics http://u:{PASSWORD}@127.0.0.1:{silent}/m?token={PASSWORD} --prometheus http://u:{PASSWORD}@127.0.0.1:{closed} \
         --pgbouncer postgres://u:{PASSWORD}@127.0.0.1:{closed}/pgbouncer --cpu-query 1",
        url(&server)
    ));
    seen.is("cannot_tell", "").mentions("unseen", "/m could not be read: no answer within 3s");
    seen.mentions("unseen", "CPU failed").mentions("unseen", "PgBouncer at");
    assert!(seen.figure("usable") == 97.0 && !seen.json.to_string().contains(PASSWORD));

    let relay = Relay::to(server.port);
    let through = server.url_as("monitor").replace(&server.port.to_string(), &relay.port.to_string());
    std::thread::scope(|scope| {
        let doctor =
            scope.spawn(|| Folder::new(&[]).run(&format!("doctor --url {through} --for 3s --format json")).checked());
        until_sessions(&server, 1, "usename = 'monitor' AND state = 'idle' AND query <> ''");
        relay.silence();
        doctor.join().unwrap().is("cannot_tell", "").mentions("summary", "no answer");
    });

    let folder = Folder::new(&[("pgheadroom.yaml", "servers: { db: { url: '${MONITOR_URL}' } }")]);
    folder.run("doctor").is_refused("MONITOR_URL is not set");
    let run = finish(
        pgheadroom(folder.path()).args(["doctor", "--for=200ms"]).env("MONITOR_URL", server.url_as("monitor")),
        b"",
    );
    assert!(run.file().contains("healthy"));
}

#[test]
fn an_empty_url_is_refused_and_not_taken_for_the_local_server() {
    Folder::new(&[]).run("doctor --url=").is_refused("URL is empty");
}
