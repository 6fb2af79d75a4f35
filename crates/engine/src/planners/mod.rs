//! Plans that change pods which are running already.
//!
//! A planner tries its changes in a transaction, with the profile that will place the pods, and returns a plan.

mod rebalancing;

pub use rebalancing::{Move, Obstacle};
pub(crate) use rebalancing::{Rebalancer, Scheduling};
