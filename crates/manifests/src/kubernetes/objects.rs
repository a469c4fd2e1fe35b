//! The objects that matter, each under its final name and once.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use pgheadroom_budget::{Code, Finding, Severity, Source};

use super::data::Store;
use super::kustomize::Kustomizations;
use crate::error::{Error, Result};
use crate::syntax::yaml::Node;
use crate::value::Text;
use crate::workload::{DEFAULT_NAMESPACE, Name};

/// Where two that run pods share a name, the earlier kind keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Kind {
    Deployment,
    Rollout,
    StatefulSet,
    DaemonSet,
    CronJob,
    ScaledJob,
    Job,
    Pod,
    /// Any other kind that has a pod template.
    Other,
    /// A Helm chart that Flux or Argo CD will render.
    Release,
    Service,
    ConfigMap,
    Secret,
    Hpa,
    ScaledObject,
    CnpgCluster,
    CnpgPooler,
    Zalando,
    Kustomization,
}

impl Kind {
    pub(super) fn of(node: &Node) -> Option<Self> {
        let group = node.str("apiVersion").and_then(|version| version.split_once('/')).map_or("", |(group, _)| group);
        Some(match (node.str("kind")?, group) {
            ("Deployment", "apps" | "extensions" | "") => Self::Deployment,
            ("StatefulSet", _) => Self::StatefulSet,
            ("DaemonSet", _) => Self::DaemonSet,
            ("Job", "batch" | "") => Self::Job,
            ("CronJob", _) => Self::CronJob,
            ("Rollout", "argoproj.io") => Self::Rollout,
            ("ScaledJob", _) => Self::ScaledJob,
            ("Pod" | "ReplicaSet", _) if node.get("metadata.ownerReferences").is_some() => return None,
            ("Pod", "") => Self::Pod,
            ("Service", "") => Self::Service,
            ("ConfigMap", "") => Self::ConfigMap,
            ("Secret", "") => Self::Secret,
            ("HorizontalPodAutoscaler", _) => Self::Hpa,
            ("ScaledObject", _) => Self::ScaledObject,
            ("HelmRelease", "helm.toolkit.fluxcd.io") | ("Application", "argoproj.io") => Self::Release,
            ("Cluster", "postgresql.cnpg.io") => Self::CnpgCluster,
            ("Pooler", "postgresql.cnpg.io") => Self::CnpgPooler,
            ("postgresql", "acid.zalan.do") => Self::Zalando,
            ("Kustomization" | "Component", "kustomize.config.k8s.io" | "") => Self::Kustomization,
            _ if !node.items("spec.template.spec.containers").is_empty() => Self::Other,
            _ => return None,
        })
    }

    pub(super) fn runs_pods(self) -> bool {
        self <= Self::Other
    }
}

fn kind_in(node: &Node, file: &Text) -> Option<Kind> {
    let by_name = regex!(r"^[Kk]ustomization(\.ya?ml)?$").is_match(file.file_name()) && node.get("kind").is_none();
    if by_name { Some(Kind::Kustomization) } else { Kind::of(node) }
}

pub(crate) fn is_relevant(node: &Node, file: &Text) -> bool {
    kind_in(node, file).is_some()
}

pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) name: Name,
    pub(super) node: Node,
    /// Its replicas, if a kustomization sets them.
    pub(super) replicas: Option<pgheadroom_budget::Fact>,
}

impl Object {
    pub(super) fn kind_name(&self) -> &str {
        self.node.str("kind").unwrap_or_default()
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.node.get("metadata.annotations")?.entry(key)?.as_str()
    }

    /// The kind and name of each object that made it.
    pub(super) fn owners(&self) -> impl Iterator<Item = (&str, Name)> {
        let references = self.node.items("metadata.ownerReferences").iter();
        references.filter_map(|owner| Some((owner.str("kind")?, self.name.sibling(owner.str("name")?))))
    }

    /// The node that has the pod's `metadata` and `spec`, if it has containers.
    pub(super) fn pod_template(&self) -> Result<Option<&Node>> {
        let template = match self.kind {
            Kind::Pod => Some(&self.node),
            Kind::CronJob => self.node.map("spec.jobTemplate.spec.template")?,
            Kind::ScaledJob => self.node.map("spec.jobTargetRef.template")?,
            _ => self.node.map("spec.template")?,
        };
        let Some(template) = template else { return Ok(None) };
        Ok((!template.list("spec.containers")?.is_empty()).then_some(template))
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    all: Vec<(Kind, Node, Rc<Text>)>,
}

impl Objects {
    pub(crate) fn add(&mut self, node: Node, file: &Rc<Text>) {
        self.all.extend(kind_in(&node, file).map(|kind| (kind, node, file.clone())));
    }

    /// Applies kustomizations, gives every object a namespace, and keeps the last of those defined twice.
    pub(super) fn settle(self, findings: &mut Vec<Finding>) -> Result<(Vec<Object>, Store)> {
        let (kustomizations, all): (Vec<_>, Vec<_>) =
            self.all.into_iter().partition(|(kind, ..)| *kind == Kind::Kustomization);
        let kustomizations =
            Kustomizations::new(kustomizations.into_iter().map(|(_, node, file)| (node, file)), &all, findings);
        let all: Vec<_> = all.into_iter().filter(|(_, _, file)| !kustomizations.is_patch(file)).collect();

        let stated = |node: &Node, file: &Text| {
            let own = node.str("metadata.namespace").filter(|namespace| !namespace.is_empty());
            kustomizations.namespace_of(file).or(own).map(Rc::<str>::from)
        };
        // Charts name the namespace in some templates and leave it to the installer in others.
        let namespaces: BTreeSet<Rc<str>> = all.iter().filter_map(|(_, node, file)| stated(node, file)).collect();
        let unstated =
            namespaces.first().filter(|_| namespaces.len() == 1).cloned().unwrap_or(DEFAULT_NAMESPACE.into());

        let mut store = Store::default();
        let mut objects: Vec<Object> = Vec::new();
        let mut positions: HashMap<(Kind, Name), usize> = HashMap::new();
        for (kind, node, file) in all {
            let name =
                node.str("metadata.name").or(node.str("metadata.generateName")).map(|name| name.trim_end_matches('-'));
            let Some(name) = name else {
                let kind = node.str("kind").unwrap_or_default();
                return Err(Error::new(&node.source, format!("this {kind} has no metadata.name")));
            };
            let namespace = stated(&node, &file);
            if matches!(kind, Kind::ConfigMap | Kind::Secret) {
                store.add_object(kind, namespace, name, &node)?;
                continue;
            }
            let name = Name { namespace: namespace.unwrap_or_else(|| unstated.clone()), name: name.into() };
            let object = Object { replicas: kustomizations.replicas_of(&file, &name.name)?, kind, name, node };
            let at = *positions.entry((kind, object.name.clone())).or_insert(objects.len());
            match objects.get_mut(at) {
                Some(earlier) => {
                    let same =
                        |path| earlier.node.get(path).zip(object.node.get(path)).is_none_or(|(a, b)| a.same_as(b));
                    if !matches!(kind, Kind::Other | Kind::Release) && !same("spec") {
                        let what = format!("{} {}", object.kind_name(), object.name.id());
                        findings.push(duplicate(&what, &earlier.node.source, &object.node.source));
                    }
                    *earlier = object;
                }
                None => objects.push(object),
            }
        }
        kustomizations.generate(&mut store)?;
        Ok((objects, store))
    }
}

pub(super) fn duplicate(what: &str, earlier: &Source, later: &Source) -> Finding {
    let message = format!("{what} is defined differently at {earlier} and at {later}; the latter is counted.");
    Finding::new(Severity::Unknown, Code::Duplicate, what, later, message)
        .advise("Check one environment's files at a time.")
}
