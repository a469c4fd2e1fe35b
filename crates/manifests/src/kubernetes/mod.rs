//! Kubernetes objects, from manifests or a cluster dump.

mod autoscalers;
mod data;
mod kustomize;
mod objects;
mod operators;
mod pod;
mod scale;

use std::collections::{HashMap, HashSet};

use pgheadroom_budget::{Code, Finding, Severity};

use self::autoscalers::Autoscalers;
use self::data::Store;
use self::objects::{Kind, Object};
pub(crate) use self::objects::{Objects, is_relevant};
use crate::config::ServiceConfig;
use crate::error::{Error, Result};
use crate::inventory::Inventory;
use crate::syntax::yaml::Node;
use crate::workload::{Name, Platform, Workload};

pub(crate) fn read(objects: Objects, inventory: &mut Inventory) -> Result<()> {
    let (objects, mut store) = objects.settle(&mut inventory.findings)?;
    let mut autoscalers = Autoscalers::new(&objects, &mut inventory.findings)?;
    operators::read(&objects, &mut store, &mut autoscalers, inventory)?;

    let by_name: HashMap<(Kind, &Name), &Object> =
        objects.iter().map(|object| ((object.kind, &object.name), object)).collect();
    let template_of = |rollout: &Object| {
        by_name.get(&(Kind::Deployment, &rollout.name.sibling(rollout.node.str("spec.workloadRef.name")?))).copied()
    };
    let lent: HashSet<&Name> = objects.iter().filter_map(template_of).map(|deployment| &deployment.name).collect();

    let owners: HashSet<(&str, Name)> =
        objects.iter().filter(|object| object.kind.runs_pods()).flat_map(Object::owners).collect();

    let mut selectable = Selectable::default();
    let mut taken = HashSet::new();
    let mut runners: Vec<&Object> = objects.iter().filter(|object| object.kind.runs_pods()).collect();
    runners.sort_by_key(|object| object.kind);
    for object in runners {
        if is_accounted_for(object, &by_name) || (object.kind == Kind::Deployment && lent.contains(&object.name)) {
            continue;
        }
        let Some(template) = template_of(object).unwrap_or(object).pod_template()? else {
            inventory.findings.push(without_pods(object)?);
            continue;
        };
        if object.kind == Kind::Other && owners.contains(&(object.kind_name(), object.name.clone())) {
            continue;
        }
        let mut workload = workload(object, template, &store, &mut autoscalers, &mut inventory.findings)?;
        if !taken.insert(workload.name.clone()) {
            workload.name = object.name.sibling(&format!("{}:{}", object.name.name, object.kind_name().to_lowercase()));
        }
        selectable.add(inventory.workloads.len(), &object.name, template);
        inventory.workloads.push(workload);
    }
    for service in objects.iter().filter(|object| object.kind == Kind::Service) {
        if let Some(host) =
            service.node.str("spec.externalName").map(str::to_owned).or_else(|| operators::selected_by(service))
        {
            inventory.external_names.insert(service.name.clone(), host);
        }
        for index in selectable.selected_by(service) {
            inventory.workloads[index].hosts.push(service.name.clone());
        }
    }
    inventory.findings.extend(autoscalers.unused());
    inventory.findings.extend(objects.iter().filter(|object| object.kind == Kind::Release).filter_map(unrendered));
    Ok(())
}

fn workload(
    object: &Object,
    template: &Node,
    store: &Store,
    autoscalers: &mut Autoscalers,
    findings: &mut Vec<Finding>,
) -> Result<Workload> {
    let mut config = ServiceConfig::default();
    config.annotate(template.entries("metadata.annotations"))?;
    config.annotate(object.node.entries("metadata.annotations"))?;
    let mut scale = scale::of(object, findings)?;
    autoscalers.apply(object, &mut scale);
    let governing = object.node.str("spec.serviceName").map(|service| object.name.sibling(service));
    Ok(Workload {
        name: object.name.clone(),
        source: object.node.source.clone(),
        platform: Platform::Kubernetes,
        kind: Some(object.kind_name().to_owned()),
        cpu_request: pod::cpu_request(template),
        scale,
        job: matches!(object.kind, Kind::Job | Kind::CronJob | Kind::ScaledJob),
        declared: false,
        hosts: governing.into_iter().collect(),
        depends_on: Vec::new(),
        containers: pod::containers(object, template, store, findings)?,
        config,
    })
}

/// Its pods are counted through the object that made it, or they have ended.
fn is_accounted_for(object: &Object, by_name: &HashMap<(Kind, &Name), &Object>) -> bool {
    let node = &object.node;
    let present = |kind: Kind, name: Option<&str>| {
        name.is_some_and(|name| by_name.contains_key(&(kind, &object.name.sibling(name))))
    };
    let owned = node
        .items("metadata.ownerReferences")
        .iter()
        .any(|owner| Kind::of(owner).is_some_and(|kind| kind != Kind::Other && present(kind, owner.str("name"))));
    let label = |key: &str| node.get("metadata.labels")?.entry(key)?.as_str();
    let zalando = matches!(label("application"), Some("spilo" | "db-connection-pooler"))
        && present(Kind::Zalando, label("cluster-name"));
    let ended = node.items("status.conditions").iter().any(|condition| {
        object.kind == Kind::Job
            && matches!(condition.str("type"), Some("Complete" | "Failed"))
            && condition.is_true("status")
    });
    let test = object.annotation("helm.sh/hook").is_some_and(|hook| hook.starts_with("test"));
    owned || zalando || ended || test || matches!(node.str("status.phase"), Some("Succeeded" | "Failed"))
}

/// In a cluster dump, what a release installs is there beside it.
fn unrendered(release: &Object) -> Option<Finding> {
    let (id, node) = (release.name.id(), &release.node);
    let values = node.get("spec.values").or(node.get("spec.source.helm")).filter(|_| node.get("status").is_none())?;
    let message =
        format!("{} {id} gives a database to a chart that is not rendered, so it is not counted.", release.kind_name());
    let finding = Finding::new(Severity::Unknown, Code::Unrendered, &id, &node.source, message);
    crate::app::configures_a_database(values)
        .then(|| finding.advise("Check the output of `helm template` in its place."))
}

fn without_pods(object: &Object) -> Result<Finding> {
    let (id, source) = (object.name.id(), &object.node.source);
    if object.node.get("spec.workloadRef").is_none() {
        return Err(Error::new(source, format!("{} {id} has no containers", object.kind_name())));
    }
    let message = format!("{id}: the Deployment named by its workloadRef is not in the input.");
    Ok(Finding::new(Severity::Unknown, Code::MissingTarget, &id, source, message))
}

/// Finds workloads by their pods' labels.
#[derive(Default)]
struct Selectable<'a> {
    by_label: HashMap<(&'a str, &'a str, &'a str), HashSet<usize>>,
}

impl<'a> Selectable<'a> {
    fn add(&mut self, index: usize, name: &'a Name, template: &'a Node) {
        for (key, value) in template.entries("metadata.labels") {
            self.by_label.entry((&name.namespace, key, value.as_str().unwrap_or_default())).or_default().insert(index);
        }
    }

    fn selected_by(&self, service: &'a Object) -> Vec<usize> {
        let with =
            |(key, value): (&'a str, &'a Node)| self.by_label.get(&(&*service.name.namespace, key, value.as_str()?));
        let sets: Vec<_> =
            service.node.entries("spec.selector").into_iter().map(with).collect::<Option<_>>().unwrap_or_default();
        let rarest = sets.iter().min_by_key(|set| set.len());
        rarest
            .into_iter()
            .flat_map(|set| set.iter().copied())
            .filter(|index| sets.iter().all(|set| set.contains(index)))
            .collect()
    }
}
