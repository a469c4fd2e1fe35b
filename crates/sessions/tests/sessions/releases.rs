//! What earlier releases have stored.

use std::time::{Duration, SystemTime};

use pgheadroom_sessions::{ErrorKind, Key, Revision, Window};
use pgheadroom_testkit::{Postgres, require};

use crate::support::*;

const SAMPLE: &str = include_str!("samples/f374277.sql");

/// A revision and a page's `next` that the same release gave out. Its pages were in another order.
const REVISION: &str = "1798566640956746";
const NEXT_PAGE: &str = r#"[68719476796000000,"bob","empty"]"#;

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

#[tokio::test]
async fn a_database_of_release_f374277_opens_whole_and_can_be_written() {
    require!("initdb");
    let server = Postgres::start("");
    target(&server.url()).connect().await.unwrap().batch_execute(SAMPLE).await.unwrap();
    let store = store(&server.url()).await;
    assert!(!store.snapshot().upgrading);

    let session = get(&store, "a").await;
    let revision: Revision = REVISION.parse().unwrap();
    assert_eq!(session.revision, revision);
    assert_eq!(session.update_time, at(98));
    assert_eq!(session.state.to_json(), r#"{"z":"\u0000","b":-0.0,"app:v":1,"user:n":"x","user:m":1e23}"#);
    let events: Vec<_> =
        session.events.iter().map(|it| (it.seq, &*it.id, &*it.invocation_id, it.timestamp, &*it.data)).collect();
    assert_eq!(
        events,
        [
            (1, "3", "turn-3", at(100), r#"{"author": "user", "text": "é"}"#),
            (2, "2", "turn-2", at(99), r#"{"author": "model"}"#),
            (3, "1", "turn-1", at(98), r#""\u0000""#),
        ]
    );
    assert_eq!(store.user_state("shop", "ada").await.unwrap(), state(r#"{"n": "x", "m": 1e23}"#));

    let empty = store.get(&Key::new("shop", "bob", "empty"), Window::default()).await.unwrap().unwrap();
    assert!(empty.events.is_empty());
    assert_eq!(empty.state, state(r#"{"app:v": 1}"#));
    let others = store.list("other", None).await.unwrap();
    assert_eq!(others.iter().map(|it| it.state.to_json()).collect::<Vec<_>>(), [r#"{"app:v":2}"#]);
    assert_fails(store.list_page("shop", None, 5, Some(NEXT_PAGE)).await, ErrorKind::BadValue, "start the list again");

    let appended = store.append(&key("a"), revision, &[event("new", r#"{"b": 2}"#)]).await.unwrap().unwrap();
    assert_eq!(appended.seq, Some(4));
    assert_fails(store.append(&key("a"), revision, &[event("late", "{}")]).await, ErrorKind::Stale, "modified");
    assert_eq!(get(&store, "a").await.state.get("b"), Some("2"));
    assert!(store.delete(&key("a")).await.unwrap());
    assert_eq!(server.sql("SELECT count(*) FROM events"), "0");
}

/// After the three events, it was given a bookmark and then an `update_state`.
#[tokio::test]
async fn a_database_of_release_0_2_0_opens_with_its_bookmark_and_its_second_writers_change() {
    require!("initdb");
    let server = Postgres::start("");
    target(&server.url()).connect().await.unwrap().batch_execute(include_str!("samples/0.2.0.sql")).await.unwrap();
    let store = store(&server.url()).await;

    let session = get(&store, "a").await;
    assert_eq!(ids(&session), ["1", "2", "3"]);
    assert_eq!(session.revision, "1798726359313969.1".parse().unwrap());
    assert_eq!(session.state.to_json(), r#"{"z":1,"b":1,"paid":true,"app:v":1,"user:n":"x"}"#);
    let (needed, judged) = store.get_from_bookmark(&key("a"), 1).await.unwrap().unwrap();
    assert_eq!(ids(&needed), ["1", "3"]);
    assert_eq!(judged, Some(3));

    let before_the_update: Revision = "1798726359313969".parse().unwrap();
    let appended = store.append(&key("a"), before_the_update, &[event(4, "{}")]).await.unwrap().unwrap();
    assert_eq!(appended.changed, state(r#"{"paid": true}"#));
}
