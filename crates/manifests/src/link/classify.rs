//! Tells servers, poolers and clients apart among the workloads and loose files.

use std::collections::HashSet;
use std::path::PathBuf;

use pgheadroom_budget::{Fact, Instances, PassedOver, Scale};

use super::hosts::{Listeners, looks_like_a_pooler};
use super::{Client, ClientPool, Draft, apply, global};
use crate::app::images::{Role, our_flag, role};
use crate::app::projects::{Project, Projects};
use crate::app::{self, Found, processes};
use crate::error::Result;
use crate::inventory::Inventory;
use crate::postgres::pgbouncer::Ini;
use crate::postgres::{pgbouncer_image, server};
use crate::syntax::address::{Address, cloud_sql_instance};
use crate::value::Text;
use crate::workload::{Container, DEFAULT_NAMESPACE, Name, Platform, Workload};

/// Configuration files that no container mounts. Where there is just one, and just one container that could use it,
/// it is that container's.
struct Loose {
    spare: Option<Text>,
    rest: Vec<Text>,
}

impl Loose {
    fn new(mut files: Vec<Text>, mounted: &HashSet<PathBuf>, containers: usize) -> Self {
        files.retain(|text| !text.path.as_ref().is_some_and(|path| mounted.contains(path)));
        // A file that another includes is read with that one.
        let includes = regex!(r"(?m)^\s*%?include\w*\s*=?\s*'?([^'\s]+)");
        let included: HashSet<String> = (files.iter().flat_map(|text| includes.captures_iter(&text.content)))
            .map(|found| crate::value::file_name(&found[1]).to_owned())
            .collect();
        files.retain(|text| {
            !included.contains(text.file_name()) || matches!(text.file_name(), "pgbouncer.ini" | "postgresql.conf")
        });
        let spare = (files.len() == 1 && containers == 1).then(|| files.remove(0));
        Self { spare, rest: files }
    }

    /// What is left, each named after `kind`, or after its folder if there are several.
    fn named(self, kind: &str) -> Vec<(Name, Text)> {
        let several = self.rest.len() > 1;
        let name = |text: &Text| {
            let stem = text.file_name().split('.').next().filter(|stem| several && *stem != kind).map(str::to_owned);
            let folder = text
                .folder()
                .filter(|_| several)
                .and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
            global(&stem.or(folder).unwrap_or(kind.to_owned()))
        };
        self.rest.into_iter().chain(self.spare).map(|text| (name(&text), text)).collect()
    }
}

struct Classifier {
    draft: Draft,
    postgresql: Loose,
    pgbouncer: Loose,
    /// The workloads that are servers or poolers.
    databases: HashSet<Name>,
}

pub(super) fn everything(mut inventory: Inventory) -> Result<Draft> {
    let roles_in =
        |workload: &Workload| workload.containers.iter().map(|container| role(container, workload.job)).collect();
    let roles: Vec<Vec<Role>> = inventory.workloads.iter().map(roles_in).collect();
    let count = |wanted: Role| roles.iter().flatten().filter(|role| **role == wanted).count();
    let files =
        inventory.workloads.iter().flat_map(|workload| &workload.containers).flat_map(|container| &container.files);
    let mounted: HashSet<PathBuf> = files.filter_map(|text| text.path.clone()).collect();
    inventory.app_files.retain(|text| !text.path.as_ref().is_some_and(|path| mounted.contains(path)));
    let projects = Projects::new(inventory.app_files)?;

    let databases = inventory.workloads.iter().zip(&roles).filter(|(_, roles)| serves(roles));
    let mut classifier = Classifier {
        databases: databases.map(|(workload, _)| workload.name.clone()).collect(),
        draft: Draft { findings: inventory.findings, passed_over: inventory.passed_over, ..Draft::default() },
        postgresql: Loose::new(inventory.postgresql_files, &mounted, count(Role::Postgres)),
        pgbouncer: Loose::new(inventory.pgbouncer_files, &mounted, count(Role::PgBouncer)),
    };
    for (name, host) in inventory.external_names {
        classifier.draft.hosts.add(&[name], |listeners| listeners.forwards_to = Address::of_host(&host).host);
    }
    for server in inventory.servers {
        classifier.draft.add_server(server);
    }
    for pooler in inventory.poolers {
        classifier.draft.add_pooler(pooler);
    }
    let alone = count(Role::Application) == 1;
    for (workload, roles) in inventory.workloads.into_iter().zip(&roles) {
        classifier.workload(workload, roles, &|workload, container| projects.of(workload, container, alone))?;
    }
    for project in projects.unclaimed() {
        let mut workload = Workload::bare(Name::new(DEFAULT_NAMESPACE, &project.name), &project.source);
        workload.config = inventory.late_config.remove(&workload.name).unwrap_or_default();
        apply::scale(&mut workload.scale, &workload.config.replicas, &workload.config.surge);
        classifier.workload(workload, &[Role::Application], &|_, _| Some(project))?;
    }

    let Classifier { mut draft, postgresql, pgbouncer, .. } = classifier;
    for (name, text) in postgresql.named("postgresql") {
        let server = server::of_file(&text, name, &mut draft.findings)?;
        let index = draft.add_server(server);
        draft.loose_servers.push(index);
    }
    for (name, text) in pgbouncer.named("pgbouncer") {
        let one = Fact::assumed(1, &text.start, "no manifest of it is in the input");
        let mut pooler = Ini::parse(&text, &[])?.draft(name, Scale::fixed(one, "no manifest of it is in the input"))?;
        pooler.hosts.clear();
        let index = draft.add_pooler(pooler);
        draft.loose_poolers.push(index);
    }
    Ok(draft)
}

type ProjectOf<'a, 'p> = &'a dyn Fn(&Workload, &Container) -> Option<&'p Project>;

impl Classifier {
    fn workload(&mut self, mut workload: Workload, roles: &[Role], project_of: ProjectOf<'_, '_>) -> Result<()> {
        if workload.config.ignore.as_ref().is_some_and(|ignore| ignore.value) {
            // So that its application's files do not come back as a service of their own.
            for container in &workload.containers {
                project_of(&workload, container);
            }
            self.pass_over(workload, "it is marked to be ignored");
            return Ok(());
        }
        workload.hosts.push(workload.name.clone());
        let mut pools = pools_of(&workload, roles, project_of, &self.databases)?;
        let is_client = pools.iter().any(|pool| roles[pool.container] != Role::Tool);
        let mut local = Listeners::default();
        for (container, role) in workload.containers.iter().zip(roles) {
            match role {
                Role::Postgres => {
                    let mut server = server::of_container(
                        &workload,
                        container,
                        &mut self.postgresql.spare,
                        &mut self.draft.findings,
                    )?;
                    server.hosts.clone_from(&workload.hosts);
                    local.server = Some(self.draft.add_server(server));
                }
                Role::PgBouncer | Role::OtherPooler => {
                    local.pooler = Some(self.pooler(&workload, container, *role, is_client)?)
                }
                Role::OtherStore if roles.len() == 1 => {
                    self.draft.hosts.add(&workload.hosts, |listeners| listeners.other_store = true)
                }
                Role::Infrastructure if let Some(upstream) = our_flag(container, "--upstream") => {
                    local.forwards_to = Address::of_host(&upstream.text).host;
                }
                Role::Infrastructure if container.image_name().contains("proxy") => {
                    let instance = container.command.iter().find_map(|word| cloud_sql_instance(&word.text));
                    local.forwards_to =
                        local.forwards_to.or(instance.and_then(|instance| Address::of_host(instance).host));
                }
                _ => {}
            }
        }
        if local.forwards_to.is_some() && pools.is_empty() {
            self.draft.hosts.add(&workload.hosts, |listeners| listeners.forwards_to.clone_from(&local.forwards_to));
        }
        if let Some(pooler) = local.pooler {
            self.draft.poolers[pooler].local_server = local.server;
            self.draft.poolers[pooler].local_forward.clone_from(&local.forwards_to);
        }
        // What connects from inside a server's or a pooler's own pod connects to that.
        if local.server.or(local.pooler).is_some() {
            pools
                .iter_mut()
                .filter(|pool| pool.found.address.host.is_none() && !pool.found.replica)
                .for_each(|pool| pool.found.address.host = Some("localhost".to_owned()));
        }
        match (pools.is_empty(), local.server.or(local.pooler)) {
            (false, _) => self.draft.clients.push(Client { workload, pools, local }),
            (true, Some(_)) => self.draft.hosts.other_workloads.push(workload.name),
            (true, None) if workload.platform == Platform::None => {}
            (true, None) if roles.contains(&Role::Application) => {
                self.pass_over(workload, "none of its settings names a PostgreSQL database")
            }
            (true, None) => self.pass_over(workload, "its image is no database client"),
        }
        Ok(())
    }

    fn pass_over(&mut self, workload: Workload, reason: &'static str) {
        self.draft.passed_over.push(PassedOver { id: workload.name.id(), reason, source: workload.source });
        self.draft.hosts.other_workloads.push(workload.name);
    }

    fn pooler(&mut self, workload: &Workload, container: &Container, role: Role, sidecar: bool) -> Result<usize> {
        let ini = match role {
            Role::PgBouncer => pgbouncer_image::settings(container, &mut self.pgbouncer.spare)?,
            _ => Ini::opaque(&container.source, "only PgBouncer's configuration is read"),
        };
        let name = if sidecar {
            workload.name.sibling(&format!("{}:{}", workload.name.name, container.name))
        } else {
            workload.name.clone()
        };
        let mut pooler = ini.draft(name, workload.scale.clone())?;
        pooler.hosts.clone_from(&workload.hosts);
        let resizes = |it: &&Container| {
            our_flag(it, "--pgbouncer").is_some() && it.command.iter().all(|word| &*word.text != "--observe")
        };
        if let Some(agent) = workload.containers.iter().find(resizes) {
            let share = Fact::unknown(1, &agent.source, "its agent resizes it, so its file has only the floor");
            for alias in &mut pooler.pooler.aliases {
                (alias.pool, alias.max_db_connections) = (share.clone(), Some(share.clone()));
            }
        }
        if sidecar {
            pooler.pooler.instances = Instances::Sidecar(self.draft.clients.len());
        } else {
            pooler.server.clone_from(&workload.config.server);
        }
        Ok(self.draft.add_pooler(pooler))
    }
}

fn serves(roles: &[Role]) -> bool {
    roles.iter().any(|role| matches!(role, Role::Postgres | Role::PgBouncer | Role::OtherPooler))
}

fn pools_of(
    workload: &Workload,
    roles: &[Role],
    project_of: ProjectOf<'_, '_>,
    databases: &HashSet<Name>,
) -> Result<Vec<ClientPool>> {
    let mut pools = Vec::new();
    let mut add = |index: usize, found: Vec<Found>| {
        let concurrency = processes::of(workload, &workload.containers[index]);
        pools.extend(found.into_iter().map(|found| ClientPool {
            found,
            container: index,
            concurrency: concurrency.clone(),
            server: None,
        }));
    };
    let mut any = false;
    for (index, (container, role)) in workload.containers.iter().zip(roles).enumerate() {
        let found = match role {
            Role::Application => {
                app::pools_of(container, project_of(workload, container), workload.platform == Platform::None)?
            }
            Role::Tool => vec![app::tool(container)],
            _ => continue,
        };
        any |= !found.is_empty();
        add(index, found);
    }
    let application = roles.iter().position(|role| *role == Role::Application);
    let config = &workload.config;
    let declared = workload.declared
        || config.pool.is_some()
        || config.pools.is_some()
        || config.server.is_some()
        || config.budget.is_some()
        || config.processes.is_some();
    // An application beside a pooler is there to use it.
    let beside_pooler =
        application.is_some() && roles.contains(&Role::PgBouncer) && !looks_like_a_pooler(&workload.name);
    // So is one that waits for a database to start.
    let awaited = workload.depends_on.iter().find(|other| application.is_some() && databases.contains(other));
    if !any && (beside_pooler || awaited.is_some() || declared && !serves(roles)) {
        let address = awaited.map(|other| Address::of_host(&other.name)).unwrap_or_default();
        let size = Fact::unknown(1, &workload.source, "it may be set in source code");
        add(application.unwrap_or(0), vec![Found::new("its pool", &workload.source, address, size)]);
    }
    if roles.contains(&Role::Postgres) {
        pools.retain(|pool| !pool.found.is_only_possible());
    }
    // The main pool is that of an application, and one that is certainly there.
    pools.sort_by_key(|pool| (roles[pool.container] == Role::Tool, pool.found.is_only_possible()));
    Ok(pools)
}
