use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// A folder of files to run the binary in.
pub(crate) struct Folder(tempfile::TempDir);

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) struct Checked {
    pub(crate) code: i32,
    pub(crate) json: Value,
}

pub(crate) fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

pub(crate) fn run_in(folder: &Path, arguments: &str, input: &[u8]) -> Run {
    finish(pgheadroom(folder).args(arguments.split_whitespace()), input)
}

pub(crate) fn pgheadroom(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pgheadroom"));
    command.current_dir(folder).env_clear();
    command
}

/// Bash, with the built binary and the installed tools on its path.
pub(crate) fn shell(folder: &Folder, script: &str) -> Command {
    let tools = ["kubernetes/helm", "pgbench"].into_iter().filter_map(pgheadroom_testkit::programs::find);
    let programs = std::iter::once(env!("CARGO_BIN_EXE_pgheadroom").into()).chain(tools);
    let folders = programs.map(|program: std::path::PathBuf| program.parent().unwrap().display().to_string());
    let path = format!("{}:{}", folders.collect::<Vec<_>>().join(":"), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.current_dir(folder.path()).env_clear().env("PATH", path).args(["-eo", "pipefail", "-c", script]);
    bash
}

pub(crate) fn finish(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may exit without reading.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Folder {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| folder.write(name, content.as_bytes()));
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, content: &[u8]) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        run_in(self.path(), arguments, b"")
    }

    pub(crate) fn doctor(&self, flags: &str) -> Checked {
        self.run(&format!("doctor --for 1s --format json {flags}")).checked()
    }

    /// Checks the whole folder.
    pub(crate) fn check(&self, flags: &str) -> Checked {
        self.run(&format!("check . --format json {flags}")).checked()
    }
}

/// Checks one file of manifests.
pub(crate) fn check(manifests: &str, flags: &str) -> Checked {
    Folder::new(&[("fleet.yaml", manifests)]).check(flags)
}

pub(crate) fn doctor(flags: &str) -> Checked {
    Folder::new(&[]).doctor(flags)
}

/// A pod's page, with one of HikariCP's pools.
pub(crate) fn hikari(pool: &str, active: u32, pending: u32, max: u32) -> String {
    let gauges = [("active", active), ("pending", pending), ("max", max)];
    gauges.map(|(name, value)| format!("hikaricp_connections_{name}{{pool=\"{pool}\",}} {value}.0\n")).concat()
}

impl Run {
    #[track_caller]
    pub(crate) fn file(self) -> String {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn checked(self) -> Checked {
        let json = serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("exit {}: {}", self.code, self.stderr));
        Checked { code: self.code, json }
    }

    #[track_caller]
    pub(crate) fn is_refused(&self, with: &str) {
        assert!(
            self.code == 2 && self.stdout.is_empty() && self.stderr.contains(with),
            "exit {}: {}{}",
            self.code,
            self.stderr,
            self.stdout
        );
    }
}

impl Checked {
    #[track_caller]
    fn one(&self, list: &str, key: &str, name: &str) -> &Value {
        let found = self.json[list].as_array().unwrap().iter().find(|it| it[key] == name || it["id"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {list}: {:#}", self.json))
    }

    #[track_caller]
    pub(crate) fn service(&self, name: &str) -> &Value {
        self.one("services", "name", name)
    }

    #[track_caller]
    pub(crate) fn server(&self, name: &str) -> &Value {
        self.one("servers", "name", name)
    }

    #[track_caller]
    pub(crate) fn pooler(&self, name: &str) -> &Value {
        self.one("poolers", "name", name)
    }

    #[track_caller]
    pub(crate) fn message(&self, code: &str) -> &str {
        self.one("findings", "code", code)["message"].as_str().unwrap()
    }

    pub(crate) fn all(&self, list: &str, key: &str) -> Vec<&str> {
        self.json[list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()).collect()
    }

    /// The diagnosis has this cause, with its exit code, and an action that says `text`.
    #[track_caller]
    pub(crate) fn is(&self, cause: &str, text: &str) -> &Self {
        let code = [("healthy", 0), ("cannot_tell", 3)].iter().find(|(name, _)| *name == cause).map_or(1, |it| it.1);
        let says = self.json["action"].as_str().unwrap().contains(text);
        assert!(self.json["cause"] == cause && self.code == code && says, "exit {}: {:#}", self.code, self.json);
        self
    }

    #[track_caller]
    pub(crate) fn mentions(&self, key: &str, text: &str) -> &Self {
        assert!(self.json[key].to_string().contains(text), "{key} lacks {text:?}: {:#}", self.json);
        self
    }

    #[track_caller]
    pub(crate) fn figure(&self, name: &str) -> f64 {
        self.json["figures"][name].as_f64().unwrap_or_else(|| panic!("no {name}: {:#}", self.json))
    }

    pub(crate) fn codes(&self) -> Vec<&str> {
        self.all("findings", "code")
    }

    #[track_caller]
    pub(crate) fn says(&self, code: &str, text: &str) {
        assert!(self.message(code).contains(text), "{:?} lacks {text:?}", self.message(code));
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{:#}", self.json["findings"]);
        self
    }
}

pub(crate) fn peak(steady: u64, rollout: u64, drain: u64) -> Value {
    json!({ "steady": steady, "rollout": rollout, "drain": drain })
}

#[track_caller]
pub(crate) fn factor<'a>(of: &'a Value, name: &str) -> &'a Value {
    of["factors"].as_array().unwrap().iter().find(|factor| factor["name"] == name).unwrap()
}

/// A container in flow style. `env` is `NAME=value` with ` | ` between them.
pub(crate) fn container(image: &str, env: &str, more: &str) -> String {
    let pairs = env.split(" | ").filter_map(|pair| pair.split_once('='));
    let env: Vec<Value> = pairs.map(|(name, value)| json!({ "name": name, "value": value })).collect();
    format!(
        "{{ name: {}, image: {image}, env: {}, {more} }}",
        image.rsplit('/').next().unwrap().split(':').next().unwrap(),
        json!(env)
    )
}

/// A workload whose `spec` has the lines of `spec` too.
pub(crate) fn workload(kind: &str, name: &str, spec: &str, containers: &str) -> String {
    let (namespace, name) = name
        .split_once('/')
        .map_or((String::new(), name), |(namespace, name)| (format!("\n  namespace: {namespace}"), name));
    let version = match kind {
        "Job" => "batch/v1",
        "Rollout" => "argoproj.io/v1alpha1",
        _ => "apps/v1",
    };
    let spec = spec.replace('\n', "\n  ");
    format!(
        "---\napiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {name}{namespace}\nspec:\n  {spec}\n  template:\n    metadata: {{ labels: {{ app: {name} }} }}\n    spec:\n      containers: [{containers}]\n"
    )
}

pub(crate) fn deployment(name: &str, replicas: u32, env: &str) -> String {
    workload("Deployment", name, &format!("replicas: {replicas}"), &container("acme/app", env, ""))
}

pub(crate) fn hpa(target: &str, min: u32, max: u32) -> String {
    format!(
        "---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{ name: {target} }}\nspec:\n  scaleTargetRef: {{ kind: Deployment, name: {target} }}\n  minReplicas: {min}\n  maxReplicas: {max}\n"
    )
}
