//! The top of the page: what is wrong, why, and what is being done.

use maud::{Markup, html};
use pgheadroom_policy::scaling::{Decision, Move};
use pgheadroom_policy::words::{count, quoted, some_of};
use pgheadroom_policy::{Cause, Command, Finding};

use super::{Holder, Limit, Now, Past, Server, Service, Tone, card_id, escaped, hpa};
use crate::diagnosis::commands;
use crate::parts::prose;

const MOST_ROWS: usize = 8;

fn of_cause(cause: Cause) -> (Tone, String) {
    let tone = match cause {
        Cause::Healthy => Tone::Good,
        Cause::CannotTell => Tone::Unknown,
        _ => Tone::Bad,
    };
    (tone, cause.name().replace('_', " "))
}

impl Server {
    pub(super) fn standing(&self) -> (Tone, String) {
        if self.is_stale { (Tone::Unknown, "stale".to_owned()) } else { of_cause(self.diagnosis.lead.cause) }
    }
}

impl Service {
    pub(super) fn standing(&self) -> (Tone, String) {
        let (tone, text) = of_cause(self.decision.cause);
        let Decision { cause, direction, current_replicas, diagnosis, .. } = &self.decision;
        let awaits_pods = *cause == Cause::TooFewPods && diagnosis.figures.pods < *current_replicas;
        let is_in_hand = (*direction == Move::ScaleOut || awaits_pods) && !self.shadow && *cause != Cause::PoolerQueue;
        match tone {
            Tone::Good if is_in_hand => (Tone::Busy, "scaling out".to_owned()),
            _ => (if is_in_hand { Tone::Busy } else { tone }, text),
        }
    }
}

impl Limit {
    /// By its estimate, since the number in force swings around that.
    fn can_grow(&self) -> bool {
        let size = self.search.as_ref().map(|search| search.estimate).or(self.max);
        size.zip(self.tunes_up_to).is_some_and(|(size, bound)| size < bound)
    }

    fn silent_holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().flatten().filter(|holder| holder.silent_for.is_some())
    }

    pub(super) fn standing(&self) -> (Tone, String) {
        let is_in_hand = self.holds_back_only || self.can_grow() && self.refused_per_s == 0.0;
        let (tone, text) = match self {
            _ if self.is_stale => (Tone::Unknown, "stale"),
            _ if self.learning => (Tone::Bad, "learning"),
            _ if self.is_full && !is_in_hand => (Tone::Bad, "limit reached"),
            _ if self.silent_holders().next().is_some() => (Tone::Unknown, "silent holder"),
            _ if self.is_full && self.holds_back_only => (Tone::Good, "holding back, as intended"),
            _ if self.is_full => (Tone::Busy, "full, and tuning itself"),
            _ => (Tone::Good, "healthy"),
        };
        (tone, text.to_owned())
    }
}

struct Row<'a> {
    standing: (Tone, String),
    /// The kind of its card, if it has one.
    kind: Option<&'static str>,
    name: &'a str,
    why: String,
    doing: String,
    todo: String,
    commands: &'a [Command],
    /// The other causes that hold.
    also: &'a [Finding],
}

impl<'a> Row<'a> {
    fn new(standing: (Tone, String), kind: Option<&'static str>, name: &'a str, why: String) -> Self {
        Self { standing, kind, name, why, doing: String::new(), todo: String::new(), commands: &[], also: &[] }
    }

    /// What is in trouble has a card, unless a search hides it.
    fn link(&self, is_searching: bool) -> Option<String> {
        let kind = self.kind?;
        Some(if is_searching {
            format!("?find={}", escaped(self.name))
        } else {
            format!("#{}", card_id(kind, self.name))
        })
    }
}

fn of_server<'a>(server: &'a Server, now: &Now) -> Row<'a> {
    let lead = &server.diagnosis.lead;
    let on_it = now.services.iter().filter(|it| it.server.as_ref() == Some(&server.name) && it.decision.blocked);
    let held: Vec<_> = on_it.filter(|it| !it.shadow).map(held_back).collect();
    let doing = if held.is_empty() { String::new() } else { format!("The gate holds {}.", some_of(held)) };
    let row = Row { doing, ..Row::new(server.standing(), Some("server"), &server.name, lead.summary.clone()) };
    match server.is_stale {
        true => Row { why: "Its readings are stale.".to_owned(), todo: "Read the log of serve.".to_owned(), ..row },
        false => Row { todo: lead.action.clone(), commands: &lead.commands, also: &server.diagnosis.also, ..row },
    }
}

fn held_back(Service { id, decision, .. }: &Service) -> String {
    let [has, asks] = [decision.current_replicas, decision.demanded_replicas].map(|pods| pods.unwrap_or(0));
    format!("{id} at {} (it asks for {asks})", count(has as f64, "pod"))
}

fn of_service<'a>(service: &'a Service, now: u64, past: &Past) -> Row<'a> {
    let decision = &service.decision;
    let standing = service.standing();
    let lead = &decision.diagnosis.lead;
    let (why, todo) = match decision.diagnosis.unseen.first() {
        _ if standing.0 == Tone::Busy => {
            (if lead.cause.is_problem() { lead.summary.clone() } else { String::new() }, String::new())
        }
        _ if lead.cause.is_problem() => (lead.summary.clone(), lead.action.clone()),
        gap => gap.map(|gap| (gap.problem.clone(), gap.fix.clone())).unwrap_or_default(),
    };
    let reason = decision.reason.strip_suffix(&why).unwrap_or(&decision.reason);
    let doing = match hpa::progress(service, now, past) {
        _ if service.shadow => format!("Nothing, since it is in shadow mode. {reason}"),
        Some(progress) => format!("{reason} {progress}"),
        None => reason.to_owned(),
    };
    let commands = if todo == lead.action { &lead.commands[..] } else { &[] };
    Row {
        doing,
        todo,
        commands,
        also: &decision.diagnosis.also,
        ..Row::new(standing, Some("service"), &service.id, why)
    }
}

fn of_limit(limit: &Limit) -> Row<'_> {
    let silent = limit.silent_holders().map(|holder| quoted(&holder.name));
    let standing = limit.standing();
    let mut queue = match limit.max {
        Some(0) => "It is 0, so it admits nobody.".to_owned(),
        _ if limit.counts_connections => format!("It has {} in use.", limit.in_use),
        _ => format!("It has {} in use, and {} waiting.", limit.in_use, count(limit.waiting as f64, "caller")),
    };
    if limit.refused_per_s > 0.0 {
        queue += &format!(" It refuses {} a second.", count(limit.refused_per_s, "caller"));
    }
    let (why, doing, todo) = match limit {
        _ if limit.is_stale => ("Its store does not answer.".to_owned(), "Nothing new is granted.", "Check the store."),
        _ if limit.learning => (
            "After a restart or a failover, not all that is held is known.".to_owned(),
            "Nothing is granted until its holders have reported, or their time has passed.",
            "",
        ),
        _ if standing.0 == Tone::Busy => (queue, "It grows by itself, if that gives more throughput.", ""),
        _ if standing.0 == Tone::Bad => (
            queue,
            "Callers are served in turn, and refused when the line is full or their wait ends.",
            match limit.tunes_up_to {
                Some(_) if limit.can_grow() => {
                    "It grows by itself, if that gives more throughput. Until then, let callers wait longer."
                }
                Some(_) => "It is at its upper bound. Raise `bounds.max`, if the server has headroom.",
                None if limit.applications.iter().any(|it| it.class.is_some()) => {
                    "If their class is at its own `max`, raise that. Otherwise raise the limit, if the server has headroom."
                }
                None => "Raise the limit, if the server has headroom.",
            },
        ),
        _ => (
            format!("Nothing is heard from {}.", some_of(silent)),
            "What they hold stays counted.",
            "If they are gone for good, free it with `pgheadroom limits evict`.",
        ),
    };
    Row { doing: doing.to_owned(), todo: todo.to_owned(), ..Row::new(standing, Some("limit"), &limit.name, why) }
}

/// Also gives its headline.
pub(super) fn render(now: &Now, past: &Past, is_searching: bool) -> (String, Markup) {
    // A server's trouble is told once, not for each of its services.
    let is_told = |service: &&Service| {
        let shares = |server: &Server| !server.is_stale && server.diagnosis.lead.cause == service.decision.cause;
        let mut own = now.servers.iter().filter(|server| service.server.as_ref() == Some(&server.name));
        service.decision.cause.is_the_database() && own.any(shares)
    };
    let faults =
        now.faults.iter().map(|fault| Row::new((Tone::Bad, "configuration".to_owned()), None, "serve", fault.clone()));
    let mut rows: Vec<Row> = (now.servers.iter().map(|server| of_server(server, now)))
        .chain(now.services.iter().filter(|service| !is_told(service)).map(|it| of_service(it, now.time, past)))
        .chain(now.limits.iter().map(of_limit))
        .chain(faults)
        .filter(|row| row.standing.0 != Tone::Good)
        .collect();
    rows.sort_by_key(|row| row.standing.0);
    let watched = [(now.servers.len(), "server"), (now.services.len(), "service"), (now.limits.len(), "limit")];
    let is_empty = watched.iter().all(|(how_many, _)| *how_many == 0);
    let problems = rows.iter().filter(|row| row.standing.0 == Tone::Bad).count();
    let is_scaling_out = now.services.iter().any(|service| service.standing().0 == Tone::Busy);
    let (class, headline) = match rows.first().map(|row| row.standing.0) {
        Some(Tone::Bad) => ("bad", count(problems as f64, "problem")),
        Some(Tone::Unknown) => ("warn", "Cannot tell".to_owned()),
        Some(_) if is_scaling_out => ("busy", "Scaling out".to_owned()),
        Some(_) => ("busy", "Callers wait for a limit".to_owned()),
        None if is_empty => ("warn", "Nothing is watched".to_owned()),
        None if now.servers.is_empty() && now.services.is_empty() => ("good", "No limit is full".to_owned()),
        None => ("good", "Nothing is wrong".to_owned()),
    };
    let watched = watched.into_iter().filter(|(how_many, _)| *how_many > 0);
    let watched = watched.map(|(how_many, what)| count(how_many as f64, what)).collect::<Vec<_>>().join(", ");
    let markup = html! {
        section #summary.card.(class) {
            div.title { h2 role="status" { (headline) } span.lead { @if !is_empty { "watching " (watched) } } }
            @if is_empty {
                p { "Give " code { "serve" } " your manifests or a " code { "pgheadroom.yaml" } ", or try " code { "pgheadroom demo" } "." }
            }
            @for row in rows.iter().take(MOST_ROWS) {
                div.finding {
                    div.title { a href=[row.link(is_searching)] { (row.name) } (row.standing.0.tag(&row.standing.1)) }
                    dl.terms {
                        @for (term, text) in [("Why", &row.why), ("Being done", &row.doing), ("To do", &row.todo)] {
                            @if !text.is_empty() { dt { (term) } dd { (prose(text)) } }
                        }
                        @if !row.commands.is_empty() { dt { "Commands" } dd { (commands(row.commands)) } }
                        @for other in row.also { dt { "Also" } dd { b { (of_cause(other.cause).1) ". " } (prose(&other.summary)) } }
                    }
                }
            }
            @if rows.len() > MOST_ROWS { p.lead { "And " (rows.len() - MOST_ROWS) " more, below." } }
        }
    };
    (headline, markup)
}
