//! Moves pods off nodes that are overloaded or will be, that stay over a threshold, or that are nearly empty.

mod candidates;
mod consolidator;
mod cure;
mod gain;
mod mobility;
mod moves;
mod rebalancer;
#[cfg(test)]
mod tests;
mod trial;

pub(crate) use consolidator::Consolidator;
pub(crate) use mobility::mobility;
pub use moves::{Mobility, Move, Obstacle, Purpose};
pub(crate) use rebalancer::Rebalancer;
