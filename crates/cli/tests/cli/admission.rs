//! Limits, permits and their history, on both stores.

use std::time::Duration;

use pgheadroom_client::{Client, ErrorKind, Outage};
use pgheadroom_pool::{Pool, Target};
use pgheadroom_testkit::http::{self, Stub};
use pgheadroom_testkit::{Authority, Daemon, Postgres, Relay, Signal, eventually, free_port, require, wait_for};
use serde_json::{Value, json};

use crate::load::*;
use crate::serving::Serve;
use crate::support::*;

pub(crate) const ORDERS: &str = "/v1/limits/orders";
pub(crate) const LONG: Duration = Duration::from_secs(80);

pub(crate) fn limited(settings: &str) -> Folder {
    Folder::new(&[("pgheadroom.yaml", &format!("limits: {{ orders: {{ {settings} }} }}"))])
}

impl Serve {
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn call(&self, line: &str, headers: &[&str], body: &str) -> (u16, Value) {
        let (status, text) = http::request(self.port, line, headers, body).unwrap();
        (status, serde_json::from_str(&text).unwrap_or_default())
    }

    pub(crate) fn take(&self, body: &str) -> (u16, Value) {
        self.call("POST /v1/limits/orders/permits", &[], body)
    }

    pub(crate) fn release(&self, permit: &Value) -> u16 {
        self.call(&format!("DELETE /v1/permits/{}", permit["id"].as_str().unwrap()), &[], "").0
    }

    pub(crate) fn command(&self, arguments: &str) -> Run {
        run_in(&self.home, &format!("{arguments} --control {}", self.url()), b"")
    }
}

/// With two replicas, each call goes to the other.
fn permits_over_http(a: &Serve, b: &Serve) {
    let keyed = |serve: &Serve| {
        serve.call("POST /v1/limits/orders/permits", &["Idempotency-Key: 7f3a"], r#"{"ttl": "1h", "label": "export"}"#)
    };
    let first = keyed(a);
    let again = keyed(b);
    let second = a.take(r#"{"wait": "0s"}"#);
    assert_eq!((first.0, second.0, &first.1["id"]), (201, 201, &again.1["id"]));
    assert!((50.0..=60.0).contains(&first.1["expires_in"].as_f64().unwrap()));
    let refused = b.take(r#"{"wait": "100ms"}"#);
    assert!(refused.0 == 429 && refused.1["error"].as_str().unwrap().contains("max 2, 2 in use"), "{refused:?}");

    // The line is served in order, and is only so long.
    let waiting = |count: u64| drop(a.until(ORDERS, |limit| limit["waiting"] == count));
    std::thread::scope(|scope| {
        let wait = |serve: &Serve| serve.take(r#"{"wait": "80s", "ttl": "1s"}"#);
        let older = scope.spawn(move || wait(b));
        waiting(1);
        let newer = scope.spawn(move || wait(a));
        waiting(2);
        assert!(b.take("").1["error"].as_str().unwrap().contains("max_waiting"));
        assert_eq!([a.release(&second.1), b.release(&second.1)], [204, 204]);
        let expiring = older.join().unwrap().1;
        // That one is never released.
        assert_eq!(newer.join().unwrap().0, 201);
        assert_eq!(a.call(&format!("POST /v1/permits/{}/renew", expiring["id"].as_str().unwrap()), &[], "").0, 410);
    });
    let renewed = b.call(&format!("POST /v1/permits/{}/renew", first.1["id"].as_str().unwrap()), &[], r#"{"ttl": 60}"#);
    assert_eq!((renewed.0, b.release(&first.1), b.release(&json!({ "id": "none" }))), (200, 204, 204));
    assert_eq!(
        [
            a.take(r#"{"wait": "soon"}"#).0,
            a.take(r#"{"wiat": 1}"#).0,
            a.call("POST /v1/limits/other/permits", &[], "").0
        ],
        [400, 400, 404]
    );

    let outcomes = json!({ "admitted": 2, "expired": 2, "line_full": 1, "timed_out": 1 });
    let history = a.until("/v1/history", |history| history["outcomes"] == outcomes);
    assert!(
        history["hold_s"]["max"].as_f64() > Some(1.0)
            && history["hold_s"]["p50"].as_f64() <= history["hold_s"]["p95"].as_f64()
    );
    let export = a.command("history --label export --limit orders").file();
    assert!(export.contains("1 in the last 1h, 1 admitted") && export.contains("The store keeps the last"), "{export}");
}

#[test]
fn permits_over_http_in_memory() {
    let folder = limited("max: 2, max_waiting: 2");
    let serve = Serve::start(&folder, "--state state");
    permits_over_http(&serve, &serve);
    for (path, item) in serve.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            let (status, answer) =
                serve.call(&format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], "")), &[], "");
            assert!(status != 405 && answer["error"] != "there is no such route", "{method} {path}");
        }
    }
    folder.run("serve --listen 127.0.0.1:0 --state state").is_refused("another `serve` uses state");
}

#[test]
fn permits_over_http_across_replicas_that_start_together() {
    require!("initdb");
    let store = Postgres::start("");
    let folder = limited("max: 2, max_waiting: 2");
    let flags = format!("--store {}", store.url());
    let [a, b, c] = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| Serve::start(&folder, &flags))).map(|it| it.join().unwrap())
    });
    permits_over_http(&a, &b);

    // A hand-over and a new limit arrive though no notification does.
    let held = [a.take("").1, a.take("").1];
    store.sql("ALTER ROLE app CONNECTION LIMIT 0; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'");
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| b.take(r#"{"wait": "20s"}"#));
        a.until(ORDERS, |limit| limit["waiting"] == 1);
        a.release(&held[0]);
        assert!(waiter.join().unwrap().1["expires_in"].as_f64() > Some(20.0));
    });
    assert!(a.command("limits set other --max 3").file().contains("has been created"));
    assert_eq!(c.get("/v1/limits/other")["max"], 3);
    store.sql("ALTER ROLE app CONNECTION LIMIT -1; INSERT INTO pgheadroom.migrations VALUES (999)");
    folder.run(&format!("serve --listen 127.0.0.1:0 {flags}")).is_refused("from a later pgheadroom");
}

#[test]
fn a_retry_outlives_the_request_that_it_replaces_and_a_stop_empties_the_line() {
    let folder = limited("max: 1");
    let mut serve = Serve::start(&folder, "");
    let port = serve.port;
    let _held = serve.take("");
    let keyed = move |wait: &str| {
        let body = json!({ "wait": wait }).to_string();
        std::thread::spawn(move || {
            http::request(port, "POST /v1/limits/orders/permits", &["Idempotency-Key: 1"], &body).unwrap().0
        })
    };
    let first = keyed("3s");
    serve.until(ORDERS, |limit| limit["waiting"] == 1);
    let retry = keyed("80s");
    assert_eq!((first.join().unwrap(), &serve.get(ORDERS)["waiting"]), (429, &json!(1)));
    assert_eq!((serve.daemon.end(Signal::TERM), retry.join().unwrap()), (Some(0), 503));
}

#[test]
fn a_permit_that_is_answered_late_is_counted_from_then() {
    require!("initdb");
    let store = Postgres::start("");
    let folder = limited("max: 1");
    let [a, b] = [(); 2].map(|()| Serve::start(&folder, &format!("--store {}", store.url())));
    let held = a.take("").1;
    let renewals = || store.sql("SELECT account::json->>'renewals' FROM pgheadroom.accounts");
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| b.take(r#"{"wait": "80s"}"#));
        a.until(ORDERS, |limit| limit["waiting"] == 1);
        a.release(&held);
        assert_eq!(waiter.join().unwrap().0, 201);
    });
    // It joined the line, was granted, and had its time started again by the replica that answered.
    assert_eq!(renewals(), "3");
}

#[test]
fn a_store_that_has_gone_back_grants_nothing_and_gets_its_limits_again() {
    require!("initdb");
    for loss in ["UPDATE pgheadroom.limits SET version = 1", "DELETE FROM pgheadroom.limits"] {
        let store = Postgres::start("");
        let folder = limited("max: 1");
        let serve = Serve::start(&folder, &format!("--store {}", store.url()));
        assert_eq!(serve.take("").0, 201);
        store.sql(&format!("{loss}; DELETE FROM pgheadroom.accounts"));
        serve.until("/v1/limits", |all| all["limits"][0]["learning"] == true);
        assert_eq!(serve.take(r#"{"wait": 0}"#).0, 429);
    }
}

#[test]
fn a_restart_keeps_a_change_and_whatever_may_still_be_held() {
    require!("initdb");
    let store = Postgres::start("");
    for flags in [String::new(), format!("--store {}", store.url())] {
        let folder = limited("max: 1");
        let mut serve = Serve::start(&folder, &flags);
        assert!(serve.command("limits set orders --max 2").file().contains("orders    2"));
        serve.command("limits set orders --max 9999999").is_refused("at most 1000000");
        let held = serve.take("").1;
        serve.daemon.end(Signal::KILL);
        let serve = Serve::with(&folder, serve.port, &flags, &[]);
        serve.until_logged("values are not in force: the limit was changed later");
        assert_eq!(
            [serve.take("").0, serve.take(r#"{"wait": 0}"#).0, serve.release(&held), serve.take(r#"{"wait": 0}"#).0],
            [201, 429, 204, 201]
        );
    }
    let folder = limited("max: 1");
    folder.write("state", b"{\"format\": 1, \"limi");
    folder.run("serve --listen 127.0.0.1:0 --state state").is_refused("is damaged");
}

#[test]
fn a_file_that_goes_from_a_number_to_auto_is_in_force_without_a_warning() {
    let folder = limited("max: 5");
    Serve::start(&folder, "--state state").daemon.end(Signal::TERM);
    folder.write("pgheadroom.yaml", b"limits: { orders: { max: auto } }");
    let serve = Serve::start(&folder, "--state state");
    serve.until("/v1/limits/orders", |limit| limit["auto"] == true && limit["max"] == 5);
    assert!(!serve.daemon.log().contains("not in force"), "{}", serve.daemon.log());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_loses_no_permit_to_a_dropped_future_and_its_history_is_stored_once() {
    require!("initdb");
    let store = monitored("");
    let folder = limited("max: 2");
    folder.write(
        "pgheadroom.yaml",
        format!("limits: {{ orders: {{ max: 2 }} }}\nservers: {{ db: {{ url: '{}' }} }}", store.url_as("monitor"))
            .as_bytes(),
    );
    let serve = Serve::start(&folder, &format!("--store {}", store.url()));
    serve.until_logged("the store is on a server that it protects");
    let client = Client::builder([serve.url()]).name("api\0-1").max_wait(LONG).build().unwrap();
    let orders = client.limit("orders").labelled("checkout");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let _ = tokio::time::timeout(Duration::from_micros(random.u64(..3000)), orders.acquire()).await;
    }
    let both = (orders.acquire().await.unwrap(), orders.acquire().await.unwrap());
    let late = orders.acquire_within(Duration::from_millis(50)).await.unwrap_err();
    assert!(
        late.kind() == ErrorKind::Timeout && late.to_string().contains("max 2; this holder has 2 in use"),
        "{late}"
    );
    assert_eq!(client.limit("other").acquire().await.unwrap_err().kind(), ErrorKind::Refused);
    drop(both);
    client.close().await;
    assert_eq!(orders.acquire().await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(
        (&serve.get(ORDERS)["holders"], &serve.get("/v1/history?label=checkout")["count"]),
        (&json!([]), &json!(303))
    );

    store.sql("INSERT INTO pgheadroom.history SELECT now() - interval '2 days', 0, 0, '', '', '', '' FROM generate_series(1, 25000)");
    let _restarted = Serve::start(&folder, &format!("--store {}", store.url()));
    wait_for("old history is deleted", || store.sql("SELECT count(*) FROM pgheadroom.history") == "303");
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_partition_a_permit_is_told_before_it_is_given_to_another_unless_the_share_is_kept() {
    let folder = limited("max: 2");
    let serve = Serve::start(&folder, "");
    let relay = Relay::to(serve.port);
    let through = |outage| {
        Client::builder([format!("http://127.0.0.1:{}", relay.port)]).outage(outage).build().unwrap().limit("orders")
    };
    let waits = through(Outage::Wait);
    let keeps = through(Outage::KeepShare);
    let told = waits.acquire_within(LONG).await.unwrap();
    let kept = keeps.acquire_within(LONG).await.unwrap();
    relay.silence();
    drop(relay);
    drop(kept);
    let kept = keeps.acquire_within(LONG).await.unwrap();
    assert_eq!(keeps.acquire_within(Duration::from_millis(50)).await.unwrap_err().kind(), ErrorKind::Unreachable);
    let other = Client::builder([serve.url()]).max_wait(LONG).build().unwrap().limit("orders");
    let _both = (other.acquire().await.unwrap(), other.acquire().await.unwrap());
    assert!(!told.is_valid() && kept.is_valid());
    told.expired().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_needs_its_token_and_can_change_nothing() {
    let folder = limited("max: 1");
    let authority = Authority::new("ours");
    let port = free_port();
    let (certificate, key) = authority.issue("serve", &["127.0.0.1"]);
    for (name, content) in [("tls.crt", certificate), ("tls.key", key), ("ca.crt", authority.pem())] {
        folder.write(name, content.as_bytes());
    }
    let _serve = Serve::with(
        &folder,
        port,
        "--tls-cert tls.crt --tls-key tls.key",
        &[("PGHEADROOM_HOLDER_TOKEN", "hold"), ("PGHEADROOM_ADMIN_TOKEN", "rule")],
    );
    let url = format!("https://127.0.0.1:{port}");
    let acquire = async |token: &str| {
        Client::builder([&url])
            .authority(authority.pem())
            .token(token)
            .max_wait(LONG)
            .build()
            .unwrap()
            .limit("orders")
            .acquire()
            .await
    };
    assert_eq!(acquire("wrong").await.unwrap_err().kind(), ErrorKind::Refused);
    // Also for a caller that comes between two attempts to connect, and does not wait for the next.
    let wrong = Client::builder([&url]).authority(authority.pem()).token("wrong").max_wait(LONG).build().unwrap();
    wrong.limit("first").acquire().await.unwrap_err();
    assert_eq!(wrong.limit("orders").acquire_within(Duration::ZERO).await.unwrap_err().kind(), ErrorKind::Refused);
    let _permit = acquire("hold").await.unwrap();
    let run = |token: &str, arguments: &str| {
        finish(
            pgheadroom(folder.path())
                .args(arguments.split(' '))
                .args(["--control", &url, "--control-ca", "ca.crt"])
                .env("PGHEADROOM_TOKEN", token),
            b"",
        )
    };
    run("hold", "limits set orders --max 9").is_refused("admin token");
    run("hold", "limits evict orders anyone").is_refused("admin token");
    assert_eq!(run("rule", "limits set orders --max unlimited --format json").checked().json["max"], json!(null));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_keeps_its_permit_until_its_query_ends_and_a_full_limit_closes_the_gate() {
    require!("initdb");
    let server = monitored("");
    let pods = crate::scaler::Pods::new(hikari("p", 12, 5, 12));
    let folder = Folder::new(&[("pgheadroom.yaml", &(pods.config(&server, "") + "limits: { orders: { max: 1 } }"))]);
    let serve = Serve::start(&folder, "--interval 200ms");
    let limit = Client::builder([serve.url()]).build().unwrap().limit("orders");
    let builder = Pool::builder(Target::parse_with(&server.url(), |_| None).unwrap()).size(4).acquire_timeout(LONG);
    let pool = builder.limit(limit).connect().await.unwrap();
    let run = |sql: &'static str, pool: Pool| {
        tokio::spawn(async move { pool.get().await.unwrap().query_one(sql, &[]).await.unwrap().get::<_, i64>(0) })
    };
    let slow = run(SLEEP, pool.clone());
    eventually(async || server.sessions("wait_event = 'PgSleep'") == 1).await;
    let next = run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", pool.clone());

    serve.until("/v1/services/api", |it| {
        it["cause"] == "limit_reached" && it["gate"] == "closed" && it["replicas"] == 10
    });
    let page = Stub::page(move || Some(pool.metrics()));
    for source in [page.url(), serve.url() + "/metrics"] {
        doctor(&format!("--url {} --vcpus 4 --metrics {source}", server.url_as("monitor")))
            .is("limit_reached", "from 1 to 2");
    }
    slow.abort();
    assert_eq!(next.await.unwrap(), 0);
}

#[test]
fn the_benchmarks_counter_passes_a_sound_ledger_and_catches_one_that_overgrants() {
    require!("initdb");
    let store = Postgres::start("");
    let folder = Folder::new(&[]);
    let scenarios = "--scenario hot --scenario serial --scenario quotas --scenario contended --scenario history";
    let sound = folder
        .run(&format!("bench capacity --store {} {scenarios} --duration 400ms --format json", store.url()))
        .checked();
    assert_eq!(sound.exits(0).all("scenarios", "name"), ["hot", "serial", "quotas", "contended", "history"]);
    assert_eq!(store.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'pgheadroom%'"), "0");
    let broken = folder.run("bench capacity --scenario contended --duration 1s --overgrant 1 --format json").checked();
    assert!(broken.exits(1).json["scenarios"][0]["violations"].as_u64() > Some(0));
}

#[test]
fn the_benchmark_drops_its_schema_when_it_is_stopped() {
    require!("initdb");
    let store = Postgres::start("");
    let folder = Folder::new(&[]);
    let schemas = || store.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'pgheadroom%'");
    let mut command = pgheadroom(folder.path());
    command.args(["bench", "capacity", "--store", &store.url(), "--scenario", "serial", "--duration", "60s"]);
    let mut bench = Daemon::start(&mut command, folder.path().join("bench.log"));
    bench.wait_until(|| schemas() == "1");
    assert_eq!((bench.end(Signal::TERM), schemas().as_str()), (Some(3), "0"));
}

#[test]
fn the_plan_for_a_control_plane_follows_its_load() {
    let plan = |flags: &str| Folder::new(&[]).run(&format!("size control-plane {flags} --format json")).checked().json;
    let small = plan("--rate 10 --holders 100 --max 32 --hold 1ms --replicas 2");
    assert_eq!((&small["mode"], &small["store_connections"]), (&json!("leases"), &json!(12)));
    // Twenty reports and 31 renewals, which rarely share a commit.
    assert_eq!(small["store_transactions_per_s"].as_f64().unwrap().round(), 51.0);
    let busy = plan("--rate 50000 --holders 10 --max 256");
    assert_eq!(
        (&busy["mode"], busy["leases"]["store_transactions_per_s"].as_f64().unwrap().round()),
        (&json!("quotas"), 667.0)
    );
}
