//! What a container is, by its image and command.

use crate::syntax::shell;
use crate::value::{Value, file_name};
use crate::workload::Container;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Postgres,
    PgBouncer,
    /// A pooler whose configuration is not read.
    OtherPooler,
    /// A database or broker that is not PostgreSQL.
    OtherStore,
    /// Plainly no database client.
    Infrastructure,
    /// `psql`, an exporter or the like, with one connection.
    Tool,
    Application,
}

const TOOLS: &[&str] =
    &["psql", "pg_dump", "pg_dumpall", "pg_restore", "vacuumdb", "reindexdb", "createdb", "pg_isready"];

pub(crate) fn role(container: &Container, job: bool) -> Role {
    let image = container.image_name().to_ascii_lowercase().replace('_', "-");
    let first = container.command.iter().map(|word| file_name(&word.text)).find(|word| *word != "exec");
    let runs = |programs| shell::arguments_of(&container.command, programs).is_some();
    let starts = |programs: &[&str]| {
        let mut commands = container.command.split(|word| matches!(&*word.text, ";" | "&&" | "exec"));
        commands.any(|command| command.first().is_some_and(|word| programs.contains(&file_name(&word.text))))
    };
    let postgres_image = regex!(
        r"^(postgres(ql)?(-\d+.*|-repmgr|-ha)?|postgis|pgvector|pgvecto-rs|vchord-postgres|timescaledb(-ha)?|spilo.*|patroni|paradedb|pgautoupgrade|citus)$"
    );
    let has_data = container.mount_paths.iter().any(|path| path.starts_with("/var/lib/postgresql"));
    let starts_server = starts(&["postgres", "docker-entrypoint.sh", "patroni"]);

    if regex!(r"^(prometheus-)?postgres(ql)?-exporter$").is_match(&image) {
        Role::Tool
    } else if is_ours(container) {
        Role::Infrastructure
    } else if image.contains("pgbouncer") && !image.contains("exporter")
        || starts(&["pgbouncer"])
        || image.is_empty() && container.name == "pgbouncer"
    {
        Role::PgBouncer
    } else if regex!("^(pgcat|pgdog|odyssey|pgpool.*|supavisor|pgagroal)$").is_match(&image) {
        Role::OtherPooler
    } else if postgres_image.is_match(&image) {
        let by_default = first.is_none_or(|first| first.starts_with('-'));
        if !job && (by_default || starts_server || has_data) { Role::Postgres } else { Role::Tool }
    } else if !job
        && (first == Some("postgres")
            || has_data && container.env.vars.keys().any(|name| name.starts_with("POSTGRES_")))
    {
        Role::Postgres
    } else if is_other_store(&image) {
        Role::OtherStore
    } else if is_infrastructure(&image) || is_named_like_infrastructure(&image, container) {
        if runs(TOOLS) { Role::Tool } else { Role::Infrastructure }
    } else if first.is_some_and(|first| TOOLS.contains(&first)) {
        Role::Tool
    } else {
        Role::Application
    }
}

fn is_ours(container: &Container) -> bool {
    container.image_name() == "pgheadroom"
        || container.command.first().is_some_and(|it| file_name(&it.text) == "pgheadroom")
}

/// A flag's value, if the container is one of our workers.
pub(crate) fn our_flag(container: &Container, flag: &'static str) -> Option<Value> {
    shell::flag(&container.command, &[flag]).filter(|_| is_ours(container)).map(|(_, value)| value)
}

fn is_other_store(image: &str) -> bool {
    regex!(
        r"(?x)^( redis(-stack|-stack-server|-cluster|-sentinel|insight)? | valkey | keydb | dragonfly | memcached
        | mysql(-server)? | mariadb | percona.* | mongo(db)?(-community-server)? | cassandra | scylla | couchdb | neo4j
        | clickhouse(-server)? | cockroach | influxdb | elasticsearch | opensearch | meilisearch | typesense | solr | qdrant
        | rabbitmq | nats | (cp-)?kafka | redpanda | (cp-)?zookeeper | etcd | minio | (eclipse-)?mosquitto )$"
    )
    .is_match(image)
}

/// A team's own `billing-exporter` is an application like any other, and its settings show it.
fn is_named_like_infrastructure(image: &str, container: &Container) -> bool {
    regex!("-(exporter|operator)$").is_match(image)
        && (regex!(r"postgres|pgbouncer|\bpg").is_match(image) || !super::names_a_database(container))
}

fn is_infrastructure(image: &str) -> bool {
    regex!(
        r"(?x)^( nginx(-unprivileged|-ingress.*)? | httpd | caddy | traefik | haproxy | envoy.* | varnish | proxyv2 | pilot
        | linkerd.* | oauth2-proxy | cloudflared | cloud-?sql-proxy | gce-proxy | alloydb-auth-proxy
        | busybox | alpine | curl | kubectl | pause | aws-cli | mc | certbot | mailhog | mailpit | localstack
        | pgadmin4? | adminer | kibana | .*-reloader | cloudnative-pg
        | prometheus | alertmanager | loki | promtail | tempo | jaeger.* | alloy | thanos
        | fluent-bit | fluentd.* | filebeat | vector | opentelemetry-collector.* | datadog-agent | cadvisor
        | coredns | kube-.* | metrics-server | cert-manager.* | external-dns | external-secrets | sealed-secrets.*
        | argocd | keda.* | cilium.* | calico.* | csi-.* | .*-csi-driver | karpenter | cluster-autoscaler | velero )$"
    )
    .is_match(image)
}
