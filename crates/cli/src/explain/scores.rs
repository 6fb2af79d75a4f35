//! How the best nodes of a decision compare.

use plimsoll_engine::Tier;
use plimsoll_protos::v1;
use serde::Serialize;

use crate::output::{plain, table};
use crate::spell::points;

/// Sums that differ by less are equal, as they are to the engine.
const TIE: f64 = 1e-6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scores {
    candidates: Vec<Candidate>,
    /// The first tier in which the chosen node is ahead of the next.
    deciding_tier: Option<String>,
}

#[derive(Serialize)]
struct Candidate {
    node: String,
    total: f64,
    terms: Vec<Term>,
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

    fn sum(&self, tier: Option<&str>) -> f64 {
        self.terms_of(tier).map(Term::base_points).sum()
    }

    /// In the order in which they are compared. One of a later release comes last.
    fn tiers(&self) -> Vec<Option<&str>> {
        let place = |name: Option<&str>| Tier::IN_ORDER.iter().position(|tier| Some(tier.name()) == name);
        let mut tiers: Vec<_> = self.terms.iter().map(|term| term.tier.as_deref()).collect();
        tiers.sort_by_key(|tier| (place(*tier).unwrap_or(usize::MAX), *tier));
        tiers.dedup();
        tiers
    }

    /// The first tier in which it differs from `best`, and by how much it is behind there.
    fn loss<'a>(&self, best: &'a Self) -> Option<(Option<&'a str>, f64)> {
        best.tiers()
            .into_iter()
            .map(|tier| (tier, best.sum(tier) - self.sum(tier)))
            .find(|(_, gap)| gap.abs() > TIE)
    }
}

impl Term {
    fn base_points(&self) -> f64 {
        self.score * self.base_weight as f64
    }
}

impl Scores {
    pub(super) fn new(candidates: Vec<v1::Candidate>, ranking: &v1::Ranking) -> Self {
        let term = |(index, v1::Term { name, score, weight })| {
            let rank: Option<&v1::TermRank> = ranking.terms.get(index);
            let tier = rank.map(|rank| rank.tier.clone()).filter(|tier| !tier.is_empty());
            let base_weight = rank.map_or(weight, |rank| rank.base_weight.into());
            Term { name, score, weight, points: score * weight as f64, tier, base_weight }
        };
        let candidate = |v1::Candidate { node, total, terms }| Candidate {
            node,
            total,
            terms: terms.into_iter().enumerate().map(term).collect(),
        };
        let candidates: Vec<_> = candidates.into_iter().map(candidate).collect();
        let deciding_tier = match &candidates[..] {
            [best, next, ..] => next.loss(best).and_then(|(tier, _)| tier).map(String::from),
            _ => None,
        };
        Self { candidates, deciding_tier }
    }

    /// A section with the first `shown` nodes. It is empty if there are none.
    pub(super) fn text(&self, shown: usize) -> String {
        let shown = &self.candidates[..shown.min(self.candidates.len())];
        let Some(best) = shown.first() else { return String::new() };
        let row = |head: [&str; 3], cell: &dyn Fn(&Candidate) -> String| -> Vec<String> {
            head.map(String::from).into_iter().chain(shown.iter().map(cell)).collect()
        };
        let mut rows = vec![row(["TIER", "TERM", "WEIGHT"], &|candidate| candidate.node.clone())];
        for tier in best.tiers() {
            let name = tier.unwrap_or_default();
            let is_tied = shown.iter().all(|candidate| (candidate.sum(tier) - best.sum(tier)).abs() <= TIE);
            if is_tied && tier.is_some() && shown.len() > 1 {
                rows.push(row([name, "(a tie)", ""], &|candidate| points(candidate.sum(tier))));
                continue;
            }
            for (index, term) in best.terms_of(tier).enumerate() {
                let cell = |candidate: &Candidate| {
                    let term = candidate.terms_of(tier).nth(index);
                    term.map(|term| format!("{} ({:.1})", points(term.base_points()), term.score))
                        .unwrap_or_default()
                };
                let weight = points(term.base_weight as f64);
                rows.push(row(
                    [if index == 0 { name } else { "" }, &term.name, weight.trim_end_matches(".0")],
                    &cell,
                ));
            }
            if best.terms_of(tier).count() > 1 {
                rows.push(row(["", "Sum", ""], &|candidate| points(candidate.sum(tier))));
            }
        }
        if shown.len() > 1 {
            rows.push(row(["", "Behind by", ""], &|candidate| match candidate.loss(best) {
                Some((Some(tier), gap)) => format!("{} in {tier}", points(gap)),
                Some((None, gap)) => points(gap),
                None => "-".into(),
            }));
        }
        let untiered = usize::from(best.terms.iter().all(|term| term.tier.is_none()));
        let table = table(rows.into_iter().map(|row| row.into_iter().skip(untiered)));
        format!("\n\n{}Points, and the scores that they are weighted from:\n{table}", plain(&self.verdict()))
    }

    fn verdict(&self) -> String {
        let [best, next, ..] = &self.candidates[..] else { return String::new() };
        match next.loss(best) {
            Some((Some(tier), _)) => format!("The tier {tier} put {} before {}. ", best.node, next.node),
            Some((None, _)) => String::new(),
            None => format!("{} and {} tied, and chance decided. ", best.node, next.node),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: [(&str, &str, u32, i64); 3] = [
        ("Load", "Utilisation", 20, 20),
        ("OutOfDanger", "Safety", 1, 1_000_000_000),
        ("WithinLimits", "Limits", 1, 5000),
    ];

    fn candidates(scores: [[f64; 3]; 2]) -> Vec<v1::Candidate> {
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
        ["a", "b"].into_iter().zip(scores).map(candidate).collect()
    }

    fn ranking() -> v1::Ranking {
        let mut ranking = v1::Ranking::default();
        for (_, tier, base_weight, _) in TERMS {
            let mut rank = v1::TermRank::default();
            (rank.tier, rank.base_weight) = (tier.into(), base_weight);
            ranking.terms.push(rank);
        }
        ranking
    }

    fn lines(scores: &Scores) -> Vec<String> {
        scores
            .text(3)
            .trim()
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect()
    }

    #[test]
    fn the_first_tier_that_differs_decides_and_those_that_tie_are_folded() {
        let scores = Scores::new(candidates([[10.0, 100.0, 100.0], [90.0, 100.0, 0.0]]), &ranking());
        assert_eq!(scores.deciding_tier.as_deref(), Some("Limits"));
        assert_eq!(
            lines(&scores),
            [
                "The tier Limits put a before b. Points, and the scores that they are weighted from:",
                "TIER TERM WEIGHT a b",
                "Safety (a tie) 100.0 100.0",
                "Limits WithinLimits 1 100.0 (100.0) 0.0 (0.0)",
                "Utilisation Load 20 200.0 (10.0) 1,800.0 (90.0)",
                "Behind by - 100.0 in Limits",
            ]
        );
    }

    #[test]
    fn a_tie_in_every_tier_is_put_down_to_chance() {
        let scores = Scores::new(candidates([[10.0, 100.0, 100.0]; 2]), &ranking());
        assert_eq!(scores.deciding_tier, None);
        assert!(lines(&scores)[0].starts_with("a and b tied, and chance decided."));
    }

    #[test]
    fn a_decision_that_was_stored_without_tiers_shows_its_full_weights() {
        let scores = Scores::new(candidates([[10.0, 0.0, 100.0], [90.0, 0.0, 0.0]]), &v1::Ranking::default());
        let lines = lines(&scores);
        assert_eq!(lines[1], "TERM WEIGHT a b");
        assert_eq!(
            lines[4..],
            [
                "WithinLimits 5,000 500,000.0 (100.0) 0.0 (0.0)",
                "Sum 500,200.0 1,800.0",
                "Behind by - 498,400.0"
            ]
        );
    }
}
