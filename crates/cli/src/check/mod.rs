//! `pgheadroom check`.

mod bar;
mod markdown;
mod sarif;
mod text;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use pgheadroom_budget::baseline::Baseline;
use pgheadroom_budget::report::{Report, Verdict};
use pgheadroom_budget::{Finding, Phase, Severity};
use pgheadroom_manifests::config::{Config, Overrides, Set};

use crate::ConfigFile;
use crate::outcome::{Failure, Outcome, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  helm template ./chart | pgheadroom check - --max-connections 200
  pgheadroom check k8s/ --set orders-api.pool=10")]
pub(crate) struct Arguments {
    /// Files and folders; `-` is standard input. With none, only the configuration is checked
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// max_connections of every server, whatever the files say
    #[arg(long, value_name = "N")]
    max_connections: Option<u32>,
    /// Set a key of pgheadroom.yaml for one service, server or pooler
    #[arg(long, value_name = "NAME.KEY=VALUE")]
    set: Vec<String>,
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
    // A fleet's folder may bring its own configuration. Passing over that would drop its margins and budgets.
    let among_paths =
        arguments.paths.iter().map(|path| if path.is_dir() { path.join(ConfigFile::DEFAULT) } else { path.clone() });
    let among_paths = among_paths.into_iter().find(|path| path.ends_with(ConfigFile::DEFAULT) && path.exists());
    let config = match config.file.as_deref().or(among_paths.as_deref()).or(config.path()) {
        Some(path) => Config::load(path)?,
        None if arguments.paths.is_empty() => {
            return Err(Failure::Usage("give the files or folders to check, or `-` for standard input".to_owned()));
        }
        None => Config::default(),
    };
    let sets = arguments.set.iter().map(|set| Set::parse(set)).collect::<Result<_, _>>()?;
    let baseline = arguments.baseline.as_deref().map(baseline).transpose()?;
    let overrides = Overrides { max_connections: arguments.max_connections, sets };
    let fleet = pgheadroom_manifests::read(&arguments.paths, &config, &overrides)?;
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
