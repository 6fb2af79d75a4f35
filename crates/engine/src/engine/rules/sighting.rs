//! Sets one placement beside what the known rules make of the pod.

use crate::cache::{Cache, NodeId, NodeSet, Replicas, Txn};
use crate::config::PluginName;
use crate::framework::{Profiles, Ranking, Rejection};
use crate::model::{Placement, Pod};

/// kube-scheduler may stop looking once it has found so many nodes that fit.
pub(super) const SAMPLE: usize = 100;
/// By how many points a node must lead to count as better.
const MARGIN: f64 = 3.0;

/// What one placement says of the rules behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// The known rules explain it.
    Expected,
    /// They reject its node.
    Unfit(Rejection),
    /// They prefer other nodes, and its own is the fullest by requests.
    Fullest,
    /// They prefer a node in a zone that has more of the pod's replicas.
    EvenerZone,
    /// They prefer one in a zone that has fewer.
    CrowdedZone,
    /// They prefer another node.
    Worse,
}

pub(super) struct Sighting {
    pub(super) sign: Sign,
    pub(super) fitting: NodeSet,
    /// Those of them that outscore the pod's node.
    pub(super) better: NodeSet,
}

impl Sighting {
    /// The pod must be on no node of `txn`. `None` if its placement can show nothing.
    pub(super) fn of(profiles: &Profiles, txn: &mut Txn, placement: &Placement) -> Option<Self> {
        let nominees: Vec<_> = txn.nominees.keys().cloned().collect();
        let cache = &*txn.without(&nominees);
        let profile = profiles.of(cache, &placement.pod);
        let (pod, node) = (&*profile.complete(cache, &placement.pod), cache.nodes.existing(&placement.node)?);
        profile.filters.pre_filter(cache, pod).ok()?;
        if let Some(rejection) =
            profile.filters.run_filters(cache, pod, [node].into_iter().collect()).rejections().pop()
        {
            let (fitting, better) = Default::default();
            return Some(Self { sign: Sign::Unfit(rejection), fitting, better });
        }
        let fitting = profile.filters.run_filters(cache, pod, cache.nodes.all.clone()).remaining().clone();
        if fitting.len() < 2 {
            return None;
        }
        // That one score differs between releases of Kubernetes, so a lead must not depend on it.
        let ranking = Ranking { scores: &profile.scores, cache, pod, advice: None };
        let [all, others] =
            ranking.sums_without_load(&fitting, PluginName::NodeResourcesBalancedAllocation.as_str());
        let leads = |sums: &[f64], other: NodeId| sums[other.index()] >= sums[node.index()] + MARGIN;
        let better = fitting.filter(|other| leads(&all, other) && leads(&others, other));
        let best = better.iter().max_by(|a, b| all[a.index()].total_cmp(&all[b.index()]));
        let sign = match best {
            // No sample could have had it for its best.
            Some(best) if fitting.len() - better.len() < SAMPLE => {
                surprise(cache, pod, [node, best], &fitting)
            }
            _ => Sign::Expected,
        };
        Some(Self { sign, fitting, better })
    }
}

fn surprise(cache: &Cache, pod: &Pod, [taken, best]: [NodeId; 2], fitting: &NodeSet) -> Sign {
    let fullness = |node| {
        let (used, all) = (cache.pods.nonzero.usage(node), cache.nodes.allocatable.usage(node));
        used.cpu / all.cpu.max(1.0) + used.memory / all.memory.max(1.0)
    };
    // Default constraints serve only a pod that has none.
    let replicas = Replicas::of(cache, pod).filter(|_| pod.spread.is_empty());
    match replicas.map(|replicas| [taken, best].map(|node| replicas.in_zone_of(node))) {
        Some([here, there]) if here < there => Sign::EvenerZone,
        _ if fitting.iter().all(|other| other == taken || fullness(other) < fullness(taken)) => Sign::Fullest,
        Some([here, there]) if here > there => Sign::CrowdedZone,
        _ => Sign::Worse,
    }
}
