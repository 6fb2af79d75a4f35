//! Moves pods off nodes that are overloaded or will be, that stay over a threshold, or that are nearly empty.

mod candidates;
mod consolidator;
mod cure;
mod gain;
mod moves;
mod rebalancer;
#[cfg(test)]
mod tests;
mod trial;

pub(crate) use consolidator::Consolidator;
pub use moves::{Move, Obstacle, Purpose};
pub(crate) use rebalancer::Rebalancer;
pub(crate) use trial::Scheduling;
