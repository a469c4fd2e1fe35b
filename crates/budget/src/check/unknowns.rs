//! Findings about what the input does not say, each with the one setting that settles it.

use super::Analysis;
use super::figures::per_database;
use super::fixes::Setting;
use super::flow::Limited;
use crate::report::Fit;
use crate::{Code, Count, Destination, Excess, Fact, Finding, Instances, Rank, Section, Service, Severity};

pub(super) fn findings(analysis: &Analysis<'_>) -> Vec<Finding> {
    let fleet = analysis.fleet;
    let mut findings = Vec::new();
    for (index, service) in fleet.services.iter().enumerate() {
        if service.scale.max.count != Count::ZERO {
            of_service(analysis, index, &mut findings);
        }
    }
    for index in 0..fleet.poolers.len() {
        of_pooler(analysis, index, &mut findings);
    }
    findings.extend((0..fleet.servers.len()).filter_map(|index| of_server(analysis, index)));
    let from_files = fleet.servers.iter().filter(|server| server.max_connections.rank != Rank::User);
    findings.extend(from_files.filter_map(|server| server.caveat.clone()));
    if fleet.services.is_empty() && fleet.poolers.is_empty() {
        let message = "No database client was found, so nothing was checked.".to_owned();
        let finding = Finding::new(Severity::Unknown, Code::NothingToCheck, "", &crate::Source::named(""), message);
        let advice = match fleet.passed_over.first() {
            Some(first) => format!("If one of those passed over is a client, say so: `--set {}.pool=N`.", first.id),
            None => {
                "Give the services' manifests too, or describe them under `services` in pgheadroom.yaml.".to_owned()
            }
        };
        findings.push(Finding { source: None, ..finding.advise(advice) });
    }
    findings
}

fn unknown(code: Code, subject: &str, what: &str, fact: &Fact) -> Finding {
    let message = format!("{subject}: {what} is unknown ({}).", fact.note);
    Finding::new(Severity::Unknown, code, subject, &fact.source, message)
}

/// Adds the annotation and the flag that give a service's `key`.
fn settle(finding: Finding, service: &Service, key: &'static str, value: &str) -> Finding {
    let flag = format!("`--set {}.{key}={value}`", service.handle);
    let advice = match service.annotatable {
        true => format!("Settle it with the annotation `pgheadroom/{key}: \"{value}\"`, or {flag}."),
        false => format!("Settle it with {flag}."),
    };
    finding.advise(advice).ask(Section::Services, &service.handle, key)
}

/// How large an unknown setting may be. `what` names it in a sentence.
fn break_even(analysis: &Analysis<'_>, index: usize, setting: Setting, what: &str) -> Option<String> {
    let fit = analysis.fixes.search_for(analysis.fleet, analysis.judged(), index).largest(setting);
    let is_a_pool = matches!(setting, Setting::Pool | Setting::OtherPool(_));
    match (fit, analysis.room_for(index)) {
        (Fit::UpTo(most), _) => Some(format!("It fits while {what} is {most} or less.")),
        (Fit::AtBest(_), Some(room)) if is_a_pool => {
            Some(format!("It fits while each unknown pool is {room} or less."))
        }
        (Fit::AtBest(most), _) => Some(format!("It is over if {what} is more than {most}.")),
        (Fit::Never | Fit::Unconstrained, _) => None,
    }
}

/// Says that the servers fit, if they do so only because a pooler stands before them.
fn behind_a_pooler(analysis: &Analysis<'_>, index: usize) -> Option<String> {
    let flow = analysis.judged();
    let limits = &analysis.fixes.services[index].limits;
    let pooled = limits.iter().any(|on| matches!(on, Limited::PoolerClients(_)));
    let mut servers = limits.iter().filter(|on| matches!(on, Limited::Server(_))).peekable();
    let bounded = servers.peek().is_some() && servers.all(|on| flow.load(*on).certainly_within(flow.capacity(*on)));
    (pooled && bounded).then(|| "The server fits whatever it is, since a pooler bounds it.".to_owned())
}

fn of_service(analysis: &Analysis<'_>, index: usize, findings: &mut Vec<Finding>) {
    let service = &analysis.fleet.services[index];
    let id = &service.id;
    let by = service.scale.pods().map(|pods| (*pods * service.per_pod()).low.try_into().unwrap_or(i64::MAX));
    let mut push = |finding: Finding| {
        let severity = if analysis.is_harmless(index) { Severity::Warning } else { Severity::Unknown };
        findings.push(Finding { severity, excess: Some(Excess { by, unbounded: false }), ..finding });
    };
    let report = |code, what: &str, fact: &Fact, setting, short: &str| {
        let mut finding = unknown(code, id, what, fact);
        finding.advice.extend(behind_a_pooler(analysis, index));
        finding.advice.extend(break_even(analysis, index, setting, short));
        finding
    };

    if service.scale.max.is_unknown() && !service.is_self_contained() {
        let what = "the number of pods";
        let finding = report(Code::UnknownReplicas, what, &service.scale.max, Setting::Replicas, what);
        push(settle(finding, service, "replicas", "N"));
    }
    if let Some(pool) = service.pools.iter().find(|pool| pool.processes.is_unknown()) {
        let what = "the number of processes in a pod";
        let finding = report(Code::UnknownProcesses, what, &pool.processes, Setting::Processes, "their number");
        push(settle(finding, service, "processes", "N"));
    }
    if let Some(at) = service.pools.iter().position(|pool| !pool.per_process().is_certain()) {
        let pool = &service.pools[at];
        let fact = pool.overflow.as_ref().filter(|_| pool.size.count.is_certain()).unwrap_or(&pool.size);
        let threads = pool.threads.as_ref().filter(|_| pool.limit().is_certain());
        push(match (threads, at) {
            (Some(threads), _) => {
                let finding =
                    report(Code::UnknownPool, "the number of threads", threads, Setting::Threads, "their number");
                settle(finding, service, "threads", "N")
            }
            (None, 0) => {
                let finding = report(Code::UnknownPool, "the pool size", fact, Setting::Pool, "the pool");
                let mut finding = settle(finding, service, "pool", "N");
                if fact.count.low == 0 {
                    finding
                        .advice
                        .push(format!("If it is no database client: `--set {}.ignore=true`.", service.handle));
                }
                finding
            }
            (None, _) => {
                let size = |pool: &crate::Pool| pool.per_process().exact().map_or("N".to_owned(), |n| n.to_string());
                let sizes: Vec<String> = service.pools.iter().map(size).collect();
                let what = format!("the size of the pool for {}", pool.name);
                let finding = report(Code::UnknownPool, &what, fact, Setting::OtherPool(at), "that pool");
                settle(finding, service, "pool", &sizes.join(","))
            }
        });
    }
    // Whether it is a client at all comes first.
    if let Some(pool) =
        service.pools.iter().find(|pool| pool.route.to == Destination::Unknown && pool.size.count.low > 0)
    {
        let fleet = analysis.fleet;
        let names =
            fleet.poolers.iter().map(|pooler| &*pooler.name).chain(fleet.servers.iter().map(|server| &*server.name));
        let names: Vec<&str> = names.take(6).collect();
        let message = format!("{id}: the input does not say where {} leads (to {}?).", pool.name, names.join(", or "));
        let finding = Finding::new(Severity::Unknown, Code::UnknownServer, id, &service.source, message);
        push(settle(finding, service, "server", "NAME"));
    }
}

fn of_pooler(analysis: &Analysis<'_>, index: usize, findings: &mut Vec<Finding>) {
    let pooler = &analysis.fleet.poolers[index];
    let flow = analysis.judged();
    let name = &pooler.name;
    let mut facts: Vec<(&'static str, &Fact)> = Vec::new();
    if let Instances::Own(scale) = &pooler.instances {
        facts.push(("replicas", &scale.max));
    }
    if !flow.arrivals(Destination::Pooler(index)).is_empty() {
        facts.push(("max_clients", &pooler.max_clients));
    }
    facts.extend(pooler.max_user_connections.iter().map(|fact| ("max_user_connections", fact)));
    for alias in &pooler.aliases {
        facts.push(("pool", &alias.pool));
        facts.extend(alias.reserve.iter().map(|fact| ("reserve", fact)));
        facts.extend(alias.max_db_connections.iter().map(|fact| ("max_db_connections", fact)));
    }
    facts.retain(|(_, fact)| fact.is_unknown());
    facts.sort_by_key(|(key, _)| *key);
    facts.dedup_by_key(|(key, _)| *key);

    if let Some((_, first)) = facts.first() {
        let flags: Vec<String> = facts.iter().map(|(key, _)| format!("--set {name}.{key}=N")).collect();
        let finding = unknown(Code::UnknownPooler, name, "part of this pooler's configuration", first);
        let finding = facts.iter().fold(finding, |finding, (key, _)| finding.ask(Section::Poolers, name, key));
        findings.push(finding.advise(format!("Add it to the input, or settle it with `{}`.", flags.join(" "))));
    } else if let Some(each) = per_database(analysis, index).filter(|_| flow.output(index).most().is_none()) {
        let message = format!(
            "{name}: it opens {each} (steady / rollout / drain) for each database in use, and the input does not say how many are."
        );
        let finding = Finding::new(Severity::Unknown, Code::UnknownPooler, name, &pooler.source, message);
        let excess = Excess { by: each.map(|each| each.low.try_into().unwrap_or(i64::MAX)), unbounded: false };
        let advice = format!("Add its clients' manifests, or settle it with `--set {name}.databases=N`.");
        findings
            .push(Finding { excess: Some(excess), ..finding.advise(advice).ask(Section::Poolers, name, "databases") });
    }
    if flow.poolers[index].lost {
        let message = format!("{name}: the input does not say which server this pooler connects to.");
        let finding = Finding::new(Severity::Unknown, Code::UnknownServer, name, &pooler.source, message);
        findings.push(finding.advise(format!("Settle it with `--set {name}.server=NAME`.")).ask(
            Section::Poolers,
            name,
            "server",
        ));
    }
}

fn of_server(analysis: &Analysis<'_>, index: usize) -> Option<Finding> {
    let server = &analysis.fleet.servers[index];
    let on = Limited::Server(index);
    let load = analysis.judged().load(on);
    let capacity = analysis.judged().capacity(on);
    let is_an_estimate = capacity.most().is_some() && capacity.low > 0;
    // An open-ended load has a finding of its own, whose break-even holds for the estimate's low end.
    let is_outside = load.certainly_exceeds(capacity) || load.most().is_none() && load.low <= capacity.low;
    if server.usable().is_certain() || load.certainly_within(capacity) || is_an_estimate && is_outside {
        return None;
    }
    let name = &server.name;
    let about = |what: &str, fact: &Fact| {
        let finding = unknown(Code::UnknownLimit, name, what, fact);
        let when = analysis.fail_on.when();
        let within =
            format!("{name}: {load} connections {when} may or may not fit in {capacity} usable slots ({}).", fact.note);
        if is_an_estimate { Finding { message: within, ..finding } } else { finding }
    };
    let finding = match (!server.max_connections.count.is_certain(), analysis.fleet.servers.len()) {
        (false, _) => about("the number of reserved slots", &server.reserved)
            .advise(format!("Settle it with `--set {name}.reserved=N`."))
            .ask(Section::Servers, name, "reserved"),
        (true, servers) => {
            let flag =
                if servers == 1 { "--max-connections N".to_owned() } else { format!("--set {name}.max_connections=N") };
            let mut finding = about("max_connections", &server.max_connections);
            let needed = load.most().or(load.least()).map(|load| server.max_connections_for(load));
            let bound = if load.most().is_some() { "" } else { "at least " };
            finding.advice.extend(needed.map(|needed| format!("It needs max_connections of {bound}{needed}.")));
            finding.advise(format!("Run `SHOW max_connections` on it, and pass `{flag}`.")).ask(
                Section::Servers,
                name,
                "max_connections",
            )
        }
    };
    Some(Finding { excess: Some(analysis.excess(on)), ..finding })
}
