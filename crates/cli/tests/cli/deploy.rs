//! What is in `deploy/`, on Helm and the real API server. No container runs, so `serve` is started as its pod says.

use std::process::Command;

use pgheadroom_testkit::programs::{command, output, try_output};
use pgheadroom_testkit::{Daemon, Kubernetes, free_port, require, wait_for};
use serde_json::Value;

use crate::support::*;

const CHART: &str = "deploy/helm/pgheadroom";

fn helm(arguments: &str) -> Command {
    let mut helm = command("kubernetes/helm");
    helm.current_dir(repository()).env("KUBECONFIG", "/dev/null").args(arguments.split_whitespace());
    helm
}

fn items(lab: &Kubernetes, path: &str) -> Vec<Value> {
    lab.get(path).unwrap()["items"].as_array().unwrap().clone()
}

/// Its pods must meet the strictest of the Pod Security Standards to be made at all.
fn namespace(lab: &Kubernetes, name: &str) {
    let labels = "{ pod-security.kubernetes.io/enforce: restricted }";
    lab.apply(&format!("apiVersion: v1\nkind: Namespace\nmetadata: {{ name: {name}, labels: {labels} }}"));
}

fn pods(lab: &Kubernetes, namespace: &str, count: usize) -> Vec<Value> {
    let path = format!("/api/v1/namespaces/{namespace}/pods");
    wait_for(&path, || items(lab, &path).len() == count);
    items(lab, &path)
}

#[test]
fn the_chart_passes_lint_and_refuses_what_would_be_unsafe() {
    require!("kubernetes/helm");
    for values in ["shadow=true", "autoscaler=keda,store.secret=s", "autoscaler=hpa,config.limits.a.max=1"] {
        output(&mut helm(&format!("lint --strict --kube-version 1.34.0 {CHART} --set {values}")));
    }
    let template = |values: &str| helm(&format!("template --kube-version 1.34.0 {CHART} --set {values}"));
    for (values, words) in [
        ("config.limits.a.max=1,replicas=2", "the whole limit"),
        ("autoscaler=hpa,tls.secret=s", "tls.ca"),
        ("autoscalr=hpa", "autoscalr"),
    ] {
        assert!(try_output(&mut template(values)).unwrap_err().0.contains(words), "{values}");
    }
    assert!(!output(&mut template("replicas=2")).contains("PGHEADROOM_ADMIN_TOKEN"));
}

#[test]
fn the_chart_keeps_passwords_in_a_secret_and_gives_holders_tls() {
    require!("kubernetes/helm", "python/python");
    let rendered = |values: &str| output(&mut helm(&format!("template --kube-version 1.34.0 {CHART} --set {values}")));
    let with_passwords = rendered("config.servers.db.url=postgres://app:zq7@db,manifests=password:zq7");
    assert!(!with_passwords.contains("zq7"), "{with_passwords}");
    let objects = crate::generate::yaml(&with_passwords);
    let has_config = |object: &&Value| object["data"]["pgheadroom.yaml"].is_string();
    let kinds: Vec<&Value> = objects.as_array().unwrap().iter().filter(has_config).map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["Secret"]);

    let with_limits = rendered("config.limits.orders.max=8");
    assert!(with_limits.contains("--tls-cert") && !with_limits.contains("--allow-cleartext"));
    for sidecar in std::fs::read_dir(repository().join("deploy/sidecars")).unwrap() {
        let text = std::fs::read_to_string(sidecar.unwrap().path()).unwrap();
        assert!(text.contains("--control=https://") && text.contains("--control-ca="), "{text}");
    }
}

#[test]
fn the_api_server_takes_the_chart_and_serve_works_with_its_role_and_certificates() {
    require!(Kubernetes::PROGRAMS[0], Kubernetes::PROGRAMS[1], "kubernetes/helm", "curl");
    let lab = Kubernetes::start();
    ["ops", "shop", "sidecars"].into_iter().for_each(|name| namespace(&lab, name));
    lab.apply(&std::fs::read_to_string(repository().join("examples/shop/api.yaml")).unwrap());
    let install = |values: &str| {
        let fleet = "--set-file manifests=examples/shop/api.yaml --set watchNamespaces={shop}";
        let install = format!("upgrade --install pgheadroom {CHART} -n ops {fleet} --set {values}");
        output(helm(&install).env("KUBECONFIG", &lab.kubeconfig));
    };
    let data =
        |kind: &str, name: &str| lab.get(&format!("/api/v1/namespaces/ops/{kind}/{name}")).unwrap()["data"].clone();
    install("autoscaler=keda,store.secret=store");
    pods(&lab, "ops", 2);
    let authority = data("secrets", "pgheadroom-ca");
    assert!(lab.get("/api/v1/namespaces/shop/secrets/pgheadroom-client").is_some());
    install("autoscaler=hpa,config.limits.orders.max=8");
    assert_eq!(data("secrets", "pgheadroom-ca"), authority);
    assert!(lab.get("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io").is_some());

    let folder = Folder::new(&[]);
    for (kind, names) in
        [("config", &["pgheadroom.yaml", "manifests.yaml"][..]), ("tls", &["ca.crt", "tls.crt", "tls.key"])]
    {
        for name in names {
            let template = format!("-ogo-template={{{{index .data {name:?} | base64decode}}}}");
            let text = output(lab.kubectl().args(["get", &format!("secret/pgheadroom-{kind}"), "-nops", &template]));
            folder.write(&format!("{kind}/{name}"), text.as_bytes());
        }
    }
    let deployment = lab.get("/apis/apps/v1/namespaces/ops/deployments/pgheadroom").unwrap();
    let port = free_port();
    let other = free_port();
    let arguments =
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter().map(|it| {
            let here = it.as_str().unwrap().replace("/etc/pgheadroom/", "").replace("/var/lib/pgheadroom/", "");
            here.replace("0.0.0.0:7432", &format!("127.0.0.1:{port}"))
                .replace("0.0.0.0:6443", &format!("127.0.0.1:{other}"))
        });
    let mut serve = pgheadroom(folder.path());
    serve.args(arguments).env("KUBECONFIG", lab.as_service_account("ops", "pgheadroom"));
    let mut serve = Daemon::start(serve.env("PGHEADROOM_READER_TOKEN", "r"), folder.path().join("serve.log"));
    let get = |path: &str| {
        let flags =
            ["-sf", "--noproxy", "*", "--cacert", "tls/ca.crt", "-u", ":r", &format!("https://localhost:{port}{path}")];
        try_output(command("curl").current_dir(folder.path()).args(flags)).unwrap_or_default()
    };
    serve.wait_until(|| get("/readyz") == "ok" && get("/v1/services/api").contains(r#""current_replicas":2"#));
    assert!(get("/v1/limits/orders").contains(r#""max":8"#));
    assert!(!get("/v1/services/api").contains("forbidden"), "{}", get("/v1/services/api"));

    let can = |who: &str, what: &str| {
        let flags = format!("auth can-i {what} --as system:serviceaccount:{who}");
        try_output(lab.kubectl().args(flags.split_whitespace())).is_ok()
    };
    for what in [
        "get secrets -nshop",
        "get secrets -nops",
        "list pods -nsidecars",
        "patch deployments --subresource scale -nshop",
    ] {
        assert!(!can("ops:pgheadroom", what), "{what}");
    }
    assert!(can("ops:pgheadroom", "list pods.metrics.k8s.io -nshop"));

    output(lab.kubectl().current_dir(repository()).args(["apply", "-nsidecars", "-f", "deploy/sidecars"]));
    for pod in pods(&lab, "sidecars", 6) {
        let arguments = pod["spec"]["initContainers"][0]["args"].as_array().unwrap().iter();
        let arguments = arguments.map(|it| it.as_str().unwrap().replace("$(NAMESPACE)/$(POD)", "a/b"));
        // Its flags are parsed up to this one, and nothing is started.
        output(pgheadroom(folder.path()).args(arguments).arg("--help"));
    }
}

#[test]
fn an_upgrade_drops_the_manifests_only_when_it_is_told_to() {
    require!(Kubernetes::PROGRAMS[0], Kubernetes::PROGRAMS[1], "kubernetes/helm");
    let lab = Kubernetes::start();
    namespace(&lab, "ops");
    let upgrade = |flags: &str| {
        let mut command = helm(&format!("upgrade --install pgheadroom {CHART} -n ops --set shadow=true{flags}"));
        try_output(command.env("KUBECONFIG", &lab.kubeconfig))
    };
    let is_refused = || upgrade("").is_err_and(|error| error.0.contains("would drop the release's manifests"));
    lab.apply("---\n{ apiVersion: v1, kind: ConfigMap, metadata: { name: pgheadroom, namespace: ops }, data: { manifests.yaml: old } }");
    assert!(is_refused(), "those of 0.1.0");
    output(lab.kubectl().args(["delete", "configmap/pgheadroom", "-nops"]));

    upgrade(" --set-file manifests=examples/shop/api.yaml").unwrap();
    assert!(is_refused());
    upgrade(" --set manifests=---").unwrap();
    upgrade("").unwrap();
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = "source <(pgheadroom completions bash); COMP_WORDS=(pgheadroom check --base); COMP_CWORD=2
                  _pgheadroom pgheadroom --base check; echo $COMPREPLY";
    assert_eq!(output(&mut shell(&Folder::new(&[]), script)), "--baseline");
}
