use super::{Labels, Name, Selector};

/// A pod's affinity or anti-affinity to other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodAffinity {
    /// The terms that must hold.
    pub required: Vec<AffinityTerm>,
    /// The terms that should, each with its weight.
    pub preferred: Vec<(AffinityTerm, i32)>,
}

/// Some pods, and what it means to be near them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AffinityTerm {
    /// The pods' labels.
    pub selector: Selector,
    /// The namespaces that are covered by name. A term that states none holds its owner's here.
    pub namespaces: Vec<Name>,
    /// The namespaces that are covered by their labels.
    pub namespace_selector: Option<Selector>,
    /// Nodes with the same value of this label are near each other.
    pub topology_key: Name,
}

impl AffinityTerm {
    pub(crate) fn covers(&self, namespace: &Name, labels: &Labels) -> bool {
        self.namespaces.contains(namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpreadConstraint {
    /// The pods that are counted, in the pod's own namespace.
    pub selector: Selector,
    /// The label whose values are the domains.
    pub topology_key: Name,
    /// How many more pods a domain may have than the emptiest.
    pub max_skew: i32,
    /// With fewer domains than this, the emptiest counts as having none.
    pub min_domains: i32,
    /// Whether it is `DoNotSchedule`.
    pub is_required: bool,
    /// Whether nodes that the pod's node affinity excludes are left out.
    pub honors_affinity: bool,
    /// Whether nodes whose taints the pod does not tolerate are left out.
    pub honors_taints: bool,
}

impl Default for SpreadConstraint {
    fn default() -> Self {
        Self {
            selector: Selector::default(),
            topology_key: Name::default(),
            max_skew: 1,
            min_domains: 1,
            is_required: false,
            honors_affinity: true,
            honors_taints: false,
        }
    }
}
