//! Reads a folder into the fleet that a file is generated for.

use std::ffi::OsStr;
use std::path::Path;

use pgheadroom_budget::report::Report;
use pgheadroom_budget::{Fleet, Phase};
use pgheadroom_config::{Config, Overrides, Set};
use pgheadroom_generate::{Error, Subject, Version};
use pgheadroom_manifests::Request;
pub(crate) use pgheadroom_testkit::manifests::{ODD, container, deployment, one_service, workload};

pub(crate) const POOL_OF_10: &str = "DATABASE_URL=postgres://shop@db/shop | DB_POOL=10";

pub(crate) struct Folder(tempfile::TempDir);

/// A fleet with its report for a rollout.
pub(crate) struct Input {
    pub(crate) fleet: Fleet,
    pub(crate) report: Report,
}

impl Folder {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| folder.write(name, content));
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Each word of `settings` is what `--set` takes.
    pub(crate) fn read(&self, settings: &str) -> Input {
        let config = Some(self.path().join("pgheadroom.yaml")).filter(|path| path.exists());
        let config = config.map(|path| Config::load(&path).unwrap()).unwrap_or_default();
        let sets = settings.split_whitespace().map(|set| Set::parse(set).unwrap()).collect();
        let request = Request {
            paths: &[self.path().to_owned()],
            config: &config,
            overrides: &Overrides { max_connections: None, sets },
            environment: None,
            values: &[],
            exclude: &[],
            search_path: OsStr::new(""),
        };
        let fleet = pgheadroom_manifests::read(&request).unwrap().environments.remove(0).fleet;
        let report = pgheadroom_budget::check(&fleet, Phase::Rollout);
        Input { fleet, report }
    }
}

impl Input {
    /// The only service.
    pub(crate) fn subject(&self) -> Subject<'_> {
        self.behind(None)
    }

    /// The only service, which connects through this version of PgBouncer.
    pub(crate) fn behind(&self, pgbouncer: Option<Version>) -> Subject<'_> {
        assert_eq!(self.fleet.services.len(), 1);
        Subject::new(&self.fleet, &self.report, 0, pgbouncer)
    }

    pub(crate) fn rules(&self) -> String {
        pgheadroom_generate::prometheus(&[self.subject()], "docs/runbooks.md", false).unwrap()
    }

    pub(crate) fn service(&self, name: &str) -> Subject<'_> {
        Subject::new(&self.fleet, &self.report, self.fleet.find_service(name).unwrap(), None)
    }
}

pub(crate) fn manifests(text: &str) -> Folder {
    Folder::new(&[("fleet.yaml", text)])
}

/// One service that only the configuration describes.
pub(crate) fn fleet(name: &str, more: &str) -> Folder {
    Folder::new(&[("pgheadroom.yaml", &one_service(name, more))])
}

/// The services `big` and `small`, which both connect to `server`.
pub(crate) fn two_services(server: &str, poolers: &str) -> Folder {
    let services = format!(
        "big: {{ server: {server}, replicas: 8, pool: 10 }}, small: {{ server: {server}, replicas: 4, pool: 2 }}"
    );
    let config = format!("servers: {{ db: {{ max_connections: 400 }} }}\nservices: {{ {services} }}\n{poolers}");
    Folder::new(&[("pgheadroom.yaml", &config)])
}

/// A Deployment that leaves its replicas to an autoscaler.
pub(crate) fn without_replicas() -> Folder {
    manifests(&workload("Deployment", "api", "", &container("api", POOL_OF_10, "")))
}

/// A Deployment whose pods each have a pool of 10, and a PostgreSQL of their own.
pub(crate) fn with_own_server(spec: &str) -> Folder {
    let app = container("api", "DATABASE_URL=postgres://shop@localhost/shop | DB_POOL=10", "");
    let server = container("postgres:17", "PGPORT=5432", "");
    manifests(&workload("Deployment", "api", spec, &format!("{app}, {server}")))
}

pub(crate) fn rules(folder: &Folder) -> String {
    folder.read("").rules()
}

/// The number after the first line that starts with `key`.
pub(crate) fn figure(file: &str, key: &str) -> u64 {
    let value = file.lines().find_map(|line| line.trim().strip_prefix(key));
    value.unwrap_or_else(|| panic!("no {key} in {file}")).trim_matches([':', '=', ' ']).parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_unknown(outcome: Result<String, Error>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Unknown(why)) if why.contains(words)), "{outcome:?}");
}

#[track_caller]
pub(crate) fn assert_impossible(outcome: Result<String, Error>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Impossible(why)) if why.contains(words)), "{outcome:?}");
}

#[track_caller]
pub(crate) fn assert_invalid(outcome: Result<String, Error>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Invalid(why)) if why.contains(words)), "{outcome:?}");
}
