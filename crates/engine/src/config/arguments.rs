use std::time::Duration;

use crate::model::{Name, NodeSelector, NodeSelectorTerm, SpreadConstraint};

/// The arguments of a profile's plugins.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arguments {
    /// The extended resources that `NodeResourcesFit` does not filter by.
    pub ignored_resources: Vec<Name>,
    /// The same, by the part of their names before the slash.
    pub ignored_resource_groups: Vec<Name>,
    /// How `NodeResourcesFit` scores a resource.
    pub scoring_strategy: ScoringStrategy,
    /// The resources that it scores, each with its weight.
    pub scored_resources: Vec<(Name, i64)>,
    /// The resources that `NodeResourcesBalancedAllocation` compares.
    pub balanced_resources: Vec<Name>,
    /// The required node affinity that every pod has besides its own.
    pub added_affinity: Option<NodeSelector>,
    /// The preferred node affinity likewise, each term with its weight.
    pub added_preferences: Vec<(NodeSelectorTerm, i32)>,
    /// What a placed pod's required affinity adds to the score of a pod that it matches.
    pub hard_pod_affinity_weight: i32,
    /// Whether only pods that have preferred terms of their own are scored by `InterPodAffinity`.
    pub ignore_preferred_terms_of_existing_pods: bool,
    /// How pods without spread constraints are spread.
    pub default_spread: DefaultSpread,
    /// How long a pod's claims may take to be bound.
    pub bind_timeout: Duration,
    /// Whether `VolumeBinding` scores even before Kubernetes 1.37: the gate `StorageCapacityScoring`.
    pub scores_storage: bool,
    /// Its score, by how much of the storage a pod would use.
    pub storage_shape: Shape,
}

impl Default for Arguments {
    fn default() -> Self {
        Self {
            ignored_resources: Vec::new(),
            ignored_resource_groups: Vec::new(),
            scoring_strategy: ScoringStrategy::default(),
            scored_resources: vec![("cpu".into(), 1), ("memory".into(), 1)],
            balanced_resources: vec!["cpu".into(), "memory".into()],
            added_affinity: None,
            added_preferences: Vec::new(),
            hard_pod_affinity_weight: 1,
            ignore_preferred_terms_of_existing_pods: false,
            default_spread: DefaultSpread::default(),
            bind_timeout: Duration::from_mins(10),
            scores_storage: false,
            storage_shape: Shape::new([(0, 10), (100, 0)]),
        }
    }
}

impl Arguments {
    /// Whether a node need not have room for a resource. Only an extended one can be ignored.
    pub(crate) fn ignores(&self, resource: &str) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            !group.ends_with("kubernetes.io")
                && (self.ignored_resources.iter().any(|name| name == resource)
                    || self.ignored_resource_groups.iter().any(|name| name == group))
        })
    }
}

/// Which nodes `NodeResourcesFit` prefers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScoringStrategy {
    /// The emptiest.
    #[default]
    LeastAllocated,
    /// The fullest.
    MostAllocated,
    /// Those where this is highest.
    RequestedToCapacityRatio(Shape),
}

impl ScoringStrategy {
    pub(super) fn prefers_full(&self) -> bool {
        match self {
            Self::LeastAllocated => false,
            Self::MostAllocated => true,
            Self::RequestedToCapacityRatio(shape) => shape.at(100) > shape.at(0),
        }
    }
}

/// The `defaultingType` of `PodTopologySpread`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DefaultSpread {
    /// Softly, over hosts and zones.
    #[default]
    System,
    /// By these constraints, whose selectors are taken from each pod's Services and controller.
    List(Vec<SpreadConstraint>),
}

/// A score for each utilisation: straight lines between some points, and level beyond them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(Vec<(i64, i64)>);

impl Shape {
    /// Each point is a utilisation from 0 to 100, above the one before, and a score from 0 to 10.
    pub fn new(points: impl IntoIterator<Item = (i32, i32)>) -> Self {
        Self(points.into_iter().map(|(used, score)| (used.into(), 10 * i64::from(score))).collect())
    }

    /// The score, from 0 to 100, at a utilisation in percent.
    pub(crate) fn at(&self, utilisation: i64) -> i64 {
        let (below, above) = self.0.split_at(self.0.partition_point(|(used, _)| *used < utilisation));
        match (below.last(), above.first()) {
            (Some((left, from)), Some((right, to))) => {
                from + (to - from) * (utilisation - left) / (right - left).max(1)
            }
            (below, above) => below.or(above).map_or(0, |(_, score)| *score),
        }
    }
}
