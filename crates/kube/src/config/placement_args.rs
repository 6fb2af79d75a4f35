//! The arguments of the plugins for affinity, spread, preemption and devices.

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::config::{Arguments, DefaultSpread};
use plimsoll_engine::model::SpreadConstraint;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::GoDuration;
use super::checks::{at_least, between, expect, is_label_value, once, qualified_name};
use super::document::or_default;
use super::error::{Result, each, refuse, within};
use crate::convert::{node_selector, node_term, spread_constraint};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeAffinity {
    added_affinity: Option<api::NodeAffinity>,
}

impl NodeAffinity {
    pub(super) fn apply(&self, to: &mut Arguments) -> Result {
        const REQUIRED: &str =
            "addedAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
        const PREFERRED: &str = "addedAffinity.preferredDuringSchedulingIgnoredDuringExecution";
        let Some(added) = &self.added_affinity else { return Ok(()) };
        let required = added.required_during_scheduling_ignored_during_execution.as_ref();
        each(REQUIRED, required.iter().flat_map(|required| &required.node_selector_terms), check_term)?;
        to.added_affinity = required.map(node_selector);
        let preferred = added.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        to.added_preferences =
            each(PREFERRED, preferred, |api::PreferredSchedulingTerm { preference, weight }| {
                if *weight != 0 {
                    within("preference", check_term(preference))?;
                }
                Ok((node_term(preference), *weight))
            })?;
        Ok(())
    }
}

fn check_term(term: &api::NodeSelectorTerm) -> Result {
    each("matchExpressions", term.match_expressions.iter().flatten(), |requirement| {
        let api::NodeSelectorRequirement { key, operator, values } = requirement;
        let values = values.as_deref().unwrap_or_default();
        qualified_name("key", key)?;
        each("values", values, |value| expect(is_label_value(value), "", value, "a label's value"))?;
        let is_number = matches!(values, [value] if value.parse::<i64>().is_ok());
        match operator.as_str() {
            "In" | "NotIn" => expect(!values.is_empty(), "values", values, "at least one value"),
            "Exists" | "DoesNotExist" => expect(values.is_empty(), "values", values, "none"),
            "Gt" | "Lt" => expect(is_number, "values", values, "one whole number"),
            _ => expect(false, "operator", operator, "In, NotIn, Exists, DoesNotExist, Gt or Lt"),
        }
    })?;
    each("matchFields", term.match_fields.iter().flatten(), |requirement| {
        let api::NodeSelectorRequirement { key, operator, values } = requirement;
        let values = values.as_deref().unwrap_or_default();
        expect(key == "metadata.name", "key", key, "metadata.name")?;
        expect(matches!(operator.as_str(), "In" | "NotIn"), "operator", operator, "In or NotIn")?;
        expect(values.len() == 1, "values", values, "one name")
    })?;
    Ok(())
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct InterPodAffinity {
    hard_pod_affinity_weight: Option<i32>,
    ignore_preferred_terms_of_existing_pods: bool,
}

impl InterPodAffinity {
    pub(super) fn apply(&mut self, to: &mut Arguments) -> Result {
        to.hard_pod_affinity_weight =
            *self.hard_pod_affinity_weight.get_or_insert(to.hard_pod_affinity_weight);
        to.ignore_preferred_terms_of_existing_pods = self.ignore_preferred_terms_of_existing_pods;
        between("hardPodAffinityWeight", to.hard_pod_affinity_weight, 0..=100)
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodTopologySpread {
    defaulting_type: String,
    default_constraints: Option<Vec<api::TopologySpreadConstraint>>,
}

impl PodTopologySpread {
    pub(super) fn apply(&mut self, to: &mut Arguments) -> Result {
        or_default(&mut self.defaulting_type, "System");
        let constraints = default_constraints(self.default_constraints.as_deref().unwrap_or_default())?;
        to.default_spread = match self.defaulting_type.as_str() {
            "System" if constraints.is_empty() => DefaultSpread::System,
            "System" => return refuse("defaultingType", "defaultConstraints need `defaultingType: List`"),
            "List" => DefaultSpread::List(constraints),
            other => return expect(false, "defaultingType", other, "System or List"),
        };
        Ok(())
    }
}

fn default_constraints(given: &[api::TopologySpreadConstraint]) -> Result<Vec<SpreadConstraint>> {
    let mut seen = FxHashSet::default();
    each("defaultConstraints", given, |constraint| {
        let (key, action) = (&constraint.topology_key, constraint.when_unsatisfiable.as_str());
        at_least("maxSkew", constraint.max_skew, 1)?;
        qualified_name("topologyKey", key)?;
        let is_known = matches!(action, "DoNotSchedule" | "ScheduleAnyway");
        expect(is_known, "whenUnsatisfiable", action, "DoNotSchedule or ScheduleAnyway")?;
        if constraint.label_selector.is_some() {
            return refuse(
                "labelSelector",
                "it is not allowed: each pod's Services and controller give the selector",
            );
        }
        once(&mut seen, "topologyKey", (key, action))?;
        Ok(spread_constraint(constraint))
    })
}

/// Plimsoll has a search of its own, so these are only checked.
#[derive(PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DefaultPreemption {
    min_candidate_nodes_percentage: i32,
    min_candidate_nodes_absolute: i32,
}

impl Default for DefaultPreemption {
    fn default() -> Self {
        Self { min_candidate_nodes_percentage: 10, min_candidate_nodes_absolute: 100 }
    }
}

impl DefaultPreemption {
    pub(super) fn check(&self) -> Result {
        const ABSOLUTE: &str = "minCandidateNodesAbsolute";
        let (percentage, absolute) = (self.min_candidate_nodes_percentage, self.min_candidate_nodes_absolute);
        between("minCandidateNodesPercentage", percentage, 0..=100)?;
        at_least(ABSOLUTE, absolute, 0)?;
        expect(percentage > 0 || absolute > 0, ABSOLUTE, 0, "at least 1, as minCandidateNodesPercentage is 0")
    }
}

/// Plimsoll allocates no devices, so these are only checked.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DynamicResources {
    filter_timeout: Option<GoDuration>,
    binding_timeout: Option<GoDuration>,
}

impl DynamicResources {
    pub(super) fn check(&self) -> Result {
        for (field, timeout) in
            [("filterTimeout", self.filter_timeout), ("bindingTimeout", self.binding_timeout)]
        {
            let timeout = timeout.unwrap_or_default();
            expect(!timeout.is_negative(), field, format_args!("{timeout}"), "at least 0s")?;
        }
        Ok(())
    }
}
