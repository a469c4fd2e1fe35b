//! The fleet while it is being joined.

use pgheadroom_budget::{Fact, Finding, Instances, PassedOver};
use pgheadroom_config::Given;
use pgheadroom_syntax::error::Error;

use super::hosts;
use crate::database::{PoolerDraft, ServerDraft};
use crate::pool::PoolDraft;
use crate::workload::{Unread, Workload};

#[derive(Default)]
pub(super) struct Draft {
    pub(super) clients: Vec<Client>,
    pub(super) servers: Vec<ServerDraft>,
    pub(super) poolers: Vec<PoolerDraft>,
    pub(super) hosts: hosts::Hosts,
    /// Those of `servers` and `poolers` that are known from a file or the configuration alone, without a host.
    pub(super) hostless_servers: Vec<usize>,
    pub(super) hostless_poolers: Vec<usize>,
    /// The configuration has a `servers` section.
    pub(super) servers_are_listed: bool,
    /// Each `--set NAME.server`, which may be meant for a pooler.
    pub(super) pooler_servers: Vec<(String, Given<String>)>,
    pub(super) findings: Vec<Finding>,
    pub(super) passed_over: Vec<PassedOver>,
    pub(super) errors: Vec<Error>,
}

/// A workload that has pools.
pub(super) struct Client {
    pub(super) workload: Workload,
    /// Its containers' variables that are not in the input.
    pub(super) unread: Vec<Unread>,
    pub(super) pools: Vec<ClientPool>,
    /// What answers on `localhost` in its pod.
    pub(super) local: hosts::Listeners,
}

#[derive(Clone)]
pub(super) struct ClientPool {
    pub(super) found: PoolDraft,
    pub(super) container: usize,
    /// Pools with the same number are in the same processes.
    pub(super) process: usize,
    pub(super) processes: Fact,
    pub(super) threads: Option<Fact>,
    /// The server or pooler that the user says it connects to.
    pub(super) server: Option<Given<String>>,
    pub(super) stays_in_its_pod: bool,
}

impl Draft {
    pub(super) fn add_server(&mut self, server: ServerDraft) -> usize {
        self.hosts.add(&server.hosts, |listeners| listeners.server = Some(self.servers.len()));
        self.servers.push(server);
        self.servers.len() - 1
    }

    pub(super) fn add_pooler(&mut self, pooler: PoolerDraft) -> usize {
        self.hosts.add(&pooler.hosts, |listeners| listeners.pooler = Some(self.poolers.len()));
        self.poolers.push(pooler);
        self.poolers.len() - 1
    }

    pub(super) fn is_sidecar(&self, pooler: usize) -> bool {
        matches!(self.poolers[pooler].pooler.instances, Instances::Sidecar(_))
    }
}
