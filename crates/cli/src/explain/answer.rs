//! The one sentence that answers what became of a pod.

use plimsoll_protos::{Comparison, v1};

use super::fit::Fit;
use crate::moves::Move;
use crate::spell::count;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Tense {
    /// The pod exists.
    #[default]
    Present,
    /// It has gone.
    Past,
    /// It is a manifest's.
    Conditional,
}

pub(super) struct Answer<'a> {
    pub(super) decision: &'a v1::Decision,
    pub(super) ranking: &'a v1::Ranking,
    pub(super) fit: Option<&'a v1::Fit>,
    pub(super) moved: Option<&'a Move>,
    pub(super) tense: Tense,
}

impl Answer<'_> {
    pub(super) fn sentence(&self) -> String {
        let pod = format!("{}/{}", self.decision.namespace, self.decision.pod);
        let sentence = match (self.moved, self.fit) {
            (Some(moved), _) => {
                let next = moved
                    .replacement
                    .as_ref()
                    .map(|it| format!(", and {} has replaced it on {}", it.pod, it.node));
                format!("{pod} {}{}", moved.story(), next.unwrap_or_default())
            }
            (_, Some(fit)) if fit.wanted > 1 => self.of_replicas(&pod, fit),
            (_, Some(v1::Fit { wanted: 0, stuck: None, .. })) => {
                format!("{pod} has no replicas, and one {}", self.of_one())
            }
            _ => format!("{pod} {}", self.of_one()),
        };
        let actual = Some(&self.decision.actual_node).filter(|node| !node.is_empty());
        let actual = actual.map(|node| format!("; another scheduler put it on {node}")).unwrap_or_default();
        format!("{}{actual}.", sentence.trim_end_matches('.'))
    }

    fn of_one(&self) -> String {
        // A DaemonSet's only pod is judged on its own node.
        let stuck = self.fit.and_then(|fit| fit.stuck.as_ref()).filter(|_| self.tense == Tense::Conditional);
        let decision @ v1::Decision { message, nominated_node, .. } = stuck.unwrap_or(self.decision);
        let choice = || Comparison::new(decision, self.ranking).choice();
        let waits = match self.tense {
            _ if !decision.actual_node.is_empty() => "would wait",
            Tense::Present => "waits",
            Tense::Past => "waited",
            Tense::Conditional => "would wait",
        };
        match (decision.outcome(), self.remedy()) {
            (v1::Outcome::Bound, _) => format!("went to {}", choice()),
            (v1::Outcome::Proposed, _) => format!("would go to {}", choice()),
            (v1::Outcome::BindFailed, _) => {
                format!("was meant for {}, but was not bound: {message}", decision.node)
            }
            _ if !nominated_node.is_empty() && waits == "would wait" => {
                format!("would preempt pods to get {nominated_node}")
            }
            _ if !nominated_node.is_empty() => {
                format!("{waits} for room that is being made on {nominated_node}")
            }
            (_, Some(remedy)) if waits == "would wait" => format!("would wait; it {remedy}"),
            (_, Some(remedy)) => format!("{waits}, but {remedy}"),
            _ if message.is_empty() => waits.into(),
            _ => format!("{waits}: {message}"),
        }
    }

    fn of_replicas(&self, pod: &str, fit: &v1::Fit) -> String {
        let Fit { replicas, fitting, nodes, .. } = Fit::new(fit);
        let place = match &nodes[..] {
            [] => String::new(),
            [only] => format!(", on {}", only.node),
            _ => format!(", on {}", count(nodes.len() as u64, "node")),
        };
        let Some(stuck) = &fit.stuck else {
            let which = match (fitting, replicas) {
                (2, 2) => "Both".into(),
                _ if fitting == replicas => format!("All {replicas}"),
                _ => format!("The first {fitting} of the {replicas}"),
            };
            return format!("{which} pods of {pod} would fit{place}");
        };
        let (how_many, next) =
            if fitting == 0 { ("None".into(), "one") } else { (format!("Only {fitting}"), "the next") };
        let rest = match self.remedy() {
            _ if !stuck.nominated_node.is_empty() => {
                format!("; {next} would preempt pods to get {}", stuck.nominated_node)
            }
            Some(remedy) => format!("; {next} {remedy}"),
            None => format!(": {}", stuck.message),
        };
        format!("{how_many} of the {replicas} pods of {pod} would fit{place}{rest}")
    }

    fn remedy(&self) -> Option<&str> {
        Some(&self.fit?.remedies.first()?.outcome)
    }
}
