//! A profile's `pluginConfig`.

use plimsoll_engine::config::Arguments;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FeatureGates;
use super::checks::once;
use super::document::{self, API_VERSION, Fields};
use super::error::{Result, each, refuse, within};
use super::placement_args::{
    DefaultPreemption, DynamicResources, InterPodAffinity, NodeAffinity, PodTopologySpread,
};
use super::resource_args::{BalancedAllocation, NodeResourcesFit, VolumeBinding};

/// kube-scheduler refuses arguments for these, which it no longer has. It ignores those of any other unknown plugin.
const REMOVED: [&str; 4] = ["AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct PluginConfig {
    pub(super) name: String,
    args: Value,
}

/// What else decides which arguments are allowed.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    /// `None` if they are not known.
    pub(super) gates: Option<&'a FeatureGates>,
    /// The arguments of `NodeResourcesFit` are checked only if a profile has it.
    pub(super) has_fit: bool,
}

/// Checks the entries, and fills in every default.
pub(super) fn resolve(entries: &mut Vec<PluginConfig>, setting: Setting) -> Result<Arguments> {
    for name in [
        "DefaultPreemption",
        "DynamicResources",
        "InterPodAffinity",
        "NodeAffinity",
        "NodeResourcesBalancedAllocation",
        "NodeResourcesFit",
        "PodTopologySpread",
        "VolumeBinding",
    ] {
        if entries.iter().all(|entry| entry.name != name) {
            entries.push(PluginConfig { name: name.into(), args: Value::Null });
        }
    }
    let (mut arguments, mut seen) = (Arguments::default(), FxHashSet::default());
    each("pluginConfig", entries, |entry| {
        once(&mut seen, "name", entry.name.clone())?;
        let to = &mut arguments;
        match entry.name.as_str() {
            "DefaultPreemption" => entry.read(|args: &mut DefaultPreemption| args.check()),
            "DynamicResources" => entry.read(|args: &mut DynamicResources| args.check()),
            "InterPodAffinity" => entry.read(|args: &mut InterPodAffinity| args.apply(to)),
            "NodeAffinity" => entry.read(|args: &mut NodeAffinity| args.apply(to)),
            "NodeResourcesBalancedAllocation" => entry.read(|args: &mut BalancedAllocation| args.apply(to)),
            "NodeResourcesFit" => entry
                .read(|args: &mut NodeResourcesFit| if setting.has_fit { args.apply(to) } else { Ok(()) }),
            "PodTopologySpread" => entry.read(|args: &mut PodTopologySpread| args.apply(to)),
            "VolumeBinding" => entry.read(|args: &mut VolumeBinding| args.apply(to, setting.gates)),
            name if REMOVED.contains(&name) => {
                refuse("name", format!("{name} has been removed from Kubernetes"))
            }
            _ => Ok(()),
        }
    })?;
    Ok(arguments)
}

impl PluginConfig {
    pub(super) fn tunes_preemption(&self) -> bool {
        self.name == "DefaultPreemption"
            && DefaultPreemption::deserialize(&self.args)
                .is_ok_and(|args| args != DefaultPreemption::default())
    }

    /// Gives the arguments to `apply`, and keeps them with the defaults that it has filled in.
    fn read<T: DeserializeOwned + Serialize>(&mut self, apply: impl FnOnce(&mut T) -> Result) -> Result {
        let kind = format!("{}Args", self.name);
        let fields = match self.args.take() {
            Value::Null => Fields::new(),
            Value::Object(fields) => fields,
            _ => return refuse("args", format!("expected the fields of {kind}")),
        };
        let mut args = within("args", document::read(fields, &kind))?;
        within("args", apply(&mut args))?;
        if let Ok(Value::Object(mut fields)) = serde_json::to_value(args) {
            fields.retain(|_, value| !value.is_null());
            fields.extend([("apiVersion".into(), API_VERSION.into()), ("kind".into(), kind.into())]);
            self.args = fields.into();
        }
        Ok(())
    }
}
