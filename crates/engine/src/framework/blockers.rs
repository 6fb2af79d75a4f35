//! The pods behind a rejection.

use std::sync::Arc;

use crate::cache::{Cache, NodeId, Topology};
use crate::model::Pod;

/// A pod that is in the way, and how much of the obstacle it is.
#[derive(Clone, Debug)]
pub(crate) struct Blocker {
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: NodeId,
    pub(crate) amount: i64,
}

/// The pods behind one rejection. It is not resolved unless pods whose amounts add up to `needed` go.
#[derive(Debug, Default)]
pub(crate) struct Blockers {
    pub(crate) pods: Vec<Blocker>,
    pub(crate) needed: i64,
}

impl Blockers {
    /// The pods on `nodes` that have an amount.
    pub(crate) fn new(
        cache: &Cache,
        nodes: impl IntoIterator<Item = NodeId>,
        needed: i64,
        amount: impl Fn(&Pod) -> i64,
    ) -> Self {
        let pods = nodes.into_iter().flat_map(|node| cache.pods.on(node).iter().map(move |pod| (pod, node)));
        let blocker = |(pod, node): (&Arc<Pod>, _)| {
            let amount = amount(pod);
            (amount > 0).then(|| Blocker { pod: pod.clone(), node, amount })
        };
        Self { pods: pods.filter_map(blocker).collect(), needed }
    }

    /// The pods on `nodes` that pass `test`, every one of which must go. `None` if there are none.
    pub(crate) fn all(
        cache: &Cache,
        nodes: impl IntoIterator<Item = NodeId>,
        test: impl Fn(&Pod) -> bool,
    ) -> Option<Self> {
        let Self { pods, .. } = Self::new(cache, nodes, 0, |pod| test(pod).into());
        (!pods.is_empty()).then_some(Self { needed: pods.len() as i64, pods })
    }
}

/// Those of `nodes` that are in the domain of `node`, each once.
pub(crate) fn near(
    topology: &Topology,
    node: NodeId,
    nodes: impl IntoIterator<Item = NodeId>,
) -> Vec<NodeId> {
    let domain = topology.domain(node);
    let mut near: Vec<_> =
        nodes.into_iter().filter(|other| domain.is_some() && topology.domain(*other) == domain).collect();
    near.sort_unstable();
    near.dedup();
    near
}
