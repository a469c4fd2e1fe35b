//! Sorts the input's files by what they are, and has each kind read.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use pgheadroom_budget::{Code, Finding, PassedOver, Severity};

use crate::compose::{self, ComposeFile};
use crate::error::{Error, Result};
use crate::kubernetes::{self, Objects};
use crate::postgres::{PoolerDraft, ServerDraft};
use crate::syntax::yaml::{self, Node};
use crate::value::{Text, file_name};
use crate::workload::{Name, Workload};
use crate::{app, files};

/// What the input holds, before anything is linked to anything else.
#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) workloads: Vec<Workload>,
    /// Those that operators run.
    pub(crate) servers: Vec<ServerDraft>,
    pub(crate) poolers: Vec<PoolerDraft>,
    /// Kubernetes Services that stand for another host.
    pub(crate) external_names: HashMap<Name, String>,
    pub(crate) app_files: Vec<Text>,
    pub(crate) pgbouncer_files: Vec<Text>,
    pub(crate) postgresql_files: Vec<Text>,
    /// What `--set` says about services that may turn out to be known only from their own files.
    pub(crate) late_config: HashMap<Name, crate::config::ServiceConfig>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) passed_over: Vec<PassedOver>,
}

#[derive(Default)]
struct Sorter {
    inventory: Inventory,
    objects: Objects,
    compose_files: Vec<ComposeFile>,
    templates: Vec<Error>,
    seen: HashSet<PathBuf>,
}

pub(crate) fn take(paths: &[PathBuf]) -> Result<Inventory> {
    let mut sorter = Sorter::default();
    for path in paths {
        if !path.is_dir() {
            sorter.add(files::load(path)?, true)?;
            continue;
        }
        for path in files::list(path, None)?.iter().filter(|path| may_be_ours(path)) {
            sorter.add(files::load(path)?, false)?;
        }
    }
    sorter.finish()
}

fn may_be_ours(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let known = regex!(r"\.(ya?ml|json|properties|ini)$|^kustomization$|^postgresql.*\.conf$");
    // An application's test settings say nothing about production.
    known.is_match(file_name(&name)) && !regex!(r"(^|[/\\])(src[/\\]test|build[/\\]resources)[/\\]").is_match(&name)
}

impl Sorter {
    /// `named` tells a file that was asked for from one that was found in a folder.
    fn add(&mut self, text: Text, named: bool) -> Result<()> {
        if text.path.as_ref().is_some_and(|path| !self.seen.insert(path.clone())) {
            return Ok(());
        }
        let extension = text.extension();
        let structured = matches!(&*extension, "yaml" | "yml" | "json");
        let has = |pattern: &regex::Regex| !structured && pattern.is_match(&text.content);
        if app::is_config_file(&text) && !is_helm_template(&text) {
            self.inventory.app_files.push(text);
        } else if has(regex!(r"(?im)^\[(pgbouncer|databases)\]")) || text.file_name() == "pgbouncer.ini" {
            self.inventory.pgbouncer_files.push(text);
        } else if text.file_name() == "postgresql.auto.conf" && !named {
            // It is read with the postgresql.conf beside it.
        } else if extension == "conf" || has(regex!(r"(?im)^max_connections\s*=")) && extension != "ini" {
            self.inventory.postgresql_files.push(text);
        } else if !matches!(&*extension, "ini" | "properties") {
            self.add_yaml(&text, named)?;
        }
        Ok(())
    }

    fn add_yaml(&mut self, text: &Text, named: bool) -> Result<()> {
        let mut documents = Vec::new();
        let keep =
            |node: &Node| kubernetes::is_relevant(node, text) || compose::is_compose(node, text) || is_spring(node);
        let parsed = yaml::stream(text, true, &mut |node| documents.extend(Some(node).filter(keep)));
        let unfilled = |node: &Node| node.str("metadata.name").is_some_and(|name| name.contains("{{"));
        if (parsed.is_err() || in_chart(text) || documents.iter().any(unfilled)) && is_helm_template(text) {
            let line = text.content.lines().position(|line| line.contains("{{")).unwrap_or(0) + 1;
            let message =
                "this is an unrendered Helm template. Render it first: `helm template CHART | pgheadroom check -`";
            let error = Error::new(&text.at(line), message);
            if named {
                return Err(error);
            }
            self.templates.push(error);
            return Ok(());
        }
        if let Err(error) = parsed {
            let looks_ours =
                regex!(r#"(?m)\b(apiVersion|kind|replicas)"?\s*:|^(services|spec):"#).is_match(&text.content);
            if named || looks_ours || compose::is_named_so(text) {
                return Err(error);
            }
            if text.extension() != "json" {
                let message = format!("{} was passed over: {}.", text.name, error.message);
                self.inventory.findings.push(Finding::new(
                    Severity::Warning,
                    Code::UnreadInput,
                    &text.name,
                    &error.at,
                    message,
                ));
            }
            return Ok(());
        }
        if documents.iter().any(is_spring) {
            self.inventory.app_files.push(text.clone());
        }
        // From here on only its name and place matter.
        let file = std::rc::Rc::new(Text { content: "".into(), ..text.clone() });
        for node in documents {
            if kubernetes::is_relevant(&node, text) {
                self.objects.add(node, &file);
            } else if compose::is_compose(&node, text) && !in_chart(text) {
                self.compose_files.push(ComposeFile { node, file: file.clone(), named });
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Inventory> {
        kubernetes::read(self.objects, &mut self.inventory)?;
        compose::read(self.compose_files, &mut self.inventory)?;
        let others = self.templates.len().saturating_sub(1);
        if let Some(first) = self.templates.into_iter().next() {
            if self.inventory.workloads.is_empty() {
                return Err(first);
            }
            let message =
                format!("{} is an unrendered Helm template and was not read, like {others} more.", first.at.file);
            let finding = Finding::new(Severity::Unknown, Code::Unrendered, "Helm templates", &first.at, message);
            self.inventory
                .findings
                .push(finding.advise("Render it first: `helm template CHART | pgheadroom check -`."));
        }
        Ok(self.inventory)
    }
}

fn is_spring(node: &Node) -> bool {
    node.get("spring.datasource").or(node.get("spring.r2dbc")).is_some()
}

fn is_helm_template(text: &Text) -> bool {
    regex!(r#"\{\{-?\s*(?:[^}\n]*\.(?:Values|Release|Chart)\b|(?:include|template|define) ")"#).is_match(&text.content)
}

/// It is a chart's values or one of its templates.
fn in_chart(text: &Text) -> bool {
    let mut folders = text.path.iter().flat_map(|path| path.ancestors().skip(1).take(4));
    text.file_name().starts_with("values")
        || folders.any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file())
}
