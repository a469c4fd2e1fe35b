//! The dashboard and the demo, in a real browser.

use std::time::Duration;

use pgheadroom_client::Client;
use pgheadroom_testkit::programs::{command, find, output};
use pgheadroom_testkit::{Daemon, Signal, free_port, http, require};

use crate::admission::limited;
use crate::load::*;
use crate::proxy::url;
use crate::scaler::Pods;
use crate::serving::Serve;
use crate::support::*;
use crate::workers::Worker;

/// Runs a function of `browser/dashboard.py` on the page at `url`.
pub(crate) fn browse(function: &str, url: &str, arguments: &[&str]) {
    let url = if url.starts_with("http") { format!("{url}/") } else { url.to_owned() };
    let mut python = command("python/python");
    python.arg(repository().join("crates/cli/tests/browser/dashboard.py")).arg(find("chromium").unwrap());
    output(python.args([function, &url]).args(arguments));
}

fn demo(folder: &Folder) -> (Daemon, u16) {
    let port = free_port();
    let mut command = pgheadroom(folder.path());
    let mut daemon =
        Daemon::start(command.args(["demo", &format!("--listen=127.0.0.1:{port}")]), folder.path().join("demo.log"));
    daemon.wait_until(|| http::get(port, "/healthz").is_ok());
    (daemon, port)
}

#[test]
fn the_demo_updates_live_and_works_by_keyboard() {
    require!("chromium", "python/playwright");
    let folder = Folder::new(&[]);
    let (_daemon, port) = demo(&folder);
    browse("demo", &format!("http://127.0.0.1:{port}"), &[]);
}

#[test]
fn the_demos_chapters_keep_a_pause_open_on_what_they_tell_and_leave_the_cards_in_place() {
    require!("chromium", "python/playwright");
    let folder = Folder::new(&[]);
    let (_daemon, port) = demo(&folder);
    browse("chapters", &format!("http://127.0.0.1:{port}"), &[]);
}

#[test]
fn the_demo_does_what_its_captions_say() {
    let folder = Folder::new(&[("pgheadroom.yaml", "not: read")]);
    let (mut daemon, port) = demo(&folder);
    let at = |minute: u32| {
        let page = http::get(port, &format!("/?at={}", minute * 60)).unwrap().1;
        let after = |mark: &str| page.split(mark).nth(1).unwrap().split('<').next().unwrap().to_owned();
        (after("<title>").replace(" · pgheadroom", ""), after("<dt>Replicas</dt><dd>").parse::<u32>().unwrap())
    };
    let [calm, spike, settled, slow, recovered] = [2, 4, 12, 24, 28].map(at);
    let headlines = [&calm.0, &spike.0, &slow.0, &recovered.0];
    assert_eq!(headlines, ["Nothing is wrong", "Scaling out", "1 problem", "Nothing is wrong"]);
    assert!(
        settled.1 > calm.1 + 5 && slow.1 == settled.1 && recovered.1 <= slow.1,
        "{settled:?} {slow:?} {recovered:?}"
    );
    let estimate = |second: u32| {
        let page = http::get(port, &format!("/?at={second}")).unwrap().1;
        page.split("the best limit is ").nth(1).unwrap().split('.').next().unwrap().parse::<u32>().unwrap()
    };
    let [first, found, followed] = [29 * 60, 35 * 60 - 5, 41 * 60 - 5].map(estimate);
    assert!(first == 4 && (32..56).contains(&found) && (128..224).contains(&followed), "{first} {found} {followed}");
    assert_eq!(daemon.end(Signal::INT), Some(0));
}

#[test]
fn the_dashboard_takes_the_reader_token_keeps_names_as_text_and_says_when_it_is_stale() {
    require!("initdb", "chromium", "python/playwright");
    let server = monitored("");
    let url = server.url_as("monitor");
    let config = format!(
        "servers: {{ db: {{ url: '{url}', vcpus: 4, max_connections: 100 }} }}\n\
         services: {{ api: {{ server: db, pool: 5, replicas: 2, metrics: ['http://127.0.0.1:{}/'] }} }}\n\
         limits: {{ orders: {{ max: auto, bounds: {{ max: 2 }} }} }}",
        free_port()
    );
    let folder = Folder::new(&[("pgheadroom.yaml", &config)]);
    let tokens = [("PGHEADROOM_READER_TOKEN", "reader-token"), ("PGHEADROOM_HOLDER_TOKEN", "holder-token")];
    let serve = Serve::with(&folder, free_port(), "--interval 500ms", &tokens);
    assert_eq!(http::request(serve.port, "GET /", &["Authorization: Bearer holder-token"], "").unwrap().0, 403);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let client = Client::builder([format!("http://127.0.0.1:{}", serve.port)]).token("holder-token");
    let client = client.name("<img src=x onerror=alert(1)>").build().unwrap();
    for limit in std::iter::repeat_n(client.limit("orders").for_application("<img src=x onerror=alert(1)>"), 6) {
        runtime.spawn(async move {
            for _ in 0..2000 {
                let _permit = limit.acquire().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
    }
    browse("serve", &serve.url(), &[&serve.daemon.id().to_string()]);
}

#[test]
fn the_headline_is_never_fine_about_what_is_not_seen() {
    require!("initdb");
    let mut server = monitored("");
    let url = server.url_as("monitor");
    let folder = Folder::new(&[("pgheadroom.yaml", "{}")]);
    let serve = Serve::start(&folder, "--interval 200ms");
    let until = |headline: &str| {
        pgheadroom_testkit::wait_for(headline, || serve.text("/").contains(&format!("<title>{headline} ·")))
    };
    until("Nothing is watched");
    folder.write("pgheadroom.yaml", format!("servers: {{ db: {{ url: '{url}', vcpus: 4 }} }}").as_bytes());
    until("Nothing is wrong");
    server.stop();
    until("Cannot tell");
    assert!(!serve.text("/").contains(pgheadroom_testkit::PASSWORD));
    folder.write("pgheadroom.yaml", b"serverz: {}");
    until("1 problem");
}

#[test]
fn a_limit_that_refuses_with_an_empty_line_is_reached_on_both_replicas_in_doctor_and_at_the_gate() {
    require!("initdb", "chromium", "python/playwright");
    let server = monitored("");
    let pods = Pods::new(hikari("p", 3, 0, 12));
    let config =
        pods.config(&server, "limit: orders") + "limits: { orders: { max: 1, max_waiting: 0, stalled: hold } }";
    let folder = Folder::new(&[("pgheadroom.yaml", &config)]);
    let replicas = [(); 2].map(|()| Serve::start(&folder, &format!("--interval 500ms --store {}", server.url())));
    let proxy = Worker::proxy(&folder, &replicas[0], server.port, "--max-wait 100ms");
    replicas[1].until("/v1/services/api", |it| it["gate"] == "open");
    let (status, _permit) = replicas[1].take(r#"{"ttl": "60s"}"#);
    assert_eq!(status, 201);
    let load = Load::new();
    load.work(&load.pool(&url(&proxy), "retrying", 1), 1, "TABLE t", Duration::from_millis(400));

    for replica in &replicas {
        replica.until("/v1/services/api", |it| it["cause"] == "limit_reached" && it["gate"] == "closed");
    }
    for port in [proxy.metrics, replicas[1].port] {
        let flags = format!("doctor --metrics http://127.0.0.1:{port}/metrics --for 3s --format json");
        Folder::new(&[]).run(&flags).checked().is("limit_reached", "").mentions("summary", "It refuses");
    }
    browse("shows", &replicas[1].url(), &["#summary", "2 problems", "limit reached", "It refuses"]);
    browse("shows", &replicas[0].url(), &["#Limits", "limit reached", "1 of 1"]);
}

#[test]
fn a_limit_of_0_is_reached_before_anyone_asks() {
    require!("chromium", "python/playwright");
    let folder = limited("max: 0");
    let serve = Serve::start(&folder, "");
    browse("shows", &serve.url(), &["#summary", "limit reached", "admits nobody"]);
    doctor(&format!("--metrics {}/metrics", serve.url())).is("limit_reached", "").mentions("summary", "admits nobody");
}

#[test]
fn a_lock_that_fills_the_slots_leads_and_is_plotted() {
    require!("initdb", "chromium", "python/playwright");
    let server = monitored("max_connections = 63");
    let config = format!("servers: {{ db: {{ url: '{}', vcpus: 4 }} }}", server.url_as("monitor"));
    let folder = Folder::new(&[("pgheadroom.yaml", &config)]);
    let serve = Serve::start(&folder, "--interval 500ms");
    until_sessions(&server, 1, "usename = 'monitor'");
    let _blocker = Load::new().sessions(&server.url(), "psql", 1, "BEGIN; UPDATE t SET n = 2");
    until_sessions(&server, 1, "state = 'idle in transaction'");
    let _queue = Load::new().sessions(&server.url(), "api", 58, "UPDATE t SET n = 3");
    browse("pile_up", &serve.url(), &[]);
}

#[test]
fn a_steady_load_is_a_flat_line_a_pause_is_no_silence_and_the_history_is_a_table() {
    require!("chromium", "python/playwright");
    let folder = limited("max: 4");
    let serve = Serve::start(&folder, "");
    let load = Load::new();
    let _entered = load.0.enter();
    let limit = Client::builder([serve.url()]).name("<b>`x`").build().unwrap().limit("orders");
    load.0.spawn(async move {
        let mut ticks = tokio::time::interval(Duration::from_secs(1) / 39);
        loop {
            ticks.tick().await;
            drop(limit.acquire().await);
        }
    });
    browse("steady", &serve.url(), &[]);
}

#[test]
fn a_wrong_or_changed_token_asks_once_for_another_login() {
    require!("chromium", "python/playwright");
    let folder = limited("max: 4");
    let port = free_port();
    let start = |reader| {
        Serve::with(
            &folder,
            port,
            "",
            &[("PGHEADROOM_READER_TOKEN", reader), ("PGHEADROOM_HOLDER_TOKEN", "holder-token")],
        )
    };
    let first = start("reader-token");
    let (url, process) = (first.url(), first.daemon.id().to_string());
    std::thread::scope(|scope| {
        let browser = scope.spawn(|| browse("login", &url, &[&process]));
        pgheadroom_testkit::wait_for("it is stopped", || browser.is_finished() || http::get(port, "/healthz").is_err());
        let _second = start("another-token");
        browser.join().unwrap();
    });
}

#[test]
fn advice_is_in_the_terms_of_serve_and_a_broken_configuration_hides_no_card() {
    require!("initdb", "chromium", "python/playwright");
    let server = monitored("");
    let load = Load::new().sessions(&server.url(), "report", 3, SLEEP);
    let pods = Pods::new(hikari("p", 1, 5, 12));
    let folder = Folder::new(&[("pgheadroom.yaml", &pods.config(&server, "").replace(", vcpus: 4", ""))]);
    let slow = Serve::start(&folder, "--interval 60s");
    browse("shows", &slow.url(), &["#summary", "The first readings are being taken."]);
    assert!(!slow.text("/").contains("the log"));

    let serve = Serve::start(&folder, "--interval 500ms");
    browse("shows", &serve.url(), &["#summary", "Give the server vcpus in pgheadroom.yaml."]);
    drop(load);
    browse("shows", &serve.url(), &["#summary", "a longer --interval"]);
    let page = serve.text("/");
    assert!(!page.contains("--vcpus") && !page.contains("--for"));
    folder.write("pgheadroom.yaml", b"serverz: {}");
    browse("broken", &serve.url(), &[]);
}

#[test]
fn the_holders_of_a_limit_that_does_not_answer_are_not_counted_as_none() {
    require!("initdb", "chromium", "python/playwright");
    let mut store = monitored("");
    let folder = limited("max: 4");
    let serve = Serve::start(&folder, &format!("--store {}", store.url()));
    browse("shows", &serve.url(), &["#Limits .numbers", "Holders0"]);
    store.stop();
    browse("shows", &serve.url(), &["#Limits .numbers", "Holders?", "In use? of 4"]);
}

#[test]
fn the_clients_that_wait_behind_agents_are_not_counted_as_none() {
    require!("chromium", "python/playwright");
    let folder = limited("max: 4, unit: connections");
    let serve = Serve::start(&folder, "");
    browse("shows", &serve.url(), &["#Limits .numbers", "In line?", "In use0 of 4"]);
}
