//! Anything that runs containers, in the same terms for Kubernetes and Compose.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use pgheadroom_budget::{Scale, Source};

use crate::config::ServiceConfig;
use crate::value::{Text, Value, file_name};

pub(crate) const DEFAULT_NAMESPACE: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Name {
    pub(crate) namespace: Rc<str>,
    pub(crate) name: Rc<str>,
}

impl Name {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Another name in the same namespace.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Kubernetes,
    Compose,
    /// Known only from `pgheadroom.yaml` or an application's own configuration.
    None,
}

#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) name: Name,
    pub(crate) source: Source,
    pub(crate) platform: Platform,
    /// Its Kubernetes kind.
    pub(crate) kind: Option<String>,
    /// In cores, for the whole pod.
    pub(crate) cpu_request: Option<f64>,
    pub(crate) scale: Scale,
    /// It runs to completion, so it is no server.
    pub(crate) job: bool,
    /// The configuration lists it, and no manifest does.
    pub(crate) declared: bool,
    /// The names by which others reach it.
    pub(crate) hosts: Vec<Name>,
    /// The services that must start before it.
    pub(crate) depends_on: Vec<Name>,
    pub(crate) containers: Vec<Container>,
    /// From its annotations, and later from the configuration and the command line.
    pub(crate) config: ServiceConfig,
}

impl Workload {
    /// A service of which only the name is known.
    pub(crate) fn bare(name: Name, source: &Source) -> Self {
        let replicas = pgheadroom_budget::Fact::unknown(1, source, "no manifest of it is in the input");
        Self {
            containers: vec![Container::new(&name.name, source)],
            name,
            source: source.clone(),
            platform: Platform::None,
            kind: None,
            cpu_request: None,
            scale: Scale::rolling(replicas),
            job: false,
            declared: false,
            hosts: Vec::new(),
            depends_on: Vec::new(),
            config: ServiceConfig::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(crate) image: String,
    /// The canonical folder that its image is built from.
    pub(crate) built_from: Option<PathBuf>,
    pub(crate) command: Vec<Value>,
    pub(crate) env: Env,
    /// Named by their paths in the container.
    pub(crate) files: Vec<Text>,
    /// Mounts whose content is not in the input.
    pub(crate) unread_mounts: Vec<Unread>,
    pub(crate) mount_paths: Vec<String>,
    pub(crate) cpus: Option<(f64, Source)>,
}

impl Container {
    pub(crate) fn new(name: &str, source: &Source) -> Self {
        Self {
            name: name.to_owned(),
            source: source.clone(),
            image: String::new(),
            built_from: None,
            command: Vec::new(),
            env: Env::default(),
            files: Vec::new(),
            unread_mounts: Vec::new(),
            mount_paths: Vec::new(),
            cpus: None,
        }
    }

    /// What tells its program from others: the image, or else the container's name.
    pub(crate) fn program(&self) -> &str {
        if self.image.is_empty() { &self.name } else { self.image_name() }
    }

    /// The image's last path segment, without tag or digest.
    pub(crate) fn image_name(&self) -> &str {
        let name = file_name(&self.image);
        name.split([':', '@']).next().unwrap_or(name)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Env {
    pub(crate) vars: BTreeMap<Rc<str>, Value>,
    /// Whole sets of variables that are not in the input.
    pub(crate) unread: Vec<Unread>,
}

#[derive(Clone, Debug)]
pub(crate) struct Unread {
    /// Such as `Secret orders-db`.
    pub(crate) what: String,
    pub(crate) secret: bool,
    pub(crate) source: Source,
}

impl Env {
    /// A variable that is set and not empty.
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.vars.get(name).filter(|value| !value.text.trim().is_empty())
    }

    pub(crate) fn first(&self, names: &[&'static str]) -> Option<(&'static str, &Value)> {
        names.iter().find_map(|name| Some((*name, self.get(name)?)))
    }

    /// Something unread that may well hold sizes. A Secret could too, but rarely does, and nearly every service has
    /// one, so a default behind an unread Secret is assumed rather than unknown.
    pub(crate) fn unread_settings(&self) -> Option<&Unread> {
        self.unread.iter().find(|unread| !unread.secret)
    }
}
