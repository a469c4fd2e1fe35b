//! A server, a service and a limit, each in full.

use maud::{Markup, html};
use pgheadroom_policy::scaling::Gate;
use pgheadroom_policy::words::seconds;

use super::past::{Figure, Past};
use super::{Application, Limit, Now, Search, Server, Service, Tone, card_id, clock, escaped, hpa};
use crate::axis::Axis;
use crate::chart::{Chart, Line, Pen};
use crate::curve::Curve;
use crate::diagnosis;
use crate::parts::{date_and_time, figure, prose, table, whole};

fn chart(past: &Past, name: &str, title: &str, lines: &[(&str, Pen, Figure)]) -> Markup {
    let line = |&(title, pen, figure)| Line { name: title, pen, values: past.values(name, figure) };
    let has_gate = lines.iter().any(|(.., figure)| matches!(figure, Figure::Demand | Figure::Replicas));
    let closed = || ("gate closed", past.values(name, Figure::GateClosed).iter().map(Option::is_some).collect());
    let most = |figure| past.values(name, figure).into_iter().flatten().fold(1.0, f64::max);
    let has_replicas = lines.iter().any(|(.., figure)| *figure == Figure::Replicas);
    let ceiling = has_replicas
        .then(|| [Figure::Replicas, Figure::Allowed, Figure::Cap].map(most).into_iter().fold(0.0, f64::max) * 1.5);
    let chart = Chart::new(title, Axis::UntilNow(past.span() as i64), lines.iter().map(line).collect());
    Chart { ceiling, shading: has_gate.then(closed), ..chart }.render()
}

fn card(
    kind: &str,
    name: &str,
    (tone, standing): (Tone, String),
    tags: Markup,
    figures: &[(&str, String)],
    rest: Markup,
) -> Markup {
    html! {
        article.card.is-stale[standing == "stale"] id=(card_id(kind, name)) {
            div.title { h3 { (name) } (tone.tag(&standing)) (tags) }
            dl.numbers { @for (term, value) in figures { div { dt { (term) } dd { (value) } } } }
            (rest)
        }
    }
}

pub(super) fn server(server: &Server, now: &Now, past: &Past) -> Markup {
    let figures = &server.diagnosis.figures;
    let in_use = |id: &str| now.services.iter().find(|it| it.id == id)?.decision.diagnosis.figures.in_use;
    let mut clients: Vec<_> = server.clients.iter().collect();
    clients.sort_by_key(|client| std::cmp::Reverse(client.slots));
    let rows = clients.iter().map(|client| {
        let in_use = in_use(&client.name);
        let share = client.slots.zip(figures.usable);
        let cells = vec![whole(client.slots), whole(client.planned), figure(in_use)];
        (client.name.as_str(), share.map(|(slots, usable)| slots as f64 / usable.max(1) as f64), cells)
    });
    let numbers = [
        ("Slots used", format!("{} of {}", whole(figures.slots_used), whole(figures.usable))),
        ("Running", figure(figures.running)),
        ("Headroom", figure(figures.headroom)),
        ("Waiting for locks", figure(figures.lock_waiters)),
        ("Idle in transaction", figure(figures.idle_in_transaction)),
    ];
    let lines = [
        ("running", Pen::First, Figure::Running),
        ("waiting for locks", Pen::Second, Figure::LockWaiters),
        ("no headroom left", Pen::Bound, Figure::Capacity),
    ];
    let slots = [("used", Pen::First, Figure::SlotsUsed), ("usable", Pen::Bound, Figure::SlotsUsable)];
    let rest = html! {
        div.charts {
            (chart(past, &server.name, "Sessions", &lines))
            (chart(past, &server.name, "Slots", &slots))
            @if !clients.is_empty() {
                (table("Slots by service", &["Service", "Slots", "At most", "In use"], rows.collect()))
            }
        }
        (diagnosis::work(&server.diagnosis))
        (diagnosis::locks(&server.diagnosis))
        details { summary { "Evidence" } (diagnosis::evidence(&server.diagnosis)) }
    };
    card("server", &server.name, server.standing(), html! {}, &numbers, rest)
}

pub(super) fn service(service: &Service, now: u64, past: &Past) -> Markup {
    let id = &service.id;
    let decision = &service.decision;
    let tags = html! {
        span.tag.warn[decision.gate == Gate::Closed] { "gate " (decision.gate.name()) }
        @if service.shadow { span.tag { "shadow" } }
        @if let Some(server) = &service.server { span.lead { "on " (server) } }
    };
    let numbers = [
        ("Demand", figure(decision.diagnosis.figures.demand)),
        ("Replicas", whole(decision.current_replicas)),
        ("Wanted", whole(decision.demanded_replicas)),
        ("Allowed", whole(decision.replicas)),
        ("Cap", whole(decision.cap)),
    ];
    let replicas = [
        ("replicas", Pen::First, Figure::Replicas),
        ("wanted", Pen::Second, Figure::Asked),
        ("allowed", Pen::Third, Figure::Allowed),
        ("cap", Pen::Bound, Figure::Cap),
    ];
    let rest = html! {
        p.reason { (prose(&decision.reason)) @if let Some(progress) = hpa::progress(service, now, past) { " " (progress) } }
        ul.warnings { @for warning in &service.warnings { li { (prose(warning)) } } }
        div.charts {
            (chart(past, id, "Demand", &[("in use and waiting", Pen::First, Figure::Demand)]))
            (chart(past, id, "Pods", &replicas))
        }
        details {
            summary { "Decisions and evidence" }
            (diagnosis::evidence(&decision.diagnosis))
            table.log { tbody { @for it in past.decisions(id) {
                tr { td { (clock(it.time)) } td { (it.direction.name().replace('_', " ")) } td { (prose(&it.reason)) } }
            } } }
        }
    };
    card("service", id, service.standing(), tags, &numbers, rest)
}

fn search(search: &Search, in_force: u32) -> Markup {
    html! {
        p.reason { (super::search_status(search.estimate, in_force, search.why)) }
        div.charts {
            (Curve { points: &search.curve, in_force, estimate: search.estimate }.render())
            @if !search.changes.is_empty() {
                div.changes tabindex="0" role="region" aria-label="Changes of the estimate" {
                    table.log { tbody { @for it in &search.changes {
                        tr { td { (clock(it.time)) } td { (it.from) " → " (it.to) } td { (it.why) } }
                    } } }
                }
            }
        }
    }
}

fn applications(limit: &Limit) -> Markup {
    let title = |it: &Application| {
        let name = if it.name.is_empty() { "(no name)" } else { &it.name };
        if it.role.is_empty() { name.to_owned() } else { format!("{name}, as {}", it.role) }
    };
    let mut applications: Vec<_> = limit.applications.iter().map(|it| (title(it), it)).collect();
    applications.sort_by_key(|(_, it)| std::cmp::Reverse(it.in_use + it.waiting + it.stalled));
    let rows = applications.iter().map(|(title, it)| {
        let class = it.class.clone().unwrap_or_else(|| "–".to_owned());
        let cells = vec![class, it.in_use.to_string(), it.waiting.to_string(), it.stalled.to_string()];
        (title.as_str(), limit.max.map(|max| it.in_use as f64 / f64::from(max.max(1))), cells)
    });
    table("Applications", &["Application", "Class", "In use", "In line", "Stalled"], rows.collect())
}

pub(super) fn limit(limit: &Limit, past: &Past, is_live: bool) -> Markup {
    let name = &limit.name;
    let known = |count: u64| whole(Some(count).filter(|_| !limit.is_stale));
    let in_line = |count: u64| if limit.counts_connections { whole(None) } else { known(count) };
    let numbers = [
        ("In use", limit.max.map_or(known(limit.in_use), |max| format!("{} of {max}", known(limit.in_use)))),
        ("In line", in_line(limit.waiting)),
        ("Stalled", known(limit.stalled)),
        ("Overdrawn", known(limit.overdrawn)),
        ("Holders", whole(limit.holders.as_ref().map(|holders| holders.len() as u64))),
        ("Admitted", limit.outcomes[0].to_string()),
        ("Not admitted", limit.outcomes[1].to_string()),
    ];
    let mut holders: Vec<_> = limit.holders.iter().flatten().collect();
    holders.sort_by_key(|it| std::cmp::Reverse((it.silent_for.is_some(), it.in_use.max(it.share.unwrap_or(0).into()))));
    let rows = holders.iter().map(|it| {
        let share = it.share.filter(|share| *share > 0).map_or("–".to_owned(), |share| share.to_string());
        let silent = it.silent_for.map_or("–".to_owned(), |time| seconds(time as f64));
        let used = limit.max.map(|max| it.in_use as f64 / f64::from(max.max(1)));
        (it.name.as_str(), used, vec![it.in_use.to_string(), share, in_line(it.waiting), silent])
    });
    let permits = [
        ("in use", Pen::First, Figure::InUse),
        ("in line", Pen::Second, Figure::Waiting),
        ("max", Pen::Bound, Figure::Max),
    ];
    let callers = [("admitted", Pen::First, Figure::Admitted), ("not admitted", Pen::Second, Figure::Refused)];
    let rest = html! {
        p.lead {
            "Admitted and not admitted are counted since "
            @if is_live { (date_and_time(limit.counted_since as i64)) " UTC, when this replica started." } @else { (clock(limit.counted_since)) "." }
        }
        @if let Some((found, in_force)) = limit.search.as_ref().zip(limit.max) { (search(found, in_force)) }
        @else if limit.tunes_up_to.is_some() { p { "It has not seen enough work for an estimate." } }
        div.charts { (chart(past, name, "Permits", &permits)) (chart(past, name, "Callers a second, at this replica", &callers)) }
        @if !limit.applications.is_empty() { (applications(limit)) }
        @if !holders.is_empty() { (table("Holders", &["Holder", "In use", "Share", "In line", "Silent for"], rows.collect())) }
        @if is_live {
            p { a href={ "history?limit=" (escaped(name)) } { "Each admission, and percentiles of the wait" } }
        }
    };
    let tags = html! { @if limit.tunes_up_to.is_some() { span.tag { "auto" } } span.lead { (limit.kind) } };
    card("limit", name, limit.standing(), tags, &numbers, rest)
}
