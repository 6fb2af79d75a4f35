//! Topology spread constraints, and the default spread of a workload.

mod crowding;
mod filter;
mod score;

pub(super) use filter::PodTopologySpread;
