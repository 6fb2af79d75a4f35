//! The order in which members are tried, and what is tried next when one finds no node.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Roster;
use crate::cache::{Cache, NodeId, NodeSet};
use crate::framework::Profiles;
use crate::model::{Life, Name, Pod};

/// With more shapes than this, none is asked how many nodes it fits on.
const SURVEYED: usize = 64;

pub(super) struct Member {
    /// With the priority and the patience of the gang as a whole.
    pub(super) pod: Arc<Pod>,
    pub(super) role: Name,
    /// Members of one shape ask the same of a node.
    pub(super) shape: usize,
    pub(super) nominated: Option<NodeId>,
    /// The UIDs of the victims that were chosen for it.
    pub(super) recorded: Vec<Name>,
}

/// In the roster's order.
pub(super) fn members(cache: &Cache, roster: &Roster) -> Vec<Member> {
    // A load limit then gives way for all at the same moment.
    let waiting_since = roster.pending.iter().map(|pod| pod.life.waiting_since).max().unwrap_or_default();
    let never_preempts = roster.pending.iter().any(|pod| pod.never_preempts);
    let mut shapes = Vec::<&Pod>::new();
    let mut members = Vec::new();
    for pod in &roster.pending {
        let shape = shapes.iter().position(|other| is_shaped_like(pod, other)).unwrap_or(shapes.len());
        shapes.extend((shape == shapes.len()).then_some(&**pod));
        let life = Life { waiting_since, ..pod.life };
        members.push(Member {
            role: cache.membership(&pod.key).map(|member| member.role.clone()).unwrap_or_default(),
            nominated: cache.nominated_node(&pod.key),
            recorded: cache.nominees.victims(&pod.key).to_vec(),
            pod: Pod { priority: roster.priority, never_preempts, life, ..(**pod).clone() }.into(),
            shape,
        });
    }
    members
}

/// Operators give each member labels and claims of its own, so those are left out.
fn is_shaped_like(a: &Pod, b: &Pod) -> bool {
    (&a.requests, &a.node_selector, &a.node_affinity, &a.tolerations)
        == (&b.requests, &b.node_selector, &b.node_affinity, &b.tolerations)
        && (&a.affinity, &a.anti_affinity, &a.ports) == (&b.affinity, &b.anti_affinity, &b.ports)
        && (a.has_resource_claims, a.volumes.len()) == (b.has_resource_claims, b.volumes.len())
}

/// One way to go about placing the members.
#[derive(Clone)]
pub(super) struct Lineup {
    /// The shapes, in order.
    shapes: Vec<usize>,
    /// Whether each member takes the node that it leaves the least room on, and not the best.
    pub(super) is_tight: bool,
    /// The nodes of the domains in which the gang has failed to gather.
    pub(super) avoided: NodeSet,
    tried: Vec<Vec<usize>>,
}

impl Lineup {
    /// The shapes that fit on the fewest nodes go first, and of those the largest.
    pub(super) fn first(cache: &Cache, profiles: &Profiles, members: &[Member]) -> Self {
        let mut examples = Vec::<&Pod>::new();
        for member in members {
            examples.extend((member.shape == examples.len()).then_some(&*member.pod));
        }
        let mut shapes: Vec<_> = (0..examples.len()).collect();
        shapes.sort_by_cached_key(|shape| {
            let pod = examples[*shape];
            let fitting = || {
                profiles
                    .of(cache, pod)
                    .filters
                    .run_filters(cache, pod, cache.nodes.all.clone())
                    .remaining()
                    .len()
            };
            let nodes = (examples.len() <= SURVEYED).then(fitting);
            // One that fits nowhere may be waiting for another member to be near.
            (
                nodes == Some(0) && !pod.affinity.required.is_empty(),
                nodes,
                Reverse((pod.may_need_devices(), pod.requests.cpu, pod.requests.memory)),
            )
        });
        Self { tried: vec![shapes.clone()], shapes, is_tight: false, avoided: NodeSet::default() }
    }

    /// The indices of the members. Within a shape, those for which room is being made go first.
    pub(super) fn order(&self, members: &[Member]) -> Vec<usize> {
        let mut places = vec![0; self.shapes.len()];
        self.shapes.iter().enumerate().for_each(|(place, shape)| places[*shape] = place);
        let mut order: Vec<_> = (0..members.len()).collect();
        order.sort_by_key(|index| (places[members[*index].shape], members[*index].nominated.is_none()));
        order
    }

    /// What to try after `stuck` has found no node. `anchor` is where the first member went.
    pub(super) fn next(mut self, cache: &Cache, stuck: &Member, anchor: Option<NodeId>) -> Option<Self> {
        let topology =
            stuck.pod.affinity.required.first().map(|term| cache.nodes.topology(&term.topology_key));
        if let Some((topology, domain)) =
            topology.and_then(|topology| Some((topology, topology.domain(anchor?)?)))
        {
            self.avoided |= &topology.filter(&cache.nodes.all, |other| other == domain);
            return Some(self);
        }
        self.avoided = NodeSet::default();
        let place = self.shapes.iter().position(|shape| *shape == stuck.shape)?;
        if place == 0 {
            self.shapes.rotate_left(1)
        } else {
            self.shapes[..=place].rotate_right(1)
        }
        if !self.tried.contains(&self.shapes) {
            self.tried.push(self.shapes.clone());
            return Some(self);
        }
        self.tried.truncate(1);
        (self.shapes.len() > 1 && !self.is_tight).then(|| Self {
            shapes: self.tried[0].clone(),
            is_tight: true,
            ..self
        })
    }
}
