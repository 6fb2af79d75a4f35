//! The strategy of the nodes for which the policy names none.

use std::borrow::Cow;

use plimsoll_load::policy::Strategy;

use crate::cache::{Cache, NodeId, NodeSet};

/// What a profile aims for, going by how it scores requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    Balance,
    Pack,
}

impl Aim {
    pub(super) fn strategy(self, cache: &Cache, node: NodeId) -> Strategy {
        cache.load.states.get(node).strategy.unwrap_or(match self {
            Self::Balance => Strategy::Balance,
            Self::Pack => Strategy::Pack,
        })
    }

    /// Adds to `nodes` those that are packed for this aim alone.
    pub(super) fn extend<'a>(self, cache: &Cache, nodes: &'a NodeSet) -> Cow<'a, NodeSet> {
        let mut nodes = Cow::Borrowed(nodes);
        if self == Self::Pack {
            *nodes.to_mut() |= &cache.load.columns.undirected;
        }
        nodes
    }
}
