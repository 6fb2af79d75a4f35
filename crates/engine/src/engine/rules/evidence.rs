//! Weighs the latest placements. Any one of them may come of a race, so only a pattern counts.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::sighting::{SAMPLE, Sighting, Sign};
use crate::cache::Cache;
use crate::config::PluginName;
use crate::model::Name;

/// How many placements are remembered.
const WINDOW: usize = 1000;

/// A pattern in kube-scheduler's placements that the known rules do not explain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnknownRule {
    /// So many pods have gone to nodes that are rejected for this reason.
    NoFit(usize, String),
    /// So many replicas have gone to a worse node in an emptier zone.
    EvenZones(usize),
    /// So many pods have gone to the fullest node.
    Packing(usize),
    /// These nodes keep being passed over.
    UnusedNodes(Vec<Name>),
    /// So many pods have gone to a worse node, in none of those ways.
    OtherScores(usize),
}

impl fmt::Display for UnknownRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        match self {
            Self::NoFit(pods, reason) => write!(
                f,
                "{pods} pods went where Plimsoll sees no fit ({reason}), as with ignored resources or a disabled filter"
            ),
            Self::EvenZones(pods) => write!(
                f,
                "{pods} replicas went to an emptier zone than the known rules choose, as with default spread constraints"
            ),
            Self::Packing(pods) => write!(f, "{pods} pods went to the fullest node, as with MostAllocated"),
            Self::UnusedNodes(nodes) => {
                write!(f, "pods keep passing over {}", nodes[..nodes.len().min(SHOWN)].join(", "))?;
                if nodes.len() > SHOWN {
                    write!(f, " and {} more", nodes.len() - SHOWN)?;
                }
                write!(f, " for worse nodes, as with addedAffinity, an extender or packing")
            }
            Self::OtherScores(pods) => write!(
                f,
                "{pods} pods went to a worse node than the known rules choose, as with other weights or an extender"
            ),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// The oldest first.
    signs: VecDeque<Sign>,
    snubs: BTreeMap<Name, Snub>,
}

/// A node that has outscored the chosen one, and has had no pod since.
#[derive(Debug, Default)]
struct Snub {
    /// How many times in a row.
    times: usize,
    /// How many placements ago it last did.
    age: usize,
    is_proven: bool,
}

impl Evidence {
    pub(super) fn len(&self) -> usize {
        self.signs.len()
    }

    pub(super) fn add(&mut self, sign: Sign) {
        if self.signs.len() == WINDOW {
            self.signs.pop_front();
        }
        self.signs.push_back(sign);
    }

    pub(super) fn see_used(&mut self, node: &str) {
        self.snubs.remove(node);
    }

    pub(super) fn see_passed_over(&mut self, cache: &Cache, Sighting { fitting, better, .. }: &Sighting) {
        self.snubs.retain(|name, snub| {
            snub.age += 1;
            let stands = |node| snub.is_proven || better.contains(node) || !fitting.contains(node);
            snub.age < WINDOW && cache.nodes.existing(name).is_some_and(stands)
        });
        for node in better.iter() {
            let snub = self.snubs.entry(cache.nodes.name(node).clone()).or_default();
            (snub.times, snub.age) = (snub.times + 1, 0);
        }
    }

    /// Call this while no binding is late, since a node may have been chosen for that one.
    pub(super) fn prove_snubs(&mut self, nodes: usize) {
        // A node has at least SAMPLE chances in `nodes` of being looked at, and then beats any worse one.
        let enough = if nodes <= SAMPLE { 10 } else { 20 * nodes / SAMPLE };
        self.snubs.values_mut().for_each(|snub| snub.is_proven |= snub.times >= enough);
    }

    pub(super) fn unknown_rules(&self) -> Vec<UnknownRule> {
        let count = |wanted: Sign| self.signs.iter().filter(|sign| **sign == wanted).count();
        let [fullest, evener, crowded, worse] =
            [Sign::Fullest, Sign::EvenerZone, Sign::CrowdedZone, Sign::Worse].map(count);
        let is_pattern =
            |pods: usize, least: usize, percent: usize| pods >= least && 100 * pods >= percent * self.len();

        let mut rejections = BTreeMap::<_, usize>::new();
        for sign in &self.signs {
            if let Sign::Unfit(rejection) = sign {
                *rejections.entry((rejection.filter, &rejection.reason)).or_default() += 1;
            }
        }
        let mut rules = Vec::new();
        for ((filter, reason), pods) in rejections {
            // Few pods may ask for an ignored resource. But a node is often cordoned while pods are on their way.
            if is_pattern(pods, 3, if filter == PluginName::NodeResourcesFit.as_str() { 0 } else { 10 }) {
                rules.push(UnknownRule::NoFit(pods, reason.clone()));
            }
        }
        // The default rules favour empty zones too, so a stricter one shows in few placements.
        if is_pattern(evener, 4, 2) && evener >= 4 * (crowded + fullest) {
            rules.push(UnknownRule::EvenZones(evener));
        }
        if is_pattern(fullest, 5, 15) {
            rules.push(UnknownRule::Packing(fullest));
        }
        let unused: Vec<_> =
            self.snubs.iter().filter(|(_, it)| it.is_proven).map(|(name, _)| name.clone()).collect();
        if !unused.is_empty() {
            rules.push(UnknownRule::UnusedNodes(unused));
        }
        let surprises = fullest + evener + crowded + worse;
        if rules.is_empty() && is_pattern(surprises, 8, 20) {
            rules.push(UnknownRule::OtherScores(surprises));
        }
        rules
    }
}
