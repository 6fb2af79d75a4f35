//! What would answer one filter's rejection of one node.

use rustc_hash::FxHashSet;

use super::change::size;
use super::wording::is_in_bytes;
use super::{Change, ClaimTrouble, Reselection};
use crate::cache::{Cache, NodeId};
use crate::model::{Claim, Name, Node, Operator, Pod, Requirement, Taint};

/// One rejection leads to no more changes. Nobody would make more, and a pod may have thousands of requirements.
const MOST: usize = 8;
const MEBIBYTE: i64 = 1 << 20;

pub(super) struct Needs {
    /// Requirements that no node meets, each with one that some node does and that is spelt nearly alike.
    corrections: Vec<(Requirement, Requirement)>,
}

impl Needs {
    pub(super) fn new(cache: &Cache, pod: &Pod) -> Self {
        let terms = pod.node_affinity.iter().flat_map(|affinity| &affinity.0);
        let requirements = pod.node_selector.0.iter().chain(terms.flat_map(|term| &term.labels.0));
        let is_unmet = |it: &&Requirement| {
            cache.nodes.topology(&it.key).select(&cache.nodes.all, &it.operator).is_empty()
        };
        let corrections = requirements.filter(is_unmet).take(MOST).flat_map(|unmet| {
            corrections(cache, unmet).into_iter().take(MOST).map(|correction| (unmet.clone(), correction))
        });
        Self { corrections: corrections.collect() }
    }

    /// The changes may be more than it takes. There are none if the pod's owner can do nothing about it.
    pub(super) fn of(&self, cache: &Cache, pod: &Pod, filter: &str, id: NodeId) -> Vec<Change> {
        let Some(node) = cache.nodes.get(id) else { return Vec::new() };
        match filter {
            "NodeUnschedulable" => vec![Change::Uncordon],
            "TaintToleration" => few(node
                .taints
                .iter()
                .filter(|taint| cache.is_barred_by(pod, taint))
                .map(|it| lift(it, pod, node))),
            "NodeAffinity" => self.reselect(pod, node),
            "NodeResourcesFit" => lower_requests(cache, pod, id),
            "NodePorts" => few(pod.ports.iter().map(|it| Change::DropPort(it.port))),
            "PodTopologySpread" => {
                let required = pod.spread.iter().filter(|it| it.is_required);
                few(required.map(|it| Change::SoftenSpread(it.topology_key.clone())))
            }
            "InterPodAffinity" => {
                let near =
                    pod.affinity.required.iter().map(|it| Change::SoftenAffinity(it.topology_key.clone()));
                let apart = pod.anti_affinity.required.iter();
                few(near.chain(apart.map(|it| Change::SoftenAntiAffinity(it.topology_key.clone()))))
            }
            _ if filter.contains("Volume") => provide_volumes(cache, pod, filter),
            _ => Vec::new(),
        }
    }

    fn reselect(&self, pod: &Pod, node: &Node) -> Vec<Change> {
        let changes = |requirements: &[Requirement], is_in_selector| {
            let unmet = requirements.iter().filter(|it| !meets(node, it));
            few(unmet.map(|from| Change::Select(self.replace(from, node, is_in_selector))))
        };
        let mut all = changes(&pod.node_selector.0, true);
        if let Some(affinity) = pod.node_affinity.as_ref().filter(|affinity| !affinity.matches(node)) {
            // A pod that names its node, as a DaemonSet's does, is of no use on another.
            let terms =
                affinity.0.iter().filter(|term| term.name.iter().all(|it| it.accepts(Some(&node.name))));
            let ways =
                terms.take(MOST).map(|term| changes(&term.labels.0, false)).filter(|it| !it.is_empty());
            let Some(nearest) = ways.min_by(|a, b| size(a).total_cmp(&size(b))) else {
                return Vec::new();
            };
            all.extend(nearest);
        }
        all
    }

    fn replace(&self, from: &Requirement, node: &Node, is_in_selector: bool) -> Reselection {
        let correction =
            self.corrections.iter().find(|(unmet, correction)| unmet == from && meets(node, correction));
        let own_value = || {
            let value = node.labels.get(&from.key).filter(|_| matches!(from.operator, Operator::In(_)))?;
            Some(Requirement::equals(from.key.clone(), value.clone()))
        };
        Reselection {
            from: from.clone(),
            to: correction.map(|(_, correction)| correction.clone()).or_else(own_value),
            is_in_selector,
            is_misspelt: correction.is_some(),
        }
    }
}

/// One for each claim. `filter` is the one that has rejected the node, if any has.
pub(super) fn provide_volumes(Cache { storage, .. }: &Cache, pod: &Pod, filter: &str) -> Vec<Change> {
    let trouble = |claim: &Claim| match filter {
        "VolumeRestrictions" => ClaimTrouble::InUse,
        "NodeVolumeLimits" => ClaimTrouble::AttachLimit,
        _ if claim.bound_volume().is_some() => ClaimTrouble::Elsewhere,
        _ if storage.delaying_class(claim).is_some() => ClaimTrouble::NoVolume,
        _ if claim.class.is_empty() || storage.classes.contains_key(&claim.class) => ClaimTrouble::Unbound,
        _ => ClaimTrouble::NoClass(claim.class.clone()),
    };
    few(pod.claims().map(|key| {
        let claim = storage.claims.get(&key).filter(|claim| !claim.is_deleted && !claim.is_lost);
        Change::ProvideVolume(key.name, claim.map_or(ClaimTrouble::Missing, trouble))
    }))
}

fn few(changes: impl Iterator<Item = Change>) -> Vec<Change> {
    changes.take(MOST).collect()
}

fn meets(node: &Node, requirement: &Requirement) -> bool {
    requirement.operator.accepts(node.labels.get(&requirement.key))
}

/// To tolerate that a node is not ready would bind the pod, and not run it.
fn lift(taint: &Taint, pod: &Pod, node: &Node) -> Change {
    let is_aimless =
        pod.node_selector.is_empty() && pod.node_affinity.is_none() && pod.requests.get(&taint.key) == 0;
    let is_reserved =
        taint.key.starts_with("node-role.kubernetes.io/") || node.allocatable.contains_key(&taint.key);
    match taint.key.as_str() {
        Taint::CORDON => Change::Uncordon,
        _ if taint.is_passing() => Change::Recover(taint.clone()),
        _ => Change::Tolerate { taint: taint.clone(), is_intrusion: is_aimless && is_reserved },
    }
}

fn lower_requests(cache: &Cache, pod: &Pod, node: NodeId) -> Vec<Change> {
    if cache.free("pods", node) < 1 {
        return Vec::new();
    }
    few(pod.requests.iter().filter_map(|(resource, from)| {
        let left = cache.free(resource, node).max(0);
        let to = if is_in_bytes(resource) { left - left % MEBIBYTE } else { left };
        (from > left).then(|| Change::Request { resource: resource.into(), from, to })
    }))
}

/// The requirement with a value or a key that nodes have in place of its own, where the two are nearly alike.
fn corrections(cache: &Cache, unmet: &Requirement) -> Vec<Requirement> {
    let Requirement { key, operator } = unmet;
    let keys = cache.nodes.label_keys().filter(|other| is_near(other, key));
    let mut all: Vec<_> =
        keys.map(|key| Requirement { key: key.clone(), operator: operator.clone() }).collect();
    if let Operator::In(asked) = operator {
        let values = cache.nodes.all.iter().filter_map(|node| cache.nodes.get(node)?.labels.get(key));
        let near = values.collect::<FxHashSet<&Name>>().into_iter();
        let near = near.filter(|value| asked.iter().take(MOST).any(|asked| is_near(value, asked)));
        all.extend(near.map(|value| Requirement::equals(key.clone(), value.clone())));
    }
    all
}

/// One slip of the finger, two in a long word, or only the case of its letters.
fn is_near(a: &str, b: &str) -> bool {
    let slips = if a.len() < 8 { 1 } else { 2 };
    let is_slip = || a.len() > 2 && a.len().abs_diff(b.len()) <= slips && strsim::osa_distance(a, b) <= slips;
    a != b && (a.eq_ignore_ascii_case(b) || is_slip())
}
