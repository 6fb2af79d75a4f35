//! Keeps GPUs from being stranded: left free on a node that has no CPU or memory to go with them, or scattered over
//! so many nodes that a pod which needs several finds none.

use plimsoll_load::estimate::Usage;

use super::dynamic_resources::Allocator;
use crate::cache::{Amount, Cache, NodeId, NodeSet, Verdict};
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer, Tier};
use crate::model::{GPU_RESOURCES, Pod};

/// Nodes that strand the same to within this part of a GPU count as equal.
const RESOLUTION: f64 = 0.25;

/// Prefers the nodes on which the pod strands the fewest GPUs; of those, for a pod that takes any, the ones with the
/// fewest free; and of those the smallest, so that large ones are there for the pods which need them.
#[derive(Debug)]
pub(crate) struct GpuPacking;

impl Plugin for GpuPacking {
    fn name(&self) -> &'static str {
        "GpuPacking"
    }
}

impl Score for GpuPacking {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Devices
    }

    fn needs_load(&self) -> bool {
        false
    }

    fn calls_for_tiers(&self, cache: &Cache, nodes: &NodeSet) -> bool {
        cache.devices.gpu_nodes.overlaps(nodes) || cache.nodes.with_gpus.overlaps(nodes)
    }

    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, leaders, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        if !self.calls_for_tiers(cache, nodes) {
            return None;
        }
        let (machines, taken, requests) =
            (machines(cache), gpus_taken(cache, pod, leaders), pod.requests.usage());
        let typical =
            typical(&machines, requests, leaders.iter().map(|node| taken.get(node)).fold(0.0, f64::max));
        let most = |amount: fn(&Machine) -> f64| 1.0 + machines.iter().map(amount).fold(0.0, f64::max);
        let (most_gpus, most_cpu) = (most(|it| it.gpus), most(|it| it.all.cpu));
        let mut costs = PerNode::zeros(cache);
        for machine in machines.iter().filter(|machine| leaders.contains(machine.node)) {
            let (taken, per_gpu) =
                (taken.get(machine.node), typical.unwrap_or(share(machine.all, machine.gpus)));
            let mut left = machine.free;
            left.add(requests, -1.0);
            let growth = stranded(machine.free_gpus - taken, left, per_gpu)
                - stranded(machine.free_gpus, machine.free, per_gpu);
            let looseness = if taken > 0.0 { machine.free_gpus } else { 0.0 };
            costs.add(
                machine.node,
                (growth / RESOLUTION).round() + (looseness + machine.all.cpu / most_cpu) / most_gpus,
            );
        }
        costs.keep_only(leaders);
        let least = costs.range().0;
        costs.0.iter_mut().for_each(|cost| *cost = 100.0 / (1.0 + *cost - least));
        Some(costs.into_scorer())
    }
}

/// A node that has GPUs, through a device plugin or in slices of its own.
struct Machine {
    node: NodeId,
    gpus: f64,
    free_gpus: f64,
    all: Usage,
    free: Usage,
}

/// Counts the GPUs of nodes.
pub(crate) struct GpuCounter<'a> {
    cache: &'a Cache,
    /// What is offered and requested of each device plugin's resource.
    plugins: [(Amount<'a>, Amount<'a>); GPU_RESOURCES.len()],
}

impl<'a> GpuCounter<'a> {
    pub(crate) fn new(cache: &'a Cache) -> Self {
        let amounts = |resource| (cache.nodes.allocatable.of(resource), cache.pods.requested.of(resource));
        Self { cache, plugins: GPU_RESOURCES.map(amounts) }
    }

    /// How many the node has, and how many of those are free.
    pub(crate) fn on(&self, node: NodeId) -> (i64, i64) {
        let in_slices = self.cache.devices.gpus.get(node);
        self.plugins.iter().fold((in_slices.all, in_slices.free), |(all, free), (offered, requested)| {
            let offered = offered.on(node).clamp(0, u16::MAX.into());
            (all + offered, free + (offered - requested.on(node).clamp(0, offered)))
        })
    }
}

fn machines(cache: &Cache) -> Vec<Machine> {
    let (offered, requested) = (&cache.nodes.allocatable, &cache.pods.requested);
    let counter = GpuCounter::new(cache);
    let mut nodes = cache.devices.gpu_nodes.intersection(&cache.nodes.all);
    nodes |= &cache.nodes.with_gpus;
    let machine = |node| {
        let (gpus, free_gpus) = counter.on(node);
        let (all, mut free) = (offered.usage(node), offered.usage(node));
        free.add(requested.usage(node), -1.0);
        Machine { node, gpus: gpus as f64, free_gpus: free_gpus as f64, all, free }
    };
    nodes.iter().map(machine).collect()
}

/// How many of its own GPUs each of `nodes` would give the pod.
pub(super) fn gpus_taken(cache: &Cache, pod: &Pod, nodes: &NodeSet) -> PerNode {
    let mut taken = PerNode::zeros(cache);
    for (resource, amount) in pod.requests.iter().filter(|(resource, _)| GPU_RESOURCES.contains(resource)) {
        let is_served = cache.devices.class_for(resource).is_some();
        let with_plugin = nodes.iter().filter(|node| !is_served || !cache.is_dynamic(resource, *node));
        with_plugin.for_each(|node| taken.add(node, amount as f64));
    }
    if let Some(allocator) = Allocator::new(cache, pod) {
        // The filter has seen to any error.
        let _ = allocator.judge(nodes, |node, verdict| {
            if let Some(Verdict::Fits { gpus }) = verdict {
                taken.add(node, gpus.into());
            }
        });
    }
    taken
}

/// What is requested for each GPU in use, with this pod, on the nodes where any is. `None` if none is.
fn typical(machines: &[Machine], requests: Usage, taken: f64) -> Option<Usage> {
    let (mut requested, mut gpus) = (if taken > 0.0 { requests } else { Usage::default() }, taken);
    for machine in machines.iter().filter(|machine| machine.free_gpus < machine.gpus) {
        requested.add(machine.all, 1.0);
        requested.add(machine.free, -1.0);
        gpus += machine.gpus - machine.free_gpus;
    }
    (gpus > 0.0).then(|| share(requested, gpus))
}

fn share(Usage { cpu, memory }: Usage, gpus: f64) -> Usage {
    Usage { cpu: cpu / gpus, memory: memory / gpus }
}

/// How many of so many free GPUs the free CPU and memory are too little for.
fn stranded(gpus: f64, free: Usage, per_gpu: Usage) -> f64 {
    let feeds = |free: f64, needed: f64| if needed > 0.0 { free.max(0.0) / needed } else { gpus };
    gpus - gpus.min(feeds(free.cpu, per_gpu.cpu)).min(feeds(free.memory, per_gpu.memory))
}
