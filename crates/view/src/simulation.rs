//! The page that `simulate` writes.

use maud::{Markup, html};
use pgheadroom_policy::scaling::Gate;
use pgheadroom_policy::simulation::{Model, Moment, Outcome, Scenario};
use pgheadroom_policy::words::{number, seconds};

use crate::chart::{Chart, Line, Pen};
use crate::page::page;

pub const COLUMNS: [&str; 7] =
    ["Scaling", "Served", "Most pods", "Most connections", "Most running", "Logins refused for", "Pod hours"];

pub fn row(outcome: &Outcome) -> [String; 7] {
    [
        outcome.strategy.title().to_owned(),
        format!("{:.1}%", outcome.served_share() * 100.0),
        outcome.peak_replicas.to_string(),
        outcome.peak_connections.to_string(),
        number(outcome.peak_running),
        if outcome.refusing_s == 0 { "never".to_owned() } else { seconds(outcome.refusing_s.into()) },
        format!("{:.1}", outcome.pod_hours),
    ]
}

/// Each scenario has its outcomes in the order of `Strategy::ALL`.
pub fn render(model: &Model, seed: u64, runs: &[(Scenario, [Outcome; 3])]) -> String {
    let body = html! {
        header { h1 { "pgheadroom" } span.tag { "Simulated, seed " (seed) } }
        main {
            p.lead { "One fleet, scaled three ways: on demand behind the gate, on demand alone, and on CPU alone." }
            @for (scenario, outcomes) in runs { (section(model, scenario, outcomes)) }
            section.card {
                h2 { "What the model assumes" }
                ul { @for assumption in model.assumptions() { li { (assumption) } } }
            }
        }
    };
    page("pgheadroom simulate", &html! {}, &body)
}

/// A line to measure the others against: its name, and its value at each moment.
type Bound<'a> = (&'static str, &'a dyn Fn(&Moment) -> Option<f64>);

fn section(model: &Model, scenario: &Scenario, outcomes: &[Outcome; 3]) -> Markup {
    let gated = &outcomes[0].moments;
    let chart = |title, of: fn(&Moment) -> f64, bound: Option<Bound>| {
        let line = |(outcome, pen): (&Outcome, Pen)| Line {
            name: outcome.strategy.title(),
            pen,
            values: outcome.moments.iter().map(|it| Some(of(it))).collect(),
        };
        let bound = bound.map(|(name, of)| Line { name, pen: Pen::Bound, values: gated.iter().map(of).collect() });
        let chart = Chart {
            ceiling: None,
            title,
            lines: outcomes.iter().zip([Pen::First, Pen::Second, Pen::Third]).map(line).chain(bound).collect(),
            shading: Some(("gate closed", gated.iter().map(|moment| moment.gate == Some(Gate::Closed)).collect())),
            ends: ["0".to_owned(), seconds(scenario.length().into())],
        };
        chart.render()
    };
    html! {
        section.card {
            h2 { (scenario.name) }
            p { (scenario.about) }
            div.scroll tabindex="0" role="group" aria-label=(scenario.name) {
                table.figures {
                    thead { tr { @for column in COLUMNS { th scope="col" { (column) } } } }
                    tbody { @for outcome in outcomes { tr { @for cell in row(outcome) { td { (cell) } } } } }
                }
            }
            div.charts {
                (chart("Pods", |it| it.replicas.iter().sum::<u64>() as f64, None))
                (chart("Requests served each second", |it| it.served, Some(("offered", &|it| Some(it.offered)))))
                (chart("Running sessions", |it| it.running, Some(("busy", &|_| model.capacity.busy_at()))))
                (chart("Connections", |it| it.connections as f64, Some(("usable", &|_| Some(model.usable as f64)))))
            }
        }
    }
}
