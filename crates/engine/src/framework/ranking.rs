//! Orders the nodes: by the first tier's sum, those that tie by the next, and so on.

use fastrand::Rng;

use plimsoll_load::estimate::Usage;

use super::sums::{BLOCK, Weighted, best_groups, top};
use super::{Advice, Candidate, Score, ScoreContext, Scorer, Scores, Term, Tier, are_finalists};
use crate::cache::{Cache, LoadData, NodeId, NodeSet};
use crate::model::Pod;

/// How many go on to the final where more than [`FINALISTS`](super::FINALISTS) lead. It is as many as a decision shows.
const SHORTLIST: usize = 10;

/// A score that has something to say of the pod.
struct Scored<'a> {
    /// Its place in the profile.
    place: usize,
    plugin: &'a dyn Score,
    /// Its part in each candidate, but for the score itself.
    term: Term,
    scorer: Scorer<'a>,
}

fn weighted<'a>(tier: &'a [Scored]) -> Vec<Weighted<'a>> {
    tier.iter().map(|scored| (&scored.scorer, scored.term.base_weight)).collect()
}

pub(crate) struct Ranking<'a> {
    pub(crate) scores: &'a Scores,
    pub(crate) cache: &'a Cache,
    pub(crate) pod: &'a Pod,
    pub(crate) advice: Option<&'a Advice>,
}

impl<'a> Ranking<'a> {
    /// The best of `nodes`, the best first. A tie for first place is broken at random.
    pub(crate) fn best(&self, nodes: &NodeSet, shown: usize, rng: &mut Rng) -> Vec<Candidate> {
        let usage = self.cache.load.estimate(self.pod).map_or_else(Usage::default, |estimate| estimate.usage);
        let tiers: Vec<_> = if self.is_tiered(nodes) {
            Tier::IN_ORDER.iter().copied().map(Some).collect()
        } else {
            vec![None]
        };
        let (mut groups, mut all_scored) = (vec![nodes.clone()], Vec::new());
        for tier in tiers {
            let Some(leaders) = groups.first().filter(|leaders| !leaders.is_empty()) else {
                return Vec::new();
            };
            let context = ScoreContext { pod: self.pod, usage, nodes, leaders, advice: self.advice };
            let mut scored = self.score(tier, context);
            if !are_finalists(leaders) && scored.iter().any(|scored| scored.plugin.is_costly()) {
                let finalists = self.hold_final(&mut scored, context, rng);
                groups[0] -= &finalists;
                groups.insert(0, finalists);
            }
            if !scored.is_empty() {
                groups = self.split(groups, &scored, shown);
            }
            all_scored.extend(scored);
        }
        all_scored.sort_unstable_by_key(|scored| scored.place);

        let winner = groups.first().and_then(|leaders| leaders.iter().nth(rng.usize(..leaders.len())));
        let others = groups.iter().flat_map(NodeSet::iter).filter(|node| Some(*node) != winner);
        winner.into_iter().chain(others).take(shown).map(|node| self.candidate(node, &all_scored)).collect()
    }

    /// Each node's total as kube-scheduler has it, by [index](NodeId::index), with and without the score of one name.
    pub(crate) fn sums_without_load(&self, nodes: &NodeSet, name: &str) -> [Vec<f64>; 2] {
        let context =
            ScoreContext { pod: self.pod, usage: Usage::default(), nodes, leaders: nodes, advice: None };
        let mut scores = vec![0.0; self.cache.nodes.all.slots()];
        let (mut with, mut without) = (scores.clone(), scores.clone());
        for Scored { term, scorer, .. } in self.score(None, context) {
            scores
                .chunks_mut(BLOCK)
                .zip((0..).step_by(BLOCK))
                .for_each(|(block, first)| scorer.fill(first, block));
            for sums in [Some(&mut with), (term.name != name).then_some(&mut without)].into_iter().flatten() {
                sums.iter_mut()
                    .zip(&scores)
                    .for_each(|(sum, score)| *sum += f64::from(term.base_weight) * score);
            }
        }
        [with, without]
    }

    /// Chooses the best leaders by a tier's rough sums, and makes its costly scores exact for them.
    fn hold_final(&self, tier: &mut [Scored<'a>], context: ScoreContext, rng: &mut Rng) -> NodeSet {
        let finalists =
            top(context.leaders, &weighted(tier), self.cache.nodes.all.slots(), SHORTLIST).draw(rng);
        for Scored { plugin, scorer, .. } in tier.iter_mut().filter(|scored| scored.plugin.is_costly()) {
            if let Some(exact) = plugin.score(self.cache, ScoreContext { leaders: &finalists, ..context }) {
                *scorer = exact;
            }
        }
        finalists
    }

    fn has_load(&self) -> bool {
        self.cache.load.data != LoadData::None
    }

    fn is_tiered(&self, nodes: &NodeSet) -> bool {
        self.has_load()
            || self.scores.with_load.iter().any(|(plugin, _)| plugin.calls_for_tiers(self.cache, nodes))
    }

    /// Runs the scores of one tier, or with `None` all that need no load data.
    fn score(&self, tier: Option<Tier>, context: ScoreContext) -> Vec<Scored<'a>> {
        let Scores { always, with_load, multiplier } = self.scores;
        let with_load = with_load
            .iter()
            .filter(|(plugin, _)| tier.is_some() && (self.has_load() || !plugin.needs_load()));
        let plugins = always.iter().chain(with_load).enumerate();
        let in_tier =
            plugins.filter(|(_, (plugin, _))| tier.is_none_or(|tier| plugin.tier(self.pod) == tier));
        let scored = in_tier.filter_map(|(place, &(ref plugin, base_weight))| {
            let base_weight = base_weight * plugin.emphasis(self.cache);
            let weight = i64::from(base_weight) * tier.map_or(1, multiplier);
            let term = Term { name: plugin.name(), score: 0.0, weight, base_weight, tier };
            Some(Scored { place, plugin: &**plugin, term, scorer: plugin.score(self.cache, context)? })
        });
        scored.collect()
    }

    /// Splits each group of nodes that have tied so far by one more tier, until there are enough to show.
    fn split(&self, groups: Vec<NodeSet>, tier: &[Scored], mut wanted: usize) -> Vec<NodeSet> {
        let (mut parts, terms) = (Vec::new(), weighted(tier));
        for group in groups {
            if wanted == 0 {
                break;
            }
            let len = group.len_up_to(wanted.max(2));
            if len == 1 {
                parts.push(group);
            } else {
                parts.extend(best_groups(group, &terms, self.cache.nodes.all.slots(), wanted));
            }
            wanted = wanted.saturating_sub(len);
        }
        parts
    }

    fn candidate(&self, node: NodeId, scored: &[Scored]) -> Candidate {
        let terms: Vec<_> =
            scored.iter().map(|scored| Term { score: scored.scorer.of(node), ..scored.term }).collect();
        let total = terms.iter().fold(0.0, |total, term| total + term.weight as f64 * term.score);
        Candidate {
            node: self.cache.nodes.name(node).clone(),
            total,
            terms,
            used: self.cache.load.states.get(node).used,
        }
    }
}
