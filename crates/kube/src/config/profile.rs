//! One entry of `profiles`.

use plimsoll_engine::config::{PluginName, Profile};
use plimsoll_engine::model::Name;
use serde::{Deserialize, Serialize};

use super::FeatureGates;
use super::arguments::{self, PluginConfig, Setting};
use super::checks::between;
use super::error::{Result, refuse, within};
use super::plugins::{Plugins, Point};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ProfileFile {
    pub(super) scheduler_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) percentage_of_nodes_to_score: Option<i32>,
    pub(super) plugins: Plugins,
    plugin_config: Vec<PluginConfig>,
}

impl ProfileFile {
    pub(super) fn tunes_preemption(&self) -> bool {
        self.plugin_config.iter().any(PluginConfig::tunes_preemption)
    }

    /// Checks it, and fills its defaults in. With no `gates` they are not known. Extenders see to the `ignored`
    /// resources.
    pub(super) fn resolve(&mut self, gates: Option<&FeatureGates>, ignored: &[Name]) -> Result<Profile> {
        between("percentageOfNodesToScore", self.percentage_of_nodes_to_score.unwrap_or(0), 0..=100)?;
        let pipeline = within("plugins", self.plugins.resolve())?;
        let names = |point| pipeline.at(point).map(|(plugin, _)| plugin).collect();
        let mut profile = Profile::default();
        profile.name = self.scheduler_name.clone().unwrap_or_default().into();
        (profile.pre_filters, profile.filters) = (names(Point::PreFilter), names(Point::Filter));
        profile.scores = pipeline.at(Point::Score).collect();
        profile.preempts = pipeline.runs(PluginName::DefaultPreemption, Point::PostFilter);
        profile.binds_volumes = pipeline.runs(PluginName::VolumeBinding, Point::PreBind);
        if gates.and_then(FeatureGates::storage_scoring) == Some(false) {
            profile.scores.retain(|(plugin, _)| *plugin != PluginName::VolumeBinding);
        }
        let setting = Setting { gates, has_fit: pipeline.instantiates(PluginName::NodeResourcesFit) };
        if !ignored.is_empty()
            && !setting.has_fit
            && self.plugin_config.iter().all(|entry| entry.name != "NodeResourcesFit")
        {
            return refuse(
                "plugins",
                "NodeResourcesFit is disabled, so an extender's ignoredByScheduler has no use",
            );
        }
        profile.arguments = arguments::resolve(&mut self.plugin_config, setting)?;
        if !ignored.is_empty() {
            profile.arguments.ignored_resources = ignored.into();
        }
        Ok(profile)
    }
}
