//! How many of a workload's pods would fit, and what would let the others run.

use plimsoll_protos::v1;
use serde::Serialize;

use crate::output::{plain, section};
use crate::spell::count;

pub(super) const HIDDEN: &str =
    "What would let it run is shown to those who may list Nodes, since it names their taints and labels.";
/// How many nodes a table shows.
const SHOWN: usize = 10;

#[derive(Serialize)]
pub(crate) struct Fit {
    pub(super) replicas: u32,
    /// How many of them would find a node without preemption. No more than a thousand are tried.
    pub(super) fitting: u32,
    /// The fullest first.
    pub(super) nodes: Vec<Share>,
    /// Why the next would not.
    pub(super) message: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Share {
    pub(super) node: String,
    pods: u32,
}

#[derive(Serialize)]
pub(crate) struct Remedy {
    pub(crate) node: String,
    pub(crate) changes: Vec<Change>,
    pub(crate) outcome: String,
}

#[derive(Serialize)]
pub(crate) struct Change {
    kind: String,
    pub(crate) obstacle: String,
    condition: String,
}

impl Fit {
    pub(super) fn new(fit: &v1::Fit) -> Self {
        let mut nodes: Vec<_> =
            fit.placed.iter().map(|(node, pods)| Share { node: node.clone(), pods: *pods }).collect();
        nodes.sort_by(|a, b| b.pods.cmp(&a.pods).then_with(|| a.node.cmp(&b.node)));
        Self {
            replicas: fit.wanted,
            fitting: nodes.iter().fold(0, |sum, share| share.pods.saturating_add(sum)),
            nodes,
            message: fit.stuck.as_ref().map(|decision| decision.message.clone()),
        }
    }

    pub(super) fn text(&self) -> String {
        let mut rows: Vec<_> =
            self.nodes.iter().map(|share| [share.node.clone(), share.pods.to_string()]).collect();
        if let Some(rest @ [_, _, ..]) = self.nodes.get(SHOWN..) {
            let pods = rest.iter().map(|share| u64::from(share.pods)).sum::<u64>();
            rows.splice(SHOWN.., [[count(rest.len() as u64, "more node"), pods.to_string()]]);
        }
        section("Where they would go:", ["NODE", "PODS"], rows)
    }
}

impl From<v1::Remedy> for Remedy {
    fn from(v1::Remedy { node, changes, outcome, .. }: v1::Remedy) -> Self {
        let change = |v1::Change { kind, obstacle, condition, .. }| Change { kind, obstacle, condition };
        Self { node, changes: changes.into_iter().map(change).collect(), outcome }
    }
}

impl Remedy {
    /// A sentence about its node.
    pub(crate) fn obstacles(&self) -> String {
        let obstacles: Vec<_> = self.changes.iter().map(|change| change.obstacle.as_str()).collect();
        if obstacles.is_empty() {
            format!("{} has room.", self.node)
        } else {
            format!("{} {}.", self.node, obstacles.join(", and "))
        }
    }
}

/// A section. It is empty if there are none.
pub(super) fn nearest(remedies: &[Remedy]) -> String {
    let lines = (1_usize..).zip(remedies).map(|(place, remedy)| {
        format!("\n{place}. {}\n   The pod {}.", plain(&remedy.obstacles()), plain(&remedy.outcome))
    });
    if remedies.is_empty() {
        String::new()
    } else {
        format!("\n\nThe nearest nodes, and the smallest change first:{}", lines.collect::<String>())
    }
}
