//! What the extenders' [advice](crate::framework::Advice) does besides rejecting nodes.

use crate::cache::{Cache, EventKind};
use crate::framework::{EXTENDER, PerNode, Plugin, Score, ScoreContext, Scorer, Tier};
use crate::model::Pod;

/// Counts the extenders' scores as preferences, and wakes the pods that they have rejected.
#[derive(Debug)]
pub(crate) struct Extenders;

impl Plugin for Extenders {
    fn name(&self) -> &'static str {
        EXTENDER
    }

    /// Nothing is known of what they look at.
    fn events(&self) -> &'static [EventKind] {
        use EventKind::{Namespace, Node, NodeMetadata, PodRelease, PodUpdate, Storage};
        &[Node, NodeMetadata, PodRelease, PodUpdate, Namespace, Storage]
    }
}

impl Score for Extenders {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Preference
    }

    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        let scores = Some(&context.advice?.nodes.as_ref()?.scores).filter(|scores| !scores.is_empty())?;
        let known = scores.iter().filter_map(|(node, score)| Some((cache.nodes.id(node)?, *score)));
        Some(PerNode::of(cache, known).into_scorer())
    }
}
