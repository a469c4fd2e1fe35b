//! Sampling over a connection of our own.

pub(crate) mod pgbouncer;
pub(crate) mod postgres;

use std::collections::VecDeque;
use std::str::FromStr;
use std::time::Duration;

use pgheadroom_policy::sessions::MONITOR;
use pgheadroom_pool::tokio_postgres::error::SqlState;
use pgheadroom_pool::tokio_postgres::{SimpleQueryMessage, SimpleQueryRow};
use pgheadroom_pool::{Session, Target};
use tokio::time::{Instant, timeout};

use crate::TIMEOUT;

/// A refusal with the same code as a full server's, which says nothing about the server.
const OWN_LIMIT: &str = "too many connections for role";

/// The time between two samples.
pub(crate) fn samples_in(window: Duration) -> Duration {
    (window / 25).max(Duration::from_millis(100))
}

pub(crate) trait Sample: Sized {
    fn take(session: &Session) -> impl Future<Output = Result<Self, Failure>> + Send;
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) message: String,
    /// The login was refused for lack of slots.
    pub(crate) full: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, full: false }
    }
}

pub(crate) struct Sampler<S> {
    target: Target,
    session: Option<Session>,
    samples: VecDeque<(Instant, S)>,
    /// Why the last try failed.
    failure: Option<Failure>,
    /// The last refusal for lack of slots, though a later try may have got in.
    refusal: Option<(Instant, String)>,
}

impl<S: Sample> Sampler<S> {
    pub(crate) fn new(target: Target) -> Self {
        let target = target.fallback_application_name(MONITOR);
        Self { target, session: None, samples: VecDeque::new(), failure: None, refusal: None }
    }

    /// Takes at least one sample, and forgets those from before the `window`.
    pub(crate) async fn sample(&mut self, end: Instant, every: Duration, window: Duration) {
        loop {
            let (started, was_open) = (Instant::now(), self.session.is_some());
            match self.take().await {
                Ok(sample) => {
                    self.samples.push_back((Instant::now(), sample));
                    self.failure = None;
                }
                Err(failure) => {
                    self.samples.clear();
                    let worth_retrying = failure.full || was_open;
                    if failure.full {
                        self.refusal = Some((Instant::now(), failure.message.clone()));
                    }
                    self.failure = Some(failure);
                    if !worth_retrying {
                        return;
                    }
                }
            }
            // Each refused login costs the server a process.
            let next = started + if self.failure.is_some() { every * 4 } else { every };
            if next.max(Instant::now()) > end {
                break;
            }
            tokio::time::sleep_until(next).await;
        }
        let is_recent = |time: &Instant| time.elapsed() <= window + every;
        self.samples.retain(|(time, _)| is_recent(time));
        self.refusal = self.refusal.take().filter(|(time, _)| is_recent(time));
    }

    async fn take(&mut self) -> Result<S, Failure> {
        let late = |_| Failure::from(format!("no answer within {TIMEOUT:?}"));
        let session = match self.session.take() {
            Some(session) => session,
            None => timeout(TIMEOUT * 2, self.target.connect()).await.map_err(late)?.map_err(|error| {
                let message = error.to_string();
                Failure {
                    full: error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) && !message.contains(OWN_LIMIT),
                    message,
                }
            })?,
        };
        let sample = timeout(TIMEOUT, S::take(&session)).await.map_err(late)??;
        self.session = Some(session);
        Ok(sample)
    }

    fn samples(&self) -> impl DoubleEndedIterator<Item = &S> {
        self.samples.iter().map(|(_, sample)| sample)
    }
}

struct Row(SimpleQueryRow);

impl Row {
    /// Empty for NULL, and for a column that this version lacks.
    fn text(&self, column: &str) -> &str {
        self.0.try_get(column).ok().flatten().unwrap_or_default()
    }

    fn parse<T: FromStr>(&self, column: &str) -> Option<T> {
        self.text(column).parse().ok()
    }

    fn is(&self, column: &str) -> bool {
        self.text(column) == "t"
    }
}

/// In the simple protocol, which PgBouncer's console and its transaction pooling both take.
async fn rows(session: &Session, sql: &str) -> Result<Vec<Row>, Failure> {
    let messages = session.simple_query(sql).await.map_err(|error| match error.as_db_error() {
        Some(refusal) => refusal.message().to_owned(),
        None => error.to_string(),
    })?;
    let row = |message| if let SimpleQueryMessage::Row(row) = message { Some(Row(row)) } else { None };
    Ok(messages.into_iter().filter_map(row).collect())
}
