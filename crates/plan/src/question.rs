use std::collections::BTreeSet;
use std::str::FromStr;

use plimsoll_kube::config::Rules;
use plimsoll_load::Policy;
use serde_json::Value;

use crate::Prices;

/// What to plan. The default asks how few nodes the cluster needs under the default rules.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Question {
    /// Plimsoll's policy.
    pub policy: Policy,
    /// The rules of kube-scheduler's configuration.
    pub rules: Rules,
    /// Nodes to do without. The plan then keeps all the others.
    pub removal: Option<Removal>,
    /// Zones to do without, likewise.
    pub lost_zones: Vec<String>,
    /// The only pool to plan: its name or a label as `KEY=VALUE`, and perhaps `=NODES` after that.
    pub pool: Option<String>,
    /// Pods that do not exist yet, with their controllers and claims. One pod stands for all those of a DaemonSet.
    pub additions: Vec<Value>,
    /// Without them, the plan says nothing of money.
    pub prices: Option<Prices>,
}

/// Which nodes to do without.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal {
    /// So many of those that can best be spared.
    Count(usize),
    /// These.
    Named(Vec<String>),
}

impl FromStr for Removal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let names: BTreeSet<_> = text.split(',').map(str::trim).map(String::from).collect();
        match text.trim().parse() {
            Ok(count) => Ok(Self::Count(count)),
            Err(_) if names.iter().all(|name| plimsoll_load::is_node_name(name)) => {
                Ok(Self::Named(Vec::from_iter(names)))
            }
            Err(_) => Err("expected a number of nodes, or their names with commas between"),
        }
    }
}
