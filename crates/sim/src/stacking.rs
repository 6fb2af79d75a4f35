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
        for (pod, node) in world.running() {
            if let Some(application) = &world.scenario.pods[pod].application {
                homes.entry(application).or_default().push(&world.hosts[&node].machine);
            }
        }
        let zones = zones(world.hosts.values().map(|host| &host.machine));
        homes.into_iter().map(|(name, homes)| (name.clone(), Self::of(&homes, zones.clone()))).collect()
    }

    /// `homes` has each replica's node.
    fn of<'a>(homes: &[&'a Machine], mut zones: Zones<'a>) -> Self {
        for home in homes {
            *zones.entry(&home.zone).or_default() += 1;
        }
        let mut counts: Vec<_> = zones.into_values().collect();
        counts.sort_unstable_by_key(|count| Reverse(*count));
        let share = |rank: usize| homes.len().saturating_sub(rank).div_ceil(counts.len());
        Self {
            by_node: homes.len() - homes.iter().map(|home| &home.name).collect::<BTreeSet<_>>().len(),
            by_zone: counts.iter().enumerate().map(|(rank, count)| count.saturating_sub(share(rank))).sum(),
        }
    }

    pub(crate) fn exceeds(self, other: Self) -> bool {
        self.by_node > other.by_node || self.by_zone > other.by_zone
    }
}

/// A count for each zone.
type Zones<'a> = BTreeMap<&'a Option<String>, usize>;

fn zones<'a>(nodes: impl Iterator<Item = &'a Machine>) -> Zones<'a> {
    nodes.filter(|node| !node.is_control_plane).map(|node| (&node.zone, 0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_the_replicas_that_would_have_to_move() {
        let of = |homes: &[usize]| {
            let nodes = Machine::standard();
            let stacking = Stacking::of(
                &homes.iter().map(|home| &nodes[*home]).collect::<Vec<_>>(),
                zones(nodes.iter()),
            );
            (stacking.by_node, stacking.by_zone)
        };
        // Node n is in zone n % 3.
        assert_eq!(
            [of(&[0, 1, 2, 3]), of(&[0, 1, 3, 4]), of(&[0, 3, 6]), of(&[5, 5, 5])],
            [(0, 0), (0, 1), (0, 2), (2, 2)]
        );
    }
}
