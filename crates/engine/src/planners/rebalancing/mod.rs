//! Moves pods off nodes that stay over a threshold.

mod moves;
mod rebalancer;
#[cfg(test)]
mod tests;
mod trial;

pub use moves::{Move, Obstacle};
pub(crate) use rebalancer::Rebalancer;
pub(crate) use trial::Scheduling;
