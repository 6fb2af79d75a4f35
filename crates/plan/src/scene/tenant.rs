//! A pod, as a plan sees it.

use std::fmt;
use std::sync::Arc;

use plimsoll_engine::model::{GangKey, Name, Pod, PodExtras, PodGroup};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use plimsoll_load::sizing;

use super::Track;

/// In the order in which pods get room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Running,
    Waiting,
    /// The question has added it.
    New,
    /// It does not exist, and holds room: its workload has lately had more replicas than now, or its node is new.
    Spare,
}

impl Origin {
    /// Whether it stands for a pod that has had a node.
    pub(crate) fn has_run(self) -> bool {
        matches!(self, Self::Running | Self::Spare)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Moves,
    /// It comes and goes with its node.
    Daemon,
    Stays(Tie),
}

/// What keeps a pod where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tie {
    NoController,
    OtherScheduler,
    Unsupported,
    Extender,
    Devices,
    Gang,
    Asked,
    OnlyNode,
    Neighbour,
    SharedVolume,
    NodeLeftOut,
}

impl Tie {
    /// Whether the engine could place its successor, were its node gone.
    pub(super) fn gives_way(self) -> bool {
        matches!(
            self,
            Self::Devices
                | Self::Gang
                | Self::Asked
                | Self::OnlyNode
                | Self::Neighbour
                | Self::SharedVolume
                | Self::NodeLeftOut
        )
    }
}

impl fmt::Display for Tie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoController => "it has no controller to create it again",
            Self::OtherScheduler => "another scheduler places it",
            Self::Unsupported => "it needs something that Plimsoll does not support",
            Self::Extender => "an extender has a say in its place, and a plan asks none",
            Self::Devices => "it holds devices through a claim",
            Self::Gang => "it is a member of a gang",
            Self::Asked => "it has asked not to be moved",
            Self::OnlyNode => "no other node could take it",
            Self::Neighbour => "a pod that stays must be near it",
            Self::SharedVolume => "it shares a volume that only one node can mount",
            Self::NodeLeftOut => "its node is not planned",
        })
    }
}

/// A pod's place in a gang. The plan keeps it from the engine, which would not place one member at a time.
#[derive(Clone, Debug)]
pub(crate) struct Gang {
    pub(crate) key: GangKey,
    pub(crate) role: Name,
    /// `None` if the snapshot lacks it.
    pub(crate) group: Option<PodGroup>,
}

#[derive(Clone, Debug)]
pub(crate) struct Tenant {
    pub(crate) pod: Arc<Pod>,
    /// The same with the requests that sizing would give it.
    pub(crate) sized: Arc<Pod>,
    pub(crate) extras: PodExtras,
    pub(crate) gang: Option<Gang>,
    /// Whether the engine must allocate devices when it places it.
    pub(crate) needs_devices: bool,
    pub(super) containers: sizing::Pod,
    /// Why sizing leaves one of its requests alone.
    pub(crate) unsized_for: Option<String>,
    pub(crate) origin: Origin,
    pub(crate) role: Role,
    /// The index of the node that it is on. For a daemon that waits, that of the node which it is for.
    pub(crate) home: Option<usize>,
    /// The pool whose nodes its use counts against, until it has been placed.
    pub(crate) pool: Option<usize>,
    /// How many of the nodes could take it if they were empty.
    pub(crate) choices: usize,
    pub(crate) track: Track,
    /// Over the earlier history.
    pub(crate) mean: Usage,
    /// Whether its track is from any history. If not, it is taken to use what it requests.
    pub(crate) is_measured: bool,
}

impl Tenant {
    pub(crate) fn workload(&self) -> &Workload {
        &self.containers.workload
    }

    /// One like it that only holds room. A claim is for one pod, so it has no volumes.
    pub(super) fn spare(&self, number: usize) -> Self {
        let mut pod = Pod { volumes: Vec::new(), ..(*self.pod).clone() };
        pod.key.name = format!("{}+{number}", pod.key.name).into();
        pod.uid = pod.key.to_string().into();
        let pod = Arc::new(pod);
        Self { sized: pod.clone(), pod, origin: Origin::Spare, home: None, gang: None, ..self.clone() }
    }
}
