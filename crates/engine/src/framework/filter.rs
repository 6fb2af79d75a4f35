//! The rules that keep a pod off a node.

use std::sync::Arc;

use super::{Blockers, Diagnosis, Plugin, Rejection};
use crate::cache::{Cache, NodeId, NodeSet, Txn};
use crate::model::{Node, Pod};

/// A rule that no placement may break. Every method is a question, and so there is nothing to undo.
pub(crate) trait Filter: Plugin {
    /// Refuses, with a message, a pod that no node could take. It runs once for each attempt, before any
    /// `filter`, and a refusal ends the attempt without preemption.
    fn pre_filter(&self, _: &Cache, _: &Pod) -> Result<(), String> {
        Ok(())
    }

    /// Rejects those of the [remaining](Diagnosis::remaining) nodes that cannot take the pod. It runs after the
    /// filters before it in the profile, unless they have left no node.
    ///
    /// Preemption runs it many times over for one node, so its cost should follow the number that remain.
    fn filter(&self, _: &Cache, _: &Pod, _: &mut Diagnosis) {}

    /// The pods behind the first of its [resolvable](super::Reason::resolvable) rejections of the node, for
    /// preemption to choose from. With `None`, that rejection leads to no eviction.
    fn blockers(&self, _: &Cache, _: &Pod, _: NodeId) -> Option<Blockers> {
        None
    }

    /// Whether it would reject the node whichever further pods went. Preemption asks this even if an earlier
    /// filter has rejected the node, and gives that branch of its search up.
    fn rules_out(&self, _: &Cache, _: &Pod, _: NodeId) -> bool {
        false
    }

    /// Whether the node could take the pod, going by the Node object and the pod's extras alone. An unschedulable
    /// pod is tried again when a node appears or changes so that every filter admits it.
    fn admits_node(&self, _: &Cache, _: &Pod, _: &Node) -> bool {
        true
    }
}

/// A profile's filters. A node is reported under the first that rejects it.
#[derive(Debug, Default)]
pub(crate) struct Filters {
    pub(super) of_pod: Vec<Arc<dyn Filter>>,
    pub(super) of_nodes: Vec<Arc<dyn Filter>>,
}

impl Filters {
    pub(crate) fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), Rejection> {
        self.of_pod.iter().try_for_each(|filter| {
            let reject = |reason| Rejection { filter: filter.name(), reason, nodes: cache.nodes.all.len() };
            filter.pre_filter(cache, pod).map_err(reject)
        })
    }

    pub(crate) fn run_filters(&self, cache: &Cache, pod: &Pod, nodes: NodeSet) -> Diagnosis {
        let mut diagnosis = Diagnosis::new(nodes);
        self.run_on(cache, pod, &mut diagnosis);
        diagnosis
    }

    /// Each filter's name, with all the nodes that it rejects, whether or not an earlier one does.
    pub(crate) fn run_each_alone(&self, cache: &Cache, pod: &Pod) -> Vec<(&'static str, NodeSet)> {
        let alone = |filter: &Arc<dyn Filter>| {
            let mut diagnosis = Diagnosis::new(cache.nodes.all.clone());
            filter.filter(cache, pod, &mut diagnosis);
            (filter.name(), cache.nodes.all.difference(diagnosis.remaining()))
        };
        self.of_nodes.iter().map(alone).collect()
    }

    /// Whether any of `nodes` passes.
    pub(crate) fn fits(&self, cache: &Cache, pod: &Pod, nodes: NodeSet) -> bool {
        !self.run_filters(cache, pod, nodes).remaining().is_empty()
    }

    fn run_on(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        for filter in &self.of_nodes {
            if diagnosis.remaining().is_empty() {
                break;
            }
            diagnosis.begin(filter.name());
            filter.filter(cache, pod, diagnosis);
        }
    }

    /// A nominee may never come, so a pod must not owe its affinity or its spread to one. This filters the
    /// remaining nodes again without them, if that could matter.
    pub(crate) fn run_without_nominees(&self, txn: &mut Txn, pod: &Pod, diagnosis: &mut Diagnosis) {
        if pod.affinity.required.is_empty() && !pod.spread.iter().any(|constraint| constraint.is_required) {
            return;
        }
        let nominees: Vec<_> = txn.nominees.keys().cloned().collect();
        if !nominees.is_empty() {
            self.run_on(&txn.without(&nominees), pod, diagnosis);
        }
    }

    /// The pods behind a rejection of `node` by the filter of this name.
    pub(crate) fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId, name: &str) -> Blockers {
        let mut named = self.of_nodes.iter().filter(|filter| filter.name() == name);
        named.find_map(|filter| filter.blockers(cache, pod, node)).unwrap_or_default()
    }

    pub(crate) fn rule_out(&self, cache: &Cache, pod: &Pod, node: NodeId) -> bool {
        self.of_nodes.iter().any(|filter| filter.rules_out(cache, pod, node))
    }

    pub(crate) fn admit_node(&self, cache: &Cache, pod: &Pod, node: &Node) -> bool {
        self.of_nodes.iter().all(|filter| filter.admits_node(cache, pod, node))
    }
}
