//! A plan's figures, and how they are told.

mod cautions;
mod findings;
mod heat_map;
mod html;
mod outcome;
mod plan;
mod prose;
mod spell;
mod steps;
mod tables;

pub use plan::Plan;
pub use tables::Table;
