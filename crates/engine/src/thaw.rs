//! Lets in the pods that load holds, one at a time. A node that has cooled takes a few, and thousands may wait.

use std::collections::VecDeque;

use crate::cluster::{Cluster, NodeSet};
use crate::filters;
use crate::load::gate;
use crate::model::{Key, Pod};
use crate::queue::Queue;

#[derive(Debug, Default)]
pub(crate) struct Thaw {
    /// The nodes that have fallen within their limits, and are there still.
    nodes: NodeSet,
    /// The pods that those may take.
    pods: VecDeque<Key>,
}

impl Thaw {
    pub(crate) fn is_over(&self) -> bool {
        self.pods.is_empty()
    }

    pub(crate) fn begin(&mut self, cooled: &NodeSet, cluster: &mut Cluster, queue: &Queue) {
        self.nodes |= cooled;
        let is_held = |rejected_by: &[&str]| rejected_by.contains(&gate::FILTER);
        self.pods = queue.parked_if(is_held, |pod, _| fits(cluster, pod, &self.nodes)).into();
    }

    /// Wakes the next pod, unless the nodes are `over` their limits again.
    pub(crate) fn step(&mut self, over: &NodeSet, cluster: &mut Cluster, queue: &mut Queue) {
        self.nodes -= over;
        while let Some(key) = self.pods.pop_front().filter(|_| !self.nodes.is_empty()) {
            if queue.parked(&key).is_some_and(|pod| fits(cluster, pod, &self.nodes)) {
                return queue.wake(&key, "NodeLoadChange");
            }
        }
        *self = Self::default();
    }
}

fn fits(cluster: &mut Cluster, pod: &Pod, nodes: &NodeSet) -> bool {
    let mut nodes = nodes.clone();
    nodes &= &cluster.nodes.all;
    cluster.without(&cluster.nominees.yielding_to(pod), |cluster| {
        !filters::sift(cluster, pod, nodes).remaining().is_empty()
    })
}
