//! Connection strings, read for where they lead. The password is dropped as they are read.

use super::pairs::keywords;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address {
    /// Lower case. `None` if the text does not say, or if what it says could be part of a password.
    pub(crate) host: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) database: Option<String>,
    pub(crate) user: Option<String>,
    /// It is written as for several engines, and is PostgreSQL's only if its host is known to be.
    pub(crate) any_engine: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ConnectionString {
    pub(crate) address: Address,
    /// Such as `postgresql+psycopg`, `jdbc:postgresql`, or `ado` for `Host=…;`.
    pub(crate) scheme: String,
    /// Keys are lower case without spaces.
    pub(crate) parameters: Vec<(String, String)>,
}

impl Address {
    /// From `host`, `host:port`, a list of those, or a socket's folder.
    pub(crate) fn of_host(text: &str) -> Self {
        // Of several hosts the client uses one at a time, and prefers the first.
        let first = text.trim().split(',').next().unwrap_or_default();
        if let Some(instance) = cloud_sql_instance(first) {
            return Self { host: Some(instance.replace(':', ".")), ..Self::default() };
        }
        if first.starts_with('/') {
            return Self { host: Some("localhost".to_owned()), ..Self::default() };
        }
        let Some(found) = regex!(r"^(?:([\w.-]+)|\[([0-9a-fA-F:]+)\]|(::1))(?::(\d{1,5}|\x00\w*))?$").captures(first)
        else {
            return Self::default();
        };
        let host = found.iter().skip(1).flatten().next().map(|host| host.as_str().trim_end_matches('.').to_lowercase());
        Self { host, port: found.get(4).and_then(|port| port.as_str().parse().ok()), ..Self::default() }
    }

    pub(crate) fn or(self, other: &Self) -> Self {
        Self {
            host: self.host.or_else(|| other.host.clone()),
            port: self.port.or(other.port),
            database: self.database.or_else(|| other.database.clone()),
            user: self.user.or_else(|| other.user.clone()),
            any_engine: self.any_engine,
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.host.as_deref(), Some("localhost" | "127.0.0.1" | "::1" | "0.0.0.0"))
    }

    /// From libpq's keywords, or ADO.NET's.
    pub(crate) fn of_parameters(parameters: &[(String, String)]) -> Self {
        let get = |keys: &[&str]| {
            let found = parameters.iter().rev().find(|(key, value)| keys.contains(&&**key) && !value.is_empty());
            found.map(|(_, value)| value.clone())
        };
        let host = get(&["host", "server", "hostaddr", "cloudsqlinstance"]).map(|host| Self::of_host(&host));
        let rest = Self {
            host: None,
            port: get(&["port"]).and_then(|port| port.parse().ok()),
            database: get(&["dbname", "database"]),
            user: get(&["user", "username", "userid"]),
            any_engine: false,
        };
        host.unwrap_or_default().or(&rest)
    }
}

/// Google's `project:region:instance`, anywhere in `text`.
pub(crate) fn cloud_sql_instance(text: &str) -> Option<&str> {
    regex!(r"[a-z][a-z0-9-]+:[a-z]+-[a-z]+\d+:[a-z][a-z0-9-]*").find(text).map(|found| found.as_str())
}

/// Reads `text` if it is a connection string for PostgreSQL.
pub(crate) fn parse(text: &str) -> Option<ConnectionString> {
    let text = text.trim().trim_matches(['"', '\'']);
    let url =
        regex!(r"(?is)^((?:[\w-]+[:+]){0,3}(?:postgres(?:ql)?|postgis|pgsql|psql|pgx5?|ecto)(?:\+\w+)?):(//)?(.*)$");
    match url.captures(text) {
        Some(found) if found.get(2).is_some() => Some(of_url(&found[1], &found[3])),
        // PHP's `pgsql:host=…;dbname=…`.
        Some(found) => of_keywords(&found[3].replace(';', " ")),
        None if text.contains(';') => of_ado(text),
        None => of_keywords(text),
    }
}

fn of_url(scheme: &str, rest: &str) -> ConnectionString {
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    // People leave `@`, `/`, `?` and `#` in passwords unescaped, and put `@` in parameters. So the query starts at the
    // first `?name=` that follows a well-formed host, and the host at the last `@` before that.
    let after_login = |head: &str| head.rfind('@').map_or(0, |at| at + 1);
    let well_formed = regex!(r"^(?:(?:[\w.%\x00-]*|\[[0-9a-fA-F:]+\])(?::(?:\d{1,5}|\x00\w*))?,?)*(?:/[^/:]*)?$");
    let query = regex!(r"\?[\w.-]+=").find_iter(rest).map(|found| found.start()).take(8).find(|at| {
        let head = &rest[..*at];
        // Without a path or a login, `user:123?x=y@host` would read as a host and a port.
        well_formed.is_match(&head[after_login(head)..]) && (head.contains(['/', '@']) || !rest.contains('@'))
    });
    let (head, query) = query.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
    let (login, place) = head.split_at(after_login(head));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));

    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let parameters: Vec<_> = pairs.map(|(key, value)| (key.to_ascii_lowercase(), decode(value))).collect();
    let present = |text: &str| (!text.is_empty()).then(|| decode(text));
    let in_url = Address {
        database: present(database.trim_end_matches('?')),
        user: present(login.trim_end_matches('@').split(':').next().unwrap_or_default()),
        ..Address::of_host(&decode(hosts))
    };
    // In `user:a@b?c=d@host` either `b` is part of the password or `host` is part of a parameter.
    let ambiguous = !login.is_empty() && query.contains('@');
    let address = if ambiguous { Address::default() } else { Address::of_parameters(&parameters).or(&in_url) };
    ConnectionString { address, scheme: scheme.to_ascii_lowercase(), parameters }
}

fn of_keywords(text: &str) -> Option<ConnectionString> {
    if !regex!(r"^(?:host|hostaddr|port|dbname|user|password|sslmode|application_name)\s*=").is_match(text) {
        return None;
    }
    let parameters = keywords(text);
    let address = Address::of_parameters(&parameters);
    let complete = parameters.iter().any(|(key, _)| key == "dbname" || key == "sslmode");
    (complete || address.host.is_some() && address.user.is_some()).then(|| ConnectionString {
        address,
        scheme: "libpq".to_owned(),
        parameters,
    })
}

fn of_ado(text: &str) -> Option<ConnectionString> {
    let pair = regex!(r#"([^=;]+)=\s*("[^"]*"|'[^']*'|[^;]*)"#);
    let parameters: Vec<(String, String)> = pair
        .captures_iter(text)
        .map(|found| (found[1].replace(' ', "").to_ascii_lowercase(), found[2].trim().to_owned()))
        .collect();
    let has = |name: &str| parameters.iter().any(|(key, _)| key == name);
    let address = Address::of_parameters(&parameters);
    // SQL Server's and MySQL's strings look the same, but say `Server` and `User Id`.
    let named_so = address.host.as_deref().is_some_and(|host| host.contains("postgres") || host.contains("pg"));
    let postgres =
        has("host") || (has("server") && (has("username") || named_so || matches!(address.port, Some(5432 | 6432))));
    let complete = (has("host") || has("server")) && (address.database.is_some() || address.user.is_some());
    let address = Address { any_engine: !postgres, ..address };
    (complete && address.port != Some(3306)).then(|| ConnectionString { address, scheme: "ado".to_owned(), parameters })
}
