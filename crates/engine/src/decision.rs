//! The result of one attempt to place a pod, with its reasons.

use std::collections::BTreeMap;

use plimsoll_load::Time;
use plimsoll_load::estimate::Estimate;
use plimsoll_load::outlook::Excess;

use crate::filters::Rejected;
use crate::load::LoadData;
use crate::load::gate::Relaxed;
use crate::model::Name;
use crate::preemption::{Nomination, Verdict};
use crate::volumes::ClaimBinding;

/// Where a pod should go, or why it cannot go anywhere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The answer.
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
    /// Some of the nodes that fit but are over a limit.
    pub excesses: Vec<NodeExcess>,
}

/// A node, its figure that is over a limit, and when that was sampled.
pub type NodeExcess = (Name, Excess, Time);

/// A part of the work of deciding, named for kube-scheduler's extension point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Checks of the pod as a whole.
    PreFilter,
    /// Rejecting nodes.
    Filter,
    /// Ranking the rest.
    Score,
    /// Looking for pods to evict, when none is left.
    PostFilter,
}

impl Stage {
    /// The name in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreFilter => "PreFilter",
            Self::Filter => "Filter",
            Self::Score => "Score",
            Self::PostFilter => "PostFilter",
        }
    }
}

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
    /// The node.
    pub node: Name,
    /// The claims that must be bound before the pod is.
    pub claims: Vec<ClaimBinding>,
    /// Why the node was taken although it is over a limit, if it is.
    pub relaxed: Option<Relaxed>,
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
    /// The filters, and the like, whose changes should wake it.
    pub(crate) waits_on: Vec<&'static str>,
    /// What its search for victims has come to, if that holds for its replicas too.
    pub(crate) dead_end: Option<Box<Verdict>>,
}

/// The nodes that were rejected for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The filter.
    pub filter: &'static str,
    /// The reason.
    pub reason: String,
    /// How many nodes.
    pub nodes: usize,
}

/// A node that could take the pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name.
    pub node: Name,
    /// The sum of each term's score times its weight.
    pub total: f64,
    /// The terms.
    pub terms: Vec<Term>,
}

/// One score's part in a total.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Term {
    /// The score's name.
    pub name: &'static str,
    /// Its value for the node.
    pub score: f64,
    /// Its weight.
    pub weight: i64,
}

/// Counts the rejected nodes by reason.
pub(crate) fn tally(rejected: &[Rejected]) -> Vec<Rejection> {
    let mut counts = BTreeMap::<_, usize>::new();
    for Rejected { filter, reason, nodes } in rejected {
        *counts.entry((*filter, &*reason.text)).or_default() += nodes.len();
    }
    counts
        .into_iter()
        .map(|((filter, reason), nodes)| Rejection { filter, reason: reason.into(), nodes })
        .collect()
}

/// `0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu.`
pub(crate) fn unavailable<'a>(nodes: usize, reasons: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    let mut entries: Vec<_> =
        reasons.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    entries.sort_unstable();
    refused(nodes, &entries.join(", "))
}

/// The same form, for one reason that is about the pod as a whole.
pub(crate) fn refused(nodes: usize, reason: &str) -> String {
    if nodes == 0 {
        "no nodes available to schedule pods".into()
    } else {
        format!("0/{nodes} nodes are available: {reason}.")
    }
}
