//! Users' text as PromQL literals.

use pgheadroom_budget::Service;

/// A string literal.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", c as u32),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A regular expression that matches only `text`.
pub fn literally(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// What follows a workload's name in its pods' names: a ReplicaSet's hash and a suffix, both without vowels, or an
/// ordinal. So the pods of `orders-api` are not those of `orders`.
pub const POD_SUFFIX: &str = "-(([bcdfghjklmnpqrstvwxz2456789]{5,10}-)?[bcdfghjklmnpqrstvwxz2456789]{5}|[0-9]+)";

/// Label matchers, which choose some series.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<String>);

impl Selector {
    /// The labels' names must be valid.
    pub fn of(labels: &[(String, String)]) -> Self {
        Self(labels.iter().map(|(name, value)| format!("{name}={}", quoted(value))).collect())
    }

    /// The pods of a workload, under the labels that Kubernetes' service discovery gives them.
    pub fn of_pods(namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.map(|namespace| format!("namespace={}", quoted(namespace)));
        Self(namespace.into_iter().chain([format!("pod=~{}", quoted(&(literally(name) + POD_SUFFIX)))]).collect())
    }

    pub fn of_service(service: &Service) -> Self {
        match &service.watch.labels[..] {
            [] => Self::of_pods(service.namespace(), &service.name),
            labels => Self::of(labels),
        }
    }

    /// Its Deployment, in kube-state-metrics.
    pub fn of_deployment(service: &Service) -> Self {
        let labels = [("namespace", service.namespace()), ("deployment", Some(&service.name))];
        Self(labels.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", quoted(value?)))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[must_use]
    pub fn and(&self, matcher: &str) -> Self {
        Self(self.0.iter().cloned().chain([matcher.to_owned()]).collect())
    }

    /// The series of one metric.
    pub fn series(&self, metric: &str) -> String {
        if self.is_empty() { metric.to_owned() } else { format!("{metric}{{{}}}", self.0.join(", ")) }
    }

    /// Cores used by each pod, from cAdvisor. Taking each container's highest drops a second scrape of it, and
    /// `rate` would make a young pod look idle.
    pub fn cpu_used(&self) -> String {
        let containers = self.and(r#"container!~"|POD""#).series("container_cpu_usage_seconds_total");
        format!("sum by (namespace, pod) (max by (namespace, pod, container) (irate({containers}[2m])))")
    }

    /// Cores requested by each pod, from kube-state-metrics.
    pub fn cpu_requested(&self) -> String {
        let containers = self.and(r#"resource="cpu""#).series("kube_pod_container_resource_requests");
        format!("sum by (namespace, pod) (max by (namespace, pod, container) ({containers}))")
    }

    /// One series for each ready pod, from kube-state-metrics.
    pub fn ready(&self) -> String {
        format!("max by (namespace, pod) ({} == 1)", self.and(r#"condition="true""#).series("kube_pod_status_ready"))
    }

    /// The series of several metrics, whose names are regular expressions.
    pub fn any_of<'a>(&self, metrics: impl IntoIterator<Item = &'a str>) -> String {
        self.and(&format!("__name__=~{}", quoted(&metrics.into_iter().collect::<Vec<_>>().join("|")))).series("")
    }
}
