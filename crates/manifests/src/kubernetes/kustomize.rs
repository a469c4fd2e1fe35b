//! What can be taken from a kustomization without building it: generators, `namespace` and `replicas`. Whatever else
//! could change the figures is reported, not guessed at.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pgheadroom_budget::{Code, Fact, Finding, Severity};

use super::data::{Entries, Store};
use super::objects::Kind;
use crate::error::Result;
use crate::files;
use crate::syntax::pairs;
use crate::syntax::yaml::Node;
use crate::value::{Text, file_name};

pub(super) struct Kustomizations {
    all: Vec<(Node, Rc<Text>)>,
    /// For a file, or a kustomization's folder, the kustomization that lists it.
    listed_by: HashMap<PathBuf, usize>,
    patches: HashSet<PathBuf>,
}

fn locate(file: &Text, reference: &str) -> Option<PathBuf> {
    files::beside(file, reference)?.canonicalize().ok()
}

impl Kustomizations {
    pub(super) fn new(
        all: impl Iterator<Item = (Node, Rc<Text>)>,
        objects: &[(Kind, Node, Rc<Text>)],
        findings: &mut Vec<Finding>,
    ) -> Self {
        let all: Vec<_> = all.collect();
        let with_objects: HashSet<&Path> = objects.iter().filter_map(|(_, _, file)| file.path.as_deref()).collect();
        let folders: HashSet<&Path> = all.iter().filter_map(|(_, file)| file.folder()).collect();
        let (mut listed_by, mut patches) = (HashMap::new(), HashSet::new());
        for (index, (node, file)) in all.iter().enumerate() {
            let mut unapplied = None;
            for resource in ["resources", "bases", "components"].iter().flat_map(|key| node.items(key)) {
                let reference = resource.as_str().unwrap_or_default();
                match locate(file, reference) {
                    Some(path) if path.is_file() || folders.contains(&*path) => {
                        let matters = path.is_dir() || with_objects.contains(&*path);
                        if listed_by.insert(path, index).is_some() && matters {
                            unapplied = Some((resource, "shares a resource with another overlay"));
                        }
                    }
                    _ => unapplied = Some((resource, "has a resource that is not in the input")),
                }
            }
            for patch in ["patches", "patchesStrategicMerge", "patchesJson6902"].iter().flat_map(|key| node.items(key))
            {
                let reference = patch.str("path").or(patch.as_str()).filter(|reference| !reference.contains('\n'));
                let path = reference.and_then(|reference| locate(file, reference));
                let matters = match (patch.str("target.kind"), &path) {
                    (Some(kind), _) => !regex!("^(Ingress|HTTPRoute|NetworkPolicy|ServiceAccount|Namespace|PersistentVolumeClaim|PodDisruptionBudget)$").is_match(kind),
                    (None, Some(path)) => with_objects.contains(&**path),
                    (None, None) => true,
                };
                if matters {
                    unapplied = Some((patch, "has patches, which are not applied"));
                }
                patches.extend(path);
            }
            if let Some(other) =
                ["helmCharts", "replacements", "transformers", "generators"].iter().find_map(|key| node.get(key))
            {
                unapplied = Some((other, "has charts or transformers, which are not applied"));
            }
            findings.extend(unapplied.map(|(at, why)| {
                let folder =
                    Path::new(&file.name).parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
                Finding::new(
                    Severity::Unknown,
                    Code::Unrendered,
                    &file.name,
                    &at.source,
                    format!("{} {why}.", file.name),
                )
                .advise(format!("Build it first: `kubectl kustomize {} | pgheadroom check -`.", folder.display()))
            }));
        }
        Self { all, listed_by, patches }
    }

    pub(super) fn is_patch(&self, file: &Text) -> bool {
        file.path.as_ref().is_some_and(|path| self.patches.contains(path))
    }

    /// The kustomizations that build `path`, innermost first.
    fn above(&self, path: Option<&Path>) -> impl Iterator<Item = &Node> {
        let listing = |path: Option<&Path>| Some(&self.all[*self.listed_by.get(path?)?]);
        let chain = std::iter::successors(listing(path), move |(_, file)| listing(file.folder()));
        chain.take(self.all.len()).map(|(node, _)| node)
    }

    pub(super) fn namespace_of(&self, file: &Text) -> Option<&str> {
        self.above(file.path.as_deref()).filter_map(|node| node.str("namespace")).last()
    }

    pub(super) fn replicas_of(&self, file: &Text, name: &str) -> Result<Option<Fact>> {
        let entries = self.above(file.path.as_deref()).flat_map(|node| node.items("replicas"));
        entries.filter(|entry| entry.str("name") == Some(name)).last().map_or(Ok(None), |entry| entry.count("count"))
    }

    pub(super) fn generate(&self, store: &mut Store) -> Result<()> {
        let mut bases_first: Vec<_> = self.all.iter().collect();
        bases_first.sort_by_cached_key(|(_, file)| std::cmp::Reverse(self.above(file.folder()).count()));
        for (node, file) in bases_first {
            let namespace =
                std::iter::once(node).chain(self.above(file.folder())).filter_map(|node| node.str("namespace")).last();
            for (key, kind) in [("configMapGenerator", Kind::ConfigMap), ("secretGenerator", Kind::Secret)] {
                for generator in node.list(key)? {
                    // One whose files are absent stays unread, like any other that is not in the input.
                    let (Some(name), Some(entries)) = (generator.str("name"), entries(generator, file)?) else {
                        continue;
                    };
                    let namespace = namespace.or(generator.str("namespace")).map(Rc::from);
                    let behavior = generator.str("behavior");
                    if behavior == Some("replace") {
                        store.remove(kind, namespace.clone(), name);
                    }
                    store.insert(kind, namespace, name, entries, &generator.source, behavior == Some("merge"));
                }
            }
        }
        Ok(())
    }
}

fn entries(generator: &Node, file: &Text) -> Result<Option<Entries>> {
    let mut entries = Entries::new();
    let mut put = |key: &str, content: &str, at: &pgheadroom_budget::Source| {
        entries.extend(Node::scalar(content, at).as_text(key).map(|text| (key.into(), text)));
    };
    for reference in generator.items("envs").iter().chain(generator.get("env")).filter_map(Node::as_str) {
        let Some(text) = files::load_beside(file, reference)? else { return Ok(None) };
        pairs::dotenv(&text).iter().for_each(|(key, value)| put(key, &value.text, &value.source));
    }
    for literal in generator.list("literals")? {
        if let Some((key, value)) = literal.as_str().and_then(|literal| literal.split_once('=')) {
            put(key, value.trim_matches(['"', '\'']), &literal.source);
        }
    }
    for reference in generator.list("files")?.iter().filter_map(Node::as_str) {
        let (key, reference) = reference.split_once('=').unwrap_or((file_name(reference), reference));
        let Some(text) = files::load_beside(file, reference)? else { return Ok(None) };
        entries.insert(key.into(), text);
    }
    Ok(Some(entries))
}
