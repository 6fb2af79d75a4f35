//! What extenders are asked, and what they answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Name, Pod};

/// What extenders must be asked before an attempt can end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Inquiry {
    /// Which of these nodes, that pass the filters, may take the pod, and how well.
    Nodes(Vec<Name>),
    /// Which of these plans to make room may be carried out.
    Plans(Vec<Proposal>),
}

/// A plan to make room on one node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The node's name.
    pub node: Name,
    /// The pods that would go.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them would break a disruption budget.
    pub violations: usize,
    /// All the pods on the node, of which an extender may choose others.
    pub residents: Vec<Arc<Pod>>,
}

/// What extenders have said of [`Inquiry::Nodes`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeAdvice {
    /// The nodes that all of them accept.
    pub passed: Vec<Name>,
    /// Their reasons, for those of the other nodes that they gave one for.
    pub reasons: BTreeMap<Name, String>,
    /// What each node gains, with the weights counted in. A node may come up more than once.
    pub scores: Vec<(Name, i64)>,
}

/// What extenders have said.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Answer {
    /// To [`Inquiry::Nodes`], or why there is no telling.
    Nodes(Result<NodeAdvice, String>),
    /// To [`Inquiry::Plans`]: the plans that stand, or why there is no telling.
    Plans(Result<Vec<Proposal>, String>),
}
