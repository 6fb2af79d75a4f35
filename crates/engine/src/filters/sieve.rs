use std::borrow::Cow;

use crate::cluster::{NodeId, NodeSet};

/// Why a node is rejected, in kube-scheduler's words.
#[derive(Clone, Debug)]
pub(crate) struct Reason {
    pub(crate) text: Cow<'static, str>,
    /// Whether evicting pods could cure it.
    pub(crate) is_curable: bool,
}

impl Reason {
    pub(crate) const fn curable(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), is_curable: true }
    }

    pub(crate) const fn incurable(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), is_curable: false }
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
pub(crate) struct Sieve {
    remaining: NodeSet,
    filter: &'static str,
    pub(crate) rejected: Vec<Rejected>,
}

impl Sieve {
    pub(super) fn new(nodes: NodeSet) -> Self {
        Self { remaining: nodes, filter: "", rejected: Vec::new() }
    }

    /// Names the filter that the next rejections come from.
    pub(crate) fn begin(&mut self, filter: &'static str) {
        self.filter = filter;
    }

    pub(crate) fn remaining(&self) -> &NodeSet {
        &self.remaining
    }

    /// Takes over from a later sifting of the nodes that remained.
    pub(crate) fn absorb(&mut self, later: Self) {
        self.remaining = later.remaining;
        self.rejected.extend(later.rejected);
    }

    pub(crate) fn reject(&mut self, reason: Reason, nodes: NodeSet) {
        self.reject_each([(reason, nodes)]);
    }

    pub(crate) fn reject_if(&mut self, reason: Reason, test: impl FnMut(NodeId) -> bool) {
        self.reject(reason, self.remaining.filter(test));
    }

    pub(crate) fn keep_only(&mut self, reason: Reason, kept: &NodeSet) {
        let mut others = self.remaining.clone();
        others -= kept;
        self.reject(reason, others);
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
        self.rejected[first..].iter().for_each(|it| self.remaining -= &it.nodes);
    }
}
