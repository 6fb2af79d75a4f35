//! Decides for pods that need not exist: how many of them fit, where, and what would let the rest run.

use std::collections::BTreeMap;

use plimsoll_load::Time;

use super::Engine;
use crate::cache::Txn;
use crate::framework::{Decision, Outcome};
use crate::model::{
    Claim, GangKey, Life, Name, NodeSelector, NodeSelectorTerm, Operator, Pod, PodExtras, PodGroup, PodVolume,
};
use crate::planners::gangs::{self, Readiness};
use crate::planners::{Remedy, Scheduling, remedies};
use crate::plugins::forget_allocations;

/// A pod to try out, and what would come with it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rehearsal {
    /// It may be one that waits.
    pub pod: Pod,
    /// What else is known of it.
    pub extras: PodExtras,
    /// How many like it there would be.
    pub copies: Copies,
    /// Whether the copies would take the place of its workload's pods, as when a manifest is applied again.
    pub replaces_workload: bool,
    /// Claims that it mounts and that may not exist yet, by name. All copies share them.
    pub claims: Vec<(Name, Claim)>,
    /// The same for claims of which each copy gets its own.
    pub claim_templates: Vec<(Name, Claim)>,
    /// The PodGroup of its gang, if that may not exist yet.
    pub group: Option<PodGroup>,
}

/// How many pods a workload would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Copies {
    /// No more than [`Rehearsed::MOST`] are tried.
    Count(u32),
    /// One on each node that it selects and tolerates.
    OnePerNode,
}

impl Default for Copies {
    fn default() -> Self {
        Self::Count(1)
    }
}

/// What has come of a rehearsal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rehearsed {
    /// The decision for the first copy.
    pub decision: Decision,
    /// How many copies there would be.
    pub wanted: u32,
    /// How many pods that run now they have taken the place of.
    pub replaced: usize,
    /// How many each node would get, without preemption.
    pub placed: BTreeMap<Name, u32>,
    /// The decision for the first copy that has found no node.
    pub stuck: Option<Decision>,
    /// What would let that one run, the smallest first.
    pub remedies: Vec<Remedy>,
}

impl Rehearsed {
    /// Each copy takes a decision, while real pods wait.
    pub const MOST: u32 = 1000;

    fn blank(decision: Decision) -> Self {
        Self { decision, wanted: 0, replaced: 0, placed: BTreeMap::new(), stuck: None, remedies: Vec::new() }
    }

    /// That of one pod.
    fn of(decision: Decision) -> Self {
        let (placed, stuck) = match &decision.outcome {
            Outcome::Place(place) => ([(place.node.clone(), 1)].into(), None),
            Outcome::Wait(_) => (BTreeMap::new(), Some(decision.clone())),
        };
        Self { wanted: 1, placed, stuck, ..Self::blank(decision) }
    }

    /// Places no copy if fewer fit than their gang needs.
    fn require(&mut self, gang: &GangKey, needed: usize) {
        let fitted = self.placed.values().sum::<u32>() as usize;
        let Some(stuck) = self.stuck.as_mut().filter(|_| fitted < needed) else { return };
        if let Outcome::Wait(wait) = &mut stuck.outcome {
            wait.message =
                format!("{} Gang {gang} needs room for {needed} member(s), and {fitted} fit.", wait.message);
            wait.nomination = None;
        }
        (self.decision, self.placed, self.remedies) = (stuck.clone(), BTreeMap::new(), Vec::new());
    }
}

impl Engine {
    /// Nothing is charged or queued, and no extender is asked. A caller that has a clock can end it early by `has_time`,
    /// and then gets fewer copies or remedies.
    pub fn rehearse(&mut self, rehearsal: &Rehearsal, now: Time, has_time: impl Fn() -> bool) -> Rehearsed {
        let Some(gang) = rehearsal.extras.gang.as_ref().map(|member| &member.gang) else {
            return self.rehearse_singly(rehearsal, now, has_time);
        };
        let pod = &rehearsal.pod;
        let is_real = self.queue.queued(&pod.key).is_some_and(|queued| queued.uid == pod.uid);
        let minimum = match (is_real.then(|| self.readiness(gang, None)), &rehearsal.group) {
            (Some(Readiness::Ready(roster)), _) => return self.rehearse_gang(&roster, pod, now),
            (Some(Readiness::Waiting(reason)), _) => Err(format!("{reason} {}", self.census(gang))),
            (Some(Readiness::Running), _) => Ok(0),
            (None, Some(group)) => Ok(group.minimum),
            (None, None) => gangs::group(&self.cache, gang).map(|group| group.minimum),
        };
        let minimum = match minimum {
            Ok(minimum) => minimum,
            Err(reason) => return Rehearsed::of(Readiness::refusal(&self.cache, pod, reason)),
        };
        let mut rehearsed = self.rehearse_singly(rehearsal, now, has_time);
        let staying = self.cache.running_members(gang).count().saturating_sub(rehearsed.replaced);
        rehearsed.require(gang, minimum.saturating_sub(staying));
        rehearsed
    }

    fn census(&self, gang: &GangKey) -> String {
        let members = self.cache.gangs.get(gang).into_iter().flat_map(|gang| &gang.members);
        let waiting = members.filter(|member| self.queue.queued(member).is_some()).count();
        format!(
            "It has {} member(s) on nodes, and {waiting} waiting.",
            self.cache.running_members(gang).count()
        )
    }

    /// What would let one member run would not let the gang, so there are no remedies.
    fn rehearse_gang(&mut self, roster: &gangs::Roster, pod: &Pod, now: Time) -> Rehearsed {
        let Self { policy, profiles, cache, rng, .. } = self;
        let plan = gangs::plan(&mut cache.begin(), &mut Scheduling { profiles, policy, rng, now }, roster);
        let own =
            plan.placed.into_iter().find(|(member, _)| member.key == pod.key).map(|(_, decision)| decision);
        Rehearsed::of(plan.wait.or(own).unwrap_or_else(|| self.decide(pod, now)))
    }

    fn rehearse_singly(
        &mut self,
        rehearsal: &Rehearsal,
        now: Time,
        has_time: impl Fn() -> bool,
    ) -> Rehearsed {
        let Self { policy, profiles, cache, rng, .. } = self;
        let mut stage =
            Stage { rehearsal, txn: cache.begin(), scheduling: Scheduling { profiles, policy, rng, now } };
        let replaced = stage.clear();
        let first = stage.cast(0);
        let mut rehearsed = Rehearsed { replaced, ..Rehearsed::blank(stage.decide(&first)) };
        let stuck = match rehearsal.copies {
            Copies::Count(count) => stage.place_in_turn(first, count, &mut rehearsed, &has_time),
            Copies::OnePerNode => stage.place_on_each(&first, &mut rehearsed),
        };
        if let Some((pod, decision)) = stuck {
            rehearsed.remedies = remedies(&mut stage.txn, &pod, &stage.scheduling, &has_time);
            rehearsed.stuck = Some(decision);
        }
        rehearsed
    }
}

struct Stage<'a> {
    rehearsal: &'a Rehearsal,
    txn: Txn<'a>,
    scheduling: Scheduling<'a>,
}

impl Stage<'_> {
    /// Takes out the pods that the copies stand for, and returns how many.
    fn clear(&mut self) -> usize {
        let Rehearsal { pod, replaces_workload, .. } = self.rehearsal;
        let (cache, workload) = (&*self.txn, pod.workload());
        // Most pods are told apart before their workload has been named.
        let may_be_its = |other: &Pod| {
            other.key.namespace == pod.key.namespace
                && other.owner.as_ref().is_some_and(|owner| owner.name.starts_with(&workload.name))
        };
        let nodes = cache.nodes.all.iter().filter(|_| *replaces_workload);
        let siblings = nodes.flat_map(|node| cache.pods.on(node)).filter(|other| may_be_its(other));
        let itself = cache.pods.get(&pod.key).map(|(other, _)| other);
        let itself = itself.filter(|_| !replaces_workload && !cache.nominees.contains(&pod.key));
        let own: Vec<_> =
            siblings.chain(itself).filter(|other| other.workload() == workload).cloned().collect();
        for other in &own {
            forget_allocations(&mut self.txn, other);
            self.txn.remove_pod(&other.key);
        }
        own.len()
    }

    /// Makes one copy, with its claims. The first is the pod itself, which may hold a nomination.
    fn cast(&mut self, index: u32) -> Pod {
        let Rehearsal { pod, extras, claims, claim_templates, .. } = self.rehearsal;
        let mut pod = if index == 0 { pod.clone() } else { pod.copy(index) };
        self.txn.set_extras(&pod.key, extras.clone());
        let shared = claims.iter().map(|(name, claim)| (name, name.clone(), claim));
        let own = claim_templates.iter().map(|(name, claim)| {
            // A StatefulSet's are numbered as its pods are, and outlive them.
            let own = name
                .strip_suffix("-0")
                .map_or_else(|| format!("{name}/{index}"), |stem| format!("{stem}-{index}"));
            (name, own.into(), claim)
        });
        for (mounted, name, claim) in shared.chain(own) {
            let key = pod.key.sibling(&name);
            pod.volumes.retain(|volume| !matches!(volume, PodVolume::Claim(name) if name == mounted));
            if !self.txn.storage.claims.contains_key(&key) {
                // It would be bound before a scheduler sees its pod, to a volume that cannot be foreseen.
                if self.txn.storage.delaying_class(claim).is_none() {
                    continue;
                }
                self.txn.set_claim(key, Claim { uid: name.clone(), ..claim.clone() });
            }
            pod.volumes.push(PodVolume::Claim(name));
        }
        pod
    }

    fn decide(&mut self, pod: &Pod) -> Decision {
        self.scheduling.decide(&mut self.txn, pod)
    }

    /// Returns the first copy that finds no node.
    fn place_in_turn(
        &mut self,
        first: Pod,
        count: u32,
        rehearsed: &mut Rehearsed,
        has_time: &dyn Fn() -> bool,
    ) -> Option<(Pod, Decision)> {
        rehearsed.wanted = count;
        let (mut pod, mut decision) = (first, rehearsed.decision.clone());
        for index in 1..=count.min(Rehearsed::MOST) {
            let Outcome::Place(place) = &decision.outcome else { return Some((pod, decision)) };
            *rehearsed.placed.entry(place.node.clone()).or_default() += 1;
            if !has_time() {
                break;
            }
            if index < count {
                let node = self.txn.nodes.id(&place.node)?;
                self.scheduling.profiles.of(&self.txn, &pod).reserve(&mut self.txn, &pod, node).ok()?;
                // Under its own name the first would push out an unrelated pod that has it too.
                let pod_on_node = if index == 1 { pod.copy(0) } else { pod };
                let life = Life { bound_at: Some(self.scheduling.now), ..pod_on_node.life };
                self.txn.assume(Pod { life, ..pod_on_node }.into(), node);
                pod = self.cast(index);
                decision = self.decide(&pod);
            }
        }
        None
    }

    /// Returns the copy for a node that should have one, and has no room.
    fn place_on_each(&mut self, pod: &Pod, rehearsed: &mut Rehearsed) -> Option<(Pod, Decision)> {
        let (cache, filters) = (&*self.txn, &self.scheduling.profiles.of(&self.txn, pod).filters);
        let is_asked_for = |filter: &str| matches!(filter, "NodeAffinity" | "TaintToleration");
        let unwanted =
            filters.run_each_alone(cache, pod).into_iter().filter(|(filter, _)| is_asked_for(filter));
        let wanted =
            unwanted.fold(cache.nodes.all.clone(), |nodes, (_, rejected)| nodes.difference(&rejected));
        let may_run = filters.pre_filter(cache, pod).is_ok();
        let fitting = filters.run_filters(cache, pod, wanted.filter(|_| may_run)).remaining().clone();
        rehearsed.wanted = wanted.len() as u32;
        rehearsed.placed = fitting.iter().map(|node| (cache.nodes.name(node).clone(), 1)).collect();

        let mut pod = pod.clone();
        if !wanted.is_empty() {
            // All copies share one template, so it is the node with least room that a remedy must suit.
            let room = |node| {
                pod.needs()
                    .map(|(resource, amount)| cache.free(resource, node) as f64 / amount as f64)
                    .fold(1.0, f64::min)
            };
            let full = wanted.difference(&fitting);
            let full = full.iter().map(|node| (room(node), cache.nodes.name(node)));
            let full = full.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)))?.1.clone();
            let term =
                NodeSelectorTerm { name: vec![Operator::In(vec![full])], ..NodeSelectorTerm::default() };
            pod.node_affinity = Some(NodeSelector(vec![term]));
        }
        let decision = self.decide(&pod);
        Some((pod, decision))
    }
}
