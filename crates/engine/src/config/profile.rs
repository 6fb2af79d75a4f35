use super::Arguments;
use crate::model::Name;

macro_rules! plugin_names {
    ($($name:ident),*) => {
        /// One of kube-scheduler's plugins.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "each is named for its plugin")]
        pub enum PluginName { $($name),* }

        impl PluginName {
            /// Every plugin, in the order of the default profile.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// As a configuration spells it.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

plugin_names! {
    SchedulingGates, PrioritySort, NodeUnschedulable, NodeName, TaintToleration, NodeAffinity, NodePorts,
    NodeResourcesFit, VolumeRestrictions, NodeVolumeLimits, VolumeBinding, VolumeZone, PodTopologySpread,
    InterPodAffinity, DynamicResources, DefaultPreemption, NodeResourcesBalancedAllocation, ImageLocality,
    DefaultBinder, NodeDeclaredFeatures
}

impl PluginName {
    /// The weight of its score in the default profile.
    pub fn default_weight(self) -> i32 {
        match self {
            Self::TaintToleration => 3,
            Self::NodeAffinity | Self::PodTopologySpread | Self::InterPodAffinity => 2,
            _ => 1,
        }
    }
}

/// The plugins that run for the pods of one `schedulerName`. One that has nothing to do at a point is passed over.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// Its `schedulerName`.
    pub name: Name,
    /// The plugins that check the pod as a whole, in order.
    pub pre_filters: Vec<PluginName>,
    /// Those that reject nodes. A node is reported under the first that does.
    pub filters: Vec<PluginName>,
    /// Those that rank nodes, each with its weight.
    pub scores: Vec<(PluginName, i32)>,
    /// Whether `DefaultPreemption` runs.
    pub preempts: bool,
    /// Whether `VolumeBinding` binds the claims that wait for a pod.
    pub binds_volumes: bool,
    /// Its `pluginConfig`.
    pub arguments: Arguments,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "default-scheduler".into(),
            pre_filters: PluginName::ALL.into(),
            filters: PluginName::ALL.into(),
            scores: PluginName::ALL.iter().map(|plugin| (*plugin, plugin.default_weight())).collect(),
            preempts: true,
            binds_volumes: true,
            arguments: Arguments::default(),
        }
    }
}

impl Profile {
    /// The weight of a plugin's score. It is 0 if the plugin does not score.
    pub(crate) fn weight(&self, plugin: PluginName) -> i32 {
        self.scores.iter().find(|(name, _)| *name == plugin).map_or(0, |(_, weight)| *weight)
    }

    /// Whether it prefers the nodes that are fuller by requests.
    pub(crate) fn packs(&self) -> bool {
        self.weight(PluginName::NodeResourcesFit) > 0 && self.arguments.scoring_strategy.prefers_full()
    }
}
