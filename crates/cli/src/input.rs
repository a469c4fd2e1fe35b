//! The fleet, from the files that a command is given.

use std::path::PathBuf;

use clap::Args;
use pgheadroom_budget::Fleet;
use pgheadroom_manifests::config::{Config, Overrides, Set};

use crate::ConfigFile;
use crate::outcome::Failure;

#[derive(Args, Clone)]
pub(crate) struct Input {
    /// Manifests and other files and folders; `-` is standard input. With none, only the configuration is read
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// max_connections of every server, whatever the files say
    #[arg(long, value_name = "N")]
    pub(crate) max_connections: Option<u32>,
    /// Set a key of pgheadroom.yaml for one service, server or pooler
    #[arg(long, value_name = "NAME.KEY=VALUE")]
    set: Vec<String>,
}

impl Input {
    /// A fleet's folder may bring its own configuration. Passing over that would drop its margins and budgets.
    pub(crate) fn config_path(&self, config: &ConfigFile) -> Option<PathBuf> {
        let mut among_paths =
            self.paths.iter().map(|path| if path.is_dir() { path.join(ConfigFile::DEFAULT) } else { path.clone() });
        let among_paths = among_paths.find(|path| path.ends_with(ConfigFile::DEFAULT) && path.exists());
        config.file.clone().or(among_paths).or(config.path().map(PathBuf::from))
    }

    /// `None` if there is neither a file nor a configuration.
    pub(crate) fn read(&self, config: &ConfigFile) -> Result<Option<(Config, Fleet)>, Failure> {
        // An error about a missing file would show it, password and all.
        if self.paths.iter().any(|path| !path.exists() && path.to_string_lossy().contains(['@', '='])) {
            return Err(Failure::usage("one of the paths is no file. A connection string goes after --url"));
        }
        let config = match self.config_path(config) {
            Some(path) => Config::load(&path)?,
            None if self.paths.is_empty() => return Ok(None),
            None => Config::default(),
        };
        let sets = self.set.iter().map(|set| Set::parse(set)).collect::<Result<_, _>>()?;
        let fleet = pgheadroom_manifests::read(
            &self.paths,
            &config,
            &Overrides { max_connections: self.max_connections, sets },
        )?;
        Ok(Some((config, fleet)))
    }

    pub(crate) fn require(&self, config: &ConfigFile) -> Result<(Config, Fleet), Failure> {
        let missing = "give the files or folders of the fleet, `-` for standard input, or a pgheadroom.yaml";
        self.read(config)?.ok_or_else(|| Failure::usage(missing))
    }
}

/// By its id, or by its name if that is unique.
pub(crate) fn service(fleet: &Fleet, name: &str) -> Result<usize, Failure> {
    fleet.find_service(name).ok_or_else(|| none_such("service", name, fleet.services.iter().map(|service| &service.id)))
}

pub(crate) fn server(fleet: &Fleet, name: &str) -> Result<usize, Failure> {
    let found = fleet.servers.iter().position(|server| server.name == name);
    found.ok_or_else(|| none_such("server", name, fleet.servers.iter().map(|server| &server.name)))
}

fn none_such<'a>(what: &str, name: &str, all: impl Iterator<Item = &'a String>) -> Failure {
    match pgheadroom_policy::words::some_of(all) {
        all if all.is_empty() => Failure::Usage(format!("the input has no {what}")),
        all => Failure::Usage(format!("no one {what} is called `{name}`. The input has: {all}")),
    }
}

pub(crate) fn which<'a>(what: &str, all: impl Iterator<Item = &'a String>) -> Failure {
    match pgheadroom_policy::words::some_of(all) {
        all if all.is_empty() => Failure::Usage(format!("the input has no {what}")),
        all => Failure::Usage(format!("choose one with --{what}: {all}")),
    }
}
