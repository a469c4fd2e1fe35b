//! Fifty callers share four connections; then the pool is stalled, to show what an operator gets.
//!
//! `cargo run -p pgheadroom-pool --example orders -- postgresql://user@host/database`
//!
//! With no argument it connects as `psql` would. It changes nothing in the database.

use std::error::Error;
use std::time::Duration;

use pgheadroom_pool::{Pool, Target};
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

async fn price(pool: Pool, order: i32) -> Result<i32> {
    let mut connection = pool.get().await?;
    let transaction = connection.begin(&[("lock_timeout", "500ms")]).await?;
    let statement = transaction.prepare_cached("SELECT $1::int * 3 FROM pg_sleep(0.005)").await?;
    let price = transaction.query_one(&statement, &[&order]).await?.get(0);
    transaction.commit().await?;
    Ok(price)
}

async fn run() -> Result<()> {
    let target = Target::parse(&std::env::args().nth(1).unwrap_or_default())?;
    let pool = Pool::builder(target).name("orders").size(4).statement_timeout(Duration::from_secs(5)).connect().await?;

    let callers: JoinSet<_> = (1..=50).map(|order| price(pool.clone(), order)).collect();
    println!("50 orders come to {}", callers.join_all().await.into_iter().sum::<Result<i32>>()?);

    pool.resize(1)?;
    let held = pool.get().await?;
    if let Err(error) = pool.get().await {
        println!("{error}");
    }
    pool.metrics()
        .lines()
        .filter(|line| !line.starts_with('#') && !line.contains("_bucket"))
        .for_each(|line| println!("{line}"));
    drop(held);
    pool.close().await;
    Ok(())
}

#[tokio::main]
async fn main() {
    if let Err(error) = run().await {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
