//! A worker's `/metrics`, `/healthz` and `/readyz`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use pgheadroom_listen::{Exposition, listener};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) trait Worker: Send + Sync + 'static {
    fn expose(&self, page: &mut Exposition);

    /// Why clients should not be sent here.
    fn unready(&self) -> Option<&'static str>;
}

/// They answer until the process ends.
pub(crate) async fn start(address: Option<SocketAddr>, worker: Arc<dyn Worker>) -> Result<(), String> {
    let Some(address) = address else { return Ok(()) };
    let metrics = async |State(worker): State<Arc<dyn Worker>>| {
        let mut page = Exposition::default();
        worker.expose(&mut page);
        page.process();
        page
    };
    let ready = async |State(worker): State<Arc<dyn Worker>>| {
        worker.unready().map_or((StatusCode::OK, "ok\n"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(worker);
    listener::start(address, None, router, &CancellationToken::new(), &TaskTracker::new()).await.map(drop)
}
