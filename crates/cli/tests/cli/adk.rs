//! The Python package, as `scripts/test` has built and installed its wheel.

use pgheadroom_testkit::programs::{command, output};
use pgheadroom_testkit::{Postgres, require};

use crate::support::{repository, run_in};

fn python() -> std::process::Command {
    let mut python = command("python/python");
    // Away from the package's source.
    python.current_dir(repository()).env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

#[test]
fn the_wheel_passes_its_tests() {
    require!("initdb", "python/pytest");
    let server = Postgres::start("");
    server.sql("ALTER ROLE app CREATEDB CREATEROLE");
    let flags = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "python/tests"];
    output(python().args(flags).env("ADK_TEST_URL", server.url()));
}

#[test]
fn two_hundred_turns_fit_a_pool_of_eight_as_size_pool_predicts() {
    require!("initdb", "python/pytest");
    let server = Postgres::start("fsync = on");
    let printed = output(python().args(["examples/agents/turns.py", &server.url()]));
    let line = |start: &str| printed.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    let sized = run_in(repository(), &format!("{} --format json", line("compare: pgheadroom ")), b"");
    let predicted = serde_json::from_str::<serde_json::Value>(&sized.stdout).unwrap()["mean_busy"].as_f64().unwrap();
    let ratio = line("mean busy connections: ").parse::<f64>().unwrap() / predicted;
    assert!(line("timeouts: ") == "0" && (0.4..2.5).contains(&ratio), "{printed}\npredicted: {predicted}");
}
