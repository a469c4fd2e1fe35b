//! What operators and the configuration file do to a limit.

use super::Ledger;
use crate::declared::Declared;
use crate::{Declaration, Provenance, Refusal, Rules};

impl Ledger {
    pub fn configure(&mut self, rules: Rules) -> Result<(), Refusal> {
        let old = &self.header.rules;
        if rules.unit != old.unit && !self.accounts().is_empty() {
            return Err(Refusal::UnitInUse(old.unit));
        }
        let floors = self.accounts.totals().floors;
        if let Some(max) = rules.highest().filter(|max| u64::from(*max) < floors) {
            return Err(Refusal::Floors { floors, max });
        }
        if self.header.learning {
            self.header.earlier_ttl_s = self.header.earlier_ttl_s.max(old.max_ttl_s);
        }
        if !rules.auto || rules.max != old.max || rules.bounds != old.bounds {
            self.header.tuner = None;
            self.window = None;
        }
        self.header.rules = rules;
        self.changes.must_persist = true;
        self.rules_have_changed();
        Ok(())
    }

    pub(super) fn rules_have_changed(&mut self) {
        self.terms_are_due = true;
        self.parts.clear();
        self.balance();
    }

    /// Takes what has changed in the configuration file.
    pub fn declare(&mut self, file: &Declaration, wall_clock_us: u64) -> Result<(), Refusal> {
        let earlier = self.declared_before(file);
        if self.header.declared.is_some() && !earlier.gives_way_to(file) {
            return Ok(());
        }
        let rules = self.rules_with(file);
        if rules != self.header.rules {
            self.configure(rules)?;
        }
        self.header.declared = Some(earlier.followed_by(file.rules.clone(), wall_clock_us));
        self.changes.must_persist = true;
        Ok(())
    }

    /// The rules that [`declare`](Self::declare) would put in force.
    pub fn rules_with(&self, file: &Declaration) -> Rules {
        let earlier = self.declared_before(file);
        let in_force = &self.header.rules;
        if earlier.gives_way_to(file) { earlier.merge(&file.rules, in_force) } else { in_force.clone() }
    }

    /// Where that is not stored, a file that was not seen to change is taken to have been the same all along. The limit
    /// may have been set by hand since.
    fn declared_before(&self, file: &Declaration) -> Declared {
        match (&self.header.declared, file.provenance) {
            (Some(declared), _) => declared.clone(),
            (None, Provenance::SeenToChange) => Declared::default(),
            (None, _) => Declared { rules: file.rules.clone(), ..Declared::default() },
        }
    }

    /// Closes the accounts of this name, on an operator's word that they hold nothing. Gives their number.
    pub fn evict(&mut self, name: &str) -> usize {
        let named = self.accounts.ids_where(|account| account.name == name);
        for id in &named {
            self.reclaim(*id);
        }
        named.len()
    }
}
