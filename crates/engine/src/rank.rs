//! Adds the scores up, and orders the nodes.
//!
//! With no load data the total is kube-scheduler's. With it, weights are multiplied into tiers, each of
//! which outweighs all below it, so that one number still both ranks a node and explains its rank.

use fastrand::Rng;
use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Preset;

use crate::cluster::{Cluster, NodeId, NodeSet};
use crate::decision::{Candidate, Term};
use crate::load::{LoadData, Loads, Standing};
use crate::model::Pod;
use crate::scores::SCORES;

const OUT_OF_DANGER: i64 = 1_000_000_000;
const ASKED_FOR: i64 = 1_000_000;
const WITHIN_LIMITS: i64 = 1000;
/// Under the classic preset load ranks, beside what was asked for, and the other scores break ties.
const CLASSIC: i64 = 10_000;

struct Scored {
    name: &'static str,
    weight: i64,
    scores: Vec<f64>,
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
        let ids: Vec<NodeId> = nodes.iter().collect();
        let mut totals = vec![0.0; ids.len()];
        for term in &terms {
            totals
                .iter_mut()
                .zip(&term.scores)
                .for_each(|(total, score)| *total += term.weight as f64 * score);
        }

        let mut best: Vec<usize> = (0..ids.len()).collect();
        let descending = |a: &usize, b: &usize| totals[*b].total_cmp(&totals[*a]).then(a.cmp(b));
        if best.len() > shown {
            best.select_nth_unstable_by(shown, descending);
            best.truncate(shown);
        }
        best.sort_unstable_by(descending);
        if let Some(&first) = best.first() {
            let tied: Vec<_> =
                (0..ids.len()).filter(|index| totals[*index].total_cmp(&totals[first]).is_eq()).collect();
            let winner = rng.choice(tied).unwrap_or(first);
            let place = best.iter().position(|index| *index == winner).unwrap_or(0);
            (best[place], best[0]) = (first, winner);
        }

        let candidate = |index: usize| Candidate {
            node: cluster.nodes.name(ids[index]).clone(),
            total: totals[index],
            terms: terms
                .iter()
                .map(|it| Term { name: it.name, score: it.scores[index], weight: it.weight })
                .collect(),
        };
        best.into_iter().map(candidate).collect()
    }

    fn terms(&self, nodes: &NodeSet) -> Vec<Scored> {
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
            Some(Scored { name: score.name(), weight, scores: score.score(cluster, pod, nodes)? })
        });
        let mut terms: Vec<_> = scored.collect();

        let usage = loads.estimate(policy, pod).map_or_else(Usage::default, |estimate| estimate.usage);
        let mut add = |name, weight, scores| terms.push(Scored { name, weight, scores });
        let each = |score: &dyn Fn(&Standing) -> f64| {
            nodes.iter().map(|node| score(loads.standings.get(node))).collect()
        };
        let (load, points) = (i64::from(policy.scores.load), |holds: bool| if holds { 100.0 } else { 0.0 });
        match preset {
            None => {}
            Some(Preset::Classic) => add("Load", CLASSIC * load, loads.scores(cluster, pod, usage, nodes)),
            Some(Preset::Adaptive) => {
                add("Load", load, loads.scores(cluster, pod, usage, nodes));
                if let Some(scores) = loads.complement(pod, usage, nodes) {
                    add("Complement", policy.scores.complement.into(), scores);
                }
                if nodes.iter().any(|node| loads.standings.get(node).contention.is_some()) {
                    add(
                        "Contention",
                        policy.scores.contention.into(),
                        each(&|it| 100.0 * (1.0 - it.contention.unwrap_or(0.0))),
                    );
                }
                add("WithinLimits", WITHIN_LIMITS, each(&|it| points(it.stays_within_limits(usage))));
                add("OutOfDanger", OUT_OF_DANGER, each(&|it| points(!it.is_in_danger)));
            }
        }
        terms
    }
}
