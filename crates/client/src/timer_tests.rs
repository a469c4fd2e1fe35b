//! The client's time limits, on paused time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use pgheadroom_ledger::Reply;
use tokio::time::{Instant, advance};

use crate::core::{Core, Owner};
use crate::{Client, Error, ErrorKind, Limit, Outage, Permit};

/// A client with no driver, so that a test can stand in for the control plane.
fn undriven(outage: Outage) -> Client {
    let settings = Client::builder(Vec::<String>::new()).outage(outage).settings;
    Client(Arc::new(Owner { core: Arc::new(Core::new(settings, None).unwrap()) }))
}

/// Answers the next report with a share of 1, which is also its part in an outage.
fn renew(client: &Client) {
    let core = &client.0.core;
    core.for_each_limit(|name, state| {
        state.holder.hurry();
        let report = state.holder.report(core.now()).unwrap();
        let terms = Reply { share: 1, share_version: 1, part: Some(1), ..Reply::default() };
        let reply = Reply { session: report.session, sent_at: report.sent_at, ..terms };
        state.receive(name, &reply, core.now());
    });
}

#[tokio::test(start_paused = true)]
async fn a_caller_leaves_the_line_after_max_wait() {
    let limit = undriven(Outage::Wait).limit("orders");
    let start = Instant::now();
    assert_eq!(limit.acquire().await.unwrap_err().kind(), ErrorKind::Unreachable);
    assert_eq!(start.elapsed(), Duration::from_secs(2));
    assert_eq!(limit.snapshot().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn a_permit_expires_10_seconds_after_the_last_report_that_was_answered() {
    let client = undriven(Outage::Wait);
    let limit = client.limit("orders");
    renew(&client);
    let permit = limit.try_acquire().unwrap();
    advance(Duration::from_secs(9)).await;
    renew(&client);

    let renewed = Instant::now();
    permit.expired().await;
    assert_eq!(renewed.elapsed(), Duration::from_secs(10));
    assert!(!permit.is_valid());
    drop(permit);
    assert!(limit.try_acquire().is_none());
}

/// Hands the only permit to `waiter`, and then lets nothing run for `freeze`.
async fn freeze_after_handing_over(
    limit: &Limit,
    waiter: &mut (impl Future<Output = Result<Permit, Error>> + Unpin),
    freeze: Duration,
) {
    let first = limit.try_acquire().unwrap();
    assert!(waiter.now_or_never().is_none());
    drop(first);
    assert_eq!(limit.snapshot().in_use, 1);
    advance(freeze).await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_permit_expired_before_it_woke_waits_for_another() {
    for outage in [Outage::Wait, Outage::KeepShare] {
        let client = undriven(outage);
        let limit = client.limit("orders");
        renew(&client);
        let mut waiter = pin!(limit.acquire_within(Duration::from_secs(60)));
        freeze_after_handing_over(&limit, &mut waiter, Duration::from_secs(15)).await;

        assert!((&mut waiter).now_or_never().is_none());
        assert_eq!((limit.snapshot().in_use, limit.snapshot().waiting), (0, 1));
        renew(&client);
        assert!(waiter.await.unwrap().is_valid());
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_wakes_after_its_wait_gets_its_permit_only_if_that_has_not_expired() {
    for (freeze, is_admitted) in [(9, true), (10, false)] {
        let client = undriven(Outage::Wait);
        let limit = client.limit("orders");
        renew(&client);
        let mut waiter = pin!(limit.acquire());
        freeze_after_handing_over(&limit, &mut waiter, Duration::from_secs(freeze)).await;

        let woke = Instant::now();
        assert_eq!(waiter.await.is_ok(), is_admitted);
        assert_eq!(woke.elapsed(), Duration::ZERO);
        assert_eq!((limit.snapshot().in_use, limit.snapshot().waiting), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_a_caller_whose_permit_expires_keeps_its_turn_within_the_part() {
    let client = undriven(Outage::KeepShare);
    let limit = client.limit("orders");
    let core = &client.0.core;
    renew(&client);
    let step = Duration::from_millis(250);
    for _ in 0..39 {
        advance(step).await;
        core.for_each_limit(|_, state| drop(state.holder.report(core.now())));
    }
    let mut waiter = pin!(limit.acquire());
    freeze_after_handing_over(&limit, &mut waiter, Duration::ZERO).await;
    let mut later = pin!(limit.acquire());
    assert!((&mut later).now_or_never().is_none());
    advance(step).await;

    let _permit = waiter.now_or_never().unwrap().unwrap();
    assert_eq!((limit.snapshot().in_use, limit.snapshot().waiting), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn closing_takes_3_seconds_when_the_control_plane_is_silent() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::builder([format!("http://{}", silent.local_addr().unwrap())]).build().unwrap();
    let limit = client.limit("orders");
    let start = Instant::now();
    client.close().await;
    assert_eq!(start.elapsed(), Duration::from_secs(3));
    assert_eq!(limit.acquire().await.unwrap_err().kind(), ErrorKind::Closed);
}
