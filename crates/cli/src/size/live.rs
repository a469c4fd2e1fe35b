//! A workload from a running service's metrics.

use std::time::Duration;

use pgheadroom_budget::sizing::{Hold, Workload};
use pgheadroom_manifests::config::Config;
use pgheadroom_observe::{Scope, Sources};
use pgheadroom_policy::promql::Selector;
use pgheadroom_policy::readings::PoolTotal;

use super::pool::Arguments;
use crate::outcome::{Failure, Status};

/// Metrics know borrows, not turns. Taking each for a turn this long keeps the rate and puts no bound on the pool.
const TURN: Duration = Duration::from_secs(24 * 3600);

/// One process's share of the busiest pool, and that pool.
pub(super) fn workload(arguments: &Arguments, config: &Config) -> Result<(Workload, PoolTotal), Failure> {
    let sources = &arguments.sources;
    let pages = sources.pages(&[])?;
    let scope = Scope { pods: Some(Selector::of(&sources.labels)), ..Scope::default() };
    let prometheus = sources.prometheus.open(config)?.filter(|_| pages.is_none()).map(|prometheus| (prometheus, scope));
    let readings = sources.sample(Sources { pages, prometheus, ..Sources::default() })?;
    let unknown = |why: &str| Failure::Ended(Status::CannotTell, why.to_owned());
    if let Some(gap) = readings.gaps.first() {
        return Err(unknown(&gap.problem));
    }
    let pools = readings.pods.ok_or_else(|| unknown("no pool metrics were found"))?.totals();
    let busy = |pool: &PoolTotal| pool.mean_hold.unwrap_or(0.0) * pool.borrows_per_second.unwrap_or(1.0);
    let named = pools.into_iter().filter(|pool| arguments.pool_name.as_ref().is_none_or(|name| *name == pool.name));
    let pool = named
        .max_by(|a, b| busy(a).total_cmp(&busy(b)))
        .ok_or_else(|| Failure::usage("no pool has that --pool-name"))?;
    let hold = pool
        .mean_hold
        .and_then(|hold| Duration::try_from_secs_f64(hold).ok())
        .filter(|hold| !hold.is_zero() && *hold < TURN);
    let hold = hold.ok_or_else(|| unknown("the metrics have no hold times: give --concurrent, --turn and --hold"))?;
    let measured = pool.borrows_per_second.filter(|rate| *rate > 0.0).map(|rate| rate / pool.processes as f64);
    let rate = arguments
        .rate
        .or(measured)
        .ok_or_else(|| unknown("no borrow was seen, and a saved file shows none: give --rate"))?;
    let holds = vec![Hold { times: 1, length: hold }];
    Ok((Workload { concurrent: rate * TURN.as_secs_f64(), turn: TURN, holds, p99_factor: arguments.p99_factor }, pool))
}
