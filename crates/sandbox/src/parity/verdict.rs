//! What each scheduler made of a pod, in one form.

use std::collections::BTreeMap;

use plimsoll_protos::v1;

/// Each feasible node's weighted scores, without those that are zero.
pub(super) type Scores = BTreeMap<String, BTreeMap<String, i64>>;

#[derive(Debug)]
pub(super) enum Verdict {
    /// With the tally of reasons.
    Rejected(String),
    /// A lone feasible node is not scored.
    Fits { node: Option<String>, scores: Scores },
}

impl Verdict {
    pub(super) fn of_plimsoll(decision: &v1::Decision) -> Self {
        if decision.outcome() == v1::Outcome::Unschedulable {
            return Self::rejected(&decision.message);
        }
        let terms = |it: &v1::Candidate| {
            let terms = it.terms.iter().map(|term| (term.name.clone(), term.score as i64 * term.weight));
            (it.node.clone(), terms.filter(|(_, score)| *score != 0).collect())
        };
        let scored = decision.candidates.iter().filter(|_| decision.feasible > 1);
        Self::Fits { node: Some(decision.node.clone()), scores: scored.map(terms).collect() }
    }

    /// Drops what follows the tally, which is about preemption, or goes into detail.
    pub(super) fn rejected(message: &str) -> Self {
        let ends = [". no new claims", ". preemption: ", ". not found", ". still not", ". dealloc", ". On "]
            .into_iter()
            .filter_map(|suffix| message.find(suffix));
        Self::Rejected(message[..ends.min().unwrap_or(message.len())].trim_end_matches('.').to_owned())
    }

    /// The scores in kube-scheduler's log.
    pub(super) fn logged_scores(log: &str, pod: &str) -> Scores {
        let mut scores = Scores::new();
        for line in log.lines().filter(|line| line.contains("Plugin scored node for pod")) {
            let field = |name| {
                line.split(' ').find_map(|word| word.strip_prefix(name)).unwrap_or_default().trim_matches('"')
            };
            if field("pod=").ends_with(&format!("/{pod}")) {
                let score = field("score=").parse().ok().filter(|score| *score != 0);
                scores
                    .entry(field("node=").into())
                    .or_default()
                    .extend(score.map(|score| (field("plugin=").into(), score)));
            }
        }
        scores
    }

    /// Whether ours, `self`, agrees with theirs. With `by_score` false only the feasible nodes are compared.
    pub(super) fn agrees_with(&self, theirs: &Self, by_score: bool) -> bool {
        match (self, theirs) {
            // kube-scheduler gives up its search for devices after ten seconds, and then has no reason to compare.
            (Self::Rejected(ours), Self::Rejected(theirs)) => {
                ours == theirs || theirs.contains("timed out trying to allocate")
            }
            (Self::Fits { node, scores }, Self::Fits { node: their_node, scores: theirs })
                if theirs.is_empty() =>
            {
                // Either one node was left, or no plugin has scored. Then only their choice is known.
                let is_feasible =
                    |theirs: &String| node.as_ref() == Some(theirs) || scores.contains_key(theirs);
                scores.values().all(BTreeMap::is_empty) && their_node.as_ref().is_none_or(is_feasible)
            }
            (Self::Fits { scores, .. }, Self::Fits { scores: theirs, .. }) if !by_score => {
                scores.keys().eq(theirs.keys())
            }
            (Self::Fits { node, scores }, Self::Fits { scores: theirs, .. }) => {
                let total = |terms: &BTreeMap<_, i64>| terms.values().sum::<i64>();
                let chosen = node.as_ref().and_then(|node| theirs.get(node));
                scores == theirs && chosen.map(total) == theirs.values().map(total).max()
            }
            _ => false,
        }
    }

    /// The first by name of the best-scored nodes.
    pub(super) fn first_of_the_best(&self) -> Option<&String> {
        let Self::Fits { node, scores } = self else { return None };
        scores
            .iter()
            .min_by_key(|(_, terms)| -terms.values().sum::<i64>())
            .map(|(node, _)| node)
            .or(node.as_ref())
    }

    /// The reasons that were given, or the scores that told nodes apart.
    pub(super) fn grounds(&self) -> Vec<String> {
        match self {
            Self::Rejected(message) => {
                let reasons = message.split_once(": ").map_or("", |(_, reasons)| reasons).split(", ");
                let without_names = |reason: &str| reason.split('"').step_by(2).collect::<Vec<_>>().join("…");
                reasons
                    .map(|reason| {
                        without_names(reason.trim_start_matches(|it: char| it.is_ascii_digit() || it == ' '))
                    })
                    .collect()
            }
            Self::Fits { scores, .. } => {
                let mut plugins: Vec<_> = scores.values().flat_map(BTreeMap::keys).collect();
                plugins.sort_unstable();
                plugins.dedup();
                let differs = |plugin: &&String| {
                    scores
                        .values()
                        .any(|it| it.get(*plugin) != scores.values().next().and_then(|it| it.get(*plugin)))
                };
                plugins.into_iter().filter(differs).map(|plugin| format!("score {plugin}")).collect()
            }
        }
    }
}
