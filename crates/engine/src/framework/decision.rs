//! The result of one attempt to place a pod, with its reasons.

use std::fmt;

use plimsoll_load::Time;
use plimsoll_load::estimate::Estimate;
use plimsoll_load::outlook::Excess;

use super::top_k::TIE;
use super::{Inquiry, Tier};
use crate::cache::{Cache, ClaimBinding, ClaimRelease, ClaimReservation, Expected, LoadData, Used, Victim};
use crate::model::{Key, Name, Pod};

/// Where a pod should go, or why it cannot go anywhere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the pod is placed or waits.
    pub outcome: Outcome,
    /// How many nodes there are.
    pub nodes: usize,
    /// How many of them were scored.
    pub feasible: usize,
    /// Why the others were not.
    pub rejections: Vec<Rejection>,
    /// The best nodes, the chosen one first.
    pub candidates: Vec<Candidate>,
    /// The best load data that any node had.
    pub load_data: LoadData,
    /// What the pod was expected to use, if that played a part.
    pub estimate: Option<Estimate>,
    /// What was expected of its coming day on the chosen node, if forecasts played a part.
    pub expected: Option<Expected>,
    /// Some of the nodes that fit but are over a limit.
    pub excesses: Vec<NodeExcess>,
    /// What extenders must be asked first. While there is any, the rest means nothing.
    pub(crate) inquiry: Option<Inquiry>,
}

/// A node, its figure that is over a limit, and when that was sampled.
pub type NodeExcess = (Name, Excess, Time);

/// A decision's answer.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The pod goes to a node.
    Place(Place),
    /// No node will take it now.
    Wait(Wait),
}

/// Where a pod goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Place {
    /// The best of the nodes that can take it.
    pub node: Name,
    /// The claims that must be bound before the pod is.
    pub claims: Vec<ClaimBinding>,
    /// The ResourceClaims that must be reserved for it first. Tell the engine when each
    /// [is written](crate::Engine::claim_write_sent).
    pub devices: Vec<ClaimReservation>,
    /// Why the node was taken although it is over a limit, if it is.
    pub relaxed: Option<Relaxed>,
}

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
    /// It is nominated for the node.
    Nominated,
    /// The nodes that are within their limits are close to the kubelet's evictions.
    OthersInDanger,
}

impl fmt::Display for Relaxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOtherNode => "every node that fits is over a load limit, and relaxAfter has passed",
            Self::NeverHeld => "the pod is system-critical or pinned to one node, and is never held for load",
            Self::OthersInDanger => "every node within its limits is close to the kubelet's evictions",
            Self::Nominated => "room was made or held for the pod on this node",
            Self::KeptApart => {
                "the nodes within their limits are nearer to pods that it asks to be apart from"
            }
        })
    }
}

/// Why a pod waits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// The message for the pod's condition, in kube-scheduler's form.
    pub message: String,
    /// When the pod should be tried again even if nothing changes.
    pub until: Option<Time>,
    /// The room that is being made for it.
    pub nomination: Option<Nomination>,
    /// Whether an extender or a selector has failed, so that nothing is known of where it fits. It is tried again after
    /// a backoff.
    pub is_error: bool,
    /// Whether its gang is not ready to be placed, so that no node would help.
    pub awaits_gang: bool,
    /// The ResourceClaims that it must let go of.
    pub releases: Vec<ClaimRelease>,
    /// The bound members of its gang that are to be evicted, because the rest have found no room.
    pub stranded: Vec<Victim>,
    /// Whether it fits somewhere, and only a soft filter keeps it waiting.
    pub(crate) is_held: bool,
    /// The plugins whose events should wake it.
    pub(crate) waits_on: Vec<&'static str>,
    /// What its search for victims has come to, if that holds for its replicas too.
    pub(crate) dead_end: Option<Box<PostFilterResult>>,
}

impl Wait {
    pub(crate) fn error(message: String) -> Self {
        Self { is_error: true, ..Self::new(message, Vec::new()) }
    }

    pub(crate) fn new(message: String, waits_on: Vec<&'static str>) -> Self {
        Self {
            message,
            until: None,
            nomination: None,
            is_error: false,
            awaits_gang: false,
            releases: Vec::new(),
            stranded: Vec::new(),
            is_held: false,
            waits_on,
            dead_end: None,
        }
    }
}

impl Decision {
    /// One that no node has been judged for.
    pub(crate) fn without_nodes(cache: &Cache, pod: &Pod, outcome: Outcome) -> Self {
        Self {
            outcome,
            nodes: cache.nodes.all.len(),
            feasible: 0,
            rejections: Vec::new(),
            candidates: Vec::new(),
            load_data: cache.load.data,
            estimate: cache.load.estimate(pod),
            expected: None,
            excesses: Vec::new(),
            inquiry: None,
        }
    }
}

/// Room that is being made for a pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nomination {
    /// Where the pod will go once the victims have left.
    pub node: Name,
    /// The pods to evict, in this order. Tell the engine how each eviction ends.
    pub victims: Vec<Victim>,
    /// The pods that it waits for besides, which are terminating or were chosen before.
    pub awaited: Vec<Key>,
    /// The UIDs of all that were chosen for it. Store them before the first eviction.
    pub record: Vec<Name>,
}

/// What [`PostFilter`](super::PostFilter) has come to for one attempt.
#[derive(Clone, Debug, Default)]
pub(crate) struct PostFilterResult {
    pub(crate) nomination: Option<Nomination>,
    /// Why there is none, for the pod's message.
    pub(crate) remark: Option<String>,
    /// When the pod should be tried again even if nothing changes.
    pub(crate) until: Option<Time>,
    /// The plugins that the pod waits on, besides its filters.
    pub(crate) waits_on: Vec<&'static str>,
    /// Whether a search has found no plan, and would find none for any pod like this one.
    pub(crate) is_dead_end: bool,
    /// What extenders must be asked before there can be a result.
    pub(crate) inquiry: Option<Inquiry>,
}

/// The nodes that were rejected for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The name of the plugin that rejected them.
    pub filter: &'static str,
    /// The plugin's words, as they stand in the pod's message.
    pub reason: String,
    /// A node that lacks several resources counts under each.
    pub nodes: usize,
}

/// A node that could take the pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The Node's `metadata.name`.
    pub node: Name,
    /// The sum of each term's score times its weight. It is only shown: [tiers](Tier) decide the rank.
    pub total: f64,
    /// One for each score that had something to say, in the same order for every candidate.
    pub terms: Vec<Term>,
    /// Its load without the pod.
    pub used: Used,
}

/// One score's part in a total.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Term {
    /// The name of the plugin.
    pub name: &'static str,
    /// From 0 to 100, or below that for the load of a node that pods would overfill.
    pub score: f64,
    /// Its weight in the total: the base weight, times a factor for its tier.
    pub weight: i64,
    /// The weight within its tier.
    pub base_weight: u32,
    /// `None` without load data, when all terms make one sum.
    pub tier: Option<Tier>,
}

impl Candidate {
    /// Whether only chance puts one of two candidates of a decision before the other.
    pub(crate) fn ties_with(&self, other: &Self) -> bool {
        self.terms.iter().all(|Term { tier, .. }| (self.sum(*tier) - other.sum(*tier)).abs() <= TIE)
    }

    fn sum(&self, tier: Option<Tier>) -> f64 {
        let terms = self.terms.iter().filter(|term| term.tier == tier);
        terms.map(|term| term.score * f64::from(term.base_weight)).sum()
    }
}
