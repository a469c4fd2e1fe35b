//! What a setting's name says. `DB_POOL_SIZE`, `db.pool-size` and `dbPoolSize` are one name.

use super::libraries::{LIBRARIES, Library};

/// Words that show a setting to be about a database.
const DATABASE: &[&str] = &[
    "DB",
    "DATABASE",
    "DATABASES",
    "DATASOURCE",
    "DATASOURCES",
    "POSTGRES",
    "POSTGRESQL",
    "PG",
    "PGSQL",
    "PSQL",
    "SQL",
    "JDBC",
    "R2DBC",
    "HIKARI",
    "SQLALCHEMY",
    "ECTO",
    "TYPEORM",
    "SEQUELIZE",
    "KNEX",
    "PRISMA",
    "RDS",
];

/// Words that do not tell one of an application's databases from another.
const FILLER: &[&str] = &[
    "SPRING",
    "QUARKUS",
    "DJANGO",
    "APP",
    "DEFAULT",
    "PRIMARY",
    "MAIN",
    "MASTER",
    "WRITE",
    "WRITER",
    "RW",
    "CONNECTION",
    "CONNECTIONS",
    "CONN",
    "STRING",
    "STRINGS",
    "CONFIGURATION",
    "OPTIONS",
    "ENGINE",
    "POOL",
    "TOMCAT",
    "DBCP2",
    "REACTIVE",
    "URL",
    "URI",
    "DSN",
    "SERVICE",
    "ALCHEMY",
    "ONLY",
];

const REPLICA: &[&str] =
    &["REPLICA", "REPLICAS", "REPL", "READ", "READER", "READONLY", "RO", "STANDBY", "SLAVE", "FOLLOWER"];

/// Words of settings that belong to something else, or to a connection that production does not keep open.
const FOREIGN: &[&str] = &[
    "REDIS",
    "VALKEY",
    "MONGO",
    "MONGODB",
    "MYSQL",
    "MARIADB",
    "MSSQL",
    "SQLITE",
    "ORACLE",
    "CASSANDRA",
    "CLICKHOUSE",
    "INFLUX",
    "DYNAMO",
    "NEO4J",
    "ELASTIC",
    "HTTP",
    "HTTPX",
    "TEST",
    "SHADOW",
    "DIRECT",
];

/// Words that make a size something other than a pool's maximum.
const NOT_THE_MAXIMUM: &[&str] =
    &["MIN", "MINIMUM", "INITIAL", "IDLE", "RESERVE", "THREAD", "BUFFER", "PGBOUNCER", "STATEMENT"];

/// Which of an application's databases a setting is about; empty for its main one.
pub(super) type Qualifier = Vec<String>;

#[derive(Clone, Debug)]
pub(super) struct Key(Vec<String>);

impl Key {
    pub(super) fn new(name: &str) -> Self {
        let mut spaced = String::with_capacity(name.len() + 4);
        let mut after_lower = false;
        for c in name.chars() {
            if c.is_uppercase() && after_lower {
                spaced.push(' ');
            }
            after_lower = c.is_lowercase();
            spaced.push(if c.is_alphanumeric() { c.to_ascii_uppercase() } else { ' ' });
        }
        let mut words = Vec::new();
        for word in spaced.split_whitespace() {
            let is_part =
                |rest: &&str| matches!(*rest, "HOST" | "PORT" | "USER" | "DATABASE" | "PASSWORD" | "NAME" | "URL");
            match word.split_at_checked(2).filter(|(start, rest)| matches!(*start, "PG" | "DB") && is_part(rest)) {
                Some((start, rest)) => words.extend([start.to_owned(), rest.to_owned()]),
                None => words.push(word.to_owned()),
            }
        }
        Self(words)
    }

    /// The name without its spelling.
    pub(super) fn identity(&self) -> String {
        self.0.concat()
    }

    pub(super) fn has(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    pub(super) fn is_about_a_database(&self) -> bool {
        self.has(DATABASE) || self.identity().starts_with("CONNECTIONSTRING")
    }

    pub(super) fn is_foreign(&self) -> bool {
        self.has(FOREIGN)
    }

    pub(super) fn can_be_a_maximum(&self) -> bool {
        // The second is the server's own setting, which a shared env file hands to every container.
        !self.has(NOT_THE_MAXIMUM)
            && !matches!(&*self.identity(), "POSTGRESMAXCONNECTIONS" | "POSTGRESQLMAXCONNECTIONS")
    }

    pub(super) fn names_a_replica(&self) -> bool {
        self.has(REPLICA)
    }

    pub(super) fn library(&self) -> Option<&'static Library> {
        LIBRARIES.iter().find(|library| self.has(library.markers))
    }

    pub(super) fn qualifier(&self) -> Qualifier {
        qualifier(&self.0)
    }

    /// The qualifier of what comes before the longest of `endings` that the name has.
    pub(super) fn before<'a>(&self, endings: impl IntoIterator<Item = &'a &'a str> + Clone) -> Option<Qualifier> {
        (self.0.len().saturating_sub(4)..self.0.len()).find_map(|at| {
            let tail = || self.0[at..].iter().flat_map(|word| word.chars());
            let matches = endings.clone().into_iter().any(|ending| ending.chars().filter(|c| *c != '_').eq(tail()));
            matches.then(|| qualifier(&self.0[..at]))
        })
    }
}

fn qualifier(words: &[String]) -> Qualifier {
    // A reactive pool stands beside the JDBC one, so that word does tell them apart.
    let telling = |word: &&str| *word == "R2DBC" || !DATABASE.contains(word) && !FILLER.contains(word);
    let words = words.iter().map(String::as_str).filter(telling);
    let mut words: Qualifier =
        words.map(|word| if REPLICA.contains(&word) { "REPLICA" } else { word }.to_owned()).collect();
    words.sort();
    words.dedup();
    words
}
