//! How many processes a container runs, each with its own pools, and how many threads each has.

use pgheadroom_budget::{Count, Fact};

use crate::syntax::shell;
use crate::value::{Value, file_name, whole_number};
use crate::workload::{Container, Workload};

/// A program that runs an application.
struct Runner {
    programs: &'static [&'static str],
    processes: Knob,
    threads: Knob,
    /// A variable that holds more arguments.
    more_arguments: Option<&'static str>,
    /// Flags that name a file in which the processes may be set.
    config_flags: &'static [&'static str],
    /// How the names of the files that it reads without a flag end.
    config_files: Option<&'static str>,
    /// Why the processes are unknown when nothing sets them. Otherwise there is one.
    no_default: Option<&'static str>,
}

struct Knob {
    flags: &'static [&'static str],
    variables: &'static [&'static str],
}

const NONE: Knob = Knob { flags: &[], variables: &[] };
const SINGLE: Runner = Runner {
    programs: &[],
    processes: NONE,
    threads: NONE,
    more_arguments: None,
    config_flags: &[],
    config_files: None,
    no_default: None,
};
/// Variables that a start script may hand to a runner, or that the application may use for threads.
const VAGUE: &[&str] = &["WORKERS", "NUM_WORKERS", "WORKER_COUNT", "WORKER_PROCESSES", "NUM_PROCESSES", "PROCESSES"];
const PUMA_THREADS: &[&str] = &["RAILS_MAX_THREADS", "PUMA_MAX_THREADS", "MAX_THREADS"];

/// The first whose program is in the command counts, so wrappers such as `node` come after what they may wrap.
#[rustfmt::skip]
static RUNNERS: &[Runner] = &[
    Runner {
        programs: &["gunicorn"],
        processes: Knob { flags: &["--workers", "-w"], variables: &["GUNICORN_WORKERS", "WEB_CONCURRENCY"] },
        threads: Knob { flags: &["--threads"], variables: &["GUNICORN_THREADS"] },
        more_arguments: Some("GUNICORN_CMD_ARGS"), config_flags: &["--config", "-c"], config_files: Some("gunicorn.conf.py"), ..SINGLE
    },
    Runner {
        programs: &["uvicorn", "fastapi", "hypercorn", "granian"],
        processes: Knob { flags: &["--workers", "-w"], variables: &["UVICORN_WORKERS", "GRANIAN_WORKERS", "WEB_CONCURRENCY"] }, ..SINGLE
    },
    Runner {
        programs: &["uwsgi"],
        processes: Knob { flags: &["--processes", "--workers", "-p"], variables: &["UWSGI_PROCESSES", "UWSGI_WORKERS"] },
        threads: Knob { flags: &["--threads"], variables: &["UWSGI_THREADS"] }, config_flags: &["--ini"],
        config_files: Some("uwsgi.ini"), ..SINGLE
    },
    Runner {
        programs: &["puma"],
        processes: Knob { flags: &["--workers", "-w"], variables: &["WEB_CONCURRENCY", "PUMA_WORKERS"] },
        threads: Knob { flags: &["--threads", "-t"], variables: PUMA_THREADS }, config_files: Some(".rb"), ..SINGLE
    },
    Runner {
        programs: &["sidekiq"],
        threads: Knob { flags: &["--concurrency", "-c"], variables: &["SIDEKIQ_CONCURRENCY", "RAILS_MAX_THREADS"] }, ..SINGLE
    },
    Runner {
        programs: &["celery"],
        processes: Knob { flags: &["--concurrency", "--autoscale", "-c"], variables: &["CELERY_WORKER_CONCURRENCY", "CELERY_CONCURRENCY"] },
        no_default: Some("Celery starts one for each of the node's CPUs"), ..SINGLE
    },
    Runner {
        programs: &["pm2", "pm2-runtime", "pm2-docker"],
        processes: Knob { flags: &["--instances", "-i"], variables: &["PM2_INSTANCES"] },
        no_default: Some("PM2's ecosystem file sets them, often to the node's CPUs"), ..SINGLE
    },
    Runner { programs: &["node", "java", "dotnet", "rails", "rake", "alembic", "manage.py", "prisma"], ..SINGLE },
];

/// For a command that is not in the files, or that is a script: the variables alone tell.
static UNSEEN: Runner = Runner {
    processes: Knob {
        flags: &["--workers"],
        variables: &[
            "GUNICORN_WORKERS",
            "UVICORN_WORKERS",
            "GRANIAN_WORKERS",
            "UWSGI_PROCESSES",
            "PUMA_WORKERS",
            "WEB_CONCURRENCY",
            "WEB_WORKERS",
            "CELERY_WORKER_CONCURRENCY",
            "CELERY_CONCURRENCY",
            "PM2_INSTANCES",
        ],
    },
    threads: Knob {
        flags: &[],
        variables: &["RAILS_MAX_THREADS", "PUMA_MAX_THREADS", "GUNICORN_THREADS", "SIDEKIQ_CONCURRENCY"],
    },
    more_arguments: Some("GUNICORN_CMD_ARGS"),
    ..SINGLE
};

#[derive(Clone)]
pub(crate) struct Concurrency {
    pub(crate) processes: Fact,
    pub(crate) threads: Option<Fact>,
}

pub(crate) fn of(workload: &Workload, container: &Container) -> Concurrency {
    let has_runner =
        |words: &&[Value]| RUNNERS.iter().any(|runner| shell::arguments_of(words, runner.programs).is_some());
    let side_by_side = container.command.split(|word| &*word.text == "&").filter(has_runner);
    let together = side_by_side.map(|command| of_command(workload, container, command)).reduce(|a, b| {
        let (count, basis) = (a.processes.count + b.processes.count, a.processes.basis.max(b.processes.basis));
        let note = format!("{}, plus {}", a.processes.note, b.processes.note).into();
        Concurrency { processes: Fact { count, basis, note, ..a.processes }, threads: a.threads.or(b.threads) }
    });
    together.unwrap_or_else(|| of_command(workload, container, &container.command))
}

fn of_command(workload: &Workload, container: &Container, command: &[Value]) -> Concurrency {
    let (runner, program, mut arguments) = runner_of(workload, container, command);
    let more = runner.more_arguments.and_then(|name| container.env.get(name)).map(shell::split).unwrap_or_default();
    let at = arguments.first().map_or(&container.source, |word| &word.source).clone();
    let has = |word: &str| arguments.iter().any(|argument| &*argument.text == word);
    let celery_pool =
        shell::flag(&arguments, &["--pool", "-P"]).filter(|_| program == "celery").map(|(_, pool)| pool.text);
    let forks = match program {
        "celery" => has("worker") && celery_pool.as_deref().is_none_or(|pool| matches!(pool, "prefork" | "processes")),
        "pm2" => arguments.iter().any(|word| {
            word.text.starts_with("-i") || regex!(r"instances|config|\.json$|\.ya?ml$").is_match(&word.text)
        }),
        _ => true,
    };
    arguments.splice(0..0, more);
    let read = |knob: &Knob| {
        let (name, value) = shell::flag(&arguments, knob.flags)
            .or(container.env.first(knob.variables).map(|(name, value)| (name, value.clone())))?;
        Some(count(&value, name, program))
    };

    let one = |why: String| Fact::assumed(1, &at, why);
    if !forks {
        let threads = read(&runner.processes).filter(|_| celery_pool.is_some_and(|pool| &*pool != "solo"));
        return Concurrency { processes: one(format!("{program} does not fork here")), threads };
    }
    let variables = runner.processes.variables;
    // A flag outranks the configuration file, and a number there outranks a variable.
    let by_file =
        runner.config_files.and_then(|names| in_config_file(container, names, &arguments, runner.config_flags));
    let literal =
        by_file.clone().filter(|fact| !fact.is_unknown() && shell::flag(&arguments, runner.processes.flags).is_none());
    let vague =
        container.env.first(VAGUE).filter(|(_, value)| !variables.is_empty() && whole_number(&value.text) != Some(1));
    let vague =
        vague.map(|(name, value)| Fact::unknown(1, &value.source, format!("{name} may count processes or threads")));
    let processes = literal.or_else(|| read(&runner.processes)).or(by_file).or(vague).unwrap_or_else(|| {
        let unread = container.env.unread_settings().filter(|_| !program.is_empty() && !variables.is_empty());
        match (runner.no_default, shell::flag(&arguments, runner.config_flags), unread) {
            (Some(why), ..) => Fact::unknown(1, &at, why),
            (_, Some(_), _) => Fact::unknown(1, &at, format!("{program}'s configuration file sets them")),
            (_, _, Some(unread)) => {
                Fact::unknown(1, &unread.source, format!("{} may set {}", unread.what, variables.join(" or ")))
            }
            _ if program.is_empty() => one("nothing sets a number of workers".to_owned()),
            _ => one(format!("{program} runs one unless told otherwise")),
        }
    });
    Concurrency { processes, threads: read(&runner.threads).filter(|threads| !threads.is_unknown()) }
}

/// The runner, its name, and its arguments.
fn runner_of(
    workload: &Workload,
    container: &Container,
    command: &[Value],
) -> (&'static Runner, &'static str, Vec<Value>) {
    let by_name = |name: &'static str, arguments: &[&str]| {
        let arguments = arguments.iter().map(|word| Value::new(*word, &container.source)).collect();
        RUNNERS.iter().find(|runner| runner.programs[0] == name).map(|runner| (runner, name, arguments))
    };
    let serves = shell::arguments_of(command, &["rails"])
        .is_some_and(|(_, arguments)| arguments.first().is_some_and(|word| matches!(&*word.text, "server" | "s")));
    let found = RUNNERS.iter().find_map(|runner| {
        let (program, arguments) = shell::arguments_of(command, runner.programs)?;
        let name = runner.programs.iter().find(|name| program.text.ends_with(*name) && !name.starts_with("pm2-"));
        Some((runner, *name.unwrap_or(&runner.programs[0]), arguments.to_vec()))
    });
    // A script hides the runner, but it or the workload is often named after that.
    let script = command.first().map_or("", |word| &word.text);
    let named = |word: &str| [&container.name, &*workload.name.name, script].iter().any(|name| name.contains(word));
    (by_name("puma", &[]).filter(|_| serves).or(found))
        .or_else(|| by_name("sidekiq", &[]).filter(|_| named("sidekiq")))
        .or_else(|| by_name("celery", &["worker"]).filter(|_| named("celery") && named("worker")))
        .unwrap_or_else(|| (&UNSEEN, "", command.to_vec()))
}

fn count(value: &Value, name: &'static str, program: &str) -> Fact {
    // Puma's threads are `min:max`, and Celery's `--autoscale` takes both in either order.
    let largest = value
        .text
        .split([':', ','])
        .map(whole_number)
        .collect::<Option<Vec<_>>>()
        .and_then(|all| all.into_iter().max());
    let by_host = matches!(value.text.trim(), "max" | "auto" | "all")
        || largest.is_some_and(|n| n <= 0)
            && (matches!(program, "pm2" | "celery") || name.starts_with("PM2") || name.starts_with("CELERY"));
    let note = if name.starts_with('-') { format!("{program} {name}").trim().to_owned() } else { name.to_owned() };
    if by_host {
        return Fact::unknown(1, &value.source, format!("{note} leaves it to the node's CPUs"));
    }
    let fact = largest.map_or(value.clone(), |n| value.with_text(&n.to_string())).count(1, note);
    // No workers means that the one process does the work itself.
    fact.clone().with(fact.count.max(Count::ONE))
}

/// `workers = 4`, or Puma's `workers 4`, in a mounted file that a flag names or whose name ends in `usual`.
fn in_config_file(container: &Container, usual: &str, arguments: &[Value], flags: &[&'static str]) -> Option<Fact> {
    let named = shell::flag(arguments, flags).map(|(_, path)| path.text);
    let files = container.files.iter().filter(|text| text.name.ends_with(named.as_deref().map_or(usual, file_name)));
    let setting = regex!(r"^(?:workers|processes)(?:\s*=\s*|\s+)([^#]*)");
    let values =
        files.flat_map(|text| text.lines()).filter_map(|(at, line)| Some(Value::new(&setting.captures(line)?[1], &at)));
    let fact = values.last()?.count(1, "workers");
    Some(fact.clone().with(fact.count.max(Count::ONE)))
}
