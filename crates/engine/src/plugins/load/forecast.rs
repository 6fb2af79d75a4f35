//! Prefers the node whose cost over the next 24 hours rises least.

use std::time::Duration;

use super::{Aim, pack};
use crate::cache::{Cache, NodeSet};
use crate::framework::{Plugin, Score, ScoreContext, Scorer, are_finalists};

/// The score of a node whose strategy goes by something else.
const NO_SAY: f64 = 50.0;
/// What a packed node loses by passing its load line. By default that outweighs how full it is.
const OVER_LINE: f64 = 20.0;

/// 100 less the load, in percent, that the pod meets on a node. Where nodes are packed, it only keeps them under
/// their load lines, and chooses if none stays so.
#[derive(Debug)]
pub(crate) struct Forecast(pub(crate) Aim);

impl Plugin for Forecast {
    fn name(&self) -> &'static str {
        "Forecast"
    }
}

impl Score for Forecast {
    fn is_costly(&self) -> bool {
        true
    }

    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, usage, nodes, leaders, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let (load, forecast) = (&cache.load, cache.load.forecast(pod)?);
        let unbalanced = nodes.intersection(&self.0.extend(cache, &load.columns.unbalanced));
        let packed = unbalanced.intersection(&self.0.extend(cache, &load.columns.packing));
        if !unbalanced.is_empty() && packed.is_empty() && unbalanced.len() == nodes.len() {
            return None;
        }
        let (horizon, run) = (&load.forecasts.horizon, forecast.remaining(Duration::ZERO));
        let finalists = if are_finalists(leaders) { leaders.clone() } else { NodeSet::default() };
        let balanced = |node| {
            if !finalists.contains(node) {
                return load.columns.coming_day_of(node);
            }
            let weights = load.states.get(node).weights;
            100.0 * (1.0 - load.forecasts.of_node(node).level_met_by(&forecast, run, weights, horizon))
        };
        let under_line = pack::under_line(cache, &forecast, usage, &packed.intersection(leaders));
        let score = |node| match (unbalanced.contains(node), packed.contains(node)) {
            (false, _) => balanced(node),
            (true, true) if !under_line.contains(node) => balanced(node).min(NO_SAY) - OVER_LINE,
            (true, _) => NO_SAY,
        };
        let exact = finalists.difference(&unbalanced);
        let mut exceptions: Vec<_> =
            unbalanced.iter().chain(exact.iter()).map(|node| (node.index(), score(node))).collect();
        exceptions.sort_by_key(|(index, _)| *index);
        Some(Scorer::open(move |first, scores| {
            load.columns.coming_day(first, scores);
            let (from, end) = (exceptions.partition_point(|(index, _)| *index < first), first + scores.len());
            for (index, score) in exceptions[from..].iter().take_while(|(index, _)| *index < end) {
                scores[index - first] = *score;
            }
        }))
    }
}
