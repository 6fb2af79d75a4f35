//! Keeps a move from being undone. The moves themselves are [planned](crate::planners) elsewhere.

use crate::cache::NodeSet;
use crate::framework::{Diagnosis, NarrowContext, Plugin, Reason, SoftFilter};

const JUST_LEFT: Reason = Reason::unresolvable("node(s) had just had a pod of this workload moved off");

/// A replacement keeps off the node that it was moved from, even if it prefers that one, while it has any other.
#[derive(Debug)]
pub(crate) struct Rebalancing;

impl Plugin for Rebalancing {
    fn name(&self) -> &'static str {
        "Rebalancing"
    }
}

impl SoftFilter for Rebalancing {
    fn narrow(&self, NarrowContext { cache, pod, .. }: NarrowContext, diagnosis: &mut Diagnosis) {
        let names = cache.moves.recently_evicted_from(pod);
        let left: NodeSet = names.into_iter().filter_map(|name| cache.nodes.id(name)).collect();
        if !left.is_empty() && diagnosis.remaining().iter().any(|node| !left.contains(node)) {
            diagnosis.reject(JUST_LEFT, left);
        }
    }
}
