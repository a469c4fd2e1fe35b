//! Where live figures come from: flags first, then the configuration.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use futures_util::future::join_all;
use pgheadroom_budget::watch::Sensitive;
use pgheadroom_config::{Config, expand, value};
use pgheadroom_observe::{Endpoint, Http, Pages, Prometheus, SavedPage, Sources, Watch};
use pgheadroom_policy::readings::Readings;
use pgheadroom_pool::Target;
use pgheadroom_transport::Protection;

use crate::outcome::Failure;
use crate::values;

const TOKEN_VARIABLE: &str = "PGHEADROOM_PROMETHEUS_TOKEN";
const LONGEST_SAMPLE: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub(crate) struct MetricSources {
    /// A pod's or an exporter's /metrics, live or saved. Repeat it for each
    #[arg(long, value_name = "URL|FILE")]
    pub(crate) metrics: Vec<String>,
    #[command(flatten)]
    pub(crate) prometheus: PrometheusFlags,
    /// A label of the service's series in Prometheus. Repeat it for each
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = values::label)]
    pub(crate) labels: Vec<(String, String)>,
    /// How long to sample
    #[arg(long = "for", value_name = "TIME", value_parser = values::duration, default_value = "5s")]
    length: Duration,
}

#[derive(Args, Clone, Default)]
pub(crate) struct PrometheusFlags {
    /// A Prometheus server
    #[arg(id = "prometheus", long = "prometheus", value_name = "URL")]
    pub(crate) url: Option<String>,
    /// A file with its bearer token [default: the token in $PGHEADROOM_PROMETHEUS_TOKEN]
    #[arg(long = "prometheus-token-file", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Its tenant, which Mimir and Cortex take as X-Scope-OrgID
    #[arg(long = "prometheus-tenant", value_name = "NAME")]
    tenant: Option<String>,
    /// The certificates to trust for it [default: the system's]
    #[arg(long = "prometheus-ca", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) cleartext: Cleartext,
}

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct Cleartext {
    /// Let tokens and passwords cross the network without TLS
    #[arg(long = "allow-cleartext", global = true, help_heading = "Security")]
    pub(crate) is_allowed: bool,
}

impl Cleartext {
    /// An address that may be given a token.
    pub(crate) fn endpoint(self, url: &str, what: &str, given: Protection) -> Result<Endpoint, Failure> {
        let endpoint = endpoint(url, what)?;
        let checked = endpoint.check(Protection { allows_cleartext: self.is_allowed, ..given });
        checked.map_err(|why| Failure::usage(format!("{what}: {why}, or give --allow-cleartext")))?;
        Ok(endpoint)
    }
}

impl PrometheusFlags {
    pub(crate) fn open(&self, config: &Config) -> Result<Option<Prometheus>, Failure> {
        // The configuration's token is for the configuration's server, and goes to no other.
        let config = value(&config.prometheus)
            .filter(|config| self.url.is_none() || config.url.is_none())
            .cloned()
            .unwrap_or_default();
        let Some(url) = given_or(&self.url, value(&config.url))? else { return Ok(None) };
        let ca_file = self.ca_file.clone().or(value(&config.ca_file).map(|path| path.0.clone().into()));
        let authority = ca_file.as_deref().map(pgheadroom_config::read_text).transpose()?;
        let token_file = self.token_file.clone().or(value(&config.token_file).map(|path| path.0.clone().into()));
        token_file.as_deref().map(pgheadroom_config::read_text).transpose()?;
        let token = given_or(&variable(TOKEN_VARIABLE), value(&config.token))?;
        let protection = Protection {
            has_token: token.is_some() || token_file.is_some(),
            has_authority: authority.is_some(),
            ..Protection::default()
        };
        Ok(Some(Prometheus {
            http: Http::new(authority.as_deref())
                .map_err(|why| Failure::usage(format!("Prometheus' CA file: {why}")))?,
            endpoint: self.cleartext.endpoint(&url, "Prometheus", protection)?,
            token,
            token_file,
            tenant: self.tenant.clone().or(value(&config.tenant).map(|tenant| tenant.0.clone())),
        }))
    }
}

impl MetricSources {
    pub(crate) fn pages(&self, configured: &[Sensitive]) -> Result<Option<Pages>, Failure> {
        pages(&all_given_or(&self.metrics, configured)?, self.prometheus.cleartext)
    }

    pub(crate) fn sample(&self, sources: Sources) -> Result<Readings, Failure> {
        Ok(self.sample_each(vec![sources])?.remove(0))
    }

    /// All at the same time.
    pub(crate) fn sample_each(&self, sources: Vec<Sources>) -> Result<Vec<Readings>, Failure> {
        if self.length > LONGEST_SAMPLE {
            return Err(Failure::usage("--for takes up to 1h; for a longer time use --since"));
        }
        let mut watches: Vec<Watch> = sources.into_iter().map(|sources| Watch::new(sources, self.length)).collect();
        if watches.iter().any(Watch::is_live) {
            crate::terminal::progress(&format!("Sampling for {}…", humantime::format_duration(self.length)));
        }
        block_on(join_all(watches.iter_mut().map(|watch| watch.read(self.length, self.length / 5))))
    }
}

fn pages(places: &[String], cleartext: Cleartext) -> Result<Option<Pages>, Failure> {
    let mut live = Vec::new();
    let mut saved = Vec::new();
    for place in places {
        let path = Path::new(place);
        // What is no file may be a mistyped URL, with a password that an error about a file would show.
        if !path.exists() && place.contains([':', '@', '?', '=']) {
            live.push(cleartext.endpoint(place, "metrics", Protection::default())?);
        } else {
            let page = SavedPage::parse(place, &pgheadroom_config::read_text(path)?);
            saved.push(page.map_err(|why| Failure::usage(format!("{place}: {why}")))?);
        }
    }
    (!places.is_empty()).then(|| Ok(Pages::new(Http::new(None).map_err(Failure::usage)?, live, saved))).transpose()
}

pub(crate) fn endpoint(url: &str, what: &str) -> Result<Endpoint, Failure> {
    Endpoint::parse(url).map_err(|why| Failure::usage(format!("{what}: {why}")))
}

/// libpq takes an empty URL for the local server, so a variable that is not set would have the wrong server judged.
pub(crate) fn target(url: &str) -> Result<Target, Failure> {
    if url.trim().is_empty() {
        return Err(Failure::usage("a database's URL is empty: give one such as postgresql://USER@HOST/DATABASE"));
    }
    Target::parse(url).map_err(Failure::usage)
}

pub(crate) fn targets(flags: &[String], configured: &[Sensitive]) -> Result<Vec<Target>, Failure> {
    all_given_or(flags, configured)?.iter().map(|url| target(url)).collect()
}

pub(crate) fn given_or(flag: &Option<String>, configured: Option<&Sensitive>) -> Result<Option<String>, Failure> {
    Ok(all_given_or(flag.as_slice(), configured.map_or(&[], std::slice::from_ref))?.pop())
}

pub(crate) fn all_given_or(flags: &[String], configured: &[Sensitive]) -> Result<Vec<String>, Failure> {
    match flags {
        [] => Ok(configured.iter().map(expand).collect::<Result<_, _>>()?),
        _ => Ok(flags.to_vec()),
    }
}

/// Without the line break that a Secret made with `echo` has.
pub(crate) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The usual soft limit of 1,024 is there only for programs that use `select`.
pub(crate) fn allow_many_sockets() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    block_on_threads(None, work)
}

/// The default is one thread for each core.
pub(crate) fn block_on_threads<T>(threads: Option<usize>, work: impl Future<Output = T>) -> Result<T, Failure> {
    use tokio::runtime::Builder;
    let mut builder = if threads == Some(1) { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    threads.map(|threads| builder.worker_threads(threads));
    let runtime =
        builder.enable_all().build().map_err(|error| Failure::usage(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the answer.
    runtime.shutdown_background();
    Ok(result)
}
