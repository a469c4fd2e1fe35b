//! What a control plane asks of its store. Serialised, a plan is the JSON of `size control-plane`.

use serde::Serialize;

use crate::shares::FEWEST_FOR_EACH;
use crate::{Mode, RENEWAL, SHARE_RENEWAL};

/// The pools of one replica, apart so that none can starve another.
pub const MOST_COORDINATING: u64 = 8;
pub const READING: u64 = 2;
pub const ADMIN: u64 = 2;
pub const LISTENING: u64 = 1;

/// Leases are advised while they lengthen a hold by no more than this share, and up to this rate on one limit.
const TOLERABLE_DELAY: f64 = 0.1;
const MOST_LEASES_PER_S: f64 = 10_000.0;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    /// Admissions each second, over all limits.
    pub rate: f64,
    pub limits: u64,
    /// Of each limit.
    pub holders: u64,
    pub max: Option<u64>,
    pub replicas: u64,
    /// A round trip from a holder to `serve`, and from there to the store.
    pub distance: f64,
    /// What a commit takes on the store itself.
    pub commit: f64,
    pub hold: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub mode: Mode,
    pub reason: &'static str,
    /// In the mode that is advised.
    pub store_transactions_per_s: f64,
    pub store_connections: u64,
    /// Of each replica.
    pub pools: Pools,
    pub leases: Cost,
    pub quotas: Cost,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pools {
    pub coordination: u64,
    pub reads: u64,
    pub admin: u64,
    pub listen: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub store_transactions_per_s: f64,
    pub added_wait_s: f64,
}

/// Commits each second where each takes all the reports that came during the last, and these come at random.
pub fn commits(reports_per_s: f64, cycle: f64) -> f64 {
    1.0 / (cycle + (-reports_per_s * cycle).exp() / reports_per_s)
}

pub fn plan(question: &Question) -> Plan {
    let Question { rate, limits, holders, max, replicas, distance, commit, hold } = *question;
    // Replicas that share a limit lock it first, which is one more round trip.
    let cycle = commit + distance * if replicas > 1 { 2.0 } else { 1.0 };
    let each = rate / limits as f64;
    // An admission is two reports, and a holder that sends those need not renew.
    let renewals = holders as f64 / RENEWAL.as_secs_f64() * (-each / holders as f64 * RENEWAL.as_secs_f64()).exp();
    let leasing = commits(2.0 * each + renewals, cycle);
    let leases = Cost {
        store_transactions_per_s: leasing * limits as f64,
        added_wait_s: distance + cycle * (1.0 + leasing * cycle / 2.0),
    };
    let quotas = Cost {
        store_transactions_per_s: commits(holders as f64 / SHARE_RENEWAL.as_secs_f64(), cycle) * limits as f64,
        added_wait_s: 0.0,
    };
    let (mode, reason) = match max {
        Some(max) if max < FEWEST_FOR_EACH * holders => {
            (Mode::Leases, "the limit is below 2 for each holder, where quotas fall back to leases")
        }
        _ if each > MOST_LEASES_PER_S => (Mode::Quotas, "one limit has more than 10,000 admissions a second"),
        _ if leases.added_wait_s > hold * TOLERABLE_DELAY => {
            (Mode::Quotas, "a lease would add more than a tenth to each hold")
        }
        _ => (Mode::Leases, "they keep the line in exact order, and add less than a tenth to each hold"),
    };
    let pools = Pools { coordination: limits.min(MOST_COORDINATING), reads: READING, admin: ADMIN, listen: LISTENING };
    Plan {
        mode,
        reason,
        store_transactions_per_s: if mode == Mode::Leases { leases } else { quotas }.store_transactions_per_s,
        store_connections: replicas * (pools.coordination + pools.reads + pools.admin + pools.listen),
        pools,
        leases,
        quotas,
    }
}
