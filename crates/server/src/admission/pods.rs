//! A dead agent's share stays counted, until the cluster says that its pod, and so its PgBouncer, is gone.

use std::sync::Arc;
use std::time::Duration;

use pgheadroom_ledger::Unit;
use pgheadroom_observe::Cluster;

use super::Admission;
use super::keeper::{Admin, Command};

const PAUSE: Duration = Duration::from_secs(5);

pub(crate) async fn evict_the_gone(admission: Arc<Admission>, cluster: Cluster) {
    loop {
        tokio::time::sleep(PAUSE).await;
        for limit in admission.all().into_iter().filter(|limit| limit.summary().rules.unit == Unit::Connections) {
            let Ok(status) = limit.status().await else { continue };
            for holder in status.holders.into_iter().filter(|holder| holder.is_silent()) {
                let ["pod", namespace, pod] = holder.name.split('/').collect::<Vec<_>>()[..] else { continue };
                match cluster.is_gone(namespace, pod).await {
                    Ok(true) => {
                        let evicted = limit.ask(|sender| Command::Admin(Admin::Evict(holder.name.clone()), sender));
                        if evicted.await.is_ok() {
                            tracing::info!(
                                limit = status.name,
                                holder = holder.name,
                                "evicted a holder whose pod is gone"
                            );
                        }
                    }
                    Ok(false) => {}
                    Err(why) => {
                        tracing::warn!(holder = holder.name, why, "cannot tell if a silent holder's pod is gone")
                    }
                }
            }
        }
    }
}
