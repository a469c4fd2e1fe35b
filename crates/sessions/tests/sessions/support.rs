use pgheadroom_sessions::pool::{self, Pool, Target};
use pgheadroom_sessions::{Error, ErrorKind, Event, Key, Session, State, Store, Window};

pub(crate) fn target(url: &str) -> Target {
    Target::parse_with(url, |_| None).unwrap()
}

pub(crate) fn pool(url: &str) -> pool::Builder {
    Pool::builder(target(url)).size(4).acquire_timeout(std::time::Duration::from_secs(60))
}

pub(crate) async fn builder(url: &str) -> pgheadroom_sessions::Builder {
    Store::builder(pool(url).connect().await.unwrap())
}

pub(crate) async fn store(url: &str) -> Store {
    builder(url).await.open().await.unwrap()
}

pub(crate) fn key(id: &str) -> Key {
    Key::new("shop", "ada", id)
}

pub(crate) fn state(json: &str) -> State {
    State::from_json(json).unwrap()
}

pub(crate) fn event(id: impl ToString, delta: &str) -> Event {
    let mut event = Event::new(id.to_string(), r#"{"author": "user"}"#);
    event.state_delta = state(delta);
    event
}

pub(crate) async fn create(store: &Store, id: &str) -> Session {
    store.create(&key(id), &State::default()).await.unwrap()
}

pub(crate) async fn get(store: &Store, id: &str) -> Session {
    store.get(&key(id), Window::default()).await.unwrap().unwrap()
}

pub(crate) fn ids(session: &Session) -> Vec<&str> {
    session.events.iter().map(|event| event.id.as_str()).collect()
}

#[track_caller]
pub(crate) fn assert_gap_free(session: &Session) {
    let numbers: Vec<_> = session.events.iter().map(|event| event.seq).collect();
    assert_eq!(numbers, (1..=numbers.len() as u64).collect::<Vec<_>>());
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// Another client, in a transaction that has run `sql`.
pub(crate) async fn holding(url: &str, sql: &str) -> pool::Session {
    let session = target(url).connect().await.unwrap();
    session.batch_execute(&format!("BEGIN; {sql}")).await.unwrap();
    session
}
