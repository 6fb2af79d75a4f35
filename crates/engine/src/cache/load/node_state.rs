//! What is read of one node's load at a time. What is read of all nodes at once is in [`columns`](super::columns).

use plimsoll_load::estimate::Usage;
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
    pub(crate) watts: Option<f64>,
    pub(crate) capacity: Usage,
    /// What the pods on their way will add to its average.
    pub(super) arriving: Usage,
    pub(super) arriving_pods: u32,
    /// What its measured pods will add as they return to what is typical of them.
    pub(super) lull: Usage,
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
