//! Nodes that are not there: their pods run only in the API, and their load follows those pods.

mod autoscaler;
mod kubelet;
mod machine;
mod resizing;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
pub use autoscaler::StandInAutoscaler;
pub use machine::Fault;
use machine::Machine;
use parking_lot::Mutex;
use plimsoll_load::estimate::Usage;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::objects::With;
use crate::{Objects, free_port};

#[derive(Clone, Default)]
struct Machines(Arc<Mutex<HashMap<String, Machine>>>);

impl Machines {
    fn edit<T>(&self, node: &str, edit: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        self.0.lock().get_mut(node).map(|machine| {
            machine.count();
            edit(machine)
        })
    }
}

/// A kubelet for every Node of a cluster, and an exporter for those that are added here.
pub struct StandIns {
    /// The port of every exporter. Each has an address of its own on loopback.
    pub exporter_port: u16,
    machines: Machines,
    tasks: JoinSet<()>,
}

/// One node that has an exporter.
#[derive(Clone)]
pub struct StandIn {
    /// The Node's name.
    pub name: String,
    /// Where its exporter listens.
    pub address: SocketAddr,
    machines: Machines,
}

impl StandIns {
    /// Starts the kubelet.
    pub fn start(cluster: &Objects) -> Result<Self> {
        let (machines, mut tasks) = (Machines::default(), JoinSet::new());
        tasks.spawn(kubelet::renew_leases(cluster.client()));
        tasks.spawn(kubelet::run_pods(cluster.client(), machines.clone()));
        Ok(Self { exporter_port: free_port()?, machines, tasks })
    }

    /// Starts an exporter for 8 cores and 32 GiB, of which `cpu` and a tenth of the memory are in use
    /// apart from pods.
    pub async fn exporter(&mut self, name: &str, cpu: f64) -> Result<StandIn> {
        let ip = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + 1 + self.machines.0.lock().len() as u32);
        self.exporter_at((ip, self.exporter_port).into(), name, cpu).await
    }

    /// The same, at this address.
    pub async fn exporter_at(&mut self, address: SocketAddr, name: &str, cpu: f64) -> Result<StandIn> {
        self.machines.0.lock().insert(name.into(), Machine::new(Usage { cpu, memory: 0.1 }));
        let stand_in = StandIn { name: name.into(), address, machines: self.machines.clone() };
        let (listener, own, kubelet) =
            (TcpListener::bind(address).await?, stand_in.clone(), stand_in.clone());
        let router = axum::Router::new()
            .route("/metrics", axum::routing::get(async move || own.answer().await))
            .route(
                "/stats/summary",
                axum::routing::get(async move || kubelet.edit(|it| it.summary()).to_string()),
            );
        self.tasks.spawn(async { drop(axum::serve(listener, router).await) });
        Ok(stand_in)
    }

    /// Starts an exporter, and creates `node` with its address.
    pub async fn add(&mut self, cluster: &Objects, node: Value, cpu: f64) -> Result<StandIn> {
        let stand_in = self.exporter(node["metadata"]["name"].as_str().unwrap_or_default(), cpu).await?;
        let address = json!({"type": "InternalIP", "address": stand_in.address.ip()});
        cluster.create(&node.with(json!({"status": {"addresses": [address]}}))).await?;
        Ok(stand_in)
    }
}

impl StandIn {
    fn edit<T: Default>(&self, edit: impl FnOnce(&mut Machine) -> T) -> T {
        self.machines.edit(&self.name, edit).unwrap_or_default()
    }

    async fn answer(&self) -> String {
        if self.edit(|machine| machine.fault) == Some(Fault::Hangs) {
            std::future::pending::<()>().await;
        }
        self.edit(|machine| {
            machine.scrapes += 1;
            machine.exposition()
        })
    }

    /// Sets the fraction of its CPU that is in use apart from pods.
    pub fn set_cpu(&self, cpu: f64) {
        self.edit(|machine| machine.base.cpu = cpu);
    }

    /// The same for its memory.
    pub fn set_memory(&self, memory: f64) {
        self.edit(|machine| machine.base.memory = memory);
    }

    /// Sets the busy share of its disk's time.
    pub fn set_disk_io(&self, share: f64) {
        self.edit(|machine| machine.disk_io = share);
    }

    /// Sets its millicores and bytes, which its Node should state too.
    pub fn set_capacity(&self, capacity: Usage) {
        self.edit(|machine| machine.capacity = capacity);
    }

    /// How many pods run on it.
    pub fn pods(&self) -> usize {
        self.edit(|machine| machine.pods.len())
    }

    /// The flags of a collector that reads it as its local kubelet.
    pub fn as_local_kubelet(&self) -> [String; 4] {
        [
            "--source=kubelet".into(),
            "--usage-interval=1s".into(),
            format!("--node-name={}", self.name),
            format!("--kubelet-url=http://{}", self.address),
        ]
    }

    /// The fractions that are in use, with its pods.
    pub fn load(&self) -> Usage {
        self.edit(|machine| machine.load())
    }

    /// Breaks or mends its exporter.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.edit(|machine| machine.fault = fault);
    }

    /// Sets its counter of busy CPU time back to zero.
    pub fn reset_counter(&self) {
        self.edit(|machine| machine.busy_seconds = 0.0);
    }

    /// How many scrapes it has answered.
    pub fn scrapes(&self) -> usize {
        self.edit(|machine| machine.scrapes)
    }
}
