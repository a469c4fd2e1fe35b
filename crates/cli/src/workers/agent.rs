//! `pgheadroom agent`.

use clap::Args;
use pgheadroom_workers::agent::{self, Options};

use super::{Holder, host_name};
use crate::outcome::{Failure, Outcome};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its admin console, as one of its admin_users. The password may be in $PGPASSWORD
    #[arg(long, value_name = "URL")]
    pgbouncer: String,
    #[command(flatten)]
    holder: Holder,
    /// The same after a restart, and no other agent's [default: this host's name and PgBouncer's address]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The pod that it shares with PgBouncer. `serve --kubernetes` frees its share once that is gone
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = pod, conflicts_with = "name")]
    pod: Option<String>,
}

fn pod(text: &str) -> Result<String, &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it));
    match text.split_once('/') {
        Some((namespace, name)) if is_name(namespace) && is_name(name) && text.len() <= 124 => {
            Ok(format!("pod/{text}"))
        }
        _ => Err("expected NAMESPACE/NAME, in up to 124 characters"),
    }
}

pub(crate) fn run(Arguments { pgbouncer, holder, name, pod }: Arguments) -> Result<Outcome, Failure> {
    let pgbouncer = crate::sources::target(&pgbouncer)?;
    let name = name.or(pod).unwrap_or_else(|| format!("{}@{}", host_name(), pgheadroom_pool::raw::place(&pgbouncer)));
    let options = Options { pgbouncer, limit: holder.limit(), metrics: holder.metrics };
    holder.run(
        1,
        |client| client.name(name).known_by_name(),
        async |client, stop| agent::run(options, client, stop).await,
    )
}
