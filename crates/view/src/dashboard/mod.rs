//! The dashboard: is anything wrong, why, and what is being done?

mod cards;
pub mod demo;
mod hpa;
mod incidents;
mod past;
mod summary;

use std::fmt::Display;

use maud::{Markup, PreEscaped, html};
use pgheadroom_policy::Diagnosis;
use pgheadroom_policy::record::Incident;
use pgheadroom_policy::scaling::Decision;

pub use self::past::{Past, STEP};
use crate::page::page;

/// The page's only script.
pub const SCRIPT: &str = include_str!("live.js");

/// Of each kind, with those in trouble first. The search finds the rest.
const MOST_CARDS: usize = 24;

/// All that is known at one instant.
#[derive(Clone, Default)]
pub struct Now {
    /// Seconds, from some midnight in UTC.
    pub time: u64,
    pub servers: Vec<Server>,
    pub services: Vec<Service>,
    pub limits: Vec<Limit>,
    /// The latest first.
    pub incidents: Vec<Incident>,
    /// Faults of `serve` itself.
    pub faults: Vec<String>,
}

#[derive(Clone)]
pub struct Server {
    pub name: String,
    /// From the server's side alone.
    pub diagnosis: Diagnosis,
    pub clients: Vec<Client>,
    pub is_stale: bool,
}

/// A service, or all the clients that are none.
#[derive(Clone)]
pub struct Client {
    pub name: String,
    pub slots: Option<u64>,
    /// At maximum replicas.
    pub planned: Option<u64>,
}

#[derive(Clone)]
pub struct Service {
    pub id: String,
    pub server: Option<String>,
    pub decision: Decision,
    pub shadow: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Limit {
    pub name: String,
    pub max: Option<u32>,
    /// Its `bounds.max`, if it has `max: auto`.
    pub tunes_up_to: Option<u32>,
    pub search: Option<Search>,
    /// Such as "transactions, by leases".
    pub kind: String,
    pub in_use: u64,
    pub waiting: u64,
    /// Its holders are agents. Their clients wait in PgBouncer, and are no part of `waiting`.
    pub counts_connections: bool,
    /// Open transactions that have given their permits back.
    pub stalled: u64,
    /// The part of `in_use` that runs without a permit.
    pub overdrawn: u64,
    /// Callers have been waiting for some seconds or are being refused, or it is 0.
    pub is_full: bool,
    /// All of them are of classes that are meant to wait.
    pub holds_back_only: bool,
    pub learning: bool,
    pub is_stale: bool,
    /// Callers who were admitted, and who were not, as far as this replica has been told.
    pub outcomes: [u64; 2],
    /// When it began to count those, in the terms of [`Now::time`].
    pub counted_since: u64,
    pub outcomes_per_s: [f64; 2],
    /// At any replica.
    pub refused_per_s: f64,
    /// Absent if the limit did not answer.
    pub holders: Option<Vec<Holder>>,
    pub applications: Vec<Application>,
}

/// What a limit with `max: auto` has found.
#[derive(Clone)]
pub struct Search {
    pub estimate: u32,
    /// Why the limit in force is what it is.
    pub why: &'static str,
    /// Of the estimate, the latest first.
    pub changes: Vec<Change>,
    /// A limit and its throughput, by rising limit.
    pub curve: Vec<(u32, f64)>,
}

/// Says where a search stands. `why` is that of [`Search`].
pub fn search_status(estimate: impl Display, in_force: impl Display, why: &str) -> String {
    format!("Its estimate of the best limit is {estimate}. With {in_force} in force just now, {why}.")
}

#[derive(Clone)]
pub struct Change {
    pub time: u64,
    pub from: u32,
    pub to: u32,
    pub why: &'static str,
}

#[derive(Clone, Default)]
pub struct Application {
    pub name: String,
    pub role: String,
    pub class: Option<String>,
    pub in_use: u64,
    pub waiting: u64,
    pub stalled: u64,
}

#[derive(Clone)]
pub struct Holder {
    pub name: String,
    pub in_use: u64,
    pub waiting: u64,
    pub share: Option<u32>,
    /// Seconds, if that is too long.
    pub silent_for: Option<u64>,
}

/// How something stands. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tone {
    Bad,
    Unknown,
    Busy,
    Good,
}

impl Tone {
    fn tag(self, text: &str) -> Markup {
        let class = ["bad", "warn", "busy", "good"][self as usize];
        html! { span.tag.(class) { (text) } }
    }
}

fn clock(time: u64) -> String {
    format!("{:02}:{:02}:{:02}", time / 3600 % 24, time / 60 % 60, time % 60)
}

/// A name as one part of a URL or an `id`.
fn escaped(name: &str) -> String {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string()
}

fn card_id(kind: &str, name: &str) -> String {
    format!("{kind}-{}", escaped(name))
}

fn section<T>(
    title: &str,
    items: &[T],
    search: &str,
    rank: impl Fn(&T) -> (Tone, &str),
    card: impl Fn(&T) -> Markup,
) -> Markup {
    let mut found: Vec<&T> = items.iter().filter(|item| rank(item).1.to_lowercase().contains(search)).collect();
    // Cards keep their places unless some must be left out.
    if found.len() > MOST_CARDS {
        found.sort_by_key(|item| rank(item));
    }
    html! {
        @if !items.is_empty() {
            section.group id=(title) {
                h2 { (title) }
                @for item in found.iter().take(MOST_CARDS) { (card(item)) }
                @if found.len().min(MOST_CARDS) < items.len() {
                    p.lead { (found.len().min(MOST_CARDS)) " of " (items.len()) " shown. Find the others by name." }
                }
            }
        }
    }
}

/// `search` keeps only the cards whose names have it.
pub fn render(now: &Now, past: &Past, search: &str) -> String {
    compose(now, past, search, None)
}

/// `story` is the demo's caption, and the query of the page that follows.
fn compose(now: &Now, past: &Past, search: &str, story: Option<(Markup, String)>) -> String {
    let wanted = &search.trim().to_lowercase();
    let (headline, summary) = summary::render(now, past, !wanted.is_empty());
    let body = html! {
        header {
            h1 { "pgheadroom" }
            @if story.is_some() { (Tone::Unknown.tag("Simulated")) } @else {
                form role="search" {
                    input type="search" name="find" value=(search) placeholder="Find by name" aria-label="Find by name";
                }
            }
            span #clock.lead { (clock(now.time)) @if story.is_none() { " UTC" } }
            button #pause type="button" { "Pause" }
        }
        p #stale role="alert" {}
        p #login role="alert" hidden { "serve no longer takes this login. " a href="" { "Log in again" } ", with the reader token as the password." }
        main data-next=[story.as_ref().map(|(_, next)| next)] {
            @if let Some((caption, _)) = &story { (caption) }
            (summary)
            (section("Servers", &now.servers, wanted, |it| (it.standing().0, &it.name), |it| cards::server(it, now, past)))
            (section("Services", &now.services, wanted, |it| (it.standing().0, &it.id), |it| cards::service(it, now.time, past)))
            (section("Limits", &now.limits, wanted, |it| (it.standing().0, &it.name), |it| cards::limit(it, past, story.is_none())))
            (incidents::render(&now.incidents, wanted))
        }
        script { (PreEscaped(SCRIPT)) }
    };
    let head = html! { style { (PreEscaped(include_str!("dashboard.css"))) } };
    page(&format!("{headline} · pgheadroom"), &head, &body)
}
