//! One Compose service as a workload.

use std::rc::Rc;

use pgheadroom_budget::{Fact, Origin, Scale, Surge, Update};

use super::Project;
use crate::config::ServiceConfig;
use crate::error::{Error, Result};
use crate::files;
use crate::syntax::yaml::Node;
use crate::syntax::{pairs, shell};
use crate::value::{Text, Value, file_name, unread};
use crate::workload::{Container, Env, Name, Platform, Unread, Workload};

/// One definition of a service. Paths in it are relative to its file.
pub(super) struct Layer {
    pub(super) node: Node,
    pub(super) file: Rc<Text>,
}

struct Service<'a> {
    layers: &'a [Layer],
    project: &'a Project,
}

pub(super) fn workload(name: Name, layers: &[Layer], project: &Project) -> Result<Workload> {
    let service = Service { layers, project };
    let source =
        layers.last().map_or_else(|| pgheadroom_budget::Source::named(&name.name), |layer| layer.node.source.clone());
    let mut container = Container::new(&name.name, &source);
    container.image = service.value("image").map(|image| image.text.to_string()).unwrap_or_default();
    container.built_from = layers.iter().rev().find_map(|layer| {
        let build = layer.node.get("build")?;
        files::beside(&layer.file, build.str("context").or(build.as_str()).unwrap_or("."))?.canonicalize().ok()
    });
    container.cpus = (service.value("deploy.resources.limits.cpus").or(service.value("cpus"))).and_then(|cpus| {
        Some((cpus.text.parse().ok().filter(|cpus: &f64| *cpus > 0.0 && cpus.is_finite())?, cpus.source))
    });
    container.env = service.env()?;
    let words = ["entrypoint", "command"].iter().flat_map(|key| service.words(key)).collect();
    container.command = shell::open_scripts(words, &mut |name| container.env.vars.get(name).cloned());
    service.mount(&mut container)?;

    let mut config = ServiceConfig::default();
    for (key, value) in ["labels", "deploy.labels", "annotations"].iter().flat_map(|key| service.assignments(key)) {
        config
            .annotate(value.map(|value| Node::scalar(&value.text, &value.source)).iter().map(|node| (&*key, node)))?;
    }
    let networks = layers.iter().flat_map(|layer| layer.node.entries("networks"));
    let aliases = networks.flat_map(|(_, network)| network.items("aliases")).filter_map(|alias| project.value(alias));
    let names = ["container_name", "hostname"].iter().filter_map(|key| service.value(key)).chain(aliases);
    Ok(Workload {
        hosts: names.map(|host| name.sibling(&host.text.to_lowercase())).collect(),
        depends_on: service.assignments("depends_on").iter().map(|(other, _)| name.sibling(other)).collect(),
        scale: service.scale(&source)?,
        name,
        source,
        platform: Platform::Compose,
        kind: None,
        cpu_request: None,
        job: false,
        declared: false,
        containers: vec![container],
        config,
    })
}

impl Service<'_> {
    fn get(&self, path: &str) -> Option<&Node> {
        self.layers.iter().rev().find_map(|layer| layer.node.get(path))
    }

    fn value(&self, path: &str) -> Option<Value> {
        self.project.value(self.get(path)?)
    }

    fn words(&self, key: &str) -> Vec<Value> {
        let Some(node) = self.get(key) else { return Vec::new() };
        match self.project.value(node) {
            // Outside a shell, the end of a line is just a space.
            Some(line) => {
                shlex::split(&line.text).unwrap_or_default().iter().map(|word| line.with_text(word)).collect()
            }
            None => node.as_list().iter().filter_map(|word| self.project.value(word)).collect(),
        }
    }

    /// The entries of a mapping, or of a list of `NAME=value`, over all layers.
    fn assignments(&self, path: &str) -> Vec<(String, Option<Value>)> {
        let mut all = Vec::new();
        for node in self.layers.iter().filter_map(|layer| layer.node.get(path)) {
            all.extend(node.as_entries().into_iter().map(|(name, value)| (name.to_owned(), self.project.value(value))));
            all.extend(node.as_list().iter().filter_map(Node::as_value).map(|line| match line.text.split_once('=') {
                Some((name, value)) => (name.trim().to_owned(), Some(self.project.fill(&line.with_text(value)))),
                None => (line.text.to_string(), None),
            }));
        }
        all
    }

    fn env(&self) -> Result<Env> {
        let mut env = Env::default();
        for layer in self.layers {
            for entry in layer.node.get("env_file").map_or(&[][..], Node::one_or_many) {
                let Some(path) = self.project.value(entry.get("path").unwrap_or(entry)) else { continue };
                match files::load_beside(&layer.file, &path.text)? {
                    Some(text) => env.vars.extend(
                        pairs::dotenv(&text).iter().map(|(name, value)| ((&**name).into(), self.project.fill(value))),
                    ),
                    None => env.unread.push(Unread {
                        what: format!("env_file {}", path.text),
                        secret: false,
                        source: path.source,
                    }),
                }
            }
        }
        for (name, value) in self.assignments("environment") {
            // A name without a value is passed on from the shell that runs Compose.
            let passed_on = || Some(Value::new(unread(&name), &self.get("environment")?.source));
            let value = value.or_else(|| self.project.variables.get(&name).cloned()).or_else(passed_on);
            env.vars.extend(value.map(|value| (name.into(), value)));
        }
        Ok(env)
    }

    fn mount(&self, container: &mut Container) -> Result<()> {
        let settings = regex!(r"\.(conf|ini|ya?ml|json|properties|toml|env)$|userlist");
        for (layer, volume) in
            self.layers.iter().flat_map(|layer| layer.node.items("volumes").iter().map(move |volume| (layer, volume)))
        {
            let field = |key: &str| Some(self.project.value(volume.get(key)?)?.text.to_string());
            let short =
                self.project.value(volume).map(|short| short.text.split(':').map(str::to_owned).collect::<Vec<_>>());
            let short = |index: usize| short.as_ref()?.get(index).cloned();
            let (Some(from), Some(to)) = (field("source").or(short(0)), field("target").or(short(1))) else { continue };
            container.mount_paths.push(to.clone());
            match files::beside(&layer.file, &from).filter(|_| from.starts_with('.')) {
                Some(path) if path.is_file() && settings.is_match(&to) => {
                    container.files.push(Text { name: to, ..files::load(&path)? })
                }
                // A folder may be a whole checkout or a data directory, so only what is known by name is taken.
                Some(folder) if folder.is_dir() && regex!("(?i)postgres|pgbouncer|conf").is_match(&to) => {
                    for path in files::list(&folder, Some(1)).unwrap_or_default() {
                        let name = format!("{}/{}", to.trim_end_matches('/'), file_name(&path.to_string_lossy()));
                        if settings.is_match(&name) {
                            container.files.push(Text { name, ..files::load(&path)? });
                        }
                    }
                }
                None if settings.is_match(&to) || to.contains("pgbouncer") => {
                    container.unread_mounts.push(Unread {
                        what: format!("the file at {to}"),
                        secret: false,
                        source: volume.source.clone(),
                    });
                }
                _ => {}
            }
        }
        for (key, secret) in [("secrets", true), ("configs", false)] {
            for entry in self.layers.iter().flat_map(|layer| layer.node.items(key)) {
                let name = entry.str("source").or(entry.as_str()).unwrap_or_default();
                let what = format!("{} {name} {}", key.trim_end_matches('s'), entry.str("target").unwrap_or_default());
                container.unread_mounts.push(Unread {
                    what: what.trim_end().to_owned(),
                    secret,
                    source: entry.source.clone(),
                });
            }
        }
        Ok(())
    }

    fn count(&self, path: &str, key: &'static str) -> Result<Option<Fact>> {
        let Some(node) = self.get(path) else { return Ok(None) };
        match self.project.value(node).map(|value| (value.count(1, key), value)) {
            Some((count, value)) if !count.is_unknown() || value.is_unread() => Ok(Some(count)),
            _ => Err(Error::new(&node.source, format!("`{key}` must be a whole number from 0 to {}", u32::MAX))),
        }
    }

    fn scale(&self, source: &pgheadroom_budget::Source) -> Result<Scale> {
        let replicas = match self.value("deploy.mode").filter(|mode| &*mode.text == "global") {
            Some(mode) => Some(Fact::unknown(1, &mode.source, "a global service runs one on each node")),
            None => self.count("deploy.replicas", "replicas")?.or(self.count("scale", "scale")?),
        };
        let replicas = replicas.unwrap_or_else(|| Fact::assumed(1, source, "Compose's default"));
        let scale = Scale::fixed(replicas, "Compose stops a container before it starts the next");
        let Some(order) = self.value("deploy.update_config.order").filter(|order| &*order.text == "start-first") else {
            return Ok(scale);
        };
        let surge =
            match self.count("deploy.update_config.parallelism", "parallelism")?.map(|at_once| at_once.count.exact()) {
                None => Surge::Pods(1),
                Some(None | Some(0)) => Surge::Percent(100),
                Some(Some(at_once)) => Surge::Pods(at_once.try_into().unwrap_or(u32::MAX)),
            };
        Ok(scale.updated(Update::Overlap(surge), Origin::read(&order.source, "start-first")))
    }
}
