//! The nodes that a pod requires or prefers, by their labels and names.

use std::sync::Arc;

use crate::cache::{Cache, NodeSet};
use crate::config::Arguments;
use crate::framework::{Diagnosis, Filter, PerNode, Plugin, Reason, Score, ScoreContext, Scorer, Tier};
use crate::model::{Name, Node, Pod};

const NAME: &str = "NodeAffinity";
const NOT_NAMED: Reason = Reason::unresolvable("node(s) didn't satisfy plugin(s) [NodeAffinity]");
const ENFORCED: Reason = Reason::unresolvable("node(s) didn't match scheduler-enforced node affinity");
const MISMATCH: Reason = Reason::unresolvable("node(s) didn't match Pod's node affinity/selector");

/// A pod that names its nodes, as a DaemonSet's does, is tried on no others.
#[derive(Debug)]
pub(crate) struct NamedNodes;

impl Plugin for NamedNodes {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Filter for NamedNodes {
    fn pre_filter(&self, _: &Cache, pod: &Pod) -> Result<(), String> {
        match named(pod).as_deref() {
            Some([]) => Err("pod affinity terms conflict".into()),
            _ => Ok(()),
        }
    }

    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if let Some(names) = named(pod) {
            diagnosis
                .keep_only(NOT_NAMED, &names.into_iter().filter_map(|name| cache.nodes.id(name)).collect());
        }
    }
}

fn named(pod: &Pod) -> Option<Vec<&Name>> {
    pod.node_affinity.as_ref()?.named_nodes()
}

/// The profile's added affinity, `nodeSelector` and required node affinity must all hold.
#[derive(Debug)]
pub(crate) struct NodeAffinity(pub(crate) Arc<Arguments>);

impl Plugin for NodeAffinity {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Filter for NodeAffinity {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if let added @ Some(_) = self.0.added_affinity.as_ref() {
            diagnosis.keep_only(ENFORCED, &cache.nodes.matching(diagnosis.remaining(), added));
        }
        if !pod.node_selector.is_empty() || pod.node_affinity.is_some() {
            diagnosis.keep_only(MISMATCH, &selected(cache, pod, diagnosis.remaining()));
        }
    }

    fn admits_node(&self, _: &Cache, pod: &Pod, node: &Node) -> bool {
        self.0.added_affinity.as_ref().is_none_or(|added| added.matches(node)) && selects(pod, node)
    }
}

pub(super) fn selects(pod: &Pod, node: &Node) -> bool {
    pod.node_selector.matches(&node.labels)
        && pod.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
}

/// Those of `among` that the pod selects.
pub(super) fn selected(cache: &Cache, pod: &Pod, among: &NodeSet) -> NodeSet {
    cache.nodes.matching(&cache.nodes.with_labels(among, &pod.node_selector), pod.node_affinity.as_ref())
}

/// Prefers nodes that match more of the preferred node affinity: the pod's, and the profile's.
impl Score for NodeAffinity {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        if pod.preferred_nodes.is_empty() && self.0.added_preferences.is_empty() {
            return None;
        }
        let mut sums = PerNode::zeros(cache);
        for (term, weight) in pod.preferred_nodes.iter().chain(&self.0.added_preferences) {
            cache.nodes.matching_term(nodes, term).iter().for_each(|node| sums.add(node, (*weight).into()));
        }
        Some(Scorer::capped(sums.share_of_greatest(nodes)))
    }

    fn tier(&self, _: &Pod) -> Tier {
        Tier::Preference
    }
}
