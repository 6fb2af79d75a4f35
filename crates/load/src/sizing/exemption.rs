//! Why a request is left alone.

use std::fmt;

/// A reason not to change a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Exemption {
    /// A HorizontalPodAutoscaler divides use by it.
    Hpa,
    /// A VerticalPodAutoscaler sets it.
    Vpa,
    /// The container reads it through `resourceFieldRef`.
    ReadByContainer,
    /// The pod has an annotation that says so.
    OptedOut,
    /// The pod may own cores or pinned memory, and a resize cannot restore its class.
    Guaranteed,
    /// A resize cannot change the pod's class.
    BestEffort,
    /// The pod has one of the system's priorities.
    SystemCritical,
    /// The pods of a DaemonSet use what their nodes call for.
    DaemonSet,
    /// The pods of a Job seldom use the same from one run to the next.
    Job,
    /// The pod has no controller.
    NoOwner,
    /// An operator may take a changed request for drift, and replace the pod.
    OtherController,
    /// The pod has resources of its own, besides its containers'.
    PodLevel,
    /// The pod runs on Windows.
    Windows,
    /// A resize would restart the container.
    Restarts,
    /// A resize could not take a request away again.
    NoRequest,
    /// The pod's original requests cannot be read.
    UnreadableRecord,
}

impl Exemption {
    /// Whether it would do harm to change the request in the template too.
    pub fn bars_advice(self) -> bool {
        matches!(self, Self::Hpa | Self::Vpa | Self::ReadByContainer)
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hpa => "an HPA scales on its utilization",
            Self::Vpa => "a VPA sizes it",
            Self::ReadByContainer => "it is read through resourceFieldRef",
            Self::OptedOut => "it has opted out",
            Self::Guaranteed => "it is Guaranteed",
            Self::BestEffort => "it is BestEffort",
            Self::SystemCritical => "it is system-critical",
            Self::DaemonSet => "it is a DaemonSet",
            Self::Job => "it is a Job",
            Self::NoOwner => "it has no controller",
            Self::OtherController => "its controller is not built in",
            Self::PodLevel => "it has pod-level resources",
            Self::Windows => "it runs on Windows",
            Self::Restarts => "its resizePolicy is RestartContainer",
            Self::NoRequest => "it has no request",
            Self::UnreadableRecord => "its annotation plimsoll.dev/sizes cannot be read",
        })
    }
}
