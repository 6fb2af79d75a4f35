//! Plans that change pods which are running already, or the number of nodes.
//!
//! A planner tries its changes in a transaction, with the profile that will place the pods, and returns a plan.

mod placeholders;
mod rebalancing;

pub(crate) use placeholders::HeatWatch;
pub use placeholders::{Holding, Marker, PoolPlan};
pub(crate) use rebalancing::{Consolidator, Rebalancer, Scheduling};
pub use rebalancing::{Move, Obstacle, Purpose};
