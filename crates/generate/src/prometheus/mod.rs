//! Recording rules that follow the diagnosis as far as PromQL can, and alerts on them.

mod alerts;
mod server;
mod service;
pub(crate) mod signal;

use std::collections::BTreeMap;

use pgheadroom_policy::promql::Selector;
use serde_json::{Value, json};

use crate::text::{object_name, yaml};
use crate::{Error, Subject};

/// The labels of one service's recorded series. Its own is not `service`, which the Prometheus Operator puts on targets.
pub(crate) struct Names {
    service_id: String,
    server: String,
}

impl Names {
    pub(crate) fn of(subject: &Subject) -> Self {
        let server = subject.server().map_or("unknown", |server| &server.name).to_owned();
        Self { service_id: subject.service.id.clone(), server }
    }

    fn of_service(&self) -> Selector {
        Selector::of(&[("service_id".to_owned(), self.service_id.clone())])
    }

    fn of_server(&self) -> Selector {
        Selector::of(&[("server".to_owned(), self.server.clone())])
    }

    /// One of the service's recorded series, without labels, so that any two can be combined.
    pub(crate) fn service(&self, name: &str) -> String {
        format!("max({})", self.of_service().series(&format!("pgheadroom:service:{name}")))
    }

    pub(crate) fn server(&self, name: &str) -> String {
        format!("max({})", self.of_server().series(&format!("pgheadroom:server:{name}")))
    }
}

/// 1 where `condition` has a value, else 0: never absent.
fn flag(condition: &str) -> String {
    format!("group({condition}) or vector(0)")
}

fn record(name: String, expression: String, labels: &Value) -> Value {
    json!({ "record": name, "expr": expression, "labels": labels })
}

/// One group for each server, since the rules in a group are evaluated in order.
pub fn prometheus(subjects: &[Subject], runbooks: &str, operator: bool) -> Result<String, Error> {
    let mut header = vec![match subjects {
        [only] if only.fleet.services.len() == 1 => only.title("Prometheus rules"),
        [only] => {
            only.title("Prometheus rules")
                + " For several services on one server, generate one file for all of them, without --service."
        }
        _ => "Prometheus rules for the fleet, from `pgheadroom generate`. Review before use.".to_owned(),
    }];
    let mut by_server = BTreeMap::<Option<usize>, Vec<&Subject>>::new();
    subjects.iter().for_each(|subject| by_server.entry(subject.plan.server).or_default().push(subject));
    let mut groups = Vec::new();
    for subjects in by_server.values() {
        let names = Names::of(subjects[0]);
        let mut rules = server::rules(subjects[0], &names, &mut header);
        rules.extend(subjects.iter().flat_map(|subject| service::rules(subject, &Names::of(subject))));
        rules.extend(alerts::rules(subjects, &names, runbooks));
        groups.push(json!({ "name": format!("pgheadroom {}", names.server), "interval": "15s", "rules": rules }));
    }
    header.push(
        "A service's pods are chosen by `namespace` and `pod`, unless it has `labels` in pgheadroom.yaml.".to_owned(),
    );
    groups.push(json!({ "name": "pgheadroom admission", "rules": alerts::of_admission(runbooks) }));
    let rules = json!({ "groups": groups });
    if !operator {
        return yaml(&header, &[rules]);
    }
    let mut metadata = json!({ "name": "pgheadroom" });
    if let [only] = subjects {
        metadata["name"] = format!("{}-pgheadroom", object_name(&only.service.name)).trim_start_matches('-').into();
        only.service.namespace().inspect(|namespace| metadata["namespace"] = (*namespace).into());
    }
    header.push("Add the labels that your Prometheus' ruleSelector asks for.".to_owned());
    yaml(
        &header,
        &[
            json!({ "apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "metadata": metadata, "spec": rules }),
        ],
    )
}
