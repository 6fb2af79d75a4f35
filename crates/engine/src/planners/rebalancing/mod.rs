//! Moves pods off nodes that are overloaded or will be, or that stay over a threshold.

mod candidates;
mod cure;
mod gain;
mod moves;
mod rebalancer;
#[cfg(test)]
mod tests;
mod trial;

pub use moves::{Move, Obstacle};
pub(crate) use rebalancer::Rebalancer;
pub(crate) use trial::Scheduling;
