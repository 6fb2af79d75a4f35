//! Plans that change pods, or the number of nodes.
//!
//! A planner tries its changes in a transaction, with the profile that will place the pods, and returns a plan.

pub(crate) mod gangs;
mod placeholders;
mod rebalancing;
mod remedies;
mod scheduling;

pub(crate) use placeholders::HeatWatch;
pub use placeholders::{Holding, Marker, PoolPlan};
pub(crate) use rebalancing::{Consolidator, Rebalancer, mobility};
pub use rebalancing::{Mobility, Move, Obstacle, Purpose};
pub(crate) use remedies::remedies;
pub use remedies::{Change, ClaimTrouble, Remedy, Reselection};
pub(crate) use scheduling::Scheduling;
