use super::{Name, Pod, Selector};

/// A PodDisruptionBudget: whom it covers, and how many of them may be evicted now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DisruptionBudget {
    /// The pods that it covers, in its own namespace.
    pub selector: Selector,
    /// How many evictions it allows now. None while its status is behind its spec.
    pub allowed: i32,
    /// The pods whose evictions it has already counted.
    pub disrupted: Vec<Name>,
    /// Whether a pod that is not Ready can be evicted without being counted.
    pub frees_unready: bool,
}

impl DisruptionBudget {
    /// Whether the Eviction API would count the eviction of a running pod that this covers.
    pub(crate) fn counts(&self, pod: &Pod) -> bool {
        pod.life.is_ready || !self.frees_unready
    }
}
