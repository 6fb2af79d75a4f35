//! The load filter, and the cases in which it gives way.

use std::fmt;

use plimsoll_load::policy::Preset;
use plimsoll_load::{Policy, Time};

use crate::cluster::{Cluster, NodeSet};
use crate::decide::Attempt;
use crate::filters::{Reason, Sieve};
use crate::model::{OwnerKind, Pod};
use crate::scores::SCORES;

pub(crate) const FILTER: &str = "Load";
/// It names no figure, so that a waiting pod's message stays the same from one attempt to the next.
const OVER_LIMIT: Reason = Reason::incurable("node(s) were over a load limit");

/// Why nodes that are over a limit were considered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Relaxed {
    /// No other node fits, and the pod has waited for `relaxAfter`.
    NoOtherNode,
    /// The pod is system-critical, or can run on only one node.
    NeverHeld,
    /// The other nodes are nearer to pods that it asks to be apart from.
    KeptApart,
    /// Room was made for it there.
    Nominated,
}

impl fmt::Display for Relaxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOtherNode => "every node that fits is over a load limit, and relaxAfter has passed",
            Self::NeverHeld => "the pod is system-critical or pinned to one node, and is never held for load",
            Self::Nominated => "room was made for the pod on this node",
            Self::KeptApart => {
                "the nodes within their limits are nearer to pods that it asks to be apart from"
            }
        })
    }
}

/// What the load filter has done besides rejecting.
#[derive(Debug, Default)]
pub(crate) struct Passage {
    pub(crate) relaxed: Option<Relaxed>,
    /// When a pod that load alone keeps waiting will be let in.
    pub(crate) held_until: Option<Time>,
}

pub(crate) fn apply(cluster: &Cluster, attempt: &Attempt, sieve: &mut Sieve) -> Passage {
    let Attempt { pod, nominated, policy, loads, now, .. } = *attempt;
    let (mut over, mut within) = (sieve.remaining().clone(), sieve.remaining().clone());
    over &= &loads.over;
    if let Some(node) = nominated {
        over.remove(node);
    }
    within -= &over;
    let mut passage = Passage::default();
    if over.is_empty() {
        return passage;
    }
    let give_way = |relaxed| Passage { relaxed: Some(relaxed), held_until: None };
    if policy.preset == Preset::Classic {
        if pod.is_owned_by(OwnerKind::DaemonSet) {
            return give_way(Relaxed::NeverHeld);
        }
    } else if within.iter().all(|node| loads.standings.get(node).seems_over) {
        // A silent node that was last seen hot is not rejected, but is no reason to reject the others.
        let held_until = pod.life.waiting_since + policy.relax_after;
        if pod.is_system_critical() || pod.is_pinned() {
            return give_way(Relaxed::NeverHeld);
        } else if policy.relax_after.is_zero() || now >= held_until {
            return give_way(Relaxed::NoOtherNode);
        }
        passage.held_until = Some(held_until);
    } else {
        over -= &further_apart(cluster, policy, pod, sieve.remaining(), &within);
        passage.relaxed = Some(Relaxed::KeptApart);
    }
    sieve.begin(FILTER);
    sieve.reject(OVER_LIMIT, over);
    passage
}

/// Those of `nodes` that keep the pod further from its kind than any of `within` does.
fn further_apart(
    cluster: &Cluster,
    policy: &Policy,
    pod: &Pod,
    nodes: &NodeSet,
    within: &NodeSet,
) -> NodeSet {
    let mut further = NodeSet::default();
    for score in SCORES.iter().filter(|score| i64::from(score.weight(policy)) > 0) {
        let Some(crowding) = score.crowding(cluster, pod, nodes) else { continue };
        let crowding = || nodes.iter().map(|node| (node, crowding.get(node)));
        let least = crowding()
            .filter(|(node, _)| within.contains(*node))
            .map(|(_, it)| it)
            .fold(f64::INFINITY, f64::min);
        crowding().filter(|(_, it)| *it < least).for_each(|(node, _)| further.insert(node));
    }
    further
}
