//! The unschedulable pods, by what has rejected them and then by shape, so that an event is judged once for all
//! replicas.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use crate::cache::trim;
use crate::model::{Key, NodeSelector, Pod, PodExtras};

/// A pod's place in line. Each part decides only between pods that are equal in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    /// Whether its gang is partly bound, and so holds room that is of no use until this pod has its own.
    pub(super) is_urgent: Reverse<bool>,
    pub(super) priority: Reverse<i32>,
    /// For a gang, when its group was made. For other pods it never falls as turns rise.
    pub(super) since: Time,
    pub(super) turn: u64,
}

/// Why a pod is unschedulable.
#[derive(Debug, PartialEq)]
pub(crate) struct Cause {
    pub(crate) rejected_by: Vec<&'static str>,
    /// Those that it had then.
    pub(crate) extras: PodExtras,
}

/// Stands for every pod that the filters cannot tell from this one.
#[derive(Debug)]
struct Shape(Arc<Pod>, PodExtras);

impl Shape {
    /// Claims are reserved for a pod by its name.
    fn name(&self) -> Option<&Key> {
        (self.0.has_resource_claims || !self.0.volumes.is_empty()).then_some(&self.0.key)
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.1 == other.1 && self.0.is_like(&other.0)
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Pod { key, labels, requests, node_selector, owner, .. } = &*self.0;
        let (owner, hosts) = (
            owner.as_ref().map(|owner| &owner.name),
            self.0.node_affinity.as_ref().map(NodeSelector::named_nodes),
        );
        (self.name(), &key.namespace, labels, requests.cpu, requests.memory, node_selector, owner, hosts)
            .hash(state);
    }
}

type Shapes = FxHashMap<Shape, BTreeMap<Order, Arc<Pod>>>;

#[derive(Debug, Default)]
pub(super) struct UnschedulablePods(BTreeMap<Vec<&'static str>, Shapes>);

impl UnschedulablePods {
    pub(super) fn insert(&mut self, Cause { rejected_by, extras }: &Cause, pod: &Arc<Pod>, order: Order) {
        let shapes = self.0.entry(rejected_by.clone()).or_default();
        shapes.entry(Shape(pod.clone(), extras.clone())).or_default().insert(order, pod.clone());
    }

    pub(super) fn remove(&mut self, Cause { rejected_by, extras }: &Cause, pod: &Arc<Pod>, order: Order) {
        let (Some(shapes), shape) = (self.0.get_mut(rejected_by), Shape(pod.clone(), extras.clone())) else {
            return;
        };
        if shapes.get_mut(&shape).is_some_and(|pods| pods.remove(&order).is_some() && pods.is_empty()) {
            shapes.remove(&shape);
            trim(shapes);
        }
        if shapes.is_empty() {
            self.0.remove(rejected_by);
        }
    }

    /// How many pods there are of each shape, with the plugins that have rejected them and their extras.
    pub(super) fn counts(&self) -> impl Iterator<Item = (&[&'static str], &PodExtras, usize)> {
        self.0.iter().flat_map(|(rejected_by, shapes)| {
            shapes.iter().map(|(Shape(_, extras), pods)| (&rejected_by[..], extras, pods.len()))
        })
    }

    /// The pods whose rejections pass `concerns` and that then pass `test`, in the order of the queue.
    pub(super) fn select(
        &self,
        concerns: impl Fn(&[&str]) -> bool,
        mut test: impl FnMut(&Pod, &[&str]) -> bool,
    ) -> Vec<Key> {
        let mut selected = Vec::new();
        for (rejected_by, shapes) in self.0.iter().filter(|(rejected_by, _)| concerns(rejected_by)) {
            // The pod that gave a shape its key may be gone, and its extras with it.
            let passes = |pods: &&BTreeMap<_, Arc<Pod>>| {
                pods.values().next().is_some_and(|pod| test(pod, rejected_by))
            };
            selected.extend(shapes.values().filter(passes).flatten());
        }
        selected.sort_unstable_by_key(|(order, _)| *order);
        selected.into_iter().map(|(_, pod)| pod.key.clone()).collect()
    }
}
