//! How the best nodes of a decision compare.

use plimsoll_protos::{Comparison, Loss, v1};
use serde::Serialize;

use crate::output::table;
use crate::spell::{percent, points};
use crate::top::nodes::Used;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Scores {
    candidates: Vec<Candidate>,
    /// The first tier in which the chosen node is ahead of the next.
    deciding_tier: Option<String>,
    /// In the order in which they are compared.
    #[serde(skip)]
    tiers: Vec<Option<String>>,
}

#[derive(Serialize)]
struct Candidate {
    node: String,
    /// Its load without the pod.
    used: Option<Used>,
    total: f64,
    terms: Vec<Term>,
    #[serde(skip)]
    behind_by: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    name: String,
    score: f64,
    weight: i64,
    points: f64,
    /// `None` without load data, and in a decision of a release that stored no tiers.
    tier: Option<String>,
    base_weight: i64,
}

impl Candidate {
    fn terms_of<'a>(&'a self, tier: Option<&'a str>) -> impl Iterator<Item = &'a Term> {
        self.terms.iter().filter(move |term| term.tier.as_deref() == tier)
    }

    fn sum(&self, tier: Option<&str>) -> String {
        points(self.terms_of(tier).map(Term::base_points).sum())
    }
}

impl Term {
    fn base_points(&self) -> f64 {
        self.score * self.base_weight as f64
    }
}

impl Scores {
    pub(super) fn new(decision: &v1::Decision, ranking: &v1::Ranking) -> Self {
        let comparison = Comparison::new(decision, ranking);
        let term = |(index, term @ v1::Term { name, score, weight }): (_, &v1::Term)| {
            let (tier, base_weight) = comparison.rank(index, term);
            let (name, tier) = (name.clone(), tier.map(String::from));
            Term { name, score: *score, weight: *weight, points: score * *weight as f64, tier, base_weight }
        };
        let candidate = |(index, candidate): (_, &v1::Candidate)| Candidate {
            node: candidate.node.clone(),
            used: ranking.loads.get(index).map(|used: &v1::Used| (*used).into()),
            total: candidate.total,
            terms: candidate.terms.iter().enumerate().map(term).collect(),
            behind_by: match comparison.loss(index) {
                Some(Loss { tier: Some(tier), points: gap, .. }) => format!("{} in {tier}", points(gap)),
                Some(loss) => points(loss.points),
                None => "-".into(),
            },
        };
        Self {
            candidates: decision.candidates.iter().enumerate().map(candidate).collect(),
            deciding_tier: comparison.loss(1).and_then(|loss| loss.tier).map(String::from),
            tiers: comparison.tiers().into_iter().map(|tier| tier.map(String::from)).collect(),
        }
    }

    /// A section with the first `shown` nodes. It is empty if there are none.
    pub(super) fn text(&self, shown: usize) -> String {
        let rows = self.rows(shown);
        if rows.is_empty() { String::new() } else { format!("\n\n{}\n{}", Self::TITLE, table(rows)) }
    }

    pub(crate) const TITLE: &str =
        "The best nodes, with their points. The first tier in which they differ decides:";

    /// A header, and then a column for each of the first `shown` nodes.
    pub(crate) fn rows(&self, shown: usize) -> Vec<Vec<String>> {
        let shown = &self.candidates[..shown.min(self.candidates.len())];
        let Some(best) = shown.first() else { return Vec::new() };
        let untiered = usize::from(best.terms.iter().all(|term| term.tier.is_none()));
        let row = |head: [&str; 3], cell: &dyn Fn(&Candidate) -> String| -> Vec<String> {
            head.map(String::from).into_iter().skip(untiered).chain(shown.iter().map(cell)).collect()
        };
        let mut rows = vec![row(["TIER", "TERM", "WEIGHT"], &|candidate| candidate.node.clone())];
        if best.used.is_some() {
            rows.push(row(["", "(CPU in use)", ""], &|it| percent(it.used.and_then(|used| used.cpu))));
            rows.push(row(["", "(memory in use)", ""], &|it| percent(it.used.and_then(|used| used.memory))));
        }
        for tier in self.tiers.iter().map(Option::as_deref) {
            let name = tier.unwrap_or_default();
            let is_tied = shown.iter().all(|candidate| candidate.sum(tier) == best.sum(tier));
            if is_tied && tier.is_some() && tier != self.deciding_tier.as_deref() && shown.len() > 1 {
                rows.push(row([name, "(a tie)", ""], &|candidate| candidate.sum(tier)));
                continue;
            }
            for (index, term) in best.terms_of(tier).enumerate() {
                let cell = |candidate: &Candidate| {
                    candidate
                        .terms_of(tier)
                        .nth(index)
                        .map(|term| points(term.base_points()))
                        .unwrap_or_default()
                };
                let weight = points(term.base_weight as f64);
                rows.push(row(
                    [if index == 0 { name } else { "" }, &term.name, weight.trim_end_matches(".0")],
                    &cell,
                ));
            }
            if best.terms_of(tier).count() > 1 {
                rows.push(row(["", "Sum", ""], &|candidate| candidate.sum(tier)));
            }
        }
        if shown.len() > 1 {
            rows.push(row(["", "Behind by", ""], &|candidate| candidate.behind_by.clone()));
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_engine::Tier;

    use super::*;

    const TERMS: [(&str, &str, u32, i64); 3] = [
        ("Load", "Utilisation", 20, 20),
        ("OutOfDanger", "Safety", 1, 1_000_000_000),
        ("WithinLimits", "Limits", 1, 5000),
    ];

    fn decision(scores: [[f64; 3]; 2]) -> v1::Decision {
        let term = |((name, _, _, weight), score): ((&str, _, _, _), _)| v1::Term {
            name: name.into(),
            score,
            weight,
        };
        let candidate = |(node, scores): (&str, [f64; 3])| v1::Candidate {
            node: node.into(),
            total: 0.0,
            terms: TERMS.into_iter().zip(scores).map(term).collect(),
        };
        v1::Decision {
            candidates: ["a", "b"].into_iter().zip(scores).map(candidate).collect(),
            ..Default::default()
        }
    }

    fn lines(scores: &Scores) -> Vec<String> {
        scores
            .rows(3)
            .iter()
            .map(|row| row.join(" ").split_whitespace().collect::<Vec<_>>().join(" "))
            .collect()
    }

    #[test]
    fn the_first_tier_that_differs_decides_and_those_that_tie_are_folded() {
        let mut ranking = v1::Ranking::default();
        for (_, tier, base_weight, _) in TERMS {
            let mut rank = v1::TermRank::default();
            (rank.tier, rank.base_weight) = (tier.into(), base_weight);
            ranking.terms.push(rank);
        }
        let scores = Scores::new(&decision([[10.0, 100.0, 100.0], [90.0, 100.0, 0.0]]), &ranking);
        assert_eq!(scores.deciding_tier.as_deref(), Some("Limits"));
        assert_eq!(
            lines(&scores),
            [
                "TIER TERM WEIGHT a b",
                "Safety (a tie) 100.0 100.0",
                "Limits WithinLimits 1 100.0 0.0",
                "Utilisation Load 20 200.0 1,800.0",
                "Behind by - 100.0 in Limits",
            ]
        );
    }

    #[test]
    fn a_decision_that_was_stored_without_tiers_shows_its_full_weights() {
        let lines =
            lines(&Scores::new(&decision([[10.0, 0.0, 100.0], [90.0, 0.0, 0.0]]), &v1::Ranking::default()));
        assert_eq!(lines[0], "TERM WEIGHT a b");
        assert_eq!(
            lines[3..],
            ["WithinLimits 5,000 500,000.0 0.0", "Sum 500,200.0 1,800.0", "Behind by - 498,400.0"]
        );
    }

    #[test]
    fn the_tiers_are_compared_in_the_engines_order() {
        assert!(Tier::IN_ORDER.iter().map(|tier| tier.name()).eq(plimsoll_protos::TIERS));
    }
}
