//! How far an application's replicas are from being spread evenly.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::scenario::Machine;
use crate::world::World;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Stacking {
    /// The replicas that are not the first on their node.
    pub(crate) by_node: usize,
    /// The replicas that would have to change zones for every zone to have as many, give or take one.
    pub(crate) by_zone: usize,
}

impl Stacking {
    /// That of each application that has a pod running.
    pub(crate) fn of_each(world: &World) -> BTreeMap<String, Self> {
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for (running, pod) in world.running.iter().zip(&world.scenario.pods) {
            if let Some((running, application)) = running.as_ref().zip(pod.application.as_ref()) {
                homes.entry(application).or_default().push(running.node);
            }
        }
        homes
            .into_iter()
            .map(|(name, homes)| (name.clone(), Self::of(&homes, &world.scenario.nodes)))
            .collect()
    }

    /// `homes` has the index of each replica's node.
    fn of(homes: &[usize], nodes: &[Machine]) -> Self {
        let workers = nodes.iter().filter(|node| !node.is_control_plane);
        let mut zones: BTreeMap<_, usize> = workers.map(|node| (&node.zone, 0)).collect();
        for home in homes {
            *zones.entry(&nodes[*home].zone).or_default() += 1;
        }
        let mut counts: Vec<_> = zones.into_values().collect();
        counts.sort_unstable_by_key(|count| Reverse(*count));
        let share = |rank: usize| homes.len().saturating_sub(rank).div_ceil(counts.len());
        Self {
            by_node: homes.len() - homes.iter().collect::<BTreeSet<_>>().len(),
            by_zone: counts.iter().enumerate().map(|(rank, count)| count.saturating_sub(share(rank))).sum(),
        }
    }

    pub(crate) fn exceeds(self, other: Self) -> bool {
        self.by_node > other.by_node || self.by_zone > other.by_zone
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_the_replicas_that_would_have_to_move() {
        let of = |homes: &[usize]| {
            let stacking = Stacking::of(homes, &Machine::standard());
            (stacking.by_node, stacking.by_zone)
        };
        // Node n is in zone n % 3.
        assert_eq!(
            [of(&[0, 1, 2, 3]), of(&[0, 1, 3, 4]), of(&[0, 3, 6]), of(&[5, 5, 5])],
            [(0, 0), (0, 1), (0, 2), (2, 2)]
        );
    }
}
