//! The alerts. Names reach them only through series' labels, since Prometheus takes an alert's own text for a template.

use pgheadroom_policy::limits::SLOTS_NEARLY_FULL;
use pgheadroom_policy::promql::{Selector, literally, quoted};
use serde_json::{Value, json};

use super::Names;
use crate::Subject;

/// Each alert's name, severity and summary. Its runbook is under its name.
const ALERTS: [(&str, &str, &str); 6] = [
    ("PgheadroomPoolsWaiting", "warning", "Callers of {{ $labels.service_id }} wait for connections."),
    ("PgheadroomPoolTimeouts", "critical", "Callers of {{ $labels.service_id }} time out or are refused a connection."),
    ("PgheadroomSlotsNearlyFull", "critical", "{{ $labels.server }} has nearly no connection slots left."),
    (
        "PgheadroomIdleInTransaction",
        "warning",
        "A session on {{ $labels.server }} has been idle in a transaction for minutes.",
    ),
    (
        "PgheadroomScaleOutBlocked",
        "critical",
        "{{ $labels.service_id }} wants more pods, and {{ $labels.server }} cannot take them.",
    ),
    (
        "PgheadroomMonitoringBlind",
        "warning",
        "The metrics of {{ or $labels.service_id $labels.server }} are missing or incomplete.",
    ),
];

pub(super) fn rules(subjects: &[&Subject], names: &Names, runbooks: &str) -> Vec<Value> {
    let ids: Vec<String> = subjects.iter().map(|subject| literally(&subject.service.id)).collect();
    let services = Selector::default().and(&format!("service_id=~{}", quoted(&ids.join("|"))));
    let service = |name: &str| services.series(&format!("pgheadroom:service:{name}"));
    let server = |name: &str| names.of_server().series(&format!("pgheadroom:server:{name}"));
    // For most of five minutes, where `for: 5m` would start again at every blip.
    let mostly = |series: String| format!("avg_over_time({series}[5m]) > 0.5");
    let served = services.series("pgheadroom_blind");
    let conditions = [
        (mostly(service("queueing")), "3m"),
        (format!("{} > 0", service("failures_per_second")), "3m"),
        (
            format!("max_over_time({}[1m]) >= {SLOTS_NEARLY_FULL} * {}", server("slots_used"), server("slots_usable")),
            "2m",
        ),
        (format!("{} > 60", server("oldest_idle_transaction_seconds")), "2m"),
        (mostly(service("scale_out_blocked")), "3m"),
        (format!("{} or ({} unless on () {served})", mostly(service("blind")), mostly(server("blind"))), "3m"),
    ];
    let runbooks = runbooks.replace("{{", r#"{{ "{{" }}"#);
    let rule = |((name, severity, summary), (expression, time)): (&(&str, &str, &str), (String, &str))| {
        let annotations = json!({ "summary": summary, "runbook_url": format!("{runbooks}#{}", name.to_lowercase()) });
        json!({ "alert": name, "expr": expression, "for": time, "labels": { "severity": severity }, "annotations": annotations })
    };
    ALERTS.iter().zip(conditions).map(rule).collect()
}
