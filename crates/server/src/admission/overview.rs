//! The limits, as the dashboard shows them and as the policy reads them.

use std::time::Duration;

use pgheadroom_ledger::{Mode, Unit};
use pgheadroom_policy::readings::{self, Auto};
use pgheadroom_rpc::admission::Outcome;
use pgheadroom_view::dashboard::{Application, Change, Holder, Limit, Search};

use super::Admission;
use super::status::{self, ApplicationStatus, Summary};

/// How long the page waits for a limit whose store is slow.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn reading(admission: &Admission, summary: &Summary) -> readings::Limit {
    let auto = Auto { estimate: summary.estimate.map(u64::from), bound: summary.rules.bounds.max.into() };
    readings::Limit {
        name: summary.name.clone(),
        max: summary.rules.max.map(u64::from),
        auto: summary.rules.auto.then_some(auto),
        in_use: summary.mean_in_use,
        waiting: summary.mean_waiting,
        held_back: summary.mean_held_back,
        holds_back_these_pods: false,
        refused: admission.history.callers(&summary.name).refused,
    }
}

/// Without what [`add_details`] gives.
pub(crate) fn limits(admission: &Admission) -> Vec<Limit> {
    let counts = admission.history.counts();
    let limit = |limit: &super::Limit| {
        let summary = limit.summary();
        let outcomes = counts.get(&summary.name).map(|counts| counts.outcomes).unwrap_or_default();
        let admitted = outcomes[Outcome::Admitted as usize] + outcomes[Outcome::Expired as usize];
        let reading = reading(admission, &summary);
        let callers = admission.history.callers(&summary.name);
        Limit {
            max: summary.rules.max,
            tunes_up_to: summary.rules.auto.then_some(summary.rules.bounds.max),
            in_use: summary.in_use,
            stalled: summary.stalled,
            overdrawn: summary.overdrawn,
            waiting: summary.waiting,
            counts_connections: summary.rules.unit == Unit::Connections,
            is_full: reading.is_reached(),
            holds_back_only: reading.works_as_intended(),
            refused_per_s: reading.refused,
            outcomes_per_s: [callers.admitted, callers.not_admitted],
            counted_since: admission.history.counted_since,
            learning: summary.learning,
            is_stale: summary.is_stale(),
            outcomes: [admitted, outcomes.iter().sum::<u64>() - admitted],
            name: summary.name,
            ..Limit::default()
        }
    };
    admission.all().iter().map(limit).collect()
}

pub(crate) async fn add_details(admission: &Admission, limits: &mut [Limit]) {
    let add = async |limit: &mut Limit| {
        let status = async { admission.known(&limit.name)?.status().await.ok() };
        let Ok(Some(status)) = tokio::time::timeout(TIMEOUT, status).await else { return limit.is_stale = true };
        let kind = match (status.rules.unit, status.effective_mode) {
            (Unit::Connections, _) => "connections",
            (_, Mode::Leases) => "transactions, by leases",
            (_, Mode::Quotas) => "transactions, by quotas",
        };
        let holder = |holder: status::HolderStatus| Holder {
            in_use: holder.in_use,
            waiting: holder.waiting,
            share: holder.share,
            // A timed permit has no share, and is silent for as long as it lasts.
            silent_for: (holder.share.is_some() && holder.is_silent()).then_some(holder.silent_s),
            name: holder.name,
        };
        limit.kind = kind.to_owned();
        limit.holders = Some(status.holders.into_iter().map(holder).collect());
        limit.applications = status.applications.into_iter().map(application).collect();
        limit.search = status.search.map(search);
    };
    futures_util::future::join_all(limits.iter_mut().map(add)).await;
}

fn application(ApplicationStatus { name, role, class, in_use, waiting, stalled }: ApplicationStatus) -> Application {
    Application { name, role, class, in_use, waiting, stalled }
}

fn search(search: status::Search) -> Search {
    let change = |it: &status::SearchChange| Change { time: it.at as u64, from: it.from, to: it.to, why: it.why };
    Search {
        estimate: search.estimate,
        why: search.why,
        changes: search.changes.iter().map(change).collect(),
        curve: search.curve.iter().map(|point| (point.max, point.per_s)).collect(),
    }
}
