//! Prefers the node whose cost over the next 24 hours rises least.

use std::time::Duration;

use super::Aim;
use crate::cache::{Cache, NodeSet};
use crate::framework::{FINALISTS, Plugin, Score, ScoreContext, Scorer};

/// 100 less the load, in percent, that the pod meets on a node. It has a say only where load is balanced.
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
        ScoreContext { pod, nodes, leaders, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let (load, forecast) = (&cache.load, cache.load.forecast(pod)?);
        let unbalanced = nodes.intersection(&self.0.extend(cache, &load.columns.unbalanced));
        if !unbalanced.is_empty() && unbalanced.len() == nodes.len() {
            return None;
        }
        let (horizon, run) = (&load.forecasts.horizon, forecast.remaining(Duration::ZERO));
        let finalists =
            if leaders.len() <= FINALISTS { leaders.difference(&unbalanced) } else { NodeSet::default() };
        let exact = finalists.iter().map(|node| {
            let weights = load.states.get(node).weights;
            (
                node.index(),
                100.0 * (1.0 - load.forecasts.of_node(node).level_met_by(&forecast, run, weights, horizon)),
            )
        });
        let mut exceptions: Vec<_> =
            unbalanced.iter().map(|node| (node.index(), 50.0)).chain(exact).collect();
        exceptions.sort_by_key(|(index, _)| *index);
        Some(Box::new(move |first, scores| {
            load.columns.coming_day(first, scores);
            let (from, end) = (exceptions.partition_point(|(index, _)| *index < first), first + scores.len());
            for (index, score) in exceptions[from..].iter().take_while(|(index, _)| *index < end) {
                scores[index - first] = *score;
            }
        }))
    }
}
