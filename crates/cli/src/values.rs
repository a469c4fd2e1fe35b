//! The kinds of value that flags take.

use std::time::Duration;

use clap::ValueEnum;
use pgheadroom_budget::watch::is_label_name;
use pgheadroom_manifests::config::Cores;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|n: &f64| *n > 0.0 && n.is_finite()).ok_or("expected a number above 0")
}

pub(crate) fn fraction(text: &str) -> Result<f64, &'static str> {
    positive(text).ok().filter(|n| *n <= 1.0).ok_or("expected a number above 0 and at most 1")
}

pub(crate) fn cores(text: &str) -> Result<f64, &'static str> {
    Cores::parse(text).map(|cores| cores.0).ok_or("expected cores above 0, such as 2 or 500m")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    time.ok_or("expected a time above 0 and up to a year, with its unit, such as 4ms or 1.5s")
}

pub(crate) fn address(text: &str) -> Result<std::net::SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "expected an IP address and a port, such as 127.0.0.1:7432")
}

pub(crate) fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| is_label_name(name))
        .ok_or("expected NAME=VALUE, such as job=orders")?;
    Ok((name.to_owned(), value.to_owned()))
}
