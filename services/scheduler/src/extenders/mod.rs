//! Calls the web services that a configuration gives a say: to filter and score nodes, judge victims, and bind.
//!
//! The engine never waits for one. It hands out an inquiry, and takes the attempt up again with the answer.

mod connection;
mod fields;
mod nodes;
mod objects;
mod panel;
mod plans;

pub(crate) use objects::{WholeNode, WholeNodes};
pub(crate) use panel::Extenders;
