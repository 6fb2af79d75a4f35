//! What a pod says of nodes and of other pods.

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{
    AffinityTerm, Labels, Name, NodeSelector, NodeSelectorTerm, Operator, PodAffinity, Requirement, Selector,
    SpreadConstraint,
};

use super::common::{operator, requirement, selector};

pub(crate) fn node_selector(selector: &api::NodeSelector) -> NodeSelector {
    NodeSelector(selector.node_selector_terms.iter().map(node_term).collect())
}

pub(crate) fn node_term(term: &api::NodeSelectorTerm) -> NodeSelectorTerm {
    let labels = term
        .match_expressions
        .iter()
        .flatten()
        .map(|expression| requirement(&expression.key, &expression.operator, expression.values.as_ref()));
    let fields = term.match_fields.iter().flatten();
    let name = fields.map(|field| {
        operator(&field.operator, field.values.as_ref()).filter(|_| field.key == "metadata.name")
    });
    let read = labels.collect::<Option<_>>().zip(name.collect());
    read.map(|(labels, name)| NodeSelectorTerm { labels: Selector(labels), name }).unwrap_or_default()
}

/// The pod whose terms are being read.
pub(super) struct Author<'a> {
    pub(super) namespace: &'a Name,
    pub(super) labels: &'a Labels,
}

impl Author<'_> {
    pub(super) fn affinity(
        &self,
        required: Option<&Vec<api::PodAffinityTerm>>,
        preferred: Option<&Vec<api::WeightedPodAffinityTerm>>,
    ) -> PodAffinity {
        PodAffinity {
            required: required.into_iter().flatten().map(|term| self.term(term)).collect(),
            preferred: preferred
                .into_iter()
                .flatten()
                .map(|weighted| (self.term(&weighted.pod_affinity_term), weighted.weight))
                .collect(),
        }
    }

    /// The API server has merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
    fn term(&self, term: &api::PodAffinityTerm) -> AffinityTerm {
        let mut namespaces: Vec<_> = term.namespaces.iter().flatten().map(Name::from).collect();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(self.namespace.clone());
        }
        AffinityTerm {
            selector: selector(term.label_selector.as_ref()),
            namespaces,
            namespace_selector: term.namespace_selector.as_ref().map(|given| selector(Some(given))),
            topology_key: (&term.topology_key).into(),
        }
    }

    /// API servers before 1.34 leave `matchLabelKeys` to the scheduler.
    pub(super) fn spread(&self, constraint: &api::TopologySpreadConstraint) -> SpreadConstraint {
        let mut selector = selector(constraint.label_selector.as_ref());
        selector.0.extend(constraint.match_label_keys.iter().flatten().filter_map(|key| {
            Some(Requirement { key: key.into(), operator: Operator::In(vec![self.labels.get(key)?.clone()]) })
        }));
        SpreadConstraint { selector, ..spread_constraint(constraint) }
    }
}

/// A constraint that has yet to be given its selector.
pub(crate) fn spread_constraint(constraint: &api::TopologySpreadConstraint) -> SpreadConstraint {
    SpreadConstraint {
        selector: selector(None),
        topology_key: (&constraint.topology_key).into(),
        max_skew: constraint.max_skew.max(1),
        min_domains: constraint.min_domains.unwrap_or(1),
        is_required: constraint.when_unsatisfiable != "ScheduleAnyway",
        honors_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
        honors_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
    }
}
