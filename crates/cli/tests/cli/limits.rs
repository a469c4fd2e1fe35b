//! Limits that tune themselves and rank their callers, as `serve` and `limits` show them.

use std::time::Duration;

use pgheadroom_client::Client;
use pgheadroom_testkit::{Postgres, Signal, require, wait_for};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::admission::{LONG, ORDERS, limited};
use crate::load::*;
use crate::serving::Serve;
use crate::support::*;

const CLASSES: &str = "classes: { checkout: { priority: 1, reserve: 25% }, batch: { priority: -1, max: 50%, applications: ['batch-*'] } }";

#[track_caller]
fn assert_has(limit: &Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&limit[key], value, "{key}");
    }
}

/// What `limits` prints, with single spaces.
fn shown(serve: &Serve, arguments: &str) -> String {
    serve.command(arguments).file().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_files_keys_and_a_change_by_hand_apply_and_survive_a_restart() {
    require!("initdb");
    let store = Postgres::start("");
    for flags in [String::new(), format!("--store {}", store.url())] {
        let folder =
            limited(&format!("max: auto, bounds: {{ max: 200 }}, start: 20, order: arrival, stalled: hold, {CLASSES}"));
        let mut serve = Serve::start(&folder, &flags);
        let declared = serve.get(ORDERS);
        assert_has(&declared, &json!({ "auto": true, "max": 20, "bounds": { "min": 2, "max": 200 } }));
        assert_has(&declared, &json!({ "start": 20, "order": "arrival", "stalled": "hold" }));
        assert_has(&declared["classes"]["batch"], &json!({ "priority": -1, "max": "50%" }));
        let documented = &serve.get("/openapi.json")["components"]["schemas"]["Limit"]["properties"];
        assert!(declared.as_object().unwrap().keys().all(|key| documented.get(key).is_some()));

        let text = shown(&serve, "limits set orders --bounds 8..64 --start 32 --order fair");
        assert!(text.contains("orders auto: 32") && text.contains("between 8 and 64"), "{text}");
        assert!(text.contains("order: fair, stalled: hold") && text.contains("batch -1 – 50% batch-*"), "{text}");
        serve.command("limits set orders --start 65").is_refused("within `bounds`");
        serve.command("limits set orders --bounds 8").is_refused("such as 4..200");
        serve.daemon.end(Signal::KILL);
        let serve = Serve::with(&folder, serve.port, &flags, &[]);
        let kept = serve.get(ORDERS);
        assert_has(&kept, &json!({ "auto": true, "max": 32, "bounds": { "min": 8, "max": 64 }, "order": "fair" }));
        assert_has(&kept, &json!({ "stalled": "hold", "classes": declared["classes"] }));

        folder.write("pgheadroom.yaml", b"limits: { orders: { max: 5 } }");
        let plain = serve.until(ORDERS, |limit| limit["auto"] == false);
        assert_has(&plain, &json!({ "max": 5, "stalled": "release", "classes": {} }));
        assert!(shown(&serve, "limits set orders --max auto --stalled hold").contains("orders auto: 5"));
    }
}

#[test]
fn a_class_over_http_goes_first_and_a_cap_holds() {
    let folder = limited(&format!("max: 4, {CLASSES}"));
    let serve = Serve::start(&folder, "");
    let batch = || serve.take(r#"{"application": "batch-1", "wait": "200ms", "ttl": 60}"#);
    assert_eq!([batch().0, batch().0, batch().0], [201, 201, 429]);
    let held = ["a", "b"].map(|name| serve.take(&json!({ "application": name, "ttl": 60 }).to_string()).1);
    let waiting = |count: u64| drop(serve.until(ORDERS, |limit| limit["waiting"] == count));
    std::thread::scope(|scope| {
        let older = scope.spawn(|| serve.take(r#"{"application": "c", "wait": "80s"}"#));
        waiting(1);
        let newer = scope.spawn(|| serve.take(r#"{"application": "d", "class": "checkout", "wait": "80s"}"#));
        waiting(2);
        serve.release(&held[0]);
        waiting(1);
        let text = shown(&serve, "limits show orders");
        for row in ["batch-1 – batch 2 0 0", "c – – 0 1 0", "d – checkout 1 0 0"] {
            assert!(text.contains(row), "{text}");
        }
        serve.release(&held[1]);
        assert_eq!([newer.join().unwrap().0, older.join().unwrap().0], [201, 201]);
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_and_overdrawn_transactions_are_shown_apart() {
    let folder = limited("max: 1");
    let serve = Serve::start(&folder, "");
    let limit = Client::builder([serve.url()]).max_wait(LONG).build().unwrap().limit("orders");
    let until = |name: &str| {
        wait_for(name, || serve.text("/metrics").contains(&format!("pgheadroom_limit_{name}{{limit=\"orders\"}} 1\n")));
    };
    let mut idle = limit.acquire().await.unwrap();
    assert!(idle.stall());
    let _other = limit.acquire().await.unwrap();
    until("stalled");
    assert!(serve.text("/").contains("<dt>Stalled</dt><dd>1<"));
    idle.resume();
    until("overdrawn");
    let text = shown(&serve, "limits");
    assert!(text.contains("orders 1 2 0 0 1 1 leases"), "{text}");
}

/// Callers whose work only sleeps, so that each further permit gives more throughput. They end when this is dropped.
fn sleepers(replicas: [&Serve; 2]) -> JoinSet<()> {
    let mut callers = JoinSet::new();
    for serve in replicas {
        let limit = Client::builder([serve.url()]).max_wait(LONG).build().unwrap().limit("orders");
        for limit in std::iter::repeat_n(limit, 60) {
            callers.spawn(async move {
                for _ in 0..2000 {
                    let _permit = limit.acquire().await;
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            });
        }
    }
    callers
}

fn estimate(limit: &Value) -> u64 {
    limit["search"]["estimate"].as_u64().unwrap_or(0)
}

#[tokio::test(flavor = "multi_thread")]
async fn auto_grows_while_that_helps_and_keeps_its_estimate_over_a_restart() {
    require!("initdb");
    let server = monitored("");
    let pods = crate::scaler::Pods::new(hikari("p", 12, 5, 12));
    let config = pods.config(&server, "") + "limits: { orders: { max: auto, start: 4, bounds: { max: 20 } } }";
    let folder = Folder::new(&[("pgheadroom.yaml", &config)]);
    let mut serve = Serve::start(&folder, "--interval 200ms");
    let callers = sleepers([&serve, &serve]);
    let grown = serve.until(ORDERS, |limit| estimate(limit) == 20);
    assert!(grown["max"].as_u64() <= Some(20));
    let text = shown(&serve, "limits show orders");
    assert!(text.contains("Its estimate of") && text.contains("more permits gave more throughput"), "{text}");
    let metrics = serve.text("/metrics");
    assert!(metrics.contains("limit_estimate{") && metrics.contains("limit_bounds_max{limit=\"orders\"} 20"));
    let advice = serve.until("/v1/services/api", |service| service["cause"] == "limit_reached");
    assert!(advice["gate"] == "closed" && advice.to_string().contains("It has `max: auto`"), "{advice}");
    let page = format!("{}/metrics", serve.url());
    doctor(&format!("--url {} --vcpus 4 --metrics {page}", server.url_as("monitor")))
        .is("limit_reached", "It has `max: auto`");
    drop(callers);
    serve.daemon.end(Signal::KILL);
    assert!(estimate(&Serve::with(&folder, serve.port, "", &[]).get(ORDERS)) >= 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn auto_grows_with_holders_on_two_replicas() {
    require!("initdb");
    let store = Postgres::start("");
    let folder = limited("max: auto, start: 4");
    let [a, b] = [(); 2].map(|()| Serve::start(&folder, &format!("--store {}", store.url())));
    let _callers = sleepers([&a, &b]);
    for serve in [&a, &b] {
        serve.until(ORDERS, |limit| estimate(limit) >= 20);
    }
}
