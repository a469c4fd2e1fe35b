//! Pools and exporters, as their pages show them.

use std::time::Instant;

use pgheadroom_testkit::http::Stub;
use serde_json::json;

use crate::support::*;

/// postgres_exporter's page. Each of `sessions` is some labels and a count; its own query is added.
pub(crate) fn exporter(backends: u32, sessions: &[(&str, u32)]) -> String {
    let own = (r#"datname="postgres",state="active""#, 1);
    let lines = sessions.iter().chain([&own]).map(|(labels, count)| {
        let age = if *labels == own.0 { 0 } else { 5 };
        format!("pg_stat_activity_count{{{labels},server=\"db:5432\"}} {count}\npg_stat_activity_max_tx_duration{{{labels},server=\"db:5432\"}} {age}\n")
    });
    lines.collect::<String>()
        + &format!(
            "pg_up 1\npg_stat_database_numbackends{{datname=\"app\",server=\"db:5432\"}} {}\n\
             pg_settings_max_connections{{server=\"db:5432\"}} 400\npg_settings_superuser_reserved_connections{{server=\"db:5432\"}} 3\n",
            backends + 1
        )
}

pub(crate) fn running(sessions: u32) -> String {
    exporter(sessions, &[(r#"datname="app",state="active""#, sessions)])
}

fn saved(pages: &[&str], flags: &str) -> Checked {
    let folder = Folder::new(&[]);
    let file = |(at, page): (usize, &&str)| {
        folder.write(&format!("{at}.prom"), page.as_bytes());
        format!("--metrics {at}.prom ")
    };
    folder.doctor(&(pages.iter().enumerate().map(file).collect::<String>() + flags))
}

#[test]
fn every_pool_with_gauges_is_recognised() {
    let pages = [
        "hikaricp_connections_active{pool=\"p\",} 8.0\nhikaricp_connections_pending{pool=\"p\",} 3.0\nhikaricp_connections_max{pool=\"p\",} 8.0",
        "hikaricp_active_connections{pool=\"p\"} 8\nhikaricp_pending_threads{pool=\"p\"} 3\nhikaricp_max_connections{pool=\"p\"} 8",
        "db_client_connection_count{db_client_connection_state=\"used\"} 8\ndb_client_connection_count{db_client_connection_state=\"idle\"} 5\n\
         db_client_connection_pending_requests 3\ndb_client_connection_max 8",
        "{\"db.client.connection.count\",\"db.client.connection.state\"=\"used\"} 8\n{\"db.client.connection.npgsql.pending_requests\"} 3",
        "db_client_connections_usage{pool_name=\"Host=db;Password=hunter2\",state=\"used\"} 8\n\
         db_client_connections_pending_requests{pool_name=\"Host=db;Password=hunter2\"} 3",
        "psycopg_pool_pool_size 9\npsycopg_pool_pool_available 1\npsycopg_pool_requests_waiting 3\npsycopg_pool_pool_max 9",
        "activerecord_connection_pool_busy{config=\"primary\"} 8\nactiverecord_connection_pool_waiting{config=\"primary\"} 3",
        "ruby_active_record_connection_pool_busy{pid=\"1\"} 4\nruby_active_record_connection_pool_busy{pid=\"2\"} 4\n\
         ruby_active_record_connection_pool_waiting{pid=\"1\"} 1\nruby_active_record_connection_pool_waiting{pid=\"2\"} 2",
        "prisma_pool_connections_busy 8\nprisma_client_queries_wait 3",
        "r2dbc_pool_acquired_connections{name=\"p\"} 8\nr2dbc_pool_pending_connections{name=\"p\"} 3",
        "agroal_active_count{datasource=\"d\"} 8 1700000000\nagroal_awaiting_count{datasource=\"d\"} 3e0\nagroal_max_used_count{datasource=\"d\"} 99",
    ];
    for page in pages {
        let seen = saved(&[page, &running(2)], "--vcpus 8");
        assert_eq!((seen.is("too_few_pods", "").figure("in_use"), seen.figure("waiting")), (8.0, 3.0), "{page}");
        assert!(!seen.json.to_string().contains("hunter2"));
    }
}

#[test]
fn waiters_are_derived_from_counters_and_flat_ones_on_a_full_pool_are_a_stall() {
    let server = Stub::page(|| Some(running(2)));
    let seen = |page: fn(f64) -> String| {
        let start = Instant::now();
        let pod = Stub::page(move || Some(page(start.elapsed().as_secs_f64())));
        doctor(&format!("--metrics {} --metrics {} --vcpus 8", pod.url(), server.url()))
    };
    fn go(waited: f64) -> String {
        format!(
            "go_sql_in_use_connections 8\ngo_sql_max_open_connections 8\ngo_sql_wait_duration_seconds_total {waited}"
        )
    }
    let pages: [fn(f64) -> String; 3] = [
        |time| go(time * 3.0),
        |time| {
            format!("pgxpool_acquired_conns 8\npgxpool_max_conns 8\npgxpool_empty_acquire_wait_time_ns {}", time * 3e9)
        },
        |time| {
            let (held, waited, ecto) = (time * 8e3, time * 3e3, "shop_prom_ex_ecto_repo");
            format!(
                "{ecto}_init_pool_size 8\n{ecto}_query_execution_time_milliseconds_sum {held}\n{ecto}_query_queue_time_milliseconds_sum {waited}"
            )
        },
    ];
    for page in pages {
        assert_eq!(seen(page).is("too_few_pods", "").figure("waiting").round(), 3.0);
    }
    seen(|_| go(40.0)).is("cannot_tell", "leaked");
    saved(&[&go(40.0), &running(2)], "--vcpus 8").is("cannot_tell", "not a saved file");
}

#[test]
fn holds_are_read_without_buckets_and_size_a_pool() {
    let page = hikari("a", 0, 0, 20)
        + &hikari("b", 0, 0, 20)
        + "hikaricp_connections_usage_seconds_count{pool=\"a\",} 400.0\nhikaricp_connections_usage_seconds_sum{pool=\"a\",} 4.2E0\n";
    let seen = saved(&[&page], "");
    seen.is("healthy", "")
        .mentions("evidence", "ceiling of 40")
        .mentions("evidence", "mean hold 10.5 ms")
        .mentions("unseen", "server was not seen");
    let folder = Folder::new(&[("pod.prom", &page)]);
    assert_eq!(folder.run("size pool --metrics pod.prom").code, 3);
    let sized = folder.run("size pool --metrics pod.prom --rate 100 --format json").checked().json;
    assert_eq!((&sized["mean_busy"], &sized["pool"]), (&json!(1.05), &json!(8)));
}

#[test]
fn an_exporter_is_read_for_what_it_can_tell() {
    let with = |labels: &str| format!(r#"datname="app",usename="app",application_name="api",{labels}"#);
    let [locked, sending, parallel, idle] = [
        r#"state="active",backend_type="client backend",wait_event_type="Lock""#,
        r#"state="active",backend_type="walsender""#,
        r#"state="active",backend_type="parallel worker""#,
        r#"state="idle in transaction",backend_type="client backend""#,
    ]
    .map(with);
    let seen = saved(&[&exporter(37, &[(&locked, 30), (&sending, 5), (&parallel, 2)])], "--vcpus 4");
    assert_eq!((seen.is("lock_contention", "").figure("running"), seen.figure("slots_used")), (2.0, 31.0));
    saved(&[&exporter(30, &[(&idle, 30)]), &hikari("p", 30, 9, 30)], "--vcpus 16").is("idle_in_transaction", "\"api\"");
    saved(&[&exporter(31, &[])], "--vcpus 4").is("cannot_tell", "GRANT pg_monitor");
    saved(&["pg_up 0"], "--vcpus 4").is("cannot_tell", "log");
    saved(&[&running(4)], "--vcpus 4").is("healthy", "").mentions("unseen", "0.17");
    assert_eq!(saved(&[&running(4), &running(4)], "--vcpus 4").figure("running"), 4.0);
    saved(&[&running(4), &running(4).replace("db:", "other:")], "--vcpus 4").is("cannot_tell", "--server-label");
}

#[test]
fn a_poolers_exporter_stands_in_for_its_console() {
    let page = |prefix: &str, [active, waiting]: [&str; 2], database: &str| {
        format!(
            "{prefix}{active}{{database=\"{database}\",user=\"u\"}} 5\n{prefix}{waiting}{{database=\"{database}\",user=\"u\"}} 9\n"
        )
    };
    let community = page("pgbouncer_pools_", ["server_active_connections", "client_waiting_connections"], "app")
        + "pgbouncer_databases_pool_size{name=\"app\"} 5";
    saved(&[&community, &running(5)], "--vcpus 16").is("pooler_queue", "from 5 to 14");
    saved(&[&page("cnpg_pgbouncer_pools_", ["sv_active", "cl_waiting"], "app"), &running(5)], "--vcpus 16")
        .is("pooler_queue", "");
    saved(&[&page("cnpg_pgbouncer_pools_", ["sv_active", "cl_waiting"], "pgbouncer")], "")
        .is("cannot_tell", "")
        .mentions("summary", "no application pools");
}

#[test]
fn a_page_as_people_save_it_reads_the_same_and_a_wrong_one_is_refused() {
    let page = hikari(r#"a,\"b\"}"#, 8, 3, 8);
    let utf16: Vec<u8> = format!("\u{feff}{page}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pasted = format!("$ curl -i pod:8080/metrics\nHTTP/1.1 200 OK\nContent-Type: text/plain\n\n{page}# EOF\n$ ");
    let folder = Folder::new(&[]);
    for bytes in [page.replace('\n', " \r\n").as_bytes(), &utf16, pasted.as_bytes()] {
        folder.write("pod.prom", bytes);
        let pool = &folder.doctor("--metrics pod.prom").json["figures"]["pools"][0];
        assert_eq!((&pool["name"], &pool["waiting"]), (&json!("a,\"b\"}"), &json!(3.0)));
    }
    folder.write("cut.prom", &page.as_bytes()[..page.len() - 9]);
    folder.run("doctor --metrics cut.prom").is_refused("cut.prom: line 3");
    folder.write("login.html", b"<html>Sign in</html>");
    folder.run("doctor --metrics login.html").is_refused("not in Prometheus' text format");
    folder.run("doctor --metrics absent.prom").is_refused("absent.prom");
    folder.run("doctor").is_refused("--url");
    folder.run("doctor postgres://u:hunter2@db/app").is_refused("goes after --url");
    saved(&[&hikari("p", 1, 2, 1).replace(".0", "e300"), &running(1)], "--vcpus 4").is("too_few_pods", "");
    saved(&["jvm_threads_live 9"], "").is("cannot_tell", "Export");
    let endless = Stub::page(|| Some("# ".repeat(9 << 20)));
    doctor(&format!("--metrics {}", endless.url())).is("cannot_tell", "").mentions("summary", "16 MiB");
}
