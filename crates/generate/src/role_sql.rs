//! A role's connection limit and timeouts, and a role for monitoring.

use pgheadroom_budget::{Count, Destination, Phase, Pool, Service};
use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::text::comment;
use crate::{Error, Subject};

const MONITOR: &str = "pgheadroom_monitor";

const TIMEOUTS: [&str; 3] =
    ["statement_timeout = '30s'", "lock_timeout = '5s'", "idle_in_transaction_session_timeout = '60s'"];

/// PostgreSQL cuts a longer name short, and could so reach another role.
const LONGEST_NAME: usize = 63;

/// Timeouts end work that would have finished, so they are written only `with_timeouts`.
pub fn role_sql(subject: &Subject, role: Option<&str>, with_timeouts: bool) -> Result<String, Error> {
    let name = role.or(login_of(subject, &subject.service.pools[0])).ok_or_else(|| {
        Error::Unknown(format!("the role that {} logs in as is not in the input: give --role", subject.service.id))
    })?;
    if name.is_empty() || name.len() > LONGEST_NAME || name.contains('\0') {
        return Err(Error::Invalid(format!(
            "a role's name must have 1 to {LONGEST_NAME} bytes, and no NUL: give --role"
        )));
    }
    let (limit, why) = limit(subject, name)?;
    let role = escape_identifier(name);
    let header = [
        subject.title("Roles"),
        "Run it as a role that may create roles. A role that is missing is created, without a password.".to_owned(),
        "From PostgreSQL 16, changing or granting a role needs ADMIN OPTION on it. Whatever may not be done is named in a \
         warning, the rest is done, and the last step fails if the limit or the monitor is not in place."
            .to_owned(),
    ];
    let limits_role = attempt(&format!("ALTER ROLE {role} CONNECTION LIMIT {limit};"), &role);
    let timeouts = match with_timeouts {
        true => {
            let each = TIMEOUTS.map(|setting| format!("ALTER ROLE {role} SET {setting};"));
            "-- They hold from the next login. Give migrations a role of their own.\n".to_owned()
                + &attempt(&each.join("\n  "), &role)
        }
        false => "-- --timeouts adds limits on the time of statements, locks and idle transactions.".to_owned(),
    };
    let limits_monitor = format!(
        "ALTER ROLE {MONITOR} CONNECTION LIMIT 10;\n  ALTER ROLE {MONITOR} SET default_transaction_read_only = on;"
    );
    let admits_monitor = format!(
        "IF current_setting('server_version_num')::int >= 160000 THEN\n    \
         GRANT pg_use_reserved_connections TO {MONITOR};\n  END IF;"
    );
    let check = format!(
        "IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = {} AND rolconnlimit = {limit})
    OR NOT pg_has_role('{MONITOR}', 'pg_monitor', 'MEMBER') THEN
    RAISE EXCEPTION 'the roles are not all set up' USING HINT = 'The warnings above say what is missing.';
  END IF;",
        escape_literal(name).trim_start()
    );
    let why = [why, "Beyond it logins are refused, not queued: new pods may wait for old ones to end.".to_owned()];
    let steps = [
        comment("--", &header) + &create(&role),
        comment("--", &why) + &limits_role,
        timeouts,
        "-- For pgheadroom and postgres_exporter. Give it a password with psql's \\password.\n".to_owned()
            + &create(MONITOR),
        attempt(&limits_monitor, MONITOR),
        attempt(&format!("GRANT pg_monitor TO {MONITOR};"), "pg_monitor"),
        "-- From PostgreSQL 16, with reserved_connections above 0, this lets it into a full server.\n".to_owned()
            + &attempt(&admits_monitor, "pg_use_reserved_connections"),
        block(&check),
    ];
    Ok(steps.join("\n\n") + "\n")
}

/// A `DO` statement. Its quotes are ones that no name in `body` can end.
fn block(body: &str) -> String {
    let mut quote = "$do$".to_owned();
    while body.contains(quote.trim_end_matches('$')) {
        quote.insert(1, 'x');
    }
    format!("DO {quote} BEGIN\n  {body}\nEND {quote};")
}

fn create(role: &str) -> String {
    block(&format!("CREATE ROLE {role} LOGIN;\nEXCEPTION WHEN duplicate_object THEN NULL;"))
}

/// Runs `statements`, or warns that they need a right on the role `about`.
fn attempt(statements: &str, about: &str) -> String {
    let hint = escape_literal(&format!("Run this file as a superuser, or as a role with ADMIN OPTION on {about}."));
    block(&format!(
        "{statements}\nEXCEPTION WHEN insufficient_privilege THEN\n  RAISE WARNING USING MESSAGE = SQLERRM, HINT = {};",
        hint.trim_start()
    ))
}

/// The role with which a pool reaches the server. A pooler may log in as another than its client.
fn login_of<'a>(subject: &Subject<'a>, pool: &'a Pool) -> Option<&'a str> {
    let login = &pool.route.login;
    let Destination::Pooler(pooler) = pool.route.to else { return login.user.known() };
    let pooler = &subject.fleet.poolers[pooler];
    let forced = pooler.aliases_for(&login.database).into_iter().find_map(|at| pooler.aliases[at].forced_user.as_ref());
    forced.unwrap_or(&login.user).known()
}

/// What may log in as `role`, on the one of the service's servers that has the most. A replica has its primary's roles.
fn limit(subject: &Subject, role: &str) -> Result<(u64, String), Error> {
    let mut limits = Vec::new();
    for pool in &subject.service.pools {
        limits.push(limit_on(subject, role, subject.fleet.server_behind(&pool.route))?);
    }
    limits.into_iter().max_by_key(|(limit, _)| *limit).ok_or_else(|| subject.unknown("the peak", "pool"))
}

fn limit_on(subject: &Subject, role: &str, server: Option<usize>) -> Result<(u64, String), Error> {
    let Subject { fleet, report, .. } = subject;
    // A login that was not read may be this one, and a limit that is too low is an outage.
    let may_use_it = |service: &Service, pool: &Pool| {
        let is_there = fleet.server_behind(&pool.route).zip(server).is_none_or(|(theirs, ours)| theirs == ours);
        let is_named = service.id == subject.service.id && std::ptr::eq(pool, &service.pools[0]);
        is_there && (is_named || login_of(subject, pool).is_none_or(|login| login == role))
    };
    let mut users: Vec<(&str, Count)> = Vec::new();
    for (index, (service, figures)) in fleet.services.iter().zip(&report.services).enumerate() {
        let mut direct = Vec::new();
        for pool in service.pools.iter().filter(|pool| may_use_it(service, pool)) {
            match pool.route.to {
                Destination::Pooler(at) if users.iter().any(|(name, _)| *name == report.poolers[at].name) => {}
                Destination::Pooler(at) => users.push((&report.poolers[at].name, report.poolers[at].peak.rollout)),
                _ => direct.push(pool.per_pod() * pool.pods_counted(subject.pods_of(index, Phase::Rollout))),
            }
        }
        let peak: Count = direct.iter().copied().sum();
        let most = match figures.budget {
            Some(budget) if peak.most().is_none() => budget,
            budget => peak.max(budget.unwrap_or(Count::ZERO)),
        };
        users.extend((!direct.is_empty()).then_some((&*service.id, most)));
    }
    if let Some((name, _)) = users.iter().find(|(_, most)| most.most().is_none()) {
        let how = format!("give --set {name}.replicas=N or --set {name}.budget=N, or see `pgheadroom check`");
        return Err(Error::Unknown(format!("the peak of {name}, which may log in as this role, is not known: {how}")));
    }
    let most = users.iter().map(|(_, most)| *most).sum::<Count>().most().unwrap_or(u64::MAX).min(i32::MAX as u64);
    let names: Vec<&str> = users.iter().map(|(name, _)| *name).collect();
    let why = format!(
        "The peak in a rollout, or the budget if that is more, of what may log in as this role: {}.",
        names.join(", ")
    );
    Ok(match server.and_then(|at| fleet.servers[at].usable().most()).filter(|usable| *usable < most) {
        Some(usable) => {
            (usable, format!("{why} That is {most}, and is cut to the server's usable slots: see `pgheadroom check`."))
        }
        None => (most, why),
    })
}
