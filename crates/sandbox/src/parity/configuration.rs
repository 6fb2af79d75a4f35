//! Generates configuration files that kube-scheduler can run with.

use serde_json::{Value, json};

use super::dice::Dice;
use super::pods::{PREFERRED, REQUIRED, TOPOLOGY_KEYS, node_term};
use crate::objects::With;

const SCORES: &[&str] = &[
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
];
const FILTERS: &[&str] = &[
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
];
const RESOURCES: &[&str] = &["cpu", "memory", "ephemeral-storage", "example.com/gpu", "hugepages-2Mi"];

/// A file with these profiles, named in order.
pub(super) fn file(profiles: &[Value], names: [&str; 2]) -> Value {
    let named = profiles
        .iter()
        .zip(names)
        .map(|(profile, name)| profile.clone().with(json!({"schedulerName": name})));
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": named.collect::<Value>(),
    })
}

pub(super) fn profile(dice: &mut Dice, nodes: &[String]) -> Value {
    let arguments = [
        ("NodeResourcesFit", fit(dice)),
        ("NodeResourcesBalancedAllocation", json!({"resources": resources(dice, &[0, 1])})),
        ("NodeAffinity", added_affinity(dice, nodes)),
        (
            "InterPodAffinity",
            json!({
                "hardPodAffinityWeight": dice.pick(&[0, 1, 30, 100]),
                "ignorePreferredTermsOfExistingPods": dice.one_in(2),
            }),
        ),
        ("PodTopologySpread", default_spread(dice)),
        ("VolumeBinding", json!({"bindTimeoutSeconds": 300})),
        (
            "DefaultPreemption",
            json!({"minCandidateNodesPercentage": dice.pick(&[0, 50]), "minCandidateNodesAbsolute": 1}),
        ),
    ];
    let given = arguments
        .into_iter()
        .filter(|_| !dice.one_in(3))
        .map(|(name, args)| json!({"name": name, "args": args}));
    json!({"pluginConfig": given.collect::<Value>(), "plugins": plugins(dice)})
}

/// Each of the names once in so many times, in any order.
fn some_of(dice: &mut Dice, names: &[&'static str], times: u32) -> Vec<&'static str> {
    let mut chosen: Vec<_> = names.iter().copied().filter(|_| dice.one_in(times)).collect();
    dice.0.shuffle(&mut chosen);
    chosen
}

fn plugins(dice: &mut Dice) -> Value {
    let mut list = |names: &[&'static str], times, weights: &[i32]| -> Value {
        let chosen = some_of(dice, names, times);
        chosen.into_iter().map(|name| json!({"name": name, "weight": dice.pick(weights)})).collect()
    };
    let (unweighted, weights) = (&[0], &[0, 1, 2, 5, 20]);
    // Once two pods share a port, kube-scheduler takes it for free as soon as either has gone.
    let dispensable: Vec<_> = FILTERS.iter().copied().filter(|name| *name != "NodePorts").collect();
    let plugins = json!({
        "multiPoint": {"enabled": list(SCORES, 5, weights), "disabled": list(&dispensable, 15, unweighted)},
        "filter": {"disabled": list(&dispensable, 15, unweighted)},
        "score": {"enabled": list(SCORES, 5, weights), "disabled": list(&[SCORES, &["*"]].concat(), 8, unweighted)},
    });
    // A plugin that is off everywhere else fails in kube-scheduler at one point alone.
    let off = plugins["multiPoint"]["disabled"].as_array().cloned().unwrap_or_default();
    let is_on = |plugin: &&Value| off.iter().all(|other| other["name"] != plugin["name"]);
    let [filters, scores] = [&list(FILTERS, 5, unweighted), &plugins["score"]["enabled"]]
        .map(|plugins| plugins.as_array().into_iter().flatten().filter(is_on).cloned().collect::<Value>());
    plugins.with(json!({"filter": {"enabled": filters}, "score": {"enabled": scores}}))
}

fn resources(dice: &mut Dice, weights: &[i32]) -> Value {
    some_of(dice, RESOURCES, 2)
        .into_iter()
        .map(|name| json!({"name": name, "weight": dice.pick(weights)}))
        .collect()
}

fn fit(dice: &mut Dice) -> Value {
    let strategy = dice.pick(&["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]);
    let points = [0, 15, 40, 85].into_iter().filter(|_| dice.one_in(2)).chain([100]).collect::<Vec<_>>();
    let shape: Value =
        points.iter().map(|used| json!({"utilization": used, "score": dice.0.u8(..=10)})).collect();
    json!({
        "ignoredResources": some_of(dice, &RESOURCES[2..], 4),
        "ignoredResourceGroups": some_of(dice, &["example.com"], 6),
        "scoringStrategy": {
            "type": strategy,
            "resources": resources(dice, &[0, 1, 3, 100]),
            "requestedToCapacityRatio": (strategy == "RequestedToCapacityRatio").then(|| json!({"shape": shape})),
        },
    })
}

fn added_affinity(dice: &mut Dice, nodes: &[String]) -> Value {
    let preference =
        |dice: &mut Dice| json!({"weight": dice.0.u8(1..=100), "preference": node_term(dice, nodes)});
    json!({"addedAffinity": {
        REQUIRED: dice.maybe(3, |dice| json!({"nodeSelectorTerms": dice.some(4, |dice| node_term(dice, nodes))})),
        PREFERRED: dice.maybe(2, |dice| dice.some(3, preference)),
    }})
}

fn default_spread(dice: &mut Dice) -> Value {
    let keys = some_of(dice, TOPOLOGY_KEYS, 2);
    let constraint = |key| {
        let policy = |dice: &mut Dice| dice.maybe(3, |dice| dice.pick(&["Honor", "Ignore"]).into());
        json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 3]),
            "whenUnsatisfiable": dice.pick(&["DoNotSchedule", "ScheduleAnyway"]),
            "minDomains": dice.maybe(5, |_| 3.into()),
            "matchLabelKeys": dice.maybe(5, |_| json!(["tier"])),
            "nodeAffinityPolicy": policy(dice),
            "nodeTaintsPolicy": policy(dice),
        })
    };
    json!({"defaultingType": "List", "defaultConstraints": keys.into_iter().map(constraint).collect::<Value>()})
}
