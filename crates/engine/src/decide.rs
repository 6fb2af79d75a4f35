//! One attempt to place one pod: filter, then rank or preempt. It leaves the cluster as it found it.

use fastrand::Rng;
use plimsoll_load::{Policy, Time};

use crate::cluster::{Cluster, NodeId, NodeSet};
use crate::decision::{
    Decision, NodeExcess, Outcome, Place, Rejection, Stage, Wait, refused, tally, unavailable,
};
use crate::filters::{self, Reason, Refusal, Sieve};
use crate::load::Loads;
use crate::load::gate::{self, Relaxed};
use crate::model::Pod;
use crate::preemption::{Preemption, Preemptor, Verdict};
use crate::rank::Ranking;
use crate::volumes::Matcher;

/// How many nodes a decision shows.
const CANDIDATES: usize = 10;
/// How many figures over their limits a decision shows.
const EXCESSES: usize = 10;

const SHUNNED: Reason = Reason::incurable("node(s) had just had a pod of this workload moved off");

pub(crate) struct Attempt<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) nominated: Option<NodeId>,
    /// The nodes that rebalancing has just moved its workload off.
    pub(crate) shunned: &'a NodeSet,
    pub(crate) policy: &'a Policy,
    pub(crate) loads: &'a Loads,
    pub(crate) preemption: &'a Preemption,
    pub(crate) precedent: Option<&'a Verdict>,
    pub(crate) now: Time,
}

impl Attempt<'_> {
    pub(crate) fn decide(
        &self,
        cluster: &mut Cluster,
        rng: &mut Rng,
        lap: &mut dyn FnMut(Stage),
    ) -> Decision {
        let Self { pod, policy, loads, .. } = *self;
        let precheck = filters::precheck(cluster, pod);
        lap(Stage::PreFilter);
        if let Err(Refusal { filter, message }) = precheck {
            let nodes = cluster.nodes.all.len();
            let wait = Wait {
                message: refused(nodes, &message),
                until: None,
                nomination: None,
                waits_on: vec![filter],
                dead_end: None,
            };
            return self.decision(
                cluster,
                Outcome::Wait(wait),
                vec![Rejection { filter, reason: message, nodes }],
            );
        }

        let mut sieve = filters::sift(cluster, pod, cluster.nodes.all.clone());
        sieve.absorb(filters::without_nominees(cluster, pod, sieve.remaining().clone()));
        let mut over = sieve.remaining().clone();
        over &= &loads.over;
        let passage = gate::apply(cluster, self, &mut sieve);
        if !self.shunned.is_empty() && sieve.remaining().iter().any(|node| !self.shunned.contains(node)) {
            sieve.begin("Rebalancing");
            sieve.reject(SHUNNED, self.shunned.clone());
        }
        lap(Stage::Filter);

        let (candidates, rejections) = (
            Ranking { cluster, loads, policy, pod }.best(sieve.remaining(), CANDIDATES, rng),
            tally(&sieve.rejected),
        );
        let chosen = candidates.first().and_then(|best| cluster.nodes.id(&best.node));
        let outcome = match chosen {
            Some(node) => Outcome::Place(Place {
                node: cluster.nodes.name(node).clone(),
                claims: Matcher::new(cluster, pod, &[node].into_iter().collect())
                    .bindings(node)
                    .unwrap_or_default(),
                relaxed: if self.nominated == chosen { Some(Relaxed::Nominated) } else { passage.relaxed }
                    .filter(|_| over.contains(node)),
            }),
            None => Outcome::Wait(self.wait(cluster, &sieve, &rejections, passage.held_until)),
        };
        lap(if chosen.is_some() { Stage::Score } else { Stage::PostFilter });
        let excesses = self.excesses(cluster, chosen, &over);
        Decision {
            feasible: sieve.remaining().len(),
            candidates,
            excesses,
            ..self.decision(cluster, outcome, rejections)
        }
    }

    fn wait(
        &self,
        cluster: &mut Cluster,
        sieve: &Sieve,
        rejections: &[Rejection],
        held_until: Option<Time>,
    ) -> Wait {
        let Self { pod, nominated, precedent, .. } = *self;
        let preemptor = Preemptor { pod, rejected: &sieve.rejected, nominated, precedent };
        let verdict = self.preemption.consider(cluster, self.loads, self.policy, &preemptor, self.now);
        let dead_end = verdict.is_dead_end.then(|| verdict.clone().into());
        let tally =
            unavailable(cluster.nodes.all.len(), rejections.iter().map(|it| (it.reason.as_str(), it.nodes)));
        let mut waits_on: Vec<_> = rejections.iter().map(|it| it.filter).chain(verdict.waits_on).collect();
        waits_on.dedup();
        Wait {
            message: verdict
                .remark
                .into_iter()
                .fold(tally, |tally, remark| format!("{tally} preemption: {remark}")),
            until: held_until.into_iter().chain(verdict.until).min(),
            nomination: verdict.nomination,
            waits_on,
            dead_end,
        }
    }

    fn excesses(&self, cluster: &Cluster, chosen: Option<NodeId>, over: &NodeSet) -> Vec<NodeExcess> {
        let shown = chosen.into_iter().chain(over.iter().filter(|node| Some(*node) != chosen));
        let excesses = shown.filter_map(|node| {
            let (excess, sampled_at) = self.loads.standings.get(node).excess?;
            Some((cluster.nodes.name(node).clone(), excess, sampled_at))
        });
        excesses.take(EXCESSES).collect()
    }

    fn decision(&self, cluster: &Cluster, outcome: Outcome, rejections: Vec<Rejection>) -> Decision {
        Decision {
            outcome,
            nodes: cluster.nodes.all.len(),
            feasible: 0,
            rejections,
            candidates: Vec::new(),
            load_data: self.loads.data,
            estimate: self.loads.estimate(self.policy, self.pod),
            excesses: Vec::new(),
        }
    }
}
