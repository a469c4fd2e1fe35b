use crate::support::*;

fn api() -> String {
    deployment("api", 2, "DB_HOST=db | DB_POOL=10")
}

#[test]
fn the_last_setting_of_a_conf_and_its_includes_counts() {
    let folder = Folder::new(&[
        (
            "postgresql.conf",
            "max_connections = 50\n#max_connections = 70\nMAX_CONNECTIONS '120'  # raised\nreserved_connections=2\n",
        ),
        ("fleet.yaml", &api()),
    ]);
    assert_eq!(folder.check("").exits(0).server("postgresql")["usable"], 115);
    assert_eq!(folder.check("").server("postgresql")["peak"]["steady"], 20);

    folder.write("postgresql.conf", b"max_connections = 50\ninclude_dir = 'conf.d'\ninclude 'postgresql.conf'\n");
    folder.write("conf.d/10-size.conf", b"max_connections = 200\n");
    assert_eq!(folder.check("").server("postgresql")["usable"], 197);
    folder.write("postgresql.auto.conf", b"max_connections = '300'\n");
    assert_eq!(folder.check("").server("postgresql")["usable"], 297);
}

#[test]
fn a_conf_alone_gives_its_default_names_its_unread_includes_and_checks_nothing() {
    let report = Folder::new(&[("postgresql.conf", "#max_connections = 100\ninclude = '/etc/postgresql/site.conf'\n")])
        .check("");
    report.exits(3).says("unread_input", "/etc/postgresql/site.conf");
    assert_eq!(report.server("postgresql")["usable"], 97);
    assert_eq!(factor(report.server("postgresql"), "max_connections")["basis"], "assumed");
    assert!(report.codes().contains(&"nothing_to_check"));
}

#[test]
fn a_servers_container_gives_its_limit() {
    let cases = [
        ("postgres:17", "", "", Some(97)),
        ("postgres:17", "", "args: [-c, max_connections=200, -c, shared_buffers=1GB]", Some(197)),
        ("postgres:17", "", "args: [postgres, --max-connections=210]", Some(207)),
        ("postgres:17", "", "args: [-N, '220']", Some(217)),
        ("postgres:17", "POSTGRES_MAX_CONNECTIONS=500", "", Some(97)),
        ("postgres:17", "", "args: [-c, config_file=/etc/absent.conf]", None),
        ("bitnami/postgresql", "POSTGRESQL_MAX_CONNECTIONS=230", "", Some(227)),
        ("timescale/timescaledb", "", "", None),
    ];
    for (image, env, more, usable) in cases {
        let report = check(&(workload("StatefulSet", "db", "", &container(image, env, more)) + &api()), "");
        assert_eq!(report.server("db")["usable"].as_u64(), usable, "{image} {env} {more}");
        report.exits(if usable.is_some() { 0 } else { 3 });
    }
}

#[test]
fn hosts_and_ports_tell_servers_apart() {
    let on = |name, host: &str| deployment(name, 1, &format!("DATABASE_URL=postgres://{host}/{name}?pool=10"));
    let fleet = on("a", "PG.example.com")
        + &on("b", "pg.example.com:5432")
        + &on("c", "pg.example.com:5433")
        + &on("d", "x.postgres.database.azure.com");
    let report = check(&fleet, "--max-connections 100");
    assert_eq!(report.server("pg.example.com")["peak"]["steady"], 20);
    assert_eq!(report.server("pg.example.com:5433")["peak"]["steady"], 10);
    assert_eq!(report.server("x.postgres.database.azure.com")["usable"], 85);
}

#[test]
fn cloud_sql_proxies_lead_to_their_instances() {
    let pod = |name, instance: &str| {
        let proxy = container("acme/cloud-sql-proxy", "", &format!("args: ['shop:europe-west1:{instance}']"));
        workload(
            "Deployment",
            name,
            "",
            &format!("{}, {proxy}", container("acme/app", "DB_HOST=127.0.0.1 | DB_POOL=10", "")),
        )
    };
    let report = check(&(pod("a", "one") + &pod("b", "one") + &pod("c", "two")), "--max-connections 100");
    assert_eq!(report.exits(0).server("shop.europe-west1.one")["peak"]["steady"], 20);
}

#[test]
fn a_server_in_each_pod_gets_only_the_pools_of_that_pod() {
    let server = container("postgres:17", "PGPORT=5432", "");
    let pooler = container("edoburu/pgbouncer", "DB_HOST=localhost | LISTEN_PORT=6432", "");
    let cases = [
        ("localhost:5432", server.clone(), peak(60, 60, 60)),
        ("localhost:6432", format!("{server}, {pooler}"), peak(20, 20, 20)),
        // Through a Service, all may reach the same pod.
        ("api:5432", server.clone(), peak(240, 300, 480)),
    ];
    for (address, others, expected) in cases {
        let app = container("acme/app", &format!("DATABASE_URL=postgres://u@{address}/app | DB_POOL=60"), "");
        let report = check(&workload("Deployment", "api", "replicas: 4", &format!("{app}, {others}")), "");
        assert_eq!(report.json["servers"][0]["peak"], expected, "{address}");
    }
}

#[test]
fn an_unknown_number_of_pods_does_not_matter_where_each_has_its_own_server() {
    let server = container("postgres:17", "PGPORT=5432", "");
    let app = container("acme/app", "DATABASE_URL=postgres://u@localhost/app | DB_POOL=60", "");
    let report = check(&workload("DaemonSet", "api", "", &format!("{app}, {server}")), "");
    assert!(!report.exits(0).json["findings"].to_string().contains("unknown_replicas"));
}

#[test]
fn a_pod_with_its_own_server_keeps_its_replicas_and_counts_them_all_on_another_server() {
    let server = container("postgres:17", "PGPORT=5432", "");
    let app = container("acme/app", "DATABASE_URL=postgres://u@localhost/app | DB_POOL=60", "");
    let reporter = container("acme/reporter", "DATABASE_URL=postgres://u@reports.example.com/app | DB_POOL=10", "");
    let pods = workload("Deployment", "api", "replicas: 4", &format!("{app}, {reporter}, {server}"));
    let report = check(&pods, "--set reports.example.com.max_connections=103");

    assert_eq!(report.exits(0).server("api")["peak"], peak(60, 60, 60));
    assert_eq!(report.server("reports.example.com")["peak"], peak(40, 50, 80));
    let service = &report.json["services"][0];
    assert_eq!(service["pods"], peak(4, 5, 8));
    assert_eq!(service["max_replicas_that_fit"], 8);
    assert_eq!(service["pool_that_fits"], 97);
}

#[test]
fn a_server_that_is_known_only_by_a_host_of_rds_has_the_reserves_of_rds() {
    let host = "orders.c1x2.eu-west-1.rds.amazonaws.com";
    let report = check(&deployment("api", 2, &format!("DB_HOST={host} | DB_POOL=10")), "--max-connections 100");
    assert_eq!(report.exits(0).server(host)["usable"], 91);
    assert_eq!(report.server(host)["usable_at_most"], 95);

    let api = deployment("api", 2, &format!("DB_HOST={host} | DB_POOL=10"));
    let cases = [
        (String::new(), 91),
        (format!("hosts: [{host}]"), 91),
        (format!("url: 'postgres://monitor@{host}/app'"), 91),
        ("reserved: 3".to_owned(), 97),
    ];
    for (more, usable) in cases {
        let config = format!("servers: {{ db: {{ max_connections: 100, {more} }} }}");
        let report = Folder::new(&[("api.yaml", &api), ("pgheadroom.yaml", &config)]).check("");
        assert_eq!(report.server("db")["usable"], usable, "{more}");
    }
}
