//! The control plane: one limit across the whole fleet.

pub(crate) mod api;
pub(crate) mod grpc;
pub(crate) mod history;
mod keeper;
pub(crate) mod metrics;
pub(crate) mod overview;
pub(crate) mod permits;
pub(crate) mod pods;
mod status;
pub(crate) mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;
use pgheadroom_ledger::{Id, Rules};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use self::history::History;
use self::keeper::{Command, Keeper};
pub(crate) use self::keeper::{Failure, Limit};
use self::store::Store;
pub use self::store::StoreOptions;

const MOST_LIMITS: usize = 1000;

/// How often the list of limits is read, in case the news of one was lost.
const RESYNC: Duration = Duration::from_secs(10);

pub(crate) struct Admission {
    store: Arc<Store>,
    pub(crate) history: Arc<History>,
    limits: RwLock<BTreeMap<String, Limit>>,
    /// It is the upper half of each of its links, which tells any replica who must hear of a change.
    replica: u32,
    links: AtomicU32,
    stop: CancellationToken,
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    bytes
}

/// Within the store's `bigint`, and not 0.
fn new_epoch() -> u64 {
    (u64::from_le_bytes(random()) >> 1).max(1)
}

/// What is stored and shown gives nobody the means to act as a holder.
fn id_of(kind: &str, secret: &[u8]) -> Id {
    Sha256::new()
        .chain_update(kind)
        .chain_update(secret)
        .finalize()
        .iter()
        .take(16)
        .fold(0, |id, byte| id << 8 | Id::from(*byte))
}

fn wall_clock_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// A name from outside, as it is kept.
fn tidy(name: &str) -> String {
    name[..name.floor_char_boundary(128)].replace(char::is_control, "\u{fffd}")
}

impl Admission {
    pub(crate) async fn open(
        options: &StoreOptions,
        retention: Duration,
        stop: CancellationToken,
    ) -> Result<Arc<Self>, String> {
        let store = Arc::new(Store::open(options).await?);
        let (history, replica) = (History::start(&store, retention), u32::from_le_bytes(random()));
        let admission = Arc::new(Self { store, history, limits: RwLock::default(), replica, links: 0.into(), stop });
        admission.resync().await?;
        if let Store::Postgres(_) = &*admission.store {
            tokio::spawn(admission.clone().listen());
        }
        Ok(admission)
    }

    async fn resync(&self) -> Result<(), String> {
        for name in self.store.names().await? {
            if !self.limits.read().contains_key(&name) {
                let keeper = Keeper::load(name.clone(), self.store.clone(), self.history.clone(), self.replica).await?;
                self.limits.write().entry(name).or_insert_with(|| keeper.start());
            }
        }
        Ok(())
    }

    /// Wakes a limit's keeper when another replica has changed it.
    async fn listen(self: Arc<Self>) {
        let Store::Postgres(store) = &*self.store else { return };
        loop {
            if let Ok(session) = store.listen().await {
                // Whatever was sent while nobody listened is lost.
                self.all().iter().for_each(|limit| limit.post(Command::Refresh));
                let mut resync = tokio::time::interval(RESYNC);
                loop {
                    let name = tokio::select! {
                        news = session.notification() => match news { Some(news) => Some(news.payload().to_owned()), None => break },
                        _ = resync.tick() => None,
                    };
                    match name.and_then(|name| self.limits.read().get(&name).cloned()) {
                        Some(limit) => limit.post(Command::Refresh),
                        None => drop(self.resync().await),
                    }
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(crate) fn all(&self) -> Vec<Limit> {
        self.limits.read().values().cloned().collect()
    }

    pub(crate) fn known(&self, name: &str) -> Option<Limit> {
        self.limits.read().get(name).cloned()
    }

    /// Another replica may have created it just now.
    pub(crate) async fn find(&self, name: &str) -> Result<Limit, Failure> {
        if self.known(name).is_none() {
            self.resync().await.map_err(Failure::Store)?;
        }
        self.known(name).ok_or(Failure::NoSuchLimit)
    }

    /// Does nothing to a limit that exists.
    pub(crate) async fn create(&self, name: &str, rules: &Rules) -> Result<Limit, Failure> {
        rules.check(name).map_err(Failure::Invalid)?;
        if self.known(name).is_none() {
            if self.limits.read().len() >= MOST_LIMITS {
                return Err(Failure::Invalid("there are 1000 limits, which is the most"));
            }
            self.store.create(name, rules).await.map_err(Failure::Store)?;
        }
        self.find(name).await
    }

    /// The file creates limits that are missing. For the rest the store is the authority.
    pub(crate) async fn declare(&self, limits: &[(String, Rules)]) -> Result<(), String> {
        for (name, rules) in limits {
            let stored = self.create(name, rules).await.map_err(|why| format!("limit {name}: {why}"))?.summary().rules;
            if stored != *rules {
                tracing::warn!(
                    limit = name,
                    stored = serde_json::to_string(&stored).ok(),
                    declared = serde_json::to_string(rules).ok(),
                    "the stored limit differs from the configuration's, and holds: change it with `pgheadroom limits set`"
                );
            }
        }
        Ok(())
    }

    fn new_link(&self) -> u64 {
        u64::from(self.replica) << 32 | u64::from(self.links.fetch_add(1, Relaxed))
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }
}
