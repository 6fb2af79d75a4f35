use std::cmp::Ordering;

use plimsoll_load::Policy;

use super::{Labels, Name, Operator, Resources, Selector};

/// What scheduling reads of a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// `metadata.name`.
    pub name: Name,
    /// `metadata.labels`.
    pub labels: Labels,
    /// `spec.taints`, and those that its conditions are about to cause.
    pub taints: Vec<Taint>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// What pods may request of it.
    pub allocatable: Resources,
    /// What it has in all, which is what load is a fraction of.
    pub capacity: Resources,
    /// Each name of each image that it holds, with the image's size in bytes.
    pub images: Vec<(Name, i64)>,
}

/// The labels by which Karpenter, EKS, GKE and AKS name a node's pool.
const POOL_LABELS: [&str; 5] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
];

impl Node {
    /// The name of its pool in the policy, or else at its provider. Where nothing names one, the nodes with the same
    /// taints make a pool.
    pub fn pool(&self, policy: &Policy) -> String {
        let label = |key: &str| self.labels.get(key).map(Name::as_str);
        let named = policy.pool_of(label).map(|pool| pool.name.as_str());
        if let Some(name) = named.or_else(|| POOL_LABELS.into_iter().find_map(label)) {
            return name.into();
        }
        let taints =
            self.taints.iter().filter(|it| it.effect != Effect::PreferNoSchedule && !it.is_passing());
        let mut taints: Vec<_> =
            taints.map(|it| if it.value.is_empty() { it.key.as_str() } else { &it.value }).collect();
        taints.sort_unstable();
        taints.dedup();
        if taints.is_empty() { "default".into() } else { taints.join("+") }
    }

    /// The bytes that its memory signal is a fraction of. Huge pages are set apart, since they are requested apart.
    pub(crate) fn ordinary_memory(&self) -> Option<i64> {
        let Some(all) = self.capacity.get("memory") else { return self.allocatable.get("memory").copied() };
        let huge_pages = self.capacity.iter().filter(|(resource, _)| resource.starts_with("hugepages-"));
        Some(huge_pages.fold(*all, |rest, (_, bytes)| rest.saturating_sub(*bytes)).max(0))
    }
}

/// What else is known of a node. [`Node`] can be built literally, and so gains no field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeExtras {
    /// `status.declaredFeatures`, or at least those of them that a pod can need.
    pub declared_features: Vec<Name>,
}

/// What a taint does to a pod that does not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It is not placed there.
    NoSchedule,
    /// It is placed elsewhere if it can be.
    PreferNoSchedule,
    /// It is not placed there, and another controller evicts it.
    NoExecute,
}

/// Keeps pods that do not tolerate it off a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    /// Such as `node.kubernetes.io/not-ready`.
    pub key: Name,
    /// Its value, which may be empty.
    pub value: Name,
    /// How firmly it keeps them off.
    pub effect: Effect,
    /// Whether it holds only for BestEffort pods.
    pub is_for_best_effort: bool,
}

impl Taint {
    /// The key of the taint that a cordon brings.
    pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";

    /// Whether it tells of the node's present state, and not of what kind of node it is.
    pub fn is_passing(&self) -> bool {
        let prefixes = [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            plimsoll_load::taints::OVERLOADED,
            "condition.plimsoll.dev/",
            "ToBeDeletedByClusterAutoscaler",
            "karpenter.sh/disrupt",
        ];
        prefixes.iter().any(|prefix| self.key.starts_with(prefix))
    }

    /// A taint without a value, which holds for every pod.
    pub const fn new(key: Name, effect: Effect) -> Self {
        Self { key, value: Name::new_static(""), effect, is_for_best_effort: false }
    }
}

/// A toleration. A part that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    /// `None` tolerates every key.
    pub key: Option<Name>,
    /// The value; `None` for the operator `Exists`.
    pub value: Option<Name>,
    /// `None` tolerates every effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

/// A toleration with the operator `Gt` or `Lt`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumericToleration {
    scope: Toleration,
    ordering: Ordering,
    bound: i64,
}

impl NumericToleration {
    /// Tolerates those taints of `scope` whose value is `Greater` or `Less` than `bound`. `None` if that is no number.
    pub fn new(scope: Toleration, ordering: Ordering, bound: &str) -> Option<Self> {
        Some(Self { scope, ordering, bound: integer(bound)? })
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.scope.tolerates(taint)
            && integer(&taint.value).is_some_and(|value| value.cmp(&self.bound) == self.ordering)
    }
}

/// Kubernetes allows neither a plus sign nor leading zeros.
fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

/// Terms of which at least one must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSelector(pub Vec<NodeSelectorTerm>);

/// Tests that must all hold. A term without any selects nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSelectorTerm {
    /// Tests of the node's labels.
    pub labels: Selector,
    /// Tests of the node's name.
    pub name: Vec<Operator>,
}

impl NodeSelector {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        self.0.iter().any(|term| {
            !term.is_empty()
                && term.labels.matches(&node.labels)
                && term.name.iter().all(|operator| operator.accepts(Some(&node.name)))
        })
    }

    /// The only nodes that can match, if every term names its nodes.
    pub(crate) fn named_nodes(&self) -> Option<Vec<&Name>> {
        let mut named = Vec::new();
        for term in &self.0 {
            let mut lists = term
                .name
                .iter()
                .filter_map(|operator| if let Operator::In(list) = operator { Some(list) } else { None });
            let first = lists.next()?;
            named.extend(first.iter().filter(|name| lists.clone().all(|list| list.contains(name))));
        }
        (!self.0.is_empty()).then_some(named)
    }
}

impl NodeSelectorTerm {
    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.name.is_empty()
    }
}
