//! Takes a gang's members from the queue together, and carries its plan into the cache.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::policy::Mode;

use super::state::{Engine, GangHistory};
use crate::cache::{ClusterEvent, HeldNodes, Txn};
use crate::framework::{Decision, Outcome, Plugin, Profiles, Wait};
use crate::model::{GangKey, Key, Pod};
use crate::planners::Scheduling;
use crate::planners::gangs::{self, GangPlan, Readiness, Roster};
use crate::plugins::GangMembers;
use crate::queue::{QueuedPod, Standing};

/// After an attempt that fails, a gang rests for this long for each decision that it took, so that it cannot keep
/// other pods waiting.
const REST: Duration = Duration::from_millis(2);
/// How long a gang may be partly bound, unless its group says.
const TIMEOUT: Duration = Duration::from_mins(1);
const EVENT: &str = "GangChange";

impl Engine {
    /// The gang of a pod that is a member of one.
    pub fn gang_of(&self, pod: &Key) -> Option<&GangKey> {
        self.cache.membership(pod).map(|member| &member.gang)
    }

    /// `taken` is a member that counts as waiting although it has been taken from the queue.
    pub(super) fn readiness(&self, gang: &GangKey, taken: Option<&Arc<Pod>>) -> Readiness {
        let pending = |key: &Key| self.queue.queued(key).or(taken.filter(|pod| pod.key == *key)).cloned();
        gangs::readiness(&self.cache, gang, pending)
    }

    /// Lines up and wakes the members of the gangs that have changed. It is put off until a pod is to be taken, so
    /// that a thousand new members cost one pass.
    pub(super) fn refresh_gangs(&mut self) {
        while let Some(gang) = self.changed_gangs.pop_first() {
            let readiness = self.readiness(&gang, None);
            let (standing, reason) = match readiness {
                Readiness::Ready(roster) => {
                    let (priority, since) = (roster.priority, roster.group.created_at);
                    (Some(Standing { is_partly_bound: roster.bound > 0, priority, since }), None)
                }
                Readiness::Waiting(reason) => (None, Some(reason)),
                Readiness::Running => (None, None),
            };
            let mut history = self.gang_histories.remove(&gang).unwrap_or_default();
            let (was_running, is_running) = (history.is_running, standing.is_none() && reason.is_none());
            let is_news = standing.is_some() || reason != history.reason || is_running != was_running;
            if standing.is_none() {
                history = GangHistory::default();
                self.end_hold_for(&gang);
            }
            let Some(known) = self.cache.gangs.get(&gang) else { continue };
            for member in known.members.iter().filter(|_| is_news) {
                self.queue.line_up(member, standing);
                self.queue.activate(member, EVENT);
            }
            self.gang_histories.insert(gang, GangHistory { reason, is_running, ..history });
        }
    }

    /// The decisions for the gang of a pod that has been taken. `None` if the pod is to be placed by itself.
    pub(super) fn schedule_gang(
        &mut self,
        queued: &QueuedPod,
        now: Time,
    ) -> Option<Vec<(QueuedPod, Decision)>> {
        let pod = &queued.pod;
        let roster = match self.readiness(&self.cache.membership(&pod.key)?.gang, Some(pod)) {
            Readiness::Running => return None,
            Readiness::Ready(roster) => roster,
            Readiness::Waiting(reason) => {
                let mut decision = Readiness::refusal(&self.cache, pod, reason);
                self.let_member_wait(pod, &mut decision, now);
                return Some(vec![(queued.clone(), decision)]);
            }
        };
        self.queue.put_back(&pod.key);
        self.paused_until = Time::default();
        let Self { policy, profiles, cache, rng, .. } = self;
        let mut plan =
            gangs::plan(&mut cache.begin(), &mut Scheduling { profiles, policy, rng, now }, &roster);
        if plan.wait.is_none() {
            roster.pending.iter().for_each(|member| self.unnominate(&member.key));
            match reserve(self.cache.begin(), &self.profiles, &mut plan.placed) {
                Ok(()) => return Some(self.place_members(&roster, plan.placed, now)),
                Err(error) => {
                    plan.wait =
                        Some(Decision::without_nodes(&self.cache, pod, Outcome::Wait(Wait::error(error))))
                }
            }
        }
        self.let_members_wait(&roster, plan, now)
    }

    fn place_members(
        &mut self,
        roster: &Roster,
        placed: Vec<(Arc<Pod>, Decision)>,
        now: Time,
    ) -> Vec<(QueuedPod, Decision)> {
        self.changed_gangs.insert(roster.key.clone());
        let taken = placed
            .into_iter()
            .filter_map(|(pod, decision)| Some((self.queue.take(&pod.key, now)?, decision)));
        let decided: Vec<_> = taken.collect();
        for (queued, decision) in &decided {
            if let Outcome::Place(place) = &decision.outcome {
                self.assume(&queued.pod, &place.node, now);
            }
        }
        decided
    }

    fn let_members_wait(
        &mut self,
        roster: &Roster,
        plan: GangPlan,
        now: Time,
    ) -> Option<Vec<(QueuedPod, Decision)>> {
        let GangPlan { wait, mut nominations, decisions, .. } = plan;
        let mut shared = wait?;
        let Outcome::Wait(wait) = &mut shared.outcome else { return None };
        if nominations.is_empty() && !wait.is_error && !wait.is_held {
            self.hold_nodes_for(roster, wait, now);
            self.time_partial(roster, wait, now);
        }
        let mut stranded = std::mem::take(&mut wait.stranded);
        let mut txn = self.cache.begin();
        nominations.values().flat_map(|it| &it.victims).chain(&stranded).for_each(|victim| txn.doom(victim));
        txn.commit();
        let taken =
            roster.pending.iter().filter_map(|pod| Some((self.queue.take(&pod.key, now)?, shared.clone())));
        let mut decided: Vec<_> = taken.collect();
        // Each nomination is an event, and would wake the members that had been put to wait before it.
        for (QueuedPod { pod, .. }, decision) in &mut decided {
            let Outcome::Wait(wait) = &mut decision.outcome else { continue };
            (wait.nomination, wait.stranded) = (nominations.remove(&pod.key), std::mem::take(&mut stranded));
            self.follow_nomination(pod, wait);
            self.queue.rest(&pod.key, now + REST * decisions as u32);
        }
        for (queued, decision) in &mut decided {
            self.let_member_wait(&queued.pod, decision, now);
        }
        Some(decided)
    }

    fn let_member_wait(&mut self, pod: &Arc<Pod>, decision: &mut Decision, now: Time) {
        let Outcome::Wait(wait) = &mut decision.outcome else { return };
        wait.releases = self.profiles.of(&self.cache, pod).leftovers(&self.cache, pod, &decision.rejections);
        if wait.waits_on == [GangMembers.name()] {
            self.follow_nomination(pod, wait);
        }
        self.park(pod, wait, now);
    }

    /// Holding nothing would let smaller pods take each place as it is freed, for ever.
    fn hold_nodes_for(&mut self, roster: &Roster, wait: &mut Wait, now: Time) {
        let Self { policy, profiles, cache, rng, gang_histories, .. } = self;
        let (rules, history) = (policy.gangs, gang_histories.entry(roster.key.clone()).or_default());
        let due_at = *history.may_hold_at.get_or_insert(now + rules.reserve_after);
        let rank = |priority, created_at| (std::cmp::Reverse(priority), created_at);
        let (held, created_at) = (cache.gangs.held.as_ref(), roster.group.created_at);
        let own_until = held.filter(|held| held.gang == roster.key).map(|held| held.until);
        let is_outranked = own_until.is_none()
            && held.is_some_and(|it| rank(it.priority, it.created_at) <= rank(roster.priority, created_at));
        if now >= due_at && !rules.reserve_for.is_zero() {
            history.may_hold_at = Some(now + rules.reserve_after.max(Duration::from_secs(1)));
            let scheduling = &mut Scheduling { profiles, policy, rng, now };
            let nodes = (!is_outranked).then(|| gangs::nodes_to_hold(&mut cache.begin(), scheduling, roster));
            let (gang, until) = (roster.key.clone(), own_until.unwrap_or(now + rules.reserve_for));
            match nodes {
                Some(Some(nodes)) => self.set_hold(Some(HeldNodes {
                    gang,
                    priority: roster.priority,
                    created_at,
                    nodes,
                    until,
                })),
                Some(None) => self.end_hold_for(&gang),
                None => {}
            }
        }
        let may_hold_at = self.gang_histories.get(&roster.key).and_then(|history| history.may_hold_at);
        wait.until = wait.until.into_iter().chain(may_hold_at.filter(|_| !rules.reserve_for.is_zero())).min();
        if let Some(held) = self.cache.gangs.held.as_ref().filter(|held| held.gang == roster.key) {
            wait.message =
                format!("{} {} node(s) are held for it as they empty.", wait.message, held.nodes.len());
        }
    }

    /// Ends a hold that has had its time. Its gang then waits twice as long after each, so that pods which never end
    /// cannot keep nodes from being used.
    pub(super) fn expire_hold(&mut self, now: Time) {
        let Some(held) = self.cache.gangs.held.as_ref().filter(|held| held.until <= now) else { return };
        let history = self.gang_histories.entry(held.gang.clone()).or_default();
        history.may_hold_at =
            Some(now + self.policy.gangs.reserve_for.saturating_mul(1 << history.holds.min(6)));
        history.holds += 1;
        self.changed_gangs.insert(held.gang.clone());
        self.set_hold(None);
    }

    fn end_hold_for(&mut self, gang: &GangKey) {
        if self.cache.gangs.held.as_ref().is_some_and(|held| held.gang == *gang) {
            self.set_hold(None);
        }
    }

    fn set_hold(&mut self, new: Option<HeldNodes>) {
        let old = std::mem::replace(&mut self.cache.gangs.held, new);
        let new = self.cache.gangs.held.as_ref();
        if old
            .is_some_and(|old| new.is_none_or(|new| new.gang != old.gang || !old.nodes.is_subset(&new.nodes)))
        {
            self.notice(&ClusterEvent::HoldEnded);
        }
    }

    /// Reports a gang that has been partly bound for too long, and evicts that part if the policy says so.
    fn time_partial(&mut self, roster: &Roster, wait: &mut Wait, now: Time) {
        let (bound, history) = (roster.bound, self.gang_histories.entry(roster.key.clone()).or_default());
        if bound == 0 {
            history.partly_bound_since = None;
            return;
        }
        let timeout = roster.group.timeout.unwrap_or(TIMEOUT);
        let due_at = *history.partly_bound_since.get_or_insert(now) + timeout;
        if now < due_at {
            wait.until = wait.until.into_iter().chain([due_at]).min();
            return;
        }
        let sequel = match (self.policy.gangs.evict_partial, roster.stranded(&self.cache)) {
            (Mode::Apply, Some(victims)) => {
                (wait.stranded, history.partly_bound_since) = (victims, None);
                " They are being evicted."
            }
            (Mode::DryRun, Some(_)) => " They would be evicted, but this is a dry run.",
            (Mode::Apply | Mode::DryRun, None) => " Not all of them may be evicted.",
            _ => "",
        };
        let (message, seconds) = (&wait.message, timeout.as_secs());
        wait.message = format!(
            "{message} It has been partly bound for over {seconds}s: {bound} member(s) hold nodes.{sequel}"
        );
    }
}

/// Sets aside the volumes and devices of every member, or of none.
fn reserve(mut txn: Txn, profiles: &Profiles, placed: &mut [(Arc<Pod>, Decision)]) -> Result<(), String> {
    for (pod, decision) in placed {
        let Outcome::Place(place) = &mut decision.outcome else { continue };
        let node = txn.nodes.id(&place.node).ok_or("a node is gone")?;
        let reserved = profiles.of(&txn, pod).reserve(&mut txn, pod, node)?;
        (place.claims, place.devices) = (reserved.volumes, reserved.devices);
    }
    txn.commit();
    Ok(())
}
