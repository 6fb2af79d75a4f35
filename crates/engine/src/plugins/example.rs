//! The plugin that the page on contributing shows. Only its test registers it.

use crate::cache::Cache;
use crate::framework::{Diagnosis, Filter, PerNode, Plugin, Reason, Score, ScoreContext, Scorer};
use crate::model::{Node, Pod};

const SPOT: &str = "example.com/spot";
const MAY_VANISH: Reason = Reason::unresolvable("node(s) could be taken away at short notice");

/// Keeps system-critical pods off spot nodes, and draws the others to them.
#[derive(Debug)]
pub(crate) struct SpotNodes;

impl Plugin for SpotNodes {
    fn name(&self) -> &'static str {
        "SpotNodes"
    }
}

impl Filter for SpotNodes {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if pod.is_system_critical() {
            diagnosis.reject(MAY_VANISH, cache.nodes.topology(SPOT).nodes.clone());
        }
    }

    fn admits_node(&self, _: &Cache, pod: &Pod, node: &Node) -> bool {
        !pod.is_system_critical() || node.labels.get(SPOT).is_none()
    }
}

impl Score for SpotNodes {
    fn score<'a>(&self, cache: &'a Cache, _: ScoreContext) -> Option<Scorer<'a>> {
        let marks = cache.nodes.topology(SPOT).nodes.iter().map(|node| (node, 100));
        Some(PerNode::of(cache, marks).into_scorer())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Engine;
    use crate::testing::{at, node, pod};

    #[test]
    fn the_page_shows_this_very_code() {
        let (_, code) = include_str!("example.rs").split_once("\n\n").unwrap();
        let (code, _) = code.split_once("\n#[cfg(test)]").unwrap();
        assert!(include_str!("../../../../docs/contributing.md").contains(code));
    }

    #[test]
    fn it_filters_scores_and_wakes_once_it_is_registered() {
        let mut engine = Engine::with("", [node("spot", &[(SPOT, "true")])]);
        engine.profile_mut().add_filter(SpotNodes);
        engine.profile_mut().add_score(SpotNodes, 5_u32);
        let critical = Pod { priority: 2_000_000_000, ..pod("dns", 0) };
        assert!(engine.submit(critical, 0).answer().contains("1 node(s) could be taken away"));

        engine.set_node(node("steady", &[]));
        assert_eq!(engine.schedule_next(at(0), drop).unwrap().1.answer(), "steady");
        engine.run(pod("busy", 4000), "spot");
        assert_eq!(engine.submit(pod("batch", 100), 0).answer(), "spot");
    }
}
