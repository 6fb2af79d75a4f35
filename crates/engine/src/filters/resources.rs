use multiversion::multiversion;

use super::{Blockers, Filter, Reason, Sieve, suits_named};
use crate::cluster::{Amount, Change, Cluster, NodeId, RUN};
use crate::model::{Node, Pod};

/// A pod's requests must fit in what is allocatable and not yet requested.
pub(super) struct NodeResourcesFit;

impl Filter for NodeResourcesFit {
    fn name(&self) -> &'static str {
        "NodeResourcesFit"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        let mut reasons = Vec::new();
        for (resource, amount) in pod.needs() {
            let (allocatable, requested) =
                (cluster.nodes.allocatable.of(resource), cluster.pods.requested.of(resource));
            let mut full = match (allocatable, requested) {
                (Amount::Dense(all), Amount::Dense(taken)) => {
                    sieve.remaining().filter_runs(|first| lacking(amount, all.from(first), taken.from(first)))
                }
                _ => sieve.remaining().filter(|node| amount > allocatable.on(node) - requested.on(node)),
            };
            if full.is_empty() {
                continue;
            }
            let text =
                if resource == "pods" { "Too many pods".into() } else { format!("Insufficient {resource}") };
            let too_small = full.filter(|node| resource != "pods" && amount > allocatable.on(node));
            full -= &too_small;
            reasons.push((Reason { text: text.clone().into(), is_curable: true }, full));
            reasons.push((Reason { text: text.into(), is_curable: false }, too_small));
        }
        sieve.reject_each(reasons);
    }

    fn suits(&self, pod: &Pod, node: &Node) -> bool {
        pod.needs().all(|(resource, amount)| node.allocatable.get(resource).is_some_and(|all| amount <= *all))
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        pod.needs().find_map(|(resource, amount)| {
            let free = cluster.nodes.allocatable.of(resource).on(node)
                - cluster.pods.requested.of(resource).on(node);
            (amount > free).then(|| {
                Blockers::new(cluster, [node], amount.saturating_sub(free), |other| takes(other, resource))
            })
        })
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        let node = match change {
            Change::Node { old: Some(old), new: Some(new) } if old.allocatable != new.allocatable => {
                &new.name
            }
            Change::Pod { old: Some(old), new: Some(new) } if old.pod.requests != new.pod.requests => {
                &old.node
            }
            _ => match change.departure() {
                Some(left) => &left.node,
                None => return false,
            },
        };
        suits_named(cluster, pod, node) && has_room(cluster, pod, node)
    }
}

/// A bit for each of the first nodes that has less than `amount` left.
#[multiversion(targets("x86_64+avx2"))]
fn lacking(amount: i64, all: &[i64], taken: &[i64]) -> usize {
    let nodes = all.iter().zip(taken).take(RUN).enumerate();
    nodes.fold(0, |word, (bit, (all, taken))| word | usize::from(amount > all.wrapping_sub(*taken)) << bit)
}

fn takes(pod: &Pod, resource: &str) -> i64 {
    if resource == "pods" { 1 } else { pod.requests.get(resource) }
}

/// Whether the pod fits on the node, if need be in place of pods that it outranks.
fn has_room(cluster: &Cluster, pod: &Pod, node: &str) -> bool {
    let Some(node) = cluster.nodes.id(node) else { return false };
    let staying =
        cluster.pods.on(node).iter().filter(|other| pod.never_preempts || other.priority >= pod.priority);
    cluster.nodes.has_room(node, pod, staying.map(|other| &**other).chain([pod]))
}
