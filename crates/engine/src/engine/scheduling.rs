//! Runs scheduling cycles, and carries their decisions into the cache and the queue.

use std::sync::Arc;

use plimsoll_load::Time;

use super::Engine;
use super::state::PAUSE;
use crate::Update;
use crate::framework::{Advice, Candidate, Decision, Outcome, Ranking, SchedulingCycle, Stage, Wait};
use crate::model::{Key, Life, Name, Placement, Pod, PodExtras};
use crate::queue::{Cause, QueuedPod};

impl Engine {
    /// When [`schedule_next`](Self::schedule_next) next has work, if nothing happens before.
    pub fn due_at(&self) -> Option<Time> {
        let has_work = !self.decided.is_empty() || !self.changed_gangs.is_empty();
        if has_work { Some(Time::default()) } else { self.queue.due_at().map(|at| at.max(self.paused_until)) }
    }

    /// Decides for the next pod that is ready. One that is placed counts on its node from this moment,
    /// until it is reported as placed or gone, or [`bind_failed`](Self::bind_failed) is called.
    ///
    /// The members of a gang are decided for together, and then given out one after another.
    /// There is no answer while that pod [yields](plimsoll_load::Policy::yield_for) to another scheduler.
    /// `lap` is called as each stage ends, for a caller that has a clock.
    pub fn schedule_next(&mut self, now: Time, lap: impl FnMut(Stage)) -> Option<(QueuedPod, Decision)> {
        self.schedule_next_if(now, |_| true, lap)
    }

    /// The same, but the pods that fail `test` are passed over, and keep their places in the queue.
    pub fn schedule_next_if(
        &mut self,
        now: Time,
        test: impl Fn(&Pod) -> bool,
        mut lap: impl FnMut(Stage),
    ) -> Option<(QueuedPod, Decision)> {
        if let Some(decided) = self.decided.pop_front() {
            return Some(decided);
        }
        self.refresh_gangs();
        let queued = self.queue.pop_if(now, test)?;
        if let Some(decided) = self.schedule_gang(&queued, now) {
            self.decided = decided.into();
            return self.decided.pop_front();
        }
        let decision = self.schedule(&queued, None, now, &mut lap)?;
        Some((queued, decision))
    }

    pub(super) fn schedule(
        &mut self,
        queued: &QueuedPod,
        advice: Option<&Advice>,
        now: Time,
        lap: &mut dyn FnMut(Stage),
    ) -> Option<Decision> {
        let Some(decision) = self.try_to_commit(queued, advice, now, lap) else {
            self.yield_turn(queued, now);
            return None;
        };
        self.paused_until = Time::default();
        match &decision.outcome {
            _ if decision.inquiry.is_some() => {}
            Outcome::Place(place) => self.assume(&queued.pod, &place.node, now),
            Outcome::Wait(wait) => {
                self.follow_nomination(&queued.pod, wait);
                self.park(&queued.pod, wait, now);
            }
        }
        if !self.load_requeue.pods.is_empty() {
            self.cache.refresh_load(&self.policy, now);
            self.requeue_one_for_load();
        }
        Some(decision)
    }

    pub(super) fn assume(&mut self, pod: &Pod, node: &Name, now: Time) {
        let bound = Pod { life: Life { bound_at: Some(now), ..pod.life }, ..pod.clone() };
        self.place(&pod.key, Some(Placement { pod: bound.into(), node: node.clone() }));
    }

    pub(super) fn yield_turn(&mut self, queued: &QueuedPod, now: Time) {
        self.queue.put_back(&queued.pod.key);
        self.paused_until = now + PAUSE;
    }

    /// Runs a cycle and keeps what it has set aside, unless the pod yields.
    fn try_to_commit(
        &mut self,
        queued: &QueuedPod,
        advice: Option<&Advice>,
        now: Time,
        lap: &mut dyn FnMut(Stage),
    ) -> Option<Decision> {
        let Self { policy, profiles, cache, queue, dead_ends, foreign, rng, .. } = self;
        let pod = &*queued.pod;
        dead_ends.forget(&pod.key);
        let (profile, precedent) = (profiles.of(cache, pod), dead_ends.recall(cache, pod, now, queue));
        let mut txn = cache.begin();
        let decision =
            SchedulingCycle { precedent, advice, ..SchedulingCycle::new(profile, policy, pod, now) }
                .run(&mut txn, rng, lap);
        if decision.inquiry.is_none() && foreign.should_yield(&txn, queued, &decision, policy.yield_for, now)
        {
            return None;
        }
        txn.commit();
        Some(decision)
    }

    pub(super) fn follow_nomination(&mut self, pod: &Arc<Pod>, wait: &Wait) {
        if let Some(nomination) = &wait.nomination {
            if !nomination.victims.is_empty() {
                self.cache.preemptors.open_round(&pod.key);
            }
            self.nominate(
                Placement { pod: pod.clone(), node: nomination.node.clone() },
                nomination.record.clone(),
            );
        } else {
            self.unnominate(&pod.key);
        }
    }

    pub(super) fn park(&mut self, pod: &Arc<Pod>, wait: &Wait, now: Time) {
        if wait.is_error {
            return self.queue.back_off(&pod.key, now);
        }
        if let Some(result) = &wait.dead_end {
            self.dead_ends.remember(pod.clone(), (**result).clone(), now);
        }
        let cause = Cause { rejected_by: wait.waits_on.clone(), extras: self.cache.extras(pod).clone() };
        self.queue.add_unschedulable(&pod.key, cause, wait.until, now);
    }

    /// Takes back a placement that is known not to have happened. The pod is tried again after a backoff.
    pub fn bind_failed(&mut self, pod: Arc<Pod>, now: Time) {
        let key = pod.key.clone();
        self.apply(Update::Pending(pod));
        self.queue.back_off(&key, now);
    }

    /// Tries every unschedulable pod again, as a scheduler that has just started would. Call it when the leader changes:
    /// what was to be written for such a pod may not have been, and another leader may have left something behind.
    pub fn leader_changed(&mut self) {
        self.queue.requeue_if("LeaderChange", |_| true, |_, _| true);
    }

    /// Whether the claims of a pod's placement are all bound. An error says why one never will be.
    pub fn claims_are_bound(&self, pod: &Key) -> Result<bool, String> {
        self.profiles.iter().try_fold(true, |all, profile| Ok(profile.is_ready(&self.cache, pod)? && all))
    }

    /// Where the pod would go now. Nothing is charged or queued, and no extender is asked.
    pub fn decide(&mut self, pod: &Pod, now: Time) -> Decision {
        self.decide_with(pod, self.cache.extras(pod).clone(), now)
    }

    /// The same for a pod that need not exist, and so brings its own extras.
    pub fn decide_with(&mut self, pod: &Pod, extras: PodExtras, now: Time) -> Decision {
        let Self { policy, profiles, cache, queue, dead_ends, rng, .. } = self;
        let mut txn = cache.begin();
        txn.set_extras(&pod.key, extras);
        let (profile, precedent) = (profiles.of(&txn, pod), dead_ends.recall(&txn, pod, now, queue));
        SchedulingCycle { precedent, ..SchedulingCycle::new(profile, policy, pod, now) }.run(
            &mut txn,
            rng,
            &mut |_| {},
        )
    }

    /// Calls `visit` with each node that passes kube-scheduler's filters for the pod, and the total that it would
    /// give that node. It costs far less than [`rank_all`](Self::rank_all).
    pub fn visit_totals(&self, pod: &Pod, mut visit: impl FnMut(&Name, f64)) {
        let (cache, profile) = (&self.cache, self.profiles.of(&self.cache, pod));
        let pod = &*profile.complete(cache, pod);
        if profile.filters.pre_filter(cache, pod).is_ok() {
            let diagnosis = profile.filters.run_filters(cache, pod, cache.nodes.all.clone());
            let ranking = Ranking { scores: &profile.scores, cache, pod, advice: None };
            let [totals, _] = ranking.sums_without_load(diagnosis.remaining(), "");
            diagnosis.remaining().iter().for_each(|node| visit(cache.nodes.name(node), totals[node.index()]));
        }
    }

    /// Every node that passes kube-scheduler's filters for the pod, the best first. No load limit applies.
    pub fn rank_all(&mut self, pod: &Pod, now: Time) -> Vec<Candidate> {
        let Self { policy, profiles, cache, rng, .. } = self;
        cache.refresh_load(policy, now);
        let profile = profiles.of(cache, pod);
        let pod = &*profile.complete(cache, pod);
        if profile.filters.pre_filter(cache, pod).is_err() {
            return Vec::new();
        }
        let diagnosis = profile.filters.run_filters(cache, pod, cache.nodes.all.clone());
        Ranking { scores: &profile.scores, cache, pod, advice: None }.best(
            diagnosis.remaining(),
            usize::MAX,
            rng,
        )
    }
}
