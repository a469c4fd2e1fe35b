//! `pgheadroom check`.

mod bar;
mod markdown;
mod sarif;
mod text;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use pgheadroom_budget::baseline::Baseline;
use pgheadroom_budget::report::{Report, Verdict};
use pgheadroom_budget::{Basis, Fact, Finding, Fleet, Phase, Severity, Source};

use crate::input::{self, Input};
use crate::outcome::{Failure, Outcome, Status};
use crate::{ConfigFile, sources};

#[derive(Args)]
#[command(after_help = "Examples:
  helm template ./chart | pgheadroom check - --max-connections 200
  pgheadroom check k8s/ --set orders-api.pool=10")]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Take the limits from this live server. Any role will do
    #[arg(long, value_name = "URL", conflicts_with = "max_connections")]
    url: Option<String>,
    /// Which server of the input that is [default: the only one]
    #[arg(long, value_name = "NAME", requires = "url")]
    server: Option<String>,
    /// The peak that must fit
    #[arg(long, value_enum, default_value = "rollout")]
    fail_on: FailOn,
    /// An earlier report in JSON: fail only on what got worse
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    /// At maximum replicas
    Steady,
    /// Plus surge
    Rollout,
    /// With all old pods still terminating
    Drain,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
}

pub(crate) fn run(arguments: &Arguments, config: &ConfigFile) -> Result<Outcome, Failure> {
    let report = report(arguments, config)?;
    let status = match report.outcome() {
        Verdict::Fits => Status::Fine,
        Verdict::Over => Status::Problem,
        Verdict::Unknown => Status::CannotTell,
    };
    match arguments.format {
        Format::Text => Outcome::text(text::render(&report), status),
        Format::Json => Outcome::json(&report, status),
        Format::Markdown => Outcome::text(markdown::render(&report), status),
        Format::Sarif => Outcome::json(&sarif::render(&report), status),
    }
}

fn report(arguments: &Arguments, config: &ConfigFile) -> Result<Report, Failure> {
    let baseline = arguments.baseline.as_deref().map(baseline).transpose()?;
    let (_, mut fleet) = arguments.input.require(config)?;
    if let Some(url) = &arguments.url {
        take_limits(&mut fleet, url, arguments.server.as_deref())?;
    }
    let phase = match arguments.fail_on {
        FailOn::Steady => Phase::Steady,
        FailOn::Rollout => Phase::Rollout,
        FailOn::Drain => Phase::Drain,
    };
    let mut report = pgheadroom_budget::check(&fleet, phase);
    if let Some(baseline) = baseline {
        baseline.apply(&mut report);
    }
    Ok(report)
}

fn take_limits(fleet: &mut Fleet, url: &str, name: Option<&str>) -> Result<(), Failure> {
    let at = match (name, fleet.servers.len()) {
        (Some(name), _) => input::server(fleet, name)?,
        (None, 1) => 0,
        (None, _) => return Err(input::which("server", fleet.servers.iter().map(|server| &server.name))),
    };
    let slots = sources::block_on(pgheadroom_observe::live_slots(sources::target(url)?))?;
    let slots = slots
        .map_err(|why| Failure::Ended(Status::CannotTell, format!("the server's limits could not be read: {why}")))?;
    let (server, source) = (&mut fleet.servers[at], Source::named("--url"));
    server.max_connections = Fact::read(slots.max_connections, &source, "max_connections");
    // A provider may keep more slots for itself than these settings show.
    if server.reserved.basis != Basis::Read || server.reserved.count.most() <= Some(slots.reserved) {
        server.reserved = Fact::read(slots.reserved, &source, "superuser_reserved_connections + reserved_connections");
    }
    Ok(())
}

fn baseline(path: &Path) -> Result<Baseline, Failure> {
    // The parser's own message may quote a value of the wrong file.
    serde_json::from_str(&pgheadroom_manifests::read_text(path)?).map_err(|error| {
        Failure::Usage(format!(
            "{}:{}: not a report from `pgheadroom check --format json`",
            path.display(),
            error.line()
        ))
    })
}

/// The verdict as a word and a sentence.
fn headline(report: &Report) -> (&'static str, String) {
    let when = report.fail_on.when();
    let (word, sentence) = match report.verdict {
        Verdict::Fits => ("FITS", format!("The fleet is within every limit {when}.")),
        Verdict::Over => ("OVER", format!("The fleet passes a limit {when}.")),
        Verdict::Unknown => ("CANNOT TELL", "The answer depends on something that is not in the input.".to_owned()),
    };
    match report.since_baseline.filter(|_| report.verdict != Verdict::Fits) {
        None => (word, sentence),
        Some(Verdict::Fits) => ("NO WORSE", format!("{sentence} Nothing got worse since the baseline.")),
        Some(Verdict::Over) => ("WORSE", format!("{sentence} It got worse since the baseline.")),
        Some(Verdict::Unknown) => {
            ("CANNOT TELL", "Something that changed since the baseline is not in the input.".to_owned())
        }
    }
}

fn label(finding: &Finding) -> &'static str {
    match (finding.severity, finding.worse) {
        (Severity::Error, Some(false)) => "error, as before",
        (Severity::Unknown, Some(false)) => "unknown, as before",
        (Severity::Error, _) => "error",
        (Severity::Unknown, _) => "unknown",
        (Severity::Warning, _) => "warning",
    }
}
