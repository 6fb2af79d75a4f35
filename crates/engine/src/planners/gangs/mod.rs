//! Places the members of a gang in one step: all that it needs, or none.

mod arrangement;
mod lineup;
mod plan;
mod room;
mod roster;
#[cfg(test)]
mod tests;

pub(crate) use plan::{GangPlan, nodes_to_hold, plan};
pub(crate) use roster::{Readiness, Roster, group, readiness};
