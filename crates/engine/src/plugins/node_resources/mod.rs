//! Requests, against what nodes have: whether they fit, how full they make a node, and how evenly.

mod allocation;
mod balanced_allocation;
mod fit;
mod fullness;

pub(super) use balanced_allocation::BalancedAllocation;
pub(super) use fit::NodeResourcesFit;
