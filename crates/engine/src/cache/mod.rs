//! What the scheduler knows of the cluster, indexed so that a question about all nodes costs about one pass over
//! a column.
//!
//! Only the engine changes it for good. Plugins and planners get a `&Cache`, or a [`Txn`] in which to try a
//! change out.

mod amounts;
mod claim_binding;
mod devices;
mod disruptions;
mod event;
mod eviction;
mod gangs;
mod groups;
mod images;
mod index;
mod load;
mod maps;
mod margins;
mod moves;
mod node_set;
mod nodes;
mod nominees;
mod owners;
mod pods;
mod preemptors;
mod replicas;
mod state;
mod storage;
mod tally;
mod terms;
#[cfg(test)]
mod tests;
mod topology;
mod txn;

pub(crate) use amounts::{Amount, Amounts};
pub use claim_binding::{Choice, ClaimBinding};
pub(crate) use devices::{
    Cause, ClaimState, ClaimWrite, Demand, DeviceEvent, Devices, Misfit, Slice, Verdict,
};
pub use devices::{ClaimRelease, ClaimReservation, DeviceUpdate, ExtendedClaim};
pub(crate) use disruptions::EvictionCost;
pub(crate) use event::{ClusterEvent, EventKind};
pub use eviction::{Eviction, Refusal, Victim};
pub use gangs::GangUpdate;
pub(crate) use gangs::{HeldNodes, Shortfall};
pub use load::{Expected, LoadData, LoadSummary, NodeGpus, NodeSummary, Used};
pub(crate) use load::{Exposure, NodeLoadState, Overload, Risk};
pub(crate) use maps::trim;
use margins::Margins;
pub(crate) use moves::RecentMove;
pub(crate) use node_set::{Column, NodeId, NodeSet, RUN};
pub(crate) use preemptors::Pause;
pub(crate) use replicas::Replicas;
pub(crate) use state::Cache;
pub use storage::StorageUpdate;
pub(crate) use storage::{Reservation, Storage, StorageEvent};
pub(crate) use topology::{Sums, Topology};
pub(crate) use txn::Txn;
