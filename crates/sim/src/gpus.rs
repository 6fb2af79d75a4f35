//! Fills a cluster with pods that take whole GPUs, to see how many GPUs a scheduler strands.

use std::sync::Arc;

use fastrand::Rng;
use plimsoll_engine::model::{GPU_RESOURCES, HOSTNAME, Node, Placement, Pod, Resources};
use plimsoll_engine::{Engine, Outcome, Update};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use crate::objects;

/// What a node offers, or a pod requests.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Shape {
    amounts: Usage,
    /// How many whole GPUs.
    pub gpus: u32,
}

impl Shape {
    /// So many millicores, bytes and GPUs.
    pub fn new(cpu: f64, memory: f64, gpus: u32) -> Self {
        Self { amounts: Usage { cpu, memory }, gpus }
    }

    fn node(self, index: usize) -> Node {
        let amounts = [
            ("cpu", self.amounts.cpu),
            ("memory", self.amounts.memory),
            ("pods", 110.0),
            (GPU_RESOURCES[0], self.gpus.into()),
        ];
        let (name, resources) = (
            format!("node-{index}"),
            Resources::from(amounts.map(|(name, amount)| (name.into(), amount as i64))),
        );
        Node {
            labels: [(HOSTNAME, name.clone())].into_iter().collect(),
            name: name.into(),
            allocatable: resources.clone(),
            capacity: resources,
            ..Node::default()
        }
    }

    fn pod(self, index: usize) -> Pod {
        let mut requests = objects::requests(self.amounts);
        requests.other =
            (self.gpus > 0).then(|| (GPU_RESOURCES[0].into(), self.gpus.into())).into_iter().collect();
        Pod { key: objects::key(index), uid: index.to_string().into(), requests, ..Pod::default() }
    }
}

/// How many GPUs an empty engine gives out before it first refuses a pod. Pods are drawn from `pods` at random, and
/// none ends.
pub fn allocated_before_refusal(mut engine: Engine, nodes: &[Shape], pods: &[Shape], seed: u64) -> u64 {
    for node in nodes.iter().enumerate().map(|(index, shape)| shape.node(index)) {
        engine.apply(Update::Node(node.name.clone(), Some(node)));
    }
    let (mut rng, mut allocated) = (Rng::with_seed(seed), 0);
    for (index, shape) in std::iter::from_fn(|| rng.choice(pods)).enumerate() {
        let pod = Arc::new(shape.pod(index));
        let Outcome::Place(place) = engine.decide(&pod, Time::default()).outcome else { break };
        engine.apply(Update::Placed(Placement { pod, node: place.node }));
        allocated += u64::from(shape.gpus);
    }
    allocated
}
