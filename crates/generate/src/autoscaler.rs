//! A ScaledObject or an HPA that carries out the policy.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pgheadroom_budget::report::Fit;
use pgheadroom_policy::scaling::{Metric, Signal, hpa};
use serde_json::{Value, json};

use crate::prometheus::Names;
use crate::prometheus::signal::rule_of;
use crate::text::{object_name, yaml};
use crate::{Error, Subject};

/// The Secret with KEDA's certificate for `serve`, and the TriggerAuthentication that names it.
const CLIENT: &str = "pgheadroom-client";

const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-');

/// Where `serve` runs, as the Helm chart installs it.
pub struct Serve<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

pub enum Source<'a> {
    /// `tenant` is that of Mimir or Cortex.
    Prometheus { address: &'a str, tenant: Option<&'a str> },
    /// The `host:port` of `serve`.
    Scaler(&'a str),
}

struct Common {
    header: Vec<String>,
    metadata: Value,
    target: Value,
    min: u64,
    cap: u64,
}

/// The most replicas, and why.
fn maximum(subject: &Subject) -> Result<(u64, String), Error> {
    let plan = &subject.plan;
    if subject.service.is_self_contained() && plan.max_replicas.is_none() {
        return Err(subject.unknown("the maximum of replicas", "replicas.max"));
    }
    let has_a_bound = plan.max_replicas.is_some() || subject.service.budget.is_some();
    let is_bounded = has_a_bound || !matches!(plan.replicas_that_fit, Fit::AtBest(_));
    let cap = plan.cap().filter(|_| is_bounded).ok_or_else(|| subject.unknown("the budget", "budget"))?;
    if let Some(min) = plan.min_replicas.filter(|min| *min > cap) {
        let id = &subject.service.id;
        return Err(subject.impossible(format!("{cap} replicas of {id} fit in a rollout, and its minimum is {min}.")));
    }
    if cap == 0 {
        return Err(subject.nothing_fits("number of replicas"));
    }
    let cuts: Vec<String> = subject.cut_pools().iter().map(|it| format!("{} → {}", it.declared, it.size)).collect();
    Ok(match (plan.max_replicas, plan.replicas_that_fit) {
        (Some(max), _) if !cuts.is_empty() => {
            let why = format!(
                "At most {max} replicas, which fit with the smaller pool that `pgheadroom generate` writes ({}). Until that is \
                 applied, pgheadroom asks for no more than the {cap} that fit now.",
                cuts.join(", ")
            );
            (max, why)
        }
        (None, Fit::UpTo(_)) if let Some(stated) = subject.service.scale.stated.filter(|stated| *stated < cap) => {
            let why = format!(
                "At most {cap} replicas, which fit the budget in a rollout. It has {stated} now, so generate `role-sql` and \
                 `pgbouncer` with this file among the input."
            );
            (cap, why)
        }
        (_, Fit::UpTo(fits)) => (cap, format!("At most {cap} replicas: {fits} fit the budget in a rollout.")),
        _ if subject.service.is_self_contained() => {
            (cap, format!("At most {cap} replicas, each with a server of its own."))
        }
        _ => (cap, format!("At most {cap} replicas. Whether they fit is not known: see `pgheadroom check`.")),
    })
}

/// `kind` is that of the object, and `what` is its name in the title.
fn common(subject: &Subject, kind: &str, what: &str) -> Result<Common, Error> {
    if subject.service.watch.is_hosted {
        return Err(Error::Invalid(format!(
            "{} does not run on Kubernetes, so a {kind} cannot scale it.",
            subject.service.id
        )));
    }
    let workload = subject.service.workload();
    let (cap, why) = maximum(subject)?;
    let min = subject.plan.min_replicas.ok_or_else(|| subject.unknown("the minimum of replicas", "replicas.min"))?;
    let mut header = vec![
        subject.title(what),
        why,
        "Keep both metrics, and add no other: the largest request wins, so a CPU trigger would bypass the gate. CPU is already in these.".to_owned(),
    ];
    // Two autoscalers on one workload undo each other's work, and only an object of the same kind and name replaces one.
    let name = match subject.service.scale.autoscaler.as_deref() {
        Some(existing) if existing.kind == kind => existing.name.clone(),
        Some(existing) => {
            let otherwise = match kind {
                "ScaledObject" => "KEDA will refuse this object",
                _ => "both will scale the workload",
            };
            header.push(format!("Delete the {} {} first, or {otherwise}.", existing.kind, existing.name));
            object_name(&existing.name)
        }
        None => object_name(workload.name),
    };
    let mut metadata = json!({ "name": name });
    workload.namespace.inspect(|namespace| metadata["namespace"] = (*namespace).into());
    Ok(Common {
        header,
        metadata,
        target: json!({ "apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name }),
        min: min.max(1),
        cap,
    })
}

fn behavior() -> Value {
    let rule = |window: u32, kind: &str, value: u64, period: u32| json!({ "stabilizationWindowSeconds": window, "policies": [{ "type": kind, "value": value, "periodSeconds": period }] });
    json!({
        "scaleUp": rule(hpa::UP_WINDOW, "Pods", hpa::UP_PODS, hpa::UP_PERIOD),
        "scaleDown": rule(hpa::DOWN_WINDOW, "Percent", hpa::DOWN_PERCENT, hpa::DOWN_PERIOD),
    })
}

pub fn keda(subject: &Subject, source: &Source) -> Result<String, Error> {
    let Common { mut header, metadata, target, min, cap } = common(subject, "ScaledObject", "A ScaledObject")?;
    if subject.service.scale.autoscaler.is_none() {
        header.push(
            "KEDA refuses it while the workload has an HPA that KEDA did not make: delete that one first.".to_owned(),
        );
    }
    let names = Names::of(subject);
    let mut documents = Vec::new();
    let trigger = |metric: Metric| {
        let mut trigger = json!({ "name": metric.name(), "metricType": metric.kind() });
        match source {
            Source::Prometheus { address, tenant } => {
                // Without the rules, it holds.
                let query = format!("{} or vector({})", names.service(rule_of(metric)), Signal::HOLD.value(metric));
                trigger["type"] = "prometheus".into();
                trigger["metadata"] = json!({ "serverAddress": address, "query": query, "threshold": metric.target().to_string(), "ignoreNullValues": "false" });
                if let Some(tenant) = tenant {
                    trigger["metadata"]["customHeaders"] = format!("X-Scope-OrgID={tenant}").into();
                }
            }
            // KEDA asks an `external` trigger's server what its metrics are, and drops them from the HPA if that is away.
            // This type has them in the object itself.
            Source::Scaler(address) => {
                let service = utf8_percent_encode(&subject.service.id, ESCAPED_IN_A_PATH);
                trigger["type"] = "metrics-api".into();
                trigger["metadata"] = json!({
                    "url": format!("https://{address}/v1/signals/{service}"),
                    "valueLocation": metric.name(),
                    "targetValue": metric.target().to_string(),
                    "authMode": "tls",
                });
                trigger["authenticationRef"] = json!({ "name": CLIENT });
            }
        }
        trigger
    };
    match source {
        Source::Prometheus { .. } if subject.server().is_none_or(|server| server.vcpus.is_none()) => {
            let name = subject.server().map_or("SERVER", |server| &server.name);
            return Err(Error::Unknown(format!("the server's vCPUs are not known, so the gate could never open: give --set {name}.vcpus=N")));
        }
        Source::Prometheus { .. } => header.extend([
            "It needs the rules from `pgheadroom generate prometheus`, in the Prometheus at `serverAddress`, which --prometheus sets. They scale in only while they see the pods' CPU and its request, unless the service has `ignore_cpu`.".to_owned(),
            "What this cannot do, and `pgheadroom serve` can: share one headroom between services, each of which spends all of it here; \
             tell a pool that is too small from too few pods; see a limit whose holder is not in the pods; see a full server, or lock waits before \
             postgres_exporter 0.17; give a reason; or, without kube-state-metrics, notice pods that Prometheus does not know of."
                .to_owned(),
        ]),
        Source::Scaler(_) => {
            header.push(format!("It needs the Secret {CLIENT}, with serve's authority as ca.crt, and a certificate from its --client-ca."));
            let keys = [("ca", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key")];
            let secrets = keys.map(|(parameter, key)| json!({ "parameter": parameter, "name": CLIENT, "key": key }));
            let mut metadata = metadata.clone();
            metadata["name"] = CLIENT.into();
            documents.push(json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": metadata, "spec": { "secretTargetRef": secrets } }));
        }
    }
    let spec = json!({
        "scaleTargetRef": target,
        "minReplicaCount": min,
        "maxReplicaCount": cap,
        "advanced": { "horizontalPodAutoscalerConfig": { "behavior": behavior() } },
        "triggers": Metric::ALL.map(trigger),
    });
    documents.insert(
        0,
        json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec }),
    );
    yaml(&header, &documents)
}

/// `authority` is the PEM that signs `serve`'s certificate.
pub fn hpa(subject: &Subject, serve: &Serve, authority: Option<&str>) -> Result<String, Error> {
    // The file is meant to be committed, so a key in it would leak.
    if authority.is_some_and(|pem| pem.contains("PRIVATE KEY") || !pem.contains("BEGIN CERTIFICATE")) {
        return Err(Error::Invalid("--serve-ca must hold certificates in PEM, and no key".to_owned()));
    }
    let Common { mut header, metadata, target, min, cap } = common(subject, "HorizontalPodAutoscaler", "An HPA")?;
    let metric = |metric: Metric| {
        let key = if metric == Metric::Keep { "value" } else { "averageValue" };
        let labels = json!({ "service": subject.service.name });
        let external = json!({
            "metric": { "name": metric.name(), "selector": { "matchLabels": labels } },
            "target": { "type": metric.kind(), key: metric.target().to_string() },
        });
        json!({ "type": "External", "external": external })
    };
    let spec = json!({ "scaleTargetRef": target, "minReplicas": min, "maxReplicas": cap, "behavior": behavior(), "metrics": Metric::ALL.map(metric) });
    let mut documents = vec![
        json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec }),
    ];
    header.push(format!(
        "It needs `serve --external-metrics`, with a certificate for {}.{}.svc. A cluster has one provider of external metrics, so with KEDA use `generate keda`.",
        serve.name, serve.namespace
    ));
    match authority {
        None => header.push("For the APIService that registers it, give --serve-ca, or use the Helm chart.".to_owned()),
        Some(authority) => documents.push(json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": { "name": "v1beta1.external.metrics.k8s.io" },
            "spec": {
                "group": "external.metrics.k8s.io",
                "version": "v1beta1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": { "name": serve.name, "namespace": serve.namespace, "port": 443 },
                "caBundle": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, authority),
            },
        })),
    }
    yaml(&header, &documents)
}
