//! The evidence of a trial beside another scheduler: what it adds up to, and how replicas keep one count between them.

mod journal;
mod tally;

pub use journal::{Journal, Record};
pub use tally::{Group, Heat, Stacked, Tally, Worth};

use crate::estimate::Usage;

/// A pod that Plimsoll would have put on another node than the one it has.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diversion {
    /// The pod's.
    pub uid: String,
    /// Plimsoll's choice.
    pub node: String,
    /// The fractions of the pod's real node that were in use when it came.
    pub before: Usage,
}

impl Diversion {
    /// From its fields.
    pub fn new(uid: &str, node: &str, before: Usage) -> Self {
        Self { uid: uid.into(), node: node.into(), before }
    }
}
