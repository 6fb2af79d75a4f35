//! What is read of one node's load at a time. What is read of all nodes at once is in [`columns`](super::columns).

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::Peak;
use plimsoll_load::outlook::{Excess, LoadAssessment};
use plimsoll_load::policy::Strategy;
use plimsoll_load::{Signal, Time};

use super::LoadData;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NodeLoadState {
    pub(crate) grade: LoadData,
    /// Whether its own last figures, fresh or not, are over a limit.
    pub(crate) seems_over: bool,
    /// Whether its kubelet is close to evicting pods.
    pub(crate) is_in_danger: bool,
    /// The fresh figure that is over a limit, and when it was sampled.
    pub(crate) excess: Option<(Excess, Time)>,
    /// `None` where the policy leaves it to the profile.
    pub(crate) strategy: Option<Strategy>,
    pub(crate) levels: Levels,
    pub(crate) used: Used,
    pub(crate) watts: Option<f64>,
    pub(crate) capacity: Usage,
    /// What the pods on their way will add to its average.
    pub(super) arriving: Usage,
    pub(super) arriving_pods: u32,
    /// What its measured pods will add as they return to what is typical of them.
    pub(super) lull: Usage,
    /// The fractions of it that are in use in these two windows, with the pods on their way.
    pub(super) now: Usage,
    pub(crate) average: Usage,
    pub(super) overload_lines: Usage,
    pub(super) load_line: Usage,
    /// The points of the `Load` score that its CPU and its memory are worth.
    pub(crate) weights: Usage,
    /// `None` while forecasts play no part.
    pub(crate) coming_day: Option<ComingDay>,
}

/// The fractions of a node that its limits are compared with: its own `average`, with the pods on their way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Used {
    /// `None` without a fresh figure.
    pub cpu: Option<f64>,
    /// Likewise.
    pub memory: Option<f64>,
}

/// A node's forecast, summed up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ComingDay {
    /// The steady load at which the day would cost as much.
    pub(super) level: f64,
    /// Of the CPU, and of memory.
    pub(super) peaks: [Peak; 2],
    /// The millicores and bytes that fit on top of those, under the limits of the average.
    pub(crate) headroom: Usage,
    /// It is worked out only for rebalancing.
    pub(super) overload_hours: f64,
}

/// The signals that strategies read one by one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Levels {
    pub(crate) cpu: Option<f64>,
    pub(crate) memory: Option<f64>,
    pub(crate) disk: Option<f64>,
    pub(crate) disk_io: Option<f64>,
}

impl Levels {
    pub(super) fn of(assessment: &LoadAssessment) -> Self {
        Self {
            cpu: assessment.level(Signal::Cpu),
            memory: assessment.level(Signal::Memory),
            disk: assessment.level(Signal::Disk),
            disk_io: assessment.level(Signal::DiskIo),
        }
    }
}

impl NodeLoadState {
    /// The level of its CPU, if its data is fresh.
    pub(crate) fn cpu(&self) -> Option<f64> {
        if self.grade == LoadData::None { None } else { self.levels.cpu }
    }
}
