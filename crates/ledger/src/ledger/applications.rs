//! Who uses a limit, across its holders.

use std::collections::BTreeMap;

use super::Ledger;
use crate::Caller;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Application {
    pub caller: Caller,
    /// The name of the class that it is in.
    pub class: Option<String>,
    pub in_use: u64,
    pub waiting: u64,
    pub stalled: u64,
}

impl Ledger {
    /// Those that have asked lately.
    pub fn applications(&self) -> Vec<Application> {
        let mut applications: BTreeMap<&Caller, Application> = BTreeMap::new();
        for flow in self.accounts().values().flat_map(|account| &account.flows).filter(|flow| flow.wanted() > 0) {
            let application = applications.entry(&flow.caller).or_insert_with(|| Application {
                caller: Caller::clone(&flow.caller),
                class: flow.caller.class_in(&self.header.rules.classes).map(|(name, _)| name.clone()),
                ..Application::default()
            });
            application.in_use += flow.in_use();
            application.waiting += flow.waiting();
            application.stalled += u64::from(flow.stalled);
        }
        applications.into_values().collect()
    }

    /// Work that runs without a grant, such as transactions that had stalled and have gone on.
    pub fn overdrawn(&self) -> u64 {
        self.accounts().values().map(|it| u64::from(it.overdrawn.saturating_sub(it.idle))).sum()
    }
}
