//! Putting the configuration file's limits in force, now or once the store answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use pgheadroom_ledger::coordinator::{Admin, Failure};
use pgheadroom_ledger::{Declaration, Provenance, Rules};

use super::Admission;
use super::error::{DeclarationError, Error};
use crate::options::StoreOptions;

/// The limits of one version of the file. Each is valid.
pub(crate) struct Declared {
    limits: Vec<(String, Rules)>,
    /// When the file was last changed.
    changed_at_us: Option<u64>,
}

impl Declared {
    pub(crate) fn new(limits: &[(String, Rules)], changed_at_us: Option<u64>) -> Result<Self, DeclarationError> {
        for (name, rules) in limits {
            let check = Rules::check_name(name).and(rules.check());
            check.map_err(|why| DeclarationError { name: name.clone(), source: Failure::Invalid(why).into() })?;
        }
        Ok(Self { limits: limits.to_vec(), changed_at_us })
    }
}

pub(super) struct Declarations {
    latest: Mutex<Arc<Declared>>,
    /// What this replica has told the store. It does not say so again, since another's file may have changed the limit.
    told: tokio::sync::Mutex<BTreeMap<String, Rules>>,
    /// A whole file has been put in force.
    has_started: AtomicBool,
}

impl Declarations {
    pub(super) fn new(declared: Declared) -> Self {
        Self { latest: Mutex::new(Arc::new(declared)), told: Default::default(), has_started: false.into() }
    }

    fn latest(&self) -> Arc<Declared> {
        self.latest.lock().clone()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.latest().limits.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.latest().limits.iter().any(|(declared, _)| declared == name)
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }
}

/// What becomes of a change that a limit refuses.
#[derive(Clone, Copy, PartialEq)]
enum Refusals {
    /// The stored limit stays, and the rest of the file is put in force.
    Log,
    /// It is the error of a reload, which keeps the old configuration.
    Fail,
}

impl Admission {
    /// A store that fails does not fail the reload: the limits follow once it answers.
    pub(crate) async fn reload(self: &Arc<Self>, declared: Declared) -> Result<(), DeclarationError> {
        let declared = Arc::new(declared);
        let mut told = self.declarations.told.lock().await;
        if self.declarations.has_started()
            && let Err(error) = self.declare(&declared, &mut told, Refusals::Fail).await
            && !error.source.is_of_the_store()
        {
            return Err(error);
        }
        *self.declarations.latest.lock() = declared;
        Ok(())
    }

    pub(super) async fn declare_latest(self: &Arc<Self>) -> Result<(), DeclarationError> {
        let mut told = self.declarations.told.lock().await;
        self.declare(&self.declarations.latest(), &mut told, Refusals::Log).await?;
        self.declarations.has_started.store(true, Relaxed);
        Ok(())
    }

    async fn declare(
        self: &Arc<Self>,
        declared: &Declared,
        told: &mut BTreeMap<String, Rules>,
        refusals: Refusals,
    ) -> Result<(), DeclarationError> {
        let provenance = match (&self.options, declared.changed_at_us) {
            _ if self.declarations.has_started() => Provenance::SeenToChange,
            (StoreOptions::Postgres { .. }, Some(time)) => Provenance::ChangedAt(time),
            _ => Provenance::OnlyFile,
        };
        for (name, rules) in &declared.limits {
            if told.get(name) == Some(rules) {
                continue;
            }
            match self.declare_one(name, rules, provenance).await {
                Ok(()) => {}
                Err(Error::Failed(Failure::Refused(why))) if refusals == Refusals::Log => {
                    tracing::error!(limit = name, %why, "kept the stored limit")
                }
                Err(source) => {
                    // The store may have it all the same.
                    told.retain(|other, _| other != name || !source.is_of_the_store());
                    return Err(DeclarationError { name: name.clone(), source });
                }
            }
            told.insert(name.clone(), rules.clone());
        }
        Ok(())
    }

    async fn declare_one(self: &Arc<Self>, name: &str, in_file: &Rules, provenance: Provenance) -> Result<(), Error> {
        let limit = self.create(name, in_file).await?;
        let status = limit.administer(Admin::Declare(Declaration { rules: in_file.clone(), provenance })).await?;
        if !status.rules.is_set_like(in_file) {
            tracing::warn!(
                limit = name,
                in_force = serde_json::to_string(&status.rules).ok(),
                "the file's values are not in force: the limit was changed later, and stays so until the file changes it"
            );
        }
        Ok(())
    }
}
