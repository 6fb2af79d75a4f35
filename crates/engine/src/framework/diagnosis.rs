//! Which nodes are left for a pod, and why the others are not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_load::Time;

use super::{Rejection, Relaxed};
use crate::cache::{NodeId, NodeSet};

/// Why a node is rejected, in kube-scheduler's words.
#[derive(Clone, Debug)]
pub(crate) struct Reason {
    pub(crate) text: Cow<'static, str>,
    /// Whether evicting pods could resolve it.
    pub(crate) is_resolvable: bool,
}

impl Reason {
    pub(crate) const fn resolvable(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), is_resolvable: true }
    }

    pub(crate) const fn unresolvable(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), is_resolvable: false }
    }
}

/// The nodes that one filter has rejected for one reason.
#[derive(Clone, Debug)]
pub(crate) struct Rejected {
    pub(crate) filter: &'static str,
    pub(crate) reason: Reason,
    pub(crate) nodes: NodeSet,
}

/// The nodes that are still in the running, and why the others are not.
#[derive(Debug)]
pub(crate) struct Diagnosis {
    remaining: NodeSet,
    filter: &'static str,
    pub(crate) rejected: Vec<Rejected>,
    /// The nodes that have passed the filters, once those have all run.
    fitting: NodeSet,
    relaxed: Vec<(Relaxed, NodeSet)>,
    /// When a soft filter that holds the pod will give way.
    pub(crate) held_until: Option<Time>,
    /// What a filter has to add to its reasons, each with the number of nodes that it holds for.
    details: BTreeMap<String, usize>,
    /// Why a filter could not judge the pod at all.
    pub(super) failure: Option<String>,
    /// Whether a filter has rejected nodes only for want of steps, and would get further in another attempt.
    pub(crate) is_incomplete: bool,
}

impl Diagnosis {
    pub(crate) fn new(nodes: NodeSet) -> Self {
        Self {
            remaining: nodes,
            filter: "",
            rejected: Vec::new(),
            fitting: NodeSet::default(),
            relaxed: Vec::new(),
            held_until: None,
            details: BTreeMap::new(),
            failure: None,
            is_incomplete: false,
        }
    }

    /// Names the filter that the next rejections come from.
    pub(super) fn begin(&mut self, filter: &'static str) {
        self.filter = filter;
    }

    pub(crate) fn remaining(&self) -> &NodeSet {
        &self.remaining
    }

    pub(super) fn end_filters(&mut self) {
        self.fitting = self.remaining.clone();
    }

    pub(super) fn fitting(&self) -> &NodeSet {
        &self.fitting
    }

    /// Whether the pod fits on some node, and only a soft filter keeps it waiting.
    pub(crate) fn is_held(&self) -> bool {
        self.remaining.is_empty() && !self.fitting.is_empty()
    }

    pub(crate) fn reject(&mut self, reason: Reason, nodes: NodeSet) {
        self.reject_each([(reason, nodes)]);
    }

    pub(crate) fn reject_if(&mut self, reason: Reason, test: impl FnMut(NodeId) -> bool) {
        self.reject(reason, self.remaining.filter(test));
    }

    pub(crate) fn keep_only(&mut self, reason: Reason, kept: &NodeSet) {
        self.reject(reason, self.remaining.difference(kept));
    }

    /// Rejects for several reasons at once, so that a node is counted under each that applies.
    pub(crate) fn reject_each(&mut self, reasons: impl IntoIterator<Item = (Reason, NodeSet)>) {
        let first = self.rejected.len();
        for (reason, mut nodes) in reasons {
            nodes &= &self.remaining;
            if !nodes.is_empty() {
                self.rejected.push(Rejected { filter: self.filter, reason, nodes });
            }
        }
        for rejected in &self.rejected[first..] {
            self.remaining -= &rejected.nodes;
        }
    }

    /// Ends the attempt with an error.
    pub(crate) fn fail(&mut self, error: String) {
        self.reject(Reason { text: error.clone().into(), is_resolvable: false }, self.remaining.clone());
        self.failure = Some(error);
    }

    pub(crate) fn add_detail(&mut self, detail: String, nodes: usize) {
        *self.details.entry(detail).or_default() += nodes;
    }

    /// A sentence for each of the commonest few.
    pub(super) fn details(&self) -> impl Iterator<Item = String> {
        let mut details: Vec<_> = self.details.iter().collect();
        details.sort_by_key(|(_, nodes)| std::cmp::Reverse(**nodes));
        details.into_iter().take(3).map(|(detail, nodes)| format!("On {nodes} node(s), {detail}."))
    }

    /// Takes back what the soft filters have rejected.
    pub(super) fn relent(&mut self) {
        self.remaining = self.fitting.clone();
    }

    /// Notes why a soft filter has let these nodes pass after all. The decision says so if one of them is chosen.
    pub(crate) fn give_way(&mut self, why: Relaxed, nodes: NodeSet) {
        self.relaxed.push((why, nodes));
    }

    pub(super) fn relaxed(&self, node: NodeId) -> Option<Relaxed> {
        self.relaxed.iter().find(|(_, nodes)| nodes.contains(node)).map(|(why, _)| *why)
    }

    /// Counts the rejected nodes by reason.
    pub(crate) fn rejections(&self) -> Vec<Rejection> {
        let mut counts = BTreeMap::<_, usize>::new();
        for Rejected { filter, reason, nodes } in &self.rejected {
            *counts.entry((*filter, &*reason.text)).or_default() += nodes.len();
        }
        counts
            .into_iter()
            .map(|((filter, reason), nodes)| Rejection { filter, reason: reason.into(), nodes })
            .collect()
    }
}
