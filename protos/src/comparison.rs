//! Why one node was put before another. `plimsoll explain` and a decision's trace both say it in these words.

use crate::v1;

/// The tiers, in the order in which they are compared.
pub const TIERS: [&str; 6] = ["Safety", "Preference", "Limits", "Spread", "Devices", "Utilisation"];
/// Sums that differ by less are equal, as they are to the engine.
const TIE: f64 = 1e-6;

/// A decision's candidates, with the tiers of their terms.
#[derive(Clone, Copy, Debug)]
pub struct Comparison<'a> {
    decision: &'a v1::Decision,
    ranking: &'a v1::Ranking,
}

/// Where a candidate has fallen behind the chosen node.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Loss<'a> {
    /// The first tier in which the two differ. `None` if all terms made one sum.
    pub tier: Option<&'a str>,
    /// By how many points.
    pub points: f64,
    /// The term in which it has lost most of them.
    pub term: &'a str,
}

impl<'a> Comparison<'a> {
    /// A ranking that is empty, as that of a decision which was stored without one, gives each term its full weight.
    pub fn new(decision: &'a v1::Decision, ranking: &'a v1::Ranking) -> Self {
        Self { decision, ranking }
    }

    /// The tier of the term with this index, and its weight there.
    pub fn rank(self, index: usize, term: &v1::Term) -> (Option<&'a str>, i64) {
        self.ranking.terms.get(index).map_or((None, term.weight), |rank| {
            (Some(rank.tier.as_str()).filter(|tier| !tier.is_empty()), rank.base_weight.into())
        })
    }

    /// The tiers that have any term, in their order. One of a later release comes last.
    pub fn tiers(self) -> Vec<Option<&'a str>> {
        let terms = self.decision.candidates.iter().take(1).flat_map(|best| best.terms.iter().enumerate());
        let mut tiers: Vec<_> = terms.map(|(index, term)| self.rank(index, term).0).collect();
        tiers.sort_by_key(|tier| {
            (TIERS.iter().position(|it| Some(*it) == *tier).unwrap_or(usize::MAX), *tier)
        });
        tiers.dedup();
        tiers
    }

    /// For the candidate with this index. `None` if it ties with the chosen node.
    pub fn loss(self, candidate: usize) -> Option<Loss<'a>> {
        let (best, other) = (self.decision.candidates.first()?, self.decision.candidates.get(candidate)?);
        self.tiers().into_iter().find_map(|tier| {
            let gaps =
                best.terms.iter().zip(&other.terms).enumerate().filter_map(|(index, (own, theirs))| {
                    let (its_tier, weight) = self.rank(index, own);
                    (its_tier == tier)
                        .then_some((own.name.as_str(), (own.score - theirs.score) * weight as f64))
                });
            let points = gaps.clone().map(|(_, gap)| gap).sum::<f64>();
            let (term, _) = gaps.max_by(|a, b| a.1.total_cmp(&b.1))?;
            (points.abs() > TIE).then_some(Loss { tier, points, term })
        })
    }

    /// Such as `CPU 12%, memory 30%`, if either is known.
    pub fn load(self, candidate: usize) -> Option<String> {
        let used = self.ranking.loads.get(candidate)?;
        let figures = [("CPU", used.cpu), ("memory", used.memory)].into_iter();
        let figures: Vec<_> =
            figures.filter_map(|(name, it)| Some(format!("{name} {:.0}%", 100.0 * it?))).collect();
        (!figures.is_empty()).then(|| figures.join(", "))
    }

    /// The chosen node and why, to follow "went to": `a (CPU 5%) rather than b (CPU 40%), because it was less loaded`.
    pub fn choice(self) -> String {
        let node = |index: usize| {
            let name = &self.decision.candidates.get(index)?.node;
            Some(self.load(index).map_or_else(|| name.clone(), |load| format!("{name} ({load})")))
        };
        let Some(best) = node(0) else { return self.decision.node.clone() };
        match (node(1), self.loss(1)) {
            (None, _) => format!("{best}, {}", self.alone()),
            (Some(next), None) => format!("{best}, which tied with {next} and won by chance"),
            (Some(next), Some(Loss { tier, term, .. })) => {
                let tier = tier.map(|tier| format!(" (the tier {tier})")).unwrap_or_default();
                format!("{best} rather than {next}, because {}{tier}", self.merit(term))
            }
        }
    }

    fn alone(self) -> &'static str {
        let was_rejected_by = |filter: &str| self.decision.rejections.iter().any(|it| it.filter == filter);
        if was_rejected_by("NominatedNode") {
            "where room had been made for it"
        } else if was_rejected_by("Load") {
            "the only node that could take it and was within its load limits"
        } else if was_rejected_by("Rebalancing") {
            "the only node that could take it, but for the one that its workload had just been moved off"
        } else {
            "the only node that could take it"
        }
    }

    /// What it says of a node to be ahead in this term.
    fn merit(self, term: &str) -> String {
        let merit = match term {
            "OutOfDanger" => "it was further from its kubelet's evictions",
            "TaintToleration" => "it had fewer PreferNoSchedule taints",
            "NodeAffinity" => "it matched more of the pod's preferred node affinity",
            "InterPodAffinity" => "it suited the preferred pod affinity and anti-affinity better",
            "PodTopologySpread" => "it spread the pod's replicas more evenly",
            "WithinLimits" => "it had more room for the pod within its load limits",
            "SpreadByNode" => "it had fewer of the pod's replicas",
            "SpreadByZone" => "its zone had fewer of the pod's replicas",
            "Load" | "Forecast" if self.is_busier() => {
                "its load suited the pod better, as the strategy and forecasts have it"
            }
            "Load" => "it was less loaded",
            "Forecast" => "it was forecast to be less loaded while the pod runs",
            "Complement" => "its pods' requests suited the pod's own use better",
            "Contention" => "its disks, network and CPU queues were less busy",
            "NodeResourcesFit" => "the share of it that was requested suited the scoring strategy better",
            "NodeResourcesBalancedAllocation" => "its requests of CPU and memory stayed more even",
            "ImageLocality" => "it had more of the pod's images already",
            other => return format!("it scored higher in {other}"),
        };
        merit.into()
    }

    /// Whether the chosen node was no less loaded than the next in any way that is shown, as under `pack`.
    fn is_busier(self) -> bool {
        matches!(&self.ranking.loads[..], [best, next, ..] if best.cpu >= next.cpu && best.memory >= next.memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: [(&str, &str, u32); 3] =
        [("Load", "Utilisation", 20), ("OutOfDanger", "Safety", 1), ("WithinLimits", "Limits", 1)];

    fn choice(candidates: &[(f64, [f64; 3])]) -> String {
        let (mut decision, mut ranking) = (v1::Decision::default(), v1::Ranking::default());
        ranking.terms =
            TERMS.map(|(_, tier, base_weight)| v1::TermRank { tier: tier.into(), base_weight }).into();
        for (node, (cpu, scores)) in ('a'..).zip(candidates) {
            let terms = TERMS.iter().zip(*scores).map(|(term, score)| v1::Term {
                name: term.0.into(),
                score,
                weight: 1,
            });
            decision.candidates.push(v1::Candidate { node: node.into(), total: 0.0, terms: terms.collect() });
            ranking.loads.push(v1::Used { cpu: Some(*cpu), memory: None });
        }
        Comparison::new(&decision, &ranking).choice()
    }

    #[test]
    fn the_first_tier_that_differs_gives_the_reason() {
        assert_eq!(
            choice(&[(0.6, [10.0, 100.0, 100.0]), (0.1, [90.0, 100.0, 0.0])]),
            "a (CPU 60%) rather than b (CPU 10%), because it had more room for the pod within its load limits (the tier Limits)"
        );
        assert_eq!(
            choice(&[(0.1, [90.0; 3]), (0.4, [60.0, 90.0, 90.0])]),
            "a (CPU 10%) rather than b (CPU 40%), because it was less loaded (the tier Utilisation)"
        );
    }

    #[test]
    fn a_busier_node_is_never_called_less_loaded() {
        assert!(choice(&[(0.5, [90.0; 3]), (0.1, [60.0, 90.0, 90.0])]).contains("as the strategy"));
    }

    #[test]
    fn a_tie_and_a_lone_node_say_so() {
        assert_eq!(
            choice(&[(0.1, [1.0; 3]); 2]),
            "a (CPU 10%), which tied with b (CPU 10%) and won by chance"
        );
        assert_eq!(choice(&[(0.1, [1.0; 3])]), "a (CPU 10%), the only node that could take it");
    }
}
