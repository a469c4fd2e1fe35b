//! The HPA and the ScaledObject.

use pgheadroom_budget::report::Verdict;
use pgheadroom_generate::{Error, Serve, Source, hpa, keda, pgbouncer, spring};
use pgheadroom_testkit::Authority;
use pgheadroom_testkit::manifests::hpa as existing_hpa;

use crate::support::*;

const SERVE: Serve = Serve { name: "pgheadroom", namespace: "pgheadroom" };

fn hpa_of(input: &Input) -> Result<String, Error> {
    hpa(&input.subject(), &SERVE, None)
}

fn keda_of(input: &Input) -> Result<String, Error> {
    keda(&input.subject(), &Source::Scaler("serve:7432"))
}

/// The minimum and the maximum, on which the HPA and the ScaledObject agree.
fn range(input: &Input) -> (u64, u64) {
    let hpa = hpa_of(input).unwrap();
    let keda = keda_of(input).unwrap();
    let range = (figure(&hpa, "minReplicas"), figure(&hpa, "maxReplicas"));
    assert_eq!(range, (figure(&keda, "minReplicaCount"), figure(&keda, "maxReplicaCount")));
    range
}

#[test]
fn without_replicas_the_maximum_is_what_fits_and_the_minimum_is_asked_for() {
    let folder = without_replicas();
    assert_unknown(hpa_of(&folder.read("db.max_connections=203")), "--set api.replicas.min=N");
    assert_eq!(range(&folder.read("db.max_connections=203 api.replicas.min=3")), (3, 16));
    assert_unknown(hpa_of(&folder.read("api.replicas.min=3")), "budget");
}

#[test]
fn an_autoscaler_takes_away_no_replicas_that_the_user_has() {
    let folder = manifests(&deployment("api", 8, POOL_OF_10));
    assert_eq!(range(&folder.read("db.max_connections=203")), (8, 16));
    assert_eq!(range(&folder.read("")), (8, 8));
    assert_eq!(range(&folder.read("db.max_connections=203 api.replicas.min=2 api.replicas.max=12")), (2, 12));
    assert_impossible(
        hpa_of(&folder.read("db.max_connections=43")),
        "3 replicas of default/api fit in a rollout, and its minimum is 8",
    );
}

#[test]
fn the_pool_and_the_autoscaler_of_one_plan_correct_an_excess_once() {
    let folder = manifests(&(deployment("api", 2, POOL_OF_10) + &existing_hpa("api", 2, 8)));
    let over = folder.read("db.max_connections=43");
    assert_eq!(figure(&spring(&over.subject(), None, false).unwrap(), "maximum-pool-size"), 4);
    assert_eq!(range(&over), (2, 8));
    assert_eq!(folder.read("db.max_connections=43 api.pool=4").report.verdict, Verdict::Fits);

    let must_stay = folder.read("db.max_connections=43 api.min_pool=10");
    assert_impossible(spring(&must_stay.subject(), None, false), "no pool size");
    assert_eq!(range(&must_stay), (2, 3));
}

#[test]
fn the_authority_of_serve_must_be_certificates_without_a_key() {
    let input = fleet("api", "").read("");
    let with = |pem: &str| hpa(&input.subject(), &SERVE, Some(pem));
    let certificate = Authority::new("ours").pem();
    assert!(with(&certificate).unwrap().contains("kind: APIService"));
    assert_invalid(with("some text"), "certificates in PEM");
    assert_invalid(with(&format!("{certificate}-----BEGIN PRIVATE KEY-----\n")), "no key");
}

#[test]
fn it_takes_the_name_of_the_autoscaler_that_it_replaces() {
    let name = |file: &str| file.lines().find_map(|line| line.strip_prefix("  name: ")).unwrap().to_owned();
    let beside =
        |autoscaler: &str| manifests(&(deployment("api", 2, POOL_OF_10) + autoscaler)).read("api.replicas.max=6");
    assert_eq!(name(&hpa_of(&beside("")).unwrap()), "api");
    assert!(keda_of(&beside("")).unwrap().contains("KEDA refuses it while the workload has an HPA"));

    let with_hpa = beside(&existing_hpa("api", 2, 8).replace("metadata: { name: api }", "metadata: { name: api.cpu }"));
    let file = hpa_of(&with_hpa).unwrap();
    assert_eq!(name(&file), "api.cpu");
    assert!(!file.contains("Delete"), "{file}");
    assert!(keda_of(&with_hpa).unwrap().contains("Delete the HorizontalPodAutoscaler api.cpu"));

    let with_keda = beside(
        "---\napiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: { name: api-scaler }\n\
         spec: { scaleTargetRef: { name: api }, maxReplicaCount: 8 }\n",
    );
    assert_eq!(name(&keda_of(&with_keda).unwrap()), "api-scaler");
    assert!(hpa_of(&with_keda).unwrap().contains("Delete the ScaledObject api-scaler"));
}

#[test]
fn a_service_outside_kubernetes_gets_no_autoscaler_but_a_pooler_within_its_estimated_limit() {
    let terraform = r#"
resource "aws_db_instance" "db" { instance_class = "db.t4g.micro" }
resource "aws_lambda_function" "api" {
  reserved_concurrent_executions = 100
  environment {
    variables = { DATABASE_URL = "postgres://shop@${aws_db_instance.db.address}/shop", DB_POOL = 1 }
  }
}
"#;
    let input = Folder::new(&[("main.tf", terraform)]).read("");
    for refused in [hpa_of(&input), keda_of(&input)] {
        assert!(
            matches!(&refused, Err(Error::Invalid(why)) if why.contains("does not run on Kubernetes")),
            "{refused:?}"
        );
    }
    // The host that stands in for the server's own is no address.
    assert_unknown(pgbouncer(&input.subject(), None, Some(1)), "address is not known");
    assert!(pgbouncer(&input.subject(), Some("db.example.com"), Some(1)).unwrap().contains("58 slots are shared"));
}

#[test]
fn the_triggers_name_the_tenant_of_prometheus() {
    let input = manifests(&deployment("api", 8, POOL_OF_10)).read("db.max_connections=203 db.vcpus=4");
    let with =
        |tenant| keda(&input.subject(), &Source::Prometheus { address: "http://mimir/prometheus", tenant }).unwrap();
    assert_eq!(with(Some("team")).matches("X-Scope-OrgID=team").count(), 2);
    assert!(!with(None).contains("customHeaders"));
}

#[test]
fn pods_with_a_server_of_their_own_are_bounded_by_their_maximum_alone() {
    let folder = with_own_server("");
    assert_unknown(hpa_of(&folder.read("")), "replicas.max=N");
    let file = hpa_of(&folder.read("api.replicas.min=2 api.replicas.max=50")).unwrap();
    assert_eq!(figure(&file, "maxReplicas"), 50);
    assert!(file.contains("each with a server of its own"), "{file}");
}
