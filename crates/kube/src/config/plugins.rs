//! Which plugins run at each extension point of a profile.

use plimsoll_engine::config::PluginName;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::checks::once;
use super::error::{Result, each, refuse, within};

macro_rules! points {
    ($($field:ident: $point:ident $name:literal),*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Point { $($point),* }

        /// A profile's `plugins`.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct Plugins {
            multi_point: PluginSet,
            $(#[serde(skip_serializing_if = "PluginSet::is_empty")] $field: PluginSet),*
        }

        impl Plugins {
            fn sets(&self) -> impl Iterator<Item = (Point, &'static str, &PluginSet)> {
                [$((Point::$point, $name, &self.$field)),*].into_iter()
            }
        }
    };
}

points! {
    pre_enqueue: PreEnqueue "preEnqueue", queue_sort: QueueSort "queueSort", pre_filter: PreFilter "preFilter",
    filter: Filter "filter", post_filter: PostFilter "postFilter", pre_score: PreScore "preScore",
    score: Score "score", reserve: Reserve "reserve", permit: Permit "permit", pre_bind: PreBind "preBind",
    bind: Bind "bind", post_bind: PostBind "postBind", placement_generate: PlacementGenerate "placementGenerate",
    placement_score: PlacementScore "placementScore", pod_group_post_filter: PodGroupPostFilter "podGroupPostFilter"
}

fn points_of(plugin: PluginName) -> &'static [Point] {
    #[allow(clippy::enum_glob_use, reason = "this is a table")]
    use {PluginName::*, Point::*};
    match plugin {
        SchedulingGates => &[PreEnqueue],
        PrioritySort => &[QueueSort],
        NodeUnschedulable | NodeName => &[Filter],
        TaintToleration => &[Filter, PreScore, Score],
        NodeAffinity | PodTopologySpread | InterPodAffinity => &[PreFilter, Filter, PreScore, Score],
        NodeResourcesFit => &[PreFilter, Filter, PreScore, Score, PlacementScore],
        VolumeBinding => &[PreFilter, Filter, PreScore, Score, Reserve, PreBind],
        DynamicResources => {
            &[PreEnqueue, PreFilter, Filter, PostFilter, Score, Reserve, PreBind, PodGroupPostFilter]
        }
        DefaultPreemption => &[PreEnqueue, PostFilter, PodGroupPostFilter],
        NodeResourcesBalancedAllocation => &[PreScore, Score],
        ImageLocality => &[Score],
        DefaultBinder => &[Bind],
        _ => &[PreFilter, Filter],
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct PluginSet {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    enabled: Vec<Plugin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    disabled: Vec<Plugin>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Plugin {
    name: String,
    weight: i32,
}

type Weighted = (PluginName, i32);

impl PluginSet {
    fn is_empty(&self) -> bool {
        self.enabled.is_empty() && self.disabled.is_empty()
    }

    fn disables(&self, name: &str) -> bool {
        self.disabled.iter().any(|plugin| plugin.name == name)
    }

    /// With no `point`, it is `multiPoint`.
    fn enabled(&self, point: Option<Point>) -> Result<Vec<Weighted>> {
        let mut seen = FxHashSet::default();
        each("enabled", &self.enabled, |Plugin { name, weight }| {
            let Some(&plugin) = PluginName::ALL.iter().find(|plugin| plugin.as_str() == name) else {
                return refuse(
                    "name",
                    format!("{name:.100} is not a plugin of kube-scheduler, and Plimsoll runs no other"),
                );
            };
            if point.is_some_and(|point| !points_of(plugin).contains(&point)) {
                return refuse("name", format!("{name} does not run at this extension point"));
            }
            // Under `multiPoint`, a repeat matters only at a point that inherits it.
            if point.is_some() {
                once(&mut seen, "name", name)?;
            }
            Ok((plugin, if *weight == 0 { 1 } else { *weight }))
        })
    }
}

/// The plugins at each point, in order.
pub(super) struct Pipeline {
    points: Vec<(Point, Vec<Weighted>)>,
    /// Every plugin that is named or on by default, even if it runs nowhere.
    instantiated: Vec<Weighted>,
}

impl Pipeline {
    pub(super) fn at(&self, point: Point) -> impl Iterator<Item = Weighted> {
        self.points.iter().filter(move |(each, _)| *each == point).flat_map(|(_, plugins)| plugins).copied()
    }

    pub(super) fn runs(&self, plugin: PluginName, point: Point) -> bool {
        self.at(point).any(|(each, _)| each == plugin)
    }

    pub(super) fn instantiates(&self, plugin: PluginName) -> bool {
        has(&self.instantiated, plugin)
    }
}

fn has(plugins: &[Weighted], plugin: PluginName) -> bool {
    plugins.iter().any(|(each, _)| *each == plugin)
}

impl Plugins {
    pub(super) fn sorts_like(&self, other: &Self) -> bool {
        self.queue_sort == other.queue_sort
    }

    /// Works out what runs where, and spells the defaults out under `multiPoint`.
    pub(super) fn resolve(&mut self) -> Result<Pipeline> {
        let everywhere = within("multiPoint", self.everywhere())?;
        let spelt = |(plugin, weight): &Weighted| Plugin { name: plugin.as_str().into(), weight: *weight };
        // kube-scheduler 1.34 should be able to read the result, and does not know this default.
        let newer = PluginName::NodeDeclaredFeatures;
        let is_stated = self.multi_point.enabled.iter().any(|plugin| plugin.name == newer.as_str());
        self.multi_point.enabled =
            everywhere.iter().filter(|(plugin, _)| is_stated || *plugin != newer).map(spelt).collect();
        let mut pipeline = Pipeline { points: Vec::new(), instantiated: everywhere.clone() };
        for (point, name, set) in self.sets() {
            let own = within(name, set.enabled(Some(point)))?;
            pipeline.instantiated.extend(&own);
            let is_inherited = |(plugin, _): &Weighted| {
                points_of(*plugin).contains(&point) && !set.disables("*") && !set.disables(plugin.as_str())
            };
            let mut inherited: Vec<_> = everywhere.iter().copied().filter(is_inherited).collect();
            // What the point restates goes first, and what it adds goes last.
            let (restated, added): (Vec<_>, Vec<_>) =
                own.into_iter().partition(|(plugin, _)| has(&inherited, *plugin));
            inherited.retain(|(plugin, _)| !has(&restated, *plugin));
            let mut seen = FxHashSet::default();
            for (plugin, _) in &inherited {
                within("multiPoint", once(&mut seen, "enabled", plugin.as_str()))?;
            }
            pipeline.points.push((point, [restated, inherited, added].concat()));
        }
        for (plugin, point, name) in [
            (PluginName::PrioritySort, Point::QueueSort, "queueSort"),
            (PluginName::DefaultBinder, Point::Bind, "bind"),
        ] {
            if !pipeline.runs(plugin, point) {
                return refuse(
                    name,
                    format!("no plugin is left at this point: expected {}", plugin.as_str()),
                );
            }
        }
        Ok(pipeline)
    }

    /// The defaults, as `multiPoint` changes them. One that it restates keeps its place.
    fn everywhere(&self) -> Result<Vec<Weighted>> {
        let (set, mut stated) = (&self.multi_point, self.multi_point.enabled(None)?);
        let kept =
            PluginName::ALL.iter().filter(|plugin| !set.disables("*") && !set.disables(plugin.as_str()));
        let restate = |plugin: &PluginName| match stated.iter().position(|(each, _)| each == plugin) {
            Some(index) => stated.remove(index),
            None => (*plugin, plugin.default_weight()),
        };
        let defaults: Vec<_> = kept.map(restate).collect();
        Ok([defaults, stated].concat())
    }
}
