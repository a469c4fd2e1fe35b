//! HikariCP, alone or under Spring Boot.

use java_properties::PropertiesWriter;
use serde_json::{Map, Value, json};

use crate::subject::{ACQUIRE_TIMEOUT_S, LIFETIME_S};
use crate::text::{comment, yaml};
use crate::{Error, Subject, Version};

/// Tasks that may wait for each thread of the executor.
const QUEUE_PER_THREAD: u64 = 50;

/// The first HikariCP with `keepaliveTime`. Older ones refuse a file that names it.
const KEEPALIVE: Version = Version(4, 0);

struct Settings {
    header: Vec<String>,
    size: u64,
    /// By HikariCP's name and Spring's.
    pool: Vec<(&'static str, &'static str, Value)>,
    driver: Vec<(&'static str, Value)>,
}

fn settings(subject: &Subject, what: &str, hikari: Option<Version>) -> Result<Settings, Error> {
    let (size, why) = subject.pool()?;
    let mut header = vec![subject.title(what), why];
    let mut pool = vec![
        ("poolName", "pool-name", json!(subject.service.name)),
        ("maximumPoolSize", "maximum-pool-size", json!(size)),
        ("minimumIdle", "minimum-idle", json!(size)),
        ("connectionTimeout", "connection-timeout", json!(ACQUIRE_TIMEOUT_S * 1000)),
        ("validationTimeout", "validation-timeout", json!(ACQUIRE_TIMEOUT_S * 500)),
        ("maxLifetime", "max-lifetime", json!(LIFETIME_S * 1000)),
        ("leakDetectionThreshold", "leak-detection-threshold", json!(60_000)),
    ];
    if hikari.is_none_or(|version| version >= KEEPALIVE) {
        pool.push(("keepaliveTime", "keepalive-time", json!(120_000)));
        header.push(format!(
            "The keepalive needs HikariCP {KEEPALIVE} or later; for an older one, give --hikari-version."
        ));
    }
    let mut driver = vec![("ApplicationName", json!(subject.application_name())), ("tcpKeepAlive", json!(true))];
    if let Some(statements) = subject.statements() {
        driver.push(("prepareThreshold", json!(if statements.named { 5 } else { 0 })));
        header.push(statements.why);
    }
    Ok(Settings { header, size, pool, driver })
}

pub fn hikari(subject: &Subject, version: Option<Version>) -> Result<String, Error> {
    let Settings { mut header, size, pool, driver } = settings(subject, "HikariCP properties", version)?;
    header.push("Set jdbcUrl, username and password elsewhere. Run JDBC work on as many threads as the pool has connections, behind a queue that rejects when full:".to_owned());
    let executor = format!(
        "#   new ThreadPoolExecutor({size}, {size}, 0, TimeUnit.SECONDS, new ArrayBlockingQueue<>({}), new ThreadPoolExecutor.AbortPolicy())\n",
        size * QUEUE_PER_THREAD
    );
    let mut properties = Vec::new();
    let mut writer = PropertiesWriter::new(&mut properties);
    let all = pool.into_iter().map(|(key, _, value)| (key.to_owned(), value));
    let written = all
        .chain(driver.into_iter().map(|(key, value)| (format!("dataSource.{key}"), value)))
        .try_for_each(|(key, value)| writer.write(&key, &value.as_str().map_or(value.to_string(), str::to_owned)));
    written.and_then(|()| writer.finish()).map_err(|error| Error::Invalid(error.to_string()))?;
    // Java reads these as Latin-1, and standard output is UTF-8: only escapes mean the same in both.
    let ascii = |byte: &u8| if byte.is_ascii() { char::from(*byte).to_string() } else { format!("\\u{byte:04x}") };
    Ok(comment("#", &header) + &executor + &properties.iter().map(ascii).collect::<String>())
}

pub fn spring(subject: &Subject, version: Option<Version>) -> Result<String, Error> {
    let Settings { mut header, size, pool, driver } = settings(subject, "Spring Boot settings", version)?;
    header.push("The task executor is for JDBC work: it has as many threads as the pool has connections, and rejects when its queue is full. Open-in-view would hold a connection for the whole of a request.".to_owned());
    let mut hikari: Map<String, Value> = pool.into_iter().map(|(_, key, value)| (key.to_owned(), value)).collect();
    hikari.insert("data-source-properties".to_owned(), driver.into_iter().collect());
    let executor = json!({ "core-size": size, "max-size": size, "queue-capacity": size * QUEUE_PER_THREAD });
    let spring = json!({
        "datasource": { "hikari": hikari },
        "task": { "execution": { "thread-name-prefix": "jdbc-", "pool": executor } },
        "jpa": { "open-in-view": false },
    });
    yaml(&header, &[json!({ "spring": spring })])
}
