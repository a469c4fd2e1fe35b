//! Keeps one PgBouncer within its share of a limit on server connections.

mod client_check;
mod console;
mod error;
mod meter;
mod name;
mod reading;
mod resizer;
mod servers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgheadroom_client::{Client, Connections, Use};
use pgheadroom_metrics::Page;
use pgheadroom_pool::{Target, raw};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use self::client_check::Unchecked;
use self::console::Console;
pub use self::console::ConsoleError;
pub use self::error::{Error, Unfit};
use self::meter::Meter;
pub use self::name::{InvalidPod, Pod, default_name};
pub use self::reading::Flaw;
use self::reading::{Reading, total};
use self::resizer::{Command, Pace, Resizer};
use self::servers::Servers;
use crate::probes::{self, Worker};

const POLL: Duration = Duration::from_millis(200);

/// From 1.23, a PgBouncer that is told to stop waits for all its clients to leave, and its console does not say so. So
/// when it has had no clients but monitors for this long, the agent leaves, for longer than PgBouncer needs to notice.
const ALONE: Duration = Duration::from_secs(5);
const AWAY: Duration = Duration::from_millis(700);

/// How long PgBouncer has to appear at the start, and to get down to its floor at the end.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the start waits for the servers' answers. A full PgBouncer passes the question on only once it is resized.
const FIRST_ANSWERS: Duration = Duration::from_secs(2);

/// Beyond the server's interval, the time that a backend is given to notice that its PgBouncer is gone, and to end.
const BACKEND_EXIT: Duration = Duration::from_secs(1);

pub struct Options {
    pub pgbouncer: Target,
    pub limit: String,
    pub metrics: Option<SocketAddr>,
}

/// What the probes show.
#[derive(Default)]
struct Status {
    /// Absent while PgBouncer cannot be read.
    reading: Option<Reading>,
    floor: u32,
    reconnects: u64,
    unchecked_aliases: usize,
    share: Option<Arc<Connections>>,
}

struct Agent {
    target: Target,
    console: Option<Console>,
    resizer: Resizer,
    meter: Meter,
    servers: Servers,
    /// As last told to the control plane.
    usage: Use,
    last_bound: u32,
    /// Nothing listens at its address, so it has no connections.
    is_gone: bool,
    /// A console that ends may mean that PgBouncer was killed. Its backends may run until then.
    orphans_until: Instant,
    /// When PgBouncer last had a client, or the agent last left its console.
    alone_since: Instant,
    /// What has been logged, and still holds.
    last_error: Option<String>,
    origin: Instant,
    status: Arc<Mutex<Status>>,
}

/// Runs until `stop`, and then leaves PgBouncer at its floor. Without a `holder` it only observes.
pub async fn run(options: Options, holder: Option<Client>, stop: CancellationToken) -> Result<(), Error> {
    let status = Arc::new(Mutex::new(Status::default()));
    probes::start(options.metrics, status.clone())?;
    let Some(console) = stop.run_until_cancelled(first_console(&options.pgbouncer)).await.transpose()? else {
        return Ok(());
    };
    let pgbouncer = options.pgbouncer.to_string();
    let unfit = |source| Error::Unfit { pgbouncer: pgbouncer.clone(), source };
    let enforces = holder.is_some();
    let reading = inspect(&console, &options.pgbouncer, enforces).await.map_err(unfit)?;
    let servers = Servers::ask(options.pgbouncer.clone(), &reading);
    if enforces {
        servers.await_answers(FIRST_ANSWERS).await;
        servers.refusal().map_or(Ok(()), Err).map_err(unfit)?;
    }
    let mut agent = Agent {
        target: options.pgbouncer,
        console: Some(console),
        resizer: Resizer::new(&reading),
        meter: Meter::default(),
        servers,
        usage: Use::default(),
        last_bound: 0,
        is_gone: false,
        orphans_until: Instant::now(),
        alone_since: Instant::now(),
        last_error: None,
        origin: Instant::now(),
        status,
    };
    // What it has must be known before the first report, which replaces that of any earlier agent.
    agent.refresh().await?;
    let share = holder.as_ref().map(|holder| Arc::new(holder.connections(&options.limit, agent.usage)));
    agent.status.lock().share.clone_from(&share);
    let mut was_counted = false;
    let mut is_superseded = false;
    let mut refusal = None;
    while !stop.is_cancelled() && !is_superseded && refusal.is_none() {
        agent.step(share.as_deref(), false).await;
        match share.as_ref().and_then(|share| share.registration()) {
            Some(Err(refusal)) if !was_counted => return Err(refusal.into()),
            verdict => was_counted |= verdict.is_some(),
        }
        is_superseded = share.as_ref().is_some_and(|share| share.is_superseded());
        refusal = agent.servers.refusal().filter(|_| enforces);
        stop.run_until_cancelled(agent.pause()).await;
    }
    let Some(holder) = holder else { return Ok(()) };
    agent.leave(share.as_deref()).await;
    if is_superseded {
        return Err(Error::Superseded);
    }
    if !agent.is_gone {
        tracing::warn!(connections = agent.usage.held, "PgBouncer runs on, so these stay counted");
    }
    holder.close().await;
    refusal.map_or(Ok(()), Err).map_err(unfit)
}

/// In a pod the two start together.
async fn first_console(target: &Target) -> Result<Console, ConsoleError> {
    let deadline = Instant::now() + START_TIMEOUT;
    loop {
        match Console::open(target).await {
            Err(_) if Instant::now() < deadline && raw::is_vacant(target).await => sleep(POLL).await,
            console => return console,
        }
    }
}

async fn inspect(console: &Console, target: &Target, enforces: bool) -> Result<Reading, Unfit> {
    let mut flaw = None;
    if enforces {
        console.reload().await.map_err(Unfit::NoAdmin)?;
        flaw = console.has_wildcard().await.then_some(Flaw::Wildcard);
    }
    let reading = console.read().await?;
    if reading.shares_port && !raw::place(target).starts_with('/') {
        flaw = Some(Flaw::SharedPort);
    }
    match flaw.or(reading.flaw()) {
        Some(flaw) if enforces => return Err(flaw.into()),
        Some(flaw) => tracing::warn!(flaw = flaw.to_string(), "without --observe, this PgBouncer would be refused"),
        None => reading.hindrances().for_each(|why| tracing::warn!(why, "it may not use all of its share")),
    }
    Ok(reading)
}

impl Agent {
    fn may_have_orphans(&self) -> bool {
        Instant::now() < self.orphans_until
    }

    /// Waits until the next reading is due.
    async fn pause(&mut self) {
        if self.alone_since.elapsed() < ALONE || self.console.is_none() {
            return sleep(POLL).await;
        }
        self.console = None;
        self.alone_since = Instant::now();
        sleep(AWAY).await;
    }

    /// Until PgBouncer is at its floor, or is gone with all its backends.
    async fn leave(&mut self, share: Option<&Connections>) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        loop {
            self.step(share, true).await;
            let has_shrunk = self.usage.held <= if self.is_gone { 0 } else { self.usage.floor };
            let awaits_orphans = self.is_gone && self.may_have_orphans();
            let longest = if awaits_orphans { deadline + client_check::LONGEST + BACKEND_EXIT } else { deadline };
            if has_shrunk || Instant::now() > longest {
                return;
            }
            sleep(POLL).await;
        }
    }

    async fn refresh(&mut self) -> Result<Reading, ConsoleError> {
        let was_gone = self.is_gone;
        let reading = self.read().await;
        match &reading {
            Ok(reading) => self.observe(reading),
            Err(_) if was_gone && self.is_gone => {}
            Err(_) => self.orphans_until = Instant::now() + self.servers.longest_interval() + BACKEND_EXIT,
        }
        reading
    }

    async fn read(&mut self) -> Result<Reading, ConsoleError> {
        let console = match self.console.take() {
            Some(console) => console,
            None => {
                self.meter.reset();
                let console = Console::open(&self.target).await;
                self.is_gone = console.is_err() && raw::is_vacant(&self.target).await;
                console?
            }
        };
        let reading = console.read().await?;
        self.console = Some(console);
        Ok(reading)
    }

    fn observe(&mut self, reading: &Reading) {
        self.servers.follow(reading);
        if reading.clients > 0 {
            self.alone_since = Instant::now();
        }
        if self.resizer.observe(reading, self.origin.elapsed()) {
            tracing::info!(floor = self.resizer.floor(reading), "PgBouncer has the settings of its file");
        }
        // A backend outlasts its connection by a moment, so a connection counts for one more poll.
        let mut held = reading.bound().max(std::mem::replace(&mut self.last_bound, reading.bound()));
        if self.may_have_orphans() {
            held = held.max(self.usage.held);
        }
        self.usage = Use { held, floor: self.resizer.floor(reading), demand: self.resizer.demand(reading) };
    }

    async fn resize(&mut self, reading: &Reading, share: &Connections, is_leaving: bool) -> Result<(), Error> {
        let most = match (is_leaving, self.may_have_orphans()) {
            (true, _) => 0,
            // The rest of its share may still be in use, by the backends of the PgBouncer that this one replaces.
            (false, true) => total(reading.aliases.iter().map(|alias| alias.cap)),
            (false, false) => u32::MAX,
        };
        let work = self.meter.observe(reading, self.origin.elapsed());
        share.add_work(work.completed, work.busy);
        let allowed = share.claim(self.usage, most);
        self.usage.held = self.usage.held.max(allowed);
        let Some(console) = &self.console else { return Ok(()) };
        let pace = match (is_leaving, share.is_probing()) {
            (true, _) => Pace::Urgent,
            (false, true) => Pace::Probing,
            (false, false) => Pace::Damped,
        };
        for command in self.resizer.commands(reading, allowed, self.origin.elapsed(), pace) {
            if let Command::Reconnect(alias) = &command {
                console.await_logins(alias).await?;
            }
            console.execute(&command).await?;
            match command {
                Command::Cap(cap) => tracing::info!(cap, share = allowed, demand = self.usage.demand, "resized"),
                Command::Reconnect(_) => self.status.lock().reconnects += 1,
                Command::PoolSize(_) => {}
            }
        }
        if let Some(flaw) = reading.flaw() {
            return Err(flaw.into());
        }
        Ok(share.registration().unwrap_or(Ok(()))?)
    }

    async fn step(&mut self, share: Option<&Connections>, is_leaving: bool) {
        let mut reading = self.refresh().await;
        // A console that has just ended says nothing yet of what is there now.
        if reading.is_err() {
            reading = self.refresh().await;
        }
        let (reading, error) = match (reading, share) {
            (Ok(reading), Some(share)) => {
                let resized = self.resize(&reading, share, is_leaving).await;
                (Some(reading), resized.err())
            }
            (Ok(reading), None) => (Some(reading), None),
            (Err(error), _) => {
                if let Some(share) = share.filter(|_| self.is_gone && !self.may_have_orphans()) {
                    self.usage = Use { held: 0, demand: 0, ..self.usage };
                    share.claim(self.usage, 0);
                }
                (None, Some(error.into()))
            }
        };
        self.log_if_new(error);
        let mut status = self.status.lock();
        status.reading = reading;
        status.floor = self.usage.floor;
        status.unchecked_aliases = self.servers.unchecked();
    }

    fn log_if_new(&mut self, error: Option<Error>) {
        let error = error.map(|error| error.to_string());
        if let Some(why) = error.as_ref().filter(|_| error != self.last_error) {
            tracing::error!(why, "cannot read or resize PgBouncer");
        }
        self.last_error = error;
    }
}

impl Worker for Mutex<Status> {
    fn metrics(&self) -> String {
        let mut page = Page::new("pgheadroom_");
        let status = self.lock();
        let of = |count: fn(&Reading) -> u32| status.reading.as_ref().map(|reading| f64::from(count(reading)));
        for (name, help, value) in [
            ("agent_up", "PgBouncer's console answers.", Some(u8::from(status.reading.is_some()).into())),
            ("agent_floor", "The connections that its file allows.", Some(status.floor.into())),
            ("agent_cap", "Those that it may have now.", of(|it| total(it.aliases.iter().map(|alias| alias.cap)))),
            ("agent_open", "Those that it has.", of(|it| total(it.aliases.iter().map(|alias| alias.open)))),
            ("agent_in_use", "Those that serve a client.", of(|it| it.sum(|pool| pool.in_use))),
            ("agent_waiting", "Clients that wait for one.", of(|it| it.sum(|pool| pool.waiting))),
            (
                "agent_unchecked_aliases",
                "Aliases whose server is not known to end the queries of killed clients.",
                Some(status.unchecked_aliases as f64),
            ),
            (
                "agent_reconnects_total",
                "Times that an alias's connections were replaced.",
                Some(status.reconnects as f64),
            ),
        ] {
            page.single(name, help, value);
        }
        let mut holder = status.share.as_ref().map(|share| share.snapshot());
        if let Some((holder, reading)) = holder.as_mut().zip(status.reading.as_ref()) {
            holder.in_use = reading.sum(|it| it.in_use);
            holder.waiting = reading.sum(|it| it.waiting) as usize;
        }
        page.into_text() + &pgheadroom_client::Snapshot::exposition(holder.as_slice())
    }

    fn unready(&self) -> Option<&'static str> {
        let status = self.lock();
        match &status.share {
            _ if status.reading.is_none() => Some("PgBouncer cannot be read\n"),
            Some(share) if share.snapshot().share < status.floor => {
                Some("the limit has not yet made room for its floor\n")
            }
            _ => None,
        }
    }
}
