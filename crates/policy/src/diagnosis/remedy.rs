//! The causes that lie in front of the server, and how far each can be eased without burying it.

use pgheadroom_budget::Phase;
use pgheadroom_budget::sizing::{replica_cap, wanted_replicas};

use super::clients::{Queues, label};
use super::finding::{ADMIN_TOKEN, shell_word};
use super::limits::{POD_CPU_HIGH, active_fraction, is_queue};
use super::{Case, Cause};
use crate::limits::POOL_FULL;
use crate::readings::{Gap, Limit, Pods, PoolTotal, PoolerPool};
use crate::words::{count, number, percent, quoted};

pub(super) fn advise(case: &mut Case<'_>, queues: &Queues<'_>, has_headroom: bool) {
    match queues.limit {
        Some(limit) if queues.is_intended && !case.stalls_limit => holding_back(case, limit, queues),
        Some(limit) => full_limit(case, limit, has_headroom),
        None => {}
    }
    if !has_headroom {
        return;
    }
    if let Some(pool) = queues.pooler {
        pooler(case, pool, queues.pooler_is_starved);
    }
    // Pools fill up behind a full limit or pooler, through no fault of their own.
    if queues.limit.is_some() || queues.pooler.is_some() {
        return;
    }
    match (&queues.pool, &queues.starved, &case.readings.pods) {
        (Some(pool), _, Some(pods)) if case.figures.pod_cpu.is_some_and(|cpu| cpu < POD_CPU_HIGH) => grow_pool(case, pool, pods),
        (Some(pool), _, Some(pods)) => add_pods(case, pool, pods),
        (_, Some(pool), _) => case.doubts.push(Gap::new(
            format!("Callers wait for pool {}, or give up, though it is not full.", label(pool)),
            "Read the application's log for failures to connect. If the load comes in bursts, sample for longer with --for.",
        ).in_serve("Read the application's log for failures to connect. If the load comes in bursts, a longer --interval evens them out.")),
        _ => {}
    }
}

/// How many more connections may be in use, where `in_use` are now, and what sets that bound.
fn room(case: &Case<'_>, in_use: f64, free: Option<u64>) -> Option<(u64, &'static str)> {
    let by_headroom =
        case.headroom().map(|headroom| headroom.largest_step(1, active_fraction(headroom.running, in_use)));
    tightest([(by_headroom, "the server's headroom"), (free, "the free slots")])
}

fn tightest<const N: usize>(bounds: [(Option<u64>, &'static str); N]) -> Option<(u64, &'static str)> {
    bounds.into_iter().filter_map(|(bound, why)| Some((bound?, why))).min_by_key(|(bound, _)| *bound)
}

fn server_slots(case: &Case<'_>) -> Option<u64> {
    Some(case.readings.server.as_ref()?.slots?.free())
}

/// Free slots on whatever the pods connect to.
fn client_slots(case: &Case<'_>) -> Option<u64> {
    match case.readings.pooler.as_ref().filter(|pooler| !pooler.pools.is_empty()) {
        Some(pooler) => Some(pooler.max_clients?.saturating_sub(pooler.clients as u64)),
        None if case.service.pooler.is_some() || !case.readings.is_direct() => None,
        None => server_slots(case),
    }
}

pub(super) fn as_intended(limit: &Limit) -> String {
    let callers = count(limit.held_back, "caller");
    format!(
        "The limit {} works as intended: it holds back {callers} of a class that is meant to wait.",
        quoted(&limit.name)
    )
}

fn holding_back(case: &mut Case<'_>, limit: &Limit, queues: &Queues<'_>) {
    if limit.holds_back_these_pods {
        case.figures.held_back = Some(limit.held_back);
    } else if let Some(pool) = queues.pool.as_ref().or(queues.starved.as_ref()) {
        let summary = format!("{} Callers also wait for pool {}.", as_intended(limit), label(pool));
        let action = "If this service is of that class, there is nothing to do. If not, its pool is too small.";
        case.find(Cause::LimitReached, summary, action.to_owned());
    }
}

fn full_limit(case: &mut Case<'_>, limit: &Limit, has_headroom: bool) {
    let Limit { name, max, auto, in_use, waiting, refused, .. } = limit;
    let mut raised = None;
    let more = room(case, *in_use, None).map_or(f64::MAX, |(more, _)| more as f64).min(waiting.ceil().max(1.0)) as u64;
    let action = match max {
        _ if case.stalls_limit => {
            "End the stall first. The sessions that are stuck hold the permits, so callers that could run wait too."
                .to_owned()
        }
        _ if case.findings.iter().any(|finding| finding.cause == Cause::ConnectionLeak) => {
            "End the leak first. Its connections hold the permits.".to_owned()
        }
        _ if case.findings.iter().any(|finding| finding.cause.is_the_database()) => {
            "Keep the limit: it protects the server.".to_owned()
        }
        Some(max) if limit.held_back > 0.0 && *in_use < *max as f64 * POOL_FULL => {
            "The limit itself has room. Raise the `max` of the callers' class, or let them wait longer.".to_owned()
        }
        _ if auto.is_some_and(|auto| auto.estimate.or(*max) < Some(auto.bound)) => {
            "It has `max: auto`, and grows by itself if that gives more throughput.".to_owned()
        }
        _ if auto.is_some() => {
            "It has `max: auto`, and is at its upper bound. Raise `bounds.max` only if the server has headroom."
                .to_owned()
        }
        Some(max) if *in_use < *max as f64 / 2.0 => {
            "Little of it is seen in use. Look for bursts, or for a class at its own `max`, before you raise it."
                .to_owned()
        }
        Some(max) if has_headroom && more > 0 => {
            raised = Some(format!("pgheadroom limits set {} --max {}", shell_word(name), max + more));
            format!("The server has headroom: raise the limit from {max} to {}.", max + more)
        }
        _ => "Raise the limit only if the server has headroom.".to_owned(),
    };
    let callers = count(*waiting, "caller");
    let name = quoted(name);
    let refusals = format!("It refuses {} a second.", count(refused.max(0.1), "caller"));
    let mut summary = match max {
        Some(0) => format!("The fleet-wide limit {name} is 0, so it admits nobody."),
        _ if !is_queue(*waiting, *in_use) => {
            format!("The fleet-wide limit {name} is reached, though its line is short.")
        }
        Some(max) if *in_use < *max as f64 * POOL_FULL => format!(
            "The fleet-wide limit {name} has {callers} waiting, though not all of it is seen in use. Their class may be at its own `max`."
        ),
        _ => format!("The fleet-wide limit {name} is full, with {callers} waiting."),
    };
    if *refused > 0.0 {
        summary = format!("{summary} {refusals}");
    }
    let finding = case.find(Cause::LimitReached, summary, format!("{action} More pods do not help."));
    if let Some(command) = raised {
        finding.run("Raise it", command, ADMIN_TOKEN);
    }
}

fn pooler(case: &mut Case<'_>, pool: &PoolerPool, is_starved: bool) {
    let PoolerPool { in_use, waiting, bounds, .. } = pool;
    let [database, user] = [&pool.database, &pool.user].map(|name| quoted(name));
    if is_starved {
        return case.doubts.push(Gap::new(
            format!("Clients queue in PgBouncer for {database}, which has not filled its pool."),
            "Check that it is not paused, and read its log for failures to log in.",
        ));
    }
    let room = room(case, *in_use, server_slots(case));
    let more = room.map_or(u64::MAX, |(more, _)| more).min(waiting.ceil() as u64);
    let action = match (bounds.first(), room) {
        (_, Some((0, why))) => {
            format!("Its pool cannot grow within {why}: shorten transactions, or move to a larger server.")
        }
        (Some((_, size)), _) => {
            let instances = (in_use / *size as f64).round().max(1.0) as u64;
            let grown = size + (more / instances).max(1);
            let settings: Vec<&str> =
                bounds.iter().filter(|(_, bound)| *bound < grown).map(|(setting, _)| *setting).collect();
            format!("Grow the pooler's pool: raise {} for {database} from {size} to {grown}.", settings.join(" and "))
        }
        (None, _) => {
            format!("Grow the pooler's pool for {database} by up to {} in all.", count(more as f64, "connection"))
        }
    };
    let summary = format!("Clients queue in PgBouncer ({} as {user}), and the server has headroom.", number(*waiting));
    case.find(Cause::PoolerQueue, summary, format!("{action} More pods only lengthen the queue."));
}

fn add_pods(case: &mut Case<'_>, pool: &PoolTotal, pods: &Pods) {
    let now = pods.count();
    let per_pod = |size: f64| (size / pods.seen.len() as f64).round().max(1.0) as u64;
    let full = per_pod(pool.size.unwrap_or(pool.in_use));
    let all = per_pod(case.figures.pools.iter().map(|pool| pool.size.unwrap_or(pool.in_use)).sum());
    let demand = pool.demand() * now as f64 / pods.seen.len() as f64;
    let wanted = wanted_replicas(demand, full, case.service.target_utilisation).max(now + 1);
    let in_use = case.figures.in_use.unwrap_or(pool.in_use);
    let by_slots =
        client_slots(case).and_then(|free| replica_cap(free + now * all, all, case.service.update, Phase::Rollout));
    let (allowed, why) = tightest([
        (Some(wanted), ""),
        (case.service.replicas_that_fit.bound(), "the connection budget"),
        (by_slots, "the free slots, with room for a rollout"),
        (room(case, in_use, None).map(|(more, _)| now + more / full), "the server's headroom"),
    ])
    .unwrap_or((wanted, ""));
    case.figures.replicas = Some(allowed.max(now));
    let mut action = match allowed.saturating_sub(now) {
        0 => format!(
            "Demand asks for {wanted} pods, but no more than the {now} there are fit {why}. Shorten the holds, or make room first."
        ),
        more if allowed == wanted => format!("Add {}, from {now} to {allowed}.", count(more as f64, "pod")),
        more => format!(
            "Add {}, from {now} to {allowed}. Demand asks for {wanted}, but no more fit {why}.",
            count(more as f64, "pod")
        ),
    };
    if let Some(max) = case.service.max_replicas.filter(|max| *max < allowed && allowed > now) {
        action += &format!(" That is above the service's maximum of {max}.");
    }
    if case.figures.pod_cpu.is_none() {
        case.notes.push(Gap::new(
            "The pods' CPU against its request is not known. If it is low, a larger pool is the cheaper cure.",
            "Give --cpu-request, with process_cpu_seconds_total on the pods' /metrics, or cAdvisor's series in Prometheus.",
        ).in_serve("It takes both the service's `cpu_request` and the pods' CPU, from process_cpu_seconds_total on their /metrics, cAdvisor's series, or --kubernetes."));
    }
    let summary = format!("Callers wait for pool {}, and the server has headroom.", label(pool));
    case.find(Cause::TooFewPods, summary, action);
}

fn grow_pool(case: &mut Case<'_>, pool: &PoolTotal, pods: &Pods) {
    let seen = pool.processes.max(1);
    let now = (pool.size.unwrap_or(pool.in_use) / seen as f64).round() as u64;
    let wanted = wanted_replicas(pool.demand(), seen, case.service.target_utilisation).max(now + 1);
    let processes = |pods: u64| (seen.saturating_mul(pods) / pool.pods.max(1)).max(1);
    let in_rollout = case.service.in_rollout(pods.count());
    let in_use = case.figures.in_use.unwrap_or(pool.in_use);
    let (allowed, why) = tightest([
        (Some(wanted), ""),
        (case.service.pool_that_fits.bound(), "the connection budget"),
        (
            client_slots(case).map(|free| (free + now * processes(pods.count())) / processes(in_rollout)),
            "the free slots, with room for a rollout",
        ),
        (room(case, in_use, None).map(|(more, _)| now + more / processes(pods.count())), "the server's headroom"),
    ])
    .unwrap_or((wanted, ""));
    case.figures.pool = Some(allowed.max(now));
    let action = match allowed {
        _ if allowed <= now => format!(
            "Demand asks for a pool of {wanted}, but none above {now} fits {why}. Shorten the holds, or run fewer pods with larger pools."
        ),
        _ if allowed == wanted => format!("Grow the pool from {now} to {allowed} in each process."),
        _ => format!(
            "Grow the pool from {now} to {allowed} in each process. Demand asks for {wanted}, but no more fit {why}."
        ),
    };
    let cpu = percent(case.figures.pod_cpu.unwrap_or_default());
    let summary = format!(
        "Callers wait for pool {}, the server has headroom, and pods use only {cpu} of their CPU.",
        label(pool)
    );
    case.find(Cause::PoolTooSmall, summary, action);
}
