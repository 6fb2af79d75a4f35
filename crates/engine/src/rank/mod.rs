//! Adds the scores up, and orders the nodes.
//!
//! With no load data the total is kube-scheduler's. With it, weights are multiplied into tiers, each of
//! which outweighs all below it, so that one number still both ranks a node and explains its rank.

mod spread;

use fastrand::Rng;
use multiversion::multiversion;
use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Preset;

use crate::cluster::{Cluster, NodeId, NodeSet, RUN};
use crate::decision::{Candidate, Term};
use crate::load::{LoadData, Loads};
use crate::model::Pod;
use crate::scores::{SCORES, Scorer};

const OUT_OF_DANGER: i64 = 1_000_000_000;
const ASKED_FOR: i64 = 1_000_000;
const WITHIN_LIMITS: i64 = 5000;
/// Under the classic preset load ranks, beside what was asked for, and the other scores break ties.
const CLASSIC: i64 = 10_000;

/// How many nodes are scored at a time, so that their totals stay in the fastest cache.
const BLOCK: usize = 4 * RUN;

struct Scored<'a> {
    name: &'static str,
    weight: i64,
    scorer: Scorer<'a>,
}

pub(crate) struct Ranking<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) loads: &'a Loads,
    pub(crate) policy: &'a Policy,
    pub(crate) pod: &'a Pod,
}

impl Ranking<'_> {
    /// The best of `nodes`, the best first. Ties for first place are broken at random.
    pub(crate) fn best(&self, nodes: &NodeSet, shown: usize, rng: &mut Rng) -> Vec<Candidate> {
        let (cluster, terms) = (self.cluster, self.terms(nodes));
        let mut podium = Podium { places: Vec::new(), shown, ties: 0 };
        let slots = nodes.slots().min(cluster.nodes.all.slots());
        for (first, words) in (0..slots).step_by(BLOCK).zip(nodes.words().chunks(BLOCK / RUN)) {
            if words.iter().all(|word| *word == 0) {
                continue;
            }
            let (mut totals, mut scores) = ([0.0; BLOCK], [0.0; BLOCK]);
            for term in &terms {
                (term.scorer)(first, &mut scores[..BLOCK.min(slots - first)]);
                accumulate(&mut totals, &scores, term.weight as f64);
            }
            for ((first, word), totals) in (first..).step_by(RUN).zip(words).zip(totals.as_chunks().0) {
                for node in NodeSet::unpack(first, word & at_least(totals, podium.bar())) {
                    podium.offer(node, totals[node.index() - first], rng);
                }
            }
        }

        let candidate = |(node, total): (NodeId, f64)| {
            let terms = terms.iter().map(|Scored { name, weight, scorer }| {
                let mut score = [0.0];
                scorer(node.index(), &mut score);
                Term { name, score: score[0], weight: *weight }
            });
            Candidate { node: cluster.nodes.name(node).clone(), total, terms: terms.collect() }
        };
        podium.places.into_iter().map(candidate).collect()
    }

    fn terms(&self, nodes: &NodeSet) -> Vec<Scored<'_>> {
        let Self { cluster, loads, policy, pod } = *self;
        let preset = (loads.data != LoadData::None).then_some(policy.preset);
        let asked_for = match preset {
            None => 1,
            Some(Preset::Classic) => CLASSIC,
            Some(Preset::Adaptive) => ASKED_FOR,
        };
        let scored = SCORES.iter().filter_map(|score| {
            let tier = if score.is_asked_for(pod) { asked_for } else { 1 };
            let weight = Some(tier * i64::from(score.weight(policy))).filter(|weight| *weight > 0)?;
            Some(Scored { name: score.name(), weight, scorer: score.score(cluster, pod, nodes)? })
        });
        let mut terms: Vec<_> = scored.collect();

        let usage = loads.estimate(policy, pod).map_or_else(Usage::default, |estimate| estimate.usage);
        let mut add = |name, weight, scorer: Option<_>| {
            terms.extend(scorer.map(|scorer| Scored { name, weight, scorer }))
        };
        let load = i64::from(policy.scores.load);
        match preset {
            None => {}
            Some(Preset::Classic) => {
                add("Load", CLASSIC * load, Some(loads.scores(cluster, pod, usage, nodes)))
            }
            Some(Preset::Adaptive) => {
                add("Load", load, Some(loads.scores(cluster, pod, usage, nodes)));
                add("Complement", policy.scores.complement.into(), loads.complement(pod, usage));
                add("Contention", policy.scores.contention.into(), loads.columns.contention(nodes));
                add("WithinLimits", WITHIN_LIMITS, Some(loads.columns.within_limits(usage)));
                add("OutOfDanger", OUT_OF_DANGER, Some(loads.columns.out_of_danger()));
                terms.extend(self.spread(nodes, &terms));
            }
        }
        terms
    }
}

/// The best nodes so far with their totals, the best first.
struct Podium {
    places: Vec<(NodeId, f64)>,
    shown: usize,
    /// How many nodes have had the best total.
    ties: u32,
}

impl Podium {
    /// No node with a lower total can get a place.
    fn bar(&self) -> f64 {
        self.places.get(self.shown.wrapping_sub(1)).map_or(f64::NEG_INFINITY, |(_, total)| *total)
    }

    fn offer(&mut self, node: NodeId, total: f64, rng: &mut Rng) {
        let mut place = self.places.partition_point(|(_, other)| *other >= total);
        if place == 0 {
            self.ties = 1;
        } else if self.places[0].1 <= total {
            // Each of the tied nodes has the same chance, however many more there turn out to be.
            self.ties += 1;
            place = if rng.u32(..self.ties) == 0 { 0 } else { place };
        }
        if place < self.shown {
            self.places.truncate(self.shown - 1);
            self.places.insert(place, (node, total));
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn accumulate(totals: &mut [f64; BLOCK], scores: &[f64; BLOCK], weight: f64) {
    for (total, score) in totals.iter_mut().zip(scores) {
        *total += weight * score;
    }
}

/// A bit for each total that is.
#[multiversion(targets("x86_64+avx2"))]
fn at_least(totals: &[f64; RUN], bar: f64) -> usize {
    totals.iter().enumerate().fold(0, |word, (bit, total)| word | usize::from(*total >= bar) << bit)
}
