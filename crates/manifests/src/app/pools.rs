//! Finds pools in a set of settings: which databases they name, and which sizes belong to which.

use std::collections::BTreeMap;

use pgheadroom_budget::{Count, Fact, Source};

use super::Found;
use super::key::{Key, Qualifier};
use super::libraries::{BARE_NAMES, LIBRARIES, Library};
use crate::syntax::address::{self, Address, ConnectionString};
use crate::value::{Value, whole_number};
use crate::workload::Env;

const URL: &[&str] = &["URL", "URI", "DSN", "CONNECTION_STRING", "CONN", "CONN_STR"];
const HOST: &[&str] = &["HOST", "HOSTNAME", "HOSTS", "ADDR", "ADDRESS", "SERVER", "ENDPOINT"];
const DRIVER: &[&str] =
    &["ADAPTER", "CONNECTION", "TYPE", "DRIVER", "DRIVER_CLASS_NAME", "ENGINE", "DIALECT", "CLIENT", "VENDOR", "KIND"];

type Named<'a> = (&'a str, &'a Value);

/// The settings that share a qualifier.
#[derive(Default)]
struct Database<'a> {
    url: Option<(Named<'a>, Option<ConnectionString>)>,
    host: Option<Named<'a>>,
    credentials: Option<Named<'a>>,
    parts: Address,
    sizes: Vec<Named<'a>>,
    overflow: Option<Named<'a>>,
    copies: Option<Named<'a>>,
    library: Option<&'static Library>,
    /// A size's name says that it is a database's.
    sized_for_certain: bool,
    not_postgres: bool,
    /// Its host is named after another engine, which counts only while nothing says PostgreSQL.
    named_otherwise: bool,
    says_postgres: bool,
}

/// With `configured`, the settings include the application's own configuration file, so what is absent from them has
/// its default.
pub(super) fn find(settings: &[(String, Value)], env: &Env, configured: bool) -> Vec<Found> {
    let mut databases: BTreeMap<Qualifier, Database<'_>> = BTreeMap::new();
    for (name, value) in settings.iter().filter(|(_, value)| !value.text.trim().is_empty()) {
        sort(&mut databases, (name, value));
    }
    databases.retain(|_, database| !database.not_postgres && (database.says_postgres || !database.named_otherwise));

    let (placed, unplaced): (Vec<_>, Vec<_>) =
        databases.into_iter().partition(|(_, it)| it.url.is_some() || it.host.is_some());
    let mut placed: Vec<_> = placed;
    placed.sort_by_key(|(qualifier, _)| (!qualifier.is_empty(), qualifier.iter().any(|word| word == "REPLICA")));
    let mut unplaced: Vec<_> =
        unplaced.into_iter().filter(|(qualifier, it)| qualifier.is_empty() || it.sized_for_certain).collect();
    let main_is_replica = placed.first().is_some_and(|(qualifier, _)| qualifier.iter().any(|word| word == "REPLICA"));
    if placed.is_empty() || (main_is_replica && !env.unread.is_empty()) {
        let evident = |it: &Database<'_>| {
            it.sized_for_certain || it.credentials.is_some() || !it.sizes.is_empty() && !env.unread.is_empty()
        };
        let Some(at) = unplaced.iter().position(|(_, it)| evident(it)).or((!placed.is_empty()).then_some(usize::MAX))
        else {
            return Vec::new();
        };
        placed.splice(0..0, (at < unplaced.len()).then(|| unplaced.remove(at)));
    }
    // Sizes that name no database go to the main one while it has none, and are further pools on it after that.
    let mut further = Vec::new();
    for (qualifier, other) in unplaced {
        let main = &mut placed[0].1;
        if main.sizes.is_empty() || qualifier.is_empty() {
            main.sizes.extend(other.sizes);
            (main.overflow, main.copies) = (main.overflow.or(other.overflow), main.copies.or(other.copies));
            (main.parts, main.library) = (main.parts.clone().or(&other.parts), main.library.or(other.library));
        } else if !other.sizes.is_empty() {
            further.push(other);
        }
    }

    let mut found: Vec<Found> = Vec::new();
    for (qualifier, database) in &placed {
        let Some(mut pool) = database.pool(env, configured) else { continue };
        pool.replica = qualifier.iter().any(|word| word == "REPLICA");
        if let Some(main) = found.first().filter(|_| pool.size.is_unknown() && database.sizes.is_empty()) {
            // A second name for the same place, with no size of its own, is most likely the same pool.
            if pool.address.host.is_some()
                && !pool.replica
                && found.iter().any(|other| same_place(&other.address, &pool.address))
            {
                continue;
            }
            pool.follows_main = true;
            if !main.size.is_unknown()
                && !placed[0].1.sizes.is_empty()
                && placed[0].1.library.is_none_or(|it| it.name != "hikari")
            {
                (pool.size, pool.overflow) = (main.size.clone().doubted(), main.overflow.clone().map(Fact::doubted));
            }
            pool.address = pool.address.or(&Address { host: None, port: None, ..main.address.clone() });
        }
        found.push(pool);
    }
    let address = found.first().map(|main| main.address.clone()).unwrap_or_default();
    found.extend(
        further.iter().filter_map(|it| it.pool(env, configured)).map(|pool| Found { address: address.clone(), ..pool }),
    );
    found
}

pub(super) fn same_place(a: &Address, b: &Address) -> bool {
    a.host == b.host
        && a.port.unwrap_or(5432) == b.port.unwrap_or(5432)
        && (a.database == b.database || b.database.is_none())
}

/// Files one setting under its database.
fn sort<'a>(databases: &mut BTreeMap<Qualifier, Database<'a>>, setting: Named<'a>) {
    let (key, value) = (Key::new(setting.0), setting.1);
    if key.is_foreign() {
        return;
    }
    if let Some(url) = address::parse(&value.text) {
        let by_scheme =
            LIBRARIES.iter().find(|library| library.schemes.iter().any(|scheme| url.scheme.starts_with(scheme)));
        let mut qualifier = key.qualifier();
        let elsewhere =
            |it: &Database<'_>| matches!(&it.url, Some((_, Some(other))) if !same_place(&other.address, &url.address));
        if databases.get(&qualifier).is_some_and(elsewhere) {
            qualifier.push(key.identity());
        }
        let database = databases.entry(qualifier).or_default();
        database.library = database.library.or(by_scheme).or(key.library());
        database.says_postgres |= !url.address.any_engine;
        // Of two spellings of one URL, the one with parameters may have the size.
        if !matches!(&database.url, Some((_, Some(other))) if other.parameters.len() >= url.parameters.len()) {
            database.url = Some((setting, Some(url)));
        }
        return;
    }
    let certain = key.is_about_a_database();
    let endings = |of: fn(&'static Library) -> &'static [&'static str]| key.before(LIBRARIES.iter().flat_map(of));
    let numeric = value.is_unread() || whole_number(&value.text).is_some();
    if let Some((qualifier, part)) = [endings(|it| it.size), endings(|it| it.overflow), endings(|it| it.copies)]
        .into_iter()
        .zip(0..)
        .find_map(|(qualifier, part)| Some((qualifier?, part)))
    {
        let plausible = certain || !qualifier.is_empty() || BARE_NAMES.contains(&&*key.identity());
        // `DB_POOL` can also be a switch or a name.
        if plausible && key.can_be_a_maximum() && (numeric || key.before(&["POOL"]).is_none()) {
            let database = databases.entry(qualifier).or_default();
            database.library = key.library().or(database.library);
            database.sized_for_certain |= certain;
            match part {
                0 => database.sizes.push(setting),
                1 => database.overflow = Some(setting),
                _ => database.copies = Some(setting),
            }
        }
    } else if certain
        || key.before(URL).is_some() && regex!(r"(?i)^\x00.*(postgres|database|_(db|pg)_)").is_match(&value.text)
    {
        // The second is a URL from a Secret whose name says what it is for.
        sort_part(databases, &key, setting);
    }
}

fn names_another_engine(text: &str) -> bool {
    regex!(r"(?i)mysql|maria|sqlite|mssql|sqlserver|oracle|mongo|redis|\bh2\b|hsql|clickhouse|cassandra").is_match(text)
}

/// Files a setting that is about a database but is neither a size nor a PostgreSQL URL.
fn sort_part<'a>(databases: &mut BTreeMap<Qualifier, Database<'a>>, key: &Key, setting: Named<'a>) {
    let (value, text) = (setting.1, || Some(setting.1.text.trim().to_owned()));
    let other_engine = names_another_engine(&value.text);
    let mut with = |endings: &'static [&'static str], file: &mut dyn FnMut(&mut Database<'a>)| {
        key.before(endings).map(|qualifier| file(databases.entry(qualifier).or_default())).is_some()
    };
    let mut url = |it: &mut Database<'a>| match value.text.starts_with('\0') {
        true => (it.url, it.library) = (it.url.take().or(Some((setting, None))), it.library.or(key.library())),
        false => it.not_postgres |= other_engine,
    };
    if key.identity().starts_with("CONNECTIONSTRING") {
        return url(databases.entry(key.qualifier()).or_default());
    }
    let _ = with(URL, &mut url)
        || with(HOST, &mut |it| {
            let is_host = value.is_unread() || Address::of_host(&value.text).host.is_some();
            it.host = it.host.or(is_host.then_some(setting));
            let label = value.text.split(['.', ':']).next().unwrap_or_default();
            let ends = [label.split('-').next(), label.rsplit('-').next()];
            it.named_otherwise |= !value.is_unread() && ends.into_iter().flatten().any(names_another_engine);
            it.says_postgres |= key.has(&["POSTGRES", "POSTGRESQL", "PG"]) || value.text.ends_with(":5432");
        })
        || with(&["PORT"], &mut |it| {
            it.parts.port = value.text.trim().parse().ok();
            it.says_postgres |= matches!(it.parts.port, Some(5432 | 6432));
            it.not_postgres |= matches!(it.parts.port, Some(3306 | 1433 | 1521 | 6379 | 27017));
        })
        || with(DRIVER, &mut |it| {
            it.not_postgres |= other_engine && !value.is_unread();
            it.says_postgres |= value.text.contains("postgres");
            it.library = LIBRARIES.iter().find(|library| Key::new(&value.text).has(library.markers)).or(it.library);
        })
        || with(&["USER", "USERNAME", "USER_NAME"], &mut |it| {
            (it.parts.user, it.credentials) = (text(), Some(setting))
        })
        || with(&["PASSWORD", "PASS", "PASSWORD_FILE", "URL_FILE"], &mut |it| {
            it.credentials = it.credentials.or(Some(setting))
        })
        || with(&["NAME", "DATABASE", "DB", "DBNAME"], &mut |it| it.parts.database = text());
}

/// A size, where 0 and negative numbers mean no limit, as they do in every pool that accepts them.
pub(super) fn size((name, value): Named<'_>) -> Fact {
    match whole_number(&value.text) {
        Some(..=0) => Fact::read(0, &value.source, name.to_owned()).with(Count::UNBOUNDED),
        _ => value.count(1, name.to_owned()),
    }
}

/// The size that a connection string's parameters give.
pub(super) fn size_in(url: &ConnectionString, (name, value): Named<'_>) -> Option<Fact> {
    let unpooled = url.parameters.iter().any(|(key, value)| key == "pooling" && value.eq_ignore_ascii_case("false"));
    if unpooled {
        return Some(size((&format!("Pooling=false in {name}"), &value.with_text("0"))));
    }
    let known = |key: &str| LIBRARIES.iter().flat_map(|library| library.parameters).find(|known| **known == key);
    let (key, text) = url.parameters.iter().find_map(|(key, text)| Some((known(key)?, text)))?;
    Some(size((&format!("{key} in {name}"), &value.with_text(text))))
}

impl Database<'_> {
    fn pool(&self, env: &Env, configured: bool) -> Option<Found> {
        let url = self.url.as_ref();
        let (name, value) = url
            .map(|(setting, _)| *setting)
            .or(self.host)
            .or(self.sizes.first().copied())
            .or(self.credentials)
            .or(self.overflow)?;
        let mut address = self.host.map(|(_, host)| Address::of_host(&host.text)).unwrap_or_default().or(&self.parts);
        match url {
            Some((_, Some(url))) => address = url.address.clone().or(&address),
            Some((_, None)) => {
                let hidden = Some(value.text.to_string());
                address = address.or(&Address { database: hidden.clone(), user: hidden, ..Address::default() });
            }
            None => {}
        }
        let in_url = url.and_then(|(setting, url)| size_in(url.as_ref()?, *setting));
        let stated = in_url.or(self
            .sizes
            .iter()
            .map(|setting| size(*setting))
            .max_by_key(|size| size.count.least().unwrap_or(u64::MAX)));
        let mut size = stated.unwrap_or_else(|| self.unstated_size(&value.source, env, configured));
        if let Some((name, copies)) = self.copies {
            let copies = copies.count(1, name.to_owned());
            let note = format!("{} × {}", size.note, copies.note).into();
            size = Fact { count: size.count * copies.count, basis: size.basis.max(copies.basis), note, ..size };
        }
        let overflow = match self.overflow {
            Some((name, value)) if whole_number(&value.text).is_none_or(|n| n >= 0) => {
                Some(value.count(0, name.to_owned()))
            }
            Some(negative) => Some(self::size(negative)),
            None => {
                self.library.filter(|_| !size.is_unknown()).and_then(|library| library.default_overflow(&size.source))
            }
        };
        Some(Found { overflow, ..Found::new(name, &value.source, address, size) })
    }

    fn unstated_size(&self, at: &Source, env: &Env, configured: bool) -> Fact {
        let url_was_read = matches!(self.url, Some((_, Some(_))));
        match (self.library, env.unread_settings()) {
            (Some(library), _) if library.configured_by_url && url_was_read => library.default_size(at, None),
            (Some(_), Some(unread)) if configured => {
                Fact::unknown(1, &unread.source, format!("{} may set it", unread.what))
            }
            (Some(library), None) if configured => library.default_size(at, None),
            _ => Fact::unknown(1, at, "it may be set in source code"),
        }
    }
}
