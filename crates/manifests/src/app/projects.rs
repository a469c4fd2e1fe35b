//! Applications' configuration files that lie in the input, and which containers run each.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use pgheadroom_budget::Source;

use super::rails::{self, DatabaseYml};
use super::spring::{self, Document};
use crate::error::Result;
use crate::syntax::shell;
use crate::value::Text;
use crate::workload::{Container, Workload};

pub(crate) struct Project {
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(super) spring: Vec<Document>,
    pub(super) rails: Option<DatabaseYml>,
    claimed: Cell<bool>,
}

pub(crate) struct Projects {
    all: Vec<Project>,
    by_name: HashMap<String, usize>,
    by_root: HashMap<PathBuf, usize>,
}

/// The folder of the application to which a configuration file belongs.
fn root(text: &Text) -> Option<PathBuf> {
    let inner = |folder: &&Path| ["config", "resources", "main", "src"].iter().any(|name| folder.ends_with(name));
    text.folder()?.ancestors().find(|folder| !inner(folder)).map(PathBuf::from)
}

impl Projects {
    pub(crate) fn new(files: Vec<Text>) -> Result<Self> {
        let mut grouped: BTreeMap<(Option<PathBuf>, bool), Vec<Text>> = BTreeMap::new();
        for text in files {
            grouped.entry((root(&text), rails::is_config_file(&text))).or_default().push(text);
        }
        let mut projects = Self { all: Vec::new(), by_name: HashMap::new(), by_root: HashMap::new() };
        for ((root, is_rails), mut files) in grouped {
            // Of two files for one profile, `.properties` wins.
            files.sort_by_key(|text| (text.file_name().starts_with("application-"), text.extension() == "properties"));
            let rails = is_rails.then(|| rails::parse(&files[0])).transpose()?;
            let spring = files.iter().filter(|_| !is_rails).map(spring::parse).collect::<Result<Vec<_>>>()?.concat();
            let folder = root.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
            let names: Vec<String> =
                spring::application_name(&spring).map(str::to_owned).into_iter().chain(folder).collect();
            // Rails is listed last and wins, since Rails applications can have an unrelated application.yml.
            projects.by_name.extend(names.iter().map(|name| (name.replace('_', "-"), projects.all.len())));
            projects.by_root.extend(root.map(|root| (root, projects.all.len())));
            let name = names.into_iter().next().unwrap_or("application".to_owned());
            projects.all.push(Project {
                name,
                source: files[0].start.clone(),
                spring,
                rails,
                claimed: Cell::new(false),
            });
        }
        Ok(projects)
    }

    /// The project that a container runs. `alone` says that it is the only application in the input.
    pub(crate) fn of(&self, workload: &Workload, container: &Container, alone: bool) -> Option<&Project> {
        let by_root = container.built_from.as_ref().and_then(|root| self.by_root.get(root));
        let by_name =
            [&*workload.name.name, container.image_name()].into_iter().find_map(|name| self.by_name.get(name));
        let found = by_root.or(by_name).map(|at| &self.all[*at]).or_else(|| {
            // `orders-worker` may run `orders`, but `orders-frontend` does not, so this takes a sign of the framework.
            let name = &*workload.name.name;
            let by_prefix =
                name.rmatch_indices('-').find_map(|(end, _)| self.by_name.get(&name[..end])).map(|at| &self.all[*at]);
            let only = self.all.first().filter(|_| self.all.len() == 1);
            by_prefix.or(only).filter(|project| (alone && only.is_some()) || project.shows_in(container))
        })?;
        found.claimed.set(true);
        Some(found)
    }

    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = &Project> {
        self.all.iter().filter(|project| !project.claimed.get())
    }
}

impl Project {
    fn shows_in(&self, container: &Container) -> bool {
        let (programs, prefixes): (&[&str], &[&str]) = match self.rails {
            Some(_) => (&["bundle", "rails", "rake", "puma", "sidekiq"], &["RAILS_", "SIDEKIQ_"]),
            None => (&["java"], &["SPRING_", "QUARKUS_", "JAVA_"]),
        };
        let by_variable = container.env.vars.keys().any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        let other_language =
            shell::arguments_of(&container.command, &["node", "npm", "python", "gunicorn", "uvicorn"]).is_some();
        shell::arguments_of(&container.command, programs).is_some() || by_variable && !other_language
    }
}
