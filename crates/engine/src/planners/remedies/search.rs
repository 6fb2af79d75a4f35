//! Finds the nodes that are nearest to taking a pod, and tries the changes that they need.

use std::hash::BuildHasher;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::change::size;
use super::needs::{Needs, provide_volumes};
use super::{Change, Remedy};
use crate::cache::{Cache, Column, NodeId, NodeSet, Txn};
use crate::framework::{Filters, Outcome};
use crate::model::{HOSTNAME, Name, Node, OwnerKind, Pod};
use crate::planners::Scheduling;

const REMEDIES: usize = 3;
/// How many nodes are tried in all, and how many of those that seem to need the same.
const TRIALS: usize = 12;
const TRIALS_OF_A_KIND: usize = 2;
/// How many filters may reject a node in turn.
const ROUNDS: usize = 8;

/// The smallest changes that would let the pod run, the smallest first and no two of one kind. `txn` is left as it was.
pub(crate) fn remedies(
    txn: &mut Txn,
    pod: &Pod,
    scheduling: &Scheduling,
    has_time: &dyn Fn() -> bool,
) -> Vec<Remedy> {
    // Whoever asks twice is told of the same node, of several that tie.
    let scheduling = &mut Scheduling { rng: &mut Rng::with_seed(0), ..*scheduling };
    let mut absent = txn.nominees.yielding_to(pod);
    absent.extend(txn.nominated_node(&pod.key).map(|_| pod.key.clone()));
    let txn = &mut txn.without(&absent);
    let profile = scheduling.profiles.of(txn, pod);
    let pod = &*profile.complete(txn, pod);
    let filters = &profile.filters;
    // Only a claim is refused outright and can be mended.
    let given = if filters.pre_filter(txn, pod).is_ok() { Vec::new() } else { provide_volumes(txn, pod, "") };
    let search = Search { needs: Needs::new(txn, pod), filters, pod, given };
    if filters.pre_filter(txn, &search.changed(&search.given)).is_err() {
        return Vec::new();
    }

    let (needed, hopeless) = search.survey(txn);
    let mut nearest: Vec<_> =
        txn.nodes.all.difference(&hopeless).iter().map(|node| (size(needed.get(node)), node)).collect();
    nearest.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| txn.nodes.name(a.1).cmp(txn.nodes.name(b.1))));
    let mut trials = FxHashMap::<u64, usize>::default();
    let worth_trying = nearest.into_iter().map(|(_, node)| node).filter(|node| {
        let tried = trials.entry(kind_of(needed.get(*node))).or_default();
        *tried += 1;
        *tried <= TRIALS_OF_A_KIND
    });
    let mut found = Vec::new();
    for node in worth_trying.take(TRIALS) {
        found.extend(search.try_on(txn, node, scheduling));
        if !has_time() {
            break;
        }
    }
    found.extend(search.try_another_node(txn, &needed));

    found.sort_by(|a, b| size(&a.changes).total_cmp(&size(&b.changes)));
    let mut remedies = Vec::<Remedy>::new();
    for remedy in found {
        // Whoever has made a smaller remedy's changes has no use for more.
        let is_beaten_by = |smaller: &Remedy| {
            smaller.changes.iter().all(|it| remedy.changes.iter().any(|own| own.aim() == it.aim()))
        };
        if remedies.len() < REMEDIES && !remedies.iter().any(is_beaten_by) {
            remedies.push(remedy);
        }
    }
    remedies
}

fn kind_of(changes: &[Change]) -> u64 {
    changes.iter().fold(0, |hash, change| FxBuildHasher.hash_one((hash, change.aim())))
}

struct Search<'a> {
    needs: Needs,
    filters: &'a Filters,
    pod: &'a Pod,
    /// What it takes for the pod to be tried on nodes at all.
    given: Vec<Change>,
}

impl Search<'_> {
    fn changed<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Pod {
        let mut pod = self.pod.clone();
        changes.into_iter().for_each(|change| change.apply(&mut pod));
        pod
    }

    /// What each node seems to need, going by each filter alone, and the nodes for which nothing would do.
    fn survey(&self, cache: &Cache) -> (Column<Vec<Change>>, NodeSet) {
        let (pod, mut needed, mut hopeless) =
            (self.changed(&self.given), Column::<Vec<_>>::default(), NodeSet::default());
        cache.nodes.all.iter().for_each(|node| needed.get_mut(node).clone_from(&self.given));
        for (filter, rejected) in self.filters.run_each_alone(cache, &pod) {
            for node in rejected.iter() {
                let changes = self.needs.of(cache, &pod, filter, node);
                if changes.is_empty() {
                    hopeless.insert(node);
                }
                needed.get_mut(node).extend(changes);
            }
        }
        (needed, hopeless)
    }

    fn fits(&self, cache: &Cache, pod: &Pod, node: NodeId) -> bool {
        self.filters.pre_filter(cache, pod).is_ok() && self.filters.fits(cache, pod, NodeSet::only(node))
    }

    /// Changes with which the pod passes every filter on the node, and without any one of which it does not.
    fn mend(&self, cache: &Cache, node: NodeId) -> Option<Vec<Change>> {
        let mut changes = self.given.clone();
        for _ in 0..ROUNDS {
            let pod = self.changed(&changes);
            let diagnosis = self.filters.run_filters(cache, &pod, NodeSet::only(node));
            let Some(rejected) = diagnosis.rejected.first() else {
                for index in (0..changes.len()).rev() {
                    let change = changes.remove(index);
                    if !self.fits(cache, &self.changed(&changes), node) {
                        changes.insert(index, change);
                    }
                }
                return Some(changes);
            };
            changes
                .extend(Some(self.needs.of(cache, &pod, rejected.filter, node)).filter(|it| !it.is_empty())?);
        }
        None
    }

    /// Mends the pod for the node, and then lets a whole cycle confirm that it would be placed.
    fn try_on(&self, txn: &mut Txn, node: NodeId, scheduling: &mut Scheduling) -> Option<Remedy> {
        let mut changes = self.mend(txn, node)?;
        let mut name = txn.nodes.name(node).clone();
        match scheduling.decide(txn, &self.changed(&changes)).outcome {
            // What is done to one node says nothing of the others.
            Outcome::Place(_) if changes.iter().any(Change::is_to_the_cluster) => {}
            Outcome::Place(place) => name = place.node,
            Outcome::Wait(wait) if wait.is_held => changes.push(Change::Cool),
            Outcome::Wait(_) => return None,
        }
        Some(Remedy { node: name, changes })
    }

    /// Adds a node like the one whose kind suits the pod best, with its DaemonSets' pods and no others.
    fn try_another_node(&self, txn: &mut Txn, needed: &Column<Vec<Change>>) -> Option<Remedy> {
        let misfit = |id: NodeId| {
            let lasting = needed.get(id).iter().map(|change| match change {
                Change::Tolerate { .. } | Change::Select(_) => change.size(),
                Change::Request { resource, from, .. }
                    if *from > txn.nodes.allocatable.of(resource).on(id) =>
                {
                    change.size()
                }
                _ => 0.0,
            });
            lasting.sum::<f64>()
        };
        let nodes = txn
            .nodes
            .all
            .iter()
            .filter(|_| !self.pod.is_pinned())
            .map(|id| (misfit(id), txn.nodes.name(id), id));
        let (.., model) = nodes.min_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1)))?;
        let (like, twin) = (txn.nodes.name(model).clone(), twin(txn.nodes.get(model)?));
        let daemons = txn.pods.on(model).iter().filter(|pod| pod.is_owned_by(OwnerKind::DaemonSet));
        let daemons: Vec<_> = daemons.map(|pod| Arc::new(pod.copy(0))).collect();

        let mut spared = self.mend(txn, model).unwrap_or_default();
        let txn = &mut txn.begin();
        let node = txn.add_node(twin)?;
        for pod in daemons {
            txn.assume(pod, node);
        }
        let mut changes = self.mend(txn, node)?;
        spared.retain(|it| changes.iter().all(|own| own.aim() != it.aim()));
        changes.push(Change::AddNode(spared));
        Some(Remedy { node: like, changes })
    }
}

/// The node as it would be new. No real one has such a name.
fn twin(node: &Node) -> Node {
    let name = Name::from(format!("{}/twin", node.name));
    Node {
        labels: node.labels.iter().cloned().chain([(HOSTNAME.into(), name.clone())]).collect(),
        taints: node.taints.iter().filter(|taint| !taint.is_passing()).cloned().collect(),
        unschedulable: false,
        name,
        ..node.clone()
    }
}
