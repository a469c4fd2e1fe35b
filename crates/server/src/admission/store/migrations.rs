//! The store's tables.

use pgheadroom_pool::Connection;
use pgheadroom_pool::raw::describe;

/// Add to the end, and never edit one that is released. `$schema` stands for the store's.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1-admission.sql")];

/// Any number, as long as every release has the same.
const LOCK: i64 = 0x7067_6865_6164_726d;

/// Replicas that start together take turns.
pub(super) async fn run(connection: &mut Connection, schema: &str) -> Result<(), String> {
    let migrate = async {
        let transaction = connection
            .begin(&[
                ("transaction_isolation", "read committed"),
                ("statement_timeout", "10min"),
                ("lock_timeout", "10min"),
            ])
            .await?;
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&LOCK]).await?;
        // `IF NOT EXISTS` would ask for the right to create, also where there is nothing to create.
        let absent = "SELECT NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), \
                      NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations')";
        let absent = transaction.query_one(absent, &[&schema]).await?;
        if absent.get(0) {
            transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
        }
        if absent.get(1) {
            transaction.batch_execute(&format!("CREATE TABLE \"{schema}\".migrations (version int PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())")).await?;
        }
        let version: i64 =
            transaction.query_one(&format!("SELECT count(*) FROM \"{schema}\".migrations"), &[]).await?.get(0);
        for (number, sql) in (1..).zip(MIGRATIONS).skip(version as usize) {
            transaction
                .batch_execute(
                    &format!("{sql}\nINSERT INTO $schema.migrations VALUES ({number})")
                        .replace("$schema", &format!("\"{schema}\"")),
                )
                .await?;
        }
        transaction.commit().await.map(|()| version)
    };
    match migrate
        .await
        .map_err(|error| format!("the store's schema {schema} cannot be set up: {}", describe(&error)))?
    {
        version if version as usize > MIGRATIONS.len() => {
            Err(format!("the store is at version {version}, from a later pgheadroom"))
        }
        _ => Ok(()),
    }
}
