//! Ties the cluster, its load and the queue together.

use std::sync::Arc;

use fastrand::Rng;
use plimsoll_load::{NodeLoad, Policy, Time};

use crate::cluster::{Change, Cluster, StorageUpdate};
use crate::decision::{Decision, Outcome, Place, Rejection, Stage, Wait, refused, tally, unavailable};
use crate::filters::{self, Refusal};
use crate::load::{LoadSummary, Loads, gate};
use crate::model::{Key, Labels, Life, Name, Node, OwnerKind, Placement, Pod, Selector};
use crate::queue::{Queue, QueueSummary, Turn};
use crate::rank::rank;
use crate::volumes::{self, Matcher};

/// How many figures over their limits a decision shows.
const EXCESSES: usize = 10;

/// An object's new state, which is `None` once it is gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    /// A Node.
    Node(Name, Option<Node>),
    /// A pod that has a node, whoever gave it one.
    Placed(Placement),
    /// A pod that is ours to place.
    Pending(Arc<Pod>),
    /// A pod that is neither: it is gone, finished, gated, or another scheduler's.
    PodGone(Key),
    /// A Namespace's labels.
    Namespace(Name, Option<Labels>),
    /// A Service's selector.
    Service(Key, Option<Selector>),
    /// A controller's selector.
    Controller(OwnerKind, Key, Option<Selector>),
    /// Anything to do with volumes.
    Storage(StorageUpdate),
    /// Whether the API server has CSIStorageCapacity. Without it, capacity is not checked.
    HasCapacityApi(bool),
    /// A node's load as the aggregator streams it.
    StreamedLoad(Name, Option<NodeLoad>),
    /// A node's load as its annotations state it.
    AnnotatedLoad(Name, Option<NodeLoad>),
}

/// A scheduler without its I/O: tell it what happens, and ask it what to do next.
#[derive(Debug)]
pub struct Engine {
    policy: Policy,
    cluster: Cluster,
    loads: Loads,
    queue: Queue,
    rng: Rng,
}

impl Engine {
    /// An engine that knows an empty cluster. The seed only breaks ties.
    pub fn new(policy: Policy, seed: u64) -> Self {
        let (cluster, loads, queue) = Default::default();
        Self { policy, cluster, loads, queue, rng: Rng::with_seed(seed) }
    }

    /// Takes in a change, and wakes the waiting pods that it could help.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Node(name, node) => {
                let change = self.cluster.set_node(&name, node);
                self.notice(change);
            }
            Update::Placed(placement) => self.settle(&placement.pod.key.clone(), Some(placement)),
            Update::PodGone(key) => self.settle(&key, None),
            Update::Pending(pod) => {
                self.unplace(&pod.key);
                self.queue.offer(pod);
            }
            Update::Namespace(name, labels) => {
                let change = self.cluster.set_namespace(name, labels);
                self.notice(change);
            }
            Update::Service(key, selector) => self.cluster.owners.set_service(key, selector),
            Update::Controller(kind, key, selector) => {
                self.cluster.owners.set_controller(kind, key, selector)
            }
            Update::Storage(update) => {
                let change = self.cluster.storage.apply(update);
                self.notice(change.map(Change::Storage));
            }
            Update::HasCapacityApi(has) => self.cluster.storage.ignores_capacity = !has,
            Update::StreamedLoad(node, load) => {
                self.loads.touch(self.cluster.nodes.id(&node));
                self.loads.set_streamed(node, load);
            }
            Update::AnnotatedLoad(node, load) => {
                self.loads.touch(self.cluster.nodes.id(&node));
                self.loads.set_annotated(node, load);
            }
        }
    }

    /// Lets load data age, and wakes the pods that a node has cooled down for. Call it about every second.
    pub fn advance(&mut self, now: Time) {
        self.queue.advance(now);
        let cooled = self.loads.advance(&self.cluster, &self.policy, now);
        if !cooled.is_empty() {
            let cluster = &self.cluster;
            self.queue.wake_if("NodeLoadChange", |pod, rejected_by| {
                rejected_by.contains(&gate::FILTER)
                    && cooled.iter().any(|node| filters::suits_named(cluster, pod, cluster.nodes.name(node)))
            });
        }
    }

    /// When [`schedule_next`](Self::schedule_next) next has work, if nothing happens before.
    pub fn due_at(&self) -> Option<Time> {
        self.queue.due_at()
    }

    /// Decides for the next pod that is ready. One that is placed counts on its node from this moment,
    /// until it is reported as placed or gone, or [`bind_failed`](Self::bind_failed) is called.
    ///
    /// `lap` is called as each stage ends, for a caller that has a clock.
    pub fn schedule_next(&mut self, now: Time, mut lap: impl FnMut(Stage)) -> Option<(Turn, Decision)> {
        let turn = self.queue.pop(now)?;
        let (key, decision) = (&turn.pod.key, self.decide_in_stages(&turn.pod, now, &mut lap));
        match &decision.outcome {
            Outcome::Place(Place { node, claims, .. }) => {
                if !claims.is_empty() {
                    self.cluster.storage.reserved.insert(key.clone(), (node.clone(), claims.clone()));
                }
                let pod = Pod { life: Life { bound_at: Some(now), ..turn.pod.life }, ..(*turn.pod).clone() };
                let change =
                    self.cluster.set_pod(key, Some(Placement { pod: Arc::new(pod), node: node.clone() }));
                self.notice(change);
            }
            Outcome::Wait(wait) => {
                let mut rejected_by: Vec<_> = decision.rejections.iter().map(|it| it.filter).collect();
                rejected_by.dedup();
                self.queue.park(key, rejected_by, wait.until, now);
            }
        }
        Some((turn, decision))
    }

    /// Takes back a placement that is known not to have happened. The pod is tried again after a backoff.
    pub fn bind_failed(&mut self, pod: Arc<Pod>, now: Time) {
        let key = pod.key.clone();
        self.apply(Update::Pending(pod));
        self.queue.back_off(&key, now);
    }

    /// Whether this very pod counts on `node`.
    pub fn is_bound(&self, pod: &Pod, node: &str) -> bool {
        self.cluster.placement(&pod.key).is_some_and(|it| it.pod.uid == pod.uid && it.node == node)
    }

    /// Whether the claims of a pod's placement are all bound. An error says why one never will be.
    pub fn claims_are_bound(&self, pod: &Key) -> Result<bool, String> {
        volumes::are_bound(&self.cluster, pod)
    }

    /// Where the pod would go now. Nothing is charged or queued.
    pub fn decide(&mut self, pod: &Pod, now: Time) -> Decision {
        self.decide_in_stages(pod, now, &mut |_| {})
    }

    fn decide_in_stages(&mut self, pod: &Pod, now: Time, lap: &mut dyn FnMut(Stage)) -> Decision {
        self.loads.refresh(&self.cluster, &self.policy, now);
        let Self { policy, cluster, loads, rng, .. } = self;
        let nodes = cluster.nodes.all.len();
        let decision = |outcome, rejections| Decision {
            outcome,
            nodes,
            feasible: 0,
            rejections,
            candidates: Vec::new(),
            load_data: loads.data,
            estimate: loads.estimate(policy, pod),
            excesses: Vec::new(),
        };
        let precheck = filters::precheck(cluster, pod);
        lap(Stage::PreFilter);
        if let Err(Refusal { filter, message }) = precheck {
            let wait = Wait { message: refused(nodes, &message), until: None };
            return decision(Outcome::Wait(wait), vec![Rejection { filter, reason: message, nodes }]);
        }

        let mut sieve = filters::sift(cluster, pod, cluster.nodes.all.clone());
        let mut over = sieve.remaining().clone();
        over &= &loads.over;
        let passage = gate::apply(cluster, loads, policy, pod, &mut sieve, now);
        lap(Stage::Filter);
        let candidates = rank(cluster, loads, policy, pod, sieve.remaining(), rng);
        lap(Stage::Score);
        let chosen = candidates.first().and_then(|best| cluster.nodes.id(&best.node));
        let rejections = tally(&sieve.rejected);
        let outcome = match chosen {
            Some(node) => Outcome::Place(Place {
                node: cluster.nodes.name(node).clone(),
                claims: Matcher::new(cluster, pod, &[node].into_iter().collect())
                    .bindings(node)
                    .unwrap_or_default(),
                relaxed: passage.relaxed.filter(|_| over.contains(node)),
            }),
            None => Outcome::Wait(Wait {
                message: unavailable(nodes, rejections.iter().map(|it| (it.reason.as_str(), it.nodes))),
                until: passage.held_until,
            }),
        };
        let shown = chosen.into_iter().chain(over.iter().filter(|node| Some(*node) != chosen));
        let excesses = shown.filter_map(|node| {
            let (excess, sampled_at) = loads.standings.get(node).excess?;
            Some((cluster.nodes.name(node).clone(), excess, sampled_at))
        });
        let excesses = excesses.take(EXCESSES).collect();
        Decision { feasible: sieve.remaining().len(), candidates, excesses, ..decision(outcome, rejections) }
    }

    /// How many pods wait.
    pub fn queue_summary(&self) -> QueueSummary {
        self.queue.summary()
    }

    /// The state of the load data, as of the last [`advance`](Self::advance).
    pub fn load_summary(&self) -> LoadSummary {
        self.loads.summary(&self.cluster)
    }

    /// Ends a pod's wait: it has a node, or is no longer ours to place.
    fn settle(&mut self, key: &Key, placement: Option<Placement>) {
        self.queue.remove(key);
        self.release_claims(key);
        let change = self.cluster.set_pod(key, placement);
        self.notice(change);
    }

    fn unplace(&mut self, key: &Key) {
        self.release_claims(key);
        let change = self.cluster.set_pod(key, None);
        self.notice(change);
    }

    fn release_claims(&mut self, pod: &Key) {
        for change in self.cluster.storage.release(pod) {
            self.notice(Some(Change::Storage(change)));
        }
    }

    fn notice(&mut self, change: Option<Change>) {
        let Some(change) = change else { return };
        for node in change.nodes() {
            self.loads.touch(self.cluster.nodes.id(node));
        }
        self.queue.wake_if(change.event(), |pod, rejected_by| {
            filters::wakes(&self.cluster, pod, rejected_by, &change)
        });
    }
}
