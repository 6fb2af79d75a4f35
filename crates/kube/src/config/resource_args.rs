//! The arguments of the plugins that weigh resources and storage.

use plimsoll_engine::config::{Arguments, ScoringStrategy, Shape};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::checks::{at_least, between, expect, once, qualified_name};
use super::document::or_default;
use super::error::{Result, each, refuse, within};
use super::{FeatureGates, GoDuration};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeResourcesFit {
    ignored_resources: Option<Vec<String>>,
    ignored_resource_groups: Option<Vec<String>>,
    scoring_strategy: Option<Strategy>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    resources: Vec<Resource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_to_capacity_ratio: Option<Ratio>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Ratio {
    shape: Vec<Point>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Point {
    utilization: i32,
    score: i32,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Resource {
    name: String,
    weight: i64,
}

impl NodeResourcesFit {
    pub(super) fn apply(&mut self, to: &mut Arguments) -> Result {
        let name = |name: &String| qualified_name("", name).map(|()| name.into());
        to.ignored_resources = each("ignoredResources", self.ignored_resources.iter().flatten(), name)?;
        let groups = self.ignored_resource_groups.iter().flatten();
        to.ignored_resource_groups = each("ignoredResourceGroups", groups, |group| {
            expect(!group.contains('/'), "", group, "only the part of a resource's name before the slash")?;
            name(group)
        })?;
        let default = || Strategy { r#type: "LeastAllocated".into(), ..Strategy::default() };
        within("scoringStrategy", self.scoring_strategy.get_or_insert_with(default).apply(to))
    }
}

impl Strategy {
    fn apply(&mut self, to: &mut Arguments) -> Result {
        const RATIO: &str = "requestedToCapacityRatio";
        to.scored_resources =
            each("resources", completed(&mut self.resources), |Resource { name, weight }| {
                between("weight", *weight, 1..=100).map(|()| (name.into(), *weight))
            })?;
        let ratio = self.requested_to_capacity_ratio.as_ref().map(|ratio| within(RATIO, shape(&ratio.shape)));
        to.scoring_strategy = match (self.r#type.as_str(), ratio.transpose()?) {
            ("LeastAllocated", _) => ScoringStrategy::LeastAllocated,
            ("MostAllocated", _) => ScoringStrategy::MostAllocated,
            ("RequestedToCapacityRatio", Some(shape)) => ScoringStrategy::RequestedToCapacityRatio(shape),
            ("RequestedToCapacityRatio", None) => return refuse(RATIO, "it is missing: expected a shape"),
            (other, _) => {
                return expect(
                    false,
                    "type",
                    other,
                    "LeastAllocated, MostAllocated or RequestedToCapacityRatio",
                );
            }
        };
        Ok(())
    }
}

fn completed(resources: &mut Vec<Resource>) -> &[Resource] {
    or_default(resources, ["cpu", "memory"].map(|name| Resource { name: name.into(), weight: 1 }));
    for resource in &mut *resources {
        or_default(&mut resource.weight, 1);
    }
    resources
}

fn shape(points: &[Point]) -> Result<Shape> {
    if points.is_empty() {
        return refuse("shape", "it is empty: expected at least one point");
    }
    let mut last = -1;
    let points = each("shape", points, |&Point { utilization, score }| {
        between("utilization", utilization, 0..=100)?;
        expect(
            utilization > last,
            "utilization",
            utilization,
            format_args!("more than the one before, {last}"),
        )?;
        last = utilization;
        between("score", score, 0..=10).map(|()| (utilization, score))
    });
    points.map(Shape::new)
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct BalancedAllocation {
    resources: Vec<Resource>,
}

impl BalancedAllocation {
    pub(super) fn apply(&mut self, to: &mut Arguments) -> Result {
        let mut seen = FxHashSet::default();
        to.balanced_resources =
            each("resources", completed(&mut self.resources), |Resource { name, weight }| {
                once(&mut seen, "name", name)?;
                expect(*weight == 1, "weight", weight, "1").map(|()| name.into())
            })?;
        Ok(())
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeBinding {
    bind_timeout_seconds: Option<i64>,
    shape: Option<Vec<Point>>,
}

impl VolumeBinding {
    /// Where the gates are not known, a shape shows that kube-scheduler scores storage.
    pub(super) fn apply(&mut self, to: &mut Arguments, gates: Option<&FeatureGates>) -> Result {
        let seconds = *self.bind_timeout_seconds.get_or_insert(to.bind_timeout.as_secs() as i64);
        at_least("bindTimeoutSeconds", seconds, 0)?;
        to.bind_timeout = GoDuration::from_secs(seconds).get();
        to.scores_storage = gates.map_or(self.shape.is_some(), |gates| gates.storage_scoring() == Some(true));
        match self.shape.as_deref() {
            Some(_) if !to.scores_storage => {
                return refuse("shape", "it needs --feature-gates=StorageCapacityScoring=true");
            }
            Some([]) | None => {}
            Some(points) => to.storage_shape = shape(points)?,
        }
        Ok(())
    }
}
