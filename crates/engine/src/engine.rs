//! Ties the cluster, its load and the queue together.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::{Policy, Time};

use crate::cluster::{Change, Cluster};
use crate::decide::Attempt;
use crate::decision::{Candidate, Decision, Outcome, Place, Stage};
use crate::load::{LoadData, LoadSummary, Loads};
use crate::model::{Key, Life, Name, Placement, Pod, PodExtras};
use crate::preemption::{BUDGET, DeadEnds, Eviction, PREEMPTION, Preemption, Refusal, Victim};
use crate::queue::{Queue, QueueSummary, Turn};
use crate::rank::Ranking;
use crate::rebalance::Rebalancer;
use crate::rivals::Rivals;
use crate::thaw::Thaw;
use crate::{Update, filters, volumes};

/// How soon a pod that yields is tried again.
const PAUSE: Duration = Duration::from_millis(100);

/// A scheduler without its I/O: tell it what happens, and ask it what to do next.
#[derive(Debug)]
pub struct Engine {
    pub(crate) policy: Policy,
    pub(crate) cluster: Cluster,
    pub(crate) loads: Loads,
    pub(crate) preemption: Preemption,
    pub(crate) rebalancer: Rebalancer,
    queue: Queue,
    dead_ends: DeadEnds,
    thaw: Thaw,
    rivals: Rivals,
    /// While the first pod in the queue yields to another scheduler, so do those behind it.
    paused_until: Time,
    rng: Rng,
}

impl Engine {
    /// An engine that knows an empty cluster. The seed only breaks ties.
    pub fn new(policy: Policy, seed: u64) -> Self {
        Self {
            policy,
            cluster: Cluster::default(),
            loads: Loads::default(),
            preemption: Preemption::default(),
            rebalancer: Rebalancer::default(),
            queue: Queue::default(),
            dead_ends: DeadEnds::default(),
            thaw: Thaw::default(),
            rivals: Rivals::default(),
            paused_until: Time::default(),
            rng: Rng::with_seed(seed),
        }
    }

    /// Puts another policy in force, and tries every waiting pod again under it.
    pub fn set_policy(&mut self, policy: Policy, now: Time) {
        self.policy = policy;
        self.loads.touch_all(&self.cluster);
        self.advance(now);
        self.queue.wake_if("PolicyChange", |_| true, |_, _| true);
    }

    /// Takes in a change, and wakes the waiting pods that it could help.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Node(name, node) => {
                if let Some(gone) = self.cluster.nodes.id(&name).filter(|_| node.is_none()) {
                    self.loads.forget_departures(gone);
                }
                let change = self.cluster.set_node(&name, node);
                self.notice(change);
            }
            Update::Placed(placement) => self.settle(&placement.pod.key.clone(), Some(placement)),
            Update::PodGone(key) => self.settle(&key, None),
            Update::Rival(pod) => {
                self.settle(&pod.key, None);
                if !pod.is_pinned() {
                    self.rivals.insert(pod);
                }
            }
            Update::Pending(pod) => {
                self.rivals.remove(&pod.key);
                match self.cluster.placement(&pod.key).filter(|it| it.pod.uid == pod.uid) {
                    Some(Placement { node, .. }) if self.cluster.nominees.contains(&pod.key) => {
                        let record = self.cluster.nominees.victims(&pod.key).to_vec();
                        self.nominate(Placement { pod: pod.clone(), node }, record);
                    }
                    _ => self.place(&pod.key, None),
                }
                self.release_claims(&pod.key);
                self.queue.offer(pod);
            }
            Update::Nominated(placement, record) => {
                self.rivals.remove(&placement.pod.key);
                self.nominate(placement, record);
            }
            Update::Unnominated(key) => self.unnominate(&key),
            Update::PodExtras(key, extras) => {
                if self.cluster.set_extras(key.clone(), extras) {
                    self.queue.hurry(&key, "UnscheduledPodUpdate");
                }
            }
            Update::Budget(key, budget) => {
                if self.preemption.ledger.set_budget(&key, budget) {
                    self.queue.wake_if(
                        "PodDisruptionBudgetChange",
                        |waits_on| waits_on.contains(&BUDGET),
                        |_, _| true,
                    );
                }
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
                self.loads.touch_figures(self.cluster.nodes.id(&node));
                self.loads.set_streamed(node, load);
            }
            Update::AnnotatedLoad(node, load) => {
                self.loads.touch_figures(self.cluster.nodes.id(&node));
                self.loads.set_annotated(node, load);
            }
            Update::Power(node, watts) => self.loads.set_power(node, watts),
            Update::Profile(workload, profile) => self.loads.set_profile(workload, profile.as_deref()),
        }
    }

    /// Lets load data age, and wakes the pods that a node has cooled down for. Call it about every second.
    pub fn advance(&mut self, now: Time) {
        self.queue.advance(now);
        self.rivals.advance(now);
        self.rebalancer.forget(now - self.policy.rebalancing.period);
        // The clock may have been set back.
        self.paused_until = self.paused_until.min(now + PAUSE);
        if self.preemption.ledger.expire(now) {
            self.wake_preemptors();
        }
        let cooled = self.loads.advance(&self.cluster, &self.policy, now);
        if !cooled.is_empty() {
            self.thaw.begin(&cooled, &mut self.cluster, &self.queue);
        }
        self.thaw.step(&self.loads.over, &mut self.cluster, &mut self.queue);
    }

    /// When [`schedule_next`](Self::schedule_next) next has work, if nothing happens before.
    pub fn due_at(&self) -> Option<Time> {
        self.queue.due_at().map(|at| at.max(self.paused_until))
    }

    /// Decides for the next pod that is ready. One that is placed counts on its node from this moment,
    /// until it is reported as placed or gone, or [`bind_failed`](Self::bind_failed) is called.
    ///
    /// There is no answer while that pod [yields](Policy::yield_for) to another scheduler.
    /// `lap` is called as each stage ends, for a caller that has a clock.
    pub fn schedule_next(&mut self, now: Time, lap: impl FnMut(Stage)) -> Option<(Turn, Decision)> {
        self.schedule_next_if(now, |_| true, lap)
    }

    /// The same, but the pods that fail `test` are passed over, and keep their places in the queue.
    pub fn schedule_next_if(
        &mut self,
        now: Time,
        test: impl Fn(&Pod) -> bool,
        mut lap: impl FnMut(Stage),
    ) -> Option<(Turn, Decision)> {
        let turn = self.queue.pop_if(now, test)?;
        self.dead_ends.forget(&turn.pod.key);
        let (key, decision) = (&turn.pod.key, self.decide_in_stages(&turn.pod, now, &mut lap));
        if self.should_yield(&turn, &decision, now) {
            self.queue.put_back(key);
            self.paused_until = now + PAUSE;
            return None;
        }
        self.paused_until = Time::default();
        match &decision.outcome {
            Outcome::Place(Place { node, claims, .. }) => {
                if !claims.is_empty() {
                    self.cluster.storage.reserved.insert(key.clone(), (node.clone(), claims.clone()));
                }
                let pod = Pod { life: Life { bound_at: Some(now), ..turn.pod.life }, ..(*turn.pod).clone() };
                self.place(key, Some(Placement { pod: Arc::new(pod), node: node.clone() }));
            }
            Outcome::Wait(wait) => {
                match &wait.nomination {
                    Some(nomination) => {
                        self.preemption.commit(key, &nomination.victims);
                        self.nominate(
                            Placement { pod: turn.pod.clone(), node: nomination.node.clone() },
                            nomination.record.clone(),
                        );
                    }
                    None => self.unnominate(key),
                }
                if let Some(verdict) = &wait.dead_end {
                    self.dead_ends.remember(turn.pod.clone(), (**verdict).clone(), now);
                }
                self.queue.park(key, wait.waits_on.clone(), wait.until, now);
            }
        }
        if !self.thaw.is_over() {
            self.loads.refresh(&self.cluster, &self.policy, now);
            self.thaw.step(&self.loads.over, &mut self.cluster, &mut self.queue);
        }
        Some((turn, decision))
    }

    fn should_yield(
        &mut self,
        Turn { pod, first_tried_at, .. }: &Turn,
        decision: &Decision,
        now: Time,
    ) -> bool {
        let Outcome::Place(Place { node, .. }) = &decision.outcome else { return false };
        // A pod's creation is known only to the second, and only by the API server's clock.
        let since = (pod.life.waiting_since + Duration::from_secs(1)).min(*first_tried_at);
        now < since + self.policy.yield_for
            && !self.cluster.nominees.contains(&pod.key)
            && self.rivals.is_active(now)
            && self
                .cluster
                .nodes
                .id(node)
                .is_some_and(|node| self.rivals.contest(&self.cluster, pod, node, decision.feasible))
    }

    /// Whether the pods on a node request more than it has, of something that `pod` requests.
    pub fn is_overcommitted(&self, Placement { pod, node }: &Placement) -> bool {
        let Cluster { nodes, pods, nominees, .. } = &self.cluster;
        let Some(node) = nodes.id(node).filter(|node| nodes.all.contains(*node)) else { return false };
        let bound = pods.on(node).iter().filter(|it| !nominees.contains(&it.key));
        !nodes.has_room(node, pod, bound.map(|it| &**it))
    }

    /// Takes back a placement that is known not to have happened. The pod is tried again after a backoff.
    pub fn bind_failed(&mut self, pod: Arc<Pod>, now: Time) {
        let key = pod.key.clone();
        self.apply(Update::Pending(pod));
        self.queue.back_off(&key, now);
    }

    /// Says how the eviction of one of a pod's victims has ended. If it failed, plans are made anew.
    pub fn eviction_ended(&mut self, preemptor: &Key, victim: &Victim, eviction: Eviction, now: Time) {
        self.preemption.settle(preemptor, victim, eviction, now);
        if matches!(eviction, Eviction::Refused { .. } | Eviction::Cancelled) {
            self.wake_preemptors();
        }
    }

    /// Says that something other than a budget has refused an eviction. Plans are made without that victim
    /// for a while, and a pod that has no other plan quotes the refusal.
    pub fn eviction_refused(&mut self, victim: &Victim, refusal: &Refusal, now: Time) {
        self.preemption.ledger.refuse(victim, refusal, now);
        self.wake_preemptors();
    }

    /// Whether this very pod counts on `node`.
    pub fn is_bound(&self, pod: &Pod, node: &str) -> bool {
        let placement =
            self.cluster.placement(&pod.key).filter(|_| !self.cluster.nominees.contains(&pod.key));
        placement.is_some_and(|it| it.pod.uid == pod.uid && it.node == node)
    }

    /// Whether the claims of a pod's placement are all bound. An error says why one never will be.
    pub fn claims_are_bound(&self, pod: &Key) -> Result<bool, String> {
        volumes::are_bound(&self.cluster, pod)
    }

    /// Where the pod would go now. Nothing is charged or queued.
    pub fn decide(&mut self, pod: &Pod, now: Time) -> Decision {
        self.decide_in_stages(pod, now, &mut |_| {})
    }

    /// The same for a pod that need not exist, and so brings its own extras.
    pub fn decide_with(&mut self, pod: &Pod, extras: PodExtras, now: Time) -> Decision {
        let stored = Some(self.cluster.extras(pod).clone()).filter(|it| *it != PodExtras::default());
        self.cluster.set_extras(pod.key.clone(), Some(extras));
        let decision = self.decide(pod, now);
        self.cluster.set_extras(pod.key.clone(), stored);
        decision
    }

    /// Every node that passes kube-scheduler's filters for the pod, the best first. No load limit applies.
    pub fn rank_all(&mut self, pod: &Pod, now: Time) -> Vec<Candidate> {
        let Self { policy, cluster, loads, rng, .. } = self;
        loads.refresh(cluster, policy, now);
        let sieve = filters::sift(cluster, pod, cluster.nodes.all.clone());
        let shown = if filters::precheck(cluster, pod).is_ok() { usize::MAX } else { 0 };
        Ranking { cluster, loads, policy, pod }.best(sieve.remaining(), shown, rng)
    }

    fn decide_in_stages(&mut self, pod: &Pod, now: Time, lap: &mut dyn FnMut(Stage)) -> Decision {
        let Self { policy, cluster, loads, preemption, rebalancer, queue, dead_ends, rng, .. } = self;
        let precedent = dead_ends.recall(pod, now, |other| queue.parked(&other.key).is_some());
        let shunned = &rebalancer.shunned_by(pod, cluster);
        let nominated = cluster.nominated_node(&pod.key);
        // A nominee's own estimate must not count against its node.
        loads.touch(nominated);
        let decision = cluster.without(&cluster.nominees.yielding_to(pod), |cluster| {
            loads.refresh(cluster, policy, now);
            Attempt { pod, nominated, shunned, policy, loads, preemption, precedent, now }
                .decide(cluster, rng, lap)
        });
        loads.touch(nominated);
        decision
    }

    /// How many pods wait.
    pub fn queue_summary(&self) -> QueueSummary {
        self.queue.summary()
    }

    /// The state of the load data, as of the last [`advance`](Self::advance).
    pub fn load_summary(&self) -> LoadSummary {
        self.loads.summary(&self.cluster, &self.policy)
    }

    /// The best load data that any node has.
    pub fn load_data(&self) -> LoadData {
        self.loads.data
    }

    /// Ends a pod's wait: it has a node, or is no longer ours to place.
    fn settle(&mut self, key: &Key, placement: Option<Placement>) {
        self.queue.remove(key);
        self.rivals.remove(key);
        self.release_claims(key);
        self.preemption.forget(key);
        self.place(key, placement);
    }

    fn place(&mut self, key: &Key, placement: Option<Placement>) {
        self.unnominate(key);
        let change = self.cluster.set_pod(key, placement);
        self.notice(change);
    }

    fn nominate(&mut self, placement: Placement, record: Vec<Name>) {
        self.cluster.nominees.insert(&placement.pod, record);
        let change = self.cluster.set_pod(&placement.pod.key.clone(), Some(placement));
        self.notice(change);
    }

    fn unnominate(&mut self, key: &Key) {
        if self.cluster.nominees.remove(key) {
            let change = self.cluster.set_pod(key, None);
            self.notice(change);
        }
    }

    fn wake_preemptors(&mut self) {
        self.queue.wake_if("EvictionEnded", |waits_on| waits_on.contains(&PREEMPTION), |_, _| true);
    }

    fn release_claims(&mut self, pod: &Key) {
        for change in self.cluster.storage.release(pod) {
            self.notice(Some(Change::Storage(change)));
        }
    }

    fn notice(&mut self, change: Option<Change>) {
        let Some(change) = change else { return };
        if let Some(Placement { pod, node }) = change.departure()
            && let Some(node) =
                self.cluster.nodes.id(node).filter(|node| self.cluster.nodes.all.contains(*node))
        {
            self.loads.depart(pod, node);
        }
        for node in change.nodes() {
            let node = self.cluster.nodes.id(node);
            self.loads.touch(node);
            // Whatever happens on a nominee's node may complete its plan, or spoil it.
            for pod in node.iter().flat_map(|node| self.cluster.pods.on(*node)) {
                if self.cluster.nominees.contains(&pod.key) {
                    self.queue.hurry(&pod.key, change.event());
                }
            }
        }
        self.queue.wake_if(
            change.event(),
            |rejected_by| filters::concerns(rejected_by, &change),
            |pod, rejected_by| filters::wakes(&self.cluster, pod, rejected_by, &change),
        );
    }
}
