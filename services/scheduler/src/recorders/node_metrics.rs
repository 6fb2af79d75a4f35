//! Each node's load beside its requests. The series are written afresh for each scrape, so none outlives its node.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_engine::NodeSummary;
use plimsoll_load::{Signal, balance};
use plimsoll_runtime::Clock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

#[derive(Clone, Debug)]
pub(crate) struct NodeMetrics(pub(crate) Arc<Mutex<Arc<Vec<NodeSummary>>>>, pub(crate) Clock);

impl Collector for NodeMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (nodes, now) = (self.0.lock().clone(), self.1.now());
        let average = |node: &NodeSummary, signal| Some(node.load.as_ref()?.signals[signal]?.average.get());

        let mut load = encoder.encode_descriptor(
            "plimsoll_node_load",
            "The average, as a fraction of capacity",
            None,
            MetricType::Gauge,
        )?;
        for (node, signal) in nodes.iter().flat_map(|node| Signal::ALL.map(|signal| (node, signal))) {
            if let Some(average) = average(node, signal) {
                load.encode_family(&[("node", node.name.as_str()), ("signal", signal.name())])?
                    .encode_gauge(&average)?;
            }
        }
        let mut requested = encoder.encode_descriptor(
            "plimsoll_node_requested",
            "Requests, as a fraction of capacity",
            None,
            MetricType::Gauge,
        )?;
        for node in nodes.iter() {
            for (resource, share) in [("cpu", node.requested.cpu), ("memory", node.requested.memory)] {
                requested
                    .encode_family(&[("node", node.name.as_str()), ("resource", resource)])?
                    .encode_gauge(&share)?;
            }
        }
        let help = "1 while the node is over a load limit";
        let mut over =
            encoder.encode_descriptor("plimsoll_node_over_limit", help, None, MetricType::Gauge)?;
        for node in nodes.iter() {
            over.encode_family(&[("node", node.name.as_str())])?
                .encode_gauge(&i64::from(node.excess.is_some()))?;
        }
        let mut age = encoder.encode_descriptor(
            "plimsoll_node_data_age_seconds",
            "The age of the latest sample",
            None,
            MetricType::Gauge,
        )?;
        for (name, load) in nodes.iter().filter_map(|node| Some((node.name.as_str(), node.load.as_ref()?))) {
            age.encode_family(&[("node", name)])?.encode_gauge(&now.since(load.sampled_at).as_secs_f64())?;
        }
        let complete = |node| {
            Some([average(node, Signal::Cpu)?, average(node, Signal::Memory)?, average(node, Signal::Disk)?])
        };
        let Some(balance) = balance(nodes.iter().filter_map(complete)) else { return Ok(()) };
        let help = "The standard deviation over nodes of 50 cpu + 40 memory + 10 disk";
        encoder
            .encode_descriptor("plimsoll_cluster_balance", help, None, MetricType::Gauge)?
            .encode_gauge(&balance)
    }
}
