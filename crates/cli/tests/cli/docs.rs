//! What the docs show is what the program does.

use pgheadroom_budget::Code;
use pgheadroom_testkit::{Daemon, PASSWORD, free_port, require};

use crate::support::*;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_docs_show_the_examples_real_output() {
    for (page, example) in [("README.md", "orders"), ("docs/check.md", "orders"), ("docs/terraform.md", "cloud-run")] {
        let run = run_in(&repository().join("examples").join(example), "check .", b"");
        assert_eq!(run.code, 1);
        let page = read(page);
        let shown = page.split("$ pgheadroom check .\n").nth(1).unwrap().split("```").next().unwrap();
        assert!(shown.split("…\n").all(|part| run.stdout.contains(part)), "{}", run.stdout);
    }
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
        let entry = section.get("items").or(section.get("additionalProperties").filter(|it| it.is_object()));
        for key in entry.unwrap_or(section)["properties"].as_object().unwrap().keys() {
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

/// In order, on one server, and with free ports in place of the default ones.
#[test]
fn the_readmes_commands_lead_from_check_to_an_enforced_limit() {
    require!("initdb", "pgbench");
    let server = crate::load::monitored("");
    let url = server.url_as("monitor");
    let folder = Folder::new(&[]);
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    let [demo, control, proxy] = [(); 3].map(|()| free_port());
    let readme = read("README.md");
    let mut daemons = Vec::new();
    let mut printed = String::new();
    let lines = readme.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines());
    // These two are what built this binary, and what runs this test.
    for line in lines.filter(|line| !line.starts_with("cargo install") && !line.starts_with("scripts/test")) {
        let line = line.split(" #").next().unwrap().trim().replace("cargo run --", "pgheadroom");
        let line = line.replace("5432", &server.port.to_string()).replace("-p 7433", &format!("-p {proxy}"));
        let (listens, is_holder) = match line.split(' ').nth(1).unwrap() {
            "demo" => (Some(demo), false),
            "serve" => (Some(control), false),
            "proxy" => (Some(proxy), true),
            other => (None, ["limits", "history"].contains(&other)),
        };
        let flags = [
            is_holder.then(|| format!("--control=http://127.0.0.1:{control}")),
            listens.map(|port| format!("--listen=127.0.0.1:{port}")),
        ];
        let script = format!(
            "{}{line} {}",
            if listens.is_some() { "exec " } else { "" },
            flags.map(Option::unwrap_or_default).join(" ")
        );
        let mut command = shell(&folder, &script);
        command.envs([("MONITOR_URL", &*url), ("PGUSER", "app"), ("PGPASSWORD", PASSWORD)]);
        if let Some(port) = listens {
            let mut daemon = Daemon::start(&mut command, folder.path().join(format!("{port}.log")));
            daemon.wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
            daemons.push(daemon);
        } else {
            let run = finish(&mut command, b"");
            let is_over = line.ends_with("check examples/orders");
            assert_eq!(run.code, i32::from(is_over), "{line}: {}{}", run.stdout, run.stderr);
            printed += &run.stdout;
        }
    }
    // No machine is fast enough to pass this with 4 at once.
    let rate: f64 = printed.split("tps = ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(rate <= 40.0 && printed.contains("processed: 80/80"), "{printed}");
    assert_eq!(daemons.len(), 3);
}

/// As one script, with free ports in place of the default ones.
#[test]
fn the_tutorial_works_as_it_is_written() {
    require!("initdb", "pgbench", "psql");
    let server = crate::load::monitored("");
    let folder = Folder::new(&[]);
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    let [control, proxy] = [(); 2].map(|()| free_port());
    let ports = format!(
        r#"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
        pgheadroom() {{ case $1 in
          serve) exec pgheadroom "$@" --listen 127.0.0.1:{control};;
          proxy) exec pgheadroom "$@" --listen 127.0.0.1:{proxy} --control http://127.0.0.1:{control};;
          limits | history) command pgheadroom "$@" --control http://127.0.0.1:{control};;
          *) command pgheadroom "$@";;
        esac }}
        "#
    );
    let page = read("docs/tutorial.md");
    let blocks = |kind| page.split(kind).skip(1).map(|block: &str| block.split("```").next().unwrap());
    let script = blocks("```sh\n").collect::<String>().replace("5432", "$server").replace("7433", &proxy.to_string());
    let mut bash = shell(&folder, &format!("set -e\nserver={}\n{ports}{script}", server.port));
    let run = finish(bash.envs([("PGUSER", "postgres"), ("PGPASSWORD", PASSWORD), ("PGDATABASE", "postgres")]), b"");
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);

    // What `check` prints is exact. The live figures differ from run to run.
    let of_check = blocks("```text\n").take(2).flat_map(|block| block.split("…\n"));
    let live = [
        "database_busy  The server is out of headroom",
        "  checkout ",
        "proxy-1  reports  admitted",
        "Its estimate of",
    ];
    of_check.chain(live).for_each(|part| assert!(run.stdout.contains(part), "{part}\n{}", run.stdout));
}

#[test]
fn every_link_between_the_docs_leads_somewhere() {
    let pages = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in
        pages.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([repository().join("README.md")])
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let slug = |line: &str| {
                line.to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                    .trim()
                    .replace(' ', "-")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{page:?}: {link}");
        }
    }
}

#[test]
fn crates_import_what_the_architecture_says() {
    let page = read("docs/architecture.md");
    for folder in std::fs::read_dir(repository().join("crates")).unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        let row = page.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).expect(&name);
        let mut said: Vec<_> = row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        let manifest = read(&format!("crates/{name}/Cargo.toml"));
        let section = manifest.split("\n[").find(|section| section.starts_with("dependencies]")).unwrap_or_default();
        let mut imported: Vec<_> =
            section.lines().filter_map(|line| line.strip_prefix("pgheadroom-")?.split(['.', ' ']).next()).collect();
        said.sort_unstable();
        imported.sort_unstable();
        assert!(said == imported || name == "cli", "{name} imports {imported:?}");
    }
}
