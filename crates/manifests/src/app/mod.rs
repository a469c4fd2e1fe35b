//! The pools of an application's container.

pub(crate) mod images;
mod key;
pub(crate) mod libraries;
mod pools;
pub(crate) mod processes;
pub(crate) mod projects;
mod rails;
mod spring;

use std::collections::BTreeSet;

use pgheadroom_budget::{Fact, Source};

use self::key::Key;
use self::projects::Project;
use crate::error::Result;
use crate::syntax::address::{self, Address};
use crate::syntax::pairs::{self, Pairs};
use crate::syntax::{shell, yaml};
use crate::value::{Text, Value, unread};
use crate::workload::{Container, Env, Unread};

/// A pool of one process.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) name: String,
    /// Where its database is named.
    pub(crate) source: Source,
    pub(crate) address: Address,
    /// Its name says that it reads from a replica.
    pub(crate) replica: bool,
    pub(crate) size: Fact,
    pub(crate) overflow: Option<Fact>,
    pub(crate) follows_main: bool,
}

impl Found {
    pub(crate) fn new(name: &str, source: &Source, address: Address, size: Fact) -> Self {
        Self {
            name: name.to_owned(),
            source: source.clone(),
            address,
            replica: false,
            size,
            overflow: None,
            follows_main: false,
        }
    }

    /// Nothing shows that there is a pool, but something that was not read could.
    pub(crate) fn is_only_possible(&self) -> bool {
        self.size.count.least() == Some(0) && self.size.is_unknown()
    }
}

pub(crate) fn is_config_file(text: &Text) -> bool {
    spring::is_config_file(text) || rails::is_config_file(text)
}

pub(crate) fn names_a_replica(name: &str) -> bool {
    Key::new(name).names_a_replica()
}

/// The variables that a configuration file refers to.
struct Placeholders<'a> {
    env: &'a Env,
    /// No manifest says how the application runs.
    standalone: bool,
    /// Those that a file used are parts of its settings, not settings of their own.
    used: BTreeSet<String>,
}

impl Placeholders<'_> {
    fn variable(&mut self, name: &str) -> Option<Value> {
        self.used.insert(name.to_owned());
        self.env.get(name).cloned()
    }

    /// For a variable that is not set in what was read: a marker if it is likely to be set in what was not, or `None`
    /// to take its default, with `doubt` raised if that may be wrong.
    fn absent(&self, name: &str, at: &Value, doubt: &mut bool) -> Option<Value> {
        let place: Vec<&str> = self.env.unread.iter().map(|unread| &*unread.what).collect();
        let secret = Key::new(name).has(&["URL", "URI", "HOST", "USER", "USERNAME"]);
        *doubt |= self.standalone || !place.is_empty();
        (self.env.unread_settings().is_some() || secret && !place.is_empty())
            .then(|| at.with_text(&unread(&format!("{} {name}", place.join(" ")))))
    }
}

/// The pools of one of a container's processes; none if nothing suggests that it is a client.
pub(crate) fn pools_of(container: &Container, project: Option<&Project>, standalone: bool) -> Result<Vec<Found>> {
    let env = &container.env;
    let outside = settings(container);
    let mut placeholders = Placeholders { env, standalone, used: BTreeSet::new() };

    let mounted_rails =
        container.files.iter().find(|text| rails::is_config_file(text)).map(rails::parse).transpose()?;
    let mounted_spring = container.files.iter().filter(|text| spring::is_config_file(text)).map(spring::parse);
    let mounted_spring = mounted_spring.collect::<Result<Vec<_>>>()?.concat();
    let documents: Vec<_> = project.iter().flat_map(|project| &project.spring).chain(&mounted_spring).collect();
    let mut found = match mounted_rails.as_ref().or(project.and_then(|project| project.rails.as_ref())) {
        Some(database_yml) => database_yml.pools(&mut placeholders),
        None if documents.is_empty() => Vec::new(),
        None => spring::pools(&documents, &outside, &mut placeholders),
    };

    let rest: Pairs =
        outside.into_iter().filter(|(name, _)| found.is_empty() || !placeholders.used.contains(name)).collect();
    let others = pools::find(&rest, env, false);
    if found.is_empty() {
        found = others;
        by_convention(&mut found, env);
    } else {
        for other in others.into_iter().filter(|other| other.address.host.is_some()) {
            if found[0].address.host.is_none() {
                (found[0].address, found[0].source) = (other.address, other.source);
            } else if !found.iter().any(|known| known.address.host == other.address.host) {
                found.push(other);
            }
        }
    }
    if found.is_empty() {
        found.extend(possible_pool(container));
    }
    // Clients of the same unread Secrets log in alike, and so do those of one image that has its login built in.
    let secrets: Vec<&str> = env.unread.iter().filter(|unread| unread.secret).map(|unread| &*unread.what).collect();
    let hidden = Some(unread(&if secrets.is_empty() { container.program().to_owned() } else { secrets.join(" ") }));
    let hidden = Address { database: hidden.clone(), user: hidden, ..Address::default() };
    found.iter_mut().for_each(|pool| pool.address = pool.address.clone().or(&hidden));
    Ok(found)
}

/// Rails' generated `database.yml` sizes the pool by this variable.
fn by_convention(found: &mut [Found], env: &Env) {
    let Some(threads) = env.get("RAILS_MAX_THREADS") else { return };
    for pool in found.iter_mut().filter(|pool| pool.size.is_unknown() && pool.size.source == pool.source) {
        pool.size = threads.count(1, "RAILS_MAX_THREADS, as in Rails' own database.yml").doubted();
    }
}

fn possible_pool(container: &Container) -> Option<Found> {
    let telling =
        regex!(r"(?i)postgres|database|\b(db|pg)\b|_(db|pg)|(db|pg)_|^Vault|^SecretProviderClass|application\.");
    let certificate = regex!(r"(?i)\b(tls|ssl|ca|certs?|crt)\b");
    let mounted = container
        .unread_mounts
        .iter()
        .find(|mount| telling.is_match(&mount.what) && !certificate.is_match(&mount.what));
    let vendor = regex!(r"(?i)sentry|datadog|new-?relic|honeycomb|launchdarkly|otel|sendgrid|twilio|slack");
    let is_a_vendors = |unread: &&Unread| {
        let vendor = vendor.find(&unread.what).filter(|vendor| !container.image.contains(vendor.as_str()));
        vendor.is_some() && !telling.is_match(&unread.what)
    };
    let unread = container.env.unread.iter().find(|unread| !is_a_vendors(unread)).or(mounted)?;
    let why = format!("{} is not in the input, and the size may be in source code", unread.what);
    Some(Found::new("its pool", &unread.source, Address::default(), Fact::unknown(0, &unread.source, why)))
}

fn names_a_database(container: &Container) -> bool {
    !pools::find(&settings(container), &container.env, false).is_empty()
}

/// Whether values that are not rendered yet, such as a chart's, configure a database.
pub(crate) fn configures_a_database(values: &yaml::Node) -> bool {
    !pools::find(&pairs::flatten(values), &Env::default(), false).is_empty()
}

/// The one connection of `psql`, an exporter or the like.
pub(crate) fn tool(container: &Container) -> Found {
    let size = Fact::assumed(1, &container.source, "a tool with one connection");
    let by_flag =
        shell::flag(&container.command, &["--host", "-h"]).map(|(_, host)| (Address::of_host(&host.text), host.source));
    let exporter = container
        .env
        .get("DATA_SOURCE_URI")
        .and_then(|uri| Some((address::parse(&format!("postgres://{}", uri.text))?.address, uri.source.clone())));
    let by_setting = || {
        pools::find(&settings(container), &container.env, false)
            .into_iter()
            .next()
            .map(|pool| (pool.address, pool.source))
    };
    let (address, source) =
        by_flag.or(exporter).or_else(by_setting).unwrap_or((Address::default(), container.source.clone()));
    Found::new("its connection", &source, address, size)
}

/// Everything that configures a container apart from a framework's own files, weakest first.
fn settings(container: &Container) -> Pairs {
    let mut all: Pairs = container.files.iter().filter(|text| !is_config_file(text)).flat_map(in_file).collect();
    all.extend(container.env.vars.iter().map(|(name, value)| (name.to_string(), value.clone())));
    if let Some(json) = container
        .env
        .get("SPRING_APPLICATION_JSON")
        .and_then(|json| yaml::Node::scalar(&json.text, &json.source).as_text(".json"))
    {
        all.extend(in_file(&json));
    }
    let options =
        ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS"].iter().filter_map(|name| container.env.get(name));
    let words: Vec<Value> = options.flat_map(shell::split).chain(container.command.iter().cloned()).collect();
    for (at, word) in words.iter().enumerate() {
        if let Some(found) = regex!(r"(?s)^(?:--|-D)?([A-Za-z][\w.-]*)=(.*)$").captures(&word.text) {
            all.push((found[1].to_owned(), word.with_text(&found[2])));
        } else if let Some(value) = words
            .get(at + 1)
            .filter(|value| regex!(r"^--[\w.-]+$").is_match(&word.text) && !value.text.starts_with("--"))
        {
            all.push((word.text[2..].to_owned(), value.clone()));
        } else if address::parse(&word.text).is_some() && all.last().is_none_or(|(_, last)| last.text != word.text) {
            all.push(("database URL".to_owned(), word.clone()));
        }
    }
    all
}

/// The settings in a mounted file of any kind. It need not be ours, so one that does not parse is searched for URLs.
fn in_file(text: &Text) -> Pairs {
    if !regex!(r"(?i)postgres|database|datasource|\bdb|\bpg").is_match(&text.content) {
        return Pairs::new();
    }
    let parsed = match &*text.extension() {
        "yaml" | "yml" | "json" => {
            yaml::parse(text).ok().map(|documents| documents.iter().flat_map(pairs::flatten).collect())
        }
        "properties" => pairs::properties(text).ok().map(|documents| documents.concat()),
        "env" => Some(pairs::dotenv(text)),
        "toml" | "ini" | "cfg" | "conf" => Some(pairs::sections(text)).filter(|pairs| !pairs.is_empty()),
        _ => None,
    };
    parsed.unwrap_or_else(|| {
        let lines = text.lines().filter(|(_, line)| !line.starts_with(['#', ';']) && !line.starts_with("//"));
        let url = regex!(r#"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://[^\s"']+"#);
        lines
            .filter_map(|(source, line)| {
                Some(("database URL".to_owned(), Value::new(url.find(line)?.as_str(), &source)))
            })
            .collect()
    })
}
