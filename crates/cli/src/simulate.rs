//! `pgheadroom simulate`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::PossibleValuesParser;
use pgheadroom_budget::{Count, Fleet, Phase};
use pgheadroom_policy::simulation::{Model, Outcome as Run, Scenario, Strategy, simulate};
use pgheadroom_policy::{Capacity, ServicePlan};
use pgheadroom_view::simulation::{COLUMNS, render, row};
use serde_json::json;

use crate::ConfigFile;
use crate::input::{self, Input};
use crate::outcome::{Failure, Outcome, Status};
use crate::terminal::{BOLD, DIM, PLAIN, Page};
use crate::values::Format;

#[derive(Args)]
#[command(after_help = "With no files and no configuration, it simulates an example fleet.")]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Only this service [default: all on the server]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Which server of the input [default: the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "service")]
    server: Option<String>,
    /// Repeat it for each [default: all, unless there is a --load]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Scenario::built_in().map(|scenario| scenario.name)))]
    scenario: Vec<String>,
    /// A load curve: rows of a time and a load, in any unit
    #[arg(long, value_name = "CSV")]
    load: Option<PathBuf>,
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments, config: &ConfigFile) -> Result<Outcome, Failure> {
    let model = match arguments.input.read(config)? {
        Some((_, fleet)) => model(arguments, &fleet)?,
        None => Model::example().map_err(Failure::Usage)?,
    };
    let curve = arguments.load.as_deref().map(pgheadroom_manifests::load_curve::read).transpose()?;
    let is_chosen = |scenario: &Scenario| {
        arguments.scenario.iter().any(|name| name == scenario.name)
            || (arguments.scenario.is_empty() && curve.is_none())
    };
    let scenarios = Scenario::built_in().into_iter().filter(is_chosen).chain(curve.as_deref().map(Scenario::of_curve));
    let runs: Vec<(Scenario, [Run; 3])> = scenarios
        .map(|scenario| {
            (scenario.clone(), Strategy::ALL.map(|strategy| simulate(&model, &scenario, strategy, arguments.seed)))
        })
        .collect();
    if let Some(path) = &arguments.html {
        std::fs::write(path, render(&model, arguments.seed, &runs))
            .map_err(|error| Failure::Usage(format!("{}: {error}", path.display())))?;
    }
    if let Format::Json = arguments.format {
        let scenarios: Vec<_> = runs
            .iter()
            .map(|(scenario, runs)| json!({ "name": scenario.name, "about": scenario.about, "strategies": runs }))
            .collect();
        return Outcome::json(
            &json!({ "seed": arguments.seed, "assumptions": model.assumptions(), "scenarios": scenarios }),
            Status::Fine,
        );
    }
    let mut page = Page::default();
    page.line(BOLD, "The model assumes:");
    for assumption in model.assumptions() {
        page.line(DIM, format!("  {assumption}"));
    }
    for (scenario, runs) in &runs {
        let head = COLUMNS.map(|title| (DIM, title.to_lowercase())).to_vec();
        let rows = runs.iter().map(|run| {
            row(run).map(|cell| (if run.strategy == Strategy::Gated { BOLD } else { PLAIN }, cell)).to_vec()
        });
        page.end().put(BOLD, scenario.name).line(PLAIN, format!("  {}", scenario.about));
        page.table(2, &[1, 2, 3, 4, 5, 6], &std::iter::once(head).chain(rows).collect::<Vec<_>>());
    }
    if arguments.html.is_none() {
        page.end().line(DIM, "For charts, add --html FILE.");
    }
    Outcome::text(page.finish(), Status::Fine)
}

fn model(arguments: &Arguments, fleet: &Fleet) -> Result<Model, Failure> {
    let report = pgheadroom_budget::check(fleet, Phase::Rollout);
    let only = arguments.service.as_ref().map(|name| input::service(fleet, name)).transpose()?;
    let chosen =
        (0..fleet.services.len()).filter(|at| only.map_or(fleet.services[*at].is_long_running(), |only| only == *at));
    let mut plans: Vec<ServicePlan> = chosen.map(|at| ServicePlan::of(fleet, &report, at)).collect();
    let server = match (&arguments.server, only.and(plans.first()).and_then(|plan| plan.server), fleet.servers.len()) {
        (Some(name), ..) => input::server(fleet, name)?,
        (_, Some(server), _) => server,
        (.., 1) => 0,
        _ => return Err(input::which("server", fleet.servers.iter().map(|server| &server.name))),
    };
    plans.retain(|plan| plan.server == Some(server));
    let unknown = |why: String| Failure::Ended(Status::CannotTell, why);
    if plans.is_empty() || plans.iter().any(|plan| plan.pooler.is_some()) {
        return Err(unknown(
            "the model is of services that connect directly to the server: choose one with --service".to_owned(),
        ));
    }
    // What is not simulated keeps its slots.
    let others = report.servers[server].shares.iter().filter(|share| plans.iter().all(|plan| plan.id != share.name));
    let taken = others.map(|share| share.peak.steady).sum::<Count>().least().unwrap_or(0);
    let usable = report.servers[server]
        .usable
        .exact()
        .ok_or_else(|| unknown("the server's limit is not known: give --max-connections".to_owned()))?;
    Model::new(Capacity::of(&fleet.servers[server]), usable.saturating_sub(taken), plans).map_err(unknown)
}
