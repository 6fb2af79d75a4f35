//! The one place that says which plugins run, and in what order.

use plimsoll_load::Policy;
use plimsoll_load::policy::{Preset, Scores};

#[allow(clippy::wildcard_imports, reason = "a new plugin then takes one line here")]
use super::*;
use crate::framework::{SchedulerProfile, Tier};

pub(crate) fn profile(policy: &Policy) -> SchedulerProfile {
    let mut profile = match policy.preset {
        Preset::Adaptive => adaptive(policy),
        Preset::Classic => classic(policy),
    };
    add_filters(&mut profile);
    add_scores(&mut profile, &policy.scores);
    profile.add_soft_filter(rebalancing::Rebalancing);
    profile.add_reserve(volume_binding::VolumeBinding);
    if policy.preemption.enabled {
        profile.set_post_filter(default_preemption::DefaultPreemption(policy.preemption));
        profile.listen(DisruptionBudgets);
    }
    profile
}

/// In kube-scheduler's order, which decides the reason that a node is reported under.
fn add_filters(profile: &mut SchedulerProfile) {
    profile.add_filter(unsupported::Unsupported);
    profile.add_filter(node_affinity::NamedNodes);
    profile.add_filter(node_unschedulable::NodeUnschedulable);
    profile.add_filter(taint_toleration::TaintToleration);
    profile.add_filter(node_affinity::NodeAffinity);
    profile.add_filter(node_ports::NodePorts);
    profile.add_filter(node_resources_fit::NodeResourcesFit);
    profile.add_filter(volume_restrictions::VolumeRestrictions);
    profile.add_filter(node_volume_limits::NodeVolumeLimits);
    profile.add_filter(volume_binding::VolumeBinding);
    profile.add_filter(volume_zone::VolumeZone);
    profile.add_filter(pod_topology_spread::PodTopologySpread);
    profile.add_filter(inter_pod_affinity::InterPodAffinity);
    profile.add_filter(dynamic_resources::DynamicResources);
}

fn add_scores(profile: &mut SchedulerProfile, weights: &Scores) {
    profile.add_score(taint_toleration::TaintToleration, weights.taint_toleration);
    profile.add_score(node_affinity::NodeAffinity, weights.node_affinity);
    profile.add_score(pod_topology_spread::PodTopologySpread, weights.pod_topology_spread);
    profile.add_score(inter_pod_affinity::InterPodAffinity, weights.inter_pod_affinity);
    profile.add_score(node_resources_fit::NodeResourcesFit, weights.node_resources_fit);
    profile.add_score(balanced_allocation::BalancedAllocation, weights.node_resources_balanced_allocation);
    profile.add_score(image_locality::ImageLocality, weights.image_locality);
}

fn adaptive(policy: &Policy) -> SchedulerProfile {
    let mut profile = SchedulerProfile::new(|tier| match tier {
        Tier::Safety => 1_000_000_000,
        Tier::Preference => 1_000_000,
        Tier::Limits => 5000,
        Tier::Spread => 1000,
        Tier::Utilisation => 1,
    });
    profile.add_soft_filter(load::AdaptiveLimits { relax_after: policy.relax_after });
    profile.add_load_score(load::Load(Tier::Utilisation), policy.scores.load);
    profile.add_load_score(load::Complement, policy.scores.complement);
    profile.add_load_score(load::Contention, policy.scores.contention);
    profile.add_load_score(load::WithinLimits, 1_u32);
    profile.add_load_score(load::OutOfDanger, 1_u32);
    if u32::from(policy.scores.pod_topology_spread) > 0 {
        profile.add_load_score(load::SpreadByNode, 2_u32);
        profile.add_load_score(load::SpreadByZone, 1_u32);
    }
    profile
}

/// Load ranks, beside what was asked for, and the other scores break ties.
fn classic(policy: &Policy) -> SchedulerProfile {
    let mut profile = SchedulerProfile::new(|tier| if tier == Tier::Preference { 10_000 } else { 1 });
    profile.add_soft_filter(load::ClassicLimits);
    profile.add_load_score(load::Load(Tier::Preference), policy.scores.load);
    profile
}
