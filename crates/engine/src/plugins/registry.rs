//! The one place that says which code runs for each plugin of a profile, and what Plimsoll adds to it.

use std::sync::Arc;

use plimsoll_load::Policy;
use plimsoll_load::policy::{Preset, Scores};

#[allow(clippy::wildcard_imports, reason = "a new plugin then takes one line here")]
use super::*;
use crate::config::{Arguments, Configuration, DefaultSpread, PluginName, Profile};
use crate::framework::{Filter, Profiles, SchedulerProfile, Score, Tier};

pub(crate) fn profiles(configuration: &Configuration, policy: &Policy) -> Profiles {
    let others =
        configuration.other_profiles.iter().map(|given| (given.name.clone(), profile(given, policy)));
    Profiles { first: profile(&configuration.profile, policy), others: others.collect() }
}

pub(crate) fn profile(given: &Profile, policy: &Policy) -> SchedulerProfile {
    let arguments = Arc::new(given.arguments.clone());
    let mut profile = SchedulerProfile::new(arguments.clone(), multiplier(policy.preset));
    profile.add_filter(Unsupported);
    if given.pre_filters.contains(&PluginName::NodeAffinity) {
        profile.add_filter(node_affinity::NamedNodes);
    }
    // A filter relies on its check of the whole pod, even if the profile has left that out.
    let implied = given.filters.iter().filter(|name| !given.pre_filters.contains(name));
    let filters = |name: &PluginName| filter(*name, &arguments);
    given.pre_filters.iter().chain(implied).filter_map(filters).for_each(|each| profile.add_pre_filter(each));
    given.filters.iter().filter_map(filters).for_each(|each| profile.add_node_filter(each));
    profile.add_filter(Gang);
    add_scores(&mut profile, given, &policy.scores, &arguments);
    profile.listen(extenders::Extenders);
    profile.add_soft_filter(nominated_node::NominatedNode);
    match policy.preset {
        Preset::Adaptive => add_adaptive(&mut profile, given, policy),
        Preset::Classic => add_classic(&mut profile, policy),
    }
    profile.add_soft_filter(rebalancing::Rebalancing);
    if given.binds_volumes {
        profile.add_reserve(volume_binding::VolumeBinding);
    }
    if given.filters.contains(&PluginName::DynamicResources) {
        profile.add_reserve(dynamic_resources::DynamicResources);
    }
    if given.preempts && policy.preemption.enabled {
        profile.set_post_filter(default_preemption::DefaultPreemption(policy.preemption));
        profile.listen(DisruptionBudgets);
    }
    profile
}

fn filter(name: PluginName, arguments: &Arc<Arguments>) -> Option<Arc<dyn Filter>> {
    Some(match name {
        PluginName::NodeUnschedulable => Arc::new(node_unschedulable::NodeUnschedulable),
        PluginName::TaintToleration => Arc::new(taint_toleration::TaintToleration),
        PluginName::NodeAffinity => Arc::new(node_affinity::NodeAffinity(arguments.clone())),
        PluginName::NodePorts => Arc::new(node_ports::NodePorts),
        PluginName::NodeResourcesFit => Arc::new(node_resources::NodeResourcesFit(arguments.clone())),
        PluginName::VolumeRestrictions => Arc::new(volume_restrictions::VolumeRestrictions),
        PluginName::NodeVolumeLimits => Arc::new(node_volume_limits::NodeVolumeLimits),
        PluginName::VolumeBinding => Arc::new(volume_binding::VolumeBinding),
        PluginName::VolumeZone => Arc::new(volume_zone::VolumeZone),
        PluginName::PodTopologySpread => Arc::new(pod_topology_spread::PodTopologySpread(arguments.clone())),
        PluginName::InterPodAffinity => Arc::new(inter_pod_affinity::InterPodAffinity(arguments.clone())),
        PluginName::DynamicResources => Arc::new(dynamic_resources::DynamicResources),
        PluginName::NodeDeclaredFeatures => Arc::new(node_declared_features::NodeDeclaredFeatures),
        _ => return None,
    })
}

/// In the order in which decisions show them.
fn add_scores(profile: &mut SchedulerProfile, given: &Profile, weights: &Scores, arguments: &Arc<Arguments>) {
    // The policy has the last word on a weight that it changes, but turns no score back on.
    let mut add = |name: PluginName, in_policy: i64, score: Arc<dyn Score>| match given.weight(name) {
        0 => {}
        weight if in_policy == i64::from(name.default_weight()) => profile.add_signed_score(score, weight),
        _ => profile.add_signed_score(score, in_policy as i32),
    };
    let arguments = || arguments.clone();
    add(
        PluginName::TaintToleration,
        weights.taint_toleration.into(),
        Arc::new(taint_toleration::TaintToleration),
    );
    add(
        PluginName::NodeAffinity,
        weights.node_affinity.into(),
        Arc::new(node_affinity::NodeAffinity(arguments())),
    );
    add(
        PluginName::PodTopologySpread,
        weights.pod_topology_spread.into(),
        Arc::new(pod_topology_spread::PodTopologySpread(arguments())),
    );
    add(
        PluginName::InterPodAffinity,
        weights.inter_pod_affinity.into(),
        Arc::new(inter_pod_affinity::InterPodAffinity(arguments())),
    );
    add(
        PluginName::NodeResourcesFit,
        weights.node_resources_fit.into(),
        Arc::new(node_resources::NodeResourcesFit(arguments())),
    );
    add(
        PluginName::NodeResourcesBalancedAllocation,
        weights.node_resources_balanced_allocation.into(),
        Arc::new(node_resources::BalancedAllocation(arguments())),
    );
    add(PluginName::ImageLocality, weights.image_locality.into(), Arc::new(image_locality::ImageLocality));
    let storage = Arc::new(volume_binding::StorageCapacity(arguments()));
    profile.add_signed_score(storage, given.weight(PluginName::VolumeBinding));
    profile.add_score(extenders::Extenders, 1_u32);
}

fn multiplier(preset: Preset) -> fn(Tier) -> i64 {
    match preset {
        Preset::Adaptive => |tier| match tier {
            Tier::Safety => 1_000_000_000,
            Tier::Preference => 1_000_000,
            Tier::Limits => 5000,
            Tier::Spread => 1000,
            Tier::Devices => 100,
            Tier::Utilisation => 1,
        },
        Preset::Classic => |tier| if tier == Tier::Preference { 10_000 } else { 1 },
    }
}

fn add_adaptive(profile: &mut SchedulerProfile, given: &Profile, policy: &Policy) {
    let aim = if given.packs() { load::Aim::Pack } else { load::Aim::Balance };
    profile.add_soft_filter(load::AdaptiveLimits { relax_after: policy.relax_after });
    profile.add_load_score(load::Load(Tier::Utilisation, aim), policy.scores.load);
    profile.add_load_score(load::Forecast(aim), policy.scores.forecast);
    profile.add_load_score(load::Complement(aim), policy.scores.complement);
    profile.add_load_score(load::Contention::new(&policy.scores), policy.scores.contention);
    profile.add_load_score(gpu_packing::GpuPacking, policy.scores.gpu_packing);
    profile.add_load_score(gpu_load::GpuLoad, policy.scores.gpu_load);
    profile.add_load_score(load::WithinLimits(aim), 1_u32);
    profile.add_load_score(load::OutOfDanger, 1_u32);
    if u32::from(policy.scores.pod_topology_spread) > 0
        && given.weight(PluginName::PodTopologySpread) > 0
        && given.arguments.default_spread != DefaultSpread::List(Vec::new())
    {
        profile.add_load_score(load::SpreadByNode(aim), 2_u32);
        profile.add_load_score(load::SpreadByZone(aim), 1_u32);
    }
}

/// Load ranks, beside what was asked for, and the other scores break ties.
fn add_classic(profile: &mut SchedulerProfile, policy: &Policy) {
    profile.add_soft_filter(load::ClassicLimits);
    profile.add_load_score(load::Load(Tier::Preference, load::Aim::Balance), policy.scores.load);
}
