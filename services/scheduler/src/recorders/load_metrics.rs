//! The metrics of the scheduler's load data.

use std::sync::atomic::AtomicU64;

use plimsoll_engine::LoadSummary;
use plimsoll_runtime::Clock;
use plimsoll_runtime::metrics::{Gauge, Labelled, Registry, register};

use super::node_metrics::NodeMetrics;

pub(crate) struct LoadMetrics {
    load_data: Labelled<Gauge>,
    nodes: Labelled<Gauge>,
    unknown: Labelled<Gauge>,
    over_limit: Gauge,
    per_node: NodeMetrics,
    arriving_cpu: Gauge<f64, AtomicU64>,
    arriving_memory: Gauge<f64, AtomicU64>,
}

impl LoadMetrics {
    pub(crate) fn new(registry: &mut Registry, clock: Clock) -> Self {
        let per_node = NodeMetrics(std::sync::Arc::default(), clock);
        registry.register_collector(Box::new(per_node.clone()));
        Self {
            load_data: register(
                registry,
                "plimsoll_scheduler_load_data",
                "1 for the best load data that any node has",
            ),
            nodes: register(registry, "plimsoll_scheduler_nodes", "Nodes, by the load data that they have"),
            unknown: register(
                registry,
                "plimsoll_scheduler_unknown_nodes",
                "Nodes without a fresh figure for a signal",
            ),
            per_node,
            over_limit: register(
                registry,
                "plimsoll_scheduler_nodes_over_limit",
                "Nodes that are over a load limit",
            ),
            arriving_cpu: register(
                registry,
                "plimsoll_scheduler_arriving_cpu_cores",
                "Estimated use that windows do not show yet",
            ),
            arriving_memory: register(
                registry,
                "plimsoll_scheduler_arriving_memory_bytes",
                "Estimated use that windows do not show yet",
            ),
        }
    }

    pub(crate) fn set(&self, load: LoadSummary) {
        for (data, nodes) in load.nodes {
            self.load_data.get_or_create(&[("data", data.name())]).set((data == load.data).into());
            self.nodes.get_or_create(&[("data", data.name())]).set(nodes as i64);
        }
        for (signal, &nodes) in load.unknown.iter() {
            self.unknown.get_or_create(&[("signal", signal.name())]).set(nodes as i64);
        }
        self.over_limit.set(load.over_limit as i64);
        self.arriving_cpu.set(load.arriving.cpu / 1000.0);
        self.arriving_memory.set(load.arriving.memory);
        *self.per_node.0.lock() = load.per_node.into();
    }
}
