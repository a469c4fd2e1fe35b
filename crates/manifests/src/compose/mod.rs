//! Docker Compose: which files make a project, and how they merge.

mod service;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use pgheadroom_budget::{Code, Finding, Severity};

use self::service::Layer;
use crate::error::{Error, Result};
use crate::files;
use crate::inventory::Inventory;
use crate::syntax::expand::{Syntax, expand};
use crate::syntax::pairs;
use crate::syntax::yaml::{self, Node};
use crate::value::{Text, Value};
use crate::workload::Name;

/// How many `extends` or `include` may follow one another.
const MAX_CHAIN: usize = 16;

/// The namespace of a project that has no `name`. Compose would use its folder's name, but ids must stay the same
/// wherever the files are checked out.
const UNNAMED_PROJECT: &str = "compose";

#[derive(Clone)]
pub(crate) struct ComposeFile {
    pub(crate) node: Node,
    pub(crate) file: Rc<Text>,
    pub(crate) named: bool,
}

pub(crate) fn is_named_so(file: &Text) -> bool {
    file.file_name().contains("compose")
}

pub(crate) fn is_compose(node: &Node, file: &Text) -> bool {
    let runs =
        |(_, service): &(&str, &Node)| ["image", "build", "extends"].iter().any(|key| service.get(key).is_some());
    let by_name = is_named_so(file) && (node.get("services").is_some() || node.get("include").is_some());
    node.get("kind").is_none() && (by_name || node.entries("services").iter().any(runs))
}

pub(crate) fn read(all: Vec<ComposeFile>, inventory: &mut Inventory) -> Result<()> {
    let referenced: Vec<PathBuf> = all.iter().flat_map(references).collect();
    let mut projects: BTreeMap<Option<PathBuf>, Vec<ComposeFile>> = BTreeMap::new();
    for file in all
        .into_iter()
        .filter(|file| file.named || !file.file.path.as_ref().is_some_and(|path| referenced.contains(path)))
    {
        projects.entry(file.file.folder().map(PathBuf::from)).or_default().push(file);
    }
    let several = projects.len() > 1;
    let mut taken = Vec::new();
    for (folder, candidates) in projects {
        let files = in_merge_order(candidates, &mut inventory.findings);
        let Some(first) = files.first() else { continue };
        let project = Project::new(&first.file)?;
        let stated =
            files.iter().rev().find_map(|file| project.value(file.node.get("name")?)).filter(|name| !name.is_unread());
        let of_folder =
            folder.filter(|_| several).and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
        let mut namespace =
            stated.map(|name| name.text.to_string()).or(of_folder).unwrap_or(UNNAMED_PROJECT.to_owned());
        if taken.contains(&namespace) {
            namespace = format!("{namespace}-{}", taken.len() + 1);
        }
        let mut services = Services::default();
        for file in &files {
            services.add(file, &project, &mut inventory.findings, 0)?;
        }
        for (name, layers) in services.in_order {
            inventory.workloads.push(service::workload(Name::new(&namespace, &name), &layers, &project)?);
        }
        taken.push(namespace);
    }
    Ok(())
}

/// The files that `file` includes or extends.
fn references(file: &ComposeFile) -> Vec<PathBuf> {
    let extended = file.node.entries("services").into_iter().filter_map(|(_, service)| service.get("extends.file"));
    let paths = included(&file.node)
        .chain(extended)
        .filter_map(|path| files::beside(&file.file, path.as_str()?)?.canonicalize().ok());
    paths.filter(|path| Some(path) != file.file.path.as_ref()).collect()
}

fn included(node: &Node) -> impl Iterator<Item = &Node> {
    node.items("include").iter().flat_map(|entry| entry.get("path").unwrap_or(entry).one_or_many())
}

/// Files that were named merge in that order, as with `-f`. From a folder come those that Compose itself would take.
fn in_merge_order(mut files: Vec<ComposeFile>, findings: &mut Vec<Finding>) -> Vec<ComposeFile> {
    if files.iter().all(|file| file.named) {
        return files;
    }
    let rank = |file: &ComposeFile| match regex!(r"^(?:docker-)?compose(\.override)?\.ya?ml$")
        .captures(file.file.file_name())
    {
        Some(name) => usize::from(name.get(1).is_some()),
        None => 2,
    };
    files.sort_by_key(rank);
    let merged = 1 + files.iter().skip(1).take_while(|file| rank(file) == 1).count();
    let variants = files.split_off(merged);
    findings.extend(variants.iter().map(|variant| {
        let (base, name) = (&files[0].file.name, &variant.file.name);
        Finding::new(
            Severity::Unknown,
            Code::Unrendered,
            name,
            &variant.node.source,
            format!("{name} was not merged into {base}."),
        )
        .advise(format!("Name the files that you deploy, in order: `pgheadroom check {base} {name}`."))
    }));
    files
}

/// The variables of a project's `.env`. Those of this process are not used, so that the answer depends on files alone.
struct Project {
    variables: HashMap<String, Value>,
}

impl Project {
    fn new(first: &Text) -> Result<Self> {
        let mut project = Self { variables: HashMap::new() };
        for (name, value) in files::load_beside(first, ".env")?.iter().flat_map(pairs::dotenv) {
            project.variables.insert(name, project.fill(&value));
        }
        Ok(project)
    }

    fn fill(&self, value: &Value) -> Value {
        expand(value, Syntax::Shell, &mut |name| self.variables.get(name).cloned())
    }

    fn value(&self, node: &Node) -> Option<Value> {
        node.as_value().map(|value| self.fill(&value))
    }
}

/// For each service, the definitions that make it up, weakest first.
#[derive(Default)]
struct Services {
    in_order: Vec<(String, Vec<Layer>)>,
    positions: HashMap<String, usize>,
    included: Vec<Option<PathBuf>>,
}

impl Services {
    fn add(&mut self, file: &ComposeFile, project: &Project, findings: &mut Vec<Finding>, depth: usize) -> Result<()> {
        for reference in included(&file.node) {
            match load(&file.file, reference, project, depth)? {
                Some(other) if self.included.contains(&other.file.path) => {}
                Some(other) => {
                    self.included.push(other.file.path.clone());
                    self.add(&other, project, findings, depth + 1)?;
                }
                None => {
                    let message = format!("{} includes a file that is not in the input.", file.file.name);
                    findings.push(Finding::new(
                        Severity::Unknown,
                        Code::UnreadInput,
                        &file.file.name,
                        &reference.source,
                        message,
                    ));
                }
            }
        }
        for (name, node) in file.node.map("services")?.map(Node::as_entries).unwrap_or_default() {
            let at = *self.positions.entry(name.to_owned()).or_insert(self.in_order.len());
            if at == self.in_order.len() {
                self.in_order.push((name.to_owned(), Vec::new()));
            }
            self.in_order[at].1.extend(extended(file, node, project, 0)?);
        }
        Ok(())
    }
}

fn load(from: &Text, reference: &Node, project: &Project, depth: usize) -> Result<Option<ComposeFile>> {
    if depth >= MAX_CHAIN {
        return Err(Error::new(&reference.source, format!("more than {MAX_CHAIN} files refer to one another")));
    }
    let Some(path) = project.value(reference) else { return Ok(None) };
    let Some(text) = files::load_beside(from, &path.text)? else { return Ok(None) };
    Ok(yaml::parse(&text)?.into_iter().next().map(|node| ComposeFile { node, file: Rc::new(text), named: false }))
}

/// A service's definition, after those that it extends.
fn extended(file: &ComposeFile, node: &Node, project: &Project, depth: usize) -> Result<Vec<Layer>> {
    if !node.is_map() && !node.is_null() {
        return Err(Error::new(&node.source, "a service must be a mapping"));
    }
    let mut layers = Vec::new();
    if let Some(extends) = node.get("extends") {
        let other = match extends.get("file") {
            Some(reference) => load(&file.file, reference, project, depth)?,
            None => Some(file.clone()).filter(|_| depth < MAX_CHAIN),
        };
        let name = extends.str("service").or(extends.as_str()).unwrap_or_default();
        let base = other.as_ref().and_then(|other| Some((other, other.node.get("services")?.entry(name)?)));
        let (other, base) = base.ok_or_else(|| {
            Error::new(&extends.source, "`extends` names a service that is absent, or goes in a circle")
        })?;
        layers = extended(other, base, project, depth + 1)?;
    }
    layers.push(Layer { node: node.clone(), file: file.file.clone() });
    Ok(layers)
}
