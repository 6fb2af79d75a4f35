//! Taints, and the tolerations that lift them.

use crate::cache::{Cache, NodeSet};
use crate::framework::{Diagnosis, Filter, PerNode, Plugin, Reason, Score, ScoreContext, Scorer, Tier};
use crate::model::{Effect, Node, Pod};

const UNTOLERATED: Reason = Reason::unresolvable("node(s) had untolerated taint(s)");

/// Every `NoSchedule` and `NoExecute` taint needs a toleration.
#[derive(Debug)]
pub(crate) struct TaintToleration;

impl Plugin for TaintToleration {
    fn name(&self) -> &'static str {
        "TaintToleration"
    }
}

impl Filter for TaintToleration {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        diagnosis.reject(UNTOLERATED, untolerated(cache, pod));
    }

    fn admits_node(&self, cache: &Cache, pod: &Pod, node: &Node) -> bool {
        !node.taints.iter().any(|taint| cache.is_barred_by(pod, taint))
    }
}

/// The nodes whose taints keep the pod out.
pub(super) fn untolerated(cache: &Cache, pod: &Pod) -> NodeSet {
    let mut barred = NodeSet::default();
    cache
        .nodes
        .taints()
        .filter(|(taint, _)| cache.is_barred_by(pod, taint))
        .for_each(|(_, nodes)| barred |= nodes);
    barred
}

/// Prefers nodes with fewer `PreferNoSchedule` taints that the pod does not tolerate.
impl Score for TaintToleration {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let mut counts = None;
        for (taint, tainted) in cache.nodes.taints() {
            if taint.effect == Effect::PreferNoSchedule && !cache.tolerates(pod, taint) {
                let counts = counts.get_or_insert_with(|| PerNode::zeros(cache));
                tainted.iter().for_each(|node| counts.add(node, 1.0));
            }
        }
        let Some(counts) = counts else { return Some(Scorer::Marks(nodes.clone())) };
        let shares = counts.share_of_greatest(nodes);
        Some(Scorer::capped(move |first, scores| {
            shares(first, scores);
            for score in scores {
                *score = 100.0 - *score;
            }
        }))
    }

    fn tier(&self, _: &Pod) -> Tier {
        Tier::Preference
    }
}
