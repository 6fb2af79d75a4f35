//! The preferences that rank the nodes which can take a pod.

use std::sync::Arc;

use plimsoll_load::estimate::Usage;

use super::{Advice, PerNode, Plugin, Scorer, Tier};
use crate::cache::{Cache, NodeSet};
use crate::model::Pod;

/// How many nodes a [costly](Score::is_costly) score judges exactly.
pub(crate) const FINALISTS: usize = 16;

/// Whether so few nodes are left that each can be judged by itself.
pub(crate) fn are_finalists(nodes: &NodeSet) -> bool {
    nodes.len_up_to(FINALISTS + 1) <= FINALISTS
}

/// A preference among nodes. Every method is a question, and so there is nothing to undo.
pub(crate) trait Score: Plugin {
    /// The tier in which it counts for this pod.
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Utilisation
    }

    /// From 0 to 100 for each of the context's nodes, or `None` if it has nothing to say of this pod. It runs once
    /// for each attempt that leaves a node, after the scores of the tiers above. The scorer is called many times.
    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>>;

    /// Whether it has a say among these nodes that kube-scheduler's one sum would drown, even without load data.
    fn calls_for_tiers(&self, _: &Cache, _: &NodeSet) -> bool {
        false
    }

    /// For one of [these](Scores::with_load): whether it is left out while there is no load data.
    fn needs_load(&self) -> bool {
        true
    }

    /// What its weight is multiplied by at present.
    fn emphasis(&self, _: &Cache) -> u32 {
        1
    }

    /// Whether it costs so much that it is exact only for the leaders, and only if they are at most [`FINALISTS`].
    /// Among more, the tier's rough sums choose a few, and it is asked again.
    fn is_costly(&self) -> bool {
        false
    }

    /// How near each of `nodes` is to pods that this one asks to be apart from, in any unit. A soft filter asks,
    /// so that it does not force them together. `None` if the pod asks for nothing of the kind.
    fn crowding(&self, _: &Cache, _: &Pod, _: &NodeSet) -> Option<PerNode> {
        None
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ScoreContext<'a> {
    pub(crate) pod: &'a Pod,
    /// What it is expected to use. Nothing, where estimates play no part.
    pub(crate) usage: Usage,
    /// The nodes that can take it.
    pub(crate) nodes: &'a NodeSet,
    /// Those of them that tie for first place in the tiers above.
    pub(crate) leaders: &'a NodeSet,
    /// What extenders have said.
    pub(crate) advice: Option<&'a Advice>,
}

/// A score that a profile gives a negative weight.
#[derive(Debug)]
pub(super) struct Reversed(pub(super) Arc<dyn Score>);

impl Plugin for Reversed {
    fn name(&self) -> &'static str {
        self.0.name()
    }
}

impl Score for Reversed {
    fn tier(&self, pod: &Pod) -> Tier {
        self.0.tier(pod)
    }

    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        let scorer = self.0.score(cache, context)?;
        Some(Scorer::open(move |first, scores| {
            scorer.fill(first, scores);
            for score in scores {
                *score = 0.0 - *score;
            }
        }))
    }
}

/// A profile's scores, each with its weight.
#[derive(Debug)]
pub(crate) struct Scores {
    pub(super) always: Vec<(Arc<dyn Score>, u32)>,
    /// These count, and so do tiers, only while some node has load data or one of them
    /// [calls for that](Score::calls_for_tiers). Otherwise there is one sum, as in kube-scheduler.
    pub(super) with_load: Vec<(Arc<dyn Score>, u32)>,
    /// What a tier's weights are multiplied by in a [`Term`](super::Term). No rank depends on it.
    pub(super) multiplier: fn(Tier) -> i64,
}

impl Scores {
    pub(crate) fn crowdings(
        &self,
        cache: &Cache,
        pod: &Pod,
        nodes: &NodeSet,
    ) -> impl Iterator<Item = PerNode> {
        self.always.iter().filter_map(move |(score, _)| score.crowding(cache, pod, nodes))
    }
}
