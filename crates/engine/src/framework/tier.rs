//! The order in which scores count.

/// A group of scores. The first tier in which two nodes' sums differ decides between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Tier {
    /// The node is not close to its kubelet's evictions.
    Safety,
    /// It is what the pod's owner has asked for.
    Preference,
    /// It stays within its load limits with the pod.
    Limits,
    /// It keeps the pod apart from its replicas.
    Spread,
    /// It strands the fewest GPUs.
    Devices,
    /// It is best by load, requests and images.
    Utilisation,
}

impl Tier {
    /// Every tier, in the order in which they are compared.
    pub const IN_ORDER: &[Self] =
        &[Self::Safety, Self::Preference, Self::Limits, Self::Spread, Self::Devices, Self::Utilisation];

    /// The name in decisions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Safety => "Safety",
            Self::Preference => "Preference",
            Self::Limits => "Limits",
            Self::Spread => "Spread",
            Self::Devices => "Devices",
            Self::Utilisation => "Utilisation",
        }
    }
}
