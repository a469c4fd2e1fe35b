//! What the docs show is what the program does.

use pgheadroom_budget::Code;

use crate::support::*;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_readme_shows_the_examples_real_output() {
    let run = run_in(repository(), "check examples/shop", b"");
    let readme = read("README.md");
    let shown = readme.split("$ pgheadroom check examples/shop\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(run.code, 1);
    assert!(shown.split("…\n").all(|part| run.stdout.contains(part)), "{}", run.stdout);
}

#[test]
fn the_published_schema_is_current_and_every_key_is_documented() {
    let schema = run_in(repository(), "schema", b"");
    assert_eq!(
        schema.stdout,
        read("docs/pgheadroom.schema.json"),
        "run `pgheadroom schema > docs/pgheadroom.schema.json`"
    );
    let page = read("docs/configuration.md");
    for section in schema.checked().json["properties"].as_object().unwrap().values() {
        for key in section
            .get("properties")
            .unwrap_or(&section["additionalProperties"]["properties"])
            .as_object()
            .unwrap()
            .keys()
        {
            assert!(page.contains(&format!("`{key}`")), "{key} is not in docs/configuration.md");
        }
    }
}

#[test]
fn every_finding_is_documented() {
    let page = read("docs/check.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("`{}`", code.name())), "{code:?} is not in docs/check.md");
    }
}
