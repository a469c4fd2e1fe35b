//! The samples were written under load, by release 0.1.0 unless their names say otherwise. Never edit one; add one for
//! each new format.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pgheadroom_ledger::format::{AccountRecord, HeaderRecord};
use pgheadroom_ledger::{Class, FIRST_REPORTS, Header, Id, Loss, Rules, TICK, TimedPermit};
use pgheadroom_policy::record::{Record, Subject};
use pgheadroom_pool::Target;
use pgheadroom_testkit::{Postgres, require};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::history::Filter;
use super::limit::{Event, Limit};
use super::names::{permit_id, secret_of_key};
use super::store::{LimitStore, Store};
use super::{Admission, Declared};
use crate::options::StoreOptions;
use crate::supervisor::Supervisor;

const STATE_FILE: &str = include_str!("../../samples/state-1.json");
const STORE: &str = include_str!("../../samples/store-1.sql");
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

pub(super) async fn open(options: StoreOptions) -> Arc<Admission> {
    let declared = Declared::new(&[], None).unwrap();
    let admission = Admission::new(options, 0, CENTURY, declared, Supervisor::default(), CancellationToken::new());
    admission.clone().start().await.unwrap();
    admission
}

pub(super) async fn open_file(folder: &Path) -> Arc<Admission> {
    open(StoreOptions::Memory(Some(folder.join("state")))).await
}

/// Every value of `old` is in `new`, at the same place.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value) {
    match old {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| assert_keeps(&new[name], value)),
        _ => assert_eq!(new, old),
    }
}

/// As it would be written again, after it has been read into the working types.
async fn rewritten(store: &Arc<Store>, name: &str) -> Value {
    let stored = LimitStore::new(store.clone(), name.to_owned()).read_whole().await.unwrap();
    let accounts: BTreeMap<String, AccountRecord> =
        stored.accounts.iter().map(|(id, account)| (format!("{id:032x}"), account.into())).collect();
    // Through text, since `json!` would widen each `f32`.
    let head = serde_json::to_string(&HeaderRecord::from(&stored.header)).unwrap();
    json!({ "head": serde_json::from_str::<Value>(&head).unwrap(), "accounts": accounts })
}

fn as_stored(server: &Postgres, name: &str) -> Value {
    let json = server.sql(&format!(
        "SELECT json_build_object('head', head::json, 'accounts', json_object_agg(id, account::json))
         FROM pgheadroom.limits JOIN pgheadroom.accounts ON limit_name = name WHERE name = '{name}' GROUP BY head"
    ));
    serde_json::from_str(&json).unwrap()
}

async fn assert_permits_go_on(admission: &Arc<Admission>) {
    let id = permit_id(&secret_of_key(b"report-1"));
    let orders = admission.find("orders").await.unwrap();
    let left = orders.ask(|from| Event::RenewPermit { id, ttl: None, from }).await.unwrap();
    assert!(left.unwrap() > Duration::from_secs(70), "{left:?}");
    let slots = admission.find("slots").await.unwrap().status().await.unwrap();
    assert_eq!(slots.holders[0].name, "bouncer-1");
    assert!(slots.granted > 0);
}

#[tokio::test(start_paused = true)]
async fn the_first_state_file_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("state"), STATE_FILE).unwrap();
    let sample: Value = serde_json::from_str(STATE_FILE).unwrap();
    let store = Arc::new(Store::open(&StoreOptions::Memory(Some(folder.path().join("state"))), 0).await.unwrap());
    for name in ["orders", "reads", "slots"] {
        assert_keeps(&rewritten(&store, name).await, &sample["limits"][name]);
    }
    drop(store);
    assert_permits_go_on(&open_file(folder.path()).await).await;
}

// Stopping the server blocks this thread, and waits for any login that is under way.
#[tokio::test(flavor = "multi_thread")]
async fn the_first_store_opens_whole() {
    require!("initdb");
    let server = Postgres::start("");
    let target = Target::parse(&server.url()).unwrap();
    target.connect().await.unwrap().batch_execute(STORE).await.unwrap();
    let options = StoreOptions::Postgres { target: Box::new(target), schema: "pgheadroom".to_owned() };
    let store = Arc::new(Store::open(&options, 0).await.unwrap());
    for name in ["orders", "reads", "slots"] {
        let sample = as_stored(&server, name);
        assert_keeps(&rewritten(&store, name).await, &sample);
    }
    let admission = open(options).await;
    assert_permits_go_on(&admission).await;
    let history = admission.history.query(&store, &Filter { since: Some(CENTURY), ..Filter::default() }).await.unwrap();
    let labels: Vec<Value> = history.admissions.iter().map(|row| json!(row)["label"].clone()).collect();
    assert_eq!(labels, ["invoice", "psql"]);
}

#[tokio::test(start_paused = true)]
async fn the_state_file_of_release_0_2_0_opens_with_its_classes_and_its_search() {
    let text = include_str!("../../samples/state-0.2.0.json");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("state"), text).unwrap();
    let sample: Value = serde_json::from_str(text).unwrap();
    let store = Arc::new(Store::open(&StoreOptions::Memory(Some(folder.path().join("state"))), 0).await.unwrap());
    assert_keeps(&rewritten(&store, "orders").await, &sample["limits"]["orders"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_of_release_0_2_0_opens_with_its_classes_its_search_and_its_record() {
    require!("initdb");
    let server = Postgres::start("");
    let target = Target::parse(&server.url()).unwrap();
    target.connect().await.unwrap().batch_execute(include_str!("../../samples/store-0.2.0.sql")).await.unwrap();
    let sample = as_stored(&server, "orders");
    let options = StoreOptions::Postgres { target: Box::new(target), schema: "pgheadroom".to_owned() };
    let store = Arc::new(Store::open(&options, 0).await.unwrap());
    assert_keeps(&rewritten(&store, "orders").await, &sample);

    let mut record = Record::default();
    assert_eq!(record.restore(&server.sql("SELECT lines FROM pgheadroom.record")), 0);
    assert!(record.find(&Subject::Server("orders-db".to_owned())).is_some());
}

/// The server is made to look like Aurora: it has that function, and refuses the one for its place in the WAL.
#[tokio::test(flavor = "multi_thread")]
async fn a_store_on_aurora_opens_and_notices_another_instance() {
    require!("initdb");
    let mut server = Postgres::start("");
    server.sql("CREATE FUNCTION aurora_version() RETURNS text RETURN '16.4'");
    server.sql("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC");
    let target = Box::new(Target::parse(&server.url()).unwrap());
    let options = StoreOptions::Postgres { target, schema: "pgheadroom".to_owned() };
    let loss = async || {
        let store = Arc::new(Store::open(&options, 0).await.unwrap());
        store.create("orders", &Header::new(Rules::default(), 1)).await.unwrap();
        LimitStore::new(store, "orders".to_owned()).read_whole().await.unwrap().loss
    };
    assert_eq!(loss().await, None);
    server.stop();
    server.resume();
    assert_eq!(loss().await, Some(Loss::Commits));
}

async fn request(admission: &Admission, limit: &Limit, id: Id, ttl: Duration) -> Option<Duration> {
    let permit = TimedPermit { ttl, wait: Duration::from_secs(300), ..TimedPermit::default() };
    let link = admission.new_link();
    limit
        .ask(|from| Event::RequestPermit {
            id,
            name: "test".to_owned(),
            caller: Default::default(),
            link,
            permit,
            from,
        })
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_first_permit_waits_for_holders_and_the_next_until_the_first_must_have_expired() {
    let folder = tempfile::tempdir().unwrap();
    let start = Instant::now();
    let admission = open_file(folder.path()).await;
    let limit = admission.create("orders", &Rules { max: Some(1), ..Rules::default() }).await.unwrap();
    let ttl = Duration::from_secs(45);

    assert_eq!(request(&admission, &limit, 1, ttl).await, Some(ttl));
    assert!((FIRST_REPORTS..FIRST_REPORTS + TICK).contains(&start.elapsed()), "{:?}", start.elapsed());

    let granted = Instant::now();
    assert_eq!(request(&admission, &limit, 2, ttl).await, Some(ttl));
    let reclaimed = Duration::from_secs(50);
    assert!((reclaimed..=reclaimed + TICK).contains(&granted.elapsed()), "{:?}", granted.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_is_meant_to_wait_is_counted_so_from_the_moment_that_it_waits() {
    let folder = tempfile::tempdir().unwrap();
    let admission = open_file(folder.path()).await;
    let batch = Class { priority: -1, applications: vec!["*".to_owned()], ..Class::default() };
    let rules = Rules { max: Some(1), classes: [("batch".to_owned(), batch)].into(), ..Rules::default() };
    let limit = admission.create("orders", &rules).await.unwrap();
    let ttl = Duration::from_secs(45);
    request(&admission, &limit, 1, ttl).await.unwrap();

    let first_seen_waiting = async {
        while limit.summary().waiting == 0 {
            tokio::time::sleep(TICK / 100).await;
        }
        limit.summary()
    };
    tokio::select! {
        summary = first_seen_waiting => assert_eq!((summary.waiting, summary.held_back), (1, 1)),
        _ = request(&admission, &limit, 2, ttl) => panic!("it was never seen to wait"),
    }
}
