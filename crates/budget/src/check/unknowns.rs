//! Findings about what the input does not say, each with the one setting that settles it.

use super::Analysis;
use super::figures::per_database;
use super::flow::Limited;
use crate::{Code, Count, Destination, Excess, Fact, Finding, Instances, Service, Severity};

pub(super) fn findings(analysis: &Analysis<'_>) -> Vec<Finding> {
    let fleet = analysis.fleet;
    let mut findings = Vec::new();
    for service in fleet.services.iter().filter(|service| service.scale.max.count != Count::ZERO) {
        of_service(analysis, service, &mut findings);
    }
    for index in 0..fleet.poolers.len() {
        of_pooler(analysis, index, &mut findings);
    }
    findings.extend((0..fleet.servers.len()).filter_map(|index| of_server(analysis, index)));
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

/// The annotation and the flag that give a service's `key`.
fn settle(service: &Service, key: &str, value: &str) -> String {
    let flag = format!("`--set {}.{key}={value}`", service.handle);
    match service.annotatable {
        true => format!("Settle it with the annotation `pgheadroom/{key}: \"{value}\"`, or {flag}."),
        false => format!("Settle it with {flag}."),
    }
}

fn of_service(analysis: &Analysis<'_>, service: &Service, findings: &mut Vec<Finding>) {
    let id = &service.id;
    let by = service.scale.pods().map(|pods| (*pods * service.per_pod()).low.try_into().unwrap_or(i64::MAX));
    let mut push =
        |finding: Finding| findings.push(Finding { excess: Some(Excess { by, unbounded: false }), ..finding });

    if service.scale.max.is_unknown() {
        let finding = unknown(Code::UnknownReplicas, id, "the number of pods", &service.scale.max);
        push(finding.advise(settle(service, "replicas", "N")));
    }
    if let Some(pool) = service.pools.iter().find(|pool| pool.processes.is_unknown()) {
        let finding = unknown(Code::UnknownProcesses, id, "the number of processes in a pod", &pool.processes);
        push(finding.advise(settle(service, "processes", "N")));
    }
    if let Some(at) = service.pools.iter().position(|pool| !pool.per_process().is_certain()) {
        let pool = &service.pools[at];
        let fact = pool.overflow.as_ref().filter(|_| !pool.size.is_unknown()).unwrap_or(&pool.size);
        push(match at {
            0 if fact.count.low == 0 => unknown(Code::UnknownPool, id, "the pool size", fact)
                .advise(settle(service, "pool", "N"))
                .advise(format!("If it is no database client: `--set {}.ignore=true`.", service.handle)),
            0 => unknown(Code::UnknownPool, id, "the pool size", fact).advise(settle(service, "pool", "N")),
            _ => {
                let sizes: Vec<String> = (service.pools.iter())
                    .map(|pool| pool.per_process().exact().map_or("N".to_owned(), |size| size.to_string()))
                    .collect();
                unknown(Code::UnknownPool, id, &format!("the size of the pool for {}", pool.name), fact).advise(settle(
                    service,
                    "pool",
                    &sizes.join(","),
                ))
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
        push(finding.advise(settle(service, "server", "NAME")));
    }
}

fn of_pooler(analysis: &Analysis<'_>, index: usize, findings: &mut Vec<Finding>) {
    let (pooler, flow) = (&analysis.fleet.poolers[index], analysis.judged());
    let name = &pooler.name;
    let mut facts: Vec<(&str, &Fact)> = Vec::new();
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
        findings.push(finding.advise(format!("Add it to the input, or settle it with `{}`.", flags.join(" "))));
    } else if let Some(each) = per_database(analysis, index).filter(|_| flow.output(index).most().is_none()) {
        let message = format!(
            "{name}: it opens {each} (steady / rollout / drain) for each database in use, and the input does not say how many are."
        );
        let finding = Finding::new(Severity::Unknown, Code::UnknownPooler, name, &pooler.source, message);
        let excess = Excess { by: each.map(|each| each.low.try_into().unwrap_or(i64::MAX)), unbounded: false };
        let advice = format!("Add its clients' manifests, or settle it with `--set {name}.databases=N`.");
        findings.push(Finding { excess: Some(excess), ..finding.advise(advice) });
    }
    if flow.poolers[index].lost {
        let message = format!("{name}: the input does not say which server this pooler connects to.");
        let finding = Finding::new(Severity::Unknown, Code::UnknownServer, name, &pooler.source, message);
        findings.push(finding.advise(format!("Settle it with `--set {name}.server=NAME`.")));
    }
}

fn of_server(analysis: &Analysis<'_>, index: usize) -> Option<Finding> {
    let (server, on) = (&analysis.fleet.servers[index], Limited::Server(index));
    if server.usable().is_certain() || analysis.judged().load(on) == Count::ZERO {
        return None;
    }
    let name = &server.name;
    let finding = match (server.max_connections.is_unknown(), analysis.fleet.servers.len()) {
        (false, _) => unknown(Code::UnknownLimit, name, "the number of reserved slots", &server.reserved)
            .advise(format!("Settle it with `--set {name}.reserved=N`.")),
        (true, servers) => {
            let flag =
                if servers == 1 { "--max-connections N".to_owned() } else { format!("--set {name}.max_connections=N") };
            unknown(Code::UnknownLimit, name, "max_connections", &server.max_connections)
                .advise(format!("Run `SHOW max_connections` on it, and pass `{flag}`."))
        }
    };
    Some(Finding { excess: Some(analysis.excess(on)), ..finding })
}
