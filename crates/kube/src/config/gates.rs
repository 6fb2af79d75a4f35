use std::collections::BTreeMap;
use std::str::FromStr;

const STORAGE_SCORING: &str = "StorageCapacityScoring";
/// The gates that are off by default, and make kube-scheduler place pods in a way that Plimsoll cannot.
const BEYOND_US: [&str; 3] =
    ["AllAlpha", "InPlacePodVerticalScalingSchedulerPreemption", "VolumeCapacityPriority"];

/// The value of `--feature-gates`, such as `A=true,B=false`.
///
/// Most gates need nothing of Plimsoll: the API server drops the fields of a feature that is off, and Plimsoll acts
/// on those that are there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeatureGates(BTreeMap<String, bool>);

impl FeatureGates {
    /// `None` if it is left to the version of Kubernetes.
    pub(super) fn storage_scoring(&self) -> Option<bool> {
        self.0.get(STORAGE_SCORING).copied()
    }

    pub(super) fn without_effect(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|gate| *gate != STORAGE_SCORING)
    }
}

impl FromStr for FeatureGates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let gate = |entry: &str| {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            let name = name.trim().trim_start_matches("kube:");
            match value.trim() {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok((name.to_owned(), true)),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok((name.to_owned(), false)),
                _ => Err(format!("expected {name}=true or {name}=false")),
            }
        };
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        let gates: BTreeMap<_, _> = entries.map(gate).collect::<Result<_, _>>()?;
        match BEYOND_US.into_iter().find(|name| gates.get(*name) == Some(&true)) {
            Some(name) => Err(format!("Plimsoll cannot honour the feature gate {name}")),
            None => Ok(Self(gates)),
        }
    }
}
